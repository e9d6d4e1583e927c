"""Requantization: how a 32-bit accumulator is scaled down and rounded."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.quant import validate

FRACTION_BITS = {"q0.31": 31, "q0.15": 15, "single": 31, "float32": 24, "float64": 53}
FLOAT_RULES = ("float32", "float64")
SHIFTS = (-14, 31)


class Requant:
    """Scales by `multiplier / 2**(fraction_bits + shift)`, per tensor or per channel.

    A negative shift gives a scale above 1. The rule says how the product is rounded:

    - "q0.31" and "q0.15": twice, as in gemmlowp: to an integer with ties upward, then by `shift`
      places with ties away from zero.
    - "single": once, with ties upward.
    - "float32": the sum to float32, the product to float32, then to an integer, all ties to even.
    - "float64": the product to float64, then to an integer with ties away from zero.
    """

    def __init__(self, multiplier: ArrayLike, shift: ArrayLike, rule: str = "q0.31") -> None:
        self.rule = rule
        self.fraction_bits = _fraction_bits(rule)
        largest = 2**self.fraction_bits - 1
        count = max(
            validate.integers("multiplier", multiplier, (0, largest)).size,
            validate.integers("shift", shift, SHIFTS).size,
        )
        self.multiplier = validate.repeated("multiplier", multiplier, count, (0, largest))
        self.shift = validate.repeated("shift", shift, count, SHIFTS)

    @classmethod
    def from_scale(cls, scale: ArrayLike, rule: str = "q0.31") -> Self:
        """Return the fixed-point form of `input_scale * weight_scale / output_scale`."""
        try:
            scales = np.asarray(scale, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"a scale must be a number, not {scale!r}") from None
        limit = 2 ** -SHIFTS[0]
        if (bad := scales[~((scales >= 0) & (scales < limit))]).size:
            raise InputError(f"a scale must be at least 0 and below {limit}, not {bad[0]}")
        bits = _fraction_bits(rule)
        first_bits = bits if rule in FLOAT_RULES else 31  # Q0.15 is rounded from Q0.31
        fraction, exponent = np.frexp(scales.astype(np.float32) if rule == "float32" else scales)
        doubled = np.ldexp(fraction.astype(np.float64), first_bits + 1).astype(np.int64)
        multiplier, shift = _normalize((doubled + 1) >> 1, -exponent, first_bits)
        underflows = shift > SHIFTS[1]
        multiplier, shift = np.where(underflows, 0, multiplier), np.where(underflows, 0, shift)
        if dropped := first_bits - bits:
            multiplier = (multiplier + (1 << (dropped - 1))) >> dropped
            multiplier, shift = _normalize(multiplier, shift, bits)
        return cls(multiplier, shift, rule)

    def per_channel(self, channels: int) -> Self:
        """Return the same scaling, with one multiplier and one shift for each channel."""
        if self.multiplier.size not in (1, channels):
            raise InputError(
                f"there are {self.multiplier.size} scales for {channels} output channels"
            )
        return type(self)(np.broadcast_to(self.multiplier, channels), self.shift, self.rule)

    def __getitem__(self, channels: slice | NDArray[np.integer]) -> Self:
        return type(self)(self.multiplier[channels], self.shift[channels], self.rule)

    @property
    def scale(self) -> NDArray[np.float64]:
        return np.ldexp(self.multiplier.astype(np.float64), -self.fraction_bits - self.shift)

    def __repr__(self) -> str:
        return f"Requant({self.multiplier.tolist()}, {self.shift.tolist()}, {self.rule!r})"


def rescale(sums: NDArray[np.int64], requant: Requant) -> NDArray[np.int64]:
    """Applies `requant` along the last axis, exactly: nothing here wraps or saturates."""
    if requant.rule == "float32":
        return np.rint(sums.astype(np.float32) * requant.scale.astype(np.float32)).astype(np.int64)
    if requant.rule == "float64":
        return round_away(sums * requant.scale).astype(np.int64)
    if requant.rule == "single":
        point = requant.fraction_bits + requant.shift
        return (sums * requant.multiplier + (1 << (point - 1))) >> point
    point = requant.fraction_bits + np.minimum(requant.shift, 0)
    high = (sums * requant.multiplier + (1 << (point - 1))) >> point
    return shift_away(high, np.maximum(requant.shift, 0))


def shift_away(values: NDArray[np.int64], places: ArrayLike) -> NDArray[np.int64]:
    """Divide by 2**places, to the nearest integer with ties away from zero."""
    count = np.asarray(places, np.int64)
    rounded: NDArray[np.int64] = np.sign(values) * ((np.abs(values) + (1 << count >> 1)) >> count)
    return rounded


def round_away(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Round to the nearest integer, with ties away from zero. Adding 0.5 would round twice."""
    fraction, whole = np.modf(values)
    rounded: NDArray[np.floating] = whole + np.trunc(2 * fraction)
    return rounded


def _fraction_bits(rule: str) -> int:
    if rule not in FRACTION_BITS:
        raise InputError(
            f"the rounding rule must be one of {', '.join(FRACTION_BITS)}, not {rule!r}"
        )
    return FRACTION_BITS[rule]


def _normalize(
    multiplier: NDArray[np.int64], shift: NDArray[np.integer], bits: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Halves each multiplier that rounding carried up to 1.0."""
    carried = multiplier >> bits
    return multiplier >> carried, shift - carried
