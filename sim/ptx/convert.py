"""PTX conversions between integers."""

from itertools import product

from bittrue.sim.microcode.functions import saturate
from bittrue.sim.microcode.values import U32, Type, Value, constant
from bittrue.sim.ptx.table import INTEGERS, TYPES, instruction
from bittrue.sim.semantics import nvidia

ANY_INTEGER = f"u8 s8 {INTEGERS}"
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
    return nvidia.saturate_and_pack(d, a, b, constant(0, U32) if rest is None else rest)
