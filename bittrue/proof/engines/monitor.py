"""The base class of monitors, which specify a protocol by watching a module's ports.

A monitor's own registers are called ghosts: they exist only in the proof.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Circuit, Frame, State, SymbolicFrame
from bittrue.proof.logic.integers import FALSE, TRUE, Int, choose

Ghosts = dict[str, Any]  # the monitor's own registers, each an unsigned Int, and its arrays
Pick = Callable[[str], Int]  # one of the environment's free choices, by name: 0 or 1

_PATIENCE = 7  # cycles for which a design may owe something and not offer it


def waited(ghosts: Ghosts, name: str, is_waiting: Int) -> tuple[Ghosts, Int]:
    """Count a wait in the 3-bit ghost `name`. Also say whether the wait is still short."""
    return {name: choose(is_waiting, ghosts[name] + 1, 0)}, ghosts[name] < _PATIENCE


@dataclass
class Step:
    """A monitor's result for one cycle. Each claim's key is the message for its failure."""

    ghosts: Ghosts  # those that change
    claims: dict[str, Int]
    covers: dict[str, Int]  # each must be possible, or the assumptions exclude too much
    assumed: Int = TRUE
    data_claims: dict[str, Int] = field(default_factory=dict)  # too wide to enumerate
    stalls: Int = FALSE  # a beat is stalled, so the next cycle's data claims apply
    owes: Int = FALSE  # the design has something to send, and does not offer it
    is_calm: Int = TRUE  # the environment is not holding the design up


class Monitor:
    """A protocol's assumptions, claims and invariants. Its ghosts are 0 after a reset."""

    registers: Mapping[str, int]  # each ghost's bits
    enumerated: Sequence[str] = ()  # if any, the ghosts that `reachable` follows, with the control
    scope = ""  # the report's words for what is proved
    search_depth = 24  # cycles of a search from a reset
    longest_step = 3  # cycles that an induction step may assume

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit

    def resetting(self) -> list[Mapping[str, Any]]:
        """Return the inputs in each cycle of a reset."""
        return [{"rst_i": 1}]

    def drive(self, ghosts: Ghosts, pick: Pick) -> Mapping[str, Any]:
        """Return the inputs for one cycle. An input that is left out may have any value."""
        return {"rst_i": 0}

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        raise NotImplementedError

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        """Return the invariants that relate the design's registers to the ghosts. Each is proved.

        An invariant may refer to a memory at an arbitrary index, and so cover all of it.
        """
        return []

    def instances(self, inside: SymbolicFrame, ghosts: Ghosts) -> Int:
        """Repeat the invariants that have an arbitrary index, at the indices that a proof needs."""
        return TRUE

    def history(self, inside: SymbolicFrame, ghosts: Ghosts) -> Ghosts:
        """Advance any ghosts that follow inner signals. Only the invariants may use these."""
        return {}

    def ghosts(self, anything: bool) -> Ghosts:
        return {
            name: Int.unsigned(words.variable(bits)) if anything else FALSE
            for name, bits in self.registers.items()
        }

    def advanced(self, ghosts: Ghosts, step: Step) -> Ghosts:
        changed = {
            name: Int.of(value).wrapped(self.registers[name]) if name in self.registers else value
            for name, value in step.ghosts.items()
        }
        return ghosts | changed

    def explain(self, frames: Sequence[Frame]) -> str | None:
        """Say what is wrong with a simulated run from a reset."""
        ghosts, first = self.ghosts(anything=False), len(self.resetting())
        for cycle, frame in enumerate(frames[first:], 1):
            step = self.step(frame, ghosts)
            if step.assumed.known == 0:
                return None
            for what, holds in (step.claims | step.data_claims).items():
                if holds.known == 0:
                    return f"{what}, in cycle {cycle} after the reset"
            ghosts = self.advanced(ghosts, step)
        return None


class Trace:
    """A design and its monitor, run together from a reset or from any state."""

    def __init__(self, monitor: Monitor, from_reset: bool) -> None:
        self._monitor, self.frames = monitor, list[SymbolicFrame]()
        self.state: State = monitor.circuit.any_state()
        self.ghosts = monitor.ghosts(anything=not from_reset)
        self.picks: dict[str, Int] = {}  # in the last cycle
        self.assumed: list[Int] = []
        for given in monitor.resetting() if from_reset else ():
            self._frame(given)

    def _frame(self, given: Mapping[str, Any]) -> SymbolicFrame:
        self.frames.append(frame := self._monitor.circuit.frame(self.state, given))
        self.state = frame.next_state()
        return frame

    def extend(self, picked: Mapping[str, int] | None = None) -> tuple[Step, Ghosts]:
        """Add a cycle. Return its step, and the ghosts as they were in it."""

        def pick(name: str) -> Int:
            chosen = Int.of(picked[name]) if picked and name in picked else Int.between(0, 1)
            return self.picks.setdefault(name, chosen)

        self.picks, ghosts = {}, self.ghosts
        step = self._monitor.step(self._frame(self._monitor.drive(ghosts, pick)), ghosts)
        self.ghosts = self._monitor.advanced(ghosts, step)
        self.assumed.append(step.assumed)
        return step, ghosts
