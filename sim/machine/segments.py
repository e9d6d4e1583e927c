"""Finds the arithmetic that a kernel runs often, and gives it to the optimiser.

A segment is a run of micro-ops with no access, jump or wait in it, and no label. Its optimised form
leaves every register exactly as the micro-ops would. The native loop uses that form only while all
32 lanes run and every row that it reads is defined, so no hazard can arise inside it.
"""

from collections.abc import Iterator
from functools import cached_property
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.machine.optimiser import OPTIMISED, Rows, optimise
from bittrue.sim.microcode.microops import MicroOp, Op, column
from bittrue.sim.microcode.program import Image, Program

HOT = 256  # runs of a step, after which optimising it is likely to repay the time
_LONGEST = 256  # micro-ops, since one undefined row sends a whole segment to the plain loop
_LOOPS = (Op.FIRST_LANE, Op.REPEAT)  # they start a loop within one step


class Segments:
    def __init__(self, program: Program, image: Image) -> None:
        self._program, self._image, self.hot = program, image, HOT
        self.heat = np.zeros(len(image.entries), np.uint64)  # above `hot` once a step is optimised
        self._records: list[NDArray[np.uint64]] = []  # the code holds their addresses
        self._busy = Lock()

    def optimise_hot_steps(self) -> None:
        """Attach segments to the code. Other cores may be running it meanwhile."""
        with self._busy:
            if not (self.heat == self.hot).any():
                return
            # Steps that are nearly hot go with their neighbours, so that segments stay long.
            steps = np.flatnonzero((self.heat >= self.hot // 2) & (self.heat <= self.hot))
            self.heat[steps] = self.hot + 1
            for run in np.split(steps, np.flatnonzero(np.diff(steps) != 1) + 1):
                self._optimise_steps(int(run[0]), int(run[-1]) + 1)

    @cached_property
    def _rows(self) -> Rows:
        names, guards = self._program.register_names(), self._program.model.wave_guards
        return Rows(
            self._program.constant_rows(),
            {row for row, name in names.items() if name in guards},
            len(self._image.first_tags),
        )

    @cached_property
    def _labels(self) -> set[int]:
        return self._program.labelled_steps()

    def _optimise_steps(self, first_step: int, end_step: int) -> None:
        entries, code = self._image.entries, self._image.code
        first, end = entries[first_step], entries[end_step] if end_step < len(entries) else None
        ops = list(map(MicroOp._make, code[first:end].tolist()))
        for start, stop in self._split(ops):
            self._attach(ops, start, stop, int(first))

    def _split(self, ops: list[MicroOp]) -> Iterator[tuple[int, int]]:
        """Yield the bounds of each segment."""
        start, in_loop, guarded, must_end = 0, False, False, False
        for index, op in enumerate(ops):
            if op.op == Op.BEGIN:
                if must_end or op.step in self._labels or index - start >= _LONGEST:
                    yield start, index
                    start = index
                in_loop = guarded = must_end = False
            elif op.op in OPTIMISED and not in_loop:
                guarded |= op.op == Op.GUARD
                must_end |= op.dst in self._rows.wave_guards  # the next segment checks it again
            else:
                yield start, index
                start, in_loop = index + 1, in_loop or op.op in _LOOPS
                # A guard may stop the rest of this step from qualifying, but not the next steps.
                must_end |= guarded or op.dst in self._rows.wave_guards
        yield start, len(ops)

    def _attach(self, ops: list[MicroOp], start: int, stop: int, offset: int) -> None:
        if stop - start < 2:
            return
        end = stop
        while end < len(ops) and ops[end].op != Op.BEGIN:
            end += 1
        record = optimise(ops[start:stop], ops[stop:end], self._rows)
        if record is None:  # it ran out of scratch rows
            middle = (start + stop) // 2
            self._attach(ops, start, middle, offset)
            self._attach(ops, middle, stop, offset)
            return
        self._records.append(record)
        self._image.code[offset + start, column("segment")] = record.ctypes.data
