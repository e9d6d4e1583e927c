"""Runs the state machines of `in_flight` beside a kernel, one copy in each lane."""

from collections import defaultdict
from collections.abc import Iterable

from bittrue.sim.hazards.in_flight import STARTED, Fault, Watch
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition, Program, move
from bittrue.sim.microcode.values import U32, report, select

_CHECK = Definition(lambda state, faulty, message: report(state == faulty, message), (U32,) * 3)
_CHANGE = Definition(
    lambda state, was, old, new: select(was == old, new, state), (U32,) * 4, (U32,)
)


class Watches:
    def __init__(self, program: Program, watches: Iterable[Watch], copy: int = 0) -> None:
        """Each `copy` has states of its own."""
        self._program = program
        self._faults: dict[int, list[tuple[Operand, int, Fault]]] = defaultdict(list)
        self._changes: dict[int, dict[Operand, dict[int, int]]] = defaultdict(dict)
        self._starts: dict[int, list[Operand]] = defaultdict(list)
        for number, watch in enumerate(watches):
            state = program.state(("watch", number, copy))
            self._starts[watch.first].append(state)
            for (index, faulty), fault in watch.faults.items():
                self._faults[index].append((state, faulty, fault))
            for (index, old), new in watch.changes.items():
                self._changes[index].setdefault(state, {})[old] = new
        self.watched = {*self._faults, *self._changes, *self._starts}

    def emit(self, index: int, guard: Operand | None) -> None:
        """Goes before the steps of an instruction that is in `watched`."""
        program, constant = self._program, self._program.constant
        for state, faulty, fault in self._faults[index]:
            sources = [state, constant(faulty), program.message(fault.message)]
            program.emit(_CHECK, [], sources, None if fault.whatever_the_guard else guard)
        for state, changes in self._changes[index].items():
            was = state
            if len(changes) > 1:
                was = program.state("watch before its change")
                program.emit(move(U32), [was], [state])
            for old, new in changes.items():
                program.emit(_CHANGE, [state], [state, was, constant(old), constant(new)])
        for state in self._starts[index]:
            program.emit(move(U32), [state], [constant(STARTED)], guard)
