"""Decide whether a datapath with multipliers equals its specification."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bittrue.proof.logic import algebra, words
from bittrue.proof.logic.integers import TRUE, Int
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.proof.logic.values import Model, Values, drawn
from bittrue.proof.logic.words import Node, Word

_SAMPLES = 48
_MOST_CASES = 64


def _tried(wrong: Int, given: Int, others: Sequence[Word] = ()) -> Iterator[tuple[Model, Values]]:
    """Yield the evaluations on random inputs for which `given` holds."""
    order, rng = words.cone([wrong.word, given.word, *others]), random.Random(0)
    for _ in range(_SAMPLES):
        values = Values(order, model := drawn(order, rng))
        if values[given.condition]:
            yield model, values


def _unexpanded(got: Word, expected: Word) -> Iterator[set[Node]]:
    """Yield the sets of nodes that algebra may treat as variables, the quickest to try first."""
    ours, theirs = set(words.cone([got])), set(words.cone([expected]))
    # A multiplier in LUTs selects rows by an operand's bits, so both sides must keep those bits.
    selectors = set(words.nodes_of(*(n.args[0] for n in ours | theirs if n.op == "choose")))
    # The sum so far is on both sides, and its expansion grows exponentially with the pipeline.
    yield {node for node in ours & theirs if node.op != "mul"} | selectors
    yield selectors
    yield set()


def differs(solver: Solver, got: Word, expected: Word) -> Model | None:
    """Find inputs on which two sums of products differ."""
    if got == expected or any(
        algebra.are_equal(got, expected, opaque) for opaque in _unexpanded(got, expected)
    ):
        return None
    wrong = Int.unsigned(got) != Int.unsigned(expected)
    found = (model for model, values in _tried(wrong, TRUE) if values[wrong.condition])
    return next(found, None) or solver.satisfy([wrong])


@dataclass(frozen=True)
class Scaling:
    """The claim that `got` is `finish(value * factor)` whenever `given` holds."""

    got: Int
    value: Int
    factor: Int  # never negative
    finish: Callable[[Int], Int]
    shift: Int  # a variable, each of whose values gets a query of its own
    signals: Sequence[Word]  # inside the design, operands first
    given: Int = TRUE
    also: Int = TRUE  # a further claim

    def wrong(self, product: Int) -> Int:
        return (self.got != self.finish(product)) | self.also.negated


def scaling_differs(solver: Solver, claim: Scaling) -> Model | None:
    """Find inputs that break a scaling claim, or return None if it is proved.

    A SAT solver cannot reason through a wide multiplier, so the design is cut at its product.
    Random inputs show which signal is the product, and algebra proves that it is. The solver then
    proves the rest for an arbitrary product. With no such signal, the solver gets the whole claim.
    """
    wrong = claim.wrong(claim.value * claim.factor)
    if not solver.satisfy([claim.given]):
        raise UndecidedError("its assumptions contradict each other, so a proof would be vacuous")
    samples = []
    for model, values in _tried(wrong, claim.given):
        if values[wrong.condition]:
            return model
        samples.append(values)
    cuts = _products(solver, claim, samples)
    product = _any_product(claim)
    facts = [
        *(Int.signed(word) == product for word in cuts),
        (product > 0).implies(claim.value > 0) & (product < 0).implies(claim.value < 0),
    ]
    freed, loosely_wrong = set(words.nodes_of(*cuts)), claim.wrong(product)
    for case in _cases(claim.shift):
        if cuts and not solver.satisfy([claim.given, *facts, loosely_wrong], case, freed):
            continue
        for simpler in (*_powers_of_two(claim.factor), {}):
            if found := solver.satisfy([claim.given, wrong], case | simpler):
                return found
    return None


def _any_product(claim: Scaling) -> Int:
    zeros = next((n for n, bit in enumerate(claim.factor.word) if bit != 0), 0)
    product = claim.value * claim.factor
    return Int.between(product.low >> zeros, product.high >> zeros) << zeros


def _variable(number: Int) -> Node | None:
    node = next(words.nodes_of(number.word), None)
    return node if node and node.span else None


def _cases(shift: Int) -> list[dict[Node, int]]:
    node = _variable(shift)
    if not node or shift.high - shift.low > _MOST_CASES:
        return [{}]
    return [{node: each} for each in range(shift.low, shift.high + 1)]


def _powers_of_two(factor: Int) -> list[dict[Node, int]]:
    """Return factors that turn the product into a shift, which a solver can search quickly."""
    if not (node := _variable(factor)) or not node.span:
        return []
    low, high = node.span
    return [{node: each} for each in (1 << high.bit_length() - 1, 1) if low <= each]


def _products(solver: Solver, claim: Scaling, samples: Sequence[Values]) -> list[Word]:
    """Return the signals that are proved to be the product."""
    inside = set(words.cone([claim.got.word]))
    used = (each for each in claim.signals if inside.issuperset(words.nodes_of(each)))
    signals = [
        each for each in dict.fromkeys(map(words.shortest, used)) if words.known(each) is None
    ]

    def alike(wanted: Int) -> Iterator[Int]:
        for word in signals if samples else ():
            for found in (Int.signed(word), *([Int.unsigned(word)] if wanted.low >= 0 else [])):
                width = max(len(found.word), len(wanted.word))
                ours, theirs = words.runs(found.bits(width)), words.runs(wanted.bits(width))
                if all(each.gathered(ours) == each.gathered(theirs) for each in samples):
                    yield found

    def forms(wanted: Int) -> Iterator[Int]:
        yield wanted
        for found in alike(wanted):
            if found.word != wanted.word and not solver.satisfy([claim.given, found != wanted]):
                yield found

    def is_product(found: Int) -> bool:
        for value in forms(claim.value):
            for factor in forms(claim.factor):
                product, opaque = value * factor, set(words.nodes_of(value.word, factor.word))
                width = max(len(product.word), len(found.word))
                if algebra.are_equal(found.bits(width), product.bits(width), opaque) or (
                    len(found.word) >= len((claim.value * claim.factor).word)
                    and algebra.are_equal(found.word, product.bits(len(found.word)), opaque)
                ):
                    return True
        return False

    return [each.word for each in alike(claim.value * claim.factor) if is_product(each)]
