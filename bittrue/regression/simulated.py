"""One test on the simulated backends and the netlist, with the vectors that a board is given."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice

from bittrue.backends.base import Generated, Netlist
from bittrue.base.progress import Status
from bittrue.base.text import counted
from bittrue.check import stimulus
from bittrue.check import vectors as make
from bittrue.check.dut_inputs import Inputs
from bittrue.check.layers import layer_rows
from bittrue.check.result import Totals
from bittrue.check.run import BackendCheck, gathered
from bittrue.check.stimulus import Stimulus
from bittrue.check.verdict import NO_REMARKS
from bittrue.errors import ExecutionError
from bittrue.golden.partition import split_at_edges
from bittrue.regression.place import Place
from bittrue.regression.results import Result, as_check
from bittrue.regression.suite import Test
from bittrue.rtlgen.synth.parts import find_part
from bittrue.tb.dut.design import Dut


def run(test: Test, place: Place, given: Sequence[tuple[str, Stimulus]], status: Status) -> Result:
    settings = replace(test.settings, status=status)
    rows = [(name, name, settings) for name in test.backends]
    if place.netlist_part and "rtl" in test.backends:
        source, part = settings.source, find_part(place.netlist_part)
        assert isinstance(source, Generated | Dut)
        netlist = (
            replace(source, netlist=part) if isinstance(source, Dut) else Netlist(source, part)
        )
        rows.insert(1, ("netlist", "rtl", replace(settings, source=netlist)))

    vectors, labels, results = vectors_of(test, given), [], Totals()
    with ExitStack() as stack:
        backends = {
            row: stack.enter_context(BackendCheck(name, test.graph, own)) for row, name, own in rows
        }
        while chunk := list(islice(vectors, stimulus.chunk_size(test.graph))):
            labels += [vector.label for vector in chunk]
            golden = make.stacked(chunk)
            for row, backend in backends.items():
                if not results.has_ended(row):
                    status(f"{row}, {counted(len(labels), 'vector')}")
                    results.add(row, backend.run(golden), len(chunk))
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


def vectors_of(test: Test, given: Sequence[tuple[str, Stimulus]]) -> Iterator[make.Vector]:
    """A board's vectors are quantized, so they enter past the host's conversion of the input."""
    graph, seed = test.graph, test.settings.seed
    if test.settings.has_dut:
        inputs = Inputs(graph)
        drawn = (
            (f"random vector {n}", inputs.draw("uniform", seed + 1, n)) for n in range(test.random)
        )
        labelled = chain(inputs.directed(seed), drawn)
        made = (make.Vector(label, inputs.golden([codes])) for label, codes in labelled)
        return chain(made, make.given(graph, given))
    if not graph.float_nodes and (core := split_at_edges(graph).core):
        return chain(
            make.directed(core), make.given(core, given), make.random(core, test.random, seed)
        )
    random = (
        make.Vector(f"the input of seed {n}", stimulus.golden_tensors(graph, None, n))
        for n in range(test.random)
    )
    return chain(make.given(graph, given), random)
