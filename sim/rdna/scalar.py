"""The scalar ALU and program flow, after the pseudocode in AMD's RDNA 3 ISA guide."""

import operator
from collections.abc import Callable
from functools import partial

from bittrue.sim.microcode.functions import add_with_carry, mul_high, popcount, reverse_bits
from bittrue.sim.microcode.values import (
    I8,
    I16,
    I32,
    I64,
    U32,
    U64,
    Type,
    Value,
    branch,
    constant,
    exit_lanes,
    select,
    trap,
)
from bittrue.sim.rdna.table import ALU, SCC, TYPES, Entry, Parameter, Role, scalar
from bittrue.sim.semantics.bitfields import first_from_bottom, first_from_top, low_bits, ones

Binary = Callable[[Value, Value], Value]
SHORT = Parameter(I32, Role.SHORT)
OLD = Parameter(I32, Role.OLD)
LABEL = Parameter(U64, Role.LABEL)


def nonzero(name: str, src: tuple[Type, ...], dst: Type, function: Callable[..., Value]) -> None:
    """Defines an instruction that also sets SCC if its result is not zero."""
    scalar(name, src, (dst, SCC), lambda *sources: (result := function(*sources), result != 0))


def add_signed(a: Value, b: Value) -> tuple[Value, Value]:
    total = a + b
    return total, ((a ^ total) & (b ^ total)) < 0


def subtract_signed(a: Value, b: Value) -> tuple[Value, Value]:
    difference = a - b
    return difference, ((a ^ b) & (a ^ difference)) < 0


def add(a: Value, b: Value) -> tuple[Value, Value]:
    total = a + b
    return total, total < a


def subtract(a: Value, b: Value) -> tuple[Value, Value]:
    return a - b, b > a


def subtract_with_borrow(a: Value, b: Value, borrow: Value) -> tuple[Value, Value]:
    difference, carry = add_with_carry(a, ~b, ~borrow)
    return difference, ~carry


def shift_and_add(count: int, a: Value, b: Value) -> tuple[Value, Value]:
    total = (a.to(U64) << count) + b.to(U64)
    return total, total > U32.max


scalar("s_add_u32", (U32, U32), (U32, SCC), add)
scalar("s_sub_u32", (U32, U32), (U32, SCC), subtract)
scalar("s_addc_u32", (U32, U32, SCC), (U32, SCC), add_with_carry)
scalar("s_subb_u32", (U32, U32, SCC), (U32, SCC), subtract_with_borrow)
scalar("s_add_i32", (I32, I32), (I32, SCC), add_signed)
scalar("s_sub_i32", (I32, I32), (I32, SCC), subtract_signed)
scalar("s_addk_i32", (OLD, SHORT), (I32, SCC), add_signed)
scalar("s_add_nc_u64", (U64, U64), (U64,), operator.add)
scalar("s_sub_nc_u64", (U64, U64), (U64,), operator.sub)
scalar("s_mul_u64", (U64, U64), (U64,), operator.mul)
scalar("s_mul_i32", (I32, I32), (I32,), operator.mul)
scalar("s_mulk_i32", (OLD, SHORT), (I32,), operator.mul)
nonzero("s_abs_i32", (I32,), I32, abs)
nonzero("s_absdiff_i32", (I32, I32), I32, lambda a, b: abs(a - b))
for count in (1, 2, 3, 4):
    scalar(f"s_lshl{count}_add_u32", (U32, U32), (U32, SCC), partial(shift_and_add, count))
for suffix, word in (("i32", I32), ("u32", U32)):
    scalar(f"s_mul_hi_{suffix}", (word, word), (word,), mul_high)
    scalar(f"s_min_{suffix}", (word, word), (word, SCC), lambda a, b: (select(a < b, a, b), a < b))
    scalar(f"s_max_{suffix}", (word, word), (word, SCC), lambda a, b: (select(a < b, b, a), a >= b))

scalar("s_movk_i32", (SHORT,), (I32,), lambda k: k)
scalar("s_cmovk_i32", (SHORT, OLD, SCC), (I32,), lambda k, old, scc: select(scc, k, old))
scalar("s_sext_i32_i8", (I32,), (I32,), lambda a: a.to(I8))
scalar("s_sext_i32_i16", (I32,), (I32,), lambda a: a.to(I16))
scalar("s_pack_ll_b32_b16", (U32, U32), (U32,), lambda a, b: a & 0xFFFF | b << 16)
scalar("s_pack_lh_b32_b16", (U32, U32), (U32,), lambda a, b: a & 0xFFFF | b & ~0xFFFF)
scalar("s_pack_hl_b32_b16", (U32, U32), (U32,), lambda a, b: a >> 16 | b << 16)
scalar("s_pack_hh_b32_b16", (U32, U32), (U32,), lambda a, b: a >> 16 | b & ~0xFFFF)
scalar("s_cls_i32", (I32,), (I32,), first_from_top)
scalar("s_cls_i32_i64", (I64,), (I32,), first_from_top)

LOGIC: dict[str, Binary] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "and_not1": lambda a, b: a & ~b,
    "or_not1": lambda a, b: a | ~b,
}


def spread(a: Value, source: int, target: int, count: int) -> Value:
    """Each of `count` fields of `source` bits gives `target` bits, set if any of its own is."""
    result = constant(0, U64)
    for index in range(count):
        result |= select(a.field(source * index, source) != 0, 2**target - 1, 0).to(U64) << (
            target * index
        )
    return result


