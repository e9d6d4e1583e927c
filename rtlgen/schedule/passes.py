"""A pass: a task with its loop nest and addresses, and the cycles that it takes."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.rtlgen.schedule.nest import BATCH, GROUP, PIXEL, ROW, TILE, Nest, ceil_div
from bittrue.rtlgen.schedule.pipelining import Routine
from bittrue.rtlgen.schedule.task import FormulaWork, Task
from bittrue.rtlgen.split import Split

# Cycles that the RTL's pipelines take. The tests hold `Pass.cycles` to the simulation.
_START = 6  # from fetching a descriptor to the first step, when nothing is awaited
_ROW_GAP = 3  # from a row's last step until the loader has said whether the next can start
_STORED = 25  # from a tile's last step, past its first beat, to the next fetch
_SENT = 2  # more than that, through the output queue
_FLOATS = 2  # more again, in a design that can round as floats do
_LOADED = 4  # around the loading of an input that outlasts the results
_FORMULA = 32  # around the issue of a formula's instructions and the bytes of its last output
_DIVIDING = 16  # idle before a softmax's last sweep, besides the adder trees and the products
_DIVIDING_PHASES = 7  # of bt_reciprocal, until the loops go on
_PRODUCT = 5  # each of those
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


class Results(NamedTuple):
    """Where a pass's results belong: runs of bytes in a tensor, with `skip` bytes after each."""

    tensor: int | None  # None if they are no part of one
    offset: int
    runs: int
    run_bytes: int
    skip: int = 0

    @property
    def size(self) -> int:
        return self.runs * self.run_bytes

    @property
    def starts(self) -> NDArray[np.int64]:
        return self.offset + np.arange(self.runs) * (self.run_bytes + self.skip)


@dataclass(frozen=True)
class Pass:
    task: Task
    nest: Nest
    split: Split
    sources: tuple[int, ...]  # addresses
    destination: int
    load: Transfer | None
    send: Transfer | None

    @property
    def result_bytes(self) -> int:
        return self.nest.outputs * self.output_size

    @property
    def output_size(self) -> int:
        return 4 if self.task.is_raw else 1

    @property
    def results(self) -> Results:
        task = self.task
        runs, tensor = self.nest.turns(PIXEL) if task.skip else 1, task.output
        kept = None if task.matrix == "writes" else tensor
        return Results(kept, task.offset, runs, self.result_bytes // runs, task.skip)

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
        return ceil_div(lanes * self.output_size, self.split.requantisers)

    def cycles(self, floats: bool) -> int:
        """Given an input stream that never waits and an output stream that never stalls."""
        return self._result_cycles(floats) + self.load_lag(floats)

    def load_lag(self, floats: bool) -> int:
        """Return the cycles by which the input outlasts the results: its last rows are unused."""
        if not self.overlaps_load:
            return 0
        return max(self.load_bytes + _LOADED - self._result_cycles(floats), 0)

    def _result_cycles(self, floats: bool) -> int:
        nest, period = self.nest, self.nest.steps + self.tile_gap
        latency = _START + nest.steps + self.split.tree_levels + _STORED + _FLOATS * floats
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
        return behind + nest.outputs + latency + _SENT

    def _rows_behind(self, tile_period: int, row_outputs: int) -> int:
        """The most that a row's start lags the sending of the rows before it."""
        period = self.nest.turns(TILE, ROW) * tile_period + self.row_gap - self.tile_gap
        lead, step = self.lead_bytes, self.row_bytes
        ready = (min(lead + n * step, self.load_bytes) for n in range(self.nest.loops[ROW].turns))
        starts = accumulate(ready, lambda earlier, loaded: max(earlier + period, loaded))
        return int(max(start - n * row_outputs for n, start in enumerate(starts)))


class SoftmaxPass(Pass):
    """A row of the loops is one sweep, and only every third sweep has results."""

    @property
    def result_bytes(self) -> int:
        return self.nest.outputs // self.nest.loops[ROW].turns

    @property
    def row_gap(self) -> int:
        """Long enough for bt_softmax to raise its hold, and for its lanes to share a maximum."""
        return max(_ROW_GAP, self.split.requantisers - 1)

    def cycles(self, floats: bool) -> int:
        trees = self.split.tree_levels + self.split.requantisers.bit_length() - 1
        dividing = _DIVIDING + trees + _DIVIDING_PHASES * (_PRODUCT + floats)
        idle = self.nest.loops[BATCH].turns * (dividing + 2 * self.row_gap) - self.row_gap
        return super().cycles(floats) + idle


class FormulaPass(Pass):
    @property
    def work(self) -> FormulaWork:
        assert self.task.formula
        return self.task.formula

    @property
    def routine(self) -> Routine:
        return self.work.routine(self.split)

    @property
    def outputs(self) -> int:
        return self.nest.turns(0) // self.terms

    @property
    def terms(self) -> int:
        """Iterations for each output."""
        return math.prod(self.work.layer.shape) // math.prod(self.work.layer.output_shape)

    @property
    def output_size(self) -> int:
        return self.work.layer.output_dtype.itemsize

    @property
    def result_bytes(self) -> int:
        return self.outputs * self.output_size

    def cycles(self, floats: bool) -> int:
        """Results leave at most a byte a cycle, so the stream keeps up with them."""
        issued = (self.nest.turns(0) - 1) * self.routine.slots + self.routine.result_time
        latency = _FORMULA + _FLOATS * floats + (_SENT + 1 if self.send else 0)
        return self.lead_bytes + issued + self.output_size + latency
