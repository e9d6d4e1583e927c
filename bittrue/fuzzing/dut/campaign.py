"""Fuzzes the inputs of a user's own design, a batch of samples to each power-up."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bittrue.backends.dut_target import (
    Sources,
    block_of,
    graph_for,
    read_dut,
    read_target,
    source_paths,
)
from bittrue.base import files, interrupts, schema
from bittrue.base.cache import digest
from bittrue.base.progress import Status, showing
from bittrue.base.text import counted
from bittrue.base.workers import MAX_JOBS
from bittrue.check import replay, stimulus
from bittrue.check.dut import DutCheck, given_stimulus
from bittrue.check.dut_inputs import Codes, Inputs
from bittrue.check.result import BackendResult
from bittrue.check.vectors import VACUOUS
from bittrue.check.verdict import Remarks
from bittrue.errors import InputError
from bittrue.fuzzing.campaign import checked_length
from bittrue.fuzzing.check import Failure
from bittrue.fuzzing.dut.causes import Causes
from bittrue.fuzzing.report import FailureGroup, FuzzReport
from bittrue.fuzzing.rtl_coverage import RtlCoverage
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.importers.load import Target, match_notes
from bittrue.golden.quant import validate
from bittrue.tb.verilator import coverage as coverage_data

_FIRST_BATCH, _BATCH = 10, 50  # examples; the first is small, so that a plain bug shows soon
_ENDS_CAMPAIGN = ("hung", "could not load")  # causes that are too slow to meet again and again
_CLAMPS = ("an output on the lower clamp", "an output on the upper clamp")


@dataclass(frozen=True)
class InputFailure(FailureGroup):
    replay: str | None = None

    def command(self) -> str | None:
        return self.replay


@dataclass(frozen=True)
class Batch:
    kinds: list[str]
    samples: list[Codes]


def batches(graph: Graph, inputs: Inputs, seed: int, examples: int | None) -> Iterator[Batch]:
    numbered = enumerate(itertools.islice(itertools.cycle(inputs.kinds), examples))
    for size in itertools.chain([_FIRST_BATCH], itertools.repeat(_BATCH)):
        if not (drawn := list(itertools.islice(numbered, min(size, stimulus.chunk_size(graph))))):
            return
        yield Batch([kind for _, kind in drawn], [inputs.draw(kind, seed, n) for n, kind in drawn])


def fuzz_design(
    target: Target,
    dut: Sources,
    top: str | None = None,
    *,
    examples: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    layer: int | None = None,
    match: str | None = None,
    max_cycles: int | None = None,
    simulator: str | None = None,
    coverage: str | None = None,
    jobs: int = 1,
    out: files.PathLike | None = None,
    progress: bool = False,
) -> FuzzReport:
    """Checks your own RTL for `target` on random inputs, for a count of `examples` or `seconds`.

    An input for each kind of failure is shrunk and saved in `out`, and is tried first next time.
    """
    examples, model = checked_length(examples, seconds), read_target(target, layer, match)
    validate.integer("jobs", jobs, (1, MAX_JOBS))
    level = None if coverage is None else schema.choose("coverage", coverage, coverage_data.FLAGS)
    design = replace(read_dut(target, dut, top, max_cycles, simulator), coverage=level)
    graph, started = graph_for(model, design), time.monotonic()
    with showing(progress) as status, interrupts.deferred(), ExitStack() as stack:
        checks = [stack.enter_context(DutCheck(graph, design, seed)) for _ in range(jobs)]
        campaign = _Campaign(checks, None if out is None else Path(out), layer, status)
        campaign.replay_saved()
        campaign.run(examples, seconds)
        interrupted = interrupts.requested()
    if campaign.done > 1 and len(campaign.outputs) == 1 and not (campaign.shown or interrupted):
        raise InputError(
            f"all {campaign.done:,} examples have the same output, {VACUOUS}: try more"
        )

    flags = {"layer": layer, "match": match, "seed": seed, "dut": source_paths(dut)}
    flags |= {"top": design.top, "max-cycles": max_cycles, "simulator": simulator}
    hit = {
        point for each in checks for point, was in each.backend.simulator.coverage.items() if was
    }
    points = {point: point in hit for each in checks for point in each.backend.simulator.coverage}
    groups = [
        InputFailure(
            "rtl",
            campaign.causes.title(cause),
            campaign.counts[cause],
            failure.detail,
            str(path) if path else None,
            replay.command("sim", target, {"input": path, **flags}) if path else None,
            heat=failure.heat,
        )
        for cause, (failure, path) in sorted(campaign.shown.items())
    ]
    remarks = Remarks(design.found.warnings) | checks[0].remarks
    if not block_of(graph):  # as `sim` gives them
        remarks = stimulus.Stimulus(graph, None, seed).whole_remarks() | remarks
    return FuzzReport(
        seed=seed,
        seconds=time.monotonic() - started,
        examples={"rtl": campaign.done},
        replayed=len(campaign.saved),
        failures=groups,
        coverage={"rtl": campaign.bins},
        interrupted=interrupted,
        card=None,
        rtl_coverage=RtlCoverage.of_dut(points, level) if level and points else None,
        error=campaign.unsaved,
        replay=replay.command("fuzz", target, flags | {"examples": examples, "time": seconds}),
        remarks=remarks,
        notes=match_notes(model) if isinstance(model, Graph) else (),
        top=design.top,
    )


class _Campaign:
    def __init__(
        self, checks: Sequence[DutCheck], out: Path | None, layer: int | None, status: Status
    ) -> None:
        self._checks, self._check, self._out, self._status = checks, checks[0], out, status
        graph = self._graph = self._check.graph
        self._inputs = inputs = Inputs(graph)
        self._stem = (
            f"{self._check.dut.top}-{digest(graph.name, repr(layer), repr(inputs.shapes))[:8]}"
        )
        self.saved = sorted(out.glob(f"{self._stem}-*.npz")) if out else []
        self.causes, self.counts, self.done = Causes(self._check, inputs), Counter[str](), 0
        self._last, block = inputs.core.nodes[-1], block_of(graph)
        clamp = getattr(block.layer if block else self._last.layer, "clamp", validate.INT8)
        self._clamps = {} if block and block.raw else dict(zip(_CLAMPS, clamp, strict=True))
        self.bins = dict.fromkeys([*inputs.kinds, *self._clamps], 0)
        self.shown: dict[str, tuple[Failure, Path | None]] = {}
        self.unsaved: str | None = None
        self.outputs: set[bytes] = set()  # the first two that differ

    def replay_saved(self) -> None:
        self._status("building")
        for path in self.saved:
            with given_stimulus(self._graph, path, self._check.seed) as samples:
                if failure := self.causes.record(samples.joined(), effort=1):
                    self.counts[failure.cause] += 1
                    self.shown.setdefault(failure.cause, (failure, path))

    @property
    def _has_ended(self) -> bool:
        stuck = any(cause.startswith(_ENDS_CAMPAIGN) for cause in self.shown)
        return bool(stuck or self.unsaved or interrupts.requested())

    def run(self, examples: int | None, seconds: float | None) -> None:
        coming, deadline = batches(self._graph, self._inputs, self._check.seed, examples), math.inf

        def attempt(check: DutCheck, batch: Batch) -> tuple[Tensors, BackendResult]:
            golden = self._inputs.golden(batch.samples)
            return golden, check.run(golden, confirm=False)

        # Each thread only waits for a simulator of its own.
        with ThreadPoolExecutor(len(self._checks)) as pool:
            share = pool.map if self._checks[1:] else map
            while not self._has_ended and time.monotonic() < deadline:
                if not (group := list(itertools.islice(coming, len(self._checks)))):
                    break
                for batch, found in zip(
                    group, list(share(attempt, self._checks, group)), strict=True
                ):
                    if not self._has_ended:
                        self._count(batch, *found)
                deadline = min(deadline, time.monotonic() + (seconds or math.inf))
                kinds = counted(len(self.shown), "kind")
                self._status(f"{counted(self.done, 'example')}, {kinds} of failure")

    def _count(self, batch: Batch, golden: Tensors, result: BackendResult) -> None:
        self.done += len(batch.samples)
        for n, kind in enumerate(batch.kinds):
            y = golden[self._last.output][n]
            for name in (kind, *(name for name, end in self._clamps.items() if (y == end).any())):
                self.bins[name] += 1
            if len(self.outputs) < 2:
                self.outputs.add(
                    b"".join(golden[t][n].tobytes() for t in self._inputs.core.outputs)
                )
        if not (failure := self.causes.failure(result)):
            return
        if result.execution and result.mismatch:
            got, tensor = result.execution.tensors, result.mismatch.tensor
            wrong = [
                n for n, y in enumerate(got[tensor]) if not np.array_equal(y, golden[tensor][n])
            ]
            if sum(self._fails_alone(batch.samples[n], effort=0) for n in wrong):
                return
        elif failure.cause not in self.shown and self._fails_alone(batch.samples[0], effort=1):
            return
        self.counts[failure.cause] += 1
        if failure.cause not in self.shown:
            self._keep(failure, batch.samples)

    def _fails_alone(self, codes: Codes, effort: float) -> bool:
        if self._has_ended or not (
            failure := self.causes.record(self._inputs.golden([codes]), effort)
        ):
            return False
        self.counts[failure.cause] += 1
        if failure.cause not in self.shown:
            self._keep(failure, [codes])
            self._status("shrinking")
            failure, codes = self.causes.shrunk(failure, codes, effort)
            self._keep(failure, [codes])
        return True

    def _keep(self, failure: Failure, samples: Sequence[Codes]) -> None:
        """A shrunk input takes the place of the one that it came from, and of no other."""
        name = f"{self._stem}-{digest(*(codes.tobytes() for codes in samples))[:8]}.npz"
        _, path = self.shown.get(failure.cause, (failure, self._out and self._out / name))
        try:
            if path:
                files.write(path, self._inputs.npz(samples))
        except InputError as error:
            self.unsaved, path = str(error), None
        detail = f"{failure.detail}\n{self._inputs.describe(samples)}"
        self.shown[failure.cause] = replace(failure, detail=detail), path
