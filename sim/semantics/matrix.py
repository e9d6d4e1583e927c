"""Matrices spread over the lanes of a wave: products, loads, stores and transposition.

In NVIDIA's fragments a register holds part of a tile of 8 rows: lanes 4r to 4r + 3 hold row r (of
B, column r). Registers run down the tiles first, then along the dimension that is summed.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import product
from typing import NamedTuple

from bittrue.sim.microcode.functions import maximum, popcount, saturate
from bittrue.sim.microcode.microops import ALL_LANES
from bittrue.sim.microcode.values import (
    F16,
    F32,
    F64,
    I32,
    I64,
    TF32,
    U32,
    Type,
    Value,
    constant,
    lane_id,
    meet,
    read_lane,
    report,
    select,
)
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.float_formats import exponent_field, integral, power_of_two, widen
from bittrue.sim.semantics.floats import Mode, Rounding, pack, unpack
from bittrue.sim.semantics.sync import order_lanes

_KEPT_BITS = 25  # below the largest exponent, in each term of a tensor core's sum
_NO_EXPONENT = -400  # a zero's, which never is the largest


class Types(NamedTuple):
    d: Type
    a: Type
    b: Type
    c: Type


class _Term(NamedTuple):
    value: Value  # an F64
    exponent: Value


def dot(
    row: Sequence[Value],
    column: Sequence[Value],
    total: Value,
    *,
    saturating: bool = False,
    rounding: Rounding = Rounding.NEAREST,
) -> Value:
    """Adds the products to `total`, in its type. Floats are fused one product at a time."""
    type = total.type
    if saturating:
        return saturate(dot(row, column, total.to(I64)), type)
    for x, y in zip(row, column, strict=True):
        if type.floating:
            factors = (v if v.type == type else floats.convert(v, type) for v in (x, y))
            total = floats.fma(next(factors), next(factors), total, Mode(rounding))
        else:
            total += x.to(type) * y.to(type)
    return total


def _term(a: Value) -> _Term:
    exponent = maximum(exponent_field(a).to(I32), 1) - a.type.bias
    return _Term(widen(a), select(floats.is_zero(a), _NO_EXPONENT, exponent))


def _tensor_dot(row: Sequence[_Term], column: Sequence[_Term], total: Value, type: Type) -> Value:
    """As an H100 sums: unnormalised products are cut below the largest exponent, then added."""
    pairs = zip(row, column, strict=True)
    terms = [_term(total), *(_Term(x.value * y.value, x.exponent + y.exponent) for x, y in pairs)]
    scale = power_of_two(_KEPT_BITS - reduce(maximum, (term.exponent for term in terms)))
    exact = sum((integral(term.value * scale, Rounding.ZERO) for term in terms), constant(0, F64))
    # The sum is cut too, yet it overflows to infinity.
    nearest, cut = (
        floats.convert(exact / scale, type, Mode(rounding))
        for rounding in (Rounding.NEAREST, Rounding.ZERO)
    )
    result = nearest if type == F16 else select(abs(exact / scale) >= 2.0**128, nearest, cut)
    return floats.with_nan(result, floats.Nan.CANONICAL)


def _elements(word: Value, type: Type) -> list[Value]:
    if type == TF32:
        return [(word.view(U32) >> (32 - TF32.bits)).view(TF32)]
    return unpack(word, type)


def _line(words: Sequence[Value], type: Type, number: Value) -> list[Value]:
    """Row `number` of the tiles that these registers hold, side by side."""
    lanes = [number * 4 + n for n in range(4)]
    return [x for word in words for lane in lanes for x in _elements(read_lane(word, lane), type)]


def _terms(words: Sequence[Value], type: Type, numbers: Sequence[Value]) -> list[list[_Term]]:
    """Like `_line` for several rows, with each element taken apart before it changes lanes."""
    own = [[_term(x) for x in _elements(word, type)] for word in words]
    return [
        [
            _Term(read_lane(term.value, lane), read_lane(term.exponent, lane))
            for lane in [number * 4 + n for n in range(4)]
            for terms in own
            for term in terms
        ]
        for number in numbers
    ]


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
    lane, tiles = lane_id(), len(a) // len(b)
    row, columns = lane >> 2, [(lane & 3) * 2 + n for n in range(2)]
    totals = iter([x for word in c for x in unpack(word, types.c)])
    if types.d in (F16, F32):
        left = [_terms(a[tile::tiles], types.a, [row])[0] for tile in range(tiles)]
        right = _terms(b, types.b, columns)
        d = [_tensor_dot(x, y, next(totals), types.d) for x in left for y in right]
    else:
        rows = [_line(a[tile::tiles], types.a, row) for tile in range(tiles)]
        lines = [_line(b, types.b, column) for column in columns]
        d = [
            dot(x, y, next(totals), saturating=saturating, rounding=rounding)
            for x in rows
            for y in lines
        ]
    step = 2 if types.d == F16 else 1
    return [pack(d[n : n + step]) for n in range(0, len(d), step)]


def count_bits(
    a: Sequence[Value], b: Sequence[Value], c: Sequence[Value], op: Callable[[Value, Value], Value]
) -> list[Value]:
    """Like `mma` on single bits, with `op` in place of the product."""
    meet(constant(ALL_LANES, U32))
    lane, tiles = lane_id(), len(a) // len(b)
    rows = [_line(a[tile::tiles], U32, lane >> 2) for tile in range(tiles)]
    columns = [_line(b, U32, (lane & 3) * 2 + n) for n in range(2)]
    pairs = zip(product(rows, columns), c, strict=True)
    return [sum(map(popcount, map(op, x, y)), total.view(U32)) for (x, y), total in pairs]


def transpose(word: Value) -> Value:
    """An 8 by 8 tile of 16-bit elements."""
    meet(constant(ALL_LANES, U32))
    lane = lane_id()
    source, position = (lane & 3) * 8 + (lane >> 3), (lane & 4) * 4
    low, high = (read_lane(word.view(U32), source + n).field(position, 16) for n in (0, 4))
    return low | high << 16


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
