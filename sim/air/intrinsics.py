"""The integer air.* and llvm.* intrinsics.

The llvm.* ones follow LLVM's Language Reference. Apple documents no air.* names: these are the
ones its compiler emits for the Metal functions that they resemble, and none has been compared with
an Apple GPU.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from inspect import signature

from bittrue.sim.air.instructions import Operation, cast
from bittrue.sim.functions import (
    clamp,
    leading_zeros,
    maximum,
    minimum,
    mul_high,
    popcount,
    reverse_bits,
)
from bittrue.sim.program import TRAP, Definition
from bittrue.sim.values import BOOL, U8, U64, Type, Value, select


def _limit(negative: Value, like: Value) -> Value:
    return select(negative, like.like(like.type.min), like.type.max)


def add_sat(a: Value, b: Value) -> Value:
    total = a + b
    return select((total < a) ^ (b < 0), _limit(b < 0, a), total)


def sub_sat(a: Value, b: Value) -> Value:
    difference = a - b
    return select((difference > a) ^ (b < 0), _limit(b > 0, a), difference)


def mad_sat(a: Value, b: Value, c: Value) -> Value:
    low = a * b + c
    carry = low.to(a.type.unsigned) < c.to(a.type.unsigned)
    high = mul_high(a, b) + carry.to(a.type) - (c < 0).to(a.type)
    fits = high == -(low < 0).to(a.type)
    return select(fits, low, _limit(high < 0, a))


def trailing_zeros(a: Value) -> Value:
    return leading_zeros(reverse_bits(a))


def swap_bytes(a: Value) -> Value:
    swapped = a.to(U8).to(a.type)
    for position in range(8, a.type.bits, 8):
        swapped = swapped << 8 | a.field(position, 8)
    return swapped


def funnel_left(high: Value, low: Value, count: Value) -> Value:
    count = count.to(U64) % high.type.bits
    return high << count | low >> high.type.bits - count


def funnel_right(high: Value, low: Value, count: Value) -> Value:
    count = count.to(U64) % high.type.bits
    return low >> count | high << high.type.bits - count


# Spelled air.NAME.s.TYPE and air.NAME.u.TYPE.
_EITHER_SIGN: dict[str, Callable[..., Value]] = {
    "abs": abs,
    "abs_diff": lambda a, b: maximum(a, b) - minimum(a, b),
    "min": minimum,
    "max": maximum,
    "clamp": clamp,
    "mul_hi": mul_high,
    "mad_hi": lambda a, b, c: mul_high(a, b) + c,
    "add_sat": add_sat,
    "sub_sat": sub_sat,
    "mad_sat": mad_sat,
    "hadd": lambda a, b: (a & b) + ((a ^ b) >> 1),
    "rhadd": lambda a, b: (a | b) - ((a ^ b) >> 1),
}

# Spelled NAME.TYPE. Every operand has that type, except a `flag`: an i1 that lets the result be
# poison for one value of the operand.
OVERLOADED = {
    **{f"air.{name}.s": Operation(function, True) for name, function in _EITHER_SIGN.items()},
    **{f"air.{name}.u": Operation(function) for name, function in _EITHER_SIGN.items()},
    "air.clz": Operation(lambda a, flag: leading_zeros(a)),
    "air.ctz": Operation(lambda a, flag: trailing_zeros(a)),
    "air.popcount": Operation(popcount),
    "air.reverse_bits": Operation(reverse_bits),
    "llvm.abs": Operation(lambda a, flag: abs(a), signed=True),
    "llvm.smin": Operation(minimum, signed=True),
    "llvm.smax": Operation(maximum, signed=True),
    "llvm.umin": Operation(minimum),
    "llvm.umax": Operation(maximum),
    "llvm.sadd.sat": Operation(add_sat, signed=True),
    "llvm.ssub.sat": Operation(sub_sat, signed=True),
    "llvm.uadd.sat": Operation(add_sat),
    "llvm.usub.sat": Operation(sub_sat),
    "llvm.ctlz": Operation(lambda a, flag: leading_zeros(a)),
    "llvm.cttz": Operation(lambda a, flag: trailing_zeros(a)),
    "llvm.ctpop": Operation(popcount),
    "llvm.bitreverse": Operation(reverse_bits),
    "llvm.bswap": Operation(swap_bytes),
    "llvm.fshl": Operation(funnel_left),
    "llvm.fshr": Operation(funnel_right),
}

FIXED = {
    "llvm.assume": Definition(lambda condition: None, src=(BOOL,)),
    "llvm.trap": TRAP,
}


@lru_cache(maxsize=4096)
def intrinsic(name: str) -> Definition | None:
    """The definition, whose types are also the signature that a call must have."""
    if found := re.fullmatch(r"air\.convert\.[su]\.i(8|16|32|64)\.([su])\.i(1|8|16|32|64)", name):
        return cast(Type(int(found[3]), signed=found[2] == "s"), int(found[1]))
    stem, _, suffix = name.rpartition(".")
    if stem not in OVERLOADED:
        return FIXED.get(name)
    if suffix not in [f"i{bits}" for bits in _widths(stem)]:
        return None
    function, signed = OVERLOADED[stem]
    type = Type(int(suffix[1:]), signed)
    sources = tuple(BOOL if name == "flag" else type for name in signature(function).parameters)
    return Definition(function, src=sources, dst=(type,))


def _widths(stem: str) -> tuple[int, ...]:
    if stem.startswith("air."):
        return (8, 16, 32, 64)
    return (16, 32, 48, 64) if stem == "llvm.bswap" else tuple(range(1, 65))
