"""PTX integer comparisons, and selection."""

from operator import eq, ge, gt, le, lt, ne
from typing import Any

from bittrue.sim.ptx.arithmetic import Binary
from bittrue.sim.ptx.bits import LOGIC
from bittrue.sim.ptx.table import BITS, REGISTER_TYPES, SIGNED, UNSIGNED, instruction
from bittrue.sim.values import Type, Value, constant, select

EQUALITY = {"eq": eq, "ne": ne}
ORDER = EQUALITY | {"lt": lt, "le": le, "gt": gt, "ge": ge}
TESTS = {BITS: EQUALITY, SIGNED: ORDER, UNSIGNED: ORDER | {"lo": lt, "ls": le, "hi": gt, "hs": ge}}


def set_predicates(
    a: Value, b: Value, c: Value | None = None, *, test: Binary, op: Binary | None = None
) -> tuple[Value, Value]:
    holds = test(a, b)
    return (holds, ~holds) if op is None or c is None else (op(holds, c), op(~holds, c))


def set_register(
    a: Value, b: Value, c: Value | None = None, *, test: Binary, d: Type, op: Binary | None = None
) -> Value:
    holds, _ = set_predicates(a, b, c, test=test, op=op)
    return select(holds, constant(1.0 if d.floating else -1, d), 0)


for types, tests in TESTS.items():
    for op, c in (({"-": None}, ""), (LOGIC, "pred")):
        choices: dict[str, Any] = {"test": tests, "op": op, "t": types}
        instruction("setp.{test}.{op}.{t}", f"pred pred = t t {c}", **choices)(set_predicates)
        instruction("set.{test}.{op}.{d}.{t}", f"d = t t {c}", d="u32 s32 f32", **choices)(
            set_register
        )


@instruction("selp.{t}", "t = t t pred", t=REGISTER_TYPES)
def select_by_predicate(a: Value, b: Value, c: Value) -> Value:
    return select(c, a, b)


@instruction("slct.{t}.{by}", "t = t t by", t=REGISTER_TYPES, by="s32 f32")
def select_by_sign(a: Value, b: Value, c: Value) -> Value:
    return select(c >= 0, a, b)
