"""Pools, ReduceMean, ArgMax and Softmax."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import windows
from bittrue.golden.importers.onnx.builder import (
    Builder,
    Caveat,
    Codes,
    Sizes,
    channels_last,
    in_order,
)
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.movement import listed
from bittrue.golden.importers.onnx.values import (
    LEFT_IN_FLOAT,
    ROUNDOFF,
    Destination,
    Operands,
    Pending,
    Scaled,
    Value,
    as_floats,
    clamped,
    moved,
    rounded_bound,
    scaled,
    shape_of,
)
from bittrue.golden.ops.base import Layer, checked_axis
from bittrue.golden.ops.conversions import HostSoftmax
from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, ScaledPool
from bittrue.golden.ops.window import Window
from bittrue.golden.quant.rounding import Requant

AVERAGE_CAVEAT = "onnxruntime averages floats here; the integer sum is scaled once, in float32"
SOFTMAX_CAVEAT = f"{LEFT_IN_FLOAT}; its powers are tabled and added in order"
HOST_SOFTMAX_CAVEAT = "its result is float; the host computes it in float64 and rounds to float32"


def max_pool(build: Builder, op: Operator, operands: Operands) -> Value:
    shape = shape_of(operands[0])
    window = windows.window_of(op, shape, op.attributes.get("kernel_shape", shape[2:]))
    pooled = windows.output_shape(shape, shape[1], window)

    def move(x: Codes) -> Codes:
        x = build.arranged(op.index, x, channels_last(len(shape)))
        layer = MaxPool(**_geometry(shape, window))
        return build.add(op.index, layer, [x], replace(x, shape=pooled))

    return moved(build, operands[0], pooled, move)


def average_pool(build: Builder, op: Operator, operands: Operands) -> Value:
    x = scaled(op.index, operands[0])
    window = windows.window_of(op, x.shape, op.attributes.get("kernel_shape", ()))
    if window.kernel == window.image and not window.is_padded:
        return global_average_pool(build, op, [x])
    shape = windows.output_shape(x.shape, x.shape[1], window)
    overhangs = windows.overhangs(op, x.shape, window)

    def finish(target: Destination) -> Codes:
        if op.attributes.get("count_include_pad") and overhangs and not target.fuses(x):
            raise InputError(
                "ceil_mode with count_include_pad is not supported where the pool stays in "
                "float: onnxruntime then gives the last windows another divisor"
            )
        source = build.arranged(op.index, x.codes, channels_last(len(shape)))
        pool = AveragePool(**_geometry(x.shape, window), clamp=target.clamp)
        counts = pool.taps if op.attributes.get("count_include_pad") else np.arange(pool.taps) + 1
        layer = ScaledPool(pool, *_averaging(x, counts, target))
        caveat = _average_caveat(x, pool.taps, target)
        return build.add(op.index, layer, [source], target.like(source, shape), caveat)

    return Pending(shape, finish)


def global_average_pool(build: Builder, op: Operator, operands: Operands) -> Value:
    x = scaled(op.index, operands[0])
    return _mean(build, op, x, range(2, len(x.shape)))


def reduce_mean(build: Builder, op: Operator, operands: Operands) -> Value:
    x = scaled(op.index, operands[0])
    axes = listed(op, "axes", operands[1])
    if not axes and op.attributes.get("noop_with_empty_axes"):
        return replace(x, direct=False)
    reduced = {checked_axis(axis, x.shape) for axis in axes or range(len(x.shape))}
    return _mean(build, op, replace(x, direct=False), reduced)  # it has no fused form


def arg_max(build: Builder, op: Operator, operands: Operands) -> Value:
    x = operands[0] if isinstance(operands[0], Codes) else scaled(op.index, operands[0]).codes
    axis = checked_axis(op.attributes.get("axis", 0), x.shape)
    layer = ArgMax(x.inner, x.axes[axis], np.int64)
    like = replace(_reduced(op, x, [axis]), unsigned=False, is_index=True)
    return build.add(op.index, layer, [x], like)


def softmax(build: Builder, op: Operator, operands: Operands) -> Value:
    x = scaled(op.index, operands[0])
    rank = len(x.shape)
    flattens, axis = _flattens(op), softmax_axis(op, x.shape)
    last = x.codes.axes[axis]
    axes = tuple(rank - 1 if n == last else n - (n > last) for n in x.codes.axes)

    def finish(target: Destination) -> Codes:
        source = build.arranged(op.index, x.codes, in_order(rank) if flattens else axes)
        shape = (*x.shape[:axis], math.prod(x.shape[axis:])) if flattens else source.inner
        layer, caveat = _softmax_layer(shape, x, target)
        output = build.add(op.index, layer, [source], target.like(source), caveat)
        return clamped(build, output, target)

    def in_float() -> Codes:
        reals = as_floats(build, op.index, x)
        layer = HostSoftmax(reals.inner, reals.axes[axis:] if flattens else [last])
        terms = math.prod(reals.inner[n] for n in layer.axes)
        caveat = Caveat(HOST_SOFTMAX_CAVEAT, _softmax_error(terms))
        return build.add(op.index, layer, [reals], reals, caveat)

    return Pending(x.shape, finish, in_float=in_float)


def _softmax_layer(shape: Sizes, x: Scaled, target: Destination) -> tuple[Layer, Caveat | None]:
    scale, y = float(x.quantization.scale), target.quantization
    fused = FloatSoftmax(shape, scale, float(y.scale), y.zero_point)
    if target.fuses(x):
        return fused, None
    # Dequantizing rounds each exponent. Both sides have the errors of a float32 softmax.
    error = 2 * (_softmax_error(shape[-1]) + 2 * 255 * scale * ROUNDOFF) / float(y.scale)
    if not target.is_adjacent(x):  # it may be fused after all, which drops a fraction of a step
        error += 1 / float(y.scale) - fused.steps
    layer = ReciprocalSoftmax(shape, scale, float(y.scale), y.zero_point)
    return layer, Caveat(SOFTMAX_CAVEAT, rounded_bound(error))


def _softmax_error(terms: int) -> float:
    """Of a float32 softmax's result: a roundoff for each addition, and 16 for exp and the rest."""
    return (terms + 16) * ROUNDOFF


