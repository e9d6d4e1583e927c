"""Arithmetic and comparisons on floats of every width."""

from collections.abc import Callable
from functools import partial

from bittrue.sim.microcode.functions import join
from bittrue.sim.microcode.values import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    I32,
    U32,
    Type,
    Value,
    constant,
    select,
)
from bittrue.sim.sass.arithmetic import COMBINATIONS, Binary
from bittrue.sim.sass.table import (
    PREDICATE,
    Entry,
    Function,
    Parameter,
    Role,
    define,
    entry,
    family,
    flag,
    floating,
)
from bittrue.sim.semantics import approximate, floats
from bittrue.sim.semantics.floats import Mode, Rounding, flush

Unary = Callable[[Value], Value]

FLOAT, DOUBLE, HALVES = floating(F32), floating(F64), Parameter(U32, Role.HALVES, "-|")
FTZ, SAT, RELU = flag(".FTZ"), flag(".SAT"), flag(".RELU")
ROUNDINGS = {"": Rounding.NEAREST, ".RZ": Rounding.ZERO, ".RM": Rounding.DOWN, ".RP": Rounding.UP}
_SCALES = {"": 1.0, **{f".M{n}": n for n in (2, 4, 8)}, **{f".D{n}": 1 / n for n in (2, 4, 8)}}
_HALF_TYPES = {"": F16, ".BF16_V2": BF16}
_PIPES = ("", ".MMA")  # which unit does the work
_ORDERS = {f".{name.upper()}": name for name in floats.COMPARISONS}
_LOGIC = {f".{name}": function for name, function in COMBINATIONS.items()}


def flushed(flushes: bool, a: Value) -> Value:
    return flush(a) if flushes else a


def _single(function: Function, count: int, ftz: bool, rounding: Rounding, sat: bool) -> Entry:
    return entry((FLOAT,) * count, (F32,), partial(function, mode=Mode(rounding, ftz, sat)))


def _double(function: Function, count: int, rounding: Rounding) -> Entry:
    return entry((DOUBLE,) * count, (F64,), partial(function, mode=Mode(rounding)))


family("FADD", FTZ, ROUNDINGS, SAT)(partial(_single, floats.add, 2))
family("FFMA", FTZ, ROUNDINGS, SAT)(partial(_single, floats.fma, 3))
family("DADD", ROUNDINGS)(partial(_double, floats.add, 2))
family("DMUL", ROUNDINGS)(partial(_double, floats.multiply, 2))
family("DFMA", ROUNDINGS)(partial(_double, floats.fma, 3))


@family("FMUL", FTZ, _SCALES, ROUNDINGS, SAT)
def _multiply(ftz: bool, scale: float, rounding: Rounding, sat: bool) -> Entry:
    def scaled(a: Value, b: Value, mode: Mode) -> Value:
        a, b = (floats.convert(flushed(ftz, each), F64) for each in (a, b))
        return floats.with_nan(floats.convert(a * b * scale, F32, mode), mode.nan)

    return _single(floats.multiply if scale == 1 else scaled, 2, ftz, rounding, sat)


def _each_half(type: Type, function: Function, *words: Value) -> list[Value]:
    return list(map(function, *(floats.unpack(word, type) for word in words)))


def _halves(function: Function, count: int, type: Type, ftz: bool, sat: bool, relu: bool) -> Entry:
    def one(*halves: Value) -> Value:
        result: Value = function(*halves, Mode(flush=ftz, saturate=sat))
        return floats.relu(result) if relu else result

    return entry((HALVES,) * count, (U32,), lambda *all: floats.pack(_each_half(type, one, *all)))


family("HADD2", _HALF_TYPES, FTZ, SAT)(partial(_halves, floats.add, 2, relu=False))
family("HMUL2", _HALF_TYPES, FTZ, SAT)(partial(_halves, floats.multiply, 2, relu=False))
for pipe in _PIPES:
    family(f"HFMA2{pipe}", _HALF_TYPES, FTZ, SAT, RELU)(partial(_halves, floats.fma, 3))


@family("HADD2.F32", FTZ, SAT)
def _widening_sum(ftz: bool, sat: bool) -> Entry:
    def function(*halves: Value) -> Value:
        a, b = (floats.convert(flushed(ftz, each), F32) for each in halves)
        return floats.add(a, b, Mode(saturate=sat))

    return entry((floating(F16),) * 2, (F32,), function)


def _extreme(ftz: bool, nan: bool, xor: bool, a: Value, b: Value, least: Value) -> Value:
    """.XORSIGN compares magnitudes, and gives the result the product's sign."""
    sign = (floats.bits(a) ^ floats.bits(b)).view(a.type)
    a, b = (flushed(ftz, abs(each) if xor else each) for each in (a, b))
    low, high = (pick(a, b, propagate=nan) for pick in (floats.minimum, floats.maximum))
    result = select(least, low, high)
    return select(floats.is_nan(result), result, floats.copysign(result, sign)) if xor else result


_EXTREMES = (FTZ, flag(".NAN"), flag(".XORSIGN"))


@family("FMNMX", *_EXTREMES)
def _single_extreme(ftz: bool, nan: bool, xor: bool) -> Entry:
    source = FLOAT._replace(keeps_sign=xor)
    return entry((source, source, PREDICATE), (F32,), partial(_extreme, ftz, nan, xor))


