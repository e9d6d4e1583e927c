"""The elementary functions, in double precision, for results that are then rounded to a float."""

import math
from collections.abc import Callable

from bittrue.sim.microcode.values import Value, select
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.approximate import cos, exp2, log2, sin, tanh
from bittrue.sim.semantics.float_formats import Rounding, copysign, integral, is_negative

_SMALL = 2.0**-14  # below this, x cubed is lost when x is rounded to a float


def _exp(x: Value) -> Value:
    return exp2(x * math.log2(math.e))


def _log(x: Value) -> Value:
    return log2(x) * math.log(2)


def _cosh(x: Value) -> Value:
    return (_exp(x) + _exp(-x)) / 2


def _near_zero(x: Value, otherwise: Value) -> Value:
    return select(abs(x) < _SMALL, x, copysign(otherwise, x))


def _atan(x: Value) -> Value:
    x = select(abs(x) > 1e100, copysign(x.like(1e100), x), x)
    for _ in range(3):  # each halves the angle
        x = x / (1 + floats.sqrt(1 + x * x))
    total = x.like(0)
    for n in reversed(range(9)):
        total = total * (x * x) + (-1) ** n / (2 * n + 1)
    return x * total * 8


def angle(y: Value, x: Value) -> Value:
    slope = select(y == 0, select(floats.is_nan(x), x, 0), abs(y / x))
    acute = _atan(select(floats.is_infinite(x) & floats.is_infinite(y), 1, slope))
    return copysign(select(is_negative(x), math.pi - acute, acute), y)


def power(x: Value, y: Value) -> Value:
    whole = integral(y, Rounding.ZERO) == y
    odd = whole & (integral(y / 2, Rounding.ZERO) != y / 2)
    magnitude = exp2(select(abs(x) == 1, select(floats.is_nan(y), y, 0), y * log2(abs(x))))
    result = select(odd, copysign(magnitude, x), magnitude)
    result = select((x < 0) & floats.is_finite(x) & ~whole, math.nan, result)
    return select((y == 0) | (x == 1), 1, result)


def remainder(x: Value, y: Value) -> Value:
    """C's fmod, exactly: 26 bits of the quotient at a time, which times a float fit a double."""
    rest = x
    for shift in range(260, -1, -26):
        step = y * 2.0**shift
        rest -= integral(rest / step, Rounding.ZERO) * step
    return select(floats.is_infinite(y) & floats.is_finite(x), x, copysign(rest, x))


UNARY: dict[str, Callable[[Value], Value]] = {
    "exp": _exp,
    "exp2": exp2,
    "exp10": lambda x: exp2(x * math.log2(10)),
    "log": _log,
    "log2": log2,
    "log10": lambda x: log2(x) * math.log10(2),
    "sin": sin,
    "cos": cos,
    "tan": lambda x: sin(x) / cos(x),
    "asin": lambda x: angle(x, floats.sqrt(1 - x * x)),
    "acos": lambda x: angle(floats.sqrt(1 - x * x), x),
    "atan": _atan,
    "sinh": lambda x: tanh(x) * _cosh(x),
    "cosh": _cosh,
    "tanh": tanh,
}
INVERSE_HYPERBOLIC: dict[str, Callable[[Value], Value]] = {
    "asinh": lambda x: _near_zero(x, _log(abs(x) + floats.sqrt(x * x + 1))),
    "acosh": lambda x: select(x < 1, math.nan, _log(x + floats.sqrt(x * x - 1))),
    "atanh": lambda x: _near_zero(x, _log((1 + x) / (1 - x)) / 2),
}
