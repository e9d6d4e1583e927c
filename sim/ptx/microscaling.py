"""Blackwell's PTX on floats of four and six bits: conversions, and products with block scales."""

from collections.abc import Sequence
from itertools import product

from bittrue.sim.microcode.values import (
    BF16,
    E4M3,
    F16,
    F32,
    F64,
    U8,
    U32,
    Type,
    Value,
    constant,
    lane_id,
    read_lane,
    select,
)
from bittrue.sim.ptx.float_convert import FINITE
from bittrue.sim.ptx.floats import RELU
from bittrue.sim.ptx.matrix import ELEMENTS
from bittrue.sim.ptx.table import instruction
from bittrue.sim.semantics import floats, matrix, microfloats
from bittrue.sim.semantics.float_formats import widen
from bittrue.sim.semantics.matrix import Types
from bittrue.sim.semantics.microfloats import E2M1, E2M3, E3M2

_SMALL = {"e2m1": E2M1, "e2m3": E2M3, "e3m2": E3M2}
_PAIRS = {f"{name}x2": type for name, type in _SMALL.items()}
_HALVES = {"f16x2": F16, "bf16x2": BF16}
_FACTORS = {name: ELEMENTS[name] for name in ("e4m3", "e5m2")} | _SMALL
_DIRECTIONS = {"rz": False, "rp": True}


def _container(type: Type) -> int:
    return 4 if type == E2M1 else 8


@instruction("cvt.rn.satfinite.{relu}.{d}.f32", "d = f32 f32", relu=RELU, d=_PAIRS)
def narrow(high: Value, low: Value, *, relu: bool, d: Type) -> Value:
    a, b = (microfloats.encode(floats.relu(x) if relu else x, d).to(U32) for x in (high, low))
    return a << _container(d) | b


@instruction("cvt.rn.satfinite.{relu}.{d}.{t}", "d = t", relu=RELU, d=_PAIRS, t=_HALVES)
def narrow_halves(a: Value, *, relu: bool, d: Type, t: Type) -> Value:
    low, high = floats.unpack(a, t)
    return narrow(high, low, relu=relu, d=d)


@instruction("cvt.rn.{relu}.{d}.{t}", "d = t", relu=RELU, d=_HALVES, t=_PAIRS)
def widen_pair(a: Value, *, relu: bool, d: Type, t: Type) -> Value:
    halves = [floats.convert(microfloats.decode(a >> at, t), d) for at in (0, _container(t))]
    return floats.pack([floats.relu(half) if relu else half for half in halves])


@instruction("cvt.{up}.{finite}.ue8m0x2.f32", "b16 = f32 f32", up=_DIRECTIONS, finite=FINITE)
def to_scales(high: Value, low: Value, *, up: bool, finite: bool) -> Value:
    return floats.pack([microfloats.encode_scale(x, upward=up, finite=finite) for x in (low, high)])


@instruction("cvt.{up}.{finite}.ue8m0x2.bf16x2", "b16 = b32", up=_DIRECTIONS, finite=FINITE)
def halves_to_scales(a: Value, *, up: bool, finite: bool) -> Value:
    return to_scales((a & 0xFFFF_0000).view(F32), (a << 16).view(F32), up=up, finite=finite)


@instruction("cvt.rn.bf16x2.ue8m0x2", "b32 = b16")
def from_scales(a: Value) -> Value:
    scales = map(microfloats.decode_scale, floats.unpack(a, U8))
    return floats.pack([floats.convert(scale, BF16) for scale in scales])


def _in_bytes(words: Sequence[Value], type: Type) -> tuple[list[Value], Type]:
    """Return factors that have a byte each as fp8. An e2m1 lies in the middle of its byte."""
    if type.bits == 8:
        return list(words), type
    starts = range(2 * (type == E2M1), 32, 8)
    return [microfloats.as_e4m3([word >> at for at in starts], type) for word in words], E4M3


