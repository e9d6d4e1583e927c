"""Symbolic values for every thread of a launch at once, each with a range and random samples.

A term is a micro-op or a table lookup on other terms, a constant for each thread, or a variable.
Equal expressions are one object, so two kernels that compute alike end with the very same terms.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.microcode.microops import Op

Bits = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Range = tuple[NDArray[np.int64], NDArray[np.int64]]  # each thread's lowest and highest

_ONE, _63 = np.uint64(1), np.uint64(63)
_SAMPLES = 256  # of each term, shared among the threads
_SAFE = 2.0**62  # a bound past this might overflow int64

# The integer micro-ops, by their number of operands. Any other gives a variable.
ARITHMETIC: dict[Op, tuple[int, Callable[..., Any]]] = {
    Op.MOVE: (1, lambda a: a),
    Op.ADD: (2, np.add),
    Op.SUB: (2, np.subtract),
    Op.MUL: (2, np.multiply),
    Op.AND: (2, np.bitwise_and),
    Op.OR: (2, np.bitwise_or),
    Op.XOR: (2, np.bitwise_xor),
    Op.SHIFT_LEFT: (2, lambda a, n: (a << (n & _63)) * (n < 64)),
    Op.SHIFT_RIGHT: (2, lambda a, n: (a >> (n & _63)) * (n < 64)),
    Op.SHIFT_RIGHT_SIGNED: (2, lambda a, n: _signed(a) >> _signed(np.minimum(n, _63))),
    Op.EQUAL: (2, np.equal),
    Op.UNEQUAL: (2, np.not_equal),
    Op.LESS: (2, np.less),
    Op.LESS_SIGNED: (2, lambda a, b: _signed(a) < _signed(b)),
    Op.SELECT: (3, lambda condition, a, b: np.where(condition & _ONE, a, b)),
    Op.BLEND: (3, lambda mask, a, b: a & mask | b & ~mask),
    Op.POPCOUNT: (1, np.bitwise_count),
    Op.LEADING_ZEROS: (1, lambda a: 64 - np.bitwise_count(_smeared(a))),
}


def _signed(bits: Bits) -> NDArray[np.int64]:
    return bits.view(np.int64)


def _smeared(bits: Bits) -> Bits:
    for places in (1, 2, 4, 8, 16, 32):
        bits = bits | bits >> np.uint64(places)
    return bits


def cut(values: NDArray[Any], width: int, is_signed: bool) -> Bits:
    """Keep the low bits, and extend them to 64."""
    bits = values.astype(np.uint64, copy=False)
    if width == 64:
        return bits
    sign = np.uint64(is_signed << width - 1)
    bits = bits & np.uint64((1 << width) - 1)
    return (bits ^ sign) - sign if is_signed else bits


@dataclass(eq=False)
class Term:
    """Its value is some number in `span`, cut to `width` bits and extended."""

    op: Op | Literal["constant", "variable", "ballot", "lookup"]
    args: tuple["Term", ...]
    width: int
    is_signed: bool
    values: Bits  # [sample][thread], or for a constant [thread]
    serial: int  # greater than that of any operand
    given_span: Range | None = None
    table: NDArray[Any] | None = None  # of a lookup, whose operand is an index

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    @property
    def is_leaf(self) -> bool:
        return self.op in ("constant", "variable", "ballot")

    @property
    def table_bytes(self) -> bytes:
        return b"" if self.table is None else self.table.tobytes()

    @cached_property
    def holds(self) -> Mask:
        """The threads in which a constant is true."""
        return np.asarray(self.values & _ONE, bool)

    def compute(self, *operands: Bits) -> Bits:
        if self.table is not None:
            entries = self.table.take(_signed(operands[0]), mode="clip")
            return cut(entries, self.width, self.is_signed)
        assert isinstance(self.op, Op)
        return cut(ARITHMETIC[self.op][1](*operands), self.width, self.is_signed)

    @property
    def span(self) -> Range:
        pending = [self]
        while self.given_span is None:  # a chain of sums is too long for recursion
            term = pending[-1]
            if missing := [x for x in term.args if x.given_span is None and not term.is_leaf]:
                pending += missing
            elif pending.pop().given_span is None:
                term.given_span = _span(term)
        return self.given_span

    @property
    def limits(self) -> tuple[int, int]:
        """The range of its type, with 64 bits taken as signed."""
        low = -(1 << self.width - 1) if self.is_signed or self.width == 64 else 0
        return low, low + (1 << self.width) - 1

    @cached_property
    def exact(self) -> Range:
        """The range of the value itself, as an int64."""
        (low, high), (least, most) = self.span, self.limits
        fits = (low >= least) & (high <= most)
        return np.where(fits, low, least), np.where(fits, high, most)

    def modulo(self, width: int) -> Range:
        """Return a range that holds a number with the same low bits."""
        if self.is_constant:
            return (_signed(cut(self.values, width, True)),) * 2
        return self.span if width <= self.width else self.exact


def _span(term: Term) -> Range:
    if term.is_constant:
        return (_signed(term.values),) * 2
    least, most = term.limits
    nothing = np.zeros(term.values.shape[-1], np.int64)
    ends, known = _ends(term) or ([nothing], nothing != 0)
    low, high = np.min(ends, axis=0), np.max(ends, axis=0)
    known = known & (high.astype(float) - low < 2.0**term.width)
    return np.where(known, low, least), np.where(known, high, most)


def _ends(term: Term) -> tuple[list[NDArray[np.int64]], Any] | None:
    """Return values between which the result lies, and the threads for which that is so."""
    args, width = term.args, term.width
    match term.op:
        case Op.MOVE:
            return [*args[0].modulo(width)], True
        case Op.ADD | Op.SUB | Op.MUL:
            return _corners(ARITHMETIC[term.op][1], args[0].modulo(width), args[1].modulo(width))
        case Op.SHIFT_LEFT if args[1].is_constant:
            factor = _signed(_ONE << np.minimum(args[1].values, np.uint64(62)))
            ends, known = _corners(np.multiply, args[0].modulo(width), (factor, factor))
            return ends, known & (args[1].values < 62)
        case Op.SHIFT_RIGHT | Op.SHIFT_RIGHT_SIGNED if args[1].is_constant:
            (low, high), places = args[0].exact, _signed(np.minimum(args[1].values, _63))
            as_signed = term.op == Op.SHIFT_RIGHT_SIGNED or (low >= 0) | (
                args[1].values <= 64 - width
            )
            return [low >> places, high >> places], as_signed
        case Op.AND:
            tops = [np.where(x.exact[0] >= 0, x.exact[1], 2**63 - 1) for x in args]
            top = np.minimum(*tops)
            return [top * 0, top], top < 2**63 - 1
        case Op.SELECT:
            yes, no = (x.modulo(width) for x in args[1:])
            if args[0].is_constant:
                return [np.where(args[0].holds, *pair) for pair in zip(yes, no, strict=True)], True
            return [*yes, *no], True
    return None


def _corners(operation: Callable[..., Any], a: Range, b: Range) -> tuple[list[Any], Any]:
    pairs = [(x, y) for x in a for y in b]
    sizes = [np.abs(operation(x.astype(float), y)) for x, y in pairs]
    return [operation(x, y) for x, y in pairs], np.max(sizes, axis=0) < _SAFE


class Terms:
    """Makes the terms of one launch, each only once."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._made: dict[Hashable, Term] = {}
        self._random = np.random.default_rng(0)

    def _add(self, key: Hashable, *fields: Any) -> Term:
        op, args, width, is_signed, values = fields
        self._made[key] = Term(op, args, width, is_signed, values, len(self._made))
        return self._made[key]

    def constant(self, values: NDArray[Any] | int) -> Term:
        bits = np.empty(self.threads, np.uint64)
        bits[:] = values
        key = bits.tobytes()
        return self._made.get(key) or self._add(key, "constant", (), 64, True, bits)

    def variable(self, key: Hashable, width: int = 64, is_signed: bool = False) -> Term:
        """Return the one variable that has this key."""
        return self._made.get(key := ("variable", key, width, is_signed)) or self._add(
            key, "variable", (), width, is_signed, self._drawn(width, is_signed)
        )

    def lookup(self, table: NDArray[np.signedinteger], index: Term) -> Term:
        if found := self._made.get(key := ("lookup", table.tobytes(), table.itemsize, index)):
            return found
        term = self._add(key, "lookup", (index,), 8 * table.itemsize, False, None)
        low, high = (np.full(self.threads, end, np.int64) for end in (table.min(), table.max()))
        term.table, term.given_span = table, (low, high)
        term.values = term.compute(index.values)
        return term

    def ballot(self, votes: Term) -> Term:
        """Return a wave's mask of the lanes in which `votes`, a single bit, is set."""
        key = "ballot", votes
        return self._made.get(key) or self._add(
            key, "ballot", (votes,), 32, False, self._drawn(32, False)
        )

    def apply(self, op: Op, width: int, is_signed: bool, *args: Term) -> Term:
        first = args[0]
        if op == Op.SELECT and first.is_constant and first.holds.all() == first.holds.any():
            op, args = Op.MOVE, (first := args[1 if first.holds[0] else 2],)
        if op == Op.MOVE and (width == 64 or (first.width, first.is_signed) == (width, is_signed)):
            return first
        if found := self._made.get(key := (op, args, width, is_signed)):
            return found
        values = cut(ARITHMETIC[op][1](*(x.values for x in args)), width, is_signed)
        if all(x.is_constant for x in args):
            self._made[key] = self.constant(values)
            return self._made[key]
        return self._add(key, op, args, width, is_signed, values)

    @property
    def _shape(self) -> tuple[int, int]:
        return max(2, _SAMPLES // self.threads), self.threads

    def _drawn(self, width: int, is_signed: bool) -> Bits:
        bits = self._random.integers(2**64, size=self._shape, dtype=np.uint64)
        return cut(bits, width, is_signed)
