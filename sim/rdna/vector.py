"""The vector ALU on integers, after the pseudocode in AMD's RDNA 3 ISA guide."""

import operator
from collections.abc import Callable
from functools import partial

from bittrue.sim.microcode.functions import (
    add_with_carry,
    dot,
    funnel_right,
    join,
    maximum,
    minimum,
    mul_high,
    popcount,
    reverse_bits,
    saturate,
)
from bittrue.sim.microcode.values import (
    BOOL,
    F16,
    F32,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    Type,
    Value,
    constant,
    lane_id,
    read_lane,
    select,
)
from bittrue.sim.rdna.operands import SGPR, VGPR
from bittrue.sim.rdna.scalar import ORDERS, add, subtract, subtract_with_borrow
from bittrue.sim.rdna.table import (
    EXEC,
    MASK,
    TYPES,
    Parameter,
    Parameters,
    Role,
    UnsupportedError,
    scalar,
    vector,
)
from bittrue.sim.semantics.bitfields import first_from_bottom, first_from_top, low_bits, ones
from bittrue.sim.semantics.floats import pack, unpack

I24, U24 = Type(24, signed=True), Type(24)


def clampable(name: str, src: tuple[Type, ...], dst: Type, exact: Callable[..., Value]) -> None:
    """Defines arithmetic that wraps or, with `clamp`, saturates."""

    def function(*sources: Value, clamp: bool = False) -> Value:
        if clamp:
            return saturate(exact(*(source.to(I64) for source in sources)), dst)
        return exact(*(source.to(dst) for source in sources))

    vector(name, src, (dst,), function)


def multiply_add(a: Value, b: Value, c: Value) -> Value:
    return a * b + c


def median(a: Value, b: Value, c: Value) -> Value:
    return maximum(minimum(a, b), minimum(maximum(a, b), c))


for suffix in ("i16", "u16", "i32", "u32"):
    word = TYPES[suffix]
    two, three = (word,) * 2, (word,) * 3
    clampable(f"v_add_nc_{suffix}", two, word, operator.add)
    clampable(f"v_sub_nc_{suffix}", two, word, operator.sub)
    vector(f"v_min_{suffix}", two, (word,), minimum)
    vector(f"v_max_{suffix}", two, (word,), maximum)
    vector(f"v_min3_{suffix}", three, (word,), lambda a, b, c: minimum(minimum(a, b), c))
    vector(f"v_max3_{suffix}", three, (word,), lambda a, b, c: maximum(maximum(a, b), c))
    vector(f"v_med3_{suffix}", three, (word,), median)
clampable("v_subrev_nc_u32", (U32, U32), U32, lambda a, b: b - a)
clampable("v_mul_lo_u16", (U16, U16), U16, operator.mul)
vector("v_mul_lo_u32", (U32, U32), (U32,), operator.mul)


def define_products(sign: str, half: Type, short: Type, word: Type, wide: Type) -> None:
    def multiply_add_wide(a: Value, b: Value, c: Value) -> tuple[Value, Value]:
        product = a.to(wide) * b.to(wide)
        total, carry = add(product.to(U64), c.to(U64))
        return total, carry ^ (product < 0) ^ (c < 0)  # bit 64 of the exact sum

    def multiply_high(a: Value, b: Value) -> Value:
        return mul_high(a.to(word), b.to(word))

    vector(f"v_mul_hi_{sign}32", (word, word), (word,), multiply_high)
    vector(f"v_mul_hi_{sign}32_{sign}24", (short, short), (word,), multiply_high)
    clampable(f"v_mul_{sign}32_{sign}24", (short, short), word, operator.mul)
    clampable(f"v_mad_{sign}32_{sign}24", (short, short, word), word, multiply_add)
    clampable(f"v_mad_{sign}32_{sign}16", (half, half, word), word, multiply_add)
    clampable(f"v_mad_{sign}16", (half, half, half), half, multiply_add)
    vector(f"v_mad_{sign}64_{sign}32", (word, word, wide), (wide, MASK), multiply_add_wide)
    vector(f"v_maxmin_{sign}32", (word,) * 3, (word,), lambda a, b, c: minimum(maximum(a, b), c))
    vector(f"v_minmax_{sign}32", (word,) * 3, (word,), lambda a, b, c: maximum(minimum(a, b), c))


define_products("i", I16, I24, I32, I64)
define_products("u", U16, U24, U32, U64)


def with_carry(
    name: str, src: Parameters, limit: int, exact: Callable[..., tuple[Value, Value]]
) -> None:
    def function(*sources: Value, clamp: bool = False) -> tuple[Value, Value]:
        result, carry = exact(*sources)
        return select(carry, limit, result) if clamp else result, carry

    vector(name, src, (U32, MASK), function)


CARRY_IN = (U32, U32, MASK)
with_carry("v_add_co_u32", (U32, U32), U32.max, add)
with_carry("v_sub_co_u32", (U32, U32), 0, subtract)
with_carry("v_subrev_co_u32", (U32, U32), 0, lambda a, b: subtract(b, a))
with_carry("v_add_co_ci_u32", CARRY_IN, U32.max, add_with_carry)
with_carry("v_sub_co_ci_u32", CARRY_IN, 0, subtract_with_borrow)
with_carry("v_subrev_co_ci_u32", CARRY_IN, 0, lambda a, b, c: subtract_with_borrow(b, a, c))


