"""Tells which accesses of a thread are to the same address, however the listing spells it.

One pass in listing order gives each value a fingerprint. It adds and multiplies as the low word of
the value does, so that two spellings of one address agree.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import count
from operator import add, mul, sub, xor
from typing import NamedTuple

from bittrue.sim.hazards.flow import Flow
from bittrue.sim.microcode.microops import ACCESSES, Flag, MicroOp, Op, Row, has_result, sources

_WORD = 0xFFFF_FFFF  # offsets wrap here, and extending one does not change it
_HALF = 0xFFFF
_CHANGEABLE = Flag.STRONG | Flag.VOLATILE  # what another thread may have stored in the meantime
# SASS uses XOR to make an address depend on its descriptor.
_EXACT: dict[int, Callable[[int, int], int]] = {Op.ADD: add, Op.SUB: sub, Op.MUL: mul, Op.XOR: xor}
_ZERO, _ONES = (0, True, False, 0), (_WORD, True, False, 0)


class _Value(NamedTuple):
    fingerprint: int
    constant: bool = False
    constant_half: bool = False  # the low one
    buffer: int = 0  # the one that it may point into, for the low words of all buffers are alike


def _unknown(*parts: object) -> _Value:
    return _Value(hash(parts) >> 16 & _WORD)


def _compute(op: int, a: _Value, b: _Value, c: _Value) -> _Value:
    constant = a.constant and b.constant
    if op in _EXACT:
        return _Value(_EXACT[op](a.fingerprint, b.fingerprint) & _WORD, constant)
    if op == Op.SHIFT_LEFT and b.constant:
        return (
            _Value(a.fingerprint << b.fingerprint & _WORD, constant)
            if b.fingerprint < 32
            else _Value(*_ZERO)
        )
    if op == Op.AND and (constant or _ONES in (a, b)):
        return _Value(a.fingerprint & b.fingerprint, constant)
    if op == Op.OR and _ZERO in (a, b):
        return _Value(a.fingerprint | b.fingerprint, constant)
    if op == Op.BLEND and a == _ONES:
        return b
    cleared = op == Op.AND and b.constant and not b.fingerprint & _HALF
    half = cleared or (op == Op.OR and all(each.constant or each.constant_half for each in (a, b)))
    return _unknown(op, a, b, c)._replace(constant_half=half)


class Places:
    """Unoptimised code keeps its pointers on the stack, or in single lanes of a spare register."""

    def __init__(self, flow: Flow, order: Iterable[int], buffers: Collection[int]) -> None:
        # By index in the code: an access's fingerprints, one for each call of its function.
        self.of: dict[int, set[int]] = defaultdict(set)
        self.reloads: set[int] = set()  # the loads of what an earlier store put there
        self.constants: set[int] = set()  # the narrow stores of a constant half of a register
        self.lanes: dict[int, int] = {}  # that of each lane that is written and read back
        self._loads: dict[int, set[int]] = defaultdict(set)  # the places that a step reads
        self._stores: dict[int, set[int]] = defaultdict(set)  # the steps that write a place
        constants = enumerate(flow.image.constants.tolist(), -len(flow.image.constants))
        starts = {part: start for start in buffers for part in (start, start >> 32)}
        self._rows = {
            row: _Value(bits & _WORD, True, buffer=starts.get(bits, 0)) for row, bits in constants
        }
        self._memory: dict[int, _Value] = {}
        self._lane_tests: dict[_Value, _Value] = {}  # the constant that each compares the lane with
        self._lane_writes: dict[int, list[int]] = defaultdict(list)
        self._count = count()
        asynchronous = set(flow.steps_with(Op.LOAD, Flag.ASYNC))
        for step in order:
            if step in asynchronous:  # such steps are long, and keep no pointers
                written = {op.dst for op in flow.all_ops[step] if op.dst > 0}
                self._rows |= {row: _unknown(row, next(self._count)) for row in sorted(written)}
                continue
            for index, op in enumerate(flow.all_ops[step], flow.span(step).start):
                if has_result(op.op) or op.op == Op.STORE:
                    self._visit(index, op, *(self._rows.get(r) or _unknown(r) for r in sources(op)))

    def _visit(self, index: int, op: MicroOp, a: _Value, *rest: _Value) -> None:
        if op.op in (Op.MOVE, Op.DEFINED):
            self._rows[op.dst] = a
        elif op.op in ACCESSES:
            low = a.fingerprint + rest[0].fingerprint & _WORD
            self._access(index, op, max(a.buffer, rest[0].buffer) & ~_WORD | low, rest[1])
        else:
            self._rows[op.dst] = self._through_lane(index, op, a, *rest) or _compute(
                op.op, a, *rest
            )
            if buffer := max(each.buffer for each in (a, *rest)):
                self._rows[op.dst] = self._rows[op.dst]._replace(buffer=buffer)
            if op.op == Op.EQUAL and op.a == Row.LANE and rest[0].constant:
                self._lane_tests[self._rows[op.dst]] = rest[0]

    def _access(self, index: int, op: MicroOp, place: int, data: _Value) -> None:
        self.of[index].add(place)
        if op.op == Op.STORE:
            self._stores[place].add(op.step)
            if data.constant_half and op.size <= 2:
                self.constants.add(index)
            self._memory[place] = data._replace(constant=False)
        else:
            self._loads[op.step].add(place)
            if known := place in self._memory and not op.flags & _CHANGEABLE:
                self.reloads.add(index)
            self._rows[op.dst] = (
                self._memory[place] if known else _unknown(op.op, next(self._count))
            )

    def _through_lane(
        self, index: int, op: MicroOp, a: _Value, b: _Value, c: _Value
    ) -> _Value | None:
        """A register keeps its fingerprint when one lane is set, so the two name that lane."""
        if op.op == Op.SELECT and op.dst == op.c and a in self._lane_tests:
            place = _unknown(c, self._lane_tests[a]).fingerprint
            self._memory[place] = b._replace(constant=False)
            self._lane_writes[place].append(index)
            return c
        if op.op == Op.READ_LANE and (place := _unknown(a, b).fingerprint) in self._lane_writes:
            self.lanes |= dict.fromkeys((index, *self._lane_writes[place]), place)
            return self._memory[place]
        return None

    def read_by(self, load: int) -> set[int]:
        return self._loads[load]

    def stores_over(self, load: int) -> set[int]:
        """The steps that write what this one reads."""
        return {store for place in self._loads[load] for store in self._stores[place]}
