"""Fuzzes the inputs of a user's own design, in one live simulation."""

import contextlib
import itertools
import math
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bittrue import files, samples, stimulus
from bittrue.backends import Settings
from bittrue.backends.hosted import Hosted
from bittrue.backends.own import OwnBackend, Sources, read_dut
from bittrue.cache import digest
from bittrue.compare import first_mismatch
from bittrue.errors import ExecutionError, InputError
from bittrue.fuzzing import interrupts
from bittrue.fuzzing.campaign import checked_length
from bittrue.fuzzing.check import Failure
from bittrue.fuzzing.report import FailureGroup, FuzzReport
from bittrue.fuzzing.stimuli import TEXTURES, Codes, shrink
from bittrue.golden import reference
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.targets import Target, load
from bittrue.progress import showing
from bittrue.simulation import sim_command
from bittrue.tb.simulator import Simulator
from bittrue.text import counted

SHRINK_SECONDS = 30
_STRESS_EVERY = 7  # a stressed example takes four runs; 7 visits every texture in turn
_ENDS_CAMPAIGN = ("hung", "could not load")  # causes that are too slow to meet again and again
_CLAMPS = ("an output on the lower clamp", "an output on the upper clamp")


@dataclass(frozen=True)
class InputFailure(FailureGroup):
    replay: str | None = None

    def _command(self) -> str | None:
        return self.replay


@dataclass(frozen=True)
class DesignFuzzReport(FuzzReport):
    warnings: Sequence[str] = field(default=(), kw_only=True)  # Verilator's lint


def fuzz_design(
    target: Target,
    dut: Sources,
    top: str,
    *,
    examples: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    layer: int | None = None,
    match: str | None = None,
    max_cycles: int | None = None,
    out: files.PathLike | None = None,
    progress: bool = False,
) -> DesignFuzzReport:
    """Checks your own RTL for `target` on random inputs, for a count of `examples` or `seconds`.

    An input for each kind of failure is shrunk and saved in `out`, and is tried first next time.
    """
    examples, graph = checked_length(examples, seconds), load(target, layer, match)
    design = read_dut(target, dut, top, max_cycles)
    settings = Settings(seed=seed, dut=design)
    backend = OwnBackend(Hosted("rtl", graph, settings).core, design, settings)
    inputs = _Inputs(graph)
    stem = f"{top}-{digest(graph.name, repr(layer), repr(inputs.shapes))[:8]}"
    saved = [] if out is None else sorted(Path(out).glob(f"{stem}-*.npz"))
    started = time.monotonic()
    counts, bins, done = Counter[str](), Counter[str](), 0
    shown: dict[str, tuple[str, Path | None]] = {}

    def keep(failure: Failure, codes: Codes, remark: str = "") -> None:
        """A shrunk input takes the place of the one that it came from, and of no other."""
        path = None if out is None else Path(out, f"{stem}-{digest(codes.tobytes())[:8]}.npz")
        _, path = shown.get(failure.cause, ("", path))
        if path:
            files.write(path, inputs.npz(codes))
        shown[failure.cause] = f"{failure.detail}\n{inputs.describe(codes)}{remark}", path

    with showing(progress) as status, interrupts.deferred():
        status("building")
        with backend.simulator() as simulator:
            for path in saved:
                golden = stimulus.golden_tensors(graph, path, seed)
                if failure := _check(backend, simulator, golden, stress=True):
                    counts[failure.cause] += 1
                    shown.setdefault(failure.cause, (failure.detail, path))
            deadline = time.monotonic() + (seconds or math.inf)
            for n, texture in enumerate(itertools.islice(itertools.cycle(TEXTURES), examples)):
                stuck = any(cause.startswith(_ENDS_CAMPAIGN) for cause in shown)
                if stuck or interrupts.requested() or (n and time.monotonic() > deadline):
                    break
                status(f"{counted(n, 'example')}, {counted(len(shown), 'kind')} of failure")
                codes, stress = inputs.draw(texture, seed, n), n % _STRESS_EVERY == 0
                golden = inputs.golden(codes)
                failure = _check(backend, simulator, golden, stress)
                bins.update([texture, *_clamps_hit(backend.graph, golden)])
                done += 1
                if failure:
                    counts[failure.cause] += 1
                if failure and failure.cause not in shown:
                    keep(failure, codes)
                    status("shrinking")
                    keep(*_shrunk(backend, simulator, inputs, failure, codes, stress))
        interrupted = interrupts.requested()

    flags = {"layer": layer, "match": match, "seed": seed, **design.flags}
    groups = [
        InputFailure(
            *("rtl", cause, counts[cause], detail, str(path) if path else None),
            sim_command(target, {"input": path, **flags}) if path else None,
        )
        for cause, (detail, path) in sorted(shown.items())
    ]
    return DesignFuzzReport(
        seed=seed,
        seconds=time.monotonic() - started,
        examples={"rtl": done},
        replayed=len(saved),
        failures=groups,
        coverage={"rtl": {name: bins[name] for name in (*TEXTURES, *_CLAMPS)}},
        interrupted=interrupted,
        card=None,
        warnings=design.rtl.warnings,
    )