def define_shifts(word: Type) -> None:
    """In these, "rev" says that the count comes first."""
    bits, top, signed = word.bits, word.bits - 1, Type(word.bits, signed=True)
    count = U16 if word == U16 else U32
    vector(f"v_lshlrev_b{bits}", (count, word), (word,), lambda n, a: a << (n & top))
    vector(f"v_lshrrev_b{bits}", (count, word), (word,), lambda n, a: a >> (n & top))
    vector(f"v_ashrrev_i{bits}", (count, signed), (signed,), lambda n, a: a >> (n & top))


for word in (U16, U32, U64):
    define_shifts(word)
for word in (U16, U32):
    vector(f"v_mov_b{word.bits}", (word,), (word,), lambda a: a)
    old = Parameter(word, Role.OLD)
    vector(f"v_swap_b{word.bits}", (old, old), (word, word), lambda a, b: (b, a))
    vector(f"v_not_b{word.bits}", (word,), (word,), operator.invert)
    vector(f"v_and_b{word.bits}", (word, word), (word,), operator.and_)
    vector(f"v_or_b{word.bits}", (word, word), (word,), operator.or_)
    vector(f"v_xor_b{word.bits}", (word, word), (word,), operator.xor)

ONE, TWO, THREE = (U32,), (U32, U32), (U32, U32, U32)
vector("v_xnor_b32", TWO, ONE, lambda a, b: ~(a ^ b))
vector("v_or3_b32", THREE, ONE, lambda a, b, c: a | b | c)
vector("v_xor3_b32", THREE, ONE, lambda a, b, c: a ^ b ^ c)
vector("v_add3_u32", THREE, ONE, lambda a, b, c: a + b + c)
vector("v_and_or_b32", THREE, ONE, lambda a, b, c: a & b | c)
vector("v_xad_u32", THREE, ONE, lambda a, b, c: (a ^ b) + c)
vector("v_lshl_or_b32", THREE, ONE, lambda a, n, c: a << (n & 31) | c)
vector("v_lshl_add_u32", THREE, ONE, lambda a, n, c: (a << (n & 31)) + c)
vector("v_add_lshl_u32", THREE, ONE, lambda a, b, n: (a + b) << (n & 31))
vector("v_bfi_b32", THREE, ONE, lambda mask, a, b: mask & a | ~mask & b)
vector("v_bfm_b32", TWO, ONE, lambda n, at: ones(n & 31, U32) << (at & 31))
vector("v_bfe_u32", THREE, ONE, lambda a, at, n: low_bits(a >> (at & 31), n & 31))
vector("v_bfe_i32", (I32, U32, U32), (I32,), lambda a, at, n: low_bits(a >> (at & 31), n & 31))
vector("v_alignbit_b32", (U32, U32, U16), ONE, lambda a, b, n: funnel_right(b, a, n & 31))
vector("v_alignbyte_b32", (U32, U32, U16), ONE, lambda a, b, n: funnel_right(b, a, (n & 3) * 8))
vector("v_bfrev_b32", ONE, ONE, reverse_bits)
vector("v_bcnt_u32_b32", TWO, ONE, lambda a, b: popcount(a) + b)
vector("v_clz_i32_u32", ONE, (I32,), first_from_top)
vector("v_cls_i32", (I32,), (I32,), first_from_top)
vector("v_ctz_i32_b32", ONE, (I32,), first_from_bottom)


def permute(high: Value, low: Value, selectors: Value) -> Value:
    """Selectors 0-7 pick a byte, 8-11 the sign of an odd byte, 12 zeros and the rest ones."""
    data, result = join(low, high), constant(0, U32)
    for position in range(0, 32, 8):
        selector = selectors.field(position, 8)
        sign = data.field((selector - 8) * 16 + 15, 1, signed=True)
        fill = select(selector < 12, sign, -(selector > 12).to(U64))
        result |= (select(selector < 8, data >> (selector * 8), fill).to(U32) & 0xFF) << position
    return result


vector("v_perm_b32", THREE, ONE, permute)


def differences(element: Type, a: Value, b: Value, c: Value, masked: bool = False) -> Value:
    """Adds the absolute differences to `c`. With `masked`, zeros in `b` are left out."""
    for x, y in zip(unpack(a.to(U32), element), unpack(b.to(U32), element), strict=True):
        difference = (maximum(x, y) - minimum(x, y)).to(c.type)
        c += select(y == 0, 0, difference) if masked else difference
    return c


def sliding_differences(a: Value, b: Value, c: Value, masked: bool = False) -> Value:
    totals = enumerate(unpack(c, U16))
    return pack([differences(U8, a >> (8 * index), b, total, masked) for index, total in totals])


