"""Integer sums, products, extremes and comparisons.

NVIDIA publishes no semantics for SASS. These are held to an H100's results; where those are
silent (two carries at once, negation before a carry) they follow what Mesa's NAK compiler states.
"""

import operator
from collections.abc import Callable
from functools import partial
from itertools import product

from bittrue.sim.functions import (
    add_with_carry,
    dot,
    funnel_left,
    maximum,
    minimum,
    saturate,
)
from bittrue.sim.sass.table import ADDEND, PREDICATE, define, invertible, negatable
from bittrue.sim.values import (
    BOOL,
    I8,
    I16,
    I32,
    U8,
    U16,
    U32,
    U64,
    Type,
    Value,
    constant,
    select,
)

Binary = Callable[[Value, Value], Value]
SIGNS = {"": I32, ".U32": U32}
NEGATABLE, INVERTIBLE = negatable(U32), invertible(U32)


def add(carries: int, *terms: Value) -> tuple[Value, ...]:
    """The sum, then whether it reaches 2**32, then whether it reaches twice that."""
    type = U64 if carries else U32
    total = sum((term.to(type) for term in terms[1:]), terms[0].to(type))
    return total, *(total > (n << 32) - 1 for n in range(1, carries + 1))


for carries in (0, 1, 2):
    results = (U32, *[BOOL] * carries)
    define("IADD3", (ADDEND if carries else NEGATABLE,) * 3, results, partial(add, carries))
    define("IADD3.X", (*[INVERTIBLE] * 3, PREDICATE, PREDICATE), results, partial(add, carries))
define("VIADD", (NEGATABLE, NEGATABLE), (U32,), operator.add)
define("IABS", (I32,), (I32,), abs)


def define_scaled_sums(carries: int) -> None:
    """LEA adds b to the low or high word of a shifted 64-bit value."""
    addend, results = ADDEND if carries else NEGATABLE, (U32, *[BOOL] * carries)

    def low(a: Value, b: Value, count: Value) -> tuple[Value, ...]:
        return add(carries, a << (count & 31), b)

    def high(a: Value, b: Value, top: Value, count: Value, *carry: Value) -> tuple[Value, ...]:
        return add(carries, funnel_left(a, top, count & 31), b, *carry)

    def extended(a: Value, b: Value, count: Value, *carry: Value) -> tuple[Value, ...]:
        return high(a, b, a >> 31, count, *carry)

    define("LEA", (U32 if carries else NEGATABLE, addend, U32), results, low)
    define("LEA.HI", (U32, addend, U32, U32), results, high)
    define("LEA.HI.X", (U32, INVERTIBLE, U32, U32, PREDICATE), results, high)
    define("LEA.HI.SX32", (I32, addend, U32), results, extended)
    define("LEA.HI.X.SX32", (I32, INVERTIBLE, U32, PREDICATE), results, extended)


define_scaled_sums(0)
define_scaled_sums(1)


def multiply_add(a: Value, b: Value, c: Value, *carry: Value) -> Value:
    return sum((bit.to(c.type) for bit in carry), a.to(c.type) * b.to(c.type) + c)


def multiply_add_carrying(a: Value, b: Value, c: Value, *carry: Value) -> tuple[Value, Value]:
    return add_with_carry(a.to(U64) * b.to(U64), c, *carry or [constant(0, BOOL)])


def high_word(*sources: Value) -> Value:
    return multiply_add(*sources) >> 32


def high_word_carrying(*sources: Value) -> tuple[Value, Value]:
    total, carry = multiply_add_carrying(*sources)
    return total >> 32, carry


for sign, word in SIGNS.items():
    for alias in ("", ".MOV", ".IADD", ".SHL"):  # what nvdisasm calls it for certain operands
        define(f"IMAD{alias}{sign}", (U32, U32, NEGATABLE), (U32,), multiply_add)
    define(f"IMAD{sign}.X", (U32, U32, INVERTIBLE, PREDICATE), (U32,), multiply_add)
    define(f"IMAD.WIDE{sign}", (word, word, negatable(U64)), (U64,), multiply_add)
    define(f"IMAD.WIDE{sign}.X", (word, word, invertible(U64), PREDICATE), (U64,), multiply_add)
    define(f"IMAD.HI{sign}", (word, word, negatable(U64)), (U32,), high_word)
    define(f"IMAD.HI{sign}.X", (word, word, invertible(U64), PREDICATE), (U32,), high_word)
