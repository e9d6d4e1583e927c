"""Floats of four and six bits, with no infinity or NaN, and the scales of their blocks."""

from bittrue.sim.microcode.functions import maximum, minimum
from bittrue.sim.microcode.values import E4M3, F32, F64, U8, U32, U64, Type, Value, constant, select
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.float_formats import is_negative, power_of_two, widen

E2M1, E2M3, E3M2 = Type(4, exponent=2), Type(6, exponent=2), Type(6, exponent=3)
_NAN_SCALE = 0xFF


def decode(code: Value, type: Type) -> Value:
    """Return the F32 that the low bits stand for."""
    word = code.view(U32)
    bits = word.field(type.bits - 1, 1) << 31
    bits |= word.field(0, type.bits - 1) << F32.fraction - type.fraction
    return bits.view(F32) * 2.0 ** (F32.bias - type.bias)


def encode(a: Value, type: Type) -> Value:
    """Round to nearest even, and saturate. A NaN gives the largest positive value."""
    dropped, largest = F64.fraction - type.fraction, type.mask >> 1
    # Scaled so that the two formats' exponent fields agree, subnormals included.
    bits = (abs(widen(a)) * 2.0 ** (type.bias - F64.bias)).view(U64)
    rounded = bits + ((1 << dropped - 1) - 1) + bits.field(dropped, 1) >> dropped
    code = minimum(rounded, largest) | is_negative(a).to(U64) << type.bits - 1
    return select(floats.is_nan(a), largest, code).to(U8)


def as_e4m3(codes: list[Value], type: Type) -> Value:
    """Return a word of four such floats as e4m3, which holds them all exactly."""
    return floats.pack([floats.convert(decode(code, type), E4M3) for code in codes])


def decode_scale(code: Value) -> Value:
    """Return the F64 for a ue8m0: a power of two, or NaN."""
    power = power_of_two(code.to(U8).to(U64) - F32.bias)
    return select(code.to(U8) == _NAN_SCALE, constant(float("nan"), F64), power)


def encode_scale(a: Value, *, upward: bool, finite: bool) -> Value:
    """Return the ue8m0 for an F32's magnitude. Its least, 2^-127, is a subnormal F32."""
    bits, unit = floats.bits(abs(a)), 1 << F32.fraction
    code = (bits + (unit - 1) * upward) >> F32.fraction
    code = select(bits <= unit // 2, 0, maximum(code, int(upward)))
    return select(floats.is_nan(a), _NAN_SCALE, minimum(code, _NAN_SCALE - finite)).to(U8)
