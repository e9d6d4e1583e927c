"""Read a .tflite file as a graph, or raise one error that names everything unsupported in it."""

import math
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from bittrue.base import files
from bittrue.errors import InputError
from bittrue.golden.graph import Graph, Node, layer_position
from bittrue.golden.importers.tflite import batch, cuts, variables
from bittrue.golden.importers.tflite.flatbuffer import vector
from bittrue.golden.importers.tflite.operators import Operator
from bittrue.golden.importers.tflite.readers import reader_of
from bittrue.golden.importers.tflite.tensors import CODES, INTEGERS, QUANTIZED, Subgraph, Tensor
from bittrue.golden.importers.tflite.translate import translate
from bittrue.golden.ops.movement import Constant, Reshape
from bittrue.golden.quant import limits

MATCHES = ("tflite-micro", "litert", "xnnpack")

TO_CONVERT = (
    "; float, hybrid and dynamic-range models must be converted again, with a "
    "representative_dataset and supported_ops=[tf.lite.OpsSet.TFLITE_BUILTINS_INT8], "
    "and for a streaming model, _experimental_variable_quantization=True"
)

# flatbuffers verifies nothing: a bad offset surfaces as one of these, wherever it is followed.
_DAMAGED = (struct.error, AttributeError, IndexError, OverflowError, TypeError, ValueError)


def read_model(
    path: Path, layer: int | None = None, match: str = "tflite-micro", until: Sequence[str] = ()
) -> Graph:
    """Read the whole model, the part that `until` needs, or only operator number `layer`."""
    if match not in MATCHES:
        raise InputError(f"a .tflite model can match {', '.join(MATCHES)}, not {match!r}")
    content = limits.read_model_bytes(path)
    if content[4:8] != b"TFL3":
        raise InputError(f"{path} is not a TFLite model: it lacks the TFL3 signature")
    with files.blaming(path):
        try:
            return _graph(path.stem, tflite.Model.GetRootAs(content), layer, match, until)
        except InputError:
            raise
        except _DAMAGED:
            raise InputError("the model is truncated or damaged") from None


def kept_operators(content: bytes, until: Sequence[str]) -> list[int]:
    """Return the indices of the operators that remain after cutting at `until`."""
    operators = _operators(Subgraph(tflite.Model.GetRootAs(content), 0, MATCHES[0]))
    return [op.index for op in cuts.needed(operators, cuts.tensor_numbers(until, operators))]


def _operators(main: Subgraph) -> list[Operator]:
    count = main.table.OperatorsLength()
    main.table.Operators(count - 1).OpcodeIndex()  # a damaged count fails here, before the limit
    limits.check("operators", count, limits.MAX_OPERATORS)
    operators = [Operator(main, index) for index in range(count)]
    limits.check("operands", sum(len(op.inputs) for op in operators), 4 * limits.MAX_OPERATORS)
    return operators


def _graph(name: str, model: Any, layer: int | None, match: str, until: Sequence[str]) -> Graph:
    _check_format(model)
    if not model.SubgraphsLength() or not model.Subgraphs(0).OperatorsLength():
        raise InputError("the model has no operators")
    main = Subgraph(model, 0, match)
    operators = _operators(main)
    inputs = vector(main.table.InputsAsNumpy(), limits.MAX_OPERANDS)
    outputs = vector(main.table.OutputsAsNumpy(), limits.MAX_OPERANDS)
    after_last = len(operators)
    if until:
        outputs = cuts.tensor_numbers(until, operators)
        operators = cuts.needed(operators, outputs)
    if layer is not None:
        operators = [_alone(operators, layer)]
        outputs = operators[0].outputs
    nodes = _translated(operators, outputs)
    tensors = {x.index: x for op in operators for x in (*op.operands, *op.results)}
    if layer is not None:
        if not nodes:
            raise InputError(f"layer {layer} ({operators[0].name}) computes nothing at run time")
        inputs = tuple(x.index for x in operators[0].operands if not x.is_constant)
    if not inputs or not outputs:
        raise InputError("the model has no input or no output")
    for unread in set(inputs) - set(tensors):
        tensors[unread] = Tensor(main, unread, "unused input").of_type(*CODES, "float32")
    if fixed := [index for index in inputs if tensors[index].is_constant]:
        raise InputError(f"tensor {fixed[0]} is both an input and a constant")
    for index in (index for index in outputs if index in main.folded):
        y = tensors[index].of_type(*INTEGERS)
        nodes.append(
            Node(after_last, Constant(main.folded[index].reshape(y.shape), y.dtype), (), index)
        )
    state = (*main.state, *variables.state(main))
    shapes = {node.output: node.layer.output_shape for node in nodes}
    tensors = {index: x for index, x in tensors.items() if index in shapes or index in inputs}
    shapes |= {each.tensor: each.initial.shape for each in state}
    shapes |= {index: x.shape for index, x in tensors.items()}
    stored = {index: x.stored for index, x in tensors.items()}
    inputs, outputs = tuple(dict.fromkeys(inputs)), tuple(dict.fromkeys(outputs))
    copies = {index: next(main.spare) for index in outputs if index in inputs}
    for index, copy in copies.items():
        x = tensors[index]
        nodes.append(Node(after_last, Reshape(x.shape, x.shape, "copy", x.dtype), (index,), copy))
        shapes[copy], stored[copy] = x.shape, x.stored
    dynamic = {index for index in inputs if tensors[index].has_dynamic_batch}
    return Graph(
        name,
        shapes,
        tuple(nodes),
        inputs,
        tuple(copies.get(index, index) for index in outputs),
        stored,
        float_inputs=frozenset(index for index in inputs if tensors[index].type == "float32"),
        across_batch=batch.across_batch(operators, dynamic),
        scales=dict(_scales(tensors)),
        state=state,
        index_ranges={t: ends for t, ends in main.index_ranges.items() if t in inputs},
    )


