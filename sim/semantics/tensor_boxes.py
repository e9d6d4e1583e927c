"""Where each 8 bytes of a tensor copy lie: in the tensor, and in the box in shared memory."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bittrue.isa import tensor_map as fields
from bittrue.isa.tensor_map import ELEMENT_BYTES, MAP_ALIGN, Field
from bittrue.sim.microcode.functions import clamp
from bittrue.sim.microcode.memory import MAX_SHARED
from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.values import I32, I64, U64, Value, constant, report, select
from bittrue.sim.semantics.asynchronous import flagged_load

UNIT = 8  # bytes
_SIZES = sum(size << 4 * code for code, size in enumerate(ELEMENT_BYTES.values()))
_NANS = 0x7FF7_7FF7_7FF7_7FF7  # in every float type. A card's payload is not published
_KNOWN_WORDS = 8


class Place(NamedTuple):
    in_memory: Value  # a generic address
    in_shared: Value
    inside: Value  # how many of the bytes, from the first, are in the tensor


def swizzled(address: Value, span: Value) -> Value:
    """Permute the 16-byte chunks of each span by the number of their 128-byte line."""
    return address ^ address >> 3 & span - 16


class Box:
    """One copy, within `each_lane`. With `by_rows`, the coordinates are a column and four rows."""

    def __init__(
        self,
        broadcast: Callable[[Value], Value],
        map: Value,
        coordinates: Sequence[Value],
        shared: Value,
        *,
        by_rows: bool,
    ) -> None:
        self._words = [
            broadcast(flagged_load(map + 8 * n, U64, Flag.MAP_PROXY, 8 if n else MAP_ALIGN))
            for n in range(_KNOWN_WORDS)
        ]
        self._shared, self._by_rows = broadcast(shared), by_rows
        self._starts = [broadcast(each).view(I32).to(I64).view(U64) for each in coordinates]
        rank = 2 if by_rows else len(coordinates)
        self.element = self._field(fields.ELEMENT)
        self._element_bytes = constant(_SIZES, U64).field(self.element * 4, 4)
        self.fill = self._field(fields.NAN_FILL) * _NANS
        self._span = 16 << self._field(fields.SWIZZLE)
        self._sizes = [self._field(fields.SIZE.of(n)) + 1 for n in range(rank)]
        self._steps = [self._field(fields.ELEMENT_STRIDE.of(n)) + 1 for n in range(1, rank)]
        self._strides = [
            (self._field(fields.STRIDE_HIGH.of(n)) << 32 | self._field(fields.STRIDE_LOW.of(n)))
            * 16
            for n in range(rank - 1)
        ]
        self._row_bytes = (self._field(fields.BOX) + 1) * self._element_bytes
        self._counts = [
            self._field(fields.BOX.of(n)) // step + 1 for n, step in enumerate(self._steps, 1)
        ]
        if by_rows:
            report(self._counts[0] != 1, "needs a tensor map whose box has one row")
            self._counts = [constant(4, U64)]
        self.bytes = self._row_bytes
        for count in self._counts:
            self.bytes *= count
        self._check(rank)

    def _field(self, field: Field) -> Value:
        return self._words[field.position // 64].field(field.position % 64, field.width)

    def _check(self, rank: int) -> None:
        found = self._field(fields.RANK) + 1
        report(found != rank, lambda n: f"gives {rank} coordinates to a map of rank {n}", found)
        for unknown, what in (
            (self._field(fields.INTERLEAVE), "an interleaved layout"),
            (self._field(fields.TF32), "the type tf32"),
            (self._element_bytes == 0, "a type of less than a byte"),
            (
                self._field(fields.ATOMICITY) | self._field(fields.ODD_SWIZZLE),
                "a swizzle of 96 bytes, or in pieces of over 16",
            ),
        ):
            report(unknown != 0, f"has a tensor map with {what}, which is unsupported")
        too_wide = (self._span > 16) & (self._row_bytes > self._span)
        for wrong, what in (
            (self._row_bytes & 15, "has a box whose rows are not a multiple of 16 bytes"),
            (too_wide, "has a box whose rows are longer than its swizzle"),
            (self.bytes > MAX_SHARED, "has a box that is larger than shared memory"),
            (self._words[0] & 15, "has a tensor whose address is not aligned to 16 bytes"),
            (self._shared & 127, "has a box in shared memory that is not aligned to 128 bytes"),
            (
                self._starts[0] * self._element_bytes & 15,
                "starts at a column that is not aligned to 16 bytes",
            ),
        ):
            report(wrong != 0, what)

    def check_store(self) -> None:
        for start in self._starts:
            report(start.view(I64) < 0, "stores at a negative coordinate")

    def place(self, offset: Value) -> Place:
        """Find the bytes at this offset into the box, taken without padding or swizzle."""
        row = offset // self._row_bytes
        within = offset - row * self._row_bytes
        pitch = select(self._span > 16, self._span, self._row_bytes)
        in_shared = swizzled(self._shared + row * pitch + within, self._span)
        column = self._starts[0] * self._element_bytes + within
        left = (self._sizes[0] * self._element_bytes - column).view(I64)
        inside = select(column.view(I64) < 0, 0, clamp(left, 0, UNIT)).view(U64)
        address = self._words[0] + column
        for axis, count in enumerate(self._counts):
            index, row = row % count, row // count
            coordinate = self._starts[axis + 1] + index * self._steps[axis]
            for n in range(1, 4) if self._by_rows else ():
                coordinate = select(index == n, self._starts[n + 1], coordinate)
            inside = select(coordinate < self._sizes[axis + 1], inside, 0)
            address += coordinate * self._strides[axis]
        return Place(address, in_shared, inside)
