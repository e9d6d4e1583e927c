"""Bit fields and bit searches whose widths and positions differ from lane to lane."""

from bittrue.sim.microcode.functions import leading_zeros, reverse_bits
from bittrue.sim.microcode.values import Type, Value, constant, select


def ones(width: Value, type: Type) -> Value:
    """A mask of the low `width` bits: all of them, if the type has no more."""
    return ~(constant(-1, type) << width)


def low_bits(value: Value, width: Value) -> Value:
    """The low `width` bits, extended with their sign if the value's type has one."""
    mask = ones(width, value.type.unsigned)
    field = value.to(mask.type) & mask
    if value.type.signed:
        sign = mask ^ mask >> 1
        field = (field ^ sign) - sign
    return field.to(value.type)


def first_from_top(value: Value) -> Value:
    """How many bits precede the first that differs from the sign (0 if unsigned), or -1."""
    bits = value ^ value >> (value.type.bits - 1) if value.type.signed else value
    return select(bits == 0, -1, leading_zeros(bits))


def first_from_bottom(value: Value) -> Value:
    """The position of the lowest set bit, or -1."""
    return first_from_top(reverse_bits(value.to(value.type.unsigned)))
