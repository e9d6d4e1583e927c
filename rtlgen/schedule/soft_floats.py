"""The float32 arithmetic of the float softmaxes, exactly, as integer expressions.

A float is its bit pattern, and is finite and not negative. Unpacked, it is a significand below
2**24 times 2**(exponent - BIAS).
"""

import numpy as np

from bittrue.golden.ops.expression import Expression, Term, clip, maximum, minimum, term

_FRACTION = 23
_BIAS = 150
_ROUGH_POINT = 44  # of `rough_inverse`
_EXPONENT_FIELD = 32  # where `scaled_inverse` puts its exponent


def add(a: Expression, b: Expression) -> Expression:
    larger, exponent = _unpacked(maximum(a, b))
    smaller, lower = _unpacked(minimum(a, b))
    apart = clip(exponent - lower, 0, 26)  # any further, and the smaller is under a quarter ulp
    exact = (larger << apart) + smaller
    carry = minimum(exact >> apart >> _FRACTION + 1, 1)
    return ((exponent - 1 + carry) << _FRACTION) + _shift_even(exact, apart + carry)


def rough_inverse(total: Expression) -> Expression:
    """2**44 over the significand, rounded down."""
    return _divided(_ROUGH_POINT, _unpacked(total)[0])[0]


def exact_share(part: Expression, steps: int, total: Expression, inverse: Expression) -> Expression:
    """part * steps / total, to the nearest integer, with ties to even. `inverse` is rough."""
    (significand, exponent), (divisor, total_exponent) = _unpacked(part), _unpacked(total)
    doubled = significand * (2 * steps)
    estimate = doubled * (inverse & (1 << 22) - 1) >> _ROUGH_POINT  # right, or one short
    rest = doubled - estimate * divisor
    short = (divisor - 1) < rest
    quarters = (estimate + short) * 2 + (rest - short * divisor > 0)  # the last bit is sticky
    return _shift_even(quarters, clip(total_exponent - exponent, 0, 30) + 2)


def scaled_inverse(total: Expression, scale: float) -> Expression:
    """1 / (total * scale), rounding twice: a significand up to 2**24, with an exponent above it.

    The exponent has no bounds. Where float32's would matter, every share rounds to 0 anyway.
    """
    significand, exponent = _unpacked(total)
    factor, factor_exponent = _unpacked(term(np.float32(scale).view(np.int32)))
    divisor, dropped = _rounded(significand * factor)
    quotient, rest = _divided(2 * _FRACTION + 2, divisor)
    inverse = _shift_even(quotient * 2 + (rest > 0), term(2))
    scaled_exponent = exponent + factor_exponent + dropped - 2 * _BIAS
    return ((-2 * _FRACTION - 1 - scaled_exponent) << _EXPONENT_FIELD) + inverse


def rounded_share(part: Expression, inverse: Expression, adds_half: bool) -> Expression:
    """part * inverse as a float, then to the nearest integer with ties upward.

    Adding a half in float32 differs from that only at the last float below a half.
    """
    significand, exponent = _unpacked(part)
    share, dropped = _rounded(significand * (inverse & (1 << _FRACTION + 2) - 1))
    point, room = 25, 20  # fraction bits of the result, and enough that the shift is to the right
    places = _BIAS + room - point - (inverse >> _EXPONENT_FIELD) - exponent - dropped
    fixed = share << room >> clip(places, 0, 63)
    return (fixed + (1 << point - 1) + int(adds_half)) >> point


def _unpacked(bits: Expression) -> tuple[Expression, Expression]:
    field = bits >> _FRACTION & 255
    return (bits & (1 << _FRACTION) - 1) + (minimum(field, 1) << _FRACTION), maximum(field, 1)


def _rounded(product: Expression) -> tuple[Expression, Expression]:
    """The top 24 bits of a product of two normal significands, and how many were dropped."""
    dropped = minimum(product >> 2 * _FRACTION + 1, 1) + _FRACTION
    return _shift_even(product, dropped), dropped


def _shift_even(value: Expression, places: Expression) -> Expression:
    """value / 2**places, with ties to even. Doubling makes a half a whole number for 0 places."""
    return (value * 2 + (term(1) << places) + (value >> places & 1) - 1) >> places + 1


def _divided(power: int, divisor: Expression) -> tuple[Expression, Expression]:
    """The quotient and the remainder of 2**power, by a divisor from 2**23 to 2**24."""
    quotient: Term = 0
    rest, below = term(1 << _FRACTION - 1), divisor - 1
    for _ in range(power - _FRACTION + 1):
        doubled = rest * 2
        fits = below < doubled
        quotient, rest = term(quotient) * 2 + fits, (doubled - fits * divisor) & (1 << 24) - 1
    return term(quotient), rest
