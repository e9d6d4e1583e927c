"""PTX logic, shifts and bit fields."""

from collections.abc import Callable
from operator import and_, lshift, or_, rshift, xor

from bittrue.sim import functions
from bittrue.sim.bitfields import first_from_top, low_bits, ones
from bittrue.sim.functions import funnel_left, funnel_right, leading_zeros, minimum
from bittrue.sim.ptx.arithmetic import CARRYING, WORDS, Binary
from bittrue.sim.ptx.table import BITS, INTEGERS, instruction
from bittrue.sim.values import BOOL, U32, U64, Value, constant, select

LOGIC = {"and": and_, "or": or_, "xor": xor}
Limit = Callable[[Value], Value]
LIMITS: dict[str, Limit] = {"clamp": lambda n: minimum(n, 32), "wrap": lambda n: n & 31}
# For each value of the selector's low two bits, the nibbles that plain prmt would be given.
PERMUTE_MODES = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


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
    """The highest bit that differs from the sign."""
    above = first_from_top(a)
    return above if shift else select(above == -1, above, a.type.bits - 1 - above)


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


@instruction("bfe.{t}", "t = t u32 u32", t=CARRYING)
def extract(a: Value, position: Value, length: Value) -> Value:
    return low_bits(a >> (position & 0xFF), length & 0xFF)


@instruction("bfi.{t}", "t = t t u32 u32", t="b32 b64")
def insert(field: Value, base: Value, position: Value, length: Value) -> Value:
    mask = ones(length & 0xFF, base.type) << (position & 0xFF)
    return base & ~mask | field << (position & 0xFF) & mask


@instruction("szext.{limit}.{t}", "t = t u32", limit=LIMITS, t=WORDS)
def extend(a: Value, length: Value, *, limit: Limit) -> Value:
    return low_bits(a, limit(length))


@instruction("bmsk.{limit}.b32", "b32 = u32 u32", limit=LIMITS)
def bit_mask(position: Value, length: Value, *, limit: Limit) -> Value:
    return ones(limit(length), U32) << limit(position)


@instruction("prmt.b32", "b32 = b32 b32 b32")
def permute(a: Value, b: Value, selector: Value) -> Value:
    return functions.permute_bytes(a, b, selector)


@instruction("prmt.b32.{mode}", "b32 = b32 b32 b32", mode=PERMUTE_MODES)
def permute_by_mode(a: Value, b: Value, selector: Value, *, mode: int) -> Value:
    return permute(a, b, (constant(mode, U64) >> (selector & 3) * 16).to(U32))
