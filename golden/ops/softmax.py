"""TFLite's 8-bit softmax, which is all fixed point: the layer and its table.

Numbers are gemmlowp's: Qm.n is a 32-bit integer with n fraction bits. tflite-micro's LOGISTIC
and TANH are made from the same functions.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import NoAccumulator, checked_shape
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import shift_away

ONE = 2**31 - 1  # in Q0.31
SUM_SHIFT = 12  # the exponentials are summed in Q12.19
SUM_LIMIT = 2**28  # from this sum up every output is -128, so a kernel may saturate there
RECIPROCAL_START = round(2**29 * 48 / 17), round(-(2**29) * 32 / 17)  # Newton's, in Q2.29

Fixed = NDArray[np.int64]


class Softmax(NoAccumulator):
    """Over the last axis, to an output with scale 1/256 and zero point -128.

    `table[largest - x]` is exp(scale * (x - largest)) in Q0.31. `scale` is beta * input_scale.
    """

    kind = "softmax"

    def __init__(self, shape: Sequence[int], scale: float) -> None:
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)
        if not scale > 2**-26:
            raise InputError(f"beta times the input's scale must be above 2**-26, not {scale}")
        self.scale = scale
        self.table: NDArray[np.int32] = validate.frozen(_exponentials(scale), np.int32)


def times(a: ArrayLike, b: ArrayLike) -> Fixed:
    """Return a * b / 2**31, with ties upward."""
    return np.asarray((np.multiply(a, b, dtype=np.int64) + 2**30) >> 31)


def reciprocal(half: Fixed) -> Fixed:
    """Return 1 / half in Q2.29, for `half` from 1/2 up to 1 in Q0.31."""
    estimate = RECIPROCAL_START[0] + times(half, RECIPROCAL_START[1])
    for _ in range(3):
        estimate = estimate + 4 * times(estimate, 2**29 - times(half, estimate))
    return estimate


def _exponentials(scale: float) -> Fixed:
    fraction, exponent = math.frexp(min(scale * 2**26, ONE))
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier > ONE:
        multiplier, exponent = multiplier // 2, exponent + 1
    distances = np.arange(min((31 << 26 >> exponent) + 1, 256))  # the rest count as 0
    powers = exp(times(-distances << exponent, multiplier), fraction_bits=26)
    return np.pad(powers, (0, 256 - len(powers)))


def exp(value: Fixed, fraction_bits: int) -> Fixed:
    """Compute exp of a value up to 0, in Q0.31.

    A series covers the value modulo 1/4, and each higher bit contributes a constant factor.
    """

    def fixed(real: float) -> int:
        return round(real * 2**31)

    quarter = 1 << (fraction_bits - 2)
    last_quarter = value % quarter - quarter
    u = (last_quarter << (31 - fraction_bits)) + 2**28  # the distance from -1/8
    u2 = times(u, u)
    higher = times(shift_away(times(u2, u2), 2) + times(u2, u), fixed(1 / 3))
    centre = fixed(math.exp(-1 / 8))
    power = centre + times(centre, u + shift_away(higher + u2, 1))
    for bit in range(-2, 31 - fraction_bits):
        is_set = (last_quarter - value) >> (fraction_bits + bit) & 1
        power = np.where(is_set, times(power, fixed(math.exp(-(2.0**bit)))), power)
    return np.where(value == 0, ONE, power)
