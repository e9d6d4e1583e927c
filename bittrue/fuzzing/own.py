"""Fuzzes the inputs of a user's own design, in one live simulation."""

import contextlib
import itertools
import math
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bittrue import files, samples, stimulus
from bittrue.backends import Settings
from bittrue.backends.hosted import Hosted
from bittrue.backends.own import OwnBackend, Sources, read_dut
from bittrue.cache import digest
from bittrue.compare import Mismatch, first_mismatch
from bittrue.diagnosis import diagnose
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
_WRONG = "wrong values"
_NEARBY = (2, 4, 8, 16, 32, 64) * 3  # how far the inputs that test a suspect may stray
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
            causes = _Causes(backend, simulator, inputs)
            for path in saved:
                golden = stimulus.golden_tensors(graph, path, seed)
                if failure := causes.record(golden, stress=True):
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
                failure = causes.record(golden, stress)
                bins.update([texture, *_clamps_hit(backend.graph, golden)])
                done += 1
                if failure:
                    counts[failure.cause] += 1
                if failure and failure.cause not in shown:
                    keep(failure, codes)
                    status("shrinking")
                    keep(*_shrunk(backend, causes, inputs, failure, codes, stress))
        interrupted = interrupts.requested()

    flags = {"layer": layer, "match": match, "seed": seed, **design.flags}
    groups = [
        InputFailure(
            *("rtl", causes.title(cause), counts[cause], detail, str(path) if path else None),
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

    def nearby(self, golden: Tensors) -> Iterator[Codes]:
        codes = np.concatenate([golden[tensor][0].ravel() for tensor in self._graph.inputs])
        rng = np.random.default_rng(0)
        for reach in _NEARBY:
            moved = codes + rng.integers(-reach, reach + 1, codes.size)
            yield moved.clip(-128, 127).astype(np.int8)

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


@dataclass(frozen=True)
class _Outcome:
    golden: Tensors
    failure: Failure | None = None
    got: Tensors = field(default_factory=dict)
    mismatch: Mismatch | None = None

    @property
    def suspects(self) -> Sequence[str]:
        return (self.mismatch and self.mismatch.explained_by) or ()


def _check(backend: OwnBackend, simulator: Simulator, golden: Tensors, stress: bool) -> _Outcome:
    try:
        execution = backend.run_in(simulator, golden, stress)
    except ExecutionError as error:
        what = re.split(r"[,:(]", str(error).removeprefix(f"{backend.design.module} "))[0]
        cause = re.sub(r"(?<![\w.])-?\d+\b", "N", what).strip()
        return _Outcome(golden, Failure("rtl", cause, str(error)))
    mismatch = first_mismatch(backend.graph, golden, execution)
    failure = Failure("rtl", _WRONG, str(mismatch)) if mismatch else None
    return _Outcome(golden, failure, execution.tensors, mismatch)


class _Causes:
    """Groups wrong values by the usual faults: some fault explains every member of a group."""

    def __init__(self, backend: OwnBackend, simulator: Simulator, inputs: _Inputs) -> None:
        self._backend, self._simulator, self._inputs = backend, simulator, inputs
        self._suspects: dict[str, list[str]] = {}

    def check(self, golden: Tensors, stress: bool) -> _Outcome:
        return _check(self._backend, self._simulator, golden, stress)

    def known(self, outcome: _Outcome) -> Failure | None:
        """The failure, under the cause of a group that it fits, if there is one."""
        for cause, suspects in self._suspects.items():
            if outcome.failure and set(suspects) & set(outcome.suspects):
                return replace(outcome.failure, cause=cause)
        return outcome.failure

    def record(self, golden: Tensors, stress: bool) -> Failure | None:
        """Runs an example, whose failure may narrow a group's suspects or start a group."""
        outcome = self.check(golden, stress)
        failure = self.known(outcome)
        if failure and (suspects := self._suspects.get(failure.cause)):
            suspects[:] = [name for name in suspects if name in outcome.suspects]
        elif outcome.suspects and (confirmed := self._confirmed(outcome)):
            self._suspects[f"{_WRONG} {len(self._suspects)}"] = confirmed
        return self.known(outcome)

    def title(self, cause: str) -> str:
        suspects = self._suspects.get(cause)
        return f"{_WRONG}: {' or '.join(suspects)}" if suspects else cause

    def _confirmed(self, outcome: _Outcome) -> list[str]:
        """A few outputs fit some fault by chance, so a suspect must predict nearby inputs too.

        That is all those that pass, but only most in all: a second bug may spoil the others.
        """
        assert outcome.mismatch
        node = next(n for n in self._backend.graph.nodes if n.index == outcome.mismatch.layer)
        suspects, fits = list(outcome.suspects), Counter[str]()
        for codes in self._inputs.nearby(outcome.golden):
            if interrupts.requested() or not suspects:
                return []
            near = self.check(self._inputs.golden(codes), stress=False)
            if not near.got:
                return []
            golden = {
                tensor: np.concatenate([outcome.golden[tensor], near.golden[tensor]])
                for tensor in (node.inputs[0], node.output)
            }
            got = np.concatenate([outcome.got[node.output], near.got[node.output]])
            explain_both = diagnose(node, golden, got) or ()
            fits.update(explain_both)
            suspects = [name for name in suspects if near.failure or name in explain_both]
        return [name for name in suspects if 3 * fits[name] >= 2 * len(_NEARBY)]


def _shrunk(
    backend: OwnBackend,
    causes: _Causes,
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
        found = causes.known(causes.check(inputs.golden(candidate), stress))
        if found is None or found.cause != failure.cause:
            return False
        failure, codes = found, candidate
        return True

    with contextlib.suppress(TimeoutError):
        shrink(codes, inputs.zeros, fails)
    with backend.simulator() as fresh:
        alone = _check(backend, fresh, inputs.golden(codes), stress=True).failure
    remark = "\nit passes in a fresh simulation, so it depends on earlier runs: repeat the campaign"
    return failure, codes, "" if alone else remark


def _clamps_hit(graph: Graph, golden: Tensors) -> list[str]:
    last = graph.nodes[-1]
    bounds = zip(_CLAMPS, getattr(last.layer, "clamp", (-128, 127)), strict=True)
    return [name for name, bound in bounds if (golden[last.output] == bound).any()]
