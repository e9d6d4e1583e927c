"""Confirm a diagnosis on fresh inputs, because a few outputs can fit a bug pattern by chance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from bittrue.backends.dut import DutBackend
from bittrue.backends.hosted import Hosted
from bittrue.check import aim
from bittrue.check.compare import Mismatch
from bittrue.check.diagnosis import ROUNDING, Evidence, Suspect, suspects
from bittrue.check.dut_inputs import STEP, Codes, Inputs
from bittrue.check.stimulus import chunk_size
from bittrue.errors import ExecutionError
from bittrue.golden.graph import Graph, Node, Tensors

_FRESH_SEED = 2**63  # beyond those that a user can give
_TELLING = 4  # samples for each of several roundings that fit
_LEAST_EXPLAINED = 2  # fresh samples that a bug pattern must get wrong just as the design does


class DutConfirmation:
    """Confirms diagnoses on a DUT. Leaving its context ends the DUT's simulation."""

    def __init__(self, graph: Graph, hosted: Hosted) -> None:
        assert isinstance(hosted.backend, DutBackend)
        self._backend, self._graph, self._inputs = hosted.backend, graph, Inputs(graph)
        self._inputs.refuse_constant()
        self._fresh: dict[int, list[Evidence] | None] = {}  # by tensor
        self._scores: dict[tuple[int, str], int | None] = {}  # on those
        self._told: dict[tuple[str, ...], tuple[str, ...]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._backend.simulator.close()

    def confirmed(self, mismatch: Mismatch, golden: Tensors) -> Mismatch:
        node = next(each for each in self._graph.nodes if each.output == mismatch.tensor)
        nearby = None
        names = []
        for name in mismatch.explained_by or ():
            score = self._fresh_score(node, name)
            if score is not None and score < _LEAST_EXPLAINED:  # a fault that few inputs meet
                codes = self._inputs.codes(golden, mismatch.sample)
                nearby = nearby or self._evidence(node, list(self._inputs.nearby(codes)))
                more = _score(node, name, nearby)
                score = None if more is None else score + more
            names += [name] if (score or 0) >= _LEAST_EXPLAINED else []
        kept = self._told_apart(node, tuple(names))
        return replace(mismatch, explained_by=mismatch.explained_by and kept)

    def _told_apart(self, node: Node, names: tuple[str, ...]) -> tuple[str, ...]:
        """Separate rival rounding bugs by searching for the few accumulators on which they differ.

        Any that remain behave alike on this layer.
        """
        rivals = [each for each in suspects(node) if each.name in names and each.family == ROUNDING]
        if not rivals[1:] or STEP not in self._inputs.kinds:
            return names
        if names not in self._told:
            rng = np.random.default_rng(0)
            targets = partial(
                aim.telling, [partial(each.output, raw=False) for each in rivals], rng
            )
            samples = [self._inputs.reaching(targets, rng) for _ in range(_TELLING * len(rivals))]
            evidence = self._evidence(node, samples)
            self._told[names] = tuple(n for n in names if _score(node, n, evidence) is not None)
        return self._told[names]

    def _fresh_score(self, node: Node, name: str) -> int | None:
        if node.output not in self._fresh:
            samples = [codes for _, codes in self._inputs.directed(_FRESH_SEED)]
            found = self._evidence(node, samples) or []
            # An output that is stuck fits any fault that saturates the layer.
            is_stuck = all(np.array_equal(each.got, found[0].got) for each in found)
            self._fresh[node.output] = None if is_stuck else found
        if (key := (node.output, name)) not in self._scores:
            self._scores[key] = _score(node, name, self._fresh[node.output])
        return self._scores[key]

    def _evidence(self, node: Node, samples: Sequence[Codes]) -> list[Evidence] | None:
        """Return what the DUT gives for these inputs, or None if it does not finish."""
        found, size = [], chunk_size(self._graph)
        for start in range(0, len(samples), size):
            golden = self._inputs.golden(samples[start : start + size])
            try:
                got = self._backend.aside(golden)[node.output]
            except ExecutionError:
                return None
            found += [Evidence(node, golden, got, n) for n in range(len(got))]
        return found


def _score(node: Node, name: str, samples: Sequence[Evidence] | None) -> int | None:
    """Count the wrong samples that a bug pattern explains, or return None if one refutes it.

    A sample that an unrelated pattern explains may have met a second bug, so it is ignored.
    """
    if samples is None:
        return None
    everyone = suspects(node)

    def score(form: Suspect) -> int | None:
        others, explained = [each for each in everyone if each.family != form.family], 0
        for sample in samples:
            found = sample.judge(form)
            if found is False and not (sample.is_wrong and any(map(sample.judge, others))):
                return None
            explained += bool(found)
        return explained

    scores = (score(each) for each in everyone if each.name == name)
    return max((each for each in scores if each is not None), default=None)
