"""Moves, logic, shifts, bit fields and byte permutes."""

from functools import partial
from itertools import product

from bittrue.sim.microcode.functions import (
    join,
    minimum,
    permute_bytes,
    popcount,
    reverse_bits,
    truth_table,
)
from bittrue.sim.microcode.values import BOOL, I32, I64, U32, U64, Type, Value, select
from bittrue.sim.sass.table import PREDICATE, TABLE, Parameter, Role, define, invertible
from bittrue.sim.semantics.bitfields import first_from_top, low_bits, ones
from bittrue.sim.semantics.nvidia import PERMUTE_MODES, leading_one, permute_in_mode

ONE, TWO, THREE = (U32,), (U32, U32), (U32, U32, U32)

define("MOV", ONE, ONE, lambda a: a)
define("SEL", (U32, U32, PREDICATE), ONE, lambda a, b, first: select(first, a, b))


def logic(table: int, a: Value, b: Value, c: Value, _: Value) -> Value:
    return truth_table(a, b, c, table)


def logic_and_test(table: int, a: Value, b: Value, c: Value, other: Value) -> tuple[Value, Value]:
    result = truth_table(a, b, c, table)
    return (result != 0) | other, result


def predicate_logic(first: int, second: int, a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    return truth_table(a, b, c, first), truth_table(a, b, c, second)


define("LOP3.LUT", (*THREE, TABLE, PREDICATE), ONE, logic)
define("LOP3.LUT", (*THREE, TABLE, PREDICATE), (BOOL, U32), logic_and_test)
CONDITION = Parameter(BOOL, Role.CONDITION, "!")
define("PLOP3.LUT", (*[CONDITION] * 3, TABLE, TABLE), (BOOL, BOOL), predicate_logic)
PREDICATES = Parameter(U32, Role.PREDICATES)


def from_predicates(position: int, bits: Value, a: Value, mask: Value) -> Value:
    mask = (mask & 0xFF) << position
    return bits << position & mask | a & ~mask


for byte, name in enumerate(("", ".B1", ".B2", ".B3")):
    define(f"P2R{name}", (PREDICATES, U32, U32), ONE, partial(from_predicates, 8 * byte))


def funnel_shift(
    left: bool, wraps: bool, type: Type, upper: bool, low: Value, count: Value, high: Value
) -> Value:
    """Shifts the 64 bits high:low by no more than the type's width, and gives one word."""
    count = count & type.bits - 1 if wraps else minimum(count, type.bits)
    both = join(low, high).to(I64 if type.signed else U64)
    shifted = both << count if left else both >> count
    return shifted >> 32 if upper else shifted


TYPES = {"U32": U32, "S32": I32, "U64": U64, "S64": I64}
for direction, wrap, name, half in product("LR", ("", ".W"), TYPES, ("", ".HI")):
    function = partial(funnel_shift, direction == "L", bool(wrap), TYPES[name], bool(half))
    define(f"SHF.{direction}{wrap}.{name}{half}", THREE, ONE, function)


for sign, word in (("", I32), (".U32", U32)):
    define(f"FLO{sign}", (invertible(word),), ONE, leading_one)
    define(f"FLO{sign}.SH", (invertible(word),), ONE, first_from_top)
    define(f"SGXT{sign}", (word, U32), (word,), low_bits)
    define(f"SGXT.W{sign}", (word, U32), (word,), lambda a, width: low_bits(a, width & 31))
define("BMSK", TWO, ONE, lambda at, width: ones(width, U32) << at)
define("BMSK.W", TWO, ONE, lambda at, width: ones(width & 31, U32) << (at & 31))
define("BREV", ONE, ONE, reverse_bits)
define("POPC", (invertible(U32),), ONE, popcount)


def permute(selectors: int, a: Value, choice: Value, c: Value) -> Value:
    return permute_in_mode(selectors, a, c, choice)


define("PRMT", THREE, ONE, lambda a, selector, c: permute_bytes(a, c, selector))
for mode, selectors in PERMUTE_MODES.items():
    define(f"PRMT.{mode.upper()}", THREE, ONE, partial(permute, selectors))
