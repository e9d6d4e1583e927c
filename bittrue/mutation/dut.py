"""Inject faults into a user's design, and count those that its checks catch."""

import itertools
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from random import Random

from bittrue.backends.dut_target import Sources, graph_for, read_dut, read_target
from bittrue.base import interrupts
from bittrue.base.progress import showing
from bittrue.base.workers import MAX_JOBS
from bittrue.check.dut import DutCheck
from bittrue.check.dut_inputs import Inputs
from bittrue.check.result import BackendResult
from bittrue.errors import InputError
from bittrue.fuzzing.dut.campaign import batches
from bittrue.golden.graph import Graph
from bittrue.golden.importers.load import Target
from bittrue.golden.quant import validate
from bittrue.mutation.edits import Edit, find, shuffled
from bittrue.mutation.report import Mutant, MutationReport
from bittrue.mutation.rtl.faults import RULES
from bittrue.mutation.run import MAX_EXAMPLES, MAX_MUTANTS, results
from bittrue.tb.dut import verilog
from bittrue.tb.dut.design import Dut
from bittrue.tb.verilator.toolchain import RejectedDesignError

_SLOWDOWN, _SPARE_CYCLES = 16, 2000  # a mutant that is slower than this has hung
_NOT_LOGIC = "|".join(
    [
        r"^ *`.*",
        r"/\*[\s\S]*?\*/",
        r'".*?"',
        r"\b(?:assert|assume|cover|timeunit|timeprecision)\b[^;]*;",
        r"\$(?:display|error|fatal|warning|info|readmem\w)\b[^;]*;",
        r"\bmodule\b[^;]*;",  # the ports are the design file's business
        r"for *\(.*?;.*?;.*?\)",
    ]
)


def mutate_design(
    target: Target,
    dut: Sources,
    top: str | None = None,
    *,
    mutants: int = 20,
    examples: int = 200,
    seed: int = 0,
    layer: int | None = None,
    match: str | None = None,
    max_cycles: int | None = None,
    jobs: int = 1,
    progress: bool = False,
) -> MutationReport:
    """Inject `mutants` faults into your RTL, one at a time, and try `sim` and `fuzz` on each."""
    count = validate.integer("mutants", mutants, (1, MAX_MUTANTS))
    validate.integer("examples", examples, (1, MAX_EXAMPLES))
    validate.integer("jobs", jobs, (1, MAX_JOBS))
    model, design = read_target(target, layer, match), read_dut(target, dut, top, max_cycles)
    if design.file.is_vhdl:
        raise InputError("mutate takes Verilog and SystemVerilog designs")
    graph, started, judged, interrupted = graph_for(model, design), time.monotonic(), [], False
    with showing(progress) as status, interrupts.raised():
        status("checking the design as it is")
        _, intact = _try(graph, design, seed, examples)
        if not intact.passed:
            raise InputError(f"the design must pass first: {intact.error or intact.mismatch}")
        limit = max_cycles or _SLOWDOWN * (intact.cycles or 0) + _SPARE_CYCLES
        design = replace(design, max_cycles=limit)
        edits = itertools.islice(shuffled(_edits(design), Random(seed)), count)
        if not (trials := [partial(_judge, graph, design, seed, examples, e) for e in edits]):
            raise InputError("the design has nothing to mutate")
        try:
            for mutant in results(trials, jobs):
                judged.append(mutant)
                status(f"{len(judged):,} of {len(trials):,} mutants")
        except KeyboardInterrupt:
            interrupted = True
    return MutationReport(seed, time.monotonic() - started, judged, interrupted)


def _origins(text: str) -> list[tuple[str, int]]:
    """The file and the line that each line of a preprocessed text came from."""
    found, file, number = [], "", 1
    for line in text.split("\n"):
        found.append((file, number))
        mark = re.match(r'`line (\d+) "(.*)" \d', line)
        file, number = (mark[2], int(mark[1])) if mark else (file, number + 1)
    return found


def _edits(dut: Dut) -> Iterator[Edit]:
    """Those of lines that synthesis sees too, outside the libraries."""
    text, origins = dut.found.text, _origins(dut.found.text)
    hardware = verilog.preprocess(dut.file, dut.file.sources, "-DSYNTHESIS")
    kept = set(zip(_origins(hardware), hardware.split("\n"), strict=True))
    for edit in find("", text, _NOT_LOGIC, RULES):
        if (origins[edit.line - 1], edit.before) in kept:
            yield edit


def _try(graph: Graph, dut: Dut, seed: int, examples: int) -> tuple[int, BackendResult]:
    """Run the directed samples and then a campaign's, up to the first batch that fails."""
    inputs, tried = Inputs(graph), 0
    directed = [codes for _, codes in inputs.directed(seed)]
    drawn = (batch.samples for batch in batches(graph, inputs, seed, examples))
    with DutCheck(graph, dut, seed) as check:
        for samples in itertools.chain([directed], drawn):
            result = check.run(inputs.golden(samples), confirm=False)
            if not result.passed:
                return tried + 1 + (result.mismatch.sample if result.mismatch else 0), result
            tried += len(samples)
    return tried, result


def _judge(graph: Graph, dut: Dut, seed: int, examples: int, edit: Edit) -> Mutant:
    file, line = _origins(dut.found.text)[edit.line - 1]
    mutant = Mutant.of("rtl", replace(edit, file=file, line=line))
    changed = replace(dut, found=replace(dut.found, text=edit.apply(dut.found.text)))
    try:
        tried, result = _try(graph, changed, seed, examples)
    except RejectedDesignError:
        return replace(mutant, verdict="invalid", detail="it does not compile")
    interrupts.check()
    if result.passed:
        return replace(mutant, examples=tried)
    detail = str(result.error or result.mismatch).splitlines()[0]
    return replace(mutant, verdict="killed", examples=tried, detail=detail)
