"""PTX float arithmetic, in every format and on pairs of halves."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from bittrue.sim.microcode.values import (
    BF16,
    F16,
    F32,
    F64,
    U32,
    U64,
    Type,
    Value,
    constant,
    select,
)
from bittrue.sim.ptx.table import instruction
from bittrue.sim.semantics import approximate, floats
from bittrue.sim.semantics.floats import Mode, Nan, Rounding

Operation = Callable[..., Value]


class Format(NamedTuple):
    """What a type suffix means: one element of this type, or a word with two."""

    element: Type

    def split(self, a: Value, ftz: bool = False) -> list[Value]:
        elements = [a] if a.type == self.element else floats.unpack(a, self.element)
        return [floats.flush(x) for x in elements] if ftz else elements

    def map(self, operation: Operation, *operands: Value, ftz: bool = False) -> Value:
        columns = zip(*(self.split(operand, ftz) for operand in operands), strict=True)
        results = [operation(*column) for column in columns]
        return results[0] if len(results) == 1 else floats.pack(results)


def flag(word: str) -> dict[str, bool]:
    """The choice of an optional modifier."""
    return {"-": False, word: True}


SINGLE, DOUBLE = {"f32": Format(F32)}, {"f64": Format(F64)}
SINGLES = {"f32x2": Format(F32)}
HALVES = dict.fromkeys(("f16", "f16x2"), Format(F16))
BRAINS = dict.fromkeys(("bf16", "bf16x2"), Format(BF16))
ROUNDINGS = {"rn": Rounding.NEAREST, "rz": Rounding.ZERO, "rm": Rounding.DOWN, "rp": Rounding.UP}
NEAREST, UNSTATED = {"rn": Rounding.NEAREST}, {"-": Rounding.NEAREST}
FTZ, SAT, RELU, NEVER, ALWAYS_FTZ = *map(flag, ("ftz", "sat", "relu")), {"-": False}, {"ftz": True}
# Each group of types, with the .ftz that it allows.
FLUSHING: list[dict[str, Any]] = [
    {"t": SINGLE | HALVES, "ftz": FTZ},
    {"t": DOUBLE | BRAINS, "ftz": NEVER},
]


def arithmetic(
    *operands: Value,
    op: Operation,
    t: Format,
    rounding: Rounding,
    ftz: bool = False,
    sat: bool = False,
    relu: bool = False,
) -> Value:
    def element(*sources: Value) -> Value:
        result = op(*sources, Mode(rounding, ftz, sat))
        return floats.relu(result) if relu else result

    return t.map(element, *operands)


def _exact(ops: dict[str, Operation], sources: str, **choices: Any) -> None:
    pattern = ".".join(f"{{{field}}}" for field in ("op", *choices))
    instruction(pattern, f"t = {sources}", op=ops, **choices)(arithmetic)


def _reciprocal(a: Value, mode: Mode) -> Value:
    return floats.divide(a.like(1), a, mode)


_BINARY: dict[str, Operation] = {"add": floats.add, "sub": floats.subtract, "mul": floats.multiply}
_exact(_BINARY, "t t", rounding=UNSTATED | ROUNDINGS, ftz=FTZ, sat=SAT, t=SINGLE)
_exact(_BINARY, "t t", rounding=UNSTATED | ROUNDINGS, t=DOUBLE)
_exact(_BINARY, "t t", rounding=UNSTATED | NEAREST, ftz=FTZ, sat=SAT, t=HALVES)
_exact(_BINARY, "t t", rounding=UNSTATED | NEAREST, t=BRAINS)
_FUSED: dict[str, Operation] = {"fma": floats.fma, "mad": floats.fma}
_exact(_FUSED, "t t t", rounding=ROUNDINGS, ftz=FTZ, sat=SAT, t=SINGLE)
_exact(_FUSED, "t t t", rounding=ROUNDINGS, t=DOUBLE)
_exact(_BINARY, "t t", rounding=UNSTATED | ROUNDINGS, ftz=FTZ, t=SINGLES)
_exact({"fma": floats.fma}, "t t t", rounding=ROUNDINGS, ftz=FTZ, t=SINGLES)
_exact({"fma": floats.fma}, "t t t", rounding=NEAREST, ftz=FTZ, sat=SAT, t=HALVES)
_exact({"fma": floats.fma}, "t t t", rounding=NEAREST, ftz=FTZ, relu=RELU, t=HALVES)
_exact({"fma": floats.fma}, "t t t", rounding=NEAREST, relu=RELU, t=BRAINS)
for _ftz, _types in ((FTZ, SINGLE), (NEVER, DOUBLE)):
    _exact({"div": floats.divide}, "t t", rounding=ROUNDINGS, ftz=_ftz, t=_types)
    _exact({"rcp": _reciprocal, "sqrt": floats.sqrt}, "t", rounding=ROUNDINGS, ftz=_ftz, t=_types)
_exact({"rcp": _reciprocal}, "t", rounding=ROUNDINGS, unused_ftz="ftz", t=DOUBLE)


_MIXED: dict[str, Any] = {"sat": SAT, "t": "f16 bf16"}
_SUMS = {"add": floats.add, "sub": floats.subtract}


@instruction("{op}.{r}.{sat}.f32.{t}", "f32 = t f32", op=_SUMS, r=UNSTATED | ROUNDINGS, **_MIXED)
@instruction(
    "{op}.{r}.{sat}.f32.{t}", "f32 = t t f32", op={"fma": floats.fma}, r=ROUNDINGS, **_MIXED
)
def mixed(*operands: Value, op: Operation, r: Rounding, sat: bool) -> Value:
    """Sources of 16 bits are widened first."""
    wide = (each if each.type == F32 else floats.convert(each, F32) for each in operands)
    return op(*wide, Mode(r, False, sat))


def change_sign(a: Value, *, op: Operation, t: Format, ftz: bool) -> Value:
    """The card does it in its adder, which replaces a NaN."""
    return t.map(lambda x: floats.with_nan(op(x), Nan.CANONICAL, x), a, ftz=ftz)


for _group in FLUSHING:
    instruction("{op}.{ftz}.{t}", "t = t", op={"abs": abs, "neg": Value.__neg__}, **_group)(
        change_sign
    )


@instruction("copysign.{t}", "t = t t", t="f32 f64")
def copysign(sign: Value, magnitude: Value) -> Value:
    return floats.copysign(magnitude, sign)


_EXTREMES = {"min": floats.minimum, "max": floats.maximum}
_OPTIONS: dict[str, Any] = {"op": _EXTREMES, "nan": flag("NaN"), "xorsign": flag("xorsign.abs")}


@instruction("{op}.{ftz}.{nan}.{xorsign}.{t}", "t = t t", ftz=FTZ, t=SINGLE | HALVES, **_OPTIONS)
@instruction("{op}.{nan}.{xorsign}.{t}", "t = t t", t=BRAINS, **_OPTIONS)
@instruction("{op}.{t}", "t = t t", op=_EXTREMES, t=DOUBLE)
def extreme(
    a: Value,
    b: Value,
    *,
    op: Operation,
    t: Format,
    ftz: bool = False,
    nan: bool = False,
    xorsign: bool = False,
) -> Value:
    def element(x: Value, y: Value) -> Value:
        if not xorsign:
            return op(x, y, propagate=nan)
        size = op(abs(x), abs(y), propagate=nan)
        return select(floats.is_negative(x ^ y) & ~floats.is_nan(size), -size, size)

    return t.map(element, a, b, ftz=ftz)


_OF_THREE: dict[str, Any] = {"op": _EXTREMES, "ftz": FTZ, "nan": flag("NaN"), "t": SINGLE}


@instruction("{op}.{ftz}.{nan}.{t}", "t = t t f32?", **_OF_THREE)
@instruction("{op}.{ftz}.{nan}.{sizes}.{t}", "t = t t t", sizes={"abs": True}, **_OF_THREE)
def extreme_of_three(
    *sources: Value, op: Operation, t: Format, ftz: bool, nan: bool, sizes: bool = False
) -> Value:
    pair = partial(extreme, op=op, t=t, ftz=ftz, nan=nan)
    return reduce(pair, map(abs, sources) if sizes else sources)


def _turns(radians: Value) -> Value:
    """The card rounds this product, so a large angle loses accuracy."""
    return floats.flush(floats.multiply(radians, radians.like(1 / math.tau), Mode(Rounding.ZERO)))


_APPROXIMATE: dict[str, Operation] = {
    "rcp": approximate.reciprocal,
    "sqrt": floats.sqrt,
    "rsqrt": approximate.rsqrt,
    "sin": lambda a: approximate.sin_turns(_turns(a)),
    "cos": lambda a: approximate.cos_turns(_turns(a)),
    "lg2": approximate.log2,
    "ex2": approximate.exp2,
}


@instruction("{op}.approx.{ftz}.{t}", "t = t", op=_APPROXIMATE, ftz=FTZ, t=SINGLE)
@instruction("{op}.approx.{t}", "t = t", op={"tanh": approximate.tanh}, t=SINGLE | HALVES | BRAINS)
@instruction("{op}.approx.{t}", "t = t", op={"ex2": approximate.exp2}, t=HALVES)
@instruction(
    "{op}.approx.{ftz}.{t}", "t = t", op={"ex2": approximate.exp2}, ftz=ALWAYS_FTZ, t=BRAINS
)
@instruction("{op}.approx.{t}", "t = t", op={"rsqrt": approximate.rsqrt}, t=DOUBLE)
def approximately(a: Value, *, op: Operation, t: Format, ftz: bool = False) -> Value:
    return t.map(lambda x: floats.flush(op(x)) if ftz else op(x), a, ftz=ftz)


@instruction(
    "{op}.approx.ftz.f64", "f64 = u64", op={name: _APPROXIMATE[name] for name in ("rcp", "rsqrt")}
)
def from_upper_word(a: Value, *, op: Operation) -> Value:
    result = floats.flush(op(floats.flush((a & ~U32.mask).view(F64))))
    return select(floats.is_nan(result), U64.mask >> 1, floats.bits(result)) & ~U32.mask


@instruction("div.{how}.{ftz}.f32", "f32 = f32 f32", how="approx full", ftz=FTZ)
def divide_approximately(a: Value, b: Value, *, how: str, ftz: bool) -> Value:
    """A product with the reciprocal, scaled as ptxas scales it. Only .full copes with a huge b."""
    mode, scale = Mode(flush=ftz), constant(1, F32)
    if not ftz:
        scale = select(abs(b) < 2.0**-126, 2.0**24, scale)
    if how == "full":
        scale = select(abs(b) > 2.0**126, 0.25, scale)
    a, b = (floats.multiply(x, scale, mode) for x in (a, b))
    return floats.multiply(a, floats.flush(approximate.reciprocal(b)), mode)
