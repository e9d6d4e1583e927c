"""Check a DUT on a series of inputs, in one running simulation."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

import numpy as np

from bittrue.backends.base import Settings
from bittrue.backends.dut import DutBackend
from bittrue.backends.dut_target import block_of
from bittrue.base import files
from bittrue.check import stimulus
from bittrue.check.dut_inputs import Inputs
from bittrue.check.result import BackendResult
from bittrue.check.run import BackendCheck
from bittrue.check.stimulus import Stimulus
from bittrue.check.vectors import VACUOUS
from bittrue.check.verdict import NO_REMARKS, Remarks, Verdict
from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.arrays import Samples
from bittrue.golden.graph import Graph, Tensor, Tensors
from bittrue.golden.quant import validate
from bittrue.tb.dut.design import Dut


class DutCheck:
    """Checks a DUT. Its simulator runs for as long as the context is open."""

    def __init__(self, graph: Graph, dut: Dut, seed: int) -> None:
        self._check = BackendCheck("rtl", graph, Settings(seed=seed, source=dut))
        self.graph, self.dut, self.seed = graph, dut, seed
        self.remarks = NO_REMARKS  # of the runs so far
        self.hosted = self._check.hosted
        assert isinstance(self.hosted.backend, DutBackend)
        self.backend = self.hosted.backend

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._check.close()

    def run(self, golden: Tensors, effort: float = 1, confirm: bool = True) -> BackendResult:
        """Check one chunk, or raise if the DUT cannot be run at all.

        `effort` is the fraction of the full stress test to apply.
        """
        self.backend.restart(effort)
        result = self._check.run(golden, confirm)
        if result.error and result.verdict is Verdict.ERROR:
            raise result.error
        self.remarks |= result.remarks
        return result


def directed_stimulus(graph: Graph, seed: int) -> tuple[Stimulus, list[str]]:
    """Return the samples that `sim --dut` runs by default, and a label for each."""
    inputs = Inputs(graph)
    labels, samples = zip(*inputs.directed(seed), strict=True)
    outputs = (inputs.golden([codes]) for codes in samples)
    first = next(outputs)
    if all(np.array_equal(first[t], each[t]) for each in outputs for t in inputs.core.outputs):
        inputs.refuse_constant()
        raise InputError(
            f"every directed sample has the same output, {VACUOUS}: "
            "give --input or another --seed, or use `bittrue fuzz`"
        )
    return Stimulus(graph, inputs.named(samples), seed), list(labels)


@contextmanager
def given_stimulus(graph: Graph, given: Samples | None, seed: int) -> Iterator[Stimulus]:
    if block_of(graph) and given is None:
        raise InputError("expected outputs need the inputs that gave them: add --input")
    named = operands(graph, given) if block_of(graph) and given is not None else given
    with stimulus.opened(graph, named, seed) as samples:
        yield samples


def operands(graph: Graph, given: Samples) -> arrays.Named:
    """Collect a block's operands by name. A missing one takes the target's own value."""
    block = block_of(graph)
    assert block
    keys = dict(zip(block.operands, arrays.keys("input", graph.inputs), strict=True))
    first = graph.inputs[0]
    with arrays.opened(graph, given, "input") as named, arrays.blaming(given):
        named = {next(iter(keys)): named["input"]} if list(named) == ["input"] else named
        found, count = {}, 0
        for (name, operand), tensor in zip(block.operands.items(), graph.inputs, strict=True):
            if name in named or operand.constant is None:
                series = arrays.take(graph, named, {name: tensor})[tensor]
                count = series.count if tensor == first else count
                with files.blaming(name):
                    values = validate.integers("it", series.read(0, series.count), operand.range)
            else:
                values = np.broadcast_to(operand.constant, (count, *operand.shape))
            found[keys[name]] = values.astype(np.int64)
    return found


def judged_by_outputs(result: BackendResult, golden: Iterable[Tensor]) -> BackendResult:
    """Withhold a pass if every golden output of the user's samples has the same value."""
    ends = {end.item() for y in golden for end in (y.min(), y.max())}
    if not result.passed or len(ends) > 1 or result.compared < 2:
        return result
    why = f"every output of these samples is {ends.pop()}, {VACUOUS}: run it without --input too"
    return replace(result, is_vacuous=True, remarks=result.remarks | Remarks(unchecked=(why,)))
