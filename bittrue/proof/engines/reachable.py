"""Enumerate the states that a design's control can reach. Its data stays unknown."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bittrue.proof.engines.monitor import Monitor, Trace
from bittrue.proof.logic import words
from bittrue.proof.logic.integers import Int, every
from bittrue.proof.logic.solver import Solver
from bittrue.proof.logic.values import Partial, Values
from bittrue.proof.logic.words import Word

Control = tuple[Partial, ...]  # the value of each register that the handshakes depend on
Path = list[Mapping[str, int]]  # the environment's choices in each cycle after a reset

_TIME_SHARE = 0.5  # of what the solver has left


@dataclass(frozen=True)
class Fault:
    path: Path
    is_stuck: bool = False  # it breaks no claim, but never sends an output that is due


class Reachable:
    def __init__(self, monitor: Monitor, solver: Solver) -> None:
        self._monitor, trace = monitor, Trace(monitor, from_reset=False)
        before = [next(words.nodes_of(each)) for each in self._registers(trace)]
        self._step, _ = trace.extend()
        self._picks = {name: next(words.nodes_of(each.word)) for name, each in trace.picks.items()}
        nexts = self._registers(trace)
        step, ghosts = self._step, range(len(monitor.enumerated))
        self._claims = every(*step.claims.values())
        watched = [
            each.word
            for each in (self._claims, step.owes, step.is_calm, step.stalls, *step.covers.values())
        ]
        self._followed: list[int] = []
        wanted = list(ghosts)
        while wanted != self._followed:
            self._followed = wanted
            self._order = words.cone([*watched, *(nexts[n] for n in wanted)])
            needed = set(self._order)
            wanted = [n for n, node in enumerate(before) if n in ghosts or node in needed]
        self._nodes = [before[n] for n in wanted]
        self._nexts = [words.runs(nexts[n]) for n in wanted]
        self._parents: dict[Control, tuple[Control, Mapping[str, int]] | None] = {}
        # Unhindered moves from states with output due.
        self._calm: dict[Control, tuple[Control, Mapping[str, int]]] = {}
        self.stalls: list[tuple[Control, Mapping[str, int]]] = []
        self.uncovered = dict(step.covers)
        self.gave_up: str | None = None  # why the states are not all known
        self.fault = self._explore(solver) or self._stuck()

    def __len__(self) -> int:
        return len(self._parents)

    def _registers(self, trace: Trace) -> list[Word]:
        bits = self._monitor.registers
        ghosts = [trace.ghosts[name].bits(bits[name]) for name in self._monitor.enumerated]
        return ghosts + [each for each in trace.state.values() if isinstance(each, tuple)]

    def _explore(self, solver: Solver) -> Fault | None:
        registers = self._registers(Trace(self._monitor, from_reset=True))
        start = [registers[n] for n in self._followed]
        values, reserve = Values(words.cone(start), {}), solver.seconds_left * (1 - _TIME_SHARE)
        pending = [tuple(values.gathered(words.runs(each)) for each in start)]
        self._parents[pending[0]] = None
        ghosts, step = len(self._monitor.enumerated), self._step
        for n, state in enumerate(pending):
            # Lost beats make the states endless.
            if n.bit_count() == 1 and (stuck := self._stuck()):
                return stuck
            if solver.seconds_left < reserve:
                self.gave_up = f"its control has over {len(self):,} states"
                return None
            for picked, values in self._moves(state):
                after = tuple(map(values.gathered, self._nexts))
                if (holds := values[self._claims.condition]) == 0:
                    return Fault([*self.path(state), picked])
                if holds is None or any(unknown for _, unknown in after[:ghosts]):
                    self.gave_up = "its handshakes depend on data, or on registers with no reset"
                    return None
                for name in [k for k, each in self.uncovered.items() if values[each.condition]]:
                    del self.uncovered[name]
                if values[step.owes.condition] and values[step.is_calm.condition]:
                    self._calm[state] = after, picked
                if values[step.stalls.condition]:
                    self.stalls.append((state, picked))
                if after not in self._parents:
                    self._parents[after] = state, picked
                    pending.append(after)
        return None

    def _moves(self, state: Control) -> Iterator[tuple[dict[str, int], Values]]:
        given = dict(zip(self._nodes, state, strict=True))
        for choice in itertools.product((0, 1), repeat=len(self._picks)):
            picked = dict(zip(self._picks, choice, strict=True))
            chosen = {self._picks[name]: (value, 0) for name, value in picked.items()}
            yield picked, Values(self._order, given | chosen)

    def _stuck(self) -> Fault | None:
        """Look for a loop of states in which output is due, and nothing is holding it up."""
        cleared: set[Control] = set()
        for start in self._calm:
            state, walked = start, dict[Control, Mapping[str, int]]()
            while state in self._calm and state not in cleared and state not in walked:
                walked[state], state = self._calm[state][1], self._calm[state][0]
            if state in walked:
                loop = list(walked.values())[list(walked).index(state) :]
                return Fault([*self.path(start), *walked.values(), *loop], is_stuck=True)
            cleared.update(walked)
        return None

    def path(self, state: Control) -> Path:
        choices = []
        while parent := self._parents[state]:
            state = parent[0]
            choices.append(parent[1])
        return choices[::-1]

    def trace_from(self, state: Control) -> Trace:
        """Start a trace with the control in that state, and the other registers arbitrary."""
        trace, monitor = Trace(self._monitor, from_reset=False), self._monitor
        registers = self._registers(trace)
        for n, (value, unknown) in zip(self._followed, state, strict=True):
            bits = enumerate(registers[n])
            registers[n] = tuple(bit if unknown >> k & 1 else value >> k & 1 for k, bit in bits)
        cells = [cell for cell, each in trace.state.items() if isinstance(each, tuple)]
        trace.ghosts |= dict(zip(monitor.enumerated, map(Int.unsigned, registers), strict=False))
        trace.state |= dict(zip(cells, registers[len(monitor.enumerated) :], strict=True))
        return trace
