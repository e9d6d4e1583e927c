"""Finds the plain loads that start compare-and-swap loops, where a stale value does no harm.

One pass in listing order gives each value a fingerprint, which adds as the value does, so that two
spellings of one address agree. It also notes the loads that each value was computed from.
"""

from typing import NamedTuple

from bittrue.sim.microcode.microops import Flag, MicroOp, Op, column
from bittrue.sim.microcode.program import Image

_WORD = 0xFFFF_FFFF  # offsets wrap here, and extending one does not change it
_COMPARISONS = (Op.EQUAL, Op.FLOAT_EQUAL, Op.DOUBLE_EQUAL)


class _Value(NamedTuple):
    fingerprint: int
    loads: frozenset[int] = frozenset()


class _Swap(NamedTuple):
    step: int
    address: int
    loads: frozenset[int]  # those behind the value that it expects


def mark_guesses(image: Image) -> None:
    """Marks a load if a loop swaps at its address, expecting a value that came from it."""
    walk = _Walk(image)
    retried = {swap.address for swap in walk.swaps if walk.repeats(swap.step)}
    for swap in walk.swaps:
        if swap.address in retried:  # compilers may put the first attempt before the loop
            guesses = [load for load in swap.loads if walk.addresses[load] == swap.address]
            image.code[guesses, column("flags")] |= Flag.GUESS


class _Walk:
    def __init__(self, image: Image) -> None:
        self.swaps: list[_Swap] = []
        self._jumps: dict[int, list[int]] = {}
        self._steps, self._guarded_step = len(image.entries), -1
        self.addresses: dict[int, int] = {}  # of each plain load
        constants = enumerate(image.constants.tolist(), -len(image.constants))
        self._rows = {row: _Value(bits & _WORD) for row, bits in constants}
        self._stored: dict[int, frozenset[int]] = {}  # AIR passes the expected value in memory
        self._in_atomic = False
        self._words: list[int] = []  # the addresses that the current atomic has read
        for index, fields in enumerate(image.code.tolist()):
            self._visit(index, MicroOp(*fields))

    def repeats(self, start: int) -> bool:
        """Whether some path leads from a step back to it."""
        seen, pending = set(), [start]
        while pending and start not in seen:
            step = pending.pop()
            for following in self._jumps.get(step, [step + 1]):
                if following < self._steps and following not in seen:
                    seen.add(following)
                    pending.append(following)
        return start in seen

    def _visit(self, index: int, op: MicroOp) -> None:
        a, b, c = (self._rows.get(row) or _unknown(row) for row in (op.a, op.b, op.c))
        total, loads = a.fingerprint + b.fingerprint & _WORD, a.loads | b.loads | c.loads
        if op.op == Op.LOAD:
            loads = self._stored.get(total, frozenset())
            if self._in_atomic:
                self._words.append(total)
            elif not op.flags & Flag.ORDERED:
                self.addresses[index] = total
                loads |= {index}
            self._rows[op.dst] = _Value(_unknown(op.op, index).fingerprint, loads)
        elif op.op == Op.STORE and not op.flags & Flag.ORDERED:
            self._stored[total] = c.loads
        elif op.op in (Op.FIRST_LANE, Op.NEXT_LANE):
            self._in_atomic, self._words = op.op == Op.FIRST_LANE, []
        elif op.op == Op.GUARD:
            self._guarded_step = op.step
        elif op.op == Op.BRANCH:
            always = op.b < 0 and b.fingerprint == 1 and op.step != self._guarded_step
            self._jumps[op.step] = [a.fingerprint] if always else [a.fingerprint, op.step + 1]
        elif op.op in (Op.MOVE, Op.DEFINED):
            self._rows[op.dst] = a
        elif op.op == Op.ADD:
            self._rows[op.dst] = _Value(total, loads)
        elif op.op < Op.GUARD and op.op != Op.BEGIN:
            if self._in_atomic and op.op in _COMPARISONS:
                self.swaps += [_Swap(op.step, word, loads) for word in self._words]
            mixed = _unknown(op.op, a.fingerprint, b.fingerprint, c.fingerprint)
            self._rows[op.dst] = _Value(mixed.fingerprint, loads)


def _unknown(*parts: int) -> _Value:
    return _Value(hash(parts) >> 16 & _WORD)
