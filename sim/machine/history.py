"""Reads the history of accesses that the native loop keeps for a region."""

import ctypes
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.microcode.layout import SITE_MASK, SITE_SHIFT, Plane, Region
from bittrue.sim.microcode.microops import LANES

Words = NDArray[np.uint64]
Marks = tuple[int, NDArray[np.bool_]]  # a first cell, and a mark for each from there on
_IN_LINES = {Plane.WRITE: Plane.LINE_WRITE, Plane.READ: Plane.LINE_READ}


def view(address: int, count: int) -> Words:
    return np.frombuffer(memoryview((ctypes.c_uint64 * count).from_address(address)), np.uint64)


class History:
    def __init__(self, region: Words, planes: Words) -> None:
        """It takes the region's rows of a processor's tables."""
        self._region, self._planes = region.tolist(), planes.tolist()
        self.grain: int = self._region[Region.GRAIN]

    def events(self, plane: Plane) -> Words:
        """Those in the range that has one for each cell."""
        first, end = (self._region[field] >> self.grain for field in (Region.LOW, Region.END))
        if not self._planes[plane] or first >= end:
            return np.zeros(0, np.uint64)
        return view(self._planes[plane] + 8 * first, end - first)

    def touched(
        self, planes: Collection[Plane], grain: int, sites: NDArray[np.int64] | None = None
    ) -> Iterator[tuple[slice, NDArray[np.bool_]]]:
        """Gives ranges of cells of 2 ** grain bytes, and which have an event in these planes.

        With `sites`, only the events of those count. A store in a line counts as changing it all.
        """
        for plane in planes:
            events = self.events(plane)
            found = events != 0
            if sites is not None:
                found &= np.isin((events & SITE_MASK) >> SITE_SHIFT, sites)
            first = self._region[Region.LOW] >> self.grain << self.grain - grain
            parts = [(first, _finer(found, 1 << self.grain - grain))]
            if plane in _IN_LINES and self._planes[_IN_LINES[plane]]:
                parts.append(self._in_lines(self._planes[_IN_LINES[plane]], grain))
            for first, marks in parts:
                yield slice(first, first + len(marks)), marks

    def _in_lines(self, address: int, grain: int) -> Marks:
        fields = Region.READABLE, Region.LINE_STRIDE, Region.LINE_SIZE, Region.LINE_PHASE
        readable, stride, size, phase = (self._region[field] for field in fields)
        groups, columns = readable // (stride * LANES) + 2, stride // size
        found = view(address, groups * columns).reshape(groups, columns) != 0
        if not len(used := np.flatnonzero(found.any(axis=1))):
            return 0, np.zeros(0, np.bool_)
        rows = found[used[0] : used[-1] + 1].repeat(size >> grain, axis=1)
        first = int(used[0]) * stride * LANES - phase >> grain
        return first, rows.repeat(LANES, axis=0).ravel()[: (readable >> grain) - first]


def _finer(marks: NDArray[np.bool_], times: int) -> NDArray[np.bool_]:
    return marks.repeat(times) if times > 1 else marks
