"""What a float's bits mean: its class, its NaNs, and its passage to and from double precision.

Every shorter format fits exactly in an F64, so that is where the arithmetic on them is done.
"""

from collections.abc import Callable
from enum import Enum, auto

from bittrue.sim.microcode.functions import maximum, minimum
from bittrue.sim.microcode.microops import Op
from bittrue.sim.microcode.values import (
    BOOL,
    E4M3,
    F32,
    F64,
    U32,
    U64,
    Type,
    Value,
    apply,
    constant,
    select,
)


class Rounding(Enum):
    """The first four are numbered as Op.SET_ROUNDING takes them."""

    ZERO = 0
    NEAREST = 1  # ties to even
    UP = 2
    DOWN = 3
    AWAY = 4  # to nearest, ties away from zero


class Nan(Enum):
    """Which NaN an ISA gives."""

    CANONICAL = auto()  # all ones below the sign; an F64 propagates
    PROPAGATE = auto()  # the first NaN operand, quieted, or else a negative quiet one
    QUIET = auto()  # a positive quiet one


def bits(a: Value) -> Value:
    return a.view(a.type.unsigned)


def sign_bit(type: Type) -> int:
    return 1 << (type.bits - 1)


def infinity(type: Type) -> int:
    """The bits that follow the largest finite value's. E4M3 spends them on its only NaN."""
    return 0x7F if type == E4M3 else ((1 << type.exponent) - 1) << type.fraction


def exponent_field(a: Value) -> Value:
    return apply(Op.SHIFT_RIGHT, Type(a.type.exponent), a, constant(a.type.fraction, U64))


def is_negative(a: Value) -> Value:
    return apply(Op.SHIFT_RIGHT, BOOL, a, constant(a.type.bits - 1, U64))


def is_nan(a: Value) -> Value:
    return bits(abs(a)) > infinity(a.type) - (a.type == E4M3)


def is_infinite(a: Value) -> Value:
    return constant(0, BOOL) if a.type == E4M3 else bits(abs(a)) == infinity(a.type)


def is_finite(a: Value) -> Value:
    return bits(abs(a)) < infinity(a.type)


def is_zero(a: Value) -> Value:
    return bits(abs(a)) == 0


def is_subnormal(a: Value) -> Value:
    return (exponent_field(a) == 0) & ~is_zero(a)


def is_normal(a: Value) -> Value:
    return (exponent_field(a) != 0) & is_finite(a)


def is_signalling(a: Value) -> Value:
    return is_nan(a) & (bits(a).field(a.type.fraction - 1, 1) == 0)


def classify(a: Value) -> Value:
    """From 0 to 9: signalling NaN, quiet NaN, then the classes from minus to plus infinity."""
    rank = (~is_zero(a)).to(U32) + (exponent_field(a) != 0).to(U32) + is_infinite(a).to(U32)
    number = select(is_negative(a), 5 - rank, 6 + rank)
    return select(is_nan(a), (~is_signalling(a)).to(U32), number)


def copysign(magnitude: Value, sign: Value) -> Value:
    return select(is_negative(sign), -abs(magnitude), abs(magnitude))


def signed_zero(a: Value) -> Value:
    return (bits(a) & sign_bit(a.type)).view(a.type)


def flush(a: Value) -> Value:
    """A subnormal becomes zero of the same sign."""
    return select(exponent_field(a) == 0, signed_zero(a), a)


def with_nan(result: Value, nan: Nan, *operands: Value) -> Value:
    """Replaces a NaN by the one that an ISA makes from these operands."""
    type = result.type
    quiet = infinity(type) | 1 << (type.fraction - 1)
    if nan is Nan.QUIET:
        made = constant(quiet, type.unsigned)
    elif nan is Nan.CANONICAL and type != F64:
        made = constant(type.mask >> 1, type.unsigned)
    else:
        made = constant(sign_bit(type) | quiet, type.unsigned)
        for operand in reversed(operands):
            made = select(is_nan(operand), _payload(operand, type) | quiet, made)
    return select(is_nan(result), made.view(type), result)