scalar("s_bitreplicate_b64_b32", (U32,), (U64,), lambda a: spread(a, 1, 2, 32))


def define_bitwise(word: Type) -> None:
    bits, top, signed = word.bits, word.bits - 1, Type(word.bits, signed=True)
    old = Parameter(word, Role.OLD)

    def extract(a: Value, field: Value) -> Value:
        return low_bits(a >> (field & top), field.field(16, 7))

    def bit(n: Value) -> Value:
        return 1 << (n & top).to(word)

    scalar(f"s_mov_b{bits}", (word,), (word,), lambda a: a)
    scalar(f"s_cmov_b{bits}", (word, old, SCC), (word,), lambda a, d, scc: select(scc, a, d))
    scalar(f"s_cselect_b{bits}", (word, word, SCC), (word,), lambda a, b, scc: select(scc, a, b))
    for name, function in LOGIC.items():
        nonzero(f"s_{name}_b{bits}", (word, word), word, function)
    nonzero(f"s_not_b{bits}", (word,), word, operator.invert)
    nonzero(f"s_wqm_b{bits}", (word,), word, lambda a: spread(a, 4, 4, bits // 4))
    nonzero(f"s_quadmask_b{bits}", (word,), word, lambda a: spread(a, 4, 1, bits // 4))
    nonzero(f"s_lshl_b{bits}", (word, U32), word, lambda a, n: a << (n & top))
    nonzero(f"s_lshr_b{bits}", (word, U32), word, lambda a, n: a >> (n & top))
    nonzero(f"s_ashr_i{bits}", (signed, U32), signed, lambda a, n: a >> (n & top))
    nonzero(f"s_bfe_u{bits}", (word, U32), word, extract)
    nonzero(f"s_bfe_i{bits}", (signed, U32), signed, extract)
    scalar(f"s_bfm_b{bits}", (U32, U32), (word,), lambda n, at: ones(n & top, word) << (at & top))
    scalar(f"s_brev_b{bits}", (word,), (word,), reverse_bits)
    scalar(f"s_clz_i32_u{bits}", (word,), (I32,), first_from_top)
    scalar(f"s_ctz_i32_b{bits}", (word,), (I32,), first_from_bottom)
    nonzero(f"s_bcnt0_i32_b{bits}", (word,), U32, lambda a: popcount(~a))
    nonzero(f"s_bcnt1_i32_b{bits}", (word,), U32, popcount)
    scalar(f"s_bitset0_b{bits}", (U32, old), (word,), lambda n, d: d & ~bit(n))
    scalar(f"s_bitset1_b{bits}", (U32, old), (word,), lambda n, d: d | bit(n))
    scalar(f"s_bitcmp0_b{bits}", (word, U32), (SCC,), lambda a, n: a & bit(n) == 0)
    scalar(f"s_bitcmp1_b{bits}", (word, U32), (SCC,), lambda a, n: a & bit(n) != 0)


define_bitwise(U32)
define_bitwise(U64)

ORDERS: dict[str, Binary] = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
for name, compare in (ORDERS | {"eq": operator.eq, "lg": operator.ne}).items():
    for suffix in ("i32", "u32"):
        word = TYPES[suffix]
        scalar(f"s_cmp_{name}_{suffix}", (word, word), (SCC,), compare)
        scalar(f"s_cmpk_{name}_{suffix}", (word, Parameter(word, Role.SHORT)), (SCC,), compare)
scalar("s_cmp_eq_u64", (U64, U64), (SCC,), operator.eq)
scalar("s_cmp_lg_u64", (U64, U64), (SCC,), operator.ne)


def save_exec(combine: Binary, a: Value, saved: Value) -> tuple[Value, Value, Value]:
    lanes = combine(a, saved)
    return lanes, saved, lanes != 0


def write_exec(combine: Binary, a: Value, old: Value) -> tuple[Value, Value, Value]:
    lanes = combine(a, old)
    return lanes, lanes, lanes != 0


NOT0: dict[str, Binary] = {"and_not0": lambda a, b: ~a & b, "or_not0": lambda a, b: ~a | b}
for word in (U32, U64):
    lanes = Parameter(word, Role.EXEC)
    for name, combine in (LOGIC | NOT0).items():
        saving = partial(save_exec, combine)
        scalar(f"s_{name}_saveexec_b{word.bits}", (word, lanes), (lanes, word, SCC), saving)
        if name.startswith("and_not"):
            writing = partial(write_exec, combine)
            scalar(f"s_{name}_wrexec_b{word.bits}", (word, lanes), (lanes, word, SCC), writing)


def mask_branches(word: Type) -> dict[str, Entry]:
    """Return the branches on vcc and exec, for a wave with as many lanes as `word` has bits."""
    tests: dict[str, Callable[[Value, Value], None]] = {
        "z": lambda target, mask: branch(target, mask == 0),
        "nz": lambda target, mask: branch(target, mask != 0),
    }
    return {
        f"s_cbranch_{name}{suffix}": Entry(test, (LABEL, Parameter(word, role)), (), masked=False)
        for name, role in (("vcc", Role.VCC), ("exec", Role.EXEC))
        for suffix, test in tests.items()
    }


scalar("s_branch", (LABEL,), (), branch)
scalar("s_cbranch_scc0", (LABEL, SCC), (), lambda target, scc: branch(target, ~scc))
scalar("s_cbranch_scc1", (LABEL, SCC), (), branch)
ALU.update(mask_branches(U32))
scalar("s_endpgm", (), (), exit_lanes)
scalar("s_code_end", (), (), trap)
