"""Rewrites a segment's micro-ops as fewer operations with the same effect on the registers.

The micro-ops become a graph of values, which is simplified as it is built. Values that no register
keeps are then dropped, and the others are each given a row.
"""

from collections.abc import Callable, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bittrue.sim.microcode.layout import SCRATCH_ROWS, SEGMENT_MICRO_OPS, SegmentOp, State, Tag
from bittrue.sim.microcode.microops import DOTS, LANES, Flag, MicroOp, Op, Row

_ACROSS_LANES = {Op.BALLOT, Op.READ_LANE, Op.TRANSPOSE, Op.TILE_PRODUCT}
OPTIMISED = SEGMENT_MICRO_OPS | {Op.DEFINED, Op.GUARD, Op.MEET, *_ACROSS_LANES}

# Plain integers, as an enum's members are slow to look up.
_MOVE, _ADD, _SUB, _MUL, _AND, _OR, _XOR, _SELECT, _BLEND = map(
    int, (Op.MOVE, Op.ADD, Op.SUB, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.SELECT, Op.BLEND)
)
_LEFT, _RIGHT, _RIGHT_SIGNED = map(int, (Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.SHIFT_RIGHT_SIGNED))
_BEGIN, _GUARD, _BALLOT, _DEFINED = map(int, (Op.BEGIN, Op.GUARD, Op.BALLOT, Op.DEFINED))
_LESS, _CONSTANT, _JOIN = map(int, (Op.LESS, SegmentOp.CONSTANT, SegmentOp.JOIN))
_MEET, _TILE_PRODUCT = int(Op.MEET), int(Op.TILE_PRODUCT)
_FORMATS_SHIFT = 8  # a tile's product has its formats above the number of its operation
_INPUT = -1  # a row's value when the segment starts
_ALL, _WORD, _WORD_SIGN = (1 << 64) - 1, (1 << 32) - 1, 1 << 31

_FOLDED = {op for op in Op if op < Op.FLOAT_ADD}  # floats depend on the rounding mode
_COMMUTING = {_ADD, _MUL, _AND, _OR, _XOR}
_WRAPPING = {_MOVE, _SUB, *_COMMUTING}  # the low bits of the result need only those of the sources
_ZERO_IS_NEUTRAL = {_ADD, _SUB, _OR, _XOR, _LEFT, _RIGHT, _RIGHT_SIGNED}
_FOR_ACTIVE_LANES = {Op.GUARD, Op.LOAD, Op.STORE, Op.BRANCH}
_CHEAP = {*_ZERO_IS_NEUTRAL, _AND}
# What a micro-op becomes if both of its sources are extended from 32 bits, with this sign bit.
_ON_WORDS: dict[int, tuple[tuple[int, int], ...]] = {
    Op.MUL: ((0, SegmentOp.MUL_WORDS), (_WORD_SIGN, SegmentOp.MUL_SIGNED_WORDS)),
    Op.UNEQUAL: ((0, SegmentOp.UNEQUAL_WORDS),),
    Op.LESS: ((0, SegmentOp.LESS_WORDS),),
    Op.LESS_SIGNED: ((_WORD_SIGN, SegmentOp.LESS_SIGNED_WORDS),),
}


class Rows(NamedTuple):
    """What the optimiser needs to know about a program's rows."""

    constants: dict[int, int]  # the value of each. Other rows below zero are temporaries
    wave_guards: set[int]  # a segment requires these guards to hold in every lane
    first_scratch: int


Operation = tuple[int, ...]  # the words of a `SegmentField` record


class Optimised(NamedTuple):
    body: list[Operation]
    guard: int | None  # the row that says which lanes are active afterwards, unless all are
    inputs: set[int]  # the rows that must be defined,
    required: set[int]  # and those that must hold in every lane
    outputs: set[int]
    instructions: int


