"""Runs a decoded listing on its buffers."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from bittrue.sim.machine.probes import Counts, LastStore, Probes
from bittrue.sim.machine.processor import Settings
from bittrue.sim.machine.runs import Runs
from bittrue.sim.machine.setup import LaunchSetup
from bittrue.sim.microcode.footprint import Footprint
from bittrue.sim.microcode.layout import Note, State
from bittrue.sim.microcode.memory import FinalValue
from bittrue.sim.microcode.model import Lost
from bittrue.sim.microcode.program import Program, Source
from bittrue.sim.microcode.value_types import ValueTypes

# A wave is taken to loop forever once it has executed BUDGET instructions, and its block has
# reached no new address in as many, and more for each byte of the buffers, up to a limit.
BUDGET, BUDGET_PER_BYTE, MOST_FOR_BYTES = 1 << 24, 256, 1 << 27
_NOTED = {Note.EARLY_EXIT: Lost.EARLY_RETURN, Note.PADDING: Lost.PADDING}


@dataclass(frozen=True)
class Outcome:
    buffers: dict[str, NDArray[Any]]
    instructions: int  # counted once for a wave, however many lanes took part
    seconds: float  # executing only
    stats: list[Counts] = field(default_factory=list)
    last_store: LastStore | None = None
    variables: dict[str, FinalValue] = field(default_factory=dict)


class LoadedKernel:
    """A decoded listing and its launch, ready to run any number of times."""

    def __init__(self, program: Program) -> None:
        self._plan = LaunchSetup(program)
        self.signature = program.signature
        self.printed = ""  # by the last run, even if it ended in a hazard

    @property
    def setup(self) -> LaunchSetup:
        """The micro-ops and the launch's threads, for an analysis that does not run them."""
        return self._plan

    def address(self, buffer: str) -> int | None:
        """Returns where the kernel sees a buffer, or nothing if it cannot reach it."""
        space = self._plan.program.memory
        return space.add_buffer(buffer) if buffer in space.buffer_regions else None

    def source(self, step: int) -> Source:
        return self._plan.program.source(step)

    @cached_property
    def value_types(self) -> ValueTypes:
        return ValueTypes(self._plan.program, self._plan.image)

    def empty_footprints(self, buffers: Mapping[str, NDArray[Any]]) -> dict[str, Footprint]:
        """Makes records for `run` to fill in. They outlast a run that ends in a hazard."""
        steps = len(self._plan.image.entries)
        room = {area.buffer: len(area.data or b"") for area in self._plan.program.memory.areas}
        return {n: Footprint.empty(a.nbytes, steps, room.get(n, 0)) for n, a in buffers.items()}

    @property
    def checks_off(self) -> tuple[str, ...]:
        """The checks that this kernel would need, but for which its listing has lost too much.

        A run may add to them.
        """
        noted = {_NOTED[note] for note in Note if self._plan.notes[note]}
        return tuple(check.value for check in Lost if check in self._plan.program.lost | noted)

    def run(
        self,
        buffers: Mapping[str, NDArray[Any]],
        cores: int | None = None,
        probes: Probes | None = None,
        budget: int | None = None,
        footprints: Mapping[str, Footprint] | None = None,
        seed: int = 0,
    ) -> Outcome:
        """Runs on copies of the buffers, by default on every core.

        `budget` is for each wave. With seed 0, blocks and waves go in order; others shuffle them.
        """
        patience = 0
        if budget is None:
            for_bytes = BUDGET_PER_BYTE * sum(array.nbytes for array in buffers.values())
            budget, patience = BUDGET, BUDGET + min(for_bytes, MOST_FOR_BYTES)
        budget = min(max(budget, 0), 1 << 56)
        settings: Settings = {State.BUDGET: budget, State.PATIENCE: patience, State.SEED: seed}
        runs = Runs(self._plan, buffers, cores or os.cpu_count() or 1, settings, footprints or {})
        try:
            _, processor, observer, count, _ = runs.without_hazard(probes)
        finally:
            self.printed = runs.printed.decode(errors="replace")
        stats, store = observer.stats(), observer.last_store(processor)
        memory = processor.memory
        return Outcome(memory.buffers, count, runs.seconds, stats, store, memory.variables())
