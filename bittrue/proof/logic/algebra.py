"""Show that two words are equal by expanding both as polynomials in their operands' bits.

A SAT solver cannot compare two multipliers that are built differently, and this can.
"""

from collections import defaultdict
from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

from bittrue.proof.logic import words
from bittrue.proof.logic.words import Bit, Node, Word

Terms = dict[frozenset[Bit], Fraction | int]  # a coefficient for each product of bits

_MOST_TERMS = 200_000


class _Polynomial(NamedTuple):
    """A polynomial in bits, whose value is an integer from `low` to `high`."""

    terms: Terms
    low: int
    high: int

    def plus(self, other: "_Polynomial", factor: int = 1) -> "_Polynomial":
        terms = defaultdict(int, self.terms)
        for bits, coefficient in other.terms.items():
            terms[bits] += factor * coefficient
        low, high = sorted((factor * other.low, factor * other.high))
        return _Polynomial({k: v for k, v in terms.items() if v}, self.low + low, self.high + high)

    def times(self, other: "_Polynomial") -> "_Polynomial":
        if len(self.terms) * len(other.terms) > _MOST_TERMS:
            raise OverflowError
        terms: Terms = defaultdict(int)
        for ours, a in self.terms.items():
            for theirs, b in other.terms.items():
                terms[ours | theirs] += a * b
        ends = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return _Polynomial(terms, min(ends), max(ends))


def _of_bits(word: Word, is_signed: bool) -> _Polynomial:
    terms: Terms = defaultdict(int)
    low = high = 0
    for n, bit in enumerate(word):
        weight = -(1 << n) if is_signed and n == len(word) - 1 else 1 << n
        if bit != 0:
            terms[frozenset(() if bit == 1 else [bit])] += weight
            low, high = (
                low + weight * (bit == 1 or weight < 0),
                high + weight * (bit == 1 or weight > 0),
            )
    return _Polynomial(terms, low, high)


def are_equal(a: Word, b: Word, opaque: Collection[Node] = ()) -> bool:
    """Try to prove two words equal. False means only that no proof was found.

    The bits of `opaque` nodes are treated as variables, and not expanded.
    """
    expansion = _Expansion(opaque)
    try:
        difference = expansion.congruent(a).plus(expansion.congruent(b), -1)
    except OverflowError:
        return False
    return all(each % (1 << len(a)) == 0 for each in difference.terms.values())


class _Expansion:
    def __init__(self, opaque: Collection[Node]) -> None:
        self._opaque = opaque
        self._nodes: dict[tuple[Node, int], _Polynomial] = {}

    def congruent(self, word: Word) -> _Polynomial:
        """Return a polynomial that equals the word modulo 2 ** len(word)."""
        if len(short := words.shortest(word)) < len(word):
            return self._exact(short, is_signed=True)
        total, at, runs = _of_bits((), False), 0, words.runs(word)
        for run in runs:
            part = word[at : at + run.count]
            if run is not runs[-1]:
                value = self._exact(part, is_signed=False)
            else:
                value = self._slice(part) or _of_bits(part, is_signed=True)
            total, at = total.plus(value, 1 << at), at + run.count
        return total

    def _exact(self, word: Word, is_signed: bool) -> _Polynomial:
        found = self.congruent(word) if words.runs(word)[1:] else self._slice(word)
        lowest = -(1 << len(word) - 1) if is_signed else 0
        if found and lowest <= found.low and found.high < lowest + (1 << len(word)):
            return found
        return _of_bits(word, is_signed)

    def _slice(self, word: Word) -> _Polynomial | None:
        """Return a congruent polynomial for adjacent bits of one node, without the lower bits."""
        node, first, count, repeated = words.runs(word)[0]
        if not node or repeated or not (whole := self._node(node, first + count)):
            return None
        if not first:
            return whole
        upper = whole.plus(_of_bits(node.bits[:first], False), -1).terms
        scaled: Terms = {bits: Fraction(each, 1 << first) for bits, each in upper.items()}
        return _Polynomial(scaled, whole.low >> first, whole.high >> first)

    def _node(self, node: Node, bits: int) -> _Polynomial | None:
        """Return a congruent polynomial for a node's low bits, from its operands' low bits."""
        if node in self._opaque or node.op not in ("add", "sub", "mul", "choose"):
            return None
        if (node, bits) not in self._nodes:
            a, b = (self.congruent(each[:bits]) for each in node.args[-2:])
            if node.op == "choose":
                mixed = b.plus(_of_bits(node.args[0], False).times(a.plus(b, -1)))
                found = _Polynomial(mixed.terms, min(a.low, b.low), max(a.high, b.high))
            else:
                found = a.times(b) if node.op == "mul" else a.plus(b, 1 if node.op == "add" else -1)
            self._nodes[node, bits] = found
        return self._nodes[node, bits]
