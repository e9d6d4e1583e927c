"""A .tflite file as a graph, or one error that names everything in it that is unsupported."""

import itertools
import math
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tflite

from bittrue.base import files
from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Node, layer_position
from bittrue.golden.importers.tflite import (
    batch,
    binary,
    delegation,
    moving,
    reducing,
    unary,
    weighted,
)
from bittrue.golden.importers.tflite.views import CODES, Operator, Tensor, vector
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.movement import Constant, Reshape
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant import limits

MATCHES = ("tflite-micro", "litert", "xnnpack")

READERS: dict[str, Callable[[Operator], Layer]] = {
    "ADD": binary.add,
    "ARG_MAX": reducing.arg_max,
    "AVERAGE_POOL_2D": reducing.average_pool_2d,
    "CONCATENATION": moving.concatenation,
    "CONV_2D": weighted.conv_2d,
    "DEPTHWISE_CONV_2D": weighted.depthwise_conv_2d,
    "DEQUANTIZE": unary.dequantize,
    "EXPAND_DIMS": moving.reshape,
    "FULLY_CONNECTED": weighted.fully_connected,
    "LOGISTIC": unary.logistic,
    "MAX_POOL_2D": reducing.max_pool_2d,
    "MEAN": reducing.mean,
    "MUL": binary.mul,
    "PAD": moving.pad,
    "PADV2": moving.pad,
    "QUANTIZE": unary.quantize,
    "RELU": unary.relu,
    "RELU6": unary.relu,
    "RELU_0_TO_1": unary.relu,
    "RELU_N1_TO_1": unary.relu,
    "RESHAPE": moving.reshape,
    "SOFTMAX": unary.soft_max,
    "SQUEEZE": moving.reshape,
    "SUB": binary.sub,
    "TANH": unary.tanh,
    "TRANSPOSE": moving.transpose,
}

# flatbuffers verifies nothing: a bad offset surfaces as one of these, wherever it is followed.
_DAMAGED = (struct.error, AttributeError, IndexError, OverflowError, TypeError, ValueError)


def read_model(
    path: Path, layer: int | None = None, match: str = "tflite-micro", until: Sequence[str] = ()
) -> Graph:
    """The whole model, or operator number `layer` alone, whatever the others are."""
    if match not in MATCHES:
        raise InputError(f"a .tflite model can match {', '.join(MATCHES)}, not {match!r}")
    content = limits.read_model_bytes(path)
    if content[4:8] != b"TFL3":
        raise InputError(f"{path} is not a TFLite model: it lacks the TFL3 signature")
    with files.blaming(path):
        try:
            return _graph(path.stem, tflite.Model.GetRootAs(content), layer, match)
        except InputError:
            raise
        except _DAMAGED:
            raise InputError("the model is truncated or damaged") from None


def _graph(name: str, model: Any, layer: int | None, match: str) -> Graph:
    _check_format(model)
    if not model.SubgraphsLength() or not (count := model.Subgraphs(0).OperatorsLength()):
        raise InputError("the model has no operators")
    main = model.Subgraphs(0)
    main.Operators(count - 1).OpcodeIndex()  # a damaged count fails here, before the limit
    limits.check("operators", count, limits.MAX_OPERATORS)
    indices = range(count) if layer is None else [layer_position(range(count), layer)]
    operators = [Operator(model, main, index, match) for index in indices]
    limits.check("operands", sum(len(op.inputs) for op in operators), 4 * limits.MAX_OPERATORS)

    spare = itertools.count(main.TensorsLength())
    nodes: list[Node] = []
    tensors: dict[int, Tensor] = {}
    translated = _translated(operators, vector(main.OutputsAsNumpy(), limits.MAX_OPERANDS), spare)
    for operator, added in translated:
        nodes += added
        tensors |= {x.index: x for x in (*operator.operands, operator.result)}
    if layer is None:
        inputs = vector(main.InputsAsNumpy(), limits.MAX_OPERANDS)
        outputs = vector(main.OutputsAsNumpy(), limits.MAX_OPERANDS)
    else:
        inputs = tuple(x.index for x in operators[0].operands if not x.is_constant)
        outputs = (nodes[-1].output,)
    if not inputs or not outputs:
        raise InputError("the model has no input or no output")
    for unread in set(inputs) - set(tensors):
        tensors[unread] = Tensor(model, main, unread, "unused input").of_type(*CODES, "float32")
    if fixed := [index for index in inputs if tensors[index].is_constant]:
        raise InputError(f"tensor {fixed[0]} is both an input and a constant")
    tensors = {index: x for index, x in tensors.items() if not x.is_constant}
    shapes = {node.output: node.layer.output_shape for node in nodes}
    shapes |= {index: x.shape for index, x in tensors.items()}
    stored = {index: x.stored for index, x in tensors.items()}
    inputs, outputs = tuple(dict.fromkeys(inputs)), tuple(dict.fromkeys(outputs))
    copies = {index: next(spare) for index in outputs if index in inputs}
    for index, copy in copies.items():
        x = tensors[index]
        same = Reshape(x.shape, x.shape, "copy", "int8" if x.offset else x.type)
        nodes.append(Node(count, same, (index,), copy))
        shapes[copy], stored[copy] = x.shape, x.stored
    outputs = tuple(copies.get(index, index) for index in outputs)
    floats = frozenset(index for index in inputs if tensors[index].type == "float32")
    across = batch.across_batch(translated, {n for n in inputs if tensors[n].has_dynamic_batch})
    return Graph(
        name,
        shapes,
        tuple(nodes),
        inputs,
        outputs,
        stored,
        float_inputs=floats,
        across_batch=across,
        scales=dict(_scales(tensors)),
    )


