"""Prove that two terms are equal for every input.

Both are expanded back to a cut, whose terms become free variables within their ranges. That only
adds possible values, so equality at any cut is a proof. Cuts that are small enough to
exhaust are tried first, and then the solver is given the others, from the shallowest.
"""

import heapq
import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bittrue.base import interrupts
from bittrue.mutation.streams.terms import Bits, Mask, Term, cut
from bittrue.proof.logic import words
from bittrue.proof.logic.integers import Int
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.proof.logic.words import Word
from bittrue.sim.microcode.microops import Op

_DEEPEST = 600  # terms above a cut
_TRIALS = 4096  # random values that must agree before a proof is tried
_MOST_EVALUATIONS = 4e7  # for one exhaustion; more go to the solver
_CHUNK = 1 << 14
_QUERY_SECONDS = 2

_MODULAR = {Op.ADD: "add", Op.SUB: "sub", Op.MUL: "mul", Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_WHOLE = {
    Op.SHIFT_LEFT: "shl",
    Op.SHIFT_RIGHT: "shr",
    Op.SHIFT_RIGHT_SIGNED: "ashr",
    Op.EQUAL: "eq",
    Op.LESS: "ult",
    Op.LESS_SIGNED: "slt",
}

Case = tuple[tuple[int, ...], tuple[tuple[int, int], ...]]  # the constants, and the free ranges


@dataclass
class _Cut:
    goal: tuple[Term, Term]
    inner: Sequence[Term]  # operands first
    free: Sequence[Term]

    @cached_property
    def constants(self) -> list[Term]:
        used = (*self.goal, *(x for term in self.inner for x in term.args))
        return [x for x in dict.fromkeys(used) if x.is_constant]

    @property
    def shape(self) -> Hashable:
        """What is the same in each iteration of a loop."""
        terms = [*self.constants, *self.free, *self.inner]
        number = {term: n for n, term in enumerate(terms)}.__getitem__
        steps = tuple((x.op, x.table_bytes, *map(number, x.args)) for x in self.inner)
        return tuple((x.width, x.is_signed) for x in terms), steps, *map(number, self.goal)

    def cases(self, threads: Mask) -> list[Case]:
        """Group the threads that have the same constants, and join their ranges."""
        groups: dict[tuple[int, ...], list[int]] = {}
        table = np.array([x.values for x in self.constants], np.uint64).reshape(-1, len(threads))
        for thread in np.flatnonzero(threads).tolist():
            groups.setdefault(tuple(table[:, thread].tolist()), []).append(thread)
        spans = [x.span for x in self.free]
        return [
            (key, tuple((int(low[own].min()), int(high[own].max())) for low, high in spans))
            for key, own in groups.items()
        ]

    def agrees(self, given: Mapping[Term, Bits]) -> bool:
        values = {x: cut(bits, x.width, x.is_signed) for x, bits in given.items()}
        for term in self.inner:
            values[term] = term.compute(*(values[x] for x in term.args))
        return bool((values[self.goal[0]] == values[self.goal[1]]).all())

    def agrees_at_random(self, threads: Mask, random: np.random.Generator) -> bool:
        chosen = random.choice(np.flatnonzero(threads), _TRIALS)
        given = {x: x.values[chosen] for x in self.constants}
        for term in self.free:
            low, high = (end[chosen] for end in term.span)
            values = random.integers(low, high, endpoint=True)
            shortened = values >> random.integers(-term.width, term.width, _TRIALS).clip(0)
            given[term] = shortened.clip(low, high).view(np.uint64)
        return self.agrees(given)

    def agrees_everywhere(self, case: Case) -> bool:
        fixed = {x: np.array([v], np.uint64) for x, v in zip(self.constants, case[0], strict=True)}
        for start in range(0, total := _size(case), _CHUNK):
            rest, given = np.arange(start, min(start + _CHUNK, total)), dict(fixed)
            for term, (low, high) in zip(self.free, case[1], strict=True):
                rest, place = np.divmod(rest, high - low + 1)
                given[term] = (place + low).view(np.uint64)
            if not self.agrees(given):
                return False
        return True

    def is_proved(self, case: Case) -> bool:
        found = {x: words.constant(v, 64) for x, v in zip(self.constants, case[0], strict=True)}
        for term, span in zip(self.free, case[1], strict=True):
            found[term] = _extended(term, Int.between(*span).bits(64))
        for term in self.inner:
            found[term] = _extended(term, _word(term, *(found[x] for x in term.args)))
        same = Int.unsigned(words.apply("eq", *(found[x] for x in self.goal)))
        return not Solver(_QUERY_SECONDS).satisfy([same.negated])


def _size(case: Case) -> int:
    return math.prod(high - low + 1 for low, high in case[1])


def _extended(term: Term, word: Word) -> Word:
    return words.resized(words.resized(word, term.width), 64, term.is_signed)


def _word(term: Term, *args: Word) -> Word:
    a, width, op = args[0], term.width, term.op
    assert isinstance(op, Op)
    if op in _MODULAR:
        return words.apply(_MODULAR[op], a[:width], args[1][:width])
    if op in _WHOLE:
        return words.apply(_WHOLE[op], *args)
    match op:
        case Op.UNEQUAL:
            return words.inverted(words.apply("eq", *args))
        case Op.SELECT:
            return words.choose(a[:1], args[1][:width], args[2][:width])
        case Op.BLEND:
            kept = words.apply("and", words.inverted(a), args[2])
            return words.apply("or", words.apply("and", a, args[1]), kept)
        case Op.POPCOUNT:
            return sum((Int.unsigned((bit,)) for bit in a), Int.of(0)).bits(64)
        case Op.LEADING_ZEROS:
            zeros = words.constant(64, 7)
            for place, bit in enumerate(a):
                zeros = words.choose((bit,), words.constant(63 - place, 7), zeros)
            return zeros
    assert op == Op.MOVE
    return a


def _cuts(a: Term, b: Term) -> Iterator[_Cut]:
    """Expand the latest terms first. Give each cut of one term, and others ever further apart."""
    inner: list[Term] = []
    leaves: list[Term] = []
    heap: list[tuple[int, Term]] = []
    seen: set[Term] = set()
    reached: Sequence[Term] = a, b
    due = 2.0
    while len(inner) < _DEEPEST:
        for term in reached:
            if not (term in seen or term.is_constant):
                leaves.append(term) if term.is_leaf else heapq.heappush(heap, (-term.serial, term))
            seen.add(term)
        free = [*leaves, *(term for _, term in heap)]
        if len(inner) >= due or len(free) == 1 or not heap:
            yield _Cut((a, b), inner[::-1], free)
            due = 1.4 * len(inner)
        if not heap:
            return
        inner.append(heapq.heappop(heap)[1])
        reached = inner[-1].args


class Prover:
    """All of its proofs share `seconds` of CPU time."""

    def __init__(self, seconds: float) -> None:
        self._deadline = time.process_time() + seconds
        self._random = np.random.default_rng(0)
        self._settled: dict[Hashable, bool] = {}

    def check_time(self) -> None:
        interrupts.check()
        if time.process_time() > self._deadline:
            raise UndecidedError("the proof ran out of time")

    def equal(self, a: Term, b: Term, threads: Mask) -> bool:
        """Say whether it can prove that the two are equal in these threads."""
        if a is b or not threads.any():
            return True
        if (a.values != b.values)[..., threads].any():
            return False
        large = []
        for each in _cuts(a, b):
            self.check_time()
            if each.agrees_at_random(threads, self._random):
                cases = each.cases(threads)
                if sum(map(_size, cases)) * len(each.inner) <= _MOST_EVALUATIONS:
                    if self._holds(each, cases, _Cut.agrees_everywhere):
                        return True
                elif not any(term.op == "lookup" for term in each.inner):
                    large.append((each, cases))
        try:
            return any(self._holds(*each, _Cut.is_proved) for each in large)
        except UndecidedError:  # a deeper cut would be harder still
            return False

    def _holds(self, each: _Cut, cases: Sequence[Case], how: Callable[[_Cut, Case], bool]) -> bool:
        shape = each.shape
        for case in cases:
            self.check_time()
            if (shape, case) not in self._settled:
                self._settled[shape, case] = how(each, case)
            if not self._settled[shape, case]:
                return False
        return True
