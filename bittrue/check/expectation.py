"""Check the golden model against arrays that the user recorded."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from bittrue.base.text import counted
from bittrue.check import runtime_fit
from bittrue.check.compare import Mismatch, compare_node, gaps_between
from bittrue.check.result import BackendResult, Difference
from bittrue.check.stimulus import Stimulus, chunk_size
from bittrue.check.verdict import Remarks
from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.arrays import Samples, Series
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.quant import validate

_RECORDED = "tensor_"  # and then what the runtime calls it
_EXPECTED = re.compile(rf"(?s){_RECORDED}.*|output(_\d+)?")


class Expectation:
    """Recorded arrays. Outputs cover all `count` samples; inner tensors may cover the first few."""

    def __init__(self, graph: Graph, named: arrays.Named, count: int, source: Samples) -> None:
        self._graph, self._source = graph, source
        known = {f"{_RECORDED}{graph.as_stored(tensor).key}": tensor for tensor in graph.shapes}
        recorded = arrays.take(graph, named, {k: t for k, t in known.items() if k in named})
        optional = recorded.keys() - graph.inputs and not any(k.startswith("output") for k in named)
        outputs = (
            {} if optional else arrays.take(graph, named, arrays.keys("output", graph.outputs))
        )
        wrong = [each.count for each in outputs.values() if each.count != count]
        if wrong := wrong or [each.count for each in recorded.values() if each.count > count]:
            raise InputError(
                "the expected output and the input must hold as many samples, "
                f"not {wrong[0]} and {count}"
            )
        self._outputs, self._recorded = outputs, recorded
        for tensor, series in (*outputs.items(), *recorded.items()):
            _check_values(graph, series, tensor)

        wanted = {*known, *(() if optional else arrays.keys("output", graph.outputs))}
        strays = [k for k in named if _EXPECTED.fullmatch(k) and k not in wanted]
        how_many = counted(len(strays), "array")
        unchecked = [
            f"not checked, as no layer writes them: {how_many}, such as {k!r}" for k in strays[:1]
        ]
        given = recorded | outputs
        covered = min(given[t].count if t in given else 0 for t in graph.outputs)
        rest = f"the outputs of {counted(count - covered, 'sample')} were not given, so not checked"
        self._remarks = Remarks(unchecked=(*unchecked, *([rest] if covered < count else [])))

    def check(self, golden: Tensors, start: int) -> BackendResult:
        """Check one chunk, whose first sample is number `start`."""
        started, graph = time.perf_counter(), self._graph
        stop = start + len(golden[graph.inputs[0]])
        outputs, recorded = (
            {t: series.read(start, stop) for t, series in each.items() if series.count > start}
            for each in (self._outputs, self._recorded)
        )
        for tensor in recorded.keys() & graph.inputs:
            x = recorded[tensor]
            if not np.array_equal(x, golden[tensor][: len(x)], equal_nan=True):
                with arrays.blaming(self._source):
                    raise InputError("its tensors were recorded for another input than this run's")

        compared = 0
        mismatch: Mismatch | None = None
        differences = []
        for node in graph.nodes:
            found = [each[node.output] for each in (outputs, recorded) if node.output in each]
            compared += max((array.size for array in found), default=0)
            for array in found:
                first = {t: golden[t][: len(array)] for t in (*node.inputs, node.output)}
                if node.bound and array.dtype.kind == "f":  # the order of a runtime's float sums
                    gaps = gaps_between(first[node.output], array)
                    differences.append(Difference.of(node, gaps))
                    array = np.where(gaps <= node.bound, first[node.output], array)
                mismatch = mismatch or compare_node(graph, node, first, array)
        seconds = time.perf_counter() - started
        return BackendResult(
            seconds, compared, mismatch=mismatch, differences=differences, remarks=self._remarks
        )

    def explained(self, result: BackendResult, samples: Stimulus) -> BackendResult:
        """Add notes to a failed result that say which runtime's rules would match the recording."""
        if not result.mismatch:
            return result
        return replace(result, notes=[*result.notes, *runtime_fit.explain(samples, self._misses)])

    def _misses(self, tensors: Tensors, start: int) -> int:
        stop, count = start + len(tensors[self._graph.inputs[0]]), 0
        for tensor, series in (*self._outputs.items(), *self._recorded.items()):
            if series.count > start and tensor in tensors:
                expected = series.read(start, stop)
                count += int(np.count_nonzero(tensors[tensor][: len(expected)] != expected))
        return count


@contextmanager
def opened(graph: Graph, expect: Samples, count: int) -> Iterator[Expectation]:
    with arrays.opened(graph, expect, "output") as named:
        with arrays.blaming(expect):
            expectation = Expectation(graph, named, count, expect)
        yield expectation


def _check_values(graph: Graph, series: Series, tensor: int) -> None:
    """Refuse real outputs that are not dequantized integers: rounding them would hide an error."""
    size = chunk_size(graph)
    for start in range(0, series.count, size):
        series.read(start, start + size)
        if series.is_real and tensor not in graph.inputs:
            steps = series.steps(series.as_given(start, start + size))
            nearest = np.rint(steps).clip(*validate.type_range(graph.dtype(tensor)))
            if not np.allclose(steps, nearest, rtol=0, atol=0.01):
                raise InputError(
                    f"the {series.what} must hold integers, or dequantized values: multiples of "
                    f"the scale {graph.scales[tensor][0]:.6g} that are in range"
                )
