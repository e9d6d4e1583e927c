"""One test on the simulated backends and the netlist, with the vectors that a board is given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bittrue.backends.base import Generated, Netlist
from bittrue.base.progress import Status
from bittrue.base.text import counted
from bittrue.check import stimulus
from bittrue.check import vectors as make
from bittrue.check.layers import layer_rows
from bittrue.check.result import BackendResult
from bittrue.check.run import BackendCheck, gathered
from bittrue.check.verdict import NO_REMARKS
from bittrue.errors import ExecutionError
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.partition import split_at_edges
from bittrue.regression.place import Place
from bittrue.regression.results import Result, as_check
from bittrue.regression.suite import Test
from bittrue.rtlgen.synth.parts import find_part


def run(test: Test, place: Place, given: Sequence[tuple[str, Tensors]], status: Status) -> Result:
    graph, vectors = _vectors(test, given)
    stacked = {t: np.concatenate([each.golden[t] for each in vectors]) for t in graph.shapes}
    settings = replace(test.settings, status=status)
    rows = [(name, name, settings) for name in test.backends]
    if place.netlist_part and "rtl" in test.backends:
        assert isinstance(settings.source, Generated)
        netlist = Netlist(settings.source, find_part(place.netlist_part))
        rows.insert(1, ("netlist", "rtl", replace(settings, source=netlist)))

    results: dict[str, BackendResult] = {}
    checks, count = [], counted(len(vectors), "vector")
    for row, backend, settings in rows:
        status(f"{row}, {count}")
        result = BackendCheck(backend, test.graph, settings).run(stacked)
        cycles = results["rtl"].cycles if row == "netlist" and results["rtl"].passed else None
        if result.passed and cycles not in (None, result.cycles):
            slower = ExecutionError(f"it took {result.cycles:,} cycles, and the RTL {cycles:,}")
            result = replace(result, error=slower)
        sample = result.mismatch.sample if result.mismatch else 0
        wrong = f"\n  sample {sample} is {vectors[sample].label}"
        check = as_check(row, result, "; ".join([count, *result.unchecked]), wrong)
        checks.append(check.having(by_layer=tuple(result.by_layer)))
        results[row] = replace(result, execution=None)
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


def _vectors(test: Test, given: Sequence[tuple[str, Tensors]]) -> tuple[Graph, list[make.Vector]]:
    """The ladder's vectors are codes, so they enter past the host's conversion of the input."""
    graph, seed = test.graph, test.settings.seed
    if not graph.float_nodes and (core := split_at_edges(graph, host_softmax=False).core):
        chosen = [*make.directed(core), *make.given(core, given)]
        return core, [*chosen, *make.random(core, test.random, seed)]
    random = [
        make.Vector(f"the input of seed {n}", stimulus.golden_tensors(graph, None, n))
        for n in range(test.random)
    ]
    return graph, [*make.given(graph, given), *random]
