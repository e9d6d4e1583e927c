"""Softmax and LogSoftmax."""

import math
from dataclasses import replace

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import wide
from bittrue.golden.importers.onnx.builder import (
    Builder,
    Caveat,
    IntTensor,
    OperatorSteps,
    Sizes,
    in_order,
)
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import ROUNDOFF
from bittrue.golden.importers.onnx.movement import identity
from bittrue.golden.importers.onnx.values import (
    LEFT_IN_FLOAT,
    Destination,
    Operands,
    Pending,
    Scaled,
    Value,
    as_floats,
    clamped,
    computed,
    rounded_bound,
    scaled,
    widened,
)
from bittrue.golden.importers.onnx.wide import Wide
from bittrue.golden.ops import expression, formula
from bittrue.golden.ops.base import Layer, checked_axis
from bittrue.golden.ops.conversions import HostSoftmax
from bittrue.golden.ops.fixed_point import shift_up
from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax

CAVEAT = f"{LEFT_IN_FLOAT}; its exponentials come from a table and are added in order"
HOST_CAVEAT = "its result is float; the host computes it in float64 and rounds to float32"


def softmax(build: Builder, op: Operator, operands: Operands) -> Value:
    value, steps = identity(build, op, operands), build.steps(op)
    axes, rank = softmax_axes(op, value.shape), len(value.shape)
    in_float = computed(steps, value.shape, lambda: _widened(steps, scaled(op.index, value), axes))

    def finish(target: Destination) -> IntTensor:
        if not target.is_bytes(x := scaled(op.index, value)):
            return in_float.finish(target)
        last = x.codes.axes[axes[0]]
        layout = tuple(rank - 1 if n == last else n - (n > last) for n in x.codes.axes)
        source = steps.arranged(x.codes, in_order(rank) if _flattens(op) else layout)
        shape = (
            (*x.shape[: axes[0]], math.prod(x.shape[axes[0] :])) if _flattens(op) else source.inner
        )
        layer, caveat = _layer(shape, x, target)
        return clamped(
            build, build.add(op.index, layer, [source], target.like(source), caveat), target
        )

    return replace(in_float, finish=finish, in_float=lambda: _on_host(steps, op, value))


def log_softmax(build: Builder, op: Operator, operands: Operands) -> Value:
    value = identity(build, op, operands)

    def finish(target: Destination) -> IntTensor:
        raise InputError("its result can only be a float output")

    return Pending(value.shape, finish, in_float=lambda: _on_host(build.steps(op), op, value))


def softmax_axes(op: Operator, shape: Sizes) -> range:
    default = 1 if _flattens(op) and op.base_type == op.type else -1
    first = checked_axis(op.attributes.get("axis", default), shape)
    return range(first, len(shape) if _flattens(op) else first + 1)


def _flattens(op: Operator) -> bool:
    """Tell whether a softmax covers all the axes from its own on, as it does before opset 13."""
    return bool(op.attributes.get("opset", op.opset) < 13)


def _on_host(steps: OperatorSteps, op: Operator, x: Value) -> IntTensor:
    """Leave a float softmax to the host.

    An error of e in each input changes a probability by under e / 2, and its logarithm by 2 e.
    """
    reals, error = as_floats(steps, x)
    axes, is_log = softmax_axes(op, x.shape), op.type == "LogSoftmax"
    layer = HostSoftmax(reals.inner, [reals.axes[axis] for axis in axes], is_log)
    terms = math.prod(x.shape[axis] for axis in axes)
    bound = _error(terms) + error / 2
    if is_log:
        bound += 2 * error + 8 * ROUNDOFF * (widened(steps, x).reach + math.log(terms))
    return steps.build.add(op.index, layer, [reals], reals, Caveat(HOST_CAVEAT, bound))


def _layer(shape: Sizes, x: Scaled, target: Destination) -> tuple[Layer, Caveat | None]:
    scale, y = float(x.quantization.scale), target.quantization
    fused = FloatSoftmax(shape, scale, float(y.scale), y.zero_point)
    if target.fuses(x):
        return fused, None
    # Dequantizing rounds each exponent. Both sides have the errors of a float32 softmax.
    error = 2 * (_error(shape[-1]) + 2 * 255 * scale * ROUNDOFF) / float(y.scale)
    if not target.is_adjacent(x):  # it may be fused after all, which drops a fraction of a step
        error += 1 / float(y.scale) - fused.steps
    layer = ReciprocalSoftmax(shape, scale, float(y.scale), y.zero_point)
    return layer, Caveat(CAVEAT, rounded_bound(error))


def _widened(steps: OperatorSteps, x: Scaled, axes: range) -> Wide:
    """Compute a softmax in fixed point.

    Each byte of a value's distance below the row's maximum indexes a table of exponentials.
    """
    codes, y, inner = steps.operand(x.codes), x.quantization, [x.codes.axes[n] for n in axes]
    distance = expression.maximum(steps.add(formula.largest(codes, inner, steps.kind)) - codes, 0)
    low, high = (
        expression.constant(wide.fixed(np.exp(np.arange(256) * -float(y.scale) * step))[0])
        for step in (1, 256)
    )
    power = low.take(distance & 255)
    if y.bits > 8:
        power = shift_up(power * high.take(distance >> 8), wide.BITS)
    powers = steps.compute(power, steps.kind)
    total = steps.add(formula.total(powers, inner, np.int64, steps.kind))
    root = wide.inverse_root(steps, total) >> wide.ROOT_POINT - 45
    inverse = steps.compute(root * root >> wide.BITS, steps.kind, np.int32)  # 2**60 / total
    shares = Wide(
        shift_up(powers * inverse, wide.BITS), x.codes, 2.0**-wide.BITS, 2**wide.BITS + 256
    )
    terms = math.prod(x.shape[axis] for axis in axes)
    return shares.narrowed().erring(4 * y.farthest * float(y.scale), 2 * _error(terms))


def _error(terms: int) -> float:
    """Bound a float32 softmax's error: a roundoff for each addition, and 16 for the rest."""
    return (terms + 16) * ROUNDOFF
