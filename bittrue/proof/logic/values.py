"""Evaluate symbolic words, given values for some of their variables."""

import random
from collections.abc import Iterable, Mapping, Sequence

from bittrue.proof.logic.words import BINARY, Node, Run, Word, runs

Partial = tuple[int, int]  # a value, and which of its bits are unknown; those are 0 in it


class Model(dict[Node, Partial]):
    """Values for some variables. Even an empty model is true, to tell it from None."""

    def __bool__(self) -> bool:
        return True


class Values:
    """Evaluates the nodes in `order`, which lists operands first.

    A bit is unknown if it depends on an array, or on a variable with no value.
    """

    def __init__(self, order: Iterable[Node], given: Mapping[Node, Partial]) -> None:
        self._found = found = dict(given)
        for node in order:
            if node not in found:
                found[node] = self._computed(node)

    def __getitem__(self, word: Word) -> int | None:
        value, unknown = self.gathered(runs(word))
        return None if unknown else value

    def gathered(self, parts: Sequence[Run]) -> Partial:
        value = unknown = at = 0
        for node, first, count, repeated in parts:
            if node is None:
                value |= first << at
            else:
                own, missing = self._found.get(node, (0, -1))
                own, missing, mask = own >> first, missing >> first, (1 << count) - 1
                value |= (-(own & 1) & mask if repeated else own & mask) << at
                unknown |= (-(missing & 1) & mask if repeated else missing & mask) << at
            at += count
        return value, unknown

    def _computed(self, node: Node) -> Partial:
        op, ones = node.op, (1 << node.width) - 1
        if op == "choose":
            condition, unknown = self.gathered(node.runs[0])
            if not unknown:
                return self.gathered(node.runs[2 - condition])
        elif op not in BINARY:
            return 0, ones
        (a, x), (b, y) = self.gathered(node.runs[-2]), self.gathered(node.runs[-1])
        if op == "choose":
            return a & b, x | y | a ^ b
        if op == "and":
            return a & b, (x | y) & (a | x) & (b | y)
        if op == "or":
            return a | b, (x | y) & ~(a | b)
        if op == "xor":
            return (a ^ b) & ~(x | y), x | y
        if op == "eq" and (a ^ b) & ~(x | y):
            return 0, 0
        return (0, ones) if x or y else (BINARY[op](a, b, len(node.args[0])) & ones, 0)


def drawn(order: Iterable[Node], rng: random.Random) -> Model:
    """Give each variable a value: an extreme, or one with any number of significant bits."""
    given = Model()
    for node in (each for each in order if each.op == "variable"):
        half = 1 << node.width - 1
        low, high = node.span or (-half, half - 1)
        value = rng.randint(low, high)
        shorter = min(max(value >> rng.randrange(node.width), low), high)
        given[node] = rng.choice((value, value, value, shorter, shorter, low, high)) % (2 * half), 0
    return given