class _Value:
    """An operation on other values. `ones` and `top` say what is known about the result."""

    __slots__ = (
        "a",
        "b",
        "c",
        "in_register",
        "keep",
        "last_user",
        "number",
        "ones",
        "op",
        "row",
        "sign",
        "top",
    )

    def __init__(
        self, op: int, a: "_Value", b: "_Value", c: "_Value", keep: int, sign: int
    ) -> None:
        self.op, self.a, self.b, self.c, self.keep, self.sign = op, a, b, c, keep, sign
        self.ones = _ALL if sign else keep  # the bits that may be set
        self.top = sign or 1 << 63  # the bits above this one repeat it
        self.number: int | None = None  # of a constant
        self.row: int | None = None
        self.last_user: _Value | None = None
        self.in_register = False

    def fits(self, keep: int, sign: int) -> bool:
        """Test whether cutting the value to a type would leave it unchanged."""
        return self.ones < sign or self.top <= sign if sign else self.ones <= keep

    def uncut(self, keep: int) -> "_Value":
        """Look through a move that leaves these bits as they are."""
        return self.a if self.op == _MOVE and self.keep >= keep else self


_NOTHING = _Value.__new__(_Value)  # in place of a source that an operation does not have
_Value.__init__(_NOTHING, _INPUT, _NOTHING, _NOTHING, _NOTHING, 0, 0)
_NOTHING.number = _NOTHING.row = 0


def _high_word(value: _Value) -> _Value | None:
    """Return the value whose low word this one has been shifted up from, if any."""
    shifted = value.op == _LEFT and value.keep == _ALL and value.b.number == 32
    return value.a.uncut(_WORD) if shifted else None


@lru_cache(maxsize=4096)
def _fold(op: int, a: int, b: int, c: int, keep: int, sign: int) -> int:
    """Compute an operation on constants, natively, so that it has only one definition."""
    from bittrue.sim.machine.native.jit import native_segment

    rows = np.repeat(np.array([a, b, c], np.uint64), LANES)
    tags, state = np.zeros(len(Tag), np.uint64), np.zeros(len(State), np.uint64)
    record = np.array([operation(op, 0, 0, 1, 2, keep, sign), operation(SegmentOp.FINISH)], "u8")
    native_segment()(state.ctypes.data, record.ctypes.data, 0, rows.ctypes.data, tags.ctypes.data)
    return int(rows[0])


def operation(
    op: int, dst: int = 0, a: int = 0, b: int = 0, c: int = 0, keep: int = 0, sign: int = 0
) -> Operation:
    formats, op = divmod(op, 1 << _FORMATS_SHIFT)
    return 2 * op + (sign != 0), dst & _ALL, a & _ALL, b & _ALL, c & _ALL, keep, sign | formats


