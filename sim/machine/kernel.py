"""Runs a decoded listing on its buffers."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from bittrue.errors import ExecutionError
from bittrue.sim.machine.faults import Fault
from bittrue.sim.machine.probes import Counts, LastStore, Observer, Probes
from bittrue.sim.machine.processor import LaunchSetup, Processor
from bittrue.sim.microcode.footprint import Footprint
from bittrue.sim.microcode.layout import FROM_MEMORY, State, Stop
from bittrue.sim.microcode.memory import Memory
from bittrue.sim.microcode.microops import EXITED
from bittrue.sim.microcode.program import Program, Source
from bittrue.sim.microcode.value_types import ValueTypes

SLICE = 1 << 15  # instructions between returns to Python, which is where Ctrl-C is noticed
ALONE = 1 << 17  # instructions after which a launch is worth spreading over cores
# A wave may execute this many instructions, and more for each byte of the buffers.
BUDGET, BUDGET_PER_BYTE = 1 << 24, 256
_UNDEFINED = (Stop.UNDEFINED_DATA, Stop.UNDEFINED_ADDRESS, Stop.UNDEFINED_BRANCH)


@dataclass(frozen=True)
class Outcome:
    buffers: dict[str, NDArray[Any]]
    instructions: int  # counted once for a wave, however many lanes took part
    seconds: float  # executing only
    stats: list[Counts] = field(default_factory=list)
    last_store: LastStore | None = None


class LoadedKernel:
    """A decoded listing and its launch, ready to run any number of times."""

    def __init__(self, program: Program) -> None:
        self._plan = LaunchSetup(program)

    def source(self, step: int) -> Source:
        return self._plan.program.source(step)

    @cached_property
    def value_types(self) -> ValueTypes:
        return ValueTypes(self._plan.program, self._plan.image)

    def empty_footprints(self, buffers: Mapping[str, NDArray[Any]]) -> dict[str, Footprint]:
        """Makes records for `run` to fill in. They outlast a run that ends in a hazard."""
        steps = len(self._plan.image.entries)
        return {name: Footprint.empty(array.nbytes, steps) for name, array in buffers.items()}

    def run(
        self,
        buffers: Mapping[str, NDArray[Any]],
        cores: int | None = None,
        probes: Probes | None = None,
        budget: int | None = None,
        footprints: Mapping[str, Footprint] | None = None,
    ) -> Outcome:
        """Runs on copies of the buffers, by default on every core. `budget` is for each wave."""
        plan, memory = self._plan, Memory(self._plan.program.memory, buffers)
        memory.footprints = footprints or {}
        if budget is None:
            budget = BUDGET + BUDGET_PER_BYTE * sum(array.nbytes for array in buffers.values())
        observer = Observer(plan, probes or Probes())
        processor = Processor(plan, memory, min(max(budget, 0), 1 << 56), observer.image)
        observer.attach(processor)
        started = time.perf_counter()
        cores = cores or os.cpu_count() or 1
        # Blocks that use atomics are likely to depend on each other.
        if cores > 1 and not plan.ordered and not observer.watching:
            _start_and_spread(processor, cores)
        while (stop := processor.advance(SLICE)) is Stop.PAUSED:
            observer.drain(processor)
        observer.drain(processor, final=True)
        if stop is not Stop.DONE:
            raise _explain(processor, stop)
        seconds, count = time.perf_counter() - started, processor[State.COUNT]
        return Outcome(
            memory.buffers, count, seconds, observer.stats(), observer.last_store(processor)
        )


def _explain(processor: Processor, stop: Stop) -> ExecutionError:
    """Memory may be uninitialised only because its writer is late: then the race is the fault."""
    error = Fault(processor).error(stop)
    while stop in _UNDEFINED and processor[State.STOP_DETAIL] & FROM_MEMORY:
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


def _start_and_spread(processor: Processor, cores: int) -> None:
    """Runs the first blocks alone, to see what the kernel writes, and the rest side by side."""
    while (stop := processor.advance(SLICE)) is Stop.PAUSED:
        if processor[State.COUNT] >= ALONE:
            processor.give({State.END_BLOCK: processor[State.BLOCK] + 1})
    if stop is not Stop.DONE:
        raise _explain(processor, stop)
    processor.give({State.END_BLOCK: processor.plan.blocks})
    if processor[State.BLOCK] < processor.plan.blocks:
        from bittrue.sim.machine.parallel import spread

        spread(processor, cores, SLICE)
