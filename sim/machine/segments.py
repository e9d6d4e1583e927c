"""Finds the arithmetic that a kernel runs often, and gives it to the optimiser.

A segment is a run of micro-ops with no access, jump or wait in it, and no label. Its optimised form
leaves every register that is read later exactly as the micro-ops would. The native loop uses it
only while all 32 lanes run and every row that it reads is defined, so no hazard can arise in it.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from threading import Lock
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.machine.optimiser import OPTIMISED, Operation, Optimised, Rows, operation, optimise
from bittrue.sim.microcode.collector import collector_paused
from bittrue.sim.microcode.layout import SegmentField, SegmentOp
from bittrue.sim.microcode.microops import (
    ALL_LANES,
    EXITED,
    Flag,
    MicroOp,
    Op,
    Row,
    column,
    sources,
)
from bittrue.sim.microcode.program import Image, Program
from bittrue.sim.microcode.values import U64

HOT = 1024  # runs of a step, after which optimising it is likely to repay the time
_LONGEST = 256  # micro-ops, since one undefined row sends a whole segment to the plain loop
_FARTHEST = 200  # micro-ops that are searched for a reader of a lane mask
_CHECKED_TOGETHER = 4  # pieces. Where loads decline, each repeats the checks of those after it
_LOOPS = (Op.FIRST_LANE, Op.REPEAT)  # they start a loop within one step
_BYPASSES = Flag.BYPASS_IF_TAKEN | Flag.BYPASS_UNLESS_TAKEN


class _Piece(NamedTuple):
    start: int  # the range of micro-ops that it stands for
    stop: int
    ending: SegmentOp
    distance: int  # how many micro-ops its ending may pass over
    code: Optimised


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

    @cached_property
    def _never_defined(self) -> set[int]:
        """The registers that nothing writes, such as AIR's poison, which a select may pass over."""
        code, undefined = self._image.code, np.flatnonzero(self._image.first_tags)
        written = code[code[:, column("op")] != Op.BEGIN, column("dst")]
        return set(undefined.tolist()) - set(written.tolist())

    @cached_property
    def _readers(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each register, the indices of the first and the last micro-op that may read it."""
        code, count = self._image.code, len(self._image.first_tags)
        fields = code[:, column("dst") : column("c") + 1].copy()
        fields[code[:, column("op")] != Op.STORE, 0] = -1  # a copy's store reads its group there
        indices, rows = np.nonzero(fields >= 0)[0], fields[fields >= 0]
        first, last = np.full(count, len(code)), np.full(count, -1)
        np.minimum.at(first, rows, indices)
        np.maximum.at(last, rows, indices)
        first[: count if self._program.host_calls else len(Row)] = -1  # the machine reads those
        return first, last

    def _private(self, start: int, stop: int) -> set[int]:
        """Return the registers that only these micro-ops read."""
        first, last = self._readers
        return set(np.flatnonzero((first >= start) & (last < stop)).tolist())

    def _is_unread(self, start: int, row: int) -> bool:
        """Test whether every path from a micro-op overwrites a register before reading it."""
        code, entries = self._image.code, self._image.entries
        pending, seen = [start], set[int]()
        while pending:
            if (index := pending.pop()) in seen:
                continue
            if len(seen) == _FARTHEST or index == len(code) or self._readers[0][row] < 0:
                return False
            seen.add(index)
            op = MicroOp._make(code[index].tolist())
            if op.op != Op.BEGIN and (row in sources(op) or (op.op == Op.STORE and op.dst == row)):
                return False
            if op.op == Op.BRANCH:
                if (step := self._rows.constants.get(op.a, EXITED)) >= len(entries):
                    return False
                pending.append(int(entries[step]))
            if not (op.op in OPTIMISED and op.dst == row and op.force == ALL_LANES):
                pending.append(index + 1)
        return True

    @collector_paused()
    def _optimise_steps(self, first_step: int, end_step: int) -> None:
        entries, code = self._image.entries, self._image.code
        first, end = (
            int(entries[first_step]),
            entries[end_step] if end_step < len(entries) else None,
        )
        ops = list(map(MicroOp._make, code[first:end].tolist()))
        pieces = [
            piece
            for start, stop in self._split(ops)
            for piece in self._optimise(ops, start, stop, first)
        ]
        chains: list[list[_Piece]] = []  # in each, only a load lies between one piece and the next
        for piece in pieces:
            before = chains[-1][-1] if chains else piece
            if before.stop + 1 == piece.start and _can_load(before, ops):
                chains[-1].append(piece)
            else:
                chains.append([piece])
        for chain in chains:
            for piece, address in zip(chain, self._store(chain, ops), strict=True):
                code[first + piece.start, column("segment")] = address

    def _split(self, ops: list[MicroOp]) -> Iterator[tuple[int, int]]:
        """Yield the bounds of each segment."""
        start, in_loop, guarded, must_end = 0, False, False, False
        for index, op in enumerate(ops):
            if op.op == Op.BEGIN:
                if must_end or op.step in self._labels or index - start >= _LONGEST:
                    yield start, index
                    start = index
                in_loop = guarded = must_end = False
            elif op.op in OPTIMISED and not in_loop and op.c not in self._never_defined:
                guarded |= op.op == Op.GUARD
                must_end |= op.dst in self._rows.wave_guards  # the next segment checks it again
            else:
                yield start, index
                start, in_loop = index + 1, in_loop or op.op in _LOOPS
                # A guard may stop the rest of this step from qualifying, but not the next steps.
                must_end |= guarded or op.dst in self._rows.wave_guards
        yield start, len(ops)

    def _optimise(self, ops: list[MicroOp], start: int, stop: int, offset: int) -> Iterator[_Piece]:
        if stop == start:
            return
        end = stop
        while end < len(ops) and ops[end].op != Op.BEGIN:
            end += 1
        private = self._private(offset + start, offset + stop)
        unread = partial(self._is_unread, offset + stop)
        if code := optimise(ops[start:stop], ops[stop:end], self._rows, private, unread):
            if code.guard is None:
                yield _Piece(start, stop, SegmentOp.FINISH, 0, code)
            elif end == stop + 1 and (target := self._jump_target(ops[stop])) is not None:
                distance = target - (offset + stop + 1)
                yield _Piece(start, stop, SegmentOp.FINISH_AND_BRANCH, distance, code)
            else:
                last_step = (op for op in ops[start:stop] if op.step == ops[stop].step)
                skips = any(op.op == Op.GUARD and op.flags & Flag.MAY_SKIP for op in last_step)
                yield _Piece(start, stop, SegmentOp.FINISH_GUARDED, (end - stop) * skips, code)
        else:  # it ran out of scratch rows
            middle = (start + stop) // 2
            yield from self._optimise(ops, start, middle, offset)
            yield from self._optimise(ops, middle, stop, offset)

    def _jump_target(self, op: MicroOp) -> int | None:
        """Return the index of the micro-op that this one jumps to, if it is a plain branch."""
        step, entries = self._rows.constants.get(op.a), self._image.entries
        plain = op.op == Op.BRANCH and not op.flags & _BYPASSES
        return int(entries[step]) if plain and step is not None and step < len(entries) else None

    def _store(self, chain: list[_Piece], ops: list[MicroOp]) -> list[int]:
        """Return the address at which to enter each piece of a chain.

        An entry also makes the checks of the next few pieces, unless a guard changes before them.
        """
        addresses, following, defined, true = list[int](), 0, set[int](), set[int]()
        for index, piece in reversed([*enumerate(chain, 1)]):
            code = piece.code
            written = code.outputs | {ops[piece.stop].dst} if following else code.outputs
            if true & written or (following and index % _CHECKED_TOGETHER == 0):
                following, defined, true = addresses[-1], set(), set()
            defined, true = defined - written | code.inputs, true | code.required
            checks = _checks(defined, true)
            ending = SegmentOp.FINISH_AND_LOAD if following else piece.ending
            counts = piece.stop - piece.start, code.instructions
            last = operation(ending, piece.distance, code.guard or 0, *counts, following)
            self._records.append(record := np.array([*checks, *code.body, last], np.uint64))
            addresses.append(record.ctypes.data)
            following = record.ctypes.data + len(checks) * record.strides[0]
        if self._stays_checked(chain, ops):
            self._records[-len(chain)][-1, SegmentField.KEEP] = following
        return addresses[::-1]

    def _stays_checked(self, chain: list[_Piece], ops: list[MicroOp]) -> bool:
        """Test whether a chain is a loop that cannot undo what its entry has checked."""
        start, last = chain[0].start, chain[-1]
        if last.ending != SegmentOp.FINISH_AND_BRANCH or last.stop + 1 + last.distance != start:
            return False
        written = (op.dst for op in ops[start : last.stop] if op.op != Op.BEGIN)
        return len(chain) <= _CHECKED_TOGETHER and self._rows.wave_guards.isdisjoint(written)


def _can_load(piece: _Piece, ops: list[MicroOp]) -> bool:
    """Test whether a load by the whole wave follows a segment."""
    return piece.code.guard is None and ops[piece.stop].op == Op.LOAD


def _checks(defined: set[int], true: set[int]) -> list[Operation]:
    rows, width = [row & U64.mask for row in defined], len(SegmentField) - 1
    groups = ((rows[at:] + [0] * width)[:width] for at in range(0, len(rows), width))
    checks: list[Operation] = [(2 * SegmentOp.REQUIRE_DEFINED, *group) for group in groups]
    return checks + [operation(SegmentOp.REQUIRE_TRUE, a=row) for row in true]
