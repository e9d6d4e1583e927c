"""Build a graph from layers and the names of their tensors."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Node
from bittrue.golden.ops.base import Layer

Wired = tuple[Layer, *tuple[str, ...]]


def build_graph(
    layers: Mapping[str, Wired], inputs: Sequence[str], outputs: Sequence[str], name: str = "graph"
) -> Graph:
    """Join layers into a graph.

    `layers` maps a tensor's name to (the layer that writes it, the tensors that it reads...). They
    may come in any order, and reports number them in that order.
    """
    for what, names in ("inputs", inputs), ("outputs", outputs):
        if isinstance(names, str) or not names or len(set(names)) < len(names):
            raise InputError(f"{what} must be a list of different names, not {names!r}")
    _check_wires(layers, inputs, outputs)
    numbers = {tensor: number for number, tensor in enumerate([*inputs, *layers])}
    shapes = {numbers[tensor]: layer.output_shape for tensor, (layer, *_) in layers.items()}
    dtypes: dict[str, Any] = {tensor: wired[0].output_dtype for tensor, wired in layers.items()}
    nodes = []
    for tensor in _sorted(layers):
        layer, *reads = layers[tensor]
        for read, shape, dtype in zip(reads, layer.input_shapes, layer.input_dtypes, strict=True):
            shapes.setdefault(numbers[read], shape)
            if dtypes.setdefault(read, dtype) != dtype:
                raise InputError(f"{tensor!r} reads {dtype}, but {read!r} is {dtypes[read]}")
        number = numbers[tensor]
        nodes.append(Node(number - len(inputs), layer, tuple(numbers[t] for t in reads), number))
    if unread := [tensor for tensor in inputs if tensor not in dtypes]:
        raise InputError(f"no layer reads the input {unread[0]!r}")
    ports = (tuple(numbers[tensor] for tensor in names) for names in (inputs, outputs))
    return Graph(name, shapes, tuple(nodes), next(ports), next(ports))


def _check_wires(
    layers: Mapping[str, Wired], inputs: Sequence[str], outputs: Sequence[str]
) -> None:
    for tensor, wired in layers.items():
        if not (isinstance(wired, tuple | list) and wired and isinstance(wired[0], Layer)):
            raise InputError(f"{tensor!r} must be given as (layer, the names that it reads...)")
        layer, *reads = wired
        if tensor in inputs:
            raise InputError(f"{tensor!r} is an input, so no layer may write it")
        if len(reads) != len(layer.input_shapes):
            raise InputError(
                f"{tensor!r} is a {layer.kind}, which reads {len(layer.input_shapes)}, "
                f"not {len(reads)} tensors"
            )
        for read in reads:
            if not isinstance(read, str) or (read not in layers and read not in inputs):
                raise InputError(
                    f"{tensor!r} reads {read!r}, which is not an input, and no layer writes it"
                )
    if unwritten := [tensor for tensor in outputs if tensor not in layers]:
        raise InputError(f"no layer writes the output {unwritten[0]!r}")


def _sorted(layers: Mapping[str, Wired]) -> list[str]:
    sorter = TopologicalSorter({tensor: wired[1:] for tensor, wired in layers.items()})
    try:
        return [tensor for tensor in sorter.static_order() if tensor in layers]
    except CycleError as error:
        raise InputError(
            f"the graph has a cycle: {' -> '.join(map(repr, error.args[1]))}"
        ) from None