@instruction(
    "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.{c}.{a}.{b}.{c}",
    "f32*4 = b32*4 b32*2 f32*4",
    a=_FACTORS,
    b=_FACTORS,
    c="f32",
)
@instruction(
    "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.{c}.{a}.{b}.{c}",
    "b32*2 = b32*4 b32*2 b32*2",
    a=_FACTORS,
    b=_FACTORS,
    c="f16",
)
def multiply(*words: Value, a: Type, b: Type, c: Type) -> list[Value]:
    (left, a), (right, b) = _in_bytes(words[:4], a), _in_bytes(words[4:6], b)
    return matrix.mma(left, right, words[6:], Types(c, a, b, c))


def _scaled_sum(sums: Sequence[Sequence[Value]], rest: Sequence[Value], ue4m3: bool) -> list[Value]:
    """Add each block's sums to C. `rest` is C, then the scales and selectors of A and of B."""
    *c, a_scales, a_byte, a_thread, b_scales, b_byte, b_thread = rest
    lane, totals = lane_id(), [widen(each) for each in c]

    def scale(word: Value, owner: Value, byte: Value) -> Value:
        code = read_lane(word, owner).field(byte * 8, 8).to(U8)
        return widen((code & 0x7F).view(E4M3)) if ue4m3 else microfloats.decode_scale(code)

    for block, parts in enumerate(sums):
        owners = [(lane & ~3) + a_thread.to(U32) * 2 + n for n in (0, 1)]
        rows = [scale(a_scales, owner, a_byte + block) for owner in owners]
        owners = [((lane & 3) * 2 + n) * 4 + b_thread.to(U32) for n in (0, 1)]
        columns = [scale(b_scales, owner, b_byte + block) for owner in owners]
        for n, (row, column) in enumerate(product(rows, columns)):
            totals[n] += widen(parts[n].view(F32)) * row * column
    return [floats.convert(total.view(F64), F32) for total in totals]


_SCALED = "f32*4 = b32*4 b32*2 f32*4 b32 u16*2 b32 u16*2"
_START = "mma.sync.aligned.{shape}.row.col.kind::{kind}.block_scale.{{blocks}}.f32"


@instruction(
    _START.format(shape="m16n8k32", kind="mxf8f6f4") + ".{a}.{b}.f32.ue8m0",
    _SCALED,
    blocks="- scale_vec::1X",
    a=_FACTORS,
    b=_FACTORS,
)
def multiply_scaled(*words: Value, a: Type, b: Type) -> list[Value]:
    sums = multiply(*words[:6], *[constant(0, F32)] * 4, a=a, b=b, c=F32)
    return _scaled_sum([sums], words[6:], ue4m3=False)


def _nibbles_as_bytes(words: Sequence[Value]) -> list[Value]:
    """The order of the terms changes, but alike in A and B."""
    halves = (range(start, start + 16, 4) for start in (0, 16))
    return [microfloats.as_e4m3([w >> at for at in half], E2M1) for half in halves for w in words]


def multiply_nibbles(*words: Value, blocks: int, ue4m3: bool) -> list[Value]:
    """A block of 32 terms is a register of B's, and one of 16 is that in half of each quad."""
    sums, zeros, types = [], [constant(0, F32)] * 4, Types(F32, E4M3, E4M3, F32)
    for half in (0, 1):
        left = _nibbles_as_bytes(words[2 * half : 2 * half + 2])
        right = _nibbles_as_bytes([words[4 + half]])
        for part in range(blocks // 2):
            taken = lane_id().field(1, 1) * (blocks == 4) == part
            sums.append(matrix.mma([select(taken, each, 0) for each in left], right, zeros, types))
    return _scaled_sum(sums, words[6:], ue4m3)


_TWO, _FOUR = {"scale_vec::2X": 2}, {"scale_vec::4X": 4}
for _kind, _blocks, _scales in (
    ("mxf4", {"-": 2} | _TWO, {"ue8m0": False}),
    ("mxf4nvf4", _TWO | _FOUR, {"ue8m0": False}),
    ("mxf4nvf4", _FOUR, {"ue4m3": True}),
):
    _pattern = _START.format(shape="m16n8k64", kind=_kind) + ".e2m1.e2m1.f32.{ue4m3}"
    instruction(_pattern, _SCALED, blocks=_blocks, ue4m3=_scales)(multiply_nibbles)