def _payload(nan: Value, type: Type) -> Value:
    """Its sign and leading fraction bits, in another format."""
    if nan.type == type:
        return bits(nan)
    fraction = bits(nan).to(U64) << (64 - nan.type.fraction) >> (64 - type.fraction)
    return (is_negative(nan).to(U64) << (type.bits - 1) | fraction).to(type.unsigned)


def rounded(rounding: Rounding, operation: Callable[..., Value], a: Value, *rest: Value) -> Value:
    """One native float operation, with the host switched to this rounding around it."""
    if rounding is Rounding.NEAREST:
        return operation(a, *rest)
    if rounding is Rounding.AWAY:
        raise TypeError("the host cannot round ties away from zero")
    result = operation(apply(Op.SET_ROUNDING, a.type, a, constant(rounding.value, U32)), *rest)
    return apply(Op.SET_ROUNDING, result.type, result, constant(Rounding.NEAREST.value, U32))


def integral(wide: Value, rounding: Rounding) -> Value:
    """An F64, rounded to a whole number."""
    if rounding is Rounding.UP:
        return -integral(-wide, Rounding.DOWN)
    if rounding is Rounding.AWAY:
        whole = integral(wide, Rounding.ZERO)
        return select(abs(wide - whole) >= 0.5, copysign(abs(whole) + 1, wide), whole)
    ops = {Rounding.NEAREST: Op.DOUBLE_NEAREST, Rounding.DOWN: Op.DOUBLE_FLOOR}
    return apply(ops.get(rounding, Op.DOUBLE_TRUNCATE), F64, wide)


def power_of_two(exponent: Value) -> Value:
    """An F64, for an exponent from -1022 to 1023."""
    return ((exponent.to(U64) + F64.bias) << F64.fraction).view(F64)


def to_single(a: Value) -> Value:
    """A format of up to 32 bits as an F32. Which NaN results is left open."""
    type = a.type
    if type.exponent == F32.exponent:
        return a if type == F32 else apply(Op.SHIFT_LEFT, F32, a, constant(32 - type.bits, U64))
    shifted = bits(abs(a)).to(U32) << (F32.fraction - type.fraction)
    special = select(is_finite(a), shifted, shifted | infinity(F32)).view(F32)
    scale = constant(2.0 ** (F32.bias - type.bias), F32)
    return special * select(is_negative(a), -scale, scale)


def widen(a: Value) -> Value:
    """Any float as an F64. Which NaN results is left open."""
    return a if a.type == F64 else apply(Op.FLOAT_TO_DOUBLE, F64, to_single(a))


def narrow(wide: Value, type: Type, rounding: Rounding = Rounding.NEAREST) -> Value:
    """An F64, rounded once to any format. Which NaN results is left open."""
    if type == F64:
        return wide
    if type == F32:
        return rounded(rounding, lambda a: apply(Op.DOUBLE_TO_FLOAT, F32, a), wide)
    lowest = F64.bias + 1 - type.bias
    exponent = maximum(exponent_field(wide).to(U64), lowest)
    units = integral(wide * power_of_two(F64.bias + type.fraction - exponent), rounding)
    # The leading one carries into the exponent, as does a fraction that rounds up to two.
    significand = apply(Op.DOUBLE_TO_UNSIGNED, U32, abs(units)).to(U64)
    magnitude = ((exponent - lowest) << type.fraction) + significand
    negative, limit = is_negative(wide), constant(infinity(type), U64)
    inwards = {Rounding.ZERO: constant(1, BOOL), Rounding.UP: negative, Rounding.DOWN: ~negative}
    if rounding in inwards:
        limit -= (inwards[rounding] & is_finite(wide)).to(U64)
    result = minimum(magnitude, limit) | negative.to(U64) << (type.bits - 1)
    return select(wide == wide, result, type.mask >> 1).view(type)
