"""Looks inside a run: a thread's trace, counts for each instruction, and who stored a byte."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bittrue.errors import InputError
from bittrue.sim.machine.processor import Processor, table
from bittrue.sim.machine.setup import LaunchSetup
from bittrue.sim.microcode.layout import LOG_BATCH, Logged, State, Tally
from bittrue.sim.microcode.microops import LANES, Flag, MicroOp, Op, column, has_result
from bittrue.sim.microcode.program import Image, Source

_RESULTS = [op for op in Op if has_result(op)]


class Write(NamedTuple):
    register: Hashable
    value: int
    defined: bool


class Traced(NamedTuple):
    source: Source
    active: bool  # whether the guard let the thread through
    writes: list[Write]


class Counts(NamedTuple):
    source: Source
    executions: int
    lanes: int  # active ones, summed
    divergent: int  # times that a branch split a wave
    sectors: int  # 32-byte transactions with buffers
    shared_accesses: int
    bank_conflicts: int  # passes over shared memory beyond those that an access must take
    wave_size: int


class LastStore(NamedTuple):
    source: Source
    block: tuple[int, int, int]
    wave: int
    lane: int
    thread: int  # its number in the block


@dataclass(frozen=True)
class Probes:
    thread: tuple[tuple[int, int, int], int] | None = None  # a block, and a thread's number in it
    on_trace: Callable[[Traced], object] | None = None
    stats: bool = False
    watch: tuple[str, int] | None = None  # a buffer and a byte offset


def _plain(op: MicroOp) -> MicroOp:
    """Remove the shortcuts from a micro-op, as they would jump over the probes."""
    return op._replace(segment=0, flags=op.flags & ~int(Flag.MAY_SKIP))


class Observer:
    """Adds the micro-ops that some probes need to a program, and reads what they record."""

    def __init__(self, plan: LaunchSetup, probes: Probes, already_traced: int = 0) -> None:
        """A run that starts again does not repeat the steps that it has already handed on."""
        self.traced, self._already_traced = 0, already_traced
        self._plan, self._probes, self._program = plan, probes, plan.program
        self.watching = bool(probes.thread or probes.stats or probes.watch)
        self._names = plan.program.register_names(state=False) if probes.thread else {}
        # The half of a wave of 64 that the traced thread is in.
        self._half = probes.thread[1] % plan.program.wave_size // LANES if probes.thread else 0
        self._open: Traced | None = None
        self._starts: list[bool] = []  # whether each step is its instruction's first
        self._leads: set[int] = set()  # the steps whose guard stands for their instruction's
        self.image = self._instrumented(plan.image) if self.watching else plan.image
        self._tallies = table(len(plan.image.entries) * probes.stats, Tally)
        # No micro-op that logs runs twice between two chances to pause.
        self._log = table(LOG_BATCH + len(self.image.code) if probes.thread else 0, Logged)

    def _instrumented(self, image: Image) -> Image:
        code: list[MicroOp] = []
        entries = []
        for rows in np.split(image.code, image.entries[1:]):
            step = [_plain(MicroOp(*row)) for row in rows.tolist()]
            entries.append(len(code))
            self._starts.append(step[0].size > 0)
            code += self._probed(step)
        self._leads = self._lead_steps(image)
        return image._replace(code=np.array(code, np.int64), entries=np.array(entries, np.int64))

    def _lead_steps(self, image: Image) -> set[int]:
        """Each instruction's first step that does more than check for hazards."""
        ops, rows, steps = (image.code[:, column(name)] for name in ("op", "dst", "step"))
        effects = (Op.STORE, Op.LOAD, Op.BRANCH, Op.BARRIER)
        registers = list(self._program.register_names(state=False))
        working = set(
            steps[
                np.isin(ops, effects) | np.isin(rows, registers) & np.isin(ops, _RESULTS)
            ].tolist()
        )
        firsts = [step for step, starts in enumerate(self._starts) if starts]
        spans = zip(firsts, [*firsts[1:], len(self._starts)], strict=False)
        leads = {next((s for s in range(a, b) if s in working), a) for a, b in spans}
        halves = self._program.halves
        return leads | {s + 1 for s in leads if (halves.get(s), halves.get(s + 1)) == (0, 1)}

    def _probed(self, step: list[MicroOp]) -> list[MicroOp]:
        probes, covered = self._probes, 0
        ready = max(i for i, op in enumerate(step) if op.op in (Op.BEGIN, Op.GUARD, Op.MEET))
        in_turns = False
        code = []
        for index, op in enumerate(step):
            in_turns = op.op == Op.FIRST_LANE or (in_turns and op.op != Op.NEXT_LANE)
            if probes.stats and op.op == Op.BRANCH:
                code.append(op._replace(op=Op.COUNT_BRANCH))
            if probes.stats and op.op in (Op.LOAD, Op.STORE):
                # A vector's first element is aligned to the whole, and stands for it.
                if covered <= 0 and not (in_turns and op.op == Op.STORE):
                    covered = max(op.size, op.align)
                    code.append(op._replace(op=Op.COUNT_ACCESS, size=covered))
                covered = max(covered - op.size, 0)
            code.append(op)
            if probes.watch and op.op == Op.STORE:
                code.append(op._replace(op=Op.WATCH))
            if index == ready and probes.stats:
                code.append(MicroOp(Op.COUNT_STEP, step=op.step))
            if index == ready and probes.thread:
                code.append(MicroOp(Op.LOG, step=op.step))
            if op.op in _RESULTS and op.dst in self._names:
                code.append(op._replace(op=Op.LOG, a=op.dst))
        return code

    def attach(self, processor: Processor) -> None:
        processor.give({State.TALLIES: self._tallies, State.LOG: self._log})
        launch, space = self._program.launch, self._program.memory
        if self._probes.thread:
            (x, y, z), thread = self._probes.thread
            limits = (*launch.grid, math.prod(launch.block))
            if not all(0 <= n < limit for n, limit in zip((x, y, z, thread), limits, strict=True)):
                raise InputError(
                    f"there is no thread {thread} of block {(x, y, z)} in a grid of {launch.grid} "
                    f"blocks of {limits[-1]} threads"
                )
            block = (z * launch.grid[1] + y) * launch.grid[0] + x
            thread = thread // self._program.wave_size * LANES + thread % LANES
            processor.give({State.TRACED_BLOCK: block, State.TRACED_THREAD: thread})
        if self._probes.watch:
            name, offset = self._probes.watch
            if name not in space.buffer_regions:
                raise InputError(f"the launch has no buffer {name} to watch")
            processor.give({State.WATCHED: (space.add_buffer(name) + offset) % (1 << 64)})

    def drain(self, processor: Processor, *, final: bool = False) -> None:
        """Hands on the traced instructions that have finished."""
        for step, row, value, undefined in self._log[: processor[State.LOG_COUNT]].tolist():
            if row == 0 and self._starts[step]:
                self._close()
                self._open = Traced(self._program.source(step), bool(value), [])
            if self._program.halves.get(step, self._half) != self._half:
                continue
            if self._open and row:
                self._open.writes.append(Write(self._names[row], value, not undefined))
            elif self._open and step in self._leads:
                self._open = self._open._replace(active=bool(value))
        processor.state[State.LOG_COUNT] = 0
        if final:
            self._close()

    def _close(self) -> None:
        if self._open and self._probes.on_trace:
            self.traced += 1
            if self.traced > self._already_traced:
                self._probes.on_trace(self._open)
        self._open = None

    def stats(self) -> list[Counts]:
        totals: dict[Source, list[int]] = {}
        for step in np.flatnonzero(self._tallies[:, Tally.EXECUTIONS]).tolist():
            tally = self._tallies[step].tolist()
            if step not in self._leads:
                tally[Tally.EXECUTIONS] = tally[Tally.LANES] = 0
            elif self._program.halves.get(step):
                tally[Tally.EXECUTIONS] = 0  # the lower half has counted it
            elif step not in self._program.halves:
                tally[Tally.LANES] *= self._program.wave_size // LANES
            total = totals.setdefault(self._program.source(step), [0] * len(Tally))
            total[:] = [a + b for a, b in zip(total, tally, strict=True)]
        size = self._program.wave_size
        return [
            Counts._make((source, *total, size)) for source, total in totals.items() if total[0]
        ]

    def last_store(self, processor: Processor) -> LastStore | None:
        if not processor[State.WATCH_STEP]:
            return None
        program, step = self._program, processor[State.WATCH_STEP] - 1
        block = self._plan.coordinates(processor[State.WATCH_BLOCK])
        wave, lane = divmod(processor[State.WATCH_THREAD], LANES)
        lane = program.lane_in_wave(step, lane)
        return LastStore(program.source(step), block, wave, lane, wave * program.wave_size + lane)
