"""Find the bytes that a loop nest reads, and pack them into a buffer without the gaps between.

A footprint is a box of up to three dimensions. The channels of one tile in a band of an image, for
example, are a run of bytes, repeated at the pitch of a pixel.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import NamedTuple

from bittrue.rtlgen.external.abi import Command


class Reads(NamedTuple):
    """`size` bytes at each address that some loops reach."""

    first: int
    loops: tuple[tuple[int, int], ...]  # turns and stride
    size: int = 1


class Dimension(NamedTuple):
    length: int
    pitch: int
    least_stride: int  # of the loops that move along it


@dataclass(frozen=True)
class Footprint:
    lowest: int  # the address of its first byte, which padding can put outside the tensor
    dimensions: tuple[Dimension, ...]  # innermost first; the first has a pitch of 1
    tensor_bytes: int

    @property
    def size(self) -> int:
        """In the buffer. It is the same wherever in the tensor the footprint lies."""
        size = math.prod(each.length for each in self.dimensions)
        return min(size, self.tensor_bytes) if len(self.dimensions) == 1 else size

    def stride(self, stride: int) -> int:
        """Return a loop's stride in the buffer, given its stride in the tensor."""
        packed, inner = stride, 1
        for below, each in pairwise(self.dimensions):
            inner *= below.length
            if abs(stride) >= each.least_stride:
                packed = stride // each.pitch * inner
        return packed

    def first(self, reads: Reads) -> int:
        """Return where the first of `reads` is in the buffer."""
        rewound = sum((turns - 1) * self.stride(-step) for turns, step in reads.loops if step < 0)
        return rewound - self._clipped

    def transfers(self) -> Iterator[Command]:
        """Load the bytes inside the tensor. Addresses count from its start and the buffer's."""
        run, rows, planes = (*self.dimensions, *[Dimension(1, self.tensor_bytes, 0)] * 2)[:3]
        for plane in range(planes.length):
            start = self.lowest + plane * planes.pitch
            target = plane * rows.length * run.length - self._clipped
            # Rows from `low` up to `high` are whole. The one before and the one after may be cut.
            low = min(max(-(start // rows.pitch), 0), rows.length)
            high = (self.tensor_bytes - run.length - start) // rows.pitch + 1
            high = max(min(high, rows.length), low)
            for row, count in ((low - 1, 1), (low, high - low), (high, 1)):
                at = start + row * rows.pitch
                first, end = max(at, 0), min(at + run.length, self.tensor_bytes)
                if 0 <= row < rows.length and count and first < end:
                    place = target + row * run.length + first - at
                    yield Command(first, end - first, count, rows.pitch * (count > 1), place)

    @property
    def _clipped(self) -> int:
        """The bytes before the tensor's start that take no room in the buffer."""
        return max(-self.lowest, 0) if len(self.dimensions) == 1 else 0


def footprints(reads: Reads, tensor_bytes: int, most_gaps: int = 2) -> Iterator[Footprint]:
    """Yield each box that covers `reads`, starting with the one that has no gaps."""
    loops = sorted((abs(stride), turns) for turns, stride in reads.loops if turns > 1 and stride)
    lowest = reads.first + sum((turns - 1) * stride for turns, stride in reads.loops if stride < 0)
    gaps = [n for n, (stride, _) in enumerate(loops) if stride > _span(loops[:n]) + reads.size]
    for count in range(most_gaps + 1):
        for cuts in combinations(gaps, count):
            inner, *outer = (loops[a:b] for a, b in pairwise((0, *cuts, len(loops))))
            dimensions = [Dimension(_span(inner) + reads.size, 1, 0), *map(_dimension, outer)]
            if all(b.pitch > (a.length - 1) * a.pitch + 1 for a, b in pairwise(dimensions)):
                yield Footprint(lowest, tuple(dimensions), tensor_bytes)


def _span(loops: Sequence[tuple[int, int]]) -> int:
    return sum(stride * (turns - 1) for stride, turns in loops)


def _dimension(loops: Sequence[tuple[int, int]]) -> Dimension:
    pitch = math.gcd(*(stride for stride, _ in loops))
    return Dimension(_span(loops) // pitch + 1, pitch, loops[0][0])
