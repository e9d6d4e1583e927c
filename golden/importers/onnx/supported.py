"""The operators, attributes and types that can be imported, and the list of those that cannot."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import onnx
from onnx import TensorProto, checker

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import (
    constants,
    elementwise,
    movement,
    reductions,
    resize,
    selection,
    softmax,
    weighted,
)
from bittrue.golden.importers.onnx.builder import Builder
from bittrue.golden.importers.onnx.file import CONVERSIONS, Operator, plain, stored_tensors
from bittrue.golden.importers.onnx.quantized import dequantize, fused, quantize
from bittrue.golden.importers.onnx.values import Operands, Value

Convert = Callable[[Builder, Operator, Operands], Value | list[Value]]  # a list for each output
Allowed = Mapping[str, Sequence[Any] | None]  # each attribute's values; None allows any

NEWEST_OPSET = 29  # a later one may change what an operator means
EDGE_TYPES = (TensorProto.FLOAT, TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16)
OUTPUT_TYPES = (*EDGE_TYPES, TensorProto.INT32, TensorProto.INT64)
_CODE_TYPES = (*EDGE_TYPES[1:], TensorProto.UINT16, TensorProto.INT4, TensorProto.UINT4)
TYPES = (*OUTPUT_TYPES, *_CODE_TYPES, TensorProto.BOOL, TensorProto.DOUBLE)

TO_CONVERT = "quantize the float model with onnxruntime.quantization.quantize_static"
_RECURRENT = ("LSTM", "GRU", "RNN")


def _any(names: str, **limited: Sequence[Any]) -> Allowed:
    return {**dict.fromkeys(names.split()), **limited}


_WINDOW = _any(
    "kernel_shape strides pads", auto_pad=("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
)
_CONV = {**_WINDOW, **_any("dilations group")}
_AVERAGE = {**_WINDOW, **_any("ceil_mode count_include_pad", dilations=([1], [1, 1]))}
_CHANNELS_FIRST = _any("", channels_last=[0])
_REDUCE = _any("axes keepdims noop_with_empty_axes")
_NORMALIZE = _any("axis epsilon", stash_type=[1])
_RESIZE = _any(
    "axes cubic_coeff_a extrapolation_value",
    antialias=[0],
    coordinate_transformation_mode=list(resize.COORDINATES),
    exclude_outside=[0],
    keep_aspect_ratio_policy=["stretch"],
    mode=["nearest", "linear"],
    nearest_mode=list(resize.NEAREST),
)
_binary, _formula = elementwise.binary, elementwise.formula

OPERATORS: Mapping[str, tuple[Convert, Allowed]] = {
    **{name: (_formula, {}) for name in elementwise.FORMULAS if onnx.defs.has(name)},
    **{
        f"Reduce{name}": (reductions.reduce, _REDUCE)
        for name in ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
    },
    "Add": (_binary, {}),
    "ArgMax": (reductions.arg_max, _any("axis keepdims", select_last_index=[0])),
    "AveragePool": (reductions.average_pool, _AVERAGE),
    "BatchNormalization": (_formula, _any("epsilon momentum", spatial=[1], training_mode=[0])),
    "Cast": (constants.cast, _any("saturate round_mode", to=TYPES)),
    "CastLike": (constants.cast, _any("saturate round_mode")),
    "Clip": (elementwise.clip, _any("min max")),
    "Concat": (movement.concat, _any("axis")),
    "Constant": (constants.literal, _any("value value_float value_floats value_int value_ints")),
    "ConstantOfShape": (constants.filled, _any("value")),
    "Conv": (weighted.conv, _CONV),
    "ConvTranspose": (weighted.conv_transpose, {**_CONV, **_any("output_padding output_shape")}),
    "DepthToSpace": (selection.depth_to_space, _any("blocksize", mode=["DCR", "CRD"])),
    "DequantizeLinear": (dequantize, _any("axis", block_size=[0], output_dtype=[0, 1])),
    "Dropout": (movement.dropout, _any("ratio seed")),
    "Elu": (_formula, _any("alpha")),
    "Expand": (selection.expand, {}),
    "Flatten": (movement.flatten, _any("axis")),
    "Gather": (selection.gather, _any("axis")),
    "Gelu": (_formula, _any("", approximate=["none", "tanh"])),
    "Gemm": (weighted.gemm, _any("transA transB", alpha=[1], beta=[1])),
    "GlobalAveragePool": (reductions.global_average_pool, {}),
    "GlobalMaxPool": (reductions.max_pool, {}),
    "HardSigmoid": (_formula, _any("alpha beta")),
    "Identity": (movement.identity, {}),
    "InstanceNormalization": (reductions.normalize, _any("epsilon")),
    "LayerNormalization": (reductions.normalize, _NORMALIZE),
    "LeakyRelu": (_formula, _any("alpha")),
    "LogSoftmax": (softmax.log_softmax, _any("axis")),
    "LpNormalization": (reductions.normalize, _any("axis", p=[2])),
    "MatMul": (weighted.mat_mul, {}),
    "MaxPool": (reductions.max_pool, {**_WINDOW, **_any("ceil_mode dilations storage_order")}),
    "Mod": (constants.remainder, _any("fmod")),
    "Mul": (_binary, {}),
    "Pad": (selection.pad, _any("pads value", mode=["constant", "reflect", "edge", "wrap"])),
    "QLinearConv": (fused(weighted.conv, (0, 3), 6, bias=8), _CONV),
    "QLinearMatMul": (fused(weighted.mat_mul, (0, 3), 6), {}),
    "QuantizeLinear": (
        quantize,
        _any("axis saturate", block_size=[0], precision=[0, 1], output_dtype=[0, *_CODE_TYPES]),
    ),
    "RMSNormalization": (reductions.normalize, _NORMALIZE),
    "Range": (constants.sequence, {}),
    "Relu": (elementwise.relu, {}),
    "Reshape": (movement.reshape, _any("allowzero")),
    "Resize": (resize.resize, _RESIZE),
    "Shape": (constants.shape, _any("start end")),
    "Size": (constants.shape, {}),
    "Slice": (selection.sliced, _any("starts ends axes")),
    "Softmax": (softmax.softmax, _any("axis")),
    "SpaceToDepth": (selection.space_to_depth, _any("blocksize")),
    "Split": (selection.split, _any("axis split num_outputs")),
    "Squeeze": (movement.squeeze, _any("axes")),
    "Tile": (selection.tile, {}),
    "Transpose": (movement.transpose, _any("perm")),
    "Trilu": (constants.triangle, _any("upper")),
    "Unsqueeze": (movement.unsqueeze, _any("axes")),
    "Upsample": (resize.resize, _any("scales", mode=["nearest", "linear"])),
    "com.microsoft.DequantizeLinear": (dequantize, _any("axis")),
    "com.microsoft.Gelu": (_formula, {}),
    "com.microsoft.QGemm": (fused(weighted.gemm, (0, 3), 7, bias=6), _any("transA transB alpha")),
    "com.microsoft.QLinearAdd": (fused(_binary, (0, 3), 6), {}),
    "com.microsoft.QLinearAveragePool": (
        fused(reductions.average_pool, (0,), 3),
        {**_AVERAGE, **_CHANNELS_FIRST},
    ),
    "com.microsoft.QLinearConcat": (fused(movement.concat, None, 0), _any("axis")),
    "com.microsoft.QLinearGlobalAveragePool": (
        fused(reductions.global_average_pool, (0,), 3),
        _CHANNELS_FIRST,
    ),
    "com.microsoft.QLinearLeakyRelu": (fused(_formula, (0,), 3), _any("alpha")),
    "com.microsoft.QLinearMul": (fused(_binary, (0, 3), 6), {}),
    "com.microsoft.QLinearSigmoid": (fused(_formula, (0,), 3), {}),
    "com.microsoft.QLinearSoftmax": (fused(softmax.softmax, (0,), 3), _any("axis opset")),
    "com.microsoft.QLinearWhere": (fused(_formula, (1, 4), 7, skipped=1), {}),
    "com.microsoft.QuantizeLinear": (quantize, _any("axis")),
    "com.microsoft.QuickGelu": (_formula, _any("alpha")),
}


def check_static(model: onnx.ModelProto, operators: Sequence[Operator]) -> None:
    """Refuse a model whose activations have no fixed scales, and say how to make one."""
    if any(op.base_type.startswith("DynamicQuantize") for op in operators):
        raise InputError(f"this model is dynamically quantized: {TO_CONVERT} instead")
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in stored]
    varying = {value.name for value in inputs}
    for op in operators:
        if not varying.isdisjoint(op.inputs):
            if op.type.endswith(CONVERSIONS) or "QLinear" in op.type or "QGemm" in op.type:
                return
            varying.update(filter(None, op.outputs))
    if any(
        value.type.tensor_type.elem_type == TensorProto.FLOAT
        for value in (*inputs, *model.graph.output)
    ):
        if any(op.type.endswith(("DequantizeLinear", "MatMulNBits")) for op in operators):
            raise InputError(
                f"this is a hybrid model, with only its weights quantized: {TO_CONVERT} instead"
            )
        raise InputError(f"this is a float model: {TO_CONVERT} first")


def refusals(model: onnx.ModelProto, operators: Sequence[Operator]) -> list[str]:
    """List each unsupported operator, attribute and type once."""
    found = [refusal for op in operators for refusal in refusals_of(op)]
    if operators and operators[0].opset > NEWEST_OPSET:
        found.append(f"opset {operators[0].opset} (the newest known is {NEWEST_OPSET})")
    stored = {tensor.name for tensor in model.graph.initializer}
    types = [tensor.data_type for tensor in stored_tensors(model)]
    found += [f"the type {_type_name(code)}" for code in types if code not in TYPES]
    for value in model.graph.output:
        if (
            value.HasField("type")
            and (code := value.type.tensor_type.elem_type) not in OUTPUT_TYPES
        ):
            found.append(f"an output of type {_type_name(code)}")
    for value in model.graph.input:
        if (
            value.name not in stored
            and (code := value.type.tensor_type.elem_type) not in EDGE_TYPES
        ):
            found.append(f"an input of type {_type_name(code)}")
    if model.graph.sparse_initializer:
        found.append("sparse weights")
    return list(dict.fromkeys(found))


def check_signature(op: Operator) -> None:
    """Check a standard operator's inputs and attributes against its opset's definition."""
    if op.node.domain:
        return
    context = checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": op.opset}
    try:
        checker.check_node(op.node, context)
    except checker.ValidationError as error:
        cause = plain(str(error).splitlines()[0].rstrip("."))
        raise InputError(f"it is not valid in opset {op.opset} ({cause})") from None


def refusals_of(op: Operator) -> Iterator[str]:
    if op.type in _RECURRENT:
        yield f"the operator {op.type} (ONNX has no statically quantized form of it)"
        return
    if op.type not in OPERATORS:
        yield f"the operator {plain(op.type)}"
        return
    allowed = OPERATORS[op.type][1]
    for name, value in op.attributes.items():
        if name not in allowed:
            yield f"{op.type} with the attribute {plain(name)}"
        elif (values := allowed[name]) is not None and value not in values:
            yield f"{op.type} with {name}={value!a}"
    if not op.outputs or (any(op.outputs[1:]) and op.type not in ("Split", "Dropout")):
        yield f"{op.type} with {len(op.outputs)} outputs"


def _type_name(code: int) -> str:
    known = code in TensorProto.DataType.values()
    return TensorProto.DataType.Name(code).lower() if known else str(code)
