"""Finds the paths on which an instruction meets the unfinished work of an earlier one.

An ISA says what is in flight as a state, and how each instruction changes it. A state is followed
along every path, and only one that can end in a fault is watched when the kernel runs.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from typing import Generic, NamedTuple, TypeVar

State = TypeVar("State", bound=Hashable)

IDLE, STARTED = 0, 1  # a watch numbers its states
_MOST_FAULTS = 16  # for one watch, or a listing with no waits would take quadratic time and space


class ControlFlow(NamedTuple):
    size: int
    entry: int
    jumps: Mapping[int, Sequence[int]]  # any other instruction leads to the next

    def after(self, index: int) -> list[int]:
        return [each for each in self.jumps.get(index, (index + 1,)) if each < self.size]


class Fault(NamedTuple):
    message: str  # what the lane does wrong
    whatever_the_guard: bool = False


class Watch(NamedTuple):
    """A state machine that starts at instruction `first`. Its keys are (instruction, state)."""

    first: int
    changes: dict[tuple[int, int], int]
    faults: dict[tuple[int, int], Fault]


def follow(
    graph: ControlFlow,
    first: int,
    start: State,
    step: Callable[[State, int], tuple[State | None, Fault | None]],
) -> Iterator[Watch]:
    """A watch, if some path has a fault. `step` gives no state once the work is finished."""
    watch = Watch(first, {}, {})
    numbers: dict[State | None, int] = {None: IDLE, start: STARTED}
    queue = [(index, start) for index in graph.after(first)]
    seen, faulty = set(queue), set()
    for index, state in queue:
        after, fault = step(state, index)
        if fault:
            watch.faults[index, numbers[state]] = fault
            faulty.add(index)
            if len(faulty) >= _MOST_FAULTS:
                after = None
        if after != state:
            watch.changes[index, numbers[state]] = numbers.setdefault(after, len(numbers))
        if after is not None:
            for following in graph.after(index):
                if (following, after) not in seen:
                    seen.add((following, after))
                    queue.append((following, after))
    if faulty:
        yield watch


@dataclass(frozen=True)
class Late(Generic[State]):
    """Work that lasts until a wait. Registers are bit sets.

    `starts` has every instruction that can change a state, with the states that it begins and their
    registers. `step` gives the state after an instruction, and the registers that it would be wrong
    to have in that state: at most those in `touched`.
    """

    starts: Mapping[int, Sequence[tuple[State, int]]]
    touched: Sequence[int]
    step: Callable[[State, int], tuple[State | None, int]]
    explain: Callable[[int, State, int, int], Fault]


def late_watches(graph: ControlFlow, late: Late[State]) -> Iterator[Watch]:
    def step(first: int, bits: int, state: State, index: int) -> tuple[State | None, Fault | None]:
        after, clash = late.step(state, index)
        return after, late.explain(first, state, index, clash & bits) if clash & bits else None

    if suspects := _suspects(graph, late):
        for first, starts in late.starts.items():
            for state, registers in starts:
                if registers & suspects:
                    yield from follow(graph, first, state, partial(step, first, registers))


def _suspects(graph: ControlFlow, late: Late[State]) -> int:
    """The registers at fault on some path. This follows all the work at once, so it is quick."""
    starts, touched, step, jumps = late.starts, late.touched, late.step, graph.jumps
    joins = {target for targets in jumps.values() for target in targets}
    arrivals: dict[int, dict[State, int]] = defaultdict(dict)
    news: dict[int, dict[State, int]] = {graph.entry: {}}  # what has yet to be followed from there
    queue, visited, suspects = [graph.entry], set(), 0
    while queue:
        head = heappop(queue)
        pending, is_first_visit = news.pop(head), head not in visited
        visited.add(head)
        busy, index = -1, head
        for index in range(head, graph.size):
            if index in starts or touched[index] & busy:
                before, pending, busy = pending, {}, 0
                for state, registers in before.items():
                    after, clash = step(state, index)
                    suspects |= clash & registers
                    if after is not None:
                        pending[after] = pending.get(after, 0) | registers
                        busy |= registers
                for state, registers in starts.get(index, ()) if is_first_visit else ():
                    pending[state] = pending.get(state, 0) | registers
                    busy |= registers
            if index in jumps or index + 1 in joins or not (pending or is_first_visit):
                break
        for target in graph.after(index) if pending or is_first_visit else ():
            known = arrivals[target]
            fresh = {s: new for s, bits in pending.items() if (new := bits & ~known.get(s, 0))}
            if target not in news and (fresh or target not in visited):
                news[target] = {}
                heappush(queue, target)
            for state, registers in fresh.items():
                known[state] = known.get(state, 0) | registers
                news[target][state] = news[target].get(state, 0) | registers
    return suspects
