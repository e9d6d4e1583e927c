"""Fixed-point forms of the float32 values that no table can hold, each with an error bound.

Values keep 31 bits, so every step here errs far less than the float32 step that it replaces.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.onnx.builder import IntTensor, OperatorSteps, laid_out
from bittrue.golden.importers.onnx.floats import ROUNDOFF
from bittrue.golden.ops import expression, formula
from bittrue.golden.ops.expression import Expression, Op
from bittrue.golden.ops.fixed_point import shift_up

BITS = 30  # of a magnitude, so that a sum of two fits int32 and a product fits int64
ROOT_POINT = 56  # the fraction bits of `inverse_root`
_LONG_FORMULA = 24  # steps. A longer one is stored, so that its readers do not each repeat it
_INTERVALS = 1024  # of an interpolated curve


@dataclass(frozen=True)
class Wide:
    """A fixed-point value: `value * scale`, at most `error` from what onnxruntime computes."""

    value: Expression
    like: IntTensor  # its shape and layout
    scale: float
    top: int  # bounds the magnitude of `value`
    error: float = 0

    @property
    def reach(self) -> float:
        """A bound on the magnitude of both this value and onnxruntime's."""
        return self.top * self.scale + self.error

    def erring(self, roundoffs: float = 1, error: float = 0) -> "Wide":
        """Allow for more float32 operations in the runtime, and for a further error."""
        return replace(self, error=self.error + error + roundoffs * ROUNDOFF * self.reach)

    def narrowed(self, bits: int = BITS) -> "Wide":
        if self.top <= 1 << bits:
            return self
        places = self.top.bit_length() - bits
        scale, top = self.scale * 2**places, (self.top >> places) + 1
        return Wide(shift_up(self.value, places), self.like, scale, top, self.error + scale / 2)

    def on_scale(self, scale: float) -> "Wide":
        ratio = self.scale / scale
        if (whole := round(ratio)) and abs(ratio - whole) < 1e-12 * ratio:
            return Wide(self.value * whole, self.like, scale, self.top * whole, self.error)
        places = min(max(BITS + 1 - math.frexp(ratio)[1], 0), 62)
        multiplier = round(ratio * 2**places)
        error = self.error + scale / 2 + self.top * abs(ratio - multiplier / 2**places) * scale
        value = shift_up(self.value * multiplier, places)
        return Wide(value, self.like, scale, (self.top * multiplier >> places) + 1, error)


Operand = Wide | NDArray[Any]


def stored(steps: OperatorSteps, x: Wide, dtype: Any = None) -> IntTensor:
    dtype = np.dtype(dtype or expression.constant([x.top]).dtype)
    if x.value.op is Op.OPERAND and x.value.dtype == dtype and x.value.shape == x.like.inner:
        return replace(x.like, tensor=x.value.value, dtype=dtype, unsigned=False)
    return steps.codes(steps.compute(x.value, steps.kind, dtype), replace(x.like, unsigned=False))


def moved(steps: OperatorSteps, x: Wide, move: Callable[[IntTensor], IntTensor]) -> Wide:
    codes = move(stored(steps, x))
    return replace(x, value=steps.operand(codes), like=codes)


