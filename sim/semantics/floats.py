"""Exactly rounded arithmetic and conversions in every float format, for all the ISAs."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bittrue.sim.microcode import functions
from bittrue.sim.microcode.microops import Op
from bittrue.sim.microcode.values import (
    BOOL,
    F32,
    F64,
    I32,
    I64,
    U64,
    Type,
    Value,
    apply,
    constant,
    select,
)
from bittrue.sim.semantics.float_formats import (
    Nan,
    Rounding,
    bits,
    classify,
    copysign,
    exponent_field,
    flush,
    infinity,
    integral,
    is_finite,
    is_infinite,
    is_nan,
    is_negative,
    is_normal,
    is_signalling,
    is_subnormal,
    is_zero,
    narrow,
    power_of_two,
    rounded,
    sign_bit,
    signed_zero,
    to_single,
    widen,
    with_nan,
)

__all__ = [
    "COMPARISONS", "Mode", "Nan", "Rounding", "add", "bits", "classify", "compare", "convert",
    "copysign", "divide", "flush", "fma", "frexp", "is_finite", "is_infinite", "is_nan",
    "is_negative", "is_normal", "is_signalling", "is_subnormal", "is_zero", "ldexp", "maximum",
    "minimum", "multiply", "pack", "relu", "round_to_integral", "saturate", "sqrt", "subtract",
    "to_float", "to_integer", "unpack", "with_nan",
]  # fmt: skip


class Mode(NamedTuple):
    rounding: Rounding = Rounding.NEAREST
    flush: bool = False  # subnormal operands and results become zero
    saturate: bool = False  # the result is clamped to [0, 1]
    nan: Nan = Nan.CANONICAL


DEFAULT = Mode()
COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "eq": operator.eq,
    "ne": lambda a, b: (a < b) | (a > b),
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": operator.ne,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
}


def compare(name: str, a: Value, b: Value) -> Value:
    return COMPARISONS[name](*(x if x.type == F64 else to_single(x) for x in (a, b)))


def saturate(a: Value) -> Value:
    """Clamps to [+0, 1]. NaN gives +0."""
    clamped = functions.minimum(bits(a), bits(a.like(1))).view(a.type)
    return select(bits(a) > infinity(a.type), 0.0, clamped)


def relu(a: Value) -> Value:
    """A negative number becomes +0, and a NaN stays."""
    return select(is_negative(a) & ~is_nan(a), 0, bits(a)).view(a.type)


def _round(wide: Value, type: Type, mode: Mode) -> Value:
    result = narrow(wide, type, mode.rounding)
    if not mode.flush:
        return result
    # Tininess is judged as if the exponent were unbounded; doubling regains the bit that is lost.
    doubled = narrow(wide * 2, type, mode.rounding)
    return select(exponent_field(doubled) < 2, signed_zero(result), result)


def _finish(result: Value, mode: Mode, *operands: Value) -> Value:
    return saturate(result) if mode.saturate else with_nan(result, mode.nan, *operands)


def _arithmetic(operation: Callable[..., Value], mode: Mode, *operands: Value) -> Value:
    type = operands[0].type
    if mode.flush:
        operands = tuple(map(flush, operands))
    # A sum that is subnormal is exact, so it can be flushed after rounding.
    if type in (F32, F64) and (operation is operator.add or not mode.flush):
        result = rounded(mode.rounding, operation, *operands)
        result = flush(result) if mode.flush else result
        if mode.nan is Nan.CANONICAL and not mode.saturate:
            return result
        return _finish(result, mode, *operands)
    wide = [widen(operand) for operand in operands]
    if operation is _fused and mode.rounding is Rounding.NEAREST and type != F64:
        # Rounding twice harms only a fused sum, and not if the first rounding is to odd.
        down, up = (rounded(way, operation, *wide) for way in (Rounding.DOWN, Rounding.UP))
        result = select(bits(down).to(BOOL), down, up)
    else:
        result = rounded(mode.rounding, operation, *wide)
    return _finish(_round(result, type, mode), mode, *operands)


def _fused(a: Value, b: Value, c: Value) -> Value:
    return apply(Op.FLOAT_FMA if a.type == F32 else Op.DOUBLE_FMA, a.type, a, a.like(b), a.like(c))


def _root(a: Value) -> Value:
    return apply(Op.FLOAT_SQRT if a.type == F32 else Op.DOUBLE_SQRT, a.type, a)


def add(a: Value, b: Value, mode: Mode = DEFAULT) -> Value:
    return _arithmetic(operator.add, mode, a, b)


def subtract(a: Value, b: Value, mode: Mode = DEFAULT) -> Value:
    return add(a, -b, mode)


def multiply(a: Value, b: Value, mode: Mode = DEFAULT) -> Value:
    return _arithmetic(operator.mul, mode, a, b)


def fma(a: Value, b: Value, c: Value, mode: Mode = DEFAULT) -> Value:
    return _arithmetic(_fused, mode, a, b, c)


def divide(a: Value, b: Value, mode: Mode = DEFAULT) -> Value:
    return _arithmetic(operator.truediv, mode, a, b)


def sqrt(a: Value, mode: Mode = DEFAULT) -> Value:
    return _arithmetic(_root, mode, a)


def frexp(a: Value) -> tuple[Value, Value]:
    """A fraction in [0.5, 1) and its power of two; or a zero, infinity or NaN, and 0."""
    wide = widen(a)
    small = exponent_field(wide) == 0
    normal = select(small, wide * 2.0**64, wide)
    exponent = exponent_field(normal).to(I32) - (F64.bias - 1) - (small.to(I32) << 6)
    fraction = (bits(normal) & ~infinity(F64) | bits(wide.like(0.5))).view(F64)
    plain = is_finite(a) & ~is_zero(a)
    return select(plain, narrow(fraction, a.type), a), select(plain, exponent, 0)


def ldexp(a: Value, n: Value, mode: Mode = DEFAULT) -> Value:
    fraction, exponent = frexp(widen(flush(a) if mode.flush else a))
    # Two steps reach past both ends of an F64's range, and only the second rounds.
    total = functions.clamp(exponent.to(I64) + functions.saturate(n, I32).to(I64), -2000, 2000)
    half = total >> 1
    scaled = fraction * power_of_two(half)
    wide = rounded(mode.rounding, operator.mul, scaled, power_of_two(total - half))
    return _finish(_round(wide, a.type, mode), mode, a)


def _extreme(a: Value, b: Value, nan: Nan, propagate: bool, order: Callable[..., Value]) -> Value:
    x, y = (select(is_negative(v), ~bits(v), bits(v) | sign_bit(v.type)) for v in (a, b))
    loser, winner = (b, a) if propagate else (a, b)
    result = select(is_nan(a), winner, select(is_nan(b), loser, select(order(x, y), a, b)))
    return with_nan(result, nan, a, b)


def minimum(a: Value, b: Value, nan: Nan = Nan.CANONICAL, *, propagate: bool = False) -> Value:
    """-0 is below +0. A NaN loses to a number, unless it is to propagate."""
    return _extreme(a, b, nan, propagate, operator.lt)


def maximum(a: Value, b: Value, nan: Nan = Nan.CANONICAL, *, propagate: bool = False) -> Value:
    return _extreme(a, b, nan, propagate, operator.gt)


def round_to_integral(a: Value, rounding: Rounding, nan: Nan = Nan.CANONICAL) -> Value:
    return with_nan(narrow(integral(widen(a), rounding), a.type), nan, a)


def convert(a: Value, type: Type, mode: Mode = DEFAULT, *, finite: bool = False) -> Value:
    """Only the result is flushed. With `finite`, the largest value stands in for infinity."""
    if type == F32 and a.type != F64:
        result = flush(to_single(a)) if mode.flush else to_single(a)
    else:
        result = _round(widen(a), type, mode)
    if finite:
        overflowed = ~is_finite(result) & ~is_nan(a)
        result = select(overflowed, bits(result) - 1, bits(result)).view(type)
    if mode.nan is Nan.CANONICAL and a.type == F64:
        mode = mode._replace(nan=Nan.PROPAGATE)
    return _finish(result, mode, a)


def to_float(value: Value, rounding: Rounding = Rounding.NEAREST, type: Type = F32) -> Value:
    def exact(integer: Value) -> Value:
        return apply(Op.DOUBLE_FROM_SIGNED, F64, integer.extended())

    if value.type.bits <= F64.fraction:
        return narrow(exact(value), type, rounding)
    high, low = exact(value >> 32) * 2.0**32, value.field(0, 32)
    if type == F64:
        return rounded(rounding, operator.add, high, exact(low))
    # Where an F64 would round, the bits that it lacks are folded into one that it has.
    sticky = (low | (low & 0xFFF) + 0xFFF) & ~0xFFF
    return narrow(high + exact(select(abs(high) < 2.0**52, low, sticky)), type, rounding)


def to_integer(a: Value, type: Type, rounding: Rounding = Rounding.ZERO) -> Value:
    """Saturates. NaN gives 0."""
    whole = widen(a) if rounding is Rounding.ZERO else integral(widen(a), rounding)
    magnitude = apply(Op.DOUBLE_TO_UNSIGNED, U64, abs(whole))
    below, above = (functions.minimum(magnitude, limit) for limit in (-type.min, type.max))
    return select(is_negative(a), -below, above).to(type)


def unpack(word: Value, type: Type) -> list[Value]:
    """The floats or integers packed in a word, lowest first."""
    positions = range(0, word.type.bits, type.bits)
    return [apply(Op.SHIFT_RIGHT, type, word, constant(n, U64)) for n in positions]


def pack(elements: Sequence[Value]) -> Value:
    first, *rest = map(bits, elements)
    whole = Type(first.type.bits * len(elements))
    shifted = (element.to(whole) << (first.type.bits * n) for n, element in enumerate(rest, 1))
    return sum(shifted, first.to(whole))
