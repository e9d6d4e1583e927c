"""Runs one launch as often as it takes to reach a verdict, which is once for most."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from bittrue.errors import ExecutionError, InputError
from bittrue.sim.machine.clusters import Clusters
from bittrue.sim.machine.cycles import Cycles
from bittrue.sim.machine.dead_loads import MOST_RUNS, DeadLoads
from bittrue.sim.machine.faults import Fault
from bittrue.sim.machine.junk import (
    TOLERANT,
    WHOLE,
    Contents,
    Start,
    first_use,
    is_harmless,
    written_contents,
)
from bittrue.sim.machine.probes import Observer, Probes
from bittrue.sim.machine.processor import Processor, Settings
from bittrue.sim.machine.race_report import Race
from bittrue.sim.machine.residents import Residents
from bittrue.sim.machine.review import must_restart
from bittrue.sim.machine.setup import LaunchSetup
from bittrue.sim.microcode.footprint import Footprint
from bittrue.sim.microcode.layout import FROM_MEMORY, RACES, UNDEFINED, State, Stop
from bittrue.sim.microcode.memory import Memory
from bittrue.sim.microcode.microops import EXITED

SLICE = 1 << 15  # instructions between returns to Python, which is where Ctrl-C is noticed
ALONE = 1 << 17  # instructions after which a launch is worth spreading over cores


class Run(NamedTuple):
    stop: Stop
    processor: Processor
    observer: Observer
    instructions: int
    before_last: Contents | None


class Runs:
    def __init__(
        self,
        plan: LaunchSetup,
        buffers: Mapping[str, NDArray[Any]],
        cores: int,
        settings: Settings,
        footprints: Mapping[str, Footprint],
    ) -> None:
        self._plan, self._buffers, self._cores, self._settings = plan, buffers, cores, settings
        self._footprints = footprints
        self._traced, self.seconds, self.printed = 0, 0.0, b""

    def _attempt(
        self, settings: Settings, probes: Probes | None = None, start: Start = WHOLE
    ) -> Run:
        plan = self._plan
        while True:
            memory = Memory(plan.program.memory, self._buffers)
            memory.footprints = {} if State.JUNK in settings or start.blocks else self._footprints
            for region, data in start.contents.items():
                memory.contents[region][:] = data
            observer = Observer(plan, probes or Probes(), self._traced)
            first = Processor(plan, memory, observer.image, self._settings | settings)
            observer.attach(first)
            scheduler = Clusters if plan.clustered else Residents
            runner = _Runner(observer)
            if plan.ordered and not plan.clustered and not start.blocks:
                first.give({State.PAUSE_BEFORE: plan.blocks - 1})
            residents, started = scheduler(first, runner), time.perf_counter()
            stop = _finish(residents, 1 if observer.watching or start.blocks else self._cores)
            self.seconds += time.perf_counter() - started
            if done := not must_restart(residents.present, stop):
                observer.drain(residents.present, final=True)
            self._traced = max(self._traced, observer.traced)
            if done:
                return Run(
                    stop, residents.present, observer, residents.instructions, runner.before_last
                )

    def _result(self, start: Start, settings: Settings) -> Processor | None:
        run = self._attempt(settings | start.blocks, start=start)
        return run.processor if run.stop is Stop.DONE else None

    def without_hazard(self, probes: Probes | None) -> Run:
        """Raises the hazard, unless running again shows that it changes no result."""
        if tracing := bool(probes and probes.thread):
            self._plan.find_polls()
        # A trace must end at the hazard, so it waits until that is known.
        settings, run = TOLERANT, self._attempt(TOLERANT, None if tracing else probes)
        if run.processor[State.JUNK_END] and not self._is_harmless(run):
            if self._plan.find_polls():
                return self.without_hazard(probes)
            settings, run = {}, self._attempt({})
        elif run.stop in RACES and (excuse := self._find_dead_loads(run)):
            settings, run = excuse
        if tracing or (probes and run.stop is Stop.DONE and settings is not TOLERANT):
            run = self._attempt(settings, probes)
        self.printed = bytes(run.processor.memory.host.printed)
        if run.stop is not Stop.DONE:
            raise _explain(run.processor, run.stop)
        return run

    def _is_harmless(self, run: Run) -> bool:
        if run.stop is not Stop.DONE:
            return False
        start = first_use(run.processor, run.before_last)
        result = self._result(start, TOLERANT) if start.blocks else run.processor
        return result is not None and is_harmless(result, partial(self._result, start))

    def _find_dead_loads(self, run: Run) -> tuple[Settings, Run] | None:
        if (load := Race(run.processor, run.stop).load) is None:
            return None
        dead = DeadLoads(self._plan)
        settings: Settings = {State.DEAD_LOADS: dead.lanes}
        dead.suspect_one(load)
        if self._attempt(settings).stop in UNDEFINED:
            return None
        for _ in range(MOST_RUNS):
            if not dead.learn(run.processor, run.stop):
                break
            run = self._attempt(settings)
        return (settings, run) if run.stop is Stop.DONE and dead.each_has_a_user() else None


class _Runner:
    """Advances a processor until it does more than pause.

    `before_last` is memory as it was before the last block, if all the others had finished by then.
    """

    def __init__(self, observer: Observer) -> None:
        self._observer, self._in_order = observer, True
        self.before_last: Contents | None = None

    def __call__(self, processor: Processor) -> Stop:
        cycles = Cycles()
        while (stop := processor.advance(_slice(processor))) is Stop.PAUSED:
            self._observer.drain(processor)
            if processor[State.LIVE]:
                cycles.watch(processor)
            elif self._in_order and processor[State.NEXT_BLOCK] == processor.plan.blocks - 1:
                self.before_last = written_contents(processor)
        self._observer.drain(processor)
        self._in_order &= stop is not Stop.WAITING
        return stop


def _slice(processor: Processor) -> int:
    """Pause less often in a long run, unless it is idle and so is being sampled for a cycle."""
    effort = processor.effort
    return SLICE * 8 if effort - processor[State.LAST_REACH] < SLICE * 8 < effort else SLICE


def _finish(residents: Residents, cores: int) -> Stop:
    """Runs the first blocks alone, to see what the kernel writes, and the rest side by side."""
    processor, plan = residents.present, residents.present.plan
    # Blocks that use atomics are likely to depend on each other, and what they print is in order.
    if cores > 1 and not plan.ordered and not processor.prints:
        cycles = Cycles()
        while (stop := processor.advance(SLICE)) is Stop.PAUSED:
            cycles.watch(processor)
            if processor[State.COUNT] >= ALONE:
                processor.give({State.END_BLOCK: processor[State.NEXT_BLOCK]})
        if stop is not Stop.DONE:
            return stop
        processor.give({State.END_BLOCK: plan.blocks})
        if residents.unstarted:
            from bittrue.sim.machine.parallel import spread

            spread(processor, cores, SLICE)
    return residents.finish()


def _explain(processor: Processor, stop: Stop) -> ExecutionError | InputError:
    """Memory may be uninitialised only because its writer is late: then the race is the fault."""
    if stop is Stop.NO_MEMORY:
        return InputError("there is not enough memory for the history of the kernel's accesses")
    if stop is Stop.NO_TIME:
        return InputError("the launch has too many blocks and barriers to check for races")
    error = Fault(processor).error(stop)
    while stop in UNDEFINED and processor[State.STOP_DETAIL] & FROM_MEMORY:
        others = processor[State.READY] & ~(1 << processor[State.WAVE])
        if not others:
            break
        lowest = (others & -others).bit_length() - 1
        processor.give(
            {State.READY: others, State.WAVE: lowest, State.TURN_END: 0, State.TRACED_BLOCK: EXITED}
        )
        while (stop := processor.advance(SLICE)) is Stop.PAUSED:
            pass
        if stop is Stop.RACE_WITH_READ:
            return Fault(processor).error(stop)
    return error