def softmax_axis(op: Operator, shape: Sizes) -> int:
    default = 1 if _flattens(op) and op.type == "Softmax" else -1
    return checked_axis(op.attributes.get("axis", default), shape)


def _flattens(op: Operator) -> bool:
    """Whether a softmax is over all the axes from its own on."""
    return bool(op.attributes.get("opset", op.opset) < 13)


def _mean(build: Builder, op: Operator, x: Scaled, axes: Collection[int]) -> Pending:
    if not axes:
        raise InputError(f"an input of shape {x.shape} has nothing to average")
    reduced, count = _reduced(op, x.codes, axes), math.prod(x.shape[axis] for axis in axes)

    def finish(target: Destination) -> Codes:
        layer = Mean(x.codes.inner, [x.codes.axes[n] for n in axes], *_averaging(x, count, target))
        caveat = None if target.fuses(x) else _average_caveat(x, count, target)
        output = build.add(op.index, layer, [x.codes], target.like(reduced), caveat)
        return clamped(build, output, target)

    return Pending(reduced.shape, finish)


def _average_caveat(x: Scaled, count: int, target: Destination) -> Caveat:
    largest = 255 * float(x.quantization.scale) / float(target.quantization.scale)
    return Caveat(AVERAGE_CAVEAT, rounded_bound((count + 1) * ROUNDOFF * largest))


def _averaging(x: Scaled, counts: ArrayLike, target: Destination) -> tuple[Requant, int, int]:
    source, y = x.quantization, target.quantization
    scale = source.scale / (y.scale * np.asarray(counts, np.float32))
    return Requant.from_scale(scale, "float32"), source.zero_point, y.zero_point


def _reduced(op: Operator, x: Codes, axes: Collection[int]) -> Codes:
    if op.attributes.get("keepdims", 1):
        return replace(x, shape=tuple(1 if n in axes else size for n, size in enumerate(x.shape)))
    kept = [n for n in range(len(x.shape)) if n not in axes]
    order = sorted(x.axes[n] for n in kept)
    shape = tuple(x.shape[n] for n in kept)
    return replace(x, shape=shape, axes=tuple(order.index(x.axes[n]) for n in kept))


def _geometry(shape: Sizes, window: Window) -> dict[str, Any]:
    return {
        "input_shape": windows.image_shape(shape),
        "kernel": window.kernel,
        "stride": window.stride,
        "dilation": window.dilation,
        "padding": window.sides,
    }
