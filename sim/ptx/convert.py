"""PTX conversions, and the single-precision arithmetic that scales quantized values."""

from itertools import product
from operator import add, mul, sub

from bittrue.sim import floats
from bittrue.sim.floats import Rounding
from bittrue.sim.functions import saturate
from bittrue.sim.ptx.arithmetic import Binary
from bittrue.sim.ptx.table import INTEGERS, TYPES, instruction
from bittrue.sim.values import U32, Type, Value, select

ANY_INTEGER = f"u8 s8 {INTEGERS}"
TO_FLOAT = {"rn": Rounding.NEAREST, "rz": Rounding.ZERO, "rm": Rounding.DOWN, "rp": Rounding.UP}
TO_INTEGER = {f"{name}i": rounding for name, rounding in TO_FLOAT.items()}
PACKED = {f"{kind}{bits}": Type(bits, kind == "s") for kind in "us" for bits in (2, 4, 8)}


@instruction("cvt.{d}.{t}", "d = t", d=ANY_INTEGER, t=ANY_INTEGER)
def wrap(a: Value, *, d: Type) -> Value:
    return a.to(d)


def clamp(a: Value, *, d: Type) -> Value:
    return saturate(a, d)


for d, t in product(ANY_INTEGER.split(), repeat=2):
    if TYPES[t].min < TYPES[d].min or TYPES[t].max > TYPES[d].max:  # or else .sat is illegal
        instruction("cvt.sat.{d}.{t}", "d = t", d=d, t=t)(clamp)


@instruction("cvt.pack.sat.{d}.s32", "u32 = s32 s32", d="u16 s16")
@instruction("cvt.pack.sat.{d}.s32.b32", "u32 = s32 s32 b32", d=PACKED)
def pack(a: Value, b: Value, rest: Value | None = None, *, d: Type) -> Value:
    high, low = (saturate(value, d).to(d.unsigned).to(U32) for value in (a, b))
    both = high << d.bits | low
    return both if rest is None else rest << 2 * d.bits | both


@instruction("cvt.{rounding}.f32.{t}", "f32 = t", rounding=TO_FLOAT, t=ANY_INTEGER)
def to_float(a: Value, *, rounding: Rounding) -> Value:
    return floats.to_float(a, rounding)


@instruction("cvt.{rounding}.f32.f32", "f32 = f32", rounding=TO_INTEGER)
def to_integral(a: Value, *, rounding: Rounding) -> Value:
    return floats.round_to_integral(a, rounding)


@instruction(
    "cvt.{rounding}.{sat}.{d}.f32", "d = f32", rounding=TO_INTEGER, sat="- sat", d=ANY_INTEGER
)
def to_integer(a: Value, *, rounding: Rounding, d: Type) -> Value:
    result = floats.to_integer(floats.round_to_integral(a, rounding), d)
    return select(a != a, 1 << 63, result) if d.bits == 64 else result  # as an H100 treats NaN


@instruction("cvt.f32.f16", "f32 = f16")
def from_half(a: Value) -> Value:
    return floats.from_half(a)


@instruction("{op}.{rn}.f32", "f32 = f32 f32", op={"add": add, "sub": sub, "mul": mul}, rn="- rn")
def float_arithmetic(a: Value, b: Value, *, op: Binary) -> Value:
    return op(a, b)
