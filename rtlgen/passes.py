"""A pass: one loop nest, where its bytes come from and go to, and the cycles that it takes."""

from dataclasses import dataclass

import numpy as np

from bittrue.rtlgen.nest import BATCH, GROUP, PIXEL, ROW, TILE, Nest, ceil_div
from bittrue.rtlgen.split import Split

# Cycles that the RTL's pipelines take. The tests hold `Pass.cycles` to the simulation.
_START = 6  # from fetching a descriptor to the first step, when nothing is awaited
_ROW_GAP = 3  # from a row's last step until the loader has said whether the next can start
_STORED = 26  # from a tile's last step, past its first beat, to the next fetch
_SENT = 3  # more than that, through the output queue


@dataclass(frozen=True)
class Pass:
    nest: Nest
    split: Split
    source: int
    destination: int | None  # None is the output stream
    load_address: int = 0
    load_bytes: int = 0

    @property
    def overlaps_load(self) -> bool:
        """Whether rows start as their input arrives. Stored results need the loader's port."""
        return (
            self.load_bytes > 0 and self.destination is None and self.nest.loops[BATCH].turns == 1
        )

    @property
    def lead_bytes(self) -> int:
        """What must be loaded before the first row starts."""
        if not self.overlaps_load:
            return self.load_bytes
        reach = self.source - self.load_address + self.nest.furthest("address", ROW)
        return min(max(reach + self.split.banks, 0), self.load_bytes)

    @property
    def row_bytes(self) -> int:
        return min(self.nest.loops[ROW].address, self.load_bytes) if self.overlaps_load else 0

    @property
    def tile_gap(self) -> int:
        return max(self._beats(self.nest.tile_lanes) - self.nest.steps, 0)

    @property
    def row_gap(self) -> int:
        return max(self.tile_gap, _ROW_GAP if self.overlaps_load else 0)

    @property
    def cycles(self) -> int:
        """Given an input stream that never waits and an output stream that never stalls."""
        nest = self.nest
        period = nest.steps + self.tile_gap
        row_period = nest.turns(TILE, ROW) * period + self.row_gap - self.tile_gap
        rows = np.arange(nest.turns(ROW, BATCH + 1))
        awaited = np.minimum(self.lead_bytes + rows * self.row_bytes, self.load_bytes)
        ready = awaited - rows * row_period
        starts = np.maximum.accumulate(ready) + rows * row_period
        tail = _START + nest.steps + _STORED + self.split.in_lanes.bit_length() - 1
        if self.destination is not None:
            last_tile = starts[-1] + (nest.turns(TILE, ROW) - 1) * period
            return int(last_tile + tail + self._beats(nest.last_tile_lanes) - 1)

        # The stream sends a byte a cycle, so it ends with the tile that leaves it furthest behind.
        pixel_bytes = nest.group_outputs * nest.loops[GROUP].turns
        behind = sum(
            (nest.loops[level].turns - 1) * max(nest.turns(TILE, level) * period - sent, 0)
            for level, sent in (
                (TILE, nest.lanes),
                (GROUP, nest.group_outputs),
                (PIXEL, pixel_bytes),
            )
        )
        unsent = (len(rows) - rows) * pixel_bytes * nest.loops[PIXEL].turns
        return max(int((starts + unsent).max()) + behind + tail + _SENT - 1, self.load_bytes + 5)

    def _beats(self, lanes: int) -> int:
        return ceil_div(lanes, self.split.requantisers)
