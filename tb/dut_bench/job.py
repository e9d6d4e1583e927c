"""The messages between the host and a DUT's bench: a job, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bittrue.tb.interfaces.base import Interface, Sample
from bittrue.tb.interfaces.pace import Pace
from bittrue.tb.interfaces.wires import Pin, Wires

MARK = "bittrue: "  # starts each line that the bench writes in the simulator's log
POWER_UP, FIRST_RESET, END = "at power-up", "in the first reset", "at the end of the simulation"
AFTER_FAULT = "after a fault"


@dataclass(frozen=True)
class Harness:
    """A design's ports, bound to interfaces."""

    wires: Wires
    interfaces: Sequence[Interface]
    resets: Sequence[tuple[Pin, int]]  # each with its active level
    reset_cycles: int
    reset_wait: int
    period_ns: float
    overlap: bool
    handles: dict[str, str] = field(default_factory=dict)  # the wrapper's name for each port
    free_inputs: Sequence[str] = ()  # those that a coroutine drives
    has_state: bool = False  # so samples are frames, which repeat only in order from a reset


class Step(NamedTuple):
    """A run of cycles with the same inputs, in a recording."""

    cycles: int
    inputs: int
    outputs: int  # in the last of them
    checked: int  # the outputs that the run depends on


@dataclass(frozen=True)
class Recording:
    """A request to record the pins' values during a run from a reset."""

    pace: Pace
    most_steps: int


@dataclass(frozen=True)
class Result:
    outputs: list[Sample]
    cycles: int  # of one sample
    cost: float  # of one sample, in native cycles; repeatable, unlike a time
    coverage: dict[str, bool]  # by Verilator's description of each point
    steps: Sequence[Step] = ()  # of a recording, unless there were too many


@dataclass(frozen=True)
class DutJob:
    """One request to the bench. It starts from power-up, so it can be repeated alone."""

    harness: Harness
    samples: Sequence[Sample]
    numbers: range  # the samples' numbers in reports; any further samples are random
    seed: str
    cycle_limit: int  # for one sample
    waves: str | None
    plain: Result | None = None  # if given, stress the design, which must give these outputs again
    effort: float = 1  # the fraction of the stress scenarios' budget to use
    recording: Recording | None = None

    def name(self, place: int) -> str:
        return f"sample {self.numbers[place]}" if self.numbers[place:] else "a random sample"
