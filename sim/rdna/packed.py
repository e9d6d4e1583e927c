"""Instructions on two halves at once, on mixed precisions, and the float dot products."""

from collections.abc import Sequence
from functools import partial

from bittrue.sim.microcode.values import BF16, F16, F32, U32, Type, Value
from bittrue.sim.rdna.floats import convert, floating, fma
from bittrue.sim.rdna.mode import FloatMode
from bittrue.sim.rdna.table import ALU, Entry, Flags, Parameter, Role, UnsupportedError, vector
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.floats import Mode, Nan

NONE, ALL = (0, 0, 0), (1, 1, 1)
_NEAREST = Mode(nan=Nan.PROPAGATE)


def halves(words: Sequence[Value], type: Type, high: Flags, negate: Flags) -> list[Value]:
    """One half of each word."""
    if any(negate) and not type.floating:
        raise UnsupportedError("neg_lo and neg_hi are for floats")
    picked = [floats.unpack(word, type)[high[index]] for index, word in enumerate(words)]
    return [-half if negate[index] else half for index, half in enumerate(picked)]


def packed(name: str, single: str) -> None:
    """Defines an instruction that does to both halves what `single` does to one."""
    entry = ALU[single]
    type = entry.src[-1].type

    def function(
        *words: Value,
        op_sel: Flags = NONE,
        op_sel_hi: Flags = ALL,
        neg_lo: Flags = NONE,
        neg_hi: Flags = NONE,
        clamp: bool = False,
        mode: FloatMode | None = None,
    ) -> Value:
        given = {"clamp": clamp, "mode": mode}
        options = {name: value for name, value in given.items() if name in entry.modifiers}
        results = []
        for high, negate in ((op_sel, neg_lo), (op_sel_hi, neg_hi)):
            result = entry.function(*halves(words, type, high, negate), **options)
            assert isinstance(result, Value)
            results.append(result.view(type))
        return floats.pack(results)

    role = Role.HALVES if type.floating else Role.ANY
    src = (Parameter(U32, each.role if each.role is Role.OLD else role) for each in entry.src)
    vector(name, tuple(src), (U32,), function)


for name in ("add", "mul", "fma", "fmac", "min", "max", "min_num", "max_num", "minimum", "maximum"):
    packed(f"v_pk_{name}_f16", f"v_{name}_f16")
for suffix in ("i16", "u16"):
    for name in ("mad", "min", "max"):
        packed(f"v_pk_{name}_{suffix}", f"v_{name}_{suffix}")
    for name in ("add", "sub"):
        packed(f"v_pk_{name}_{suffix}", f"v_{name}_nc_{suffix}")
for name in ("mul_lo_u16", "lshlrev_b16", "lshrrev_b16", "ashrrev_i16"):
    packed(f"v_pk_{name}", f"v_{name}")


def fma_to_half(a: Value, b: Value, c: Value, mode: FloatMode) -> Value:
    return convert(F16, fma(a, b, c, mode), mode)


MIXED = (Parameter(F32, Role.MIXED),) * 3
floating("v_fma_mix_f32", MIXED, F32, fma)
floating("v_fma_mixlo_f16", MIXED, F16, fma_to_half)
floating("v_fma_mixhi_f16", MIXED, Parameter(F16, Role.HIGH), fma_to_half)


def dot2(
    element: Type,
    a: Value,
    b: Value,
    c: Value,
    *,
    op_sel: Flags = NONE,
    op_sel_hi: Flags = ALL,
    neg_lo: Flags = NONE,
    neg_hi: Flags = NONE,
    mode: FloatMode | None = None,
) -> Value:
    """Sums in single precision. The guide leaves the inner rounding open."""
    total = -c if neg_lo[2] else c
    for high, negate in ((op_sel, neg_lo), (op_sel_hi, neg_hi)):
        x, y = map(_single, halves((a, b), element, high, negate))
        total = floats.fma(x, y, total, _NEAREST)
    return mode.result(total) if mode else total


def _single(half: Value) -> Value:
    return floats.convert(half, F32, _NEAREST)


def dot2_to_half(a: Value, b: Value, c: Value) -> Value:
    return floats.convert(dot2(F16, a, b, _single(c)), F16, _NEAREST)


def dot2_to_bfloat(a: Value, b: Value, c: Value) -> Value:
    """It has no subnormals, whatever the mode."""
    a, b = (floats.pack([*map(floats.flush, floats.unpack(word, BF16))]) for word in (a, b))
    return floats.flush(floats.convert(dot2(BF16, a, b, _single(floats.flush(c))), BF16, _NEAREST))


HALVES, TWINS, BFLOATS = (
    (Parameter(U32, role),) * 2 for role in (Role.HALVES, Role.TWIN_HALVES, Role.TWIN_BFLOATS)
)
ACCUMULATOR = Parameter(F32, Role.OLD)
vector("v_dot2_f32_f16", (*HALVES, F32), (F32,), partial(dot2, F16))
vector("v_dot2_f32_bf16", (*BFLOATS, F32), (F32,), partial(dot2, BF16))
vector("v_dot2_f16_f16", (*TWINS, F16), (F16,), dot2_to_half)
vector("v_dot2_bf16_bf16", (*BFLOATS, BF16), (BF16,), dot2_to_bfloat)
vector("v_dot2acc_f32_f16", (*TWINS, ACCUMULATOR), (F32,), lambda a, b, c: dot2(F16, a, b, c))
DOT2_BFLOATS = Entry(  # which exists only in a dual-issue pair
    lambda a, b, c: dot2(BF16, a, b, c),
    (*BFLOATS, ACCUMULATOR),
    (Parameter(F32, Role.VECTOR),),
    masked=True,
)
