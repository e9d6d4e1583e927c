"""PTX conversions from and to floats. Their .ftz touches only single-precision values."""

from typing import Any

from bittrue.sim.microcode.values import (
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    TF32,
    U32,
    Type,
    Value,
    select,
)
from bittrue.sim.ptx.convert import ANY_INTEGER
from bittrue.sim.ptx.floats import FTZ, NEAREST, NEVER, RELU, ROUNDINGS, SAT, UNSTATED, flag
from bittrue.sim.ptx.table import INTEGERS, instruction
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.floats import Mode, Rounding

WHOLE = {f"{name}i": rounding for name, rounding in ROUNDINGS.items()}
QUARTERS = {"e4m3x2": E4M3, "e5m2x2": E5M2}
FINITE = flag("satfinite")
CLAMPED: dict[str, Any] = {
    "rounding": {name: ROUNDINGS[name] for name in ("rn", "rz")},
    "relu": RELU,
    "finite": FINITE,
}


def _flushed(a: Value, ftz: bool) -> Value:
    return floats.flush(a) if ftz and a.type == F32 else a


def from_integer(a: Value, *, rounding: Rounding, sat: bool, d: Type) -> Value:
    result = floats.to_float(a, rounding, d)
    return floats.saturate(result) if sat else result


def to_integer(a: Value, *, rounding: Rounding, ftz: bool, d: Type) -> Value:
    result = floats.to_integer(_flushed(a, ftz), d, rounding)
    nan_is_top_bit = a.type == F64 or d.bits == 64
    return select(floats.is_nan(a), 1 << (d.bits - 1), result) if nan_is_top_bit else result


def to_integral(a: Value, *, rounding: Rounding, ftz: bool, sat: bool) -> Value:
    result = floats.round_to_integral(_flushed(a, ftz), rounding)
    return floats.saturate(result) if sat else result


def between_floats(a: Value, *, rounding: Rounding, ftz: bool, sat: bool, d: Type) -> Value:
    if not ftz and not sat and (a.type, d) in ((F32, F32), (F64, F64), (BF16, F32)):
        return floats.bits(a).to(d.unsigned) << (d.bits - a.type.bits)  # even a NaN is only moved
    if ftz and a.type == F32 and d != F16:  # ptxas drops it on the way to f16
        a = floats.with_nan(floats.flush(a), floats.Nan.CANONICAL)
    return floats.convert(a, d, Mode(rounding, ftz and d == F32, sat))


def _define(function: Any, d: str, t: str, rounding: dict[str, Rounding]) -> None:
    ftz, sat = FTZ if "f32" in (d, t) else NEVER, NEVER if "bf16" in (d, t) else SAT
    pattern = "cvt.{rounding}.{ftz}.{sat}.{d}.{t}"
    instruction(pattern, "d = t", rounding=rounding, ftz=ftz, sat=sat, d=d, t=t)(function)


_WIDTHS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
for _name, _width in _WIDTHS.items():
    _integers = INTEGERS if _name == "bf16" else ANY_INTEGER
    _define(from_integer, _name, _integers, ROUNDINGS)
    _define(to_integer, _integers, _name, WHOLE)
    _define(to_integral, _name, _name, WHOLE)
    for _source, _source_width in _WIDTHS.items():
        _rounding = ROUNDINGS if _source_width > _width else UNSTATED
        if _name != _source and "bf16" in (_name, _source) and _source_width == 16:
            _rounding = UNSTATED | ROUNDINGS
        _define(between_floats, _name, _source, _rounding)


@instruction("cvt.{rounding}.{relu}.{finite}.{d}.f32", "d = f32", d="f16 bf16", **CLAMPED)
@instruction(
    "cvt.{rounding}.{relu}.{finite}.{d}.f32",
    "d = f32 f32",
    d={"f16x2": F16, "bf16x2": BF16},
    **CLAMPED,
)
@instruction(
    "cvt.{rounding}.{relu}.{finite}.{d}.f32",
    "d = f32 f32",
    rounding=NEAREST,
    relu=RELU,
    finite={"satfinite": True},
    d=QUARTERS,
)
def packed(*sources: Value, rounding: Rounding, relu: bool, finite: bool, d: Type) -> Value:
    """The first source lands in the upper part."""
    results = [floats.convert(a, d, Mode(rounding), finite=finite) for a in reversed(sources)]
    return floats.pack([floats.relu(result) if relu else result for result in results])


_PAIRS = {"f16x2": F16, "bf16x2": BF16}


@instruction("cvt.rn.satfinite.{relu}.{d}.{t}", "d = t", relu=RELU, d=QUARTERS, t=_PAIRS)
def halves_to_quarters(a: Value, *, relu: bool, d: Type, t: Type) -> Value:
    low, high = floats.unpack(a, t)
    return packed(high, low, rounding=Rounding.NEAREST, relu=relu, finite=True, d=d)


@instruction("cvt.rn.{relu}.{d}.{t}", "d = t", relu=RELU, d=_PAIRS, t=QUARTERS)
def quarters_to_halves(a: Value, *, relu: bool, d: Type, t: Type) -> Value:
    low, high = floats.unpack(a, t)
    return packed(high, low, rounding=Rounding.NEAREST, relu=relu, finite=False, d=d)


@instruction("cvt.{rounding}.{relu}.tf32.f32", "b32 = f32", rounding=CLAMPED["rounding"], relu=RELU)
def to_tensor_float(a: Value, *, rounding: Rounding, relu: bool) -> Value:
    result = packed(a, rounding=rounding, relu=relu, finite=False, d=TF32)
    return result.to(U32) << (32 - TF32.bits)


@instruction("cvt.rna.{finite}.tf32.f32", "b32 = f32", finite=FINITE)
def to_tensor_float_away(a: Value, *, finite: bool) -> Value:
    """In integer steps, as ptxas expands it."""
    word, unit = floats.bits(a), 1 << (32 - TF32.bits)
    result = select(floats.is_finite(a), word + unit // 2, word) & -unit
    return select(floats.is_finite(result.view(F32)), result, result - unit) if finite else result