def _alone(operators: Sequence[Operator], layer: int) -> Operator:
    """Return one operator. If the model computes shapes, read earlier operators to learn them."""
    operator = operators[layer_position(range(len(operators)), layer)]
    if any(op.name == "SHAPE" for op in operators[:layer]):
        for earlier in operators[:layer]:
            with suppress(InputError):
                if reader := reader_of(earlier):
                    translate(earlier, reader)
        operator.subgraph.islands.clear()
        operator.subgraph.state.clear()
        operator.subgraph.variables.clear()
    return operator


def _scales(tensors: Mapping[int, Tensor]) -> Iterator[tuple[int, tuple[float, int]]]:
    for index, x in tensors.items():
        with suppress(InputError):  # a tensor that is only moved needs none
            if x.type in QUANTIZED:
                yield index, x.grid


def _check_format(model: Any) -> None:
    if (version := model.Version()) != 3:
        raise InputError(f"its schema is version {version}, and only version 3 is supported")
    for n in range(model.MetadataLength()):
        if model.Metadata(n).Name() == b"COMPRESSION_METADATA":
            raise InputError("tflite-micro's compressed weights are not supported")


def _translated(operators: Sequence[Operator], outputs: tuple[int, ...]) -> list[Node]:
    nodes: list[Node] = []
    refused: dict[int, str] = {}
    weights = activations = macs = 0
    readers = Counter([*outputs, *(x for operator in operators for x in set(operator.inputs))])
    feeders: dict[int, Operator] = {}
    for operator in operators:
        operator.feeder = feeders.get(operator.inputs[0]) if operator.inputs else None
        if (reader := reader_of(operator)) is None:
            refused[operator.index] = ""
            continue
        try:
            added = translate(operator, reader)
        except InputError as error:
            refused[operator.index] = f": {error}"
        else:
            nodes += added
            feeders |= {index: operator for index in operator.outputs if readers[index] == 1}
            macs += sum(node.layer.macs for node in added)
        constants = [*operator.constants, *(x for x in operator.operands if x.is_constant)]
        weights += sum(abs(math.prod(x.stored.shape)) for x in constants)
        weights += sum(
            operator.subgraph.folded.get(index, np.empty(0)).size for index in operator.outputs
        )
        activations += sum(abs(math.prod(x.stored.shape)) for x in operator.operands)
        limits.check("or more weights", weights, limits.MAX_WEIGHTS)
        limits.check("or more activations", activations, limits.MAX_ACTIVATIONS)
        limits.check("or more MACs", macs, limits.MAX_MODEL_MACS)
        limits.check("or more steps", len(nodes), 8 * limits.MAX_OPERATORS)
    islands = operators[0].subgraph.islands
    stored = {*outputs, *(tensor for node in nodes for tensor in node.inputs)}
    for operator in operators:
        if operator.name != "DEQUANTIZE" and stored.intersection(operator.outputs) & islands.keys():
            refused[operator.index] = ": float32 output that is not quantized again"
    if refused:
        raise InputError(_refusal(operators, refused, outputs, nodes))
    return [node for node in nodes if node.output in stored or node.output not in islands]


def _refusal(
    operators: Sequence[Operator],
    refused: Mapping[int, str],
    outputs: Sequence[int],
    nodes: Sequence[Node],
) -> str:
    alike = defaultdict(list)
    for operator in (operator for operator in operators if operator.index in refused):
        alike[operator.name, refused[operator.index]].append(operator.index)
    message = "unsupported operators: " + ", ".join(
        f"{name} (layer{'s' if len(layers) > 1 else ''} {', '.join(map(str, layers))}{reason})"
        for (name, reason), layers in alike.items()
    )
    if cut := cuts.before(operators, refused, outputs):
        message += f"; what comes before them runs with {' '.join(f'--until {t}' for t in cut)}"
    if nodes:
        message += f"; a supported one runs alone, as with --layer {nodes[0].index}"
    return message + (TO_CONVERT if any(": float" in reason for reason in refused.values()) else "")
