"""A .tflite file as a graph. What each operator means is in tflite_operators.py."""

import struct
from collections import defaultdict
from pathlib import Path
from typing import Any

import tflite

from bittrue import files
from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Node, layer_position
from bittrue.golden.layers import checked_shape
from bittrue.golden.tflite_operators import READERS
from bittrue.golden.tflite_views import Operator, vector

# flatbuffers verifies nothing: a bad offset surfaces as one of these, wherever it is followed.
_DAMAGED = (struct.error, AttributeError, IndexError, OverflowError, TypeError, ValueError)


def read_model(path: Path, layer: int | None = None) -> Graph:
    """The whole model, or operator number `layer` alone, whatever the others are."""
    content = files.read_bytes(path)
    if content[4:8] != b"TFL3":
        raise InputError(f"{path} is not a TFLite model: it lacks the TFL3 signature")
    with files.blaming(path):
        try:
            return _graph(path.stem, tflite.Model.GetRootAs(content), layer)
        except InputError:
            raise
        except _DAMAGED:
            raise InputError("the model is truncated or damaged") from None


def _graph(name: str, model: Any, layer: int | None) -> Graph:
    main = model.Subgraphs(0)
    operators = [Operator(model, main, index) for index in range(main.OperatorsLength())]
    if not operators:
        raise InputError("the model has no operators")
    if layer is not None:
        operators = [operators[layer_position(range(len(operators)), layer)]]
    nodes = _nodes(operators)
    if layer is None:
        inputs, outputs = vector(main.InputsAsNumpy()), vector(main.OutputsAsNumpy())
    else:
        inputs, outputs = nodes[0].inputs, (nodes[0].output,)
    if (len(inputs), len(outputs)) != (1, 1):
        raise InputError(
            f"only models with one input and one output are supported, "
            f"not {len(inputs)} and {len(outputs)}"
        )
    shapes = {
        tensor: checked_shape(f"tensor {tensor}", vector(main.Tensors(tensor).ShapeAsNumpy()))
        for node in nodes
        for tensor in (*node.inputs, node.output)
    }
    return Graph(name, shapes, nodes, inputs, outputs)


def _nodes(operators: list[Operator]) -> tuple[Node, ...]:
    """Every operator as a node, or one error that names all those that cannot be."""
    nodes, refused = [], defaultdict(list)
    for operator in operators:
        if operator.name not in READERS:
            refused[operator.name, ""].append(operator.index)
            continue
        try:
            nodes.append(READERS[operator.name](operator))
        except InputError as error:
            refused[operator.name, f": {error}"].append(operator.index)
    if refused:
        listed = ", ".join(
            f"{name} (layer{'s' * (len(indices) > 1)} {', '.join(map(str, indices))}{reason})"
            for (name, reason), indices in refused.items()
        )
        hint = f"; a supported one runs alone, as with --layer {nodes[0].index}" if nodes else ""
        raise InputError(f"unsupported operators: {listed}{hint}")
    return tuple(nodes)
