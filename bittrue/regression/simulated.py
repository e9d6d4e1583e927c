"""Run one test on the simulated backends and the netlist, with the vectors that a board gets."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from bittrue.backends.base import Generated, Netlist
from bittrue.base.progress import Status
from bittrue.base.text import counted
from bittrue.check import stimulus
from bittrue.check import vectors as make
from bittrue.check.chunks import Totals
from bittrue.check.dut_inputs import Inputs
from bittrue.check.layers import layer_rows
from bittrue.check.result import BackendResult
from bittrue.check.run import BackendCheck, gathered
from bittrue.check.stimulus import Stimulus
from bittrue.check.verdict import NO_REMARKS
from bittrue.errors import ExecutionError
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.partition import split_at_edges
from bittrue.isa.plans import SharedPlans
from bittrue.regression.place import Place
from bittrue.regression.results import Result, as_check
from bittrue.regression.suite import Test
from bittrue.rtlgen.synth.parts import find_part
from bittrue.tb.dut.design import Dut

Given = Sequence[tuple[str, Stimulus]]


def run(test: Test, place: Place, given: Given, status: Status) -> Result:
    settings = replace(test.settings, status=status, plans=SharedPlans())
    rows = [(name, name, settings) for name in test.backends]
    if place.netlist_part and "rtl" in test.backends:
        source, part = settings.source, find_part(place.netlist_part)
        assert isinstance(source, Generated | Dut)
        netlist = (
            replace(source, netlist=part) if isinstance(source, Dut) else Netlist(source, part)
        )
        rows.insert(1, ("netlist", "rtl", replace(settings, source=netlist)))

    labels: list[str] = []

    def chunks() -> Iterator[Tensors]:
        for chunk in _chunks(test, given):
            labels.extend(vector.label for vector in chunk)
            yield make.stacked(chunk)

    def run_row(row: str, backend: BackendCheck, golden: Tensors, _: int) -> BackendResult:
        status(f"{row}, {counted(len(labels), 'vector')}")
        return backend.run(golden)

    results = Totals()
    with ExitStack() as stack:
        backends = {
            row: stack.enter_context(BackendCheck(name, test.graph, own)) for row, name, own in rows
        }
        results.run(chunks(), {row: partial(run_row, row, each) for row, each in backends.items()})
    if "netlist" in results and results["netlist"].passed and results["rtl"].passed:
        taken, cycles = results["netlist"].cycles, results["rtl"].cycles
        if taken != cycles:
            slower = ExecutionError(f"it took {taken:,} cycles, and the RTL {cycles:,}")
            results["netlist"] = replace(results["netlist"], error=slower)

    checks = []
    for row, result in results.items():
        sample = result.mismatch.sample if result.mismatch else 0
        passed = "; ".join([counted(len(labels), "vector"), *result.unchecked])
        check = as_check(row, result, passed, f"\n  sample {sample} is {labels[sample]}")
        checks.append(check.having(by_layer=tuple(result.by_layer)))
    rtl = [results[row] for row in ("rtl", "netlist") if row in results and results[row].passed]
    return Result(
        test.name,
        tuple(checks),
        results["rtl"].cycles if rtl and rtl[0] is results["rtl"] else None,
        notes=tuple(note for result in rtl for note in result.notes),
        model=layer_rows(test.graph),
        timing=rtl[0].timing if rtl else None,
        remarks=gathered(NO_REMARKS, results),
    )


def _chunks(test: Test, given: Given) -> Iterator[list[make.Vector]]:
    """Split a test's vectors into chunks.

    With state, each chunk is a sequence of frames from a reset, and each file is one chunk.
    """
    graph, size = _reached(test), stimulus.chunk_size(test.graph)

    def chunked(vectors: Iterator[make.Vector]) -> Iterator[list[make.Vector]]:
        while chunk := list(islice(vectors, size)):
            yield list(make.as_frames(graph, chunk))

    if not graph.state:
        return chunked(vectors_of(test, given))
    directed, random = _made(test, graph)
    files = (list(make.given(graph, [each])) for each in given)
    return chain(chunked(directed), files, chunked(random))


def vectors_of(test: Test, given: Given) -> Iterator[make.Vector]:
    graph = _reached(test)
    directed, random = _made(test, graph)
    return chain(directed, make.given(graph, given), random)


def _reached(test: Test) -> Graph:
    """Return the graph that the vectors enter. They are quantized, so it omits the host's work."""
    whole = test.settings.has_dut or test.graph.float_nodes
    return test.graph if whole else split_at_edges(test.graph).core or test.graph


def _made(test: Test, graph: Graph) -> tuple[Iterator[make.Vector], Iterator[make.Vector]]:
    """Return the directed vectors, and the random ones."""
    seed, numbers = test.settings.seed, range(test.random)
    if test.settings.has_dut:
        inputs = Inputs(graph)
        drawn = ((f"random vector {n}", inputs.draw("uniform", seed + 1, n)) for n in numbers)
        directed, random = (
            (make.Vector(label, inputs.golden([values])) for label, values in labelled)
            for labelled in (inputs.directed(seed), drawn)
        )
        return directed, random
    if graph is not test.graph:
        return make.directed(graph), make.random(graph, test.random, seed)
    return iter(()), (
        make.Vector(f"the input of seed {n}", stimulus.golden_tensors(graph, None, n))
        for n in numbers
    )
