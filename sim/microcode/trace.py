"""Records the micro-ops that one instruction definition performs, as a reusable template."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.microcode.microops import ALL_LANES, Flag, MicroOp, Op

_EFFECTS = {Op.BEGIN, *(op for op in Op if op >= Op.GUARD)}
_IDLE_WITHOUT_LANES = set(Op) - _EFFECTS - {Op.SET_ROUNDING} | {Op.LOAD, Op.STORE, Op.REPORT}
_current: ContextVar["Trace"] = ContextVar("trace")

Message = str | Callable[[int], str]  # a report's words, or a function from its detail to them
# What a template needs besides its operands: a "constant", "temporary", "row" or "message".
Extra = tuple[str, Hashable]


@dataclass(frozen=True, eq=False)
class Template:
    """Micro-ops on slots in place of rows: first the operands' slots, then one for each extra."""

    code: NDArray[np.uint64]
    extras: tuple[Extra, ...]


class Trace:
    def __init__(self, operands: int) -> None:
        self._operands = operands
        self._extras: dict[Extra, int] = {}
        self._body = [MicroOp(Op.BEGIN)]
        self._last: list[MicroOp] = []  # register writes and the branch, held back to the end
        self.extra("constant", 0)  # so that slot 0, which unused fields name, always exists

    def extra(self, kind: str, key: Hashable) -> int:
        return self._extras.setdefault((kind, key), self._operands + len(self._extras))

    def compute(self, micro_op: MicroOp) -> int:
        """Performs it in every lane of a new temporary, and gives that slot."""
        slot = self.extra("temporary", len(self._body))
        self._body.append(micro_op._replace(dst=slot, force=ALL_LANES))
        return slot

    def perform(self, micro_op: MicroOp) -> None:
        self._body.append(micro_op)

    def perform_last(self, micro_op: MicroOp) -> None:
        self._last.append(micro_op)

    def template(self) -> Template:
        last = sorted(self._last, key=lambda micro_op: micro_op.op >= Op.BRANCH)
        # One write may land on a register that a later one reads, so those are copied first.
        last[1:] = [
            op._replace(a=self._copy(op.a), b=self._copy(op.b), c=self._copy(op.c))
            for op in last[1:]
        ]
        body = self._without_dead_code(last)
        if last and _only_moves(last[-1], body[-1]) and self._can_go_first(last):
            *last, write = last
            body[-1] = body[-1]._replace(dst=write.dst, force=write.force)
        return Template(
            np.array(self._with_skips(body + last), dtype=np.uint64), tuple(self._extras)
        )

    def _with_skips(self, code: list[MicroOp]) -> list[MicroOp]:
        """Mark the guards after which nothing has an effect unless some lane is active."""
        for index in reversed(range(len(code))):
            op = code[index]
            if op.op == Op.GUARD:
                code[index] = op._replace(flags=Flag.MAY_SKIP)
            elif op.op not in _IDLE_WITHOUT_LANES or (op.force and op.dst < self._operands):
                break
        return code

    def _can_go_first(self, writes: list[MicroOp]) -> bool:
        """Whether the last write can overtake the others: none may read its register or value."""
        *others, write = writes
        sources = {slot for op in others for slot in (op.a, op.b, op.c)}
        return all(slot >= self._operands and slot != write.a for slot in sources)

    def _copy(self, slot: int) -> int:
        if slot >= self._operands:
            return slot
        return self.compute(MicroOp(Op.MOVE, a=slot, keep=(1 << 64) - 1))

    def _without_dead_code(self, last: list[MicroOp]) -> list[MicroOp]:
        needed = {slot for op in last for slot in (op.a, op.b, op.c)}
        kept = []
        for op in reversed(self._body):
            if op.op in _EFFECTS or op.dst in needed:
                needed |= {op.a, op.b, op.c, op.dst}
                kept.append(op)
        return kept[::-1]


def _only_moves(write: MicroOp, producer: MicroOp) -> bool:
    """Whether the producer could write the register itself."""
    same_value = (write.a, write.keep, write.sign) == (producer.dst, producer.keep, producer.sign)
    return write.op == Op.MOVE and producer.force == ALL_LANES and same_value


def current() -> Trace:
    return _current.get()


def record(operands: int, body: Callable[[], None]) -> Template:
    token = _current.set(Trace(operands))
    try:
        body()
        return current().template()
    finally:
        _current.reset(token)
