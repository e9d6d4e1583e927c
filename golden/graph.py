"""A model: layers in the order they run, joined by int8 tensors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.layers import Layer

Tensor = NDArray[np.int8]  # with the samples on an extra first axis
Tensors = Mapping[int, Tensor]


@dataclass(frozen=True)
class Node:
    index: int  # the operator's place in its file
    layer: Layer
    inputs: tuple[int, ...]
    output: int

    def __str__(self) -> str:
        return f"layer {self.index} ({self.layer.kind})"


@dataclass(frozen=True)
class Graph:
    """Tensors are named by number. A layer may read or write a tensor's bytes in another shape."""

    name: str  # the user's own text: never paste it into generated code
    shapes: Mapping[int, tuple[int, ...]]
    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def __post_init__(self) -> None:
        if not self.nodes:
            raise InputError("the model has no layers")
        written = set(self.inputs)
        for node in self.nodes:
            if early := set(node.inputs) - written:
                raise InputError(
                    f"{node} reads tensor {min(early)}, which nothing before it writes"
                )
            if node.output in written:
                raise InputError(f"{node} writes tensor {node.output} a second time")
            written.add(node.output)
            self._check_size(node, "reads", node.inputs[0], node.layer.input_shape)
            self._check_size(node, "writes", node.output, node.layer.output_shape)
        if unwritten := set(self.outputs) - {node.output for node in self.nodes}:
            raise InputError(f"no layer writes tensor {min(unwritten)}, the model's output")

    @classmethod
    def chain(cls, first: Layer, *rest: Layer) -> Self:
        """Each layer feeds the next."""
        layers = (first, *rest)
        shapes = [first.input_shape, *(layer.output_shape for layer in layers)]
        nodes = tuple(Node(n, layer, (n,), n + 1) for n, layer in enumerate(layers))
        return cls(first.name, dict(enumerate(shapes)), nodes, (0,), (len(layers),))

    @property
    def macs(self) -> int:
        return sum(node.layer.macs for node in self.nodes)

    def only(self, index: int) -> Self:
        """One layer as a model of its own."""
        node = self.nodes[layer_position([node.index for node in self.nodes], index)]
        shapes = {tensor: self.shapes[tensor] for tensor in (*node.inputs, node.output)}
        return type(self)(self.name, shapes, (node,), node.inputs, (node.output,))

    def propagate(
        self, inputs: Tensors, step: Callable[[Node, Sequence[Tensor]], Tensor]
    ) -> dict[int, Tensor]:
        """Every tensor, where `step` computes each layer from its own earlier results."""
        tensors = {tensor: inputs[tensor] for tensor in self.inputs}
        for node in self.nodes:
            result = step(node, [tensors[tensor] for tensor in node.inputs])
            tensors[node.output] = result.reshape(-1, *self.shapes[node.output])
        return tensors

    def _check_size(self, node: Node, verb: str, tensor: int, shape: tuple[int, ...]) -> None:
        if math.prod(shape) != math.prod(self.shapes[tensor]):
            raise InputError(
                f"{node} {verb} shape {shape}, but tensor {tensor} is {self.shapes[tensor]}"
            )


def layer_position(indices: Sequence[int], index: int) -> int:
    if index not in indices:
        known = f"layers {indices[0]} to {indices[-1]}" if indices[1:] else f"layer {indices[0]}"
        raise InputError(f"there is no layer {index!r}, only {known}")
    return indices.index(index)
