"""The functions that hardware approximates, computed in double precision and rounded once.

That is within every vendor's stated error, but the last bits may differ from a card's. The series
are micro-ops, not calls to the host's maths library, so that every host gives the same bits.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps

from bittrue.sim.microcode.values import F64, I32, Value, select
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.float_formats import (
    Nan,
    Rounding,
    copysign,
    integral,
    narrow,
    widen,
    with_nan,
)

_EXPM1 = [1 / math.factorial(n + 1) for n in range(11)]
_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(9)]
_ATANH = [1 / (2 * n + 1) for n in range(8)]


def _in_double(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    @wraps(function)
    def rounded(a: Value) -> Value:
        return with_nan(narrow(function(widen(a)), a.type), Nan.CANONICAL, a)

    return rounded


def _series(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = floats.fma(total, x, x.like(coefficient))
    return total


def _exponential(x: Value) -> tuple[Value, Value]:
    """2 ** x as scale * (1 + rest)."""
    x = select(abs(x) > 200, copysign(x.like(200), x), x)
    shifted = x + 1.5 * 2**52  # whose low bits are the nearest whole number
    small = (x - (shifted - 1.5 * 2**52)) * math.log(2)
    scale = ((floats.bits(shifted) + F64.bias) << F64.fraction).view(F64)
    return scale, small * _series(small, _EXPM1)


def _sine(turns: Value) -> Value:
    """For up to a quarter of a turn either way."""
    angle = turns * math.tau
    return angle * _series(angle * angle, _SINE)


@_in_double
def reciprocal(x: Value) -> Value:
    return 1 / x


@_in_double
def rsqrt(x: Value) -> Value:
    return 1 / floats.sqrt(x)


@_in_double
def exp2(x: Value) -> Value:
    scale, rest = _exponential(x)
    return floats.fma(scale, rest, scale)


@_in_double
def log2(x: Value) -> Value:
    fraction, exponent = floats.frexp(x)
    low = fraction < math.sqrt(0.5)
    near_one = select(low, fraction * 2, fraction)
    ratio = (near_one - 1) / (near_one + 1)
    whole = floats.to_float(exponent - low.to(I32), type=F64)
    result = whole + ratio * _series(ratio * ratio, _ATANH) * (2 / math.log(2))
    special = select(x == 0, -math.inf, floats.sqrt(x))  # the root keeps infinity, and makes NaN
    return select((x > 0) & floats.is_finite(x), result, special)


@_in_double
def tanh(x: Value) -> Value:
    scale, rest = _exponential(abs(x) * (2 / math.log(2)))
    less_one = floats.fma(scale, rest, scale - 1)
    return copysign(less_one / (less_one + 2), x)


def _sin_turns(x: Value) -> Value:
    part = x - integral(x, Rounding.NEAREST)
    folded = select(abs(part) > 0.25, copysign(x.like(0.5), part) - part, part)
    return select(x == 0, x, _sine(folded))


def _cos_turns(x: Value) -> Value:
    return _sine(0.25 - abs(x - integral(x, Rounding.NEAREST)))


sin_turns, cos_turns = _in_double(_sin_turns), _in_double(_cos_turns)
sin = _in_double(lambda x: _sin_turns(x / math.tau))
cos = _in_double(lambda x: _cos_turns(x / math.tau))
