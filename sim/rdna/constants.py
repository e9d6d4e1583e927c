"""The bits that an instruction receives for a number in the listing.

The assembler encodes a few numbers inline, by their value and not their spelling. Any other is a
32-bit literal. Sections 7.2 and 7.5.1 of AMD's RDNA 3 guide say how each kind is widened.
"""

import struct
from contextlib import suppress

from bittrue.isa.targets import Feature, GpuTarget
from bittrue.sim.microcode.values import BF16, F16, F64, I16, I32, U16, U32, Type
from bittrue.sim.rdna.table import Parameter, Role, UnsupportedError

PAIRS = {Role.HALVES: F16, Role.TWIN_HALVES: F16, Role.TWIN_BFLOATS: BF16}

_INLINE_INTEGERS = range(-16, 65)
_INLINE_FLOATS = (0.5, 1.0, 2.0, 4.0, -0.5, -1.0, -2.0, -4.0, 0.15915494309189532)
_ONE_OVER_TWO_PI = 0x3E22F983


def literal_bits(number: float, parameter: Parameter) -> int:
    """Return the bits for `lit(number)`, which is never encoded inline."""
    type, role = parameter
    if isinstance(number, int):
        return _literal_bits(number, type, role)
    if type.bits == 64 and type != F64:
        raise _misplaced(number)
    return _float_bits(number, PAIRS.get(role, type)) & (~U32.mask if type == F64 else -1)


def constant_bits(number: float, parameter: Parameter, target: GpuTarget) -> int:
    type, role = parameter
    if isinstance(number, int):
        bits = _integer_bits(number, type, role)
    elif role is Role.SHORT:
        raise _misplaced(number)
    else:
        bits = _float_bits(number, PAIRS.get(role, type))
    if role not in (Role.TWIN_HALVES, Role.TWIN_BFLOATS) or not target.has(Feature.TWIN_CONSTANTS):
        return bits
    integer = (bits & U32.mask ^ I32.sign) - I32.sign in _INLINE_INTEGERS
    if integer and bits and role is Role.TWIN_BFLOATS:  # the guide does not say which half counts
        raise _misplaced(number)
    if integer or bits in (_float_bits(each, PAIRS[role]) for each in _INLINE_FLOATS):
        return (bits & U16.mask) * 0x10001
    return bits


def _integer_bits(number: int, type: Type, role: Role) -> int:
    if number >> 63 == 1:
        number -= 1 << 64
    if number in _INLINE_INTEGERS and role is not Role.SHORT:
        return number
    return _literal_bits(number, type, role)


def _literal_bits(number: int, type: Type, role: Role) -> int:
    if type == F64 and I32.min <= number <= U32.max:
        return number << 32  # a literal is a double's upper word
    if type == F64 and not number & U32.mask:
        return number
    # A literal has at most 32 bits. A wider operand extends it by its own type's sign.
    signed, unsigned = (I16, U16) if role is Role.SHORT or type.bits == 16 else (I32, U32)
    if not signed.min <= number <= unsigned.max:
        raise UnsupportedError(f"the constant {number:#x} needs over {signed.bits} bits")
    sign = signed.sign if type.signed else 0
    return (number & unsigned.mask ^ sign) - sign


def _float_bits(number: float, type: Type) -> int:
    with suppress(OverflowError):
        if type == F16:
            return _packed("e", number)
        if type == BF16:
            single = _packed("f", number)
            if single == _ONE_OVER_TWO_PI or not single & U16.mask:
                return single >> 16
        if type.bits in (24, 32):
            return _packed("f", number)
        if type.bits == 64 and number in _INLINE_FLOATS:
            return _packed("d", number)
        if type == F64:
            return _packed("d", number) & ~U32.mask
    raise _misplaced(number)


def _packed(code: str, number: float) -> int:
    return int.from_bytes(struct.pack(f"<{code}", number), "little")


def _misplaced(number: float) -> UnsupportedError:
    return UnsupportedError(f"the constant {number} is not supported in this place")
