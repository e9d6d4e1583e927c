"""Reports the use of a register that an asynchronous matrix product has not finished with.

Beside each such register is the number, plus one, of the group that last took it.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache, reduce

from bittrue.sim.microcode.functions import maximum
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition, Program
from bittrue.sim.microcode.values import U32, U64, Value, report

_LINE_BITS = 32  # a mark is the group's number above the product's line


def _mark(closed: Value, line: Value) -> Value:
    return closed.to(U64) + 1 << _LINE_BITS | line.to(U64)


@cache
def _take(count: int) -> Definition:
    return Definition(lambda *both: [_mark(*both)] * count, (U32, U32), (U64,) * count)


@cache
def _latest(sources: int, targets: int) -> Definition:
    def latest(*marks: Value) -> list[Value]:
        return [reduce(maximum, marks)] * targets

    return Definition(latest, (U64,) * sources, (U64,) * targets)


def _check(done: Value, mark: Value, message: Value) -> None:
    report(mark >> _LINE_BITS > done.to(U64), message, mark.to(U32))


_CHECK = Definition(_check, (U32, U64, U32))


class PendingRegisters:
    """Registers are known by any keys. A product may be writing them, or only reading them."""

    def __init__(self, program: Program, closed: Operand, done: Operand) -> None:
        self._program, self._closed, self._done = program, closed, done

    def _marks(self, registers: Iterable[Hashable], written: bool) -> list[Operand]:
        return [self._program.state(("pending", written, each)) for each in registers]

    def take(
        self, registers: Sequence[Hashable], line: int, guard: Operand | None, *, written: bool
    ) -> None:
        sources = [self._closed, self._program.constant(line)]
        self._program.emit(_take(len(registers)), self._marks(registers, written), sources, guard)

    def copy(
        self, targets: Sequence[Hashable], sources: Sequence[Hashable], guard: Operand | None
    ) -> None:
        """A copy of a result is as unfinished as the result."""
        marks = self._marks(sources, True) or [self._program.constant(0)]
        self._program.emit(
            _latest(len(marks), len(targets)), self._marks(targets, True), marks, guard
        )

    def check(self, register: Hashable, verb: str, guard: Operand | None, *, written: bool) -> None:
        role = "accumulator" if written else "factor"

        def message(line: int) -> str:
            return (
                f"{verb} {register}, the {role} of the wgmma at line {line}, before its wait: "
                "it needs a wgmma.commit_group, and a wgmma.wait_group that covers that group"
            )

        sources = [self._done, *self._marks([register], written), self._program.message(message)]
        self._program.emit(_CHECK, (), sources, guard)
