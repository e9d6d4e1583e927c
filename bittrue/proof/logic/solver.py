"""Ask Bitwuzla whether some conditions can hold together."""

import time
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from bittrue.base import interrupts
from bittrue.base.text import pip_install
from bittrue.errors import ToolError
from bittrue.proof.logic import words
from bittrue.proof.logic.integers import Int
from bittrue.proof.logic.values import Model
from bittrue.proof.logic.words import COMPARISONS, Node, Run

_KINDS = {op: f"BV_{op.upper()}" for op in words.BINARY} | {"eq": "EQUAL"}


class UndecidedError(Exception):
    """A property can be neither proved nor refuted. The message says why."""


class Solver:
    """Runs queries that share a budget of `seconds` of CPU time."""

    def __init__(self, seconds: float) -> None:
        try:
            import bitwuzla
        except ImportError:
            raise ToolError(
                f"proofs need a solver: run `{pip_install('bittrue[prove]')}`"
            ) from None
        self._library, self._seconds = bitwuzla, seconds
        self._deadline = time.process_time() + seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.process_time()

    def satisfy(
        self,
        conditions: Iterable[Int],
        fixed: Mapping[Node, int] | None = None,
        freed: Collection[Node] = (),
    ) -> Model | None:
        """Return values that make all the conditions true, or None if there are none.

        `fixed` gives some variables their values. Each node in `freed` is treated as a variable.
        """
        bits = [each.condition for each in conditions]
        if (0,) in bits:
            return None
        library = self._library
        options, terms = library.Options(), _Terms(library, fixed or {})
        options.set(library.Option.PRODUCE_MODELS, True)
        order = words.cone(bits, freed)
        for node in order:
            terms.add(node, is_free=node in freed)
        solver = library.Bitwuzla(terms.manager, options)
        solver.assert_formula(*terms.spans, *(terms.holds(words.runs(each)) for each in bits))
        solver.configure_terminator(lambda: self.seconds_left < 0 or interrupts.requested())
        with interrupts.deferred():
            result = solver.check_sat() if self.seconds_left > 0 else library.Result.UNKNOWN
            interrupts.check()
        if result == library.Result.UNKNOWN:
            raise UndecidedError(
                f"no answer in {self._seconds:g} seconds (--seconds sets the limit)"
            )
        if result == library.Result.UNSAT:
            return None
        variables = (node for node in order if node.op == "variable")
        return Model({n: (int(solver.get_value(terms[n]).value(2), 2), 0) for n in variables})


class _Terms(dict[Node, Any]):
    def __init__(self, library: Any, fixed: Mapping[Node, int]) -> None:
        self.manager, self._kinds, self._fixed = library.TermManager(), library.Kind, fixed
        self.spans: list[Any] = []

    def _make(self, kind: str, *operands: Any, indices: Iterable[int] = ()) -> Any:
        return self.manager.mk_term(getattr(self._kinds, kind), list(operands), list(indices))

    def _constant(self, value: int, width: int) -> Any:
        digits = f"{value % (1 << width):0{width}b}"
        return self.manager.mk_bv_value(self.manager.mk_bv_sort(width), digits, 2)

    def _run(self, run: Run) -> Any:
        if run.node is None:
            return self._constant(run.first, run.count)
        if run.count == run.node.width and not run.repeated:
            return self[run.node]
        last = run.first if run.repeated else run.first + run.count - 1
        part = self._make("BV_EXTRACT", self[run.node], indices=(last, run.first))
        return self._make("BV_REPEAT", part, indices=[run.count]) if run.repeated else part

    def _word(self, runs: list[Run]) -> Any:
        parts = [self._run(run) for run in reversed(runs)]
        return self._make("BV_CONCAT", *parts) if parts[1:] else parts[0]

    def holds(self, runs: list[Run]) -> Any:
        return self._make("EQUAL", self._word(runs), self._constant(1, 1))

    def add(self, node: Node, is_free: bool) -> None:
        manager, sort = self.manager, self.manager.mk_bv_sort(node.width)
        if node in self._fixed:
            self[node] = self._constant(self._fixed[node], node.width)
        elif node.op == "array":
            index = manager.mk_bv_sort(node.index_bits)
            self[node] = manager.mk_const(manager.mk_array_sort(index, sort))
        elif is_free or node.op == "variable":
            self[node] = term = manager.mk_const(sort)
            if node.span:
                low, high = (self._constant(each, node.width) for each in node.span)
                kind = "BV_SLE" if node.span[0] < 0 else "BV_ULE"
                self.spans += [self._make(kind, low, term), self._make(kind, term, high)]
        else:
            self[node] = self._operation(node)

    def _operation(self, node: Node) -> Any:
        if node.op == "choose":
            return self._make("ITE", self.holds(node.runs[0]), *map(self._word, node.runs[1:]))
        operands = map(self._word, node.runs)
        if node.array:
            return self._make(f"ARRAY_{node.op.upper()}", self[node.array], *operands)
        term = self._make(_KINDS[node.op], *operands)
        if node.op in COMPARISONS:
            return self._make("ITE", term, self._constant(1, 1), self._constant(0, 1))
        return term