def _scales(tensors: Mapping[int, Tensor]) -> Iterator[tuple[int, tuple[float, int]]]:
    for index, x in tensors.items():
        with suppress(InputError):  # a tensor that is only moved needs none
            if x.type in CODES:
                yield index, x.grid


def _check_format(model: Any) -> None:
    if (version := model.Version()) != 3:
        raise InputError(f"its schema is version {version}, and only version 3 is supported")
    for n in range(model.MetadataLength()):
        if model.Metadata(n).Name() == b"COMPRESSION_METADATA":
            raise InputError("tflite-micro's compressed weights are not supported")


def _translated(
    operators: list[Operator], outputs: tuple[int, ...], spare: Iterator[int]
) -> list[tuple[Operator, list[Node]]]:
    done, refused = [], defaultdict(list)
    weights = activations = macs = 0
    readers = Counter([*outputs, *(x for operator in operators for x in set(operator.inputs))])
    feeders: dict[int, Operator] = {}
    for operator in operators:
        operator.feeder = feeders.get(operator.inputs[0]) if operator.inputs else None
        if operator.name not in READERS:
            refused[operator.name, ""].append(operator.index)
            continue
        try:
            nodes = _nodes(operator, spare)
        except InputError as error:
            refused[operator.name, f": {error}"].append(operator.index)
        else:
            done.append((operator, nodes))
            if readers[operator.result.index] == 1:
                feeders[operator.result.index] = operator
            macs += nodes[-1].layer.macs
        constants = [*operator.constants, *(x for x in operator.operands if x.is_constant)]
        weights += sum(abs(math.prod(x.stored.shape)) for x in constants)
        activations += sum(abs(math.prod(x.stored.shape)) for x in operator.operands)
        limits.check("or more weights", weights, limits.MAX_WEIGHTS)
        limits.check("or more activations", activations, limits.MAX_ACTIVATIONS)
        limits.check("or more MACs", macs, limits.MAX_MODEL_MACS)
    if refused:
        listed = ", ".join(
            f"{name} (layer{'s' if len(layers) > 1 else ''} {', '.join(map(str, layers))}{reason})"
            for (name, reason), layers in refused.items()
        )
        hint = f"; a supported one runs alone, as with --layer {done[0][0].index}" if done else ""
        raise InputError(f"unsupported operators: {listed}{hint}")
    return done


def _nodes(operator: Operator, spare: Iterator[int]) -> list[Node]:
    """A node for each constant operand, under a spare tensor number, then the operator's own."""
    layer, y = READERS[operator.name](operator), operator.result
    _check_output(operator, layer)
    if what := delegation.failure(operator):
        operator.beyond_runtime(what, "the operator's usual rule applies")
    nodes, inputs = [], []
    for x in operator.operands:
        inputs.append(next(spare) if x.is_constant else x.index)
        if x.is_constant:
            nodes.append(
                Node(operator.index, Constant(x.of_type(*CODES).constant()), (), inputs[-1])
            )
    stages = [Node(operator.index, each, tuple(inputs), next(spare)) for each in operator.stages]
    reads = tuple([stage.output for stage in stages] or inputs)
    last = Node(operator.index, layer, reads, y.index, operator.caveat, operator.bound)
    return [*nodes, *stages, last]


def _check_output(operator: Operator, layer: Layer) -> None:
    """LiteRT works out each shape afresh, and later operators go by that. tflite-micro keeps the
    declared one, where axes of size 1 come and go and FULLY_CONNECTED may keep its leading axes.
    """
    y = operator.result
    computed = layer.output_shape if operator.computed_shape is None else operator.computed_shape
    if not operator.is_micro and (computed or (1,)) != y.shape:
        raise InputError(f"it computes shape {computed}, but its output is {y.shape}")
    declared = y.shape
    if isinstance(layer, Linear):
        declared = (math.prod(declared[:-1]), declared[-1])
    if [n for n in declared if n > 1] != [n for n in layer.output_shape if n > 1]:
        raise InputError(f"it computes shape {layer.output_shape}, but its output is {y.shape}")
    if y.is_constant:
        raise InputError("its output is a constant")