class _Graph:
    def __init__(self, rows: Rows, private: Set[int]) -> None:
        self._rows, self._private = rows, private
        self.values: list[_Value] = []  # the operations, in the order that they run
        self.inputs: dict[int, _Value] = {}
        self.registers: dict[int, _Value] = {}  # those that have been written
        self.temporaries: dict[int, _Value] = {}
        self.required: set[int] = set()  # the wave guards that are taken to hold
        self.guard: _Value | None = None
        self.instructions, self.crosses_lanes, self.meets = 0, False, False
        self._known: dict[object, _Value] = {}

    def add(self, micro_op: MicroOp) -> None:
        op, dst, first, second, third, keep, sign, force, size, *_ = micro_op
        if op == _BEGIN:
            self.instructions += size
            self.guard, self.temporaries = None, {}
            return
        if op == _MEET:
            self.meets = self.crosses_lanes = True
            return
        a = self._read(first)
        if op == _GUARD:
            if first in self._rows.wave_guards and first not in self.registers:
                self.required.add(first)
            else:
                self.narrow_guard(first)
            return
        b = c = _NOTHING
        self.crosses_lanes |= op in _ACROSS_LANES or (dst >= 0 and force != 0)
        if op in (_MOVE, _DEFINED):
            op = _MOVE
        elif op != _BALLOT:
            b, c = self._read(second), self._read(third)
        elif self.guard is not None and not micro_op.flags & Flag.EVERY_LANE:
            a = self._make(_AND, self.guard, a, keep=1)
        if op == _TILE_PRODUCT:
            op |= micro_op.align << _FORMATS_SHIFT
        value = self._make(op, a, b, c, keep & _ALL, sign & _ALL)
        if self.guard is not None and not force:
            value = self._make(_SELECT, self.guard, value, self._read(dst))
        (self.temporaries if dst < 0 else self.registers)[dst] = value
        value.in_register |= dst >= 0 and dst not in self._private

    def narrow_guard(self, row: int) -> None:
        holds = self._read(row)
        self.guard = holds if self.guard is None else self._make(_AND, self.guard, holds, keep=1)

    def _read(self, row: int) -> _Value:
        value = (self.temporaries if row < 0 else self.registers).get(row) or self.inputs.get(row)
        if value is not None:
            return value
        if (number := self._rows.constants.get(row)) is not None:
            value = self._constant(number)
        else:
            value = self.inputs[row] = _Value(_INPUT, _NOTHING, _NOTHING, _NOTHING, _ALL, 0)
        value.op, value.row = _INPUT, row
        return value

    def _constant(self, number: int) -> _Value:
        value = self._known.get(number)
        if value is None:
            value = self._known[number] = _Value(_CONSTANT, _NOTHING, _NOTHING, _NOTHING, number, 0)
            value.number = number
            value.top = 1 << (number ^ -(number >> 63) & _ALL).bit_length()
            self.values.append(value)
        return value

    def _make(
        self,
        op: int,
        a: _Value,
        b: _Value = _NOTHING,
        c: _Value = _NOTHING,
        keep: int = _ALL,
        sign: int = 0,
    ) -> _Value:
        """Return the value of an operation, in the cheapest form that is known."""
        if a.number is not None:
            if b.number is not None and c.number is not None and op in _FOLDED:
                return self._constant(_fold(op, a.number, b.number, c.number, keep, sign))
            if op in _COMMUTING:
                a, b = b, a
        if op == _MOVE and a.fits(keep, sign):
            return a
        if op in _WRAPPING:
            a, b = a.uncut(keep), b.uncut(keep)
        if (same := self._reduced(op, a, b, c, keep)) is not None:
            return self._make(_MOVE, same, keep=keep, sign=sign)
        if op == _MOVE and a.op in _CHEAP and a.keep >= keep and not a.in_register:
            return self._make(a.op, a.a, a.b, a.c, keep, sign)
        op, a, b, c = self._fused(op, a, b, c, keep)
        value = self._known.get(key := (op, a, b, c, keep, sign))
        if value is None:
            value = self._known[key] = _Value(op, a, b, c, keep, sign)
            self.values.append(value)
        return value

    def _reduced(self, op: int, a: _Value, b: _Value, c: _Value, keep: int) -> _Value | None:
        """Return a value that has the same bits under `keep` as the operation's result, if any."""
        if op == _SELECT and a.number is not None:
            return b if a.number & 1 else c
        if op == _BLEND and a.number is not None and a.number & keep in (0, keep):
            return b if a.number & keep else c
        if op == _BLEND and a.number == _WORD and (high := _high_word(c)):
            rejoins = high.op == _RIGHT and high.b.number == 32 and high.keep >= _WORD
            return high.a if rejoins and high.a is b.uncut(_WORD) else None
        if op == _RIGHT and a.op == _BALLOT and b.row == Row.LANE and keep == 1:
            return a.a
        if a is b and op in (_XOR, _SUB):
            return self._constant(0)
        if (number := b.number) is None or op == _MOVE:
            return None
        if number == 0 and op in (_MUL, _AND):
            return b
        if (number == 0 and op in _ZERO_IS_NEUTRAL) or (number == 1 and op == _MUL):
            return a
        return a if op == _AND and number & keep == keep else None

    def _fused(
        self, op: int, a: _Value, b: _Value, c: _Value, keep: int
    ) -> tuple[int, _Value, _Value, _Value]:
        """Let an operation do the work of those that prepare its sources."""
        if op == _BLEND and a.number == _WORD and (high := _high_word(c)):
            return _JOIN, b.uncut(_WORD), high, _NOTHING
        if op == _ADD and b.op == _SUB and b.a.number == 0 and b.keep >= keep:
            return _SUB, a, b.b, _NOTHING
        if op in (_RIGHT, _RIGHT_SIGNED) and b.number is not None and b.number < 64:
            return op, a.uncut(keep << b.number | (1 << b.number) - 1), b, c
        if op in DOTS:
            return op, a.uncut(_WORD), b.uncut(_WORD), c
        for sign, fused in _ON_WORDS.get(op, ()):
            if (op == _MUL and keep <= _WORD) or (a.fits(_WORD, sign) and b.fits(_WORD, sign)):
                a, b = a.uncut(_WORD), b.uncut(_WORD)
                carries = op == _LESS and a.op == _ADD and a.keep == _WORD and a.a is b
                # A sum wraps below either term. A constant one does not tie up a register.
                return fused, a, a.b if carries and a.b.number is not None else b, _NOTHING
        return op, a, b, c


