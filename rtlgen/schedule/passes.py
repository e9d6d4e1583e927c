"""A pass: a task with its loop nest and addresses, and the cycles that it takes."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from bittrue.rtlgen.schedule.nest import BATCH, GROUP, PIXEL, ROW, TILE, Nest, ceil_div
from bittrue.rtlgen.schedule.task import Task
from bittrue.rtlgen.split import Split

# Cycles that the RTL's pipelines take. The tests hold `Pass.cycles` to the simulation.
_START = 6  # from fetching a descriptor to the first step, when nothing is awaited
_ROW_GAP = 3  # from a row's last step until the loader has said whether the next can start
_STORED = 25  # from a tile's last step, past its first beat, to the next fetch
_SENT = 2  # more than that, through the output queue
_FLOATS = 2  # more again, in a design that can round as floats do
_LOADED = 4  # around the loading of an input that outlasts the results
DONE = 1  # from the last pass to `done`


@dataclass(frozen=True)
class Transfer:
    """A tensor that crosses one of the streams."""

    tensor: int
    address: int
    size: int
    unsigned: bool

    @property
    def sign_flip(self) -> np.int8:
        return np.int8(-128 * self.unsigned)


@dataclass(frozen=True)
class Pass:
    task: Task
    nest: Nest
    split: Split
    source: int
    destination: int
    load: Transfer | None
    send: Transfer | None

    @property
    def load_bytes(self) -> int:
        return self.load.size if self.load else 0

    @property
    def overlaps_load(self) -> bool:
        """Whether rows start as their input arrives. Stored results need the loader's port."""
        if not (self.load and self.send and self.nest.slides):
            return False
        return self.task.sources == (self.load.tensor,) and self.nest.loops[BATCH].turns == 1

    @property
    def lead_bytes(self) -> int:
        """What must be loaded before the first row starts."""
        if not self.overlaps_load:
            return self.load_bytes
        return min(max(self.nest.furthest("address", ROW) + self.split.banks, 0), self.load_bytes)

    @property
    def row_bytes(self) -> int:
        return min(self.nest.loops[ROW].address, self.load_bytes) if self.overlaps_load else 0

    @property
    def tile_gap(self) -> int:
        return max(self.beats(self.nest.tile_lanes) - self.nest.steps, 0)

    @property
    def row_gap(self) -> int:
        return max(self.tile_gap, _ROW_GAP if self.overlaps_load else 0)

    def beats(self, lanes: int) -> int:
        return ceil_div(lanes, self.split.requantisers)

    def cycles(self, floats: bool) -> int:
        """Given an input stream that never waits and an output stream that never stalls."""
        nest, period = self.nest, self.nest.steps + self.tile_gap
        tree = self.split.in_lanes.bit_length() - 1
        latency = _START + nest.steps + tree + _STORED + _FLOATS * floats
        if not self.send:
            last_tile = self.lead_bytes + (nest.turns(TILE) - 1) * period
            return last_tile + latency + self.beats(nest.last_tile_lanes) - 1

        # The stream sends a byte a cycle, so it ends with the tile that leaves it furthest behind.
        sent = {TILE: nest.lanes} | {
            level: nest.group_outputs * nest.turns(GROUP, level)
            for level in range(GROUP, BATCH + 1)
        }
        levels = (TILE, GROUP, PIXEL) if self.overlaps_load else tuple(sent)
        behind = sum(
            (nest.loops[n].turns - 1) * max(nest.turns(TILE, n) * period - sent[n], 0)
            for n in levels
        )
        behind += self._rows_behind(period, sent[ROW]) if self.overlaps_load else self.lead_bytes
        return max(behind + nest.outputs + latency + _SENT, self.load_bytes + _LOADED)

    def _rows_behind(self, tile_period: int, row_outputs: int) -> int:
        """The most that a row's start lags the sending of the rows before it."""
        period = self.nest.turns(TILE, ROW) * tile_period + self.row_gap - self.tile_gap
        lead, step = self.lead_bytes, self.row_bytes
        ready = (min(lead + n * step, self.load_bytes) for n in range(self.nest.loops[ROW].turns))
        starts = accumulate(ready, lambda earlier, loaded: max(earlier + period, loaded))
        return int(max(start - n * row_outputs for n, start in enumerate(starts)))
