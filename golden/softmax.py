"""TFLite's 8-bit softmax, which is all fixed point: the layer and what it computes.

Numbers are gemmlowp's: Qm.n is a 32-bit integer with n fraction bits.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden import validate
from bittrue.golden.layers import Layer, checked_shape
from bittrue.golden.rounding import shift_away

ONE = 2**31 - 1  # in Q0.31
SUM_SHIFT = 12  # the exponentials are summed in Q12.19
SUM_LIMIT = 2**28  # from this sum up every output is -128, so a kernel may saturate there
RECIPROCAL_START = round(2**29 * 48 / 17), round(-(2**29) * 32 / 17)  # Newton's, in Q2.29

Fixed = NDArray[np.int64]


class Softmax(Layer):
    """Over the last axis, to codes with scale 1/256 and zero point -128.

    `table[largest - x]` is exp(scale * (x - largest)) in Q0.31. `scale` is beta * input_scale.
    """

    kind = "softmax"

    def __init__(self, shape: Sequence[int], scale: float) -> None:
        self.name = self.kind
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)
        if not scale > 2**-26:
            raise InputError(f"beta times the input's scale must be above 2**-26, not {scale}")
        self.table: NDArray[np.int32] = validate.frozen(_exponentials(scale), np.int32)


def evaluate_softmax(layer: Softmax, x: NDArray[np.int8]) -> NDArray[np.int8]:
    powers = layer.table[x.max(-1, keepdims=True).astype(np.int64) - x].astype(np.int64)
    total = np.minimum(shift_away(powers, SUM_SHIFT).sum(-1, keepdims=True), SUM_LIMIT)
    length = np.frexp(total)[1].astype(np.int64)  # in bits: 20 to 29
    shares = shift_away(_times(_reciprocal(total << 31 - length), powers), length + 3)
    return np.asarray(np.minimum(shares, 255) - 128, np.int8)


def _times(a: ArrayLike, b: ArrayLike) -> Fixed:
    """a * b / 2**31, with ties upward."""
    return np.asarray((np.multiply(a, b, dtype=np.int64) + 2**30) >> 31)


def _reciprocal(half: Fixed) -> Fixed:
    """1 / (2 * half) in Q0.31, for `half` from 1/2 up to 1."""
    estimate = RECIPROCAL_START[0] + _times(half, RECIPROCAL_START[1])
    for _ in range(3):
        estimate = estimate + 4 * _times(estimate, 2**29 - _times(half, estimate))
    return np.minimum(2 * estimate, ONE)


def _exponentials(scale: float) -> Fixed:
    fraction, exponent = math.frexp(min(scale * 2**26, ONE))
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier > ONE:
        multiplier, exponent = multiplier // 2, exponent + 1
    distances = np.arange(min((31 << 26 >> exponent) + 1, 256))  # the rest count as 0
    powers = _exp(_times(-distances << exponent, multiplier))
    return np.pad(powers, (0, 256 - len(powers)))


def _exp(value: Fixed) -> Fixed:
    """From Q5.26, at most 0, to Q0.31: a series for the last quarter, a factor for each bit."""

    def fixed(real: float) -> int:
        return round(real * 2**31)

    last_quarter = value % 2**24 - 2**24
    u = 32 * last_quarter + 2**28  # the distance from -1/8
    u2 = _times(u, u)
    higher = _times(shift_away(_times(u2, u2), 2) + _times(u2, u), fixed(1 / 3))
    centre = fixed(math.exp(-1 / 8))
    power = centre + _times(centre, u + shift_away(higher + u2, 1))
    for bit in range(-2, 5):
        is_set = (last_quarter - value) >> 26 + bit & 1
        power = np.where(is_set, _times(power, fixed(math.exp(-(2.0**bit)))), power)
    return np.where(value == 0, ONE, power)
