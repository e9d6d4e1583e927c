"""The operators, attributes and types that can be imported, and the list of those that cannot."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import onnx
from onnx import TensorProto, checker

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import constants, elementwise, movement, reductions, weighted
from bittrue.golden.importers.onnx.file import Operator, plain, stored_tensors
from bittrue.golden.importers.onnx.quantized import Convert, dequantize, fused, quantize

Allowed = Mapping[str, Sequence[Any] | None]  # each attribute's values; None allows any

NEWEST_OPSET = 29  # a later one may change what an operator means
EDGE_TYPES = (TensorProto.FLOAT, TensorProto.INT8, TensorProto.UINT8)
TYPES = (*EDGE_TYPES, TensorProto.INT32, TensorProto.INT64)


def _any(names: str, **limited: Sequence[Any]) -> Allowed:
    return {**dict.fromkeys(names.split()), **limited}


_WINDOW = _any(
    "kernel_shape strides pads", auto_pad=("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
)
_CONV = {**_WINDOW, **_any("dilations group")}
_AVERAGE = {**_WINDOW, **_any("ceil_mode count_include_pad", dilations=([1], [1, 1]))}
_CHANNELS_FIRST = _any("", channels_last=[0])
_add, _mul = (partial(elementwise.binary, kind) for kind in ("add", "mul"))
_sigmoid, _tanh = (partial(elementwise.curve, kind) for kind in ("sigmoid", "tanh"))

OPERATORS: Mapping[str, tuple[Convert, Allowed]] = {
    "Add": (_add, {}),
    "ArgMax": (reductions.arg_max, _any("axis keepdims", select_last_index=[0])),
    "AveragePool": (reductions.average_pool, _AVERAGE),
    "Cast": (constants.cast, _any("saturate round_mode", to=TYPES)),
    "Clip": (elementwise.clip, _any("min max")),
    "Concat": (movement.concat, _any("axis")),
    "Constant": (constants.literal, _any("value value_float value_floats value_int value_ints")),
    "Conv": (weighted.conv, _CONV),
    "DequantizeLinear": (dequantize, _any("axis", block_size=[0], output_dtype=[0, 1])),
    "Flatten": (movement.flatten, _any("axis")),
    "Gather": (constants.gather, _any("axis")),
    "Gemm": (weighted.gemm, _any("transA transB", alpha=[1], beta=[1])),
    "GlobalAveragePool": (reductions.global_average_pool, {}),
    "GlobalMaxPool": (reductions.max_pool, {}),
    "Identity": (movement.identity, {}),
    "MatMul": (weighted.mat_mul, {}),
    "MaxPool": (reductions.max_pool, {**_WINDOW, **_any("ceil_mode dilations storage_order")}),
    "Mul": (_mul, {}),
    "Pad": (movement.pad, _any("pads value", mode=["constant"])),
    "QLinearConv": (fused(weighted.conv, (0, 3), 6, bias=8), _CONV),
    "QLinearMatMul": (fused(weighted.mat_mul, (0, 3), 6), {}),
    "QuantizeLinear": (
        quantize,
        _any("axis saturate", block_size=[0], precision=[0, 1], output_dtype=[0, *EDGE_TYPES[1:]]),
    ),
    "ReduceMean": (reductions.reduce_mean, _any("axes keepdims noop_with_empty_axes")),
    "Relu": (elementwise.relu, {}),
    "Reshape": (movement.reshape, _any("allowzero")),
    "Shape": (constants.shape, _any("start end")),
    "Sigmoid": (_sigmoid, {}),
    "Slice": (constants.sliced, {}),
    "Softmax": (reductions.softmax, _any("axis")),
    "Squeeze": (movement.squeeze, _any("axes")),
    "Tanh": (_tanh, {}),
    "Transpose": (movement.transpose, _any("perm")),
    "Unsqueeze": (movement.unsqueeze, _any("axes")),
    "com.microsoft.DequantizeLinear": (dequantize, _any("axis")),
    "com.microsoft.QGemm": (fused(weighted.gemm, (0, 3), 7, bias=6), _any("transA transB alpha")),
    "com.microsoft.QLinearAdd": (fused(_add, (0, 3), 6), {}),
    "com.microsoft.QLinearAveragePool": (
        fused(reductions.average_pool, (0,), 3),
        {**_AVERAGE, **_CHANNELS_FIRST},
    ),
    "com.microsoft.QLinearConcat": (fused(movement.concat, None, 0), _any("axis")),
    "com.microsoft.QLinearGlobalAveragePool": (
        fused(reductions.global_average_pool, (0,), 3),
        _CHANNELS_FIRST,
    ),
    "com.microsoft.QLinearMul": (fused(_mul, (0, 3), 6), {}),
    "com.microsoft.QLinearSigmoid": (fused(_sigmoid, (0,), 3), {}),
    "com.microsoft.QLinearSoftmax": (fused(reductions.softmax, (0,), 3), _any("axis opset")),
    "com.microsoft.QuantizeLinear": (quantize, _any("axis")),
}


def refusals(model: onnx.ModelProto, operators: Sequence[Operator]) -> list[str]:
    """Each unsupported operator, attribute and type, once."""
    found = [refusal for op in operators for refusal in _refusals(op)]
    if operators and operators[0].opset > NEWEST_OPSET:
        found.append(f"opset {operators[0].opset} (the newest known is {NEWEST_OPSET})")
    stored = {tensor.name for tensor in model.graph.initializer}
    types = [tensor.data_type for tensor in stored_tensors(model)]
    types += [value.type.tensor_type.elem_type for value in model.graph.output]
    found += [f"the type {_type_name(code)}" for code in types if code not in TYPES]
    for value in model.graph.input:
        if (
            value.name not in stored
            and (code := value.type.tensor_type.elem_type) not in EDGE_TYPES
        ):
            found.append(f"an input of type {_type_name(code)}")
    if model.graph.sparse_initializer:
        found.append("sparse weights")
    return list(dict.fromkeys(found))


def check_signature(op: Operator, node: onnx.NodeProto) -> None:
    """Holds the inputs and attributes of a standard operator to its opset's definition."""
    if node.domain:
        return
    context = checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": op.opset}
    try:
        checker.check_node(node, context)
    except checker.ValidationError as error:
        cause = plain(str(error).splitlines()[0].rstrip("."))
        raise InputError(f"it breaks opset {op.opset} ({cause})") from None


def _refusals(op: Operator) -> Iterator[str]:
    if op.type not in OPERATORS:
        yield f"the operator {plain(op.type)}"
        return
    allowed = OPERATORS[op.type][1]
    for name, value in op.attributes.items():
        if name not in allowed:
            yield f"{op.type} with the attribute {plain(name)}"
        elif (values := allowed[name]) is not None and value not in values:
            yield f"{op.type} with {name}={value!a}"
    if not op.outputs or any(op.outputs[1:]):
        yield f"{op.type} with {len(op.outputs)} outputs"


def _type_name(code: int) -> str:
    known = code in TensorProto.DataType.values()
    return TensorProto.DataType.Name(code).lower() if known else str(code)
