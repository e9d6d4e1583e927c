"""Track what each on-chip memory holds, and when the DMA may overwrite it."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np


class Slot(NamedTuple):
    start: int
    after_passes: int | None  # that must finish before it is loaded; None if it is already there


class Buffer:
    """Pieces are given to it in the order in which they run."""

    def __init__(self, words: int) -> None:
        self._busy_until = np.zeros(words, np.int32)  # the count of finished passes that frees each
        self._contents = np.zeros(words, np.int32)  # the number of the load that filled each
        self._loads: dict[Hashable, tuple[int, int]] = {}  # its number and its start, by key
        self._count = self._next = 0

    def place(self, key: Hashable, size: int, piece: int, window: range | None = None) -> Slot:
        """Find room in `window` for `size` words, unless the same words are still there."""
        if key in self._loads:
            number, start = self._loads[key]
            if (self._contents[start : start + size] == number).all():
                self._busy_until[start : start + size] = piece + 1
                return Slot(start, None)
        window = range(len(self._contents)) if window is None else window
        # Large pieces take the two ends in turn, and small ones follow each other.
        ends = window.start, window.stop - size
        starts = (*ends, self._next) if 3 * size > len(window) else (self._next, *ends)
        start = min(
            (each for each in starts if ends[0] <= each <= ends[1]),
            key=lambda each: self._busy_until[each : each + size].max(),
        )
        slot = Slot(start, int(self._busy_until[start : start + size].max()))
        self._count, self._next = self._count + 1, start + size
        self._loads[key] = self._count, start
        self._contents[start : start + size] = self._count
        self._busy_until[start : start + size] = piece + 1
        return slot

    def use(self, start: int, size: int, piece: int) -> None:
        """Note that a piece reads or writes a tensor that lives here."""
        self._contents[start : start + size] = 0
        self._busy_until[start : start + size] = piece + 1
