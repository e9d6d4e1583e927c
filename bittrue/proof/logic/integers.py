"""Symbolic integers that never overflow: each result is as wide as its range needs.

A condition is 0 or 1. The functions here take Python's integers too, so a specification can be run
as well as proved.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from bittrue.proof.logic import words
from bittrue.proof.logic.words import Word

Operand: TypeAlias = "Int | int"


def _width(low: int, high: int) -> int:
    return max((each if each >= 0 else ~each).bit_length() for each in (low, high)) + 1


class Int:
    def __init__(self, word: Word, low: int, high: int) -> None:
        """`word` is signed, and its value lies from `low` to `high`."""
        self.word = words.resized(word, _width(low, high), is_signed=True)
        self.low, self.high = low, high

    @staticmethod
    def of(value: Operand) -> "Int":
        return (
            value
            if isinstance(value, Int)
            else Int.signed(words.constant(value, _width(value, value)))
        )

    @staticmethod
    def signed(word: Word) -> "Int":
        *rest, sign = word = words.shortest(word)
        low = sum(1 << n for n, bit in enumerate(rest) if bit == 1) - ((sign != 0) << len(rest))
        high = sum(1 << n for n, bit in enumerate(rest) if bit != 0) - ((sign == 1) << len(rest))
        return Int(word, low, high)

    @staticmethod
    def unsigned(word: Word) -> "Int":
        return Int.signed((*word, 0))

    @staticmethod
    def between(low: int, high: int) -> "Int":
        """Make a variable."""
        if low == high:
            return Int.of(low)
        word = words.variable(_width(low, high) - (low >= 0), (low, high))
        return Int(word if low < 0 else (*word, 0), low, high)

    @property
    def known(self) -> int | None:
        value = words.known(self.word)
        return None if value is None else words.signed(value, len(self.word))

    def bits(self, width: int) -> Word:
        return words.resized(self.word, width, is_signed=True)

    def wrapped(self, width: int) -> "Int":
        return Int.unsigned(self.bits(width))

    def _monotonic(self, op: str, exact: Callable[[int, int], int], other: Operand) -> "Int":
        b = Int.of(other)
        ends = [exact(x, y) for x in (self.low, self.high) for y in (b.low, b.high)]
        width = _width(min(ends), max(ends))
        if op in ("shl", "ashr"):
            width = max(width, len(self.word), len(b.word))
        return Int(words.apply(op, self.bits(width), b.bits(width)), min(ends), max(ends))

    def _common(self, op: str, other: Operand) -> Word:
        b = Int.of(other)
        width = max(len(self.word), len(b.word))
        return words.apply(op, self.bits(width), b.bits(width))

    def __add__(self, other: Operand) -> "Int":
        return self._monotonic("add", operator.add, other)

    def __sub__(self, other: Operand) -> "Int":
        return self._monotonic("sub", operator.sub, other)

    def __rsub__(self, other: int) -> "Int":
        return Int.of(other) - self

    def __neg__(self) -> "Int":
        return 0 - self

    def __mul__(self, other: Operand) -> "Int":
        return self._monotonic("mul", operator.mul, other)

    def __lshift__(self, places: Operand) -> "Int":
        return self._monotonic("shl", operator.lshift, places)

    def __rlshift__(self, other: int) -> "Int":
        return Int.of(other) << self

    def __rshift__(self, places: Operand) -> "Int":
        return self._monotonic("ashr", operator.rshift, places)

    def __and__(self, other: Operand) -> "Int":
        return Int.signed(self._common("and", other))

    def __or__(self, other: Operand) -> "Int":
        return Int.signed(self._common("or", other))

    def __xor__(self, other: Operand) -> "Int":
        return Int.signed(self._common("xor", other))

    __radd__, __rand__, __ror__ = __add__, __and__, __or__

    def __eq__(self, other: Operand) -> "Int":  # type: ignore[override]
        return Int.unsigned(self._common("eq", other))

    def __ne__(self, other: Operand) -> "Int":  # type: ignore[override]
        return (self == other).negated

    def __lt__(self, other: Operand) -> "Int":
        return Int.unsigned(self._common("slt", other))

    def __gt__(self, other: Operand) -> "Int":
        return Int.of(other) < self

    def __le__(self, other: Operand) -> "Int":
        return (self > other).negated

    def __ge__(self, other: Operand) -> "Int":
        return (self < other).negated

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("a symbolic condition has no truth value")

    @property
    def negated(self) -> "Int":
        return Int.unsigned(words.inverted(self.condition))

    @property
    def condition(self) -> Word:
        return words.nonzero(self.word)

    def implies(self, other: "Int") -> "Int":
        return self.negated | other


TRUE, FALSE = Int.of(1), Int.of(0)


def choose(condition: Any, yes: Any, no: Any) -> Any:
    if not isinstance(condition, Int):
        return yes if condition else no
    a, b = Int.of(yes), Int.of(no)
    width = max(len(a.word), len(b.word))
    word = words.choose(condition.condition, a.bits(width), b.bits(width))
    return Int(word, min(a.low, b.low), max(a.high, b.high))


def larger(a: Any, b: Any) -> Any:
    if not isinstance(found := choose(a < b, b, a), Int):
        return found
    return Int(found.word, max(Int.of(a).low, Int.of(b).low), found.high)


def smaller(a: Any, b: Any) -> Any:
    if not isinstance(found := choose(a < b, a, b), Int):
        return found
    return Int(found.word, found.low, min(Int.of(a).high, Int.of(b).high))


def every(*conditions: Int) -> Int:
    return some(*(each.negated for each in conditions)).negated


def some(*conditions: Int) -> Int:
    return Int.unsigned(words.nonzero(tuple(each.condition[0] for each in conditions)))
