"""Fuzzes the inputs of a user's own design, in one live simulation."""

import itertools
import math
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from bittrue.backends.dut import Sources, read_dut, source_paths
from bittrue.base import files, interrupts
from bittrue.base.cache import digest
from bittrue.base.progress import showing
from bittrue.base.text import counted
from bittrue.check import replay, stimulus
from bittrue.check.dut import DutCheck
from bittrue.check.vectors import VACUOUS, output_bytes
from bittrue.check.verdict import Remarks
from bittrue.errors import InputError
from bittrue.fuzzing.campaign import checked_length
from bittrue.fuzzing.check import Failure
from bittrue.fuzzing.dut.causes import Causes
from bittrue.fuzzing.dut.inputs import Inputs
from bittrue.fuzzing.dut.stimuli import TEXTURES, Codes
from bittrue.fuzzing.report import FailureGroup, FuzzReport
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.importers.load import Target, load, match_notes

_STRESS_EVERY = 7  # a stressed example takes four runs; 7 visits every texture in turn
_ENDS_CAMPAIGN = ("hung", "could not load")  # causes that are too slow to meet again and again
_NOT_ALONE = "\nit passes in a fresh simulation, so it depends on earlier runs: repeat the campaign"
_CLAMPS = ("an output on the lower clamp", "an output on the upper clamp")


@dataclass(frozen=True)
class InputFailure(FailureGroup):
    replay: str | None = None

    def command(self) -> str | None:
        return self.replay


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
    out: files.PathLike | None = None,
    progress: bool = False,
) -> FuzzReport:
    """Checks your own RTL for `target` on random inputs, for a count of `examples` or `seconds`.

    An input for each kind of failure is shrunk and saved in `out`, and is tried first next time.
    """
    examples, graph = checked_length(examples, seconds), load(target, layer, match)
    design = read_dut(target, dut, top, max_cycles)
    check, inputs = DutCheck(graph, design, seed), Inputs(graph)
    stem = f"{design.top}-{digest(graph.name, repr(layer), repr(inputs.shapes))[:8]}"
    saved = [] if out is None else sorted(Path(out).glob(f"{stem}-*.npz"))
    started = time.monotonic()
    counts, bins, done = Counter[str](), Counter[str](), 0
    shown: dict[str, tuple[Failure, Path | None]] = {}
    unsaved: str | None = None
    outputs: set[bytes] = set()  # the first two that differ

    def keep(failure: Failure, codes: Codes, remark: str = "") -> None:
        """A shrunk input takes the place of the one that it came from, and of no other."""
        nonlocal unsaved
        path = None if out is None else Path(out, f"{stem}-{digest(codes.tobytes())[:8]}.npz")
        _, path = shown.get(failure.cause, (failure, path))
        try:
            if path:
                files.write(path, inputs.npz(codes))
        except InputError as error:
            unsaved, path = str(error), None
        detail = f"{failure.detail}\n{inputs.describe(codes)}{remark}"
        shown[failure.cause] = replace(failure, detail=detail), path

    with showing(progress) as status, interrupts.deferred():
        status("building")
        with check:
            causes = Causes(check, inputs)
            for path in saved:
                golden = stimulus.golden_tensors(graph, path, seed)
                if failure := causes.record(golden, stress=True):
                    counts[failure.cause] += 1
                    shown.setdefault(failure.cause, (failure, path))
            deadline = time.monotonic() + (seconds or math.inf)
            for n, texture in enumerate(itertools.islice(itertools.cycle(TEXTURES), examples)):
                stuck = any(cause.startswith(_ENDS_CAMPAIGN) for cause in shown)
                late = n and time.monotonic() > deadline
                if stuck or unsaved or late or interrupts.requested():
                    break
                status(f"{counted(n, 'example')}, {counted(len(shown), 'kind')} of failure")
                codes, stress = inputs.draw(texture, seed, n), n % _STRESS_EVERY == 0
                golden = inputs.golden(codes)
                failure = causes.record(golden, stress)
                if interrupts.requested() and not failure:  # it may not have finished
                    break
                bins.update([texture, *_clamps_hit(check.hosted.core, golden)])
                done += 1
                if len(outputs) < 2:
                    outputs.add(output_bytes(check.hosted.core, golden))
                if failure:
                    counts[failure.cause] += 1
                if failure and failure.cause not in shown:
                    keep(failure, codes)
                    status("shrinking")
                    failure, codes = causes.shrunk(failure, codes, stress)
                    alone = interrupts.requested() or causes.fails_alone(codes)
                    keep(failure, codes, "" if alone else _NOT_ALONE)
        interrupted = interrupts.requested()
    if done > 1 and len(outputs) == 1 and not (shown or interrupted):
        raise InputError(f"all {done:,} examples have the same output, {VACUOUS}: try more")

    flags = {"layer": layer, "match": match, "seed": seed, "dut": source_paths(dut)}
    flags |= {"top": design.top, "max-cycles": max_cycles}
    remarks = stimulus.Stimulus(graph, None, seed).whole_remarks()  # as `sim` gives them
    groups = [
        InputFailure(
            "rtl",
            causes.title(cause),
            counts[cause],
            failure.detail,
            str(path) if path else None,
            replay.command("sim", target, {"input": path, **flags}) if path else None,
            heat=failure.heat,
        )
        for cause, (failure, path) in sorted(shown.items())
    ]
    return FuzzReport(
        seed=seed,
        seconds=time.monotonic() - started,
        examples={"rtl": done},
        replayed=len(saved),
        failures=groups,
        coverage={"rtl": {name: bins[name] for name in (*TEXTURES, *_CLAMPS)}},
        interrupted=interrupted,
        card=None,
        error=unsaved,
        replay=replay.command("fuzz", target, flags | {"examples": examples, "time": seconds}),
        remarks=remarks | Remarks(tuple(design.warnings)) | check.remarks,
        top=design.top,
        notes=match_notes(graph),
    )


def _clamps_hit(graph: Graph, golden: Tensors) -> list[str]:
    last = graph.nodes[-1]
    bounds = zip(_CLAMPS, getattr(last.layer, "clamp", (-128, 127)), strict=True)
    return [name for name, bound in bounds if (golden[last.output] == bound).any()]
