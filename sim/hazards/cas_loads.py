"""Finds the plain loads that start compare-and-swap loops, where a stale value does no harm.

One pass in listing order gives each value a fingerprint, which adds as the value does, so that two
spellings of one address agree. It also notes the loads that each value was computed from.
"""

from typing import NamedTuple

from bittrue.sim.hazards.flow import Flow
from bittrue.sim.microcode.microops import Flag, MicroOp, Op, has_result

_WORD = 0xFFFF_FFFF  # offsets wrap here, and extending one does not change it
_COMPARISONS = (Op.EQUAL, Op.FLOAT_EQUAL, Op.DOUBLE_EQUAL)


class _Value(NamedTuple):
    fingerprint: int
    loads: frozenset[int] = frozenset()


class _Swap(NamedTuple):
    step: int
    address: int
    loads: frozenset[int]  # those behind the value that it expects


class Walk:
    def __init__(self, flow: Flow) -> None:
        self._flow, image = flow, flow.image
        self._swaps: list[_Swap] = []
        self.addresses: dict[int, int] = {}  # of each plain load
        constants = enumerate(image.constants.tolist(), -len(image.constants))
        self._rows = {row: _Value(bits & _WORD) for row, bits in constants}
        self._stored: dict[int, frozenset[int]] = {}  # AIR passes the expected value in memory
        self._in_atomic = False
        self._words: list[int] = []  # the addresses that the current atomic has read
        for index, fields in enumerate(image.code.tolist()):
            self._visit(index, MicroOp(*fields))

    def guesses(self) -> list[int]:
        """The loads at whose address a loop swaps, expecting a value that came from them."""
        flow = self._flow
        steps = {swap.step for swap in self._swaps}
        repeated = {step for step in steps if step in flow.reached_from(flow.after(step))}
        # Compilers may put the first attempt before the loop.
        retried = {swap.address for swap in self._swaps if swap.step in repeated}
        return [
            load
            for swap in self._swaps
            for load in swap.loads
            if swap.address in retried and self.addresses[load] == swap.address
        ]

    def _visit(self, index: int, op: MicroOp) -> None:
        a, b, c = (self._rows.get(row) or _unknown(row) for row in (op.a, op.b, op.c))
        total, loads = a.fingerprint + b.fingerprint & _WORD, a.loads | b.loads | c.loads
        if op.op == Op.LOAD:
            loads = self._stored.get(total, frozenset())
            if self._in_atomic:
                self._words.append(total)
            elif not op.flags & Flag.STRONG:
                self.addresses[index] = total
                loads |= {index}
            self._rows[op.dst] = _Value(_unknown(op.op, index).fingerprint, loads)
        elif op.op == Op.STORE and not op.flags & Flag.STRONG:
            self._stored[total] = c.loads
        elif op.op in (Op.FIRST_LANE, Op.NEXT_LANE):
            self._in_atomic, self._words = op.op == Op.FIRST_LANE, []
        elif op.op in (Op.MOVE, Op.DEFINED):
            self._rows[op.dst] = a
        elif op.op == Op.ADD:
            self._rows[op.dst] = _Value(total, loads)
        elif op.op == Op.XOR:  # SASS uses it to make an address depend on its descriptor
            self._rows[op.dst] = _Value(a.fingerprint ^ b.fingerprint, loads)
        elif has_result(op.op):
            if self._in_atomic and op.op in _COMPARISONS:
                self._swaps += [_Swap(op.step, word, loads) for word in self._words]
            mixed = _unknown(op.op, a.fingerprint, b.fingerprint, c.fingerprint)
            self._rows[op.dst] = _Value(mixed.fingerprint, loads)


def _unknown(*parts: int) -> _Value:
    return _Value(hash(parts) >> 16 & _WORD)
