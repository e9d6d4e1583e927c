"""The integer air.* and llvm.* intrinsics.

The llvm.* ones follow LLVM's Language Reference. Apple documents no air.* names: these are the
ones its compiler emits for the Metal functions that they resemble, and none has been compared with
an Apple GPU.
"""

from collections.abc import Callable

from bittrue.sim.air import simd
from bittrue.sim.air.instructions import BINARY, Operation
from bittrue.sim.microcode.functions import (
    clamp,
    leading_zeros,
    maximum,
    minimum,
    mul_high,
    popcount,
    reverse_bits,
)
from bittrue.sim.microcode.values import U8, U64, Value, select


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
    return high << count | low >> (high.type.bits - count)


def funnel_right(high: Value, low: Value, count: Value) -> Value:
    count = count.to(U64) % high.type.bits
    return low >> count | high << (high.type.bits - count)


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
    "min3": lambda a, b, c: minimum(minimum(a, b), c),
    "max3": lambda a, b, c: maximum(maximum(a, b), c),
    "median3": lambda a, b, c: maximum(minimum(a, b), minimum(maximum(a, b), c)),
    **simd.ANY_TYPE,
    **simd.INTEGER_ONLY,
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
    "air.rotate": Operation(lambda a, count: funnel_left(a, a, count)),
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

# Spelled NAME.VECTOR, and applied across its elements.
REDUCTIONS = {
    "air.all": BINARY["and"],
    "air.any": BINARY["or"],
    **{f"llvm.vector.reduce.{name}": BINARY[name] for name in ("add", "mul", "and", "or", "xor")},
    **{
        f"llvm.vector.reduce.{n}": OVERLOADED[f"llvm.{n}"] for n in ("smin", "smax", "umin", "umax")
    },
}
