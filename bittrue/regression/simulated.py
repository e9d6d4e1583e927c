"""One test on the simulated backends and the netlist, with the vectors that a board is given."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bittrue.backends.hosted import Hosted
from bittrue.base.progress import Status
from bittrue.base.text import counted
from bittrue.bringup import vectors as make
from bittrue.check import stimulus
from bittrue.check.compare import first_mismatch
from bittrue.check.layers import LayerVerdict, layer_rows, layer_verdicts, rtl_timing
from bittrue.errors import BittrueError, ExecutionError
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.partition import split_at_edges
from bittrue.regression.place import Place
from bittrue.regression.results import Check, Result, broken
from bittrue.regression.suite import Test
from bittrue.rtlgen.synth.parts import find_part


def run(test: Test, place: Place, given: Sequence[tuple[str, Tensors]], status: Status) -> Result:
    graph, vectors = _vectors(test, given)
    stacked = {t: np.concatenate([each.golden[t] for each in vectors]) for t in graph.shapes}
    settings = replace(test.settings, status=status)
    rows = [(name, name, settings) for name in test.backends]
    if place.netlist_part and "rtl" in test.backends:
        how = find_part(place.netlist_part).family.simulation
        rows.insert(1, ("netlist", "rtl", replace(settings, netlist=how)))

    notes: list[str] = []
    checks, cycles, timing = [], None, None
    for row, backend, settings in rows:
        status(f"{row}, {counted(len(vectors), 'vector')}")
        started, golden = time.perf_counter(), stimulus.as_computed_by(backend, graph, stacked)
        mismatch = None
        by_layer: tuple[LayerVerdict, ...] = ()
        try:
            hosted = Hosted(backend, graph, settings)
            execution = hosted.run(golden)
            mismatch = first_mismatch(hosted.core, golden, execution)
            by_layer = tuple(layer_verdicts(test.graph, hosted, execution, mismatch))
            if mismatch:
                label = vectors[mismatch.sample].label
                raise ExecutionError(f"{mismatch}\n  sample {mismatch.sample} is {label}")
            if row == "netlist" and cycles not in (None, execution.cycles):
                raise ExecutionError(f"it took {execution.cycles:,} cycles, and the RTL {cycles:,}")
        except BittrueError as error:
            check = broken(row, error, time.perf_counter() - started)
            checks.append(check.having(heat=mismatch and mismatch.heat, by_layer=by_layer))
            continue
        if row == "rtl":
            cycles = execution.cycles
            timing = rtl_timing(test.graph, hosted.core, settings, cycles)
        if backend == "rtl":
            notes += execution.notes
        ran = {node.output for node in hosted.core.nodes}
        host = ", ".join(str(node) for node in test.graph.nodes if node.output not in ran)
        detail = counted(len(vectors), "vector")
        if host:
            detail += f"; on the host, not checked: {host}"
            notes += [f"on the host for rtl, not checked: {host}"] if row == "rtl" else []
        checks.append(Check(row, "pass", time.perf_counter() - started, detail, by_layer=by_layer))
    model = layer_rows(test.graph)
    return Result(test.name, tuple(checks), cycles, notes=tuple(notes), model=model, timing=timing)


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
