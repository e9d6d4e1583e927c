"""Matrices spread over the lanes of a wave: products, loads, stores and transposition.

In NVIDIA's fragments a register holds part of a tile of 8 rows: lanes 4r to 4r + 3 hold row r (of
B, column r). Registers run down the tiles first, then along the dimension that is summed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

from bittrue.sim.microcode import functions
from bittrue.sim.microcode.functions import join, popcount, saturate
from bittrue.sim.microcode.microops import ALL_LANES, Op
from bittrue.sim.microcode.trace import current
from bittrue.sim.microcode.values import (
    F16,
    F32,
    F64,
    I64,
    TF32,
    U32,
    U64,
    Type,
    Value,
    apply,
    constant,
    lane_id,
    meet,
    micro_op,
    read_lane,
    report,
)
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.floats import Mode, Rounding, pack, unpack
from bittrue.sim.semantics.sync import order_lanes

_TF32_BITS = 0xFFFF_E000_FFFF_E000


class Types(NamedTuple):
    d: Type
    a: Type
    b: Type
    c: Type


def dot(
    row: Sequence[Value],
    column: Sequence[Value],
    total: Value,
    *,
    rounding: Rounding = Rounding.NEAREST,
) -> Value:
    """Add the products of floats to `total`, in its type, with one fused operation for each."""
    type = total.type
    for x, y in zip(row, column, strict=True):
        factors = (v if v.type == type else floats.convert(v, type) for v in (x, y))
        total = floats.fma(next(factors), next(factors), total, Mode(rounding))
    return total


def dot_packed(
    row: Sequence[Value], column: Sequence[Value], total: Value, types: Types, *, saturating: bool
) -> Value:
    """Add the products of the integers that are packed in these words to `total`."""
    if saturating:
        return saturate(dot_packed(row, column, total.to(I64), types, saturating=False), total.type)
    left, right = (Type(32, type.signed) for type in (types.a, types.b))
    for x, y in zip(row, column, strict=True):
        total = functions.dot(x.view(left), y.view(right), total, types.a.bits)
    return total


def _tile_product(
    a: Sequence[Value], b: Sequence[Value], c: Sequence[Value], types: Types
) -> list[Value]:
    """Return a lane's two elements of A * B + C, for an 8 by 8 tile of floats.

    `machine/native/tensor.py` defines the sum. It takes the registers of each operand in one row.
    """

    def in_one_row(words: Sequence[Value], type: Type) -> Value:
        low, high, *_ = (*(word.view(U32) for word in words), constant(0, U32))
        if type == TF32:  # the other bits of a register are ignored, even if they are undefined
            return join(low, high) & _TF32_BITS
        return join(low, high)

    totals = [floats.bits(each).to(U32) for each in c]
    sources = in_one_row(a, types.a), in_one_row(b, types.b), join(*totals)
    formats = (F32 if type == TF32 else type for type in (types.a, types.b, types.c))
    described = [*(byte for type in formats for byte in (type.bits, type.fraction)), types.d != F32]
    product = micro_op(Op.TILE_PRODUCT, U64, *sources)
    product = product._replace(align=int.from_bytes(described, "little"))
    sums = unpack(Value(current().compute(product), U64), F32)
    if types.d == F32:
        return sums
    return [floats.with_nan(floats.convert(x, types.d), floats.Nan.CANONICAL) for x in sums]


def _line(words: Sequence[Value], number: Value) -> list[Value]:
    """Return the words of row `number` of the tiles that these registers hold, side by side."""
    lanes = [number * 4 + n for n in range(4)]
    return [read_lane(word, lane) for word in words for lane in lanes]


def mma(
    a: Sequence[Value],
    b: Sequence[Value],
    c: Sequence[Value],
    types: Types,
    *,
    saturating: bool = False,
    rounding: Rounding = Rounding.NEAREST,
) -> list[Value]:
    """The registers of A * B + C, for 8 columns and any multiple of 8 rows."""
    meet(constant(ALL_LANES, U32))
    tiles = len(a) // len(b)
    totals = iter([x for word in c for x in unpack(word, types.c)])
    if types.d in (F16, F32):
        pairs = ([next(totals), next(totals)] for _ in range(tiles))
        d = [x for n, own in enumerate(pairs) for x in _tile_product(a[n::tiles], b, own, types)]
    else:
        lane = lane_id()
        rows = [_line(a[tile::tiles], lane >> 2) for tile in range(tiles)]
        columns = [_line(b, (lane & 3) * 2 + n) for n in range(2)]
        if types.d == F64:
            d = [dot(x, y, next(totals), rounding=rounding) for x in rows for y in columns]
        else:
            d = [
                dot_packed(x, y, next(totals), types, saturating=saturating)
                for x in rows
                for y in columns
            ]
    step = 2 if types.d == F16 else 1
    return [pack(d[n : n + step]) for n in range(0, len(d), step)]


def count_bits(
    a: Sequence[Value], b: Sequence[Value], c: Sequence[Value], op: Callable[[Value, Value], Value]
) -> list[Value]:
    """Like `mma` on single bits, with `op` in place of the product."""
    meet(constant(ALL_LANES, U32))
    lane, tiles = lane_id(), len(a) // len(b)
    rows = [_line(a[tile::tiles], lane >> 2) for tile in range(tiles)]
    columns = [_line(b, (lane & 3) * 2 + n) for n in range(2)]
    pairs = zip(product(rows, columns), c, strict=True)
    return [sum(map(popcount, map(op, x, y)), total.view(U32)) for (x, y), total in pairs]


def transpose(word: Value) -> Value:
    """An 8 by 8 tile of 16-bit elements."""
    meet(constant(ALL_LANES, U32))
    return apply(Op.TRANSPOSE, U32, word.view(U32))


def _addresses(address: Value, count: int) -> list[Value]:
    """Where this lane's word of each tile is, given that lane 8t + r points to row r of tile t."""
    meet(constant(ALL_LANES, U32))
    lane = lane_id()
    misaligned = (lane < 8 * count) & (address & 15 != 0)
    report(misaligned, "points to a matrix row that is not aligned to 16 bytes")
    offset = ((lane & 3) * 4).to(address.type)
    return [read_lane(address, (lane >> 2) + 8 * tile) + offset for tile in range(count)]


@contextmanager
def as_one_wave() -> Iterator[None]:
    """The wave moves a matrix as a whole, so no access of it belongs to one lane."""
    order_lanes()
    yield
    order_lanes()


def load_matrices(
    address: Value, count: int, transposed: bool, load: Callable[[Value, Type, int, int], Value]
) -> list[Value]:
    places = _addresses(address, count)
    with as_one_wave():
        words = [load(place, U32, 0, 4) for place in places]
    return [transpose(word) for word in words] if transposed else words


def store_matrices(
    address: Value,
    words: Sequence[Value],
    transposed: bool,
    store: Callable[[Value, Value, int, int], None],
) -> None:
    places = _addresses(address, len(words))
    words = [transpose(word) for word in words] if transposed else words
    with as_one_wave():
        for place, word in zip(places, words, strict=True):
            store(place, word, 0, 4)
