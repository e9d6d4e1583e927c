"""PTX logic, shifts and bit fields."""

from collections.abc import Callable
from operator import and_, lshift, or_, rshift, xor

from bittrue.sim.microcode import functions
from bittrue.sim.microcode.functions import funnel_left, funnel_right, leading_zeros, minimum
from bittrue.sim.microcode.values import BOOL, U32, Value, constant, select
from bittrue.sim.ptx.arithmetic import CARRYING, WORDS, Binary
from bittrue.sim.ptx.table import BITS, INTEGERS, instruction
from bittrue.sim.semantics import nvidia
from bittrue.sim.semantics.bitfields import first_from_top, low_bits, ones

LOGIC = {"and": and_, "or": or_, "xor": xor}
Limit = Callable[[Value], Value]
LIMITS: dict[str, Limit] = {"clamp": lambda n: minimum(n, 32), "wrap": lambda n: n & 31}


@instruction("{op}.{t}", "t = t t", op=LOGIC, t=f"pred {BITS}")
@instruction("{op}.{t}", "t = t u32", op={"shl": lshift}, t=BITS)
@instruction("{op}.{t}", "t = t u32", op={"shr": rshift}, t=f"{BITS} {INTEGERS}")
def binary(a: Value, b: Value, *, op: Binary) -> Value:
    return op(a, b)


@instruction("not.{t}", "t = t", t=f"pred {BITS}")
def invert(a: Value) -> Value:
    return ~a


@instruction("cnot.{t}", "t = t", t=BITS)
def logical_not(a: Value) -> Value:
    return a == 0


@instruction("lop3.b32", "b32 = b32 b32 b32 literal")
def any_logic(a: Value, b: Value, c: Value, *, literal: int) -> Value:
    return functions.truth_table(a, b, c, literal)


@instruction("lop3.{op}.b32", "b32 pred = b32 b32 b32 literal pred", op={"and": and_, "or": or_})
def any_logic_tested(
    a: Value, b: Value, c: Value, q: Value, *, literal: int, op: Binary
) -> tuple[Value, Value]:
    result = functions.truth_table(a, b, c, literal)
    return result, op(result != 0, q)


@instruction(
    "shf.{op}.{limit}.b32",
    "b32 = b32 b32 u32",
    op={"l": funnel_left, "r": funnel_right},
    limit=LIMITS,
)
def funnel(low: Value, high: Value, n: Value, *, op: Callable[..., Value], limit: Limit) -> Value:
    return op(low, high, limit(n))


@instruction(
    "{op}.{t}", "u32 = t", op={"popc": functions.popcount, "clz": leading_zeros}, t="b32 b64"
)
@instruction("{op}.{t}", "t = t", op={"brev": functions.reverse_bits}, t="b32 b64")
def unary(a: Value, *, op: Callable[[Value], Value]) -> Value:
    return op(a)


@instruction("bfind.{shift}.{t}", "u32 = t", shift={"-": False, "shiftamt": True}, t=CARRYING)
def find_top_bit(a: Value, *, shift: bool) -> Value:
    return first_from_top(a) if shift else nvidia.leading_one(a)


@instruction("fns.b32", "b32 = b32 u32 s32")
def find_nth_set(mask: Value, base: Value, offset: Value) -> Value:
    """The offset-th set bit from `base`: upwards, or downwards for a negative offset."""
    down = offset < 0
    bits = select(down, functions.reverse_bits(mask), mask)
    start, wanted = select(down, 31 - base, base), abs(offset).to(U32)
    bits, distance = bits >> start, constant(0, U32)
    for step in (16, 8, 4, 2, 1):
        too_few = functions.popcount(bits & ones(distance + step, U32)) < wanted
        distance = select(too_few, distance + step, distance)
    found = select(offset == 0, bits.to(BOOL), functions.popcount(bits) >= wanted)
    return select(found, select(down, base - distance, base + distance), -1)


def _bounds(a: Value, *counts: Value) -> list[Value]:
    """The manual takes their low bytes. For 64 bits, the code from ptxas takes them whole."""
    return [count if a.type.bits == 64 else count & 0xFF for count in counts]


@instruction("bfe.{t}", "t = t u32 u32", t=CARRYING)
def extract(a: Value, position: Value, length: Value) -> Value:
    position, length = _bounds(a, position, length)
    return low_bits(a >> position, length)


@instruction("bfi.{t}", "t = t t u32 u32", t="b32 b64")
def insert(field: Value, base: Value, position: Value, length: Value) -> Value:
    position, length = _bounds(base, position, length)
    mask = ones(length, base.type) << position
    return base & ~mask | field << position & mask


@instruction("szext.{limit}.{t}", "t = t u32", limit=LIMITS, t=WORDS)
def extend(a: Value, length: Value, *, limit: Limit) -> Value:
    return low_bits(a, limit(length))


@instruction("bmsk.{limit}.b32", "b32 = u32 u32", limit=LIMITS)
def bit_mask(position: Value, length: Value, *, limit: Limit) -> Value:
    return ones(limit(length), U32) << limit(position)


@instruction("prmt.b32", "b32 = b32 b32 b32")
def permute(a: Value, b: Value, selector: Value) -> Value:
    return functions.permute_bytes(a, b, selector)


@instruction("prmt.b32.{mode}", "b32 = b32 b32 b32", mode=nvidia.PERMUTE_MODES)
def permute_by_mode(a: Value, b: Value, selector: Value, *, mode: int) -> Value:
    return nvidia.permute_in_mode(mode, a, b, selector)