def finite(values: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(values).all():
        raise InputError("a float value on the way to its result can be infinite or not a number")
    return values


def fixed(values: NDArray[Any]) -> tuple[NDArray[np.int64], float]:
    """Return real values as integers, and their scale."""
    scale = (float(np.abs(finite(values)).max()) or 1.0) / 2**BITS
    return np.rint(values.astype(np.float64) / scale).astype(np.int64), scale


def aligned(steps: OperatorSteps, operands: Sequence[Operand]) -> tuple[list[Wide], IntTensor]:
    """Bring all into the layout of the largest activation. Also returns that of their broadcast."""
    shapes = [x.like.shape if isinstance(x, Wide) else x.shape for x in operands]
    shape = np.broadcast_shapes(*shapes)
    largest = max((x.like for x in operands if isinstance(x, Wide)), key=lambda x: x.size)
    like = replace(largest.expanded(len(shape)), shape=shape)

    def placed(x: Operand) -> Wide:
        if not isinstance(x, Wide):
            steps.build.count_weights(x.size)
            values, scale = fixed(laid_out(x, like.axes))
            make = expression.term if largest.size == like.size else expression.constant
            return Wide(make(values), like, scale, int(np.abs(values).max()), scale / 2)
        is_short = len(formula.Formula(x.value, np.int64).steps) < (
            _LONG_FORMULA if x.like.size == like.size else 4
        )
        if is_short and x.like.expanded(len(shape)).axes == like.axes:
            return x
        return moved(steps, x, lambda y: steps.arranged(y.expanded(len(shape)), like.axes))

    return [placed(x) for x in operands], like


def on_one_scale(operands: Sequence[Wide], reach: float, is_finest: bool = False) -> list[Wide]:
    """Bring the operands to one scale: one of their own if exact, or the finest for `reach`."""
    scale = min(x.scale for x in operands)
    is_exact = all(abs(x.scale / scale - round(x.scale / scale)) < 1e-9 for x in operands)
    if reach and (is_finest or not is_exact or reach >= scale * 2**BITS):
        scale = max(operands, key=lambda x: x.top * x.scale).scale
        scale *= 2.0 ** math.ceil(math.log2(reach / scale) - BITS)
    return [x.on_scale(scale) for x in operands]


def add(steps: OperatorSteps, first: Operand, second: Operand) -> Wide:
    pair, like = aligned(steps, [first, second])
    a, b = on_one_scale(pair, sum(x.top * x.scale for x in pair))
    result = Wide(a.value + b.value, like, a.scale, a.top + b.top, a.error + b.error)
    return result.narrowed().erring()


def subtract(steps: OperatorSteps, first: Operand, second: Operand) -> Wide:
    return add(steps, first, _negated(second))


def multiply(steps: OperatorSteps, first: Operand, second: Operand) -> Wide:
    for x, factor in (first, second), (second, first):
        if isinstance(x, Wide) and isinstance(factor, np.ndarray) and factor.size == 1:
            size = abs(factor.item())
            if factor.ndim <= len(x.like.shape) and 0 < size < math.inf:
                value = x.value if factor.item() > 0 else -x.value
                return Wide(value, x.like, x.scale * size, x.top, x.error * size).erring()
    (a, b), like = aligned(steps, [first, second])
    return product(a, b, like)


def product(a: Wide, b: Wide, like: IntTensor) -> Wide:
    """Multiply two values that are already aligned."""
    error = a.error * b.reach + b.error * a.reach
    return (
        Wide(a.value * b.value, like, a.scale * b.scale, a.top * b.top, error).narrowed().erring()
    )


def maximum(steps: OperatorSteps, first: Operand, second: Operand) -> Wide:
    return _extreme(steps, first, second, is_max=True)


def minimum(steps: OperatorSteps, first: Operand, second: Operand) -> Wide:
    return _extreme(steps, first, second, is_max=False)


def total(steps: OperatorSteps, x: Wide, axes: Collection[int], like: IntTensor) -> Wide:
    """Sum along the file's `axes`."""
    inner = [x.like.axes[axis] - len(x.like.axes) for axis in axes]
    return summed(steps, x, inner, math.prod(x.like.shape[axis] for axis in axes), like)


def summed(
    steps: OperatorSteps, x: Wide, inner: Sequence[int], count: int, like: IntTensor
) -> Wide:
    """Sum along the graph's axes `inner`.

    In any order, a sum of n floats errs by under n roundoffs of the sum of their magnitudes.
    """
    dtype = expression.constant([x.top * count]).dtype
    sums = steps.add(formula.total(x.value, inner, dtype, steps.kind)).reshape(*like.inner)
    return Wide(sums, like, x.scale, x.top * count, x.error * count).narrowed().erring(count)


def square_root(steps: OperatorSteps, x: Operand) -> Wide:
    """Take the square root. Negative values count as 0."""
    assert isinstance(x, Wide)
    value = expression.clip(x.value, 0, x.top)
    root = shift_up(value * (inverse_root(steps, value) >> 10), ROOT_POINT - 10 - BITS // 2)
    scale, top = math.sqrt(x.scale) / 2 ** (BITS // 2), (math.isqrt(x.top) + 2) << BITS // 2
    return Wide(root, x.like, scale, top, math.sqrt(x.error) + scale).narrowed().erring(2)


def curve(steps: OperatorSteps, x: Wide, function: Callable[[Any], Any], span: float) -> Wide:
    """Interpolate a function that is flat beyond `span`, with two derivatives under 1.2."""
    step = 2 * span / _INTERVALS
    table, scale = fixed(function(np.arange(_INTERVALS + 2) * step - span))
    limit = min(math.ceil(span / x.scale), x.top)
    near = replace(x, value=expression.clip(x.value, -limit, limit), top=limit)
    near = near.on_scale(step / 2**16)
    place = expression.clip(near.value + (_INTERVALS << 15), 0, _INTERVALS << 16)
    below, above = (expression.constant(table).take((place >> 16) + n) for n in (0, 1))
    value = below + shift_up((above - below) * (place & 0xFFFF), 16)
    return Wide(value, x.like, scale, 1 << BITS, 1.2 * (near.error + step**2 / 8)).erring(32)


def inverse_root(steps: OperatorSteps, t: Expression) -> Expression:
    """Store 2**ROOT_POINT / sqrt(t) to 25 bits, for t below 2**62. 0 counts as 1."""
    t = expression.clip(t, 1, 2**62 - 1)
    pairs = (expression.bit_length(t) + 1) >> 1
    fraction = t << (62 - 2 * pairs) >> 32  # 1/4 to 1, with 30 bits after the point
    root = round(2.13 * 2**29) - (fraction * round(1.215 * 2**15) >> 16)  # within 9%, with 29
    for _ in range(4):  # Newton's method
        root = expression.wrap(
            root * ((3 << 29) - ((root * root >> 29) * fraction >> 30)) >> 30, 32
        )
    return steps.compute(root << (31 - pairs) >> (60 - ROOT_POINT), steps.kind, np.int64)


def _negated(x: Operand) -> Operand:
    return replace(x, value=-x.value) if isinstance(x, Wide) else -x


def _extreme(steps: OperatorSteps, first: Operand, second: Operand, is_max: bool) -> Wide:
    """Take a max or min. Constants are clipped first, so an infinite bound costs no precision."""
    reach = max(x.reach for x in (first, second) if isinstance(x, Wide))
    limit = (-reach, None) if is_max else (None, reach)
    pair, like = aligned(
        steps, [x if isinstance(x, Wide) else np.clip(x, *limit) for x in (first, second)]
    )
    if pair[1].top or isinstance(second, Wide):
        a, b = on_one_scale(pair, max(x.top * x.scale for x in pair))
    else:  # zero is exact on any scale
        a, b = pair[0], replace(pair[1], error=0)
    value = (expression.maximum if is_max else expression.minimum)(a.value, b.value)
    top = min(max(a.top, b.top), max(value.high, -value.low))
    return Wide(value, like, a.scale, top, max(a.error, b.error))
