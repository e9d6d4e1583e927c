"""Integer functions that several ISAs share."""

from bittrue.sim.microcode.microops import DOTS, Op
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    U64,
    Type,
    Value,
    apply,
    blend,
    constant,
    select,
    undefined_if,
)


def minimum(a: Value, b: Value | int) -> Value:
    return select(a < b, a, b)


def maximum(a: Value, b: Value | int) -> Value:
    return select(a > b, a, b)


def clamp(value: Value, low: Value | int, high: Value | int) -> Value:
    return minimum(maximum(value, low), high)


def saturate(value: Value, type: Type) -> Value:
    """The nearest value that `type` can hold."""
    return clamp(value, max(type.min, value.type.min), min(type.max, value.type.max)).to(type)


def divided(result: Value, divisor: Value) -> Value:
    """A quotient or a remainder, which is undefined where the divisor is zero."""
    return undefined_if(divisor == 0, result, "divided by zero")


def mul_high(a: Value, b: Value) -> Value:
    """The upper half of the double-width product."""
    if a.type.bits <= 32:
        wide = Type(64, a.type.signed)
        return ((a.to(wide) * b.to(wide)) >> a.type.bits).to(a.type)
    a_low, a_high, b_low, b_high = a & U32.mask, a >> 32, b & U32.mask, b >> 32
    middle = a_high * b_low + (a_low * b_low).field(32, 32)
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & U32.mask)) >> 32)


def add_with_carry(a: Value, b: Value, carry: Value) -> tuple[Value, Value]:
    """The unsigned sum a + b + carry, and whether it overflowed."""
    a, b = a.to(a.type.unsigned), b.to(a.type.unsigned)
    partial = a + b
    total = partial + carry.to(BOOL).to(a.type)
    return total, (partial < a) | (total < partial)


def popcount(value: Value) -> Value:
    return apply(Op.POPCOUNT, U32, value.to(value.type.unsigned).extended())


def leading_zeros(value: Value) -> Value:
    """Zero gives the type's width."""
    bits = value.to(value.type.unsigned).extended()
    return apply(Op.LEADING_ZEROS, U32, bits) - (64 - value.type.bits)


def reverse_bits(value: Value) -> Value:
    return (apply(Op.REVERSE_BITS, U64, value) >> (64 - value.type.bits)).to(value.type)


def join(low: Value, high: Value) -> Value:
    """Two 32-bit words as a U64."""
    upper = apply(Op.SHIFT_LEFT, U64, high, constant(32, U64))
    return apply(Op.BLEND, U64, constant(U32.mask, U64), low.view(U32), upper)


def funnel_left(low: Value, high: Value, count: Value | int) -> Value:
    """The upper word of high:low shifted left."""
    return (join(low, high) << count >> 32).to(U32)


def funnel_right(low: Value, high: Value, count: Value | int) -> Value:
    """The lower word of high:low shifted right."""
    return (join(low, high) >> count).to(U32)


def truth_table(a: Value, b: Value, c: Value, table: int) -> Value:
    """Any bitwise function of three inputs: bit 4a + 2b + c of the table gives the result."""

    def expand(inputs: tuple[Value, ...], rows: int) -> Value | int:
        if not inputs:
            return -(rows & 1)
        half = 1 << (len(inputs) - 1)
        low_rows, high_rows = rows & (1 << half) - 1, rows >> half & (1 << half) - 1
        low = expand(inputs[1:], low_rows)
        if low_rows == high_rows:
            return low
        high = expand(inputs[1:], high_rows)
        if isinstance(low, int) and isinstance(high, int) and high:
            return inputs[0]
        return blend(inputs[0], high, low)

    return a.like(expand((a, b, c), table))


def permute_bytes(low: Value, high: Value, selector: Value) -> Value:
    """Each nibble picks one of eight bytes; its top bit asks for that byte's sign instead."""
    source, result = join(low, high), constant(0, U32)
    for index in range(4):
        byte = source.field(selector.field(4 * index, 3) * 8, 8, signed=True).to(U32)
        byte = select((selector >> (4 * index + 3)).to(BOOL), byte >> 8, byte)
        result |= (byte & 0xFF) << (8 * index)
    return result


def dot(a: Value, b: Value, total: Value, width: int = 8) -> Value:
    """Adds the products of packed elements, which are signed where their word's type is."""
    if (a.type.bits, width) == (32, 8):
        first, second = (a, b) if a.type.signed else (b, a)
        return apply(DOTS[a.type.signed + b.type.signed], total.type, first, second, total)
    for position in range(0, a.type.bits, width):
        x, y = (word.field(position, width, word.type.signed).to(total.type) for word in (a, b))
        total += x * y
    return total
