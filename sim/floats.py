"""Single-precision functions and conversions that several ISAs share."""

from enum import Enum, auto

from bittrue.sim.functions import leading_zeros, minimum
from bittrue.sim.microops import Op
from bittrue.sim.values import BOOL, F32, U32, U64, Type, Value, apply, constant, select


class Rounding(Enum):
    NEAREST = auto()  # ties to even
    ZERO = auto()
    DOWN = auto()
    UP = auto()


def fma(a: Value, b: Value, c: Value) -> Value:
    return apply(Op.FLOAT_FMA, F32, a, b, c)


def round_to_integral(value: Value, rounding: Rounding) -> Value:
    if rounding is Rounding.NEAREST:
        return apply(Op.FLOAT_NEAREST, F32, value)
    down = apply(Op.FLOAT_FLOOR, F32, value)
    if rounding is Rounding.DOWN:
        return down
    up = apply(Op.FLOAT_FLOOR, F32, -value) * -1.0  # multiplying, unlike negating, keeps the NaN
    return up if rounding is Rounding.UP else select(value < 0, up, down)


def to_float(value: Value, rounding: Rounding = Rounding.NEAREST) -> Value:
    negative = value < 0
    magnitude = abs(value).to(value.type.unsigned).to(U64)
    if rounding is Rounding.NEAREST:
        bits = apply(Op.FLOAT_FROM_UNSIGNED, U32, magnitude)
    else:
        dropped = magnitude & (constant(-1, U64) >> leading_zeros(magnitude) + 24)
        bits = apply(Op.FLOAT_FROM_UNSIGNED, U32, magnitude - dropped)
        if rounding is not Rounding.ZERO:
            outwards = negative if rounding is Rounding.DOWN else ~negative
            bits += (outwards & (dropped != 0)).to(U32)
    return (bits | negative.to(U32) << 31).view(F32)


def to_integer(value: Value, type: Type) -> Value:
    """Rounds toward zero and saturates. NaN gives 0."""
    magnitude = apply(Op.FLOAT_TO_UNSIGNED, U64, abs(value))
    return select(value < 0, -minimum(magnitude, -type.min), minimum(magnitude, type.max)).to(type)


def from_half(half: Value) -> Value:
    """The value of the half-precision float in an integer's low 16 bits."""
    bits = half.to(U32)
    shifted = bits.field(0, 15) << 13
    all_ones_exponent = bits.field(10, 5) == 31
    rebiased = select(all_ones_exponent, shifted | 0xFF << 23, shifted).view(F32) * 2.0**112
    return rebiased * select((bits >> 15).to(BOOL), constant(-1.0, F32), 1.0)
