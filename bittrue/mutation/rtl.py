"""An RTL mutant against the campaign's examples, on each design that elaborates its line."""

import json
import re
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray

from bittrue.backends.hosted import Hosted
from bittrue.backends.rtl import RtlBackend
from bittrue.base import interrupts
from bittrue.base.cache import discard
from bittrue.base.text import counted
from bittrue.check.case import Example
from bittrue.errors import ExecutionError
from bittrue.fuzzing.check import as_fixed, as_live, check, run_once
from bittrue.mutation import rtl_faults
from bittrue.mutation.edits import Edit, shuffled
from bittrue.mutation.report import Mutant
from bittrue.mutation.stimulus import Stimulus, drawn, variety
from bittrue.rtlgen.emit.design import Design
from bittrue.tb.simulator import RtlRun, Simulator
from bittrue.tb.sources import write_files
from bittrue.tb.verilator.build import build
from bittrue.tb.verilator.lint import first_error
from bittrue.tb.verilator.tools import find_verilator, run_tool

MOST_DESIGNS = 14  # that one mutant is built into
_FIXED_PER_FEATURE = 2


@dataclass
class _Bench:
    """One design, and the examples that run on it."""

    design: Design
    examples: list[Example]

    @cached_property
    def elaborated(self) -> set[tuple[str, int]]:
        """The lines that are left once Verilator has applied the parameters."""
        verilator, design = find_verilator(), self.design
        flags = ["--json-only", "-Wno-fatal", "--Mdir", ".", "--prefix", "V", "--top", design.top]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_files(folder, design.sources)
            command = [str(verilator.program), *flags, *design.sources]
            run_tool(f"Elaborating {design.top}", command, folder / "log", verilator.environment)
            files = json.loads((folder / "V.tree.meta.json").read_bytes())["files"]
            tree = (folder / "V.tree.json").read_text(encoding="utf-8")
        places = set(re.findall(r'"loc": ?"(\w+),(\d+):', tree))
        return {(files[key]["filename"], int(line)) for key, line in places}


class _Mutated(Simulator):
    """Takes the designs that the backend generates, and runs them with the fault in."""

    def __init__(self, design: Design, edit: Edit, seed: int) -> None:
        # The comment keeps the build apart from any other run's, so that it can be deleted.
        text = f"{edit.apply(design.sources[edit.file])}// mutant {uuid.uuid4()}\n"
        sources = {**design.sources, edit.file: text}
        self.design = replace(design, sources=sources)
        super().__init__(self.design, seed=seed)

    def run(
        self, samples: NDArray[np.int8], design: Design | None = None, stress: bool = True
    ) -> RtlRun:
        return super().run(samples, design and replace(design, sources=self.design.sources), stress)


def plant(stimulus: Stimulus, count: int) -> list[Edit]:
    """The known faults first."""
    files = {file for bench in _benches(stimulus) for file in bench.design.sources}
    edits = shuffled(rtl_faults.mechanical(files), Random(stimulus.seed))
    return [*rtl_faults.known(), *islice(edits, count)][:count]


def judge(stimulus: Stimulus, edit: Edit) -> Mutant:
    mutant = Mutant.of("rtl", edit)
    in_macro = edit.before.endswith("\\")  # Verilator gives it the line of the macro's use
    benches = (
        each for each in _benches(stimulus) if in_macro or (edit.file, edit.line) in each.elaborated
    )
    tried, built, identical = 0, 0, 0
    for bench in islice(benches, MOST_DESIGNS):
        interrupts.check()
        original = build(bench.design).read_bytes()
        simulator = _Mutated(bench.design, edit, bench.examples[0].seed)
        if error := first_error(simulator.design):
            if built:  # it has already passed in another design
                continue
            return replace(mutant, verdict="invalid", detail=error)
        with _built(simulator.design) as executable:
            same = executable.read_bytes() == original
            built, identical = built + 1, identical + same
            kill = None if same else _first_failure(bench.examples, simulator)
        if kill:
            place, detail = kill
            if failure := check(bench.examples[place], "rtl")[0]:
                raise ExecutionError(f"the RTL fails with no fault planted: {failure.detail}")
            return replace(mutant, verdict="killed", examples=tried + place + 1, detail=detail)
        tried += 0 if same else len(bench.examples)
    # An identical simulator shows no equivalence, as other parameters may tell the two apart.
    detail = f"built into {counted(built, 'design')}, and {identical} came out identical"
    return replace(mutant, examples=tried, detail=detail)


def _first_failure(examples: list[Example], simulator: _Mutated) -> tuple[int, str] | None:
    try:
        for place, example in enumerate(examples):
            settings = replace(example.settings, live=lambda _: simulator)
            if failure := run_once(example, "rtl", settings)[0]:
                return place, failure.detail
    finally:
        simulator.__exit__()
    return None


@cache
def _benches(stimulus: Stimulus) -> list[_Bench]:
    """The writable designs, fixed ones with each feature twice, and streams of several inputs."""
    live: dict[str, _Bench] = {}
    for shard, example in drawn(stimulus):
        shared = as_live(example, shard)
        if (key := str(shared.options)) not in live:
            live[key] = _Bench(_design(shared), [])
        live[key].examples.append(shared)
    fixed, seen, streaming = [], Counter[str](), {}
    # The most varied first: a fixed design runs only its own example.
    for _, example in sorted(drawn(stimulus), key=lambda each: -variety(each[1])):
        design = _design(example)
        if any(seen[feature] < _FIXED_PER_FEATURE for feature in design.features):
            seen.update(design.features)
            fixed.append(_Bench(design, [example]))
        if (inputs := min(len(example.inputs), 3)) > 1 and inputs not in streaming:
            ported = as_fixed(example, streaming=inputs - 2)
            streaming[inputs] = _Bench(_design(ported), [ported])
    return [*live.values(), *streaming.values(), *fixed]


def _design(example: Example) -> Design:
    backend = Hosted("rtl", example.graph, example.settings).backend
    assert isinstance(backend, RtlBackend)
    return backend.design


@contextmanager
def _built(design: Design) -> Iterator[Path]:
    """A mutant's simulator, which leaves the cache again."""
    executable = build(design)
    try:
        yield executable
    finally:
        discard(executable.parent)