class _Inputs:
    """One sample of all the model's inputs, as one row of codes."""

    def __init__(self, graph: Graph) -> None:
        if any(graph.dtype(tensor) != np.int8 for tensor in graph.inputs):
            raise InputError("only 8-bit inputs can be fuzzed: choose a layer with --layer")
        self._graph = graph
        self.shapes = [graph.shapes[tensor] for tensor in graph.inputs]
        self._sizes = list(map(math.prod, self.shapes))
        self._readers = [
            next((node for node in graph.nodes if t in node.inputs), graph.nodes[0]).layer
            for t in graph.inputs
        ]
        self._zeros = [getattr(layer, "input_zero_point", 0) for layer in self._readers]
        self.zeros: Codes = np.repeat(self._zeros, self._sizes).astype(np.int8)

    def draw(self, texture: str, seed: int, number: int) -> Codes:
        rng = np.random.default_rng([seed, number])
        tensors = zip(self._sizes, self._zeros, self._readers, strict=True)
        values = np.concatenate([TEXTURES[texture](rng, *tensor) for tensor in tensors])
        return np.asarray(values.clip(-128, 127), np.int8)

    def golden(self, codes: Codes) -> Tensors:
        return reference.evaluate_graph(self._graph, self._tensors(codes))

    def npz(self, codes: Codes) -> bytes:
        graph, tensors = self._graph, self._tensors(codes)
        keys = samples.keys("input", graph.inputs).items()
        return files.npz({key: graph.as_stored(t).outward(tensors[t]) for key, t in keys})

    def describe(self, codes: Codes) -> str:
        left = np.count_nonzero(codes != self.zeros)
        return f"input values away from the zero point: {left:,} of {codes.size:,}"

    def _tensors(self, codes: Codes) -> Tensors:
        parts = np.split(codes, np.cumsum(self._sizes)[:-1])
        tensors = zip(self._graph.inputs, parts, self.shapes, strict=True)
        return {tensor: part.reshape(1, *shape) for tensor, part, shape in tensors}


def _check(
    backend: OwnBackend, simulator: Simulator, golden: Tensors, stress: bool
) -> Failure | None:
    try:
        execution = backend.run_in(simulator, golden, stress)
    except ExecutionError as error:
        what = re.split(r"[,:(]", str(error).removeprefix(f"{backend.design.module} "))[0]
        return Failure("rtl", re.sub(r"(?<![\w.])-?\d+\b", "N", what).strip(), str(error))
    mismatch = first_mismatch(backend.graph, golden, execution)
    return Failure("rtl", "wrong values", str(mismatch)) if mismatch else None


def _shrunk(
    backend: OwnBackend,
    simulator: Simulator,
    inputs: _Inputs,
    failure: Failure,
    codes: Codes,
    stress: bool,
) -> tuple[Failure, Codes, str]:
    deadline = time.monotonic() + SHRINK_SECONDS

    def fails(candidate: Codes) -> bool:
        nonlocal failure, codes
        if interrupts.requested() or time.monotonic() > deadline:
            raise TimeoutError
        found = _check(backend, simulator, inputs.golden(candidate), stress)
        if found is None or found.cause != failure.cause:
            return False
        failure, codes = found, candidate
        return True

    with contextlib.suppress(TimeoutError):
        shrink(codes, inputs.zeros, fails)
    with backend.simulator() as fresh:
        alone = _check(backend, fresh, inputs.golden(codes), stress=True)
    remark = "\nit passes in a fresh simulation, so it depends on earlier runs: repeat the campaign"
    return failure, codes, "" if alone else remark


def _clamps_hit(graph: Graph, golden: Tensors) -> list[str]:
    last = graph.nodes[-1]
    bounds = zip(_CLAMPS, getattr(last.layer, "clamp", (-128, 127)), strict=True)
    return [name for name, bound in bounds if (golden[last.output] == bound).any()]
