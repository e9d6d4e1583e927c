"""gemmlowp's fixed-point functions as expressions. Qm.n has n fraction bits."""

import math

import numpy as np
from numpy.typing import ArrayLike

from bittrue.golden.ops.expression import Expression, bit_length, maximum, select, term, wrap
from bittrue.golden.ops.fixed_point import saturated, scaled, shift_away, times
from bittrue.golden.quant.rounding import SHIFTS


def is_huge(scale: ArrayLike) -> bool:
    """Tell whether a scale is too large for a Requant, though the runtimes can apply it."""
    return bool(2 ** -SHIFTS[0] <= np.max(scale) < 2**30)


def scaled_in_32_bits(value: Expression, scale: ArrayLike) -> Expression:
    """Scale as the runtimes do: shift up first, in an int32, which a huge scale overflows."""
    places = np.maximum(np.frexp(scale)[1], 0).astype(np.int64)
    return scaled(wrap(value << places, 32), np.ldexp(scale, -places))


def inverse_root(value: Expression) -> tuple[Expression, Expression]:
    """Return a Q0.31 multiplier and a right shift for 1 / sqrt of a non-negative int32."""
    pairs = (29 - bit_length(value)) >> 1  # of places, which bring it between 2**27 and 2**29
    normal = value << 2 * (pairs + 1) >> 2
    half = shift_away(wrap(normal, 32) >> 1, 1)
    estimate = term(1 << 28)  # Newton's, in Q3.28
    for _ in range(5):
        cube = saturated(times(times(estimate, estimate), estimate) << 6, 32)
        estimate = saturated((times(estimate, 3 << 27) - times(half, cube)) << 3, 32)
    places = 11 - pairs
    multiplier = wrap(times(estimate, round(2**30.5)) << maximum(-places, 0), 32)
    return select(value < 2, 2**31 - 1, multiplier), select(value < 2, 0, maximum(places, 0))


def times_root(
    value: Expression, multiplier: Expression, places: Expression, left: int
) -> Expression:
    """Multiply `value * 2**left` by the result of `inverse_root`."""
    product = times(value << maximum(left - places, 0), multiplier)
    return shift_away(product, maximum(places - left, 0))


def reciprocal(half: Expression, bits: int) -> Expression:
    """Return 1 / half with two integer bits, for 1/2 <= half < 1. Each has `bits` and a sign."""
    estimate = _fixed(12 / 17, bits) + times(half, _fixed(-8 / 17, bits), bits)
    for _ in range(3):
        error = (1 << bits - 2) - times(half, estimate, bits)
        estimate = wrap(estimate + 4 * times(estimate, error, bits), bits + 1)
    return estimate


def logistic(x: Expression) -> Expression:
    """Compute the logistic function, from Q3.12 to Q0.15."""
    upper = saturated(reciprocal((_exp(-abs(x), 3) + 2**15) >> 1, 15) << 1, 16)
    return select(x, select(x < 0, 2**15 - 1 - upper, upper), 2**14)


def tanh(x: Expression, integer_bits: int = 3) -> Expression:
    """Compute tanh in Q0.15, of a 16-bit value with `integer_bits` integer bits."""
    power = _exp(-abs(x), integer_bits + 1)  # of twice the value
    size = saturated((reciprocal((power + 2**15) >> 1, 15) - 2**13) << 2, 16)
    return wrap(select(x, select(x < 0, -size, size), 0), 16)


def _exp(value: Expression, integer_bits: int) -> Expression:
    """Compute exp of a negative 16-bit value, in Q0.15.

    A series covers the value modulo 1/4, and each higher bit contributes a constant factor.
    """
    point = 15 - integer_bits
    quarter = 1 << (point - 2)
    last_quarter = (value & quarter - 1) - quarter
    u = (last_quarter << integer_bits) + 2**12  # the distance from -1/8
    u2 = times(u, u, 15)
    higher = times(shift_away(times(u2, u2, 15), 2) + times(u2, u, 15), _fixed(1 / 3, 15), 15)
    centre = _fixed(math.exp(-1 / 8), 15)
    power = saturated(times(u + shift_away(higher + u2, 1), centre, 15) + centre, 16)
    quarters = last_quarter - value
    for bit in range(-2, min(integer_bits, 5)):
        factor = _fixed(math.exp(-(2.0**bit)), 15)
        power = select(quarters & 1 << (point + bit), times(power, factor, 15), power)
    return select(value < -(32 << point), 0, power) if integer_bits > 5 else power


def _fixed(real: float, bits: int) -> int:
    return round(real * (1 << bits))