def average_bytes(a: Value, b: Value, rounding: Value) -> Value:
    sums = (a.field(at, 8) + b.field(at, 8) + rounding.field(at, 1) for at in range(0, 32, 8))
    return pack([(total >> 1).to(U8) for total in sums])


def narrow_both(type: Type, *wide: Value) -> Value:
    return pack([saturate(each, type) for each in wide])


for element in (U8, U16, U32):
    clampable(f"v_sad_u{element.bits}", THREE, U32, partial(differences, element))
clampable("v_msad_u8", THREE, U32, partial(differences, U8, masked=True))
clampable("v_sad_hi_u8", THREE, U32, lambda a, b, c: (differences(U8, a, b, c.like(0)) << 16) + c)
for name, masked in (("qsad", False), ("mqsad", True)):
    sliding = partial(sliding_differences, masked=masked)
    vector(f"v_{name}_pk_u16_u8", (U64, U32, U64), (U64,), sliding)
vector("v_lerp_u8", THREE, ONE, average_bytes)
vector("v_cvt_i32_i16", (I16,), (I32,), lambda a: a)
vector("v_cvt_u32_u16", (U16,), ONE, lambda a: a)
vector("v_cvt_pk_i16_i32", (I32, I32), ONE, partial(narrow_both, I16))
vector("v_cvt_pk_u16_u32", TWO, ONE, partial(narrow_both, U16))
vector("v_sat_pk_u8_i16", ONE, (U16,), lambda a: narrow_both(U8, *unpack(a, I16)))


def dot_product(width: int) -> Callable[..., Value]:
    def function(a: Value, b: Value, c: Value, *, clamp: bool = False) -> Value:
        return saturate(dot(a, b, c.to(I64), width), c.type) if clamp else dot(a, b, c, width)

    return function


def mixed_dot_product(width: int) -> Callable[..., Value]:
    """`neg_lo` says which of the two factors are signed."""

    def function(
        a: Value, b: Value, c: Value, *, neg_lo: tuple[int, ...] = (0, 0, 0), clamp: bool = False
    ) -> Value:
        if neg_lo[2]:
            raise UnsupportedError("this value of neg_lo is not supported")
        a, b = a.to(I32 if neg_lo[0] else U32), b.to(I32 if neg_lo[1] else U32)
        return dot_product(width)(a, b, c, clamp=clamp)

    return function


for count, width in ((2, 16), (4, 8), (8, 4)):
    vector(f"v_dot{count}_u32_u{width}", THREE, ONE, dot_product(width))
    vector(f"v_dot{count}_i32_i{width}", (I32, I32, I32), (I32,), dot_product(width))
vector("v_dot4_i32_iu8", (U32, U32, I32), (I32,), mixed_dot_product(8))
vector("v_dot8_i32_iu4", (U32, U32, I32), (I32,), mixed_dot_product(4))
vector("v_dot4c_i32_i8", (I32, I32, Parameter(I32, Role.OLD)), (I32,), dot)


def comparison(name: str, src: Parameters, compare: Callable[..., Value]) -> None:
    """v_cmp writes a lane mask, and v_cmpx writes exec."""
    vector(f"v_cmp_{name}", src, (MASK,), compare)
    vector(f"v_cmpx_{name}", src, (Parameter(BOOL, Role.EXEC),), compare)


for suffix, word in TYPES.items():
    for name, compare in (ORDERS | {"eq": operator.eq, "ne": operator.ne}).items():
        comparison(f"{name}_{suffix}", (word, word), compare)
    if word.bits > 16:
        comparison(f"f_{suffix}", (word, word), lambda a, b: constant(0, BOOL))
        comparison(f"t_{suffix}", (word, word), lambda a, b: constant(1, BOOL))
# Their sources are floats because they take the modifiers that negate a float and clear its sign.
vector("v_cndmask_b32", (F32, F32, MASK), (F32,), lambda a, b, mask: select(mask, b, a))
vector("v_cndmask_b16", (F16, F16, MASK), (F16,), lambda a, b, mask: select(mask, b, a))


def count_below_in_lower(mask: Value, total: Value, *, upper: bool = False) -> Value:
    return popcount(mask if upper else mask & ones(lane_id(), U32)) + total


def count_below_in_upper(mask: Value, total: Value, *, upper: bool = False) -> Value:
    return count_below_in_lower(mask, total) if upper else total


vector("v_mbcnt_lo_u32_b32", TWO, ONE, count_below_in_lower)
vector("v_mbcnt_hi_u32_b32", TWO, ONE, count_below_in_upper)


def read_first_lane(a: Value, lanes: Value) -> Value:
    return read_lane(a, select(lanes == 0, 0, first_from_bottom(lanes)))


def write_lane(a: Value, lane: Value, old: Value) -> Value:
    return select(lane_id() == lane & 31, a, old)


# These three ignore exec, as scalar instructions do.
scalar("v_readlane_b32", (VGPR, SGPR), (SGPR,), read_lane)
scalar("v_readfirstlane_b32", (VGPR, EXEC), (SGPR,), read_first_lane)
scalar("v_writelane_b32", (SGPR, SGPR, Parameter(U32, Role.OLD)), (VGPR,), write_lane)