def optimise(
    ops: Sequence[MicroOp],
    rest_of_step: Sequence[MicroOp],
    rows: Rows,
    private: Set[int],
    is_unread: Callable[[int], bool],
) -> Optimised | None:
    """Return a segment's operations, or None if it needs more scratch rows than there are.

    No micro-op outside the segment reads the `private` registers. `is_unread` searches the code
    that follows, which is worth its time only for ballots: most are carries that nothing uses.
    """
    graph = _Graph(rows, private)
    for op in ops:
        graph.add(op)
    if [op.op for op in rest_of_step] == [Op.BRANCH]:  # it does nothing in the other lanes
        graph.narrow_guard(rest_of_step[0].b)
    wanted = {row for op in rest_of_step for row in (op.dst, op.a, op.b, op.c)}
    # When the plain loop runs these steps with lanes switched off, their old values must not show.
    lane_by_lane = all(op.op < _BEGIN or op.op in _FOR_ACTIVE_LANES for op in rest_of_step)
    lane_by_lane &= not (graph.required or graph.crosses_lanes)
    lane_by_lane &= not any(op.dst >= 0 and op.force for op in rest_of_step)
    dead = private - graph.inputs.keys() if lane_by_lane else set()
    outputs = {
        row: value
        for row, value in graph.registers.items()
        if row not in dead and not (value.op == _BALLOT and is_unread(row))
    }
    outputs |= {row: value for row, value in graph.temporaries.items() if row in wanted}
    guard = graph.guard if rest_of_step else None
    if guard is not None and guard.op == _INPUT and guard.row in outputs:
        graph.values.append(guard := _Value(_MOVE, guard, _NOTHING, _NOTHING, _ALL, 0))
    body = _allocate(graph, outputs, guard, rows.first_scratch)
    if body is None:
        return None
    if graph.meets:
        body.insert(0, operation(SegmentOp.MEET))
    inputs = graph.inputs.keys() | graph.required
    return Optimised(
        body, guard.row if guard else None, inputs, graph.required, {*outputs}, graph.instructions
    )


def _allocate(
    graph: _Graph, outputs: dict[int, _Value], guard: _Value | None, first_scratch: int
) -> list[Operation] | None:
    """Give each value that is needed a row, and return the operations that compute them.

    A value goes straight to its register if nothing later reads what that register held before.
    """
    values, homes = graph.values, dict[_Value, int]()
    for row, value in outputs.items():
        if value.op == _INPUT and value.row == row:
            continue
        if value.op == _INPUT or value in homes:
            values.append(value := _Value(_MOVE, value, _NOTHING, _NOTHING, _ALL, 0))
        homes[value] = row
    for value in (*homes, *([guard] if guard else ())):
        value.last_user = _NOTHING  # it is needed to the end
    for value in reversed(values):
        if value.last_user:
            for source in (value.a, value.b, value.c):
                source.last_user = source.last_user or value

    free = list(range(first_scratch + SCRATCH_ROWS - 1, first_scratch - 1, -1))
    busy = {row for row, value in graph.inputs.items() if value.last_user}
    body, late = [], []
    for value in values:
        if not value.last_user or value.op == _INPUT:
            continue
        a, b, c = value.a.row or 0, value.b.row or 0, value.c.row or 0
        for source, row in {value.a: a, value.b: b, value.c: c}.items():
            if source.last_user is value and source is not _NOTHING:
                free.append(row) if row >= first_scratch else busy.discard(row)
        home = homes.get(value)
        if home is not None and home not in busy:
            value.row = home
        elif free:
            value.row = free.pop()
            if home is not None:
                late.append(operation(_MOVE, home, value.row, keep=_ALL))
        else:
            return None
        body.append(operation(value.op, value.row, a, b, c, value.keep, value.sign))
    return body + late
