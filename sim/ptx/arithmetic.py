"""PTX integer arithmetic."""

from collections.abc import Callable
from operator import add, mul, neg, sub

from bittrue.sim.microcode.functions import (
    add_with_carry,
    divided,
    dot,
    maximum,
    minimum,
    mul_high,
    saturate,
)
from bittrue.sim.microcode.values import BOOL, I32, I64, U32, Type, Value, constant, select
from bittrue.sim.ptx.table import INTEGERS, SIGNED, instruction
from bittrue.sim.semantics import nvidia

Binary = Callable[[Value, Value], Value]

SUMS = {"add": add, "sub": sub}
EXTREMES = {"min": minimum, "max": maximum}
PRODUCTS = {"lo": mul, "hi": mul_high}
# The manual leaves a zero divisor open. The code from ptxas gives all ones, for both.
QUOTIENTS: dict[str, Binary] = {
    "div": lambda a, b: divided(a // b, b),
    "rem": lambda a, b: divided(select(b == 0, -1, a % b), b),
}
WORDS = "u32 s32"
NARROW = f"u16 s16 {WORDS}"
CARRYING = f"{WORDS} u64 s64"


@instruction("{op}.{t}", "t = t t", op=SUMS | EXTREMES | QUOTIENTS, t=INTEGERS)
@instruction("mul.{op}.{t}", "t = t t", op=PRODUCTS, t=INTEGERS)
def binary(a: Value, b: Value, *, op: Binary) -> Value:
    return op(a, b)


@instruction("{op}.{t}", "t = t", op={"abs": abs, "neg": neg}, t=SIGNED)
def unary(a: Value, *, op: Callable[[Value], Value]) -> Value:
    return op(a)


@instruction("{op}.sat.s32", "s32 = s32 s32", op=SUMS)
def saturating(a: Value, b: Value, *, op: Binary) -> Value:
    return saturate(op(a.to(I64), b.to(I64)), I32)


@instruction("{op}.relu.s32", "s32 = s32 s32", op=EXTREMES)
def rectified(a: Value, b: Value, *, op: Binary) -> Value:
    return maximum(op(a, b), 0)


@instruction("{op}.{t}", "b32 = b32 b32", op={"add": add} | EXTREMES, t="u16x2 s16x2")
@instruction("{op}.{relu}.{t}", "b32 = b32 b32", op=EXTREMES, relu="relu", t="s16x2")
def halves(a: Value, b: Value, *, op: Binary, t: str, relu: str = "") -> Value:
    half = Type(16, signed=t == "s16x2")
    results = [op((a >> shift).to(half), (b >> shift).to(half)) for shift in (0, 16)]
    low, high = ((maximum(x, 0) if relu else x).to(U32) & 0xFFFF for x in results)
    return low | high << 16


@instruction("mad.{op}.{t}", "t = t t t", op=PRODUCTS, t=INTEGERS)
def multiply_add(a: Value, b: Value, c: Value, *, op: Binary) -> Value:
    return op(a, b) + c


@instruction("mul.wide.{t}", "wide = t t", t=NARROW)
def wide_product(a: Value, b: Value) -> Value:
    wide = Type(2 * a.type.bits, a.type.signed)
    return a.to(wide) * b.to(wide)


@instruction("mad.wide.{t}", "wide = t t wide", t=NARROW)
def wide_multiply_add(a: Value, b: Value, c: Value) -> Value:
    return wide_product(a, b) + c


@instruction("mul24.{shift}.{t}", "t = t t", shift={"lo": 0, "hi": 16}, t=WORDS)
def product_24(a: Value, b: Value, *, shift: int) -> Value:
    narrow = Type(24, a.type.signed)
    return ((a.to(narrow).to(I64) * b.to(narrow).to(I64)) >> shift).to(a.type)


@instruction("mad24.{shift}.{t}", "t = t t t", shift={"lo": 0, "hi": 16}, t=WORDS)
def multiply_add_24(a: Value, b: Value, c: Value, *, shift: int) -> Value:
    return product_24(a, b, shift=shift) + c


@instruction("mad.hi.sat.s32", "s32 = s32 s32 s32")
def saturating_multiply_add(a: Value, b: Value, c: Value) -> Value:
    return saturating(mul_high(a, b), c, op=add)


@instruction("mad24.hi.sat.s32", "s32 = s32 s32 s32")
def saturating_multiply_add_24(a: Value, b: Value, c: Value) -> Value:
    return saturating(product_24(a, b, shift=16), c, op=add)


@instruction("sad.{t}", "t = t t t", t=INTEGERS)
def absolute_difference(a: Value, b: Value, c: Value) -> Value:
    return nvidia.distance(a, b) + c


@instruction("dp4a.{a}.{b}", "u32 = a b u32", a=WORDS, b=WORDS)
def dot_4(a: Value, b: Value, c: Value) -> Value:
    return dot(a, b, c)


@instruction("dp2a.{first}.{a}.{b}", "u32 = a b u32", first={"lo": 0, "hi": 16}, a=WORDS, b=WORDS)
def dot_2(a: Value, b: Value, c: Value, *, first: int) -> Value:
    return nvidia.dot_halves(first, a, b, c)


@instruction("add.cc.{t}", "t cc = t t", t=CARRYING)
@instruction("addc.cc.{t}", "t cc = t t cc", t=CARRYING)
@instruction("addc.{t}", "t _ = t t cc", t=CARRYING)
def add_carrying(a: Value, b: Value, carry: Value | None = None) -> tuple[Value, Value]:
    return add_with_carry(a, b, constant(0, BOOL) if carry is None else carry)


@instruction("sub.cc.{t}", "t cc = t t", t=CARRYING)
@instruction("subc.cc.{t}", "t cc = t t cc", t=CARRYING)
@instruction("subc.{t}", "t _ = t t cc", t=CARRYING)
def subtract_borrowing(a: Value, b: Value, carry: Value | None = None) -> tuple[Value, Value]:
    """The manual says that the flag is the borrow. In the code from ptxas it is the opposite."""
    return add_with_carry(a, ~b, constant(1, BOOL) if carry is None else carry)


@instruction("mad.{op}.cc.{t}", "t cc = t t t", op=PRODUCTS, t=CARRYING)
@instruction("madc.{op}.cc.{t}", "t cc = t t t cc", op=PRODUCTS, t=CARRYING)
@instruction("madc.{op}.{t}", "t _ = t t t cc", op=PRODUCTS, t=CARRYING)
def multiply_add_carrying(
    a: Value, b: Value, c: Value, carry: Value | None = None, *, op: Binary
) -> tuple[Value, Value]:
    return add_carrying(op(a, b), c, carry)
