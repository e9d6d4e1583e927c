"""Works out what a program takes its data to be, from the instructions that use it.

SASS and RDNA loads have no type, so one pass in listing order follows each loaded word and each
constant through moves to the instructions that compute with it. Where paths join, a register that
only some of them write is forgotten. What cannot be followed is left out, never guessed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from bittrue.sim.microcode.layout import REGION_BITS, REGION_SHIFT
from bittrue.sim.microcode.microops import Flag, MicroOp, Op, column, has_result
from bittrue.sim.microcode.program import Image, Program, Source
from bittrue.sim.microcode.values import U32, U64, Type

UNKNOWN_WIDTH = 1 << 30
_MOVES = {Op.MOVE, Op.DEFINED, Op.UNDEFINED_IF}
_CARRIES = {*_MOVES, Op.BEGIN, Op.GUARD, Op.MEET, Op.SELECT, Op.READ_LANE, Op.LOAD, Op.STORE}
_CARRIES |= {Op.SYNC_LANES, Op.ORDER_LANES}
_BITWISE = {Op.AND, Op.OR, Op.XOR, Op.BLEND, Op.SHIFT_RIGHT, Op.TRANSPOSE}
# A select is spelled as on floats, for its sign modifiers, but also moves the halves of a double.
_UNTYPED = _CARRIES | _BITWISE
# Float code adds to and masks a float's bits, but does none of these to them.
_ARITHMETIC = {Op.MUL, Op.DIV, Op.DIV_SIGNED, Op.LESS, Op.LESS_SIGNED, Op.DOUBLE_FROM_SIGNED}
_RESULTS = set(filter(has_result, Op))
# Enough to form the address of an argument.
_FOLDS: dict[int, Callable[[int, int, int], int]] = {
    Op.ADD: lambda a, b, _: a + b,
    Op.MUL: lambda a, b, _: a * b,
    Op.AND: lambda a, b, _: a & b,
    Op.OR: lambda a, b, _: a | b,
    Op.SHIFT_LEFT: lambda a, n, _: a << min(n, 64),
    Op.SHIFT_RIGHT: lambda a, n, _: a >> min(n, 64),
    Op.BLEND: lambda mask, a, b: a & mask | b & ~mask,
}


class Untyped(Enum):
    INTEGER = auto()  # multiplied, divided, compared or converted as one
    BITS = auto()


Use = Type | Untyped  # a Type is always a float's
Uses = dict[Use, Source]  # each with the first instruction that makes it


class _Loaded(NamedTuple):
    step: int


class _Computed(NamedTuple):
    type: Type
    source: Source


_Value = int | _Loaded | _Computed


class ValueTypes:
    def __init__(self, program: Program, image: Image) -> None:
        self._program, self._image = program, image
        self.floats: set[Type] = set()  # all that it computes in
        self._accesses: dict[int, Uses] = defaultdict(dict)
        self._constants: dict[int, Uses] = defaultdict(dict)
        self._widths: dict[tuple[Source, int], int] = defaultdict(int)
        self._rows: dict[int, _Value] = dict(
            enumerate(image.constants.tolist(), -len(image.constants))
        )
        code, starts, joins = image.code.tolist(), image.entries.tolist(), self._joins()
        for step, (start, end) in enumerate(zip(starts, [*starts[1:], len(code)], strict=True)):
            if step in joins:
                self._forget(*joins[step])
            self._visit(step, [MicroOp._make(fields) for fields in code[start:end]])

    def of_constant(self, bits: int) -> Uses:
        """Returns the uses of the constants and arguments that have the same low word."""
        return self._constants[bits & U32.mask]

    def of_accesses(self, steps: Iterable[int]) -> Uses:
        """Returns the uses of what some steps load, and the float types of what they store."""
        uses: Uses = {}
        for step in steps:
            uses = self._accesses[step] | uses
        return uses

    def width(self, step: int) -> int:
        """Returns the bytes that a step's whole instruction loads or stores for one thread."""
        source = self._program.source(step)
        return max(self._widths[source, Op.LOAD], self._widths[source, Op.STORE])

    def _joins(self) -> dict[int, tuple[int, int]]:
        """Finds for each branch target the span of steps that its branches skip or repeat."""
        code, spans = self._image.code, dict[int, tuple[int, int]]()
        branches = code[code[:, column("op")] == Op.BRANCH]
        for step, row in branches[:, [column("step"), column("a")]].tolist():
            if isinstance(target := self._rows.get(row), int):
                first, end = spans.get(target, (target, target))
                spans[target] = min(first, step), max(end, step + 1)
        return spans

    def _forget(self, first: int, end: int) -> None:
        code, entries = self._image.code, self._image.entries
        span = code[entries[first] : entries[min(end, len(entries) - 1)]]
        ops, rows = span[:, column("op")], span[:, column("dst")]
        for row in np.unique(rows[(rows >= 0) & np.isin(ops, list(_RESULTS))]).tolist():
            self._rows.pop(row, None)

    def _visit(self, step: int, ops: list[MicroOp]) -> None:
        rows, source = self._rows, self._program.source(step)
        results, sources = self._program.float_operands(step)
        kinds = {op.op for op in ops}
        typed = not kinds <= _UNTYPED
        self.floats.update((*results.values(), *sources.values()) if typed else ())
        floats = {rows[row]: type for row, type in sources.items() if typed and row in rows}
        for op in ops:
            if op.op == Op.LOAD:
                self._count(op, source)
                rows[op.dst] = self._load(op, step, results, source)
            elif op.op == Op.STORE:
                self._count(op, source)
                if isinstance(data := rows.get(op.c), _Computed):
                    self._accesses[step].setdefault(*data)
            elif op.op == Op.BRANCH:  # a block copy is a loop within one instruction
                self._widths[source, Op.LOAD] = UNKNOWN_WIDTH
            elif op.op in _RESULTS:
                if (value := self._compute(op, floats, source)) is None:
                    rows.pop(op.dst, None)
                else:
                    rows[op.dst] = value
        if typed and Op.LOAD not in kinds:
            rows.update({row: _Computed(type, source) for row, type in results.items()})

    def _count(self, op: MicroOp, source: Source) -> None:
        self._widths[source, op.op] += UNKNOWN_WIDTH if op.flags & Flag.COPY else op.size

    def _load(self, op: MicroOp, step: int, floats: dict[int, Type], source: Source) -> _Value:
        base, offset, space = self._rows.get(op.a), self._rows.get(op.b), self._program.memory
        if isinstance(base, int) and isinstance(offset, int):
            address = (base + offset) & U64.mask
            region = address >> REGION_SHIFT & (1 << REGION_BITS) - 1
            if region < len(space.areas) and not (area := space.areas[region]).writable:
                start = address - space.address(region)
                if area.data and 0 <= start < len(area.data):
                    bits = int.from_bytes(area.data[start : start + op.size], "little")
                    for type in floats.values():
                        self.of_constant(bits).setdefault(type, source)
                    return bits
        return _Loaded(step)

    def _compute(self, op: MicroOp, floats: dict[_Value, Type], source: Source) -> _Value | None:
        a, b, c = values = self._rows.get(op.a), self._rows.get(op.b), self._rows.get(op.c)
        if op.op in _MOVES or (op.op == Op.ADD and b == 0):
            return _cut(a, op)
        if op.op == Op.ADD and a == 0:  # SASS moves a value by adding it to 0 * 0
            return _cut(b, op)
        if op.op not in _CARRIES:
            untyped = Untyped.INTEGER if op.op in _ARITHMETIC else Untyped.BITS
            for value in values:
                # Masking an argument says nothing against its being a float.
                if isinstance(value, int) and (value in floats or op.op not in _BITWISE):
                    self.of_constant(value).setdefault(floats.get(value, untyped), source)
                elif isinstance(value, _Loaded):
                    self._accesses[value.step].setdefault(floats.get(value, untyped), source)
        if op.op in _FOLDS and isinstance(a, int) and isinstance(b, int) and isinstance(c, int):
            return _cut(_FOLDS[op.op](a, b, c), op)
        return None


def _cut(value: _Value | None, op: MicroOp) -> _Value | None:
    """Cuts a constant to the micro-op's result type, as the native loop does."""
    if not isinstance(value, int):
        return value
    return (((value & op.keep) ^ op.sign) - op.sign) & U64.mask
