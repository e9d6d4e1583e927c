"""PTX comparisons, and selection."""

from collections.abc import Callable
from operator import eq, ge, gt, le, lt, ne
from typing import Any

from bittrue.sim.microcode.values import U16, Type, Value, constant, select
from bittrue.sim.ptx.arithmetic import Binary
from bittrue.sim.ptx.bits import LOGIC
from bittrue.sim.ptx.floats import BRAINS, DOUBLE, FTZ, HALVES, NEVER, SINGLE, Format
from bittrue.sim.ptx.table import BITS, REGISTER_TYPES, SIGNED, UNSIGNED, instruction
from bittrue.sim.semantics import floats

EQUALITY = {"eq": eq, "ne": ne}
ORDER = EQUALITY | {"lt": lt, "le": le, "gt": gt, "ge": ge}
TESTS: dict[str, dict[str, Any]] = {
    BITS: EQUALITY,
    SIGNED: ORDER,
    UNSIGNED: ORDER | {"lo": lt, "ls": le, "hi": gt, "hs": ge},
}


def set_predicates(
    a: Value, b: Value, c: Value | None = None, *, test: Binary, op: Binary | None = None
) -> tuple[Value, Value]:
    holds = test(a, b)
    return (holds, ~holds) if op is None or c is None else (op(holds, c), op(~holds, c))


def set_register(
    a: Value, b: Value, c: Value | None = None, *, test: Binary, d: Type, op: Binary | None = None
) -> Value:
    holds, _ = set_predicates(a, b, c, test=test, op=op)
    return _truth(holds, d)


def _truth(holds: Value, type: Type) -> Value:
    return select(holds, constant(1.0 if type.floating else -1, type), 0)


def float_predicates(
    a: Value, b: Value, *c: Value, test: str, t: Format, ftz: bool, op: Binary | None
) -> list[Value]:
    """The result and its opposite; or, for pairs, the two results."""
    pairs = zip(t.split(a, ftz), t.split(b, ftz), strict=True)
    first, *rest = (floats.compare(test, x, y) for x, y in pairs)
    return [op(holds, *c) if op else holds for holds in (first, *(rest or [~first]))]


def float_register(
    *operands: Value, test: str, t: Format, ftz: bool, op: Binary | None, d: Type | Format
) -> Value:
    both = float_predicates(*operands, test=test, t=t, ftz=ftz, op=op)
    if operands[0].type == t.element and isinstance(d, Type):
        return _truth(both[0], d)
    return floats.pack(
        [_truth(holds, d.element if isinstance(d, Format) else U16) for holds in both]
    )


def half_predicate(*operands: Value, test: str, t: Format, ftz: bool, op: Binary | None) -> Value:
    return float_predicates(*operands, test=test, t=t, ftz=ftz, op=op)[0]


def _only(formats: dict[str, Format], name: str) -> dict[str, Format]:
    return {name: formats[name]}


COMBINATIONS: list[tuple[dict[str, Any], str]] = [({"-": None}, ""), (dict(LOGIC), "pred")]
HALF, HALF_PAIR = (_only(HALVES, name) for name in HALVES)
BRAIN, BRAIN_PAIR = (_only(BRAINS, name) for name in BRAINS)
# The sources, the .ftz that they allow, and what `set` can write from them.
FLOAT_SETS: list[tuple[dict[str, Format], dict[str, bool], str | dict[str, Format]]] = [
    (SINGLE, FTZ, "u32 s32 f32 f16"),
    (SINGLE | DOUBLE | HALF, NEVER, "bf16"),
    (DOUBLE, NEVER, "u32 s32 f32 f16"),
    (HALF, FTZ, "u16 s16 u32 s32 f16"),
    (BRAIN, NEVER, "u16 s16 u32 s32 bf16"),
    (HALF_PAIR, FTZ, "u32 s32"),
    (HALF_PAIR, FTZ, HALF_PAIR),
    (BRAIN_PAIR, NEVER, "u32 s32"),
    (BRAIN_PAIR, NEVER, BRAIN_PAIR),
]
FLOAT_PREDICATES: list[tuple[dict[str, Format], dict[str, bool], str, Callable[..., Any]]] = [
    (SINGLE | HALF_PAIR, FTZ, "pred pred", float_predicates),
    (DOUBLE | BRAIN_PAIR, NEVER, "pred pred", float_predicates),
    (HALF, FTZ, "pred", half_predicate),
    (BRAIN, NEVER, "pred", half_predicate),
]

for op, c in COMBINATIONS:
    common: dict[str, Any] = {"test": " ".join(floats.COMPARISONS), "op": op}
    for t, ftz, d in FLOAT_SETS:
        pattern = "set.{test}.{op}.{ftz}.{d}.{t}"
        instruction(pattern, f"d = t t {c}", t=t, ftz=ftz, d=d, **common)(float_register)
    for t, ftz, results, function in FLOAT_PREDICATES:
        pattern = "setp.{test}.{op}.{ftz}.{t}"
        instruction(pattern, f"{results} = t t {c}", t=t, ftz=ftz, **common)(function)


for types, tests in TESTS.items():
    for op, c in COMBINATIONS:
        choices: dict[str, Any] = {"test": tests, "op": op, "t": types}
        instruction("setp.{test}.{op}.{t}", f"pred pred = t t {c}", **choices)(set_predicates)
        instruction("set.{test}.{op}.{d}.{t}", f"d = t t {c}", d="u32 s32 f32", **choices)(
            set_register
        )
        choices["test"] = {name: test for name, test in tests.items() if name in ORDER}
        instruction("set.{test}.{op}.{d}.{t}", f"d = t t {c}", d="f16 bf16", **choices)(
            set_register
        )


@instruction("selp.{t}", "t = t t pred", t=REGISTER_TYPES)
def select_by_predicate(a: Value, b: Value, c: Value) -> Value:
    return select(c, a, b)


@instruction("slct.{t}.s32", "t = t t s32", t=REGISTER_TYPES)
@instruction("slct.{ftz}.{t}.f32", "t = t t f32", ftz=FTZ, t=REGISTER_TYPES)
def select_by_sign(a: Value, b: Value, c: Value, *, ftz: bool = False) -> Value:
    return select((floats.flush(c) if ftz else c) >= 0, a, b)


CLASSES: dict[str, Callable[[Value], Value]] = {
    "finite": floats.is_finite,
    "infinite": floats.is_infinite,
    "number": lambda a: a == a,
    "notanumber": floats.is_nan,
    "normal": lambda a: floats.is_normal(a) | floats.is_zero(a),
    "subnormal": floats.is_subnormal,
}


@instruction("testp.{test}.{t}", "pred = t", test=CLASSES, t="f32 f64")
def is_of_class(a: Value, *, test: Callable[[Value], Value]) -> Value:
    return test(a)
