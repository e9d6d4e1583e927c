"""Integer sums, products, extremes and comparisons.

NVIDIA publishes no semantics for SASS. These are held to an H100's results; where those are
silent (two carries at once, negation before a carry) they follow what Mesa's NAK compiler states.
"""

import operator
from collections.abc import Callable
from functools import partial
from itertools import product

from bittrue.sim.microcode.functions import add_with_carry, dot, funnel_left, maximum, saturate
from bittrue.sim.microcode.values import (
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
from bittrue.sim.sass.table import (
    ADDEND,
    PREDICATE,
    Entry,
    Parameter,
    Parameters,
    Role,
    define,
    entry,
    family,
    flag,
    invertible,
    negatable,
)
from bittrue.sim.semantics.floats import pack, unpack
from bittrue.sim.semantics.nvidia import distance, dot_halves, saturate_and_pack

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
define("IADD3.64", (negatable(U64),) * 3, (U64,), lambda a, b, c: a + b + c)
define("VIADD", (NEGATABLE, NEGATABLE), (U32,), operator.add)
define("IABS", (I32,), (I32,), abs)


def define_scaled_sums(carries: int) -> None:
    """LEA adds b to the low or high word of a shifted 64-bit value."""
    addend, results = ADDEND if carries else NEGATABLE, (U32, *[BOOL] * carries)

    def total(negated: bool, shifted: Value, b: Value, *carry: Value) -> tuple[Value, ...]:
        """With a carry coming in, the prefix is ~, and the one that negates came from below."""
        one = [constant(1, BOOL)] if negated and not carry else []
        return add(carries, ~shifted if negated else shifted, b, *carry, *one)

    def low(negated: bool, a: Value, b: Value, count: Value, *carry: Value) -> tuple[Value, ...]:
        return total(negated, a << (count & 31), b, *carry)

    def high(
        negated: bool, a: Value, b: Value, top: Value, count: Value, *carry: Value
    ) -> tuple[Value, ...]:
        return total(negated, funnel_left(a, top, count & 31), b, *carry)

    def extended(negated: bool, a: Value, b: Value, *rest: Value) -> tuple[Value, ...]:
        return high(negated, a, b, a.to(I32) >> 31, *rest)

    first, chained = (Parameter(U32, Role.SHIFTED, prefix) for prefix in "-~")
    define("LEA", (first, addend, U32), results, low)
    define("LEA.X", (chained, INVERTIBLE, U32, PREDICATE), results, low)
    define("LEA.HI", (first, addend, U32, U32), results, high)
    define("LEA.HI.X", (chained, INVERTIBLE, U32, U32, PREDICATE), results, high)
    define("LEA.HI.SX32", (first, addend, U32), results, extended)
    define("LEA.HI.X.SX32", (chained, INVERTIBLE, U32, PREDICATE), results, extended)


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
    for rest, sources in (
        ("", (word, word, U64)),
        (".X", (word, word, invertible(U64), PREDICATE)),
    ):
        define(f"IMAD.WIDE{sign}{rest}", sources, (U64, BOOL), multiply_add_carrying)
        define(f"IMAD.HI{sign}{rest}", sources, (U32, BOOL), high_word_carrying)


for (x, left), (y, right) in product({"S": I32, "U": U32}.items(), repeat=2):
    define(f"IDP.4A.{x}8.{y}8", (left, right, U32), (U32,), dot)
    define(f"IDP.2A.LO.{x}16.{y}8", (left, right, U32), (U32,), partial(dot_halves, 0))
    define(f"IDP.2A.HI.{x}16.{y}8", (left, right, U32), (U32,), partial(dot_halves, 16))


def extreme(least: Value, a: Value, b: Value) -> Value:
    return select((a < b) ^ least, b, a)


def elementwise(type: Type, function: Callable[..., Value], *words: Value) -> Value:
    if type.bits == 32:
        return function(*(word.to(type) for word in words))
    return pack(list(map(function, *(unpack(word, type) for word in words))))


def extremes(pick: Callable[..., Value], sources: Parameters, type: Type, relu: bool) -> Entry:
    def function(*values: Value) -> Value:
        def one(*elements: Value) -> Value:
            result = pick(values[-1], *elements)
            return maximum(result, 0) if relu else result

        return elementwise(type, one, *values[:-1])

    return entry((*sources, PREDICATE), (U32,), function)


def extreme_of_three(least: Value, a: Value, b: Value, c: Value) -> Value:
    return extreme(least, extreme(least, a, b), c)


def extreme_of_sum(least: Value, a: Value, b: Value, c: Value) -> Value:
    return extreme(least, a + b, c)


ELEMENTS = ({**SIGNS, ".S16x2": I16, ".U16x2": U16}, flag(".RELU"))
family("VIMNMX", *ELEMENTS)(partial(extremes, extreme, (U32, U32)))
family("VIMNMX3", *ELEMENTS)(partial(extremes, extreme_of_three, (U32, U32, U32)))
family("VIADDMNMX", *ELEMENTS)(partial(extremes, extreme_of_sum, (NEGATABLE, NEGATABLE, U32)))
define("VIADD.16x2", (U32, U32), (U32,), partial(elementwise, U16, operator.add))


def byte_distances(byte: Type, a: Value, b: Value, _: Value) -> Value:
    return elementwise(byte, distance, a, b)


def add_distances(byte: Type, a: Value, b: Value, total: Value) -> Value:
    distances = map(distance, unpack(a, byte), unpack(b, byte))
    return sum((each.to(U8).to(U32) for each in distances), total)


for sign, word in SIGNS.items():
    define(f"VABSDIFF{sign}", (word, word, word), (word,), lambda a, b, c: distance(a, b) + c)
for sign, byte in {"": I8, ".U8": U8}.items():
    define(f"VABSDIFF4{sign}", (U32,) * 3, (U32,), partial(byte_distances, byte))
    define(f"VABSDIFF4{sign}.ACC", (U32,) * 3, (U32,), partial(add_distances, byte))


for letter, bits in product("SU", (2, 4, 8, 16)):
    narrow, kept = Type(bits, letter == "S"), Type(max(32 - 2 * bits, 16))
    name, packing = f"{letter}{bits}.S32.SAT", partial(saturate_and_pack, narrow)
    define(f"I2IP.{name}", (I32, I32, kept), (U32,), packing)
    if bits >= 8:
        define(f"I2I.{name}", (I32,), (I32,), partial(saturate, type=narrow))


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
