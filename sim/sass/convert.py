"""Conversions to, from and between floats."""

from functools import partial

from bittrue.sim.microcode.values import (
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    I8,
    I32,
    TF32,
    U8,
    U16,
    U32,
    U64,
    Type,
    Value,
    select,
)
from bittrue.sim.sass.floats import FLOAT, FTZ, HALVES, RELU, ROUNDINGS, flushed
from bittrue.sim.sass.table import Entry, entry, family, flag, floating
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.floats import Mode, Rounding
from bittrue.sim.semantics.nvidia import saturate_and_pack

_NAMED = {".F16": F16, ".BF16": BF16, ".F32": F32, ".F64": F64}
_FLOATS = {"" if type == F32 else name: type for name, type in _NAMED.items()}
_INTEGERS = {
    "" if (sign, bits) == ("S", 32) else f".{sign}{bits}": Type(bits, sign == "S")
    for sign in "SU"
    for bits in (8, 16, 32, 64)
}
_TO_INTEGRAL = dict(zip(("", ".TRUNC", ".FLOOR", ".CEIL"), ROUNDINGS.values(), strict=True))
_NEAREST_OR_ZERO = {"": Rounding.NEAREST, ".RZ": Rounding.ZERO}
_HALF_TYPES = {".F16": F16, ".BF16": BF16}
_BYTE_TYPES = {".E4M3": E4M3, ".E5M2": E5M2}
_LIMITS = (flag(".SATFINITE"), RELU)


def _register(type: Type) -> tuple[Type]:
    """A narrow result fills its register."""
    return (U64 if type.bits == 64 else U32,)


@family("I2F", _FLOATS, _INTEGERS, ROUNDINGS)
@family("I2FP", {".F32": F32}, {".S32": I32, ".U32": U32}, _NEAREST_OR_ZERO)
def _from_integer(to: Type, source: Type, rounding: Rounding) -> Entry:
    return entry((source,), _register(to), lambda a: floats.bits(floats.to_float(a, rounding, to)))


@family("F2I", FTZ, _INTEGERS, _FLOATS, _TO_INTEGRAL, flag(".NTZ"))
def _to_integer(ftz: bool, to: Type, source: Type, rounding: Rounding, nan_to_zero: bool) -> Entry:
    def function(a: Value) -> Value:
        result = floats.to_integer(flushed(ftz, a), to, rounding)
        return result if nan_to_zero else select(floats.is_nan(a), 1 << (to.bits - 1), result)

    return entry((floating(source),), _register(to), function)


@family("F2IP", {".S8": I8, ".U8": U8}, ".F32", _TO_INTEGRAL, ".NTZ", RELU)
def _to_packed_integers(to: Type, rounding: Rounding, relu: bool) -> Entry:
    def function(a: Value, b: Value, c: Value) -> Value:
        a, b = (floats.to_integer(floats.relu(x) if relu else x, I32, rounding) for x in (a, b))
        return saturate_and_pack(to, a, b, c)

    return entry((FLOAT, FLOAT, U16), (U32,), function)


@family("FRND", FTZ, _FLOATS, _TO_INTEGRAL)
def _to_integral(ftz: bool, type: Type, rounding: Rounding) -> Entry:
    def function(a: Value) -> Value:
        return floats.bits(floats.round_to_integral(flushed(ftz, a), rounding))

    return entry((floating(type),), _register(type), function)


@family("F2F", FTZ, _NAMED, _NAMED, ROUNDINGS)
def _between_floats(ftz: bool, to: Type, source: Type, rounding: Rounding) -> Entry:
    def function(a: Value) -> Value:
        mode = Mode(rounding, flush=ftz and to == F32)
        return floats.bits(floats.convert(flushed(ftz and source == F32, a), to, mode))

    return entry((floating(source),), _register(to), function)


def _packed(finite: bool, relu: bool, to: Type, rounding: Rounding, *values: Value) -> Value:
    """The first value goes highest."""
    results = [floats.convert(each, to, Mode(rounding), finite=finite) for each in values[::-1]]
    return floats.pack([floats.relu(each) if relu else each for each in results]).to(U32)


@family("F2FP", *_LIMITS, _HALF_TYPES, ".F32.PACK_AB", _NEAREST_OR_ZERO)
def _pack(finite: bool, relu: bool, to: Type, rounding: Rounding) -> Entry:
    return entry((FLOAT, FLOAT), (U32,), partial(_packed, finite, relu, to, rounding))


@family("F2FP", *_LIMITS, _HALF_TYPES, ".F32.MERGE_C", _NEAREST_OR_ZERO)
@family("F2FP", *_LIMITS, _BYTE_TYPES, ".F32.PACK_AB_MERGE_C", {"": Rounding.NEAREST})
def _merge(finite: bool, relu: bool, to: Type, rounding: Rounding) -> Entry:
    def function(*values: Value) -> Value:
        return values[-1].to(U32) << 16 | _packed(finite, relu, to, rounding, *values[:-1])

    return entry((*[FLOAT] * (16 // to.bits), U16), (U32,), function)


@family("F2FP", *_LIMITS, _BYTE_TYPES, ".F16.UNPACK_B_MERGE_C")
def _narrow_halves(finite: bool, relu: bool, to: Type) -> Entry:
    def function(b: Value, c: Value) -> Value:
        halves = floats.unpack(b, F16)[::-1]
        return c.to(U32) << 16 | _packed(finite, relu, to, Rounding.NEAREST, *halves)

    return entry((HALVES, U16), (U32,), function)


@family("F2FP", RELU, ".F16", _BYTE_TYPES, ".UNPACK_B")
def _widen_bytes(relu: bool, source: Type) -> Entry:
    def function(b: Value) -> Value:
        return _packed(False, relu, F16, Rounding.NEAREST, *floats.unpack(b, source)[::-1])

    return entry((U16,), (U32,), function)


@family("F2FP", *_LIMITS, ".TF32.F32.PACK_B", _NEAREST_OR_ZERO)
def _to_tensor_float(finite: bool, relu: bool, rounding: Rounding) -> Entry:
    unused = F32.bits - TF32.bits
    return entry((FLOAT,), (U32,), lambda b: _packed(finite, relu, TF32, rounding, b) << unused)
