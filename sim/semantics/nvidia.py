"""The operations that PTX and SASS both have, under different names."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_

from bittrue.sim.microcode.functions import maximum, minimum, permute_bytes, saturate
from bittrue.sim.microcode.values import (
    BOOL,
    I32,
    U32,
    U64,
    Type,
    Value,
    ballot,
    constant,
    lane_id,
    select,
    shuffled,
)
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.bitfields import first_from_top
from bittrue.sim.semantics.spaces import atomic_words, is_cluster_shared

# For each mode, the four selectors that two bits choose among, from 3 down to 0.
PERMUTE_MODES = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}
# From the lane, operand b and the bits that name a segment of the warp, the lane to read.
SHUFFLES: dict[str, Callable[[Value, Value, Value], Value]] = {
    "up": lambda lane, b, segment: lane - b,
    "down": lambda lane, b, segment: lane + b,
    "bfly": lambda lane, b, segment: lane ^ b,
    "idx": lambda lane, b, segment: lane & segment | b & ~segment,
}


def permute_in_mode(selectors: int, low: Value, high: Value, choice: Value) -> Value:
    return permute_bytes(low, high, (constant(selectors, U64) >> ((choice & 3) * 16)).to(U32))


def leading_one(a: Value) -> Value:
    """The position of the highest bit that differs from the sign, or -1."""
    above = first_from_top(a)
    return select(above == -1, above, a.type.bits - 1 - above)


def distance(a: Value, b: Value) -> Value:
    return maximum(a, b) - minimum(a, b)


def dot_halves(position: int, a: Value, b: Value, total: Value) -> Value:
    """The two halves of a, times the two bytes of b from `position` up."""
    for index in (0, 1):
        half = a.field(16 * index, 16, a.type.signed).to(U32)
        total += half * b.field(position + 8 * index, 8, b.type.signed).to(U32)
    return total


def saturate_and_pack(type: Type, a: Value, b: Value, rest: Value) -> Value:
    """From the lowest bits up: b, a, and what fits of the rest."""
    high, low = (saturate(each, type).to(type.unsigned).to(U32) for each in (a, b))
    return (rest.to(U32) << type.bits | high) << type.bits | low


def active_lanes() -> Value:
    return ballot(constant(1, BOOL))


def shuffle(mode: str, members: Value, a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    """Also gives whether the lane was in range. c has a bound in bits 0-4, and segments in 8-12."""
    lane, segment = lane_id().to(I32), c.field(8, 5)
    bound = lane & segment | c & 31 & ~segment
    source = SHUFFLES[mode](lane, b & 31, segment)
    valid = source >= bound if mode == "up" else source <= bound
    return shuffled(a, select(valid, source, lane), members), valid


def increment(old: Value, limit: Value) -> Value:
    return select(old >= limit, 0, old + 1)


def decrement(old: Value, limit: Value) -> Value:
    return select((old == 0) | (old > limit), limit, old - 1)


def add_in_memory(address: Value, old: Value, addend: Value) -> Value:
    """An atomic f32 sum flushes subnormals, except in shared memory."""
    flushed = floats.add(old, addend, floats.Mode(flush=True))
    return select(is_cluster_shared(address), old + addend, flushed)


def exchange(address: Value, new: Sequence[Value]) -> list[Value]:
    return atomic_words(address, new[0].type, len(new), lambda _: new)


def compare_and_swap(
    address: Value, expected: Sequence[Value], new: Sequence[Value]
) -> list[Value]:
    def update(old: Sequence[Value]) -> list[Value]:
        same = reduce(and_, (x == y for x, y in zip(old, expected, strict=True)))
        return [select(same, x, y) for x, y in zip(new, old, strict=True)]

    return atomic_words(address, new[0].type, len(new), update)
