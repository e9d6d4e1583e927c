"""Floating-point instructions and intrinsics, on half, bfloat and float.

Fast-math flags and the fast_ functions allow a less exact result but do not ask for one, so they
give the exact one.
"""

import math
from collections.abc import Callable
from functools import cache

from bittrue.sim.air import elementary
from bittrue.sim.air.instructions import cast
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import BOOL, F16, Type, Value, constant, select
from bittrue.sim.semantics import approximate, floats
from bittrue.sim.semantics.float_formats import widen
from bittrue.sim.semantics.floats import Mode, Nan, Rounding

Function = Callable[..., Value]


def mode_for(type: Type, flush: bool) -> Mode:
    """A half keeps its denormals, whatever the module's options."""
    return Mode(flush=flush and type != F16, nan=Nan.QUIET)


def flushed(a: Value, flush: bool) -> Value:
    return floats.flush(a) if mode_for(a.type, flush).flush else a


def _in_double(function: Function, arity: int = 1) -> Function:
    def binary(a: Value, b: Value, *, mode: Mode) -> Value:
        operands = [widen(flushed(x, mode.flush)) for x in (a, b)[:arity]]
        return floats.convert(function(*operands), a.type, mode)

    return binary if arity == 2 else lambda a, *, mode: binary(a, a, mode=mode)


def _integral(rounding: Rounding) -> Function:
    return lambda a, *, mode: floats.round_to_integral(flushed(a, mode.flush), rounding, mode.nan)


def _least(a: Value, b: Value, mode: Mode, *, propagate: bool = False) -> Value:
    return flushed(floats.minimum(a, b, mode.nan, propagate=propagate), mode.flush)


def _most(a: Value, b: Value, mode: Mode, *, propagate: bool = False) -> Value:
    return flushed(floats.maximum(a, b, mode.nan, propagate=propagate), mode.flush)


def _fraction(a: Value, mode: Mode) -> Value:
    part = floats.subtract(a, _integral(Rounding.DOWN)(a, mode=mode), mode)
    return _least(part, a.like(1 - 2.0 ** -(a.type.fraction + 1)), mode, propagate=True)


def _sign(x: Value) -> Value:
    return select(floats.is_nan(x), 0, select(x == 0, x, floats.copysign(x.like(1), x)))


def dot(*elements: Value, mode: Mode) -> Value:
    left, right = elements[: len(elements) // 2], elements[len(elements) // 2 :]
    total = floats.multiply(left[0], right[0], mode)
    for a, b in zip(left[1:], right[1:], strict=True):
        total = floats.fma(a, b, total, mode)
    return total


ARITHMETIC: dict[str, Function] = {
    "fadd": floats.add,
    "fsub": floats.subtract,
    "fmul": floats.multiply,
    "fdiv": floats.divide,
    "frem": _in_double(elementary.remainder, 2),
    "fneg": lambda a, mode: -a,
}

# Metal and LLVM have these under one name.
_COMMON: dict[str, Function] = {
    "fabs": lambda a: abs(a),
    "copysign": floats.copysign,
    "fma": floats.fma,
    "sqrt": floats.sqrt,
    "floor": _integral(Rounding.DOWN),
    "ceil": _integral(Rounding.UP),
    "trunc": _integral(Rounding.ZERO),
    "rint": _integral(Rounding.NEAREST),
    "round": _integral(Rounding.AWAY),
    "ldexp": lambda a, exponent, mode: floats.ldexp(a, exponent, mode),
    "pow": _in_double(elementary.power, 2),
    "atan2": _in_double(elementary.angle, 2),
    **{name: _in_double(function) for name, function in elementary.UNARY.items()},
}
_METAL: dict[str, Function] = {
    **_COMMON,
    "fmin": lambda a, b, mode: _least(a, b, mode),
    "fmax": lambda a, b, mode: _most(a, b, mode),
    "fmin3": lambda a, b, c, mode: _least(_least(a, b, mode), c, mode),
    "fmax3": lambda a, b, c, mode: _most(_most(a, b, mode), c, mode),
    "fmedian3": lambda a, b, c, mode: _most(
        _least(a, b, mode), _least(_most(a, b, mode), c, mode), mode
    ),
    "clamp": lambda a, low, high, mode: _least(_most(a, low, mode), high, mode),
    "saturate": lambda a, mode: floats.saturate(flushed(a, mode.flush)),
    "mix": lambda a, b, t, mode: floats.fma(floats.subtract(b, a, mode), t, a, mode),
    "fract": _fraction,
    "divide": floats.divide,
    "fmod": ARITHMETIC["frem"],
    "fdim": _in_double(lambda x, y: select(x <= y, 0, x - y), 2),
    "powr": _in_double(lambda x, y: select(x < 0, math.nan, elementary.power(abs(x), y)), 2),
    "sign": _in_double(_sign),
    "rsqrt": _in_double(approximate.rsqrt),
    "sinpi": _in_double(lambda x: approximate.sin_turns(x / 2)),
    "cospi": _in_double(lambda x: approximate.cos_turns(x / 2)),
    **{name: _in_double(function) for name, function in elementary.INVERSE_HYPERBOLIC.items()},
}
_LLVM: dict[str, Function] = {
    **_COMMON,
    "fmuladd": floats.fma,
    "minnum": _METAL["fmin"],
    "maxnum": _METAL["fmax"],
    "minimum": lambda a, b, mode: _least(a, b, mode, propagate=True),
    "maximum": lambda a, b, mode: _most(a, b, mode, propagate=True),
    "nearbyint": _COMMON["rint"],
    "roundeven": _COMMON["rint"],
}
INTRINSICS = {
    **{f"air.{speed}{name}": f for name, f in _METAL.items() for speed in ("", "fast_")},
    **{f"llvm.{name}": function for name, function in _LLVM.items()},
}


@cache
def arithmetic(opcode: str, type: Type, flush: bool) -> Definition:
    return Definition(
        lambda *operands: ARITHMETIC[opcode](*operands, mode=mode_for(type, flush)),
        src=(type,) * (1 if opcode == "fneg" else 2),
        dst=(type,),
    )


@cache
def compare(predicate: str, type: Type, flush: bool) -> Definition:
    def holds(a: Value, b: Value) -> Value:
        if predicate in ("true", "false"):
            return constant(predicate == "true", BOOL)
        name = predicate[1:] + ("u" if predicate[0] == "u" else "")
        name = {"ord": "num", "uno": "nan"}.get(predicate, name)
        return floats.compare(name, flushed(a, flush), flushed(b, flush))

    return Definition(holds, src=(type, type), dst=(BOOL,))


@cache
def convert(source: Type, target: Type, flush: bool) -> Definition:
    """Between any two kinds of number. A float saturates as an integer, and NaN gives 0."""

    def converted(a: Value) -> Value:
        if not source.floating:
            return floats.to_float(a, type=target)
        if not target.floating:
            return floats.to_integer(a, target)
        return floats.convert(flushed(a, flush), target, mode_for(target, flush))

    if source.floating or target.floating:
        return Definition(converted, src=(source,), dst=(target,))
    return cast(source, target.bits)
