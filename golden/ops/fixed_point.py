"""Fixed-point arithmetic as expressions, for formulas."""

import numpy as np
from numpy.typing import ArrayLike

from bittrue.golden.ops.expression import Expression, Term, clip, term
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant


def shift_up(value: Expression, places: Term) -> Expression:
    """Divide by 2**places, to the nearest integer with ties upward."""
    return (value + _half(places)) >> places


def shift_away(value: Expression, places: Term) -> Expression:
    """Divide by 2**places, to the nearest integer with ties away from zero."""
    if value.low >= 0:
        return shift_up(value, places)
    shifts = term(places)
    ties_down = value < 0 if shifts.low else (value < 0) * (shifts > 0)
    return shift_up(value - ties_down, places) if shifts.high else value


def times(a: Expression, b: Term, fraction_bits: int = 31) -> Expression:
    """Multiply two fixed-point fractions, rounding ties upward."""
    return shift_up(a * b, fraction_bits)


def rescale(value: Expression, requant: Requant) -> Expression:
    """Apply one of the integer rounding rules along the last axis. The value must fit 32 bits."""
    assert requant.rule in ("q0.31", "q0.15", "single")
    if requant.rule == "single":
        return shift_up(value * requant.multiplier, requant.fraction_bits + requant.shift)
    point = requant.fraction_bits + np.minimum(requant.shift, 0)
    return shift_away(shift_up(value * requant.multiplier, point), np.maximum(requant.shift, 0))


def scaled(value: Expression, scale: ArrayLike) -> Expression:
    """Scale by gemmlowp's rule. A negative scale rounds as its magnitude does."""
    return rescale(value, Requant.from_scale(np.abs(scale))) * np.sign(scale).astype(np.int64)


def saturated(value: Expression, bits: int) -> Expression:
    return clip(value, *validate.signed_range(bits))


def _half(places: Term) -> Term:
    if isinstance(places, Expression):
        return term(1) << places >> 1
    return np.left_shift(1, places, dtype=np.int64) >> 1
