"""Runs one launch as often as it takes to reach a verdict, which is once for most."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from bittrue.errors import ExecutionError, InputError
from bittrue.sim.machine.clusters import Clusters
from bittrue.sim.machine.cycles import Cycles
from bittrue.sim.machine.dead_loads import MOST_RUNS, DeadLoads
from bittrue.sim.machine.faults import Fault
from bittrue.sim.machine.junk import TOLERANT, is_harmless
from bittrue.sim.machine.probes import Observer, Probes
from bittrue.sim.machine.processor import Processor, Settings
from bittrue.sim.machine.race_report import Race
from bittrue.sim.machine.residents import Residents
from bittrue.sim.machine.review import must_restart
from bittrue.sim.machine.setup import LaunchSetup
from bittrue.sim.microcode.footprint import Footprint
from bittrue.sim.microcode.layout import (
    FROM_MEMORY,
    PERHAPS_HARMLESS,
    RACES,
    UNDEFINED,
    State,
    Stop,
)
from bittrue.sim.microcode.memory import Memory
from bittrue.sim.microcode.microops import EXITED

SLICE = 1 << 15  # instructions between returns to Python, which is where Ctrl-C is noticed
ALONE = 1 << 17  # instructions after which a launch is worth spreading over cores


class Run(NamedTuple):
    stop: Stop
    processor: Processor
    observer: Observer
    instructions: int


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

    def _attempt(self, settings: Settings, probes: Probes | None = None) -> Run:
        plan = self._plan
        if probes and probes.thread:
            plan.find_polls()  # finding them later would change what was already traced
        while True:
            memory = Memory(plan.program.memory, self._buffers)
            memory.footprints = {} if State.JUNK in settings else self._footprints
            observer = Observer(plan, probes or Probes(), self._traced)
            first = Processor(plan, memory, observer.image, self._settings | settings)
            observer.attach(first)
            scheduler = Clusters if plan.clustered else Residents
            residents, started = scheduler(first, _runner(observer)), time.perf_counter()
            stop = _finish(residents, 1 if observer.watching else self._cores)
            self.seconds += time.perf_counter() - started
            if done := not must_restart(residents.present, stop):
                observer.drain(residents.present, final=True)
            self._traced = max(self._traced, observer.traced)
            if done:
                return Run(stop, residents.present, observer, residents.instructions)

    def _result(self, settings: Settings) -> Memory | None:
        run = self._attempt(settings)
        return run.processor.memory if run.stop is Stop.DONE else None

    def without_hazard(self, probes: Probes | None) -> Run:
        """Raises the hazard, unless running again shows that it changes no result."""
        run = self._attempt({}, probes)
        self.printed = bytes(run.processor.memory.host.printed)
        if run.stop is Stop.DONE:
            return run
        excuse = None
        if run.stop in RACES:
            excuse = self._find_dead_loads(run)
        elif run.stop in PERHAPS_HARMLESS and not Fault(run.processor).uses_unwritten_register():
            excuse = self._tolerate_junk()
        if excuse is None:
            raise _explain(run.processor, run.stop)
        settings, run = excuse
        self.printed = bytes(run.processor.memory.host.printed)
        return self._attempt(settings, probes) if probes else run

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

    def _tolerate_junk(self) -> tuple[Settings, Run] | None:
        run = self._attempt(TOLERANT)
        harmless = run.stop is Stop.DONE and is_harmless(run.processor, self._result)
        return (TOLERANT, run) if harmless else None


def _runner(observer: Observer) -> Callable[[Processor], Stop]:
    def run(processor: Processor) -> Stop:
        cycles = Cycles()
        while (stop := processor.advance(SLICE)) is Stop.PAUSED:
            observer.drain(processor)
            cycles.watch(processor)
        observer.drain(processor)
        return stop

    return run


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
