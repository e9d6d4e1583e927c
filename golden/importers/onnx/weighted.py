"""Conv, Gemm and MatMul."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import windows
from bittrue.golden.importers.onnx.builder import Builder, Caveat, Codes, channels_last, in_order
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import Floats
from bittrue.golden.importers.onnx.values import (
    EIGHT_BITS,
    LEFT_IN_FLOAT,
    ROUNDOFF,
    Destination,
    Operands,
    Packed,
    Pending,
    Scaled,
    Value,
    rounded_bound,
    scaled,
)
from bittrue.golden.ops.base import Layer, checked_axis
from bittrue.golden.ops.weighted import Conv2d, Linear, WeightedLayer
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant

CAVEAT = f"{LEFT_IN_FLOAT}; it is summed in integers and scaled in float32, as when fused"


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
        make = partial(
            Conv2d,
            windows.image_shape(x.shape),
            np.moveaxis(build.signed(w.values), 1, -1).reshape(windows.image_shape(w.shape)),
            stride=window.stride,
            dilation=window.dilation,
            padding=window.sides,
            groups=op.attributes.get("group", 1),
        )
        layer, caveat = _layer(make, op, x, w, operands[2], target)
        return build.add(op.index, layer, [source], target.like(source, shape), caveat)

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

    def with_bias(bias: Value) -> Pending:
        is_gemm = len(x.shape) == 2 and bias.shape == w.shape[1:]  # which the session makes of it
        return _linear(build, op, replace(x, direct=x.direct and is_gemm), w, bias)

    return replace(_linear(build, op, x, w, None), with_bias=with_bias)


def _linear(build: Builder, op: Operator, x: Scaled, w: Packed, bias: Value | None) -> Pending:
    shape = (*x.shape[:-1], w.shape[w.axis])

    def finish(target: Destination) -> Codes:
        source = x.codes
        if source.axes[-1] != len(shape) - 1:
            source = build.arranged(op.index, source, in_order(len(shape)))
        make = partial(
            Linear,
            source.expanded(max(2, len(shape))).inner,
            np.moveaxis(build.signed(w.values), w.axis, 0),
        )
        layer, caveat = _layer(make, op, x, w, bias, target)
        return build.add(op.index, layer, [source], target.like(source, shape), caveat)

    return Pending(shape, finish)


def _weights(w: Value | None, rank: int, output_axis: int) -> Packed:
    if not isinstance(w, Packed) or w.values.dtype not in EIGHT_BITS:
        raise InputError("its weights are not int8 or uint8 constants")
    if len(w.shape) != rank:
        raise InputError(f"its weights must have {rank} axes, not shape {w.shape}")
    if max(w.scale.size, w.zero_point.size) > 1 and checked_axis(w.axis, w.shape) != output_axis:
        raise InputError(f"its weights have scales along axis {w.axis}, not per output channel")
    return replace(w, axis=output_axis)


def _layer(
    make: Callable[..., WeightedLayer],
    op: Operator,
    x: Scaled,
    w: Packed,
    bias: Value | None,
    target: Destination,
) -> tuple[Layer, Caveat | None]:
    """`make` takes the keywords that all weighted layers share."""
    sum_scale = np.float32(op.attributes.get("alpha", 1)) * x.quantization.scale * w.scale
    stored, real = _bias(np.zeros(1, np.int32) if bias is None else bias, sum_scale)
    may_fuse = op.type != "Conv" or _is_near(bias, sum_scale)
    # Of the int8 operators between conversions, onnxruntime fuses only Gemm, with int8 weights.
    needs_unsigned = w.unsigned or op.type == "Conv" or (op.type == "MatMul" and bias is None)
    is_fused = may_fuse and target.fuses(x) and w.direct and (x.unsigned or not needs_unsigned)
    added = stored if is_fused else np.rint(real).astype(np.int64)
    layer = make(
        requant=Requant.from_scale(sum_scale / target.quantization.scale, "float32"),
        bias=None if bias is None else added,
        input_zero_point=x.quantization.zero_point,
        weight_zero_point=w.zero_point.astype(np.int64) - 128 * w.unsigned,
        output_zero_point=target.quantization.zero_point,
        clamp=target.clamp,
    )
    if is_fused:
        return layer, None
    bias_error = np.maximum(np.abs(real - added), may_fuse * np.abs(stored - added))
    error = (_summing_error(layer) + bias_error) * layer.requant.scale
    return layer, Caveat(CAVEAT, rounded_bound(error.max()))


def _bias(bias: Value, sum_scale: Floats) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """What a fused kernel adds to the sums, and what the bias is worth on their scale."""
    scale = sum_scale
    if isinstance(bias, Packed) and bias.values.dtype == np.int32 and not bias.zero_point.any():
        scale, bias = bias.scale, bias.values
    if not isinstance(bias, np.ndarray) or bias.dtype not in (np.int32, np.float32):
        raise InputError("its bias is not a float32 constant, or an int32 one with zero point 0")
    if bias.ndim > 1 and bias.size != bias.shape[-1]:
        raise InputError(f"a bias of shape {bias.shape} has more than one row")
    row = bias.ravel()
    if row.dtype == np.float32:  # the session quantizes it
        return np.rint(row / sum_scale).astype(np.int64), row.astype(np.float64) / sum_scale
    return row, row * (scale.astype(np.float64) / sum_scale)


def _is_near(bias: Value | None, sum_scale: Floats) -> bool:
    """Whether onnxruntime takes a Conv's bias to be on the scale of its sums."""
    return not isinstance(bias, Packed) or np.allclose(bias.scale, sum_scale, rtol=0.02, atol=1e-6)


def _summing_error(layer: WeightedLayer) -> NDArray[np.float64]:
    """In any order, a float32 sum of n products errs by under n + 3 roundoffs of their sizes."""
    rows = layer.weights.reshape(len(layer.weights), -1)
    sizes = np.abs(rows - layer.weight_zero_point.astype(np.int16)[:, None]).sum(axis=1)
    largest = sizes * max(abs(end - layer.input_zero_point) for end in validate.INT8)
    return np.asarray((rows.shape[1] + 3) * ROUNDOFF * (largest + np.abs(layer.bias)))
