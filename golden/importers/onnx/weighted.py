"""Conv, Gemm and MatMul."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import windows
from bittrue.golden.importers.onnx.builder import Builder, Codes, channels_last, in_order
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import Floats
from bittrue.golden.importers.onnx.values import (
    EIGHT_BITS,
    LEFT_IN_FLOAT,
    Destination,
    Operands,
    Packed,
    Pending,
    Scaled,
    Value,
    scaled,
)
from bittrue.golden.ops.base import checked_axis
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import Requant

CAVEAT = f"{LEFT_IN_FLOAT}; it is summed in integers and scaled in float32, as when fused"
BIAS_TOLERANCE = 1e-5  # of its scale: tools differ in how they round the product


def conv(build: Builder, op: Operator, operands: Operands) -> Value:
    x = scaled(op.index, operands[0])
    w = _weights(operands[1], len(x.shape), 0)
    if tuple(op.attributes.get("kernel_shape", w.shape[2:])) != w.shape[2:]:
        raise InputError(f"kernel_shape differs from the weights' shape {w.shape}")
    if "pads" in op.attributes and op.attributes.get("auto_pad", "NOTSET") != "NOTSET":
        raise InputError("it has both pads and auto_pad")
    window = windows.window_of(op, x.shape, w.shape[2:])
    shape = windows.output_shape(x.shape, w.shape[0], window)

    def finish(target: Destination) -> Codes:
        source = build.arranged(op.index, x.codes, channels_last(len(shape)))
        layer = Conv2d(
            windows.image_shape(x.shape),
            np.moveaxis(build.signed(w.values), 1, -1).reshape(windows.image_shape(w.shape)),
            stride=window.stride,
            dilation=window.dilation,
            padding=window.sides,
            groups=op.attributes.get("group", 1),
            **_arithmetic(op, x, w, operands[2], target),
        )
        like = target.like(source, shape)
        return build.add(op.index, layer, [source], like, _caveat(x, w, operands[2], target))

    return Pending(shape, finish)


def gemm(build: Builder, op: Operator, operands: Operands) -> Value:
    x = scaled(op.index, operands[0])
    if len(x.shape) != 2:
        raise InputError(f"its input must be a matrix, not of shape {x.shape}")
    if op.attributes.get("transA"):
        x = replace(x, codes=replace(x.codes, shape=x.shape[::-1], axes=x.codes.axes[::-1]))
    output_axis = 0 if op.attributes.get("transB") else 1
    return _linear(build, op, x, _weights(operands[1], 2, output_axis), operands[2])


def mat_mul(build: Builder, op: Operator, operands: Operands) -> Value:
    x, w = scaled(op.index, operands[0]), _weights(operands[1], 2, 1)
    return replace(
        _linear(build, op, x, w, None),
        with_bias=lambda bias: _linear(build, op, replace(x, direct=False), w, bias),
    )


def _linear(build: Builder, op: Operator, x: Scaled, w: Packed, bias: Value | None) -> Pending:
    shape = (*x.shape[:-1], w.shape[w.axis])

    def finish(target: Destination) -> Codes:
        source = x.codes
        if source.axes[-1] != len(shape) - 1:
            source = build.arranged(op.index, source, in_order(len(shape)))
        layer = Linear(
            source.expanded(max(2, len(shape))).inner,
            np.moveaxis(build.signed(w.values), w.axis, 0),
            **_arithmetic(op, x, w, bias, target),
        )
        like = target.like(source, shape)
        return build.add(op.index, layer, [source], like, _caveat(x, w, bias, target))

    return Pending(shape, finish)


def _weights(w: Value | None, rank: int, output_axis: int) -> Packed:
    if not isinstance(w, Packed) or w.values.dtype not in EIGHT_BITS:
        raise InputError("its weights are not int8 or uint8 constants")
    if len(w.shape) != rank:
        raise InputError(f"its weights must have {rank} axes, not shape {w.shape}")
    if max(w.scale.size, w.zero_point.size) > 1 and checked_axis(w.axis, w.shape) != output_axis:
        raise InputError(f"its weights have scales along axis {w.axis}, not per output channel")
    return replace(w, axis=output_axis)


def _arithmetic(
    op: Operator, x: Scaled, w: Packed, bias: Value | None, target: Destination
) -> dict[str, Any]:
    sum_scale = np.float32(op.attributes.get("alpha", 1)) * x.quantization.scale * w.scale
    return {
        "requant": Requant.from_scale(sum_scale / target.quantization.scale, "float32"),
        "bias": None if bias is None else _bias(bias, sum_scale),
        "input_zero_point": x.quantization.zero_point,
        "weight_zero_point": w.zero_point.astype(np.int64) - 128 * w.unsigned,
        "output_zero_point": target.quantization.zero_point,
        "clamp": target.clamp,
    }


def _bias(bias: Value, sum_scale: Floats) -> NDArray[Any]:
    if isinstance(bias, Packed) and bias.values.dtype == np.int32 and not bias.zero_point.any():
        if not np.allclose(bias.scale, sum_scale, rtol=BIAS_TOLERANCE, atol=0):
            raise InputError("its bias's scale is not the input's scale times the weights'")
        bias = bias.values
    if not isinstance(bias, np.ndarray) or bias.dtype not in (np.int32, np.float32):
        raise InputError("its bias is not a float32 constant, or an int32 one with zero point 0")
    if bias.ndim > 1 and bias.size != bias.shape[-1]:
        raise InputError(f"a bias of shape {bias.shape} has more than one row")
    row = bias.ravel()
    return np.rint(row / sum_scale).astype(np.int64) if row.dtype == np.float32 else row


def _caveat(x: Scaled, w: Packed, bias: Value | None, target: Destination) -> str | None:
    if isinstance(bias, np.ndarray) and bias.dtype == np.float32:
        return f"{CAVEAT}, with its float bias rounded to the sums' scale"
    types_fuse = x.unsigned or not w.unsigned
    return None if target.fuses(x) and w.direct and types_fuse else CAVEAT