@family("HMNMX2", _HALF_TYPES, *_EXTREMES)
def _half_extremes(type: Type, ftz: bool, nan: bool, xor: bool) -> Entry:
    def function(a: Value, b: Value, least: Value) -> Value:
        return floats.pack(_each_half(type, partial(_extreme, ftz, nan, xor, least=least), a, b))

    source = HALVES._replace(keeps_sign=xor)
    return entry((source, source, PREDICATE), (U32,), function)


@family("FSEL", FTZ)
def _select(ftz: bool) -> Entry:
    return entry((FLOAT, FLOAT, PREDICATE), (F32,), lambda a, b, p: flushed(ftz, select(p, a, b)))


def _holds(order: str, ftz: bool, a: Value, b: Value) -> Value:
    return floats.compare(order, flushed(ftz, a), flushed(ftz, b))


def _set_predicates(source: Parameter, order: str, ftz: bool, combine: Binary) -> Entry:
    def function(a: Value, b: Value, other: Value) -> tuple[Value, Value]:
        holds = _holds(order, ftz, a, b)
        return combine(holds, other), combine(~holds, other)

    return entry((source, source, PREDICATE), (BOOL, BOOL), function)


family("FSETP", _ORDERS, FTZ, _LOGIC)(partial(_set_predicates, FLOAT))
family("DSETP", _ORDERS, {"": False}, _LOGIC)(partial(_set_predicates, DOUBLE))


@family("DSETP", {".MIN": floats.minimum, ".MAX": floats.maximum}, _LOGIC)
def _double_extreme(pick: Binary, combine: Binary) -> Entry:
    """Whether A is the one to take, and whether both are NaN."""

    def function(a: Value, b: Value, other: Value) -> tuple[Value, Value]:
        first = (floats.bits(pick(a, b)) == floats.bits(a)) & ~floats.is_nan(a)
        return combine(first, other), combine(floats.is_nan(a) & floats.is_nan(b), other)

    return entry((DOUBLE, DOUBLE, PREDICATE), (BOOL, BOOL), function)


def _truth(holds: Value, type: Type, as_float: bool) -> Value:
    true = floats.bits(constant(1.0, type)) if as_float else constant(-1, type.unsigned)
    return select(holds, true, 0)


@family("FSET", flag(".BF"), _ORDERS, FTZ, _LOGIC)
def _set(as_float: bool, order: str, ftz: bool, combine: Binary) -> Entry:
    def function(a: Value, b: Value, other: Value) -> Value:
        return _truth(combine(_holds(order, ftz, a, b), other), F32, as_float)

    return entry((FLOAT, FLOAT, PREDICATE), (U32,), function)


@family("HSET2", _HALF_TYPES, flag(".BF"), _ORDERS, FTZ, _LOGIC)
def _set_halves(type: Type, as_float: bool, order: str, ftz: bool, combine: Binary) -> Entry:
    def function(a: Value, b: Value, other: Value) -> Value:
        both = _each_half(type, partial(_holds, order, ftz), a, b)
        return floats.pack([_truth(combine(holds, other), type, as_float) for holds in both])

    return entry((HALVES, HALVES, PREDICATE), (U32,), function)


@family("HSETP2", _HALF_TYPES, _ORDERS, flag(".H_AND"), FTZ, _LOGIC)
def _compare_halves(type: Type, order: str, jointly: bool, ftz: bool, combine: Binary) -> Entry:
    def function(a: Value, b: Value, other: Value) -> list[Value]:
        low, high = _each_half(type, partial(_holds, order, ftz), a, b)
        results = (low & high, ~(low & high)) if jointly else (low, high)
        return [combine(holds, other) for holds in results]

    return entry((HALVES, HALVES, PREDICATE), (BOOL, BOOL), function)


def _needs_care(a: Value, b: Value) -> Value:
    """Whether a / b could leave the range in which the short division sequence is exact."""
    top, bottom = (each.view(U32).field(23, 8).to(I32) - F32.bias for each in (a, b))
    outside = (top <= -103) | (top >= 128) | (bottom <= -126) | (bottom >= 125)
    return outside | (top - bottom <= -125) | (top - bottom >= 127)


define("FCHK", (FLOAT, FLOAT), (BOOL,), _needs_care)

_FUNCTIONS: dict[str, Unary] = {
    ".RCP": approximate.reciprocal,
    ".RSQ": approximate.rsqrt,
    ".SQRT": floats.sqrt,
    ".EX2": approximate.exp2,
    ".LG2": approximate.log2,
    ".SIN": approximate.sin_turns,
    ".COS": approximate.cos_turns,
    ".TANH": approximate.tanh,
}


@family("MUFU", _FUNCTIONS, {"": F32, ".F16": F16, ".BF16": BF16})
def _approximate(function: Unary, type: Type) -> Entry:
    ftz = type != F16 and function is not approximate.tanh
    return entry(
        (floating(type),), (U32,), lambda a: floats.bits(flushed(ftz, function(flushed(ftz, a))))
    )


@family("MUFU", {".RCP64H": approximate.reciprocal, ".RSQ64H": approximate.rsqrt})
def _approximate_high_word(function: Unary) -> Entry:
    def high_word(a: Value) -> Value:
        result = flush(function(flush(join(constant(0, U32), a).view(F64))))
        return select(floats.is_nan(result), I32.max, floats.bits(result) >> 32)

    return entry((Parameter(F32, Role.HIGH_WORD, "-|"),), (U32,), high_word)