for extension, sources in (("", (U32, U32, U64)), (".X", (U32, U32, U64, PREDICATE))):
    define(f"IMAD.WIDE.U32{extension}", sources, (U64, BOOL), multiply_add_carrying)
    define(f"IMAD.HI.U32{extension}", sources, (U32, BOOL), high_word_carrying)


def dot_halves(position: int, a: Value, b: Value, total: Value) -> Value:
    """The two halves of a, times the two bytes of b from `position` up."""
    for index in (0, 1):
        half = a.field(16 * index, 16, a.type.signed).to(U32)
        total += half * b.field(position + 8 * index, 8, b.type.signed).to(U32)
    return total


for (x, left), (y, right) in product({"S": I32, "U": U32}.items(), repeat=2):
    define(f"IDP.4A.{x}8.{y}8", (left, right, U32), (U32,), dot)
    define(f"IDP.2A.LO.{x}16.{y}8", (left, right, U32), (U32,), partial(dot_halves, 0))
    define(f"IDP.2A.HI.{x}16.{y}8", (left, right, U32), (U32,), partial(dot_halves, 16))


def extreme(a: Value, b: Value, least: Value) -> Value:
    return select((a < b) ^ least, b, a)


def extreme_of_three(a: Value, b: Value, c: Value, least: Value) -> Value:
    return extreme(extreme(a, b, least), c, least)


def extreme_of_sum(a: Value, b: Value, c: Value, least: Value) -> Value:
    return extreme(a + b, c, least)


def extreme_halves(half: Type, a: Value, b: Value, least: Value) -> Value:
    low, high = (extreme((a >> at).to(half), (b >> at).to(half), least) for at in (0, 16))
    return low.to(U16).to(U32) | high.to(U32) << 16


def add_distance(a: Value, b: Value, c: Value) -> Value:
    return maximum(a, b) - minimum(a, b) + c


for sign, word in SIGNS.items():
    signed = negatable(word)
    define(f"VIMNMX{sign}", (word, word, PREDICATE), (word,), extreme)
    define(f"VIMNMX3{sign}", (word, word, word, PREDICATE), (word,), extreme_of_three)
    define(f"VIADDMNMX{sign}", (signed, signed, word, PREDICATE), (word,), extreme_of_sum)
    define(f"VABSDIFF{sign}", (word, word, word), (word,), add_distance)
define("VIMNMX.S16x2", (U32, U32, PREDICATE), (U32,), partial(extreme_halves, I16))
define("VIMNMX.U16x2", (U32, U32, PREDICATE), (U32,), partial(extreme_halves, U16))


def saturate_and_pack(type: Type, a: Value, b: Value, c: Value) -> Value:
    high, low = (saturate(each, type).to(type.unsigned).to(U32) for each in (a, b))
    return (c << type.bits | high) << type.bits | low


for name, narrow in {"S8": I8, "U8": U8, "S16": I16, "U16": U16}.items():
    define(f"I2I.{name}.S32.SAT", (I32,), (I32,), partial(saturate, type=narrow))
    define(f"I2IP.{name}.S32.SAT", (I32, I32, U32), (U32,), partial(saturate_and_pack, narrow))


def set_predicates(
    compare: Binary, combine: Binary, a: Value, b: Value, other: Value, *low: Value
) -> tuple[Value, Value]:
    """With .EX, a and b are high words, and a tie goes to the low words' comparison."""
    holds = select(a == b, low[0], compare(a, b)) if low else compare(a, b)
    return combine(holds, other), combine(~holds, other)


COMBINATIONS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}
for order, (sign, word), (logic, combine) in product(
    ("LT", "LE", "EQ", "NE", "GE", "GT"), SIGNS.items(), COMBINATIONS.items()
):
    name = f"ISETP.{order}{sign}.{logic}"
    function = partial(set_predicates, getattr(operator, order.lower()), combine)
    define(name, (word, word, PREDICATE), (BOOL, BOOL), function)
    define(f"{name}.EX", (word, word, PREDICATE, PREDICATE), (BOOL, BOOL), function)
