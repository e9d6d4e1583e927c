"""Normalization in fixed point: divide values, centred or not, by their root sum of squares."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Literal

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import wide
from bittrue.golden.importers.onnx.builder import OperatorSteps
from bittrue.golden.importers.onnx.floats import ROUNDOFF
from bittrue.golden.importers.onnx.values import (
    Pending,
    Recipe,
    Scaled,
    Value,
    is_quantized,
    scaled,
    widened,
)
from bittrue.golden.importers.onnx.wide import Wide
from bittrue.golden.ops import formula
from bittrue.golden.ops.expression import maximum
from bittrue.golden.ops.fixed_point import shift_up

# How onnxruntime finds the mean: in a pass of its own, or by Welford's running one.
Centering = Collection[Literal["two passes", "running"]]


def normalized(
    steps: OperatorSteps,
    source: Value | None,
    axes: Collection[int],
    centering: Centering = (),
    epsilon: float = 0,
    is_mean: bool = True,
    floor: float = 0,
    saturates_at: float = math.inf,
) -> Wide:
    """Compute d / max(sqrt(the mean or sum of d * d, + epsilon), floor).

    d is x, or x minus its mean. The error bound holds for results up to `saturates_at`.
    """
    x = d = widened(steps, scaled(steps.index, source))
    count, like = math.prod(x.like.shape[axis] for axis in axes), x.like.reduced(axes, True)
    if centering:
        sums = wide.total(steps, replace(x, error=0), axes, like)
        mean = replace(sums, scale=sums.scale / count)
        d = wide.subtract(steps, x, mean).narrowed((60 - count.bit_length()) // 2)
    inner = [x.like.axes[axis] for axis in axes]
    squares = steps.add(formula.total(d.value * d.value, inner, np.int64, steps.kind))
    # In units of d's scale, and moved up so that epsilon keeps its precision.
    weight = count if is_mean else 1
    added, least = (value * weight / d.scale**2 for value in (epsilon, floor**2))
    if not 0 <= added < 2**60 or least >= 2**60:
        raise InputError(f"its epsilon of {max(epsilon, floor, key=abs):g} does not suit its scale")
    places = min((61 - int(max(d.top**2 * count + added, least)).bit_length()) // 2, 24)
    t = maximum((squares << 2 * places) + round(added * 4**places), round(least * 4**places))
    value = shift_up(
        d.value * wide.inverse_root(steps, t), wide.ROOT_POINT - places - wide.BITS + 1
    )
    largest = math.sqrt(weight)
    result = Wide(value, x.like, largest / 2 ** (wide.BITS - 1), 2 ** (wide.BITS - 1) + 64)
    error = largest * ((count + 16) * ROUNDOFF + 0.5 / 4**places / max(added, 1))
    return result.erring(
        1, error + _centering_error(x, count, centering, epsilon, min(largest, saturates_at))
    )


def _centering_error(
    x: Wide, count: int, centering: Centering, epsilon: float, largest: float
) -> float:
    """Bound the effect of the mean's rounding error, which is largest where values differ least."""
    drift, errors = (count / 2 + 4) * ROUNDOFF * x.reach, [0.0]
    least = math.sqrt(epsilon + x.scale**2 * (count - 1) / count**2)  # one value a step away
    if "running" in centering and least:  # which is exact where all are equal
        errors.append((1 + largest) * drift / least)
    if "two passes" in centering and least:
        shift = drift / math.hypot(drift, math.sqrt(epsilon)) + 4 * ROUNDOFF * x.reach / (
            math.sqrt(epsilon) or least
        )
        spread = (drift / least) ** 2 / 2 + 4 * ROUNDOFF * x.reach / least
        errors.append(shift + (1 + largest) * spread)
    return max(errors)


def spelled_out(steps: OperatorSteps, dividend: Value, divisor: Value) -> Wide | None:
    """Recognise a normalization that the file writes as separate operators."""
    if expand := _made_by(divisor, "expand"):
        if np.broadcast_shapes(divisor.shape, dividend.shape) != dividend.shape:
            return None
        (divisor,) = expand.operands
    divisor, floor = _with_scalar(divisor, "maximum")
    if not (root := _made_by(divisor, "sqrt")):
        return None
    sums, epsilon = _with_scalar(root.operands[0], "add")
    if not (total := _made_by(sums, "sum") or _made_by(sums, "mean")):
        return None
    square = _made_by(total.operands[0], "multiply")
    if not (square and all(_is_same(x, dividend) for x in square.operands)) or floor < 0:
        return None
    is_mean = total.function == "mean"
    if is_quantized(dividend):
        return normalized(steps, dividend, total.axes, (), epsilon, is_mean, floor)
    if difference := _made_by(dividend, "subtract"):
        x, mean = difference.operands[0], _made_by(difference.operands[1], "mean")
        if mean and is_mean and mean.axes == total.axes and _is_same(mean.operands[0], x):
            either: Centering = ("two passes", "running")  # the session may fuse it
            return normalized(steps, x, total.axes, either, epsilon, is_mean, floor)
    return None


def _made_by(x: Value, function: str) -> Recipe | None:
    recipe = x.recipe if isinstance(x, Pending) else None
    return recipe if recipe and recipe.function == function else None


def _with_scalar(x: Value, function: str) -> tuple[Value, float]:
    """Split off the scalar operand of `function`, or 0 if something else made `x`."""
    operands = recipe.operands if (recipe := _made_by(x, function)) else ()
    for rest, scalar in zip(operands, reversed(operands), strict=True):
        if isinstance(scalar, np.ndarray) and scalar.size == 1 and rest.shape == x.shape:
            return rest, float(scalar.item())
    return x, 0


def _is_same(a: Value, b: Value) -> bool:
    """Tell whether two values are equal. A file may dequantize one tensor once for each reader."""
    return a is b or (
        isinstance(a, Scaled)
        and isinstance(b, Scaled)
        and (a.codes, a.quantization) == (b.codes, b.quantization)
    )
