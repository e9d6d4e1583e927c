"""What an RTL mutant is built into: the module benches, and whole designs with their examples."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.backends.hosted import Hosted
from bittrue.backends.rtl import RtlBackend
from bittrue.base import interrupts
from bittrue.base.cache import discard
from bittrue.check.case import Example
from bittrue.errors import ExecutionError, InputError
from bittrue.fuzzing.campaign import SHARD_SIZE
from bittrue.fuzzing.check import as_fixed, as_live, check, run_once
from bittrue.golden.quant.rounding import FLOAT_RULES
from bittrue.mutation.benches import bench
from bittrue.mutation.benches.table import all_benches
from bittrue.mutation.elaboration import Elaboration, elaborate, model_digest
from bittrue.mutation.stimulus import Stimulus, drawn, variety
from bittrue.rtlgen.emit.design import Design
from bittrue.tb.simulator import RtlRun, Simulator
from bittrue.tb.sources import bench_arguments, bench_sources
from bittrue.tb.verilator.build import build
from bittrue.tb.verilator.toolchain import VERILATOR_FLAGS

Sources = Mapping[str, str]

_CANDIDATES = 250  # examples, among which the fixed designs are chosen
_EXTERNAL_EXAMPLES = 120
_EXTERNAL: list[dict[str, object]] = [
    {"lanes": 4, "bus_bits": 32, "activation_buffer": 1024, "weight_buffer": 128},
    {"lanes": 16, "requantisers": 8, "in_lanes": 1, "bus_bits": 128, "activation_buffer": 2048},
]
_OPENING = 30  # examples on the smallest programmable core, before the other designs
_SAMPLES = 12  # for each fixed design


class Outcome(NamedTuple):
    examples: int  # that ran. A bench counts as one
    failure: str | None


class Trial:
    sources: Sources
    arguments: Sequence[str]  # Verilator's

    @property
    def elaboration(self) -> Elaboration:
        raise NotImplementedError

    def run(self, changed: Sources) -> Outcome:
        """Run it with a fault. Raise ExecutionError if it also fails with none."""
        raise NotImplementedError

    def is_changed_by(self, changed: Sources) -> bool:
        """Say whether Verilator writes other C++. Raise RejectedDesignError if it writes none."""
        return model_digest({**self.sources, **changed}, "a mutant", self.arguments) != self._digest

    @cached_property
    def _digest(self) -> str:
        return model_digest(self.sources, "a design", self.arguments)


class BenchTrial(Trial):
    def __init__(self, own: bench.Bench) -> None:
        self.bench, self.sources, self.arguments = own, own.sources, bench.ARGUMENTS

    @property
    def elaboration(self) -> Elaboration:
        return self.bench.elaboration

    def run(self, changed: Sources) -> Outcome:
        if (failure := self.bench.failure(changed)) and (own := self.bench.own_failure):
            raise ExecutionError(f"the RTL fails with no fault planted: {own}")
        return Outcome(1, failure)


class DesignTrial(Trial):
    def __init__(self, design: Design, examples: list[Example]) -> None:
        self.design, self.examples, self.sources = design, examples, bench_sources(design)
        self.arguments = [*VERILATOR_FLAGS, *bench_arguments(design)]

    @cached_property
    def elaboration(self) -> Elaboration:
        return elaborate(self.design.sources, self.design.top)

    def run(self, changed: Sources) -> Outcome:
        simulator = _Mutated(self.design, changed, self.examples)
        try:
            for count, example in enumerate(self.examples, 1):
                interrupts.check()
                settings = replace(example.settings, live=lambda _: simulator)
                if failure := run_once(example, "rtl", settings)[0]:
                    if own := self._own_failure(count - 1):
                        raise ExecutionError(f"the RTL fails with no fault planted: {own}")
                    return Outcome(count, failure.detail)
        finally:
            simulator.__exit__()
            discard(simulator.executable().parent)
        return Outcome(len(self.examples), None)

    @cache  # noqa: B019 (a trial lasts as long as its process)
    def _own_failure(self, place: int) -> str | None:
        failure, _ = check(self.examples[place], "rtl")
        return failure.detail if failure else None


class _Mutated(Simulator):
    """Takes the designs that the backend generates, and runs them with the fault in."""

    def __init__(self, design: Design, changed: Sources, examples: Sequence[Example]) -> None:
        # The comment keeps the build apart from any other run's, so that it can be deleted.
        marked = {file: f"{text}// mutant {uuid.uuid4()}\n" for file, text in changed.items()}
        self.design = replace(design, sources={**design.sources, **marked})
        self._level = "-O0" if len(examples) <= _OPENING else "-O1"  # the quicker in all
        super().__init__(self.design, seed=examples[0].seed)

    def executable(self) -> Path:
        return build(self.design, level=self._level)

    def run(
        self, samples: NDArray[np.int8], design: Design | None = None, stress: bool = True
    ) -> RtlRun:
        return super().run(samples, design and replace(design, sources=self.design.sources), stress)


@cache
def trials(stimulus: Stimulus) -> list[Trial]:
    """Return every trial. Of the designs, those that kill most for their cost come first."""
    examples = [each.integer for each in drawn(stimulus)]
    live = _programmable(examples)
    opening = DesignTrial(live[0].design, live[0].examples[:_OPENING])
    designs = [opening, live[-1], *_external(examples), *_fixed(examples), *live[:-1]]
    return [*map(BenchTrial, all_benches()), *designs]


def _programmable(examples: Sequence[Example]) -> list[DesignTrial]:
    live: dict[str, DesignTrial] = {}
    for place, example in enumerate(examples):
        shared = as_live(example, place // SHARD_SIZE)
        if (key := str(shared.options)) not in live:
            live[key] = DesignTrial(_design(shared), [])
        live[key].examples.append(shared)
    return sorted(live.values(), key=lambda trial: trial.examples[0].settings.rtl.multipliers)


def _external(examples: Sequence[Example]) -> Iterator[DesignTrial]:
    """Share some examples among cores with external memory, whose buffers are small."""
    integer = [each for each in examples if not _has_float_rule(each)][:_EXTERNAL_EXAMPLES]
    for n, options in enumerate(_EXTERNAL):
        given = {"memory": "external", **options}
        own = [
            replace(x, options=given, writable=True, seed=0) for x in integer[n :: len(_EXTERNAL)]
        ]
        if fitting := [each for each in own if _fits(each)]:
            yield DesignTrial(_design(fitting[0]), fitting)


def _has_float_rule(example: Example) -> bool:
    return any(x.requant and x.requant.rule in FLOAT_RULES for x, _ in example.steps)


def _fits(example: Example) -> bool:
    try:
        _design(example)
    except InputError:
        return False
    return True


def _fixed(examples: Sequence[Example]) -> Iterator[DesignTrial]:
    """Choose a few designs that, between them, have each unit and option both in and out."""
    # The most varied come first, and so win a tie.
    varied = sorted(examples[:_CANDIDATES], key=variety, reverse=True)
    ported = [as_fixed(each, n // 2 if n % 2 else None) for n, each in enumerate(varied)]
    left = [(_traits(design := _design(each)), design, each) for each in ported]
    covered: set[object] = set()
    while True:
        traits, design, example = max(left, key=lambda each: len(each[0] - covered))
        if traits <= covered:
            return
        covered |= traits
        yield DesignTrial(design, [_with_more_samples(example)])


def _traits(design: Design) -> set[object]:
    assert design.plan
    sizes = design.plan.hardware.sizes
    inputs = min(len(design.input_packets), 3) if design.interface == "axis" else 0
    present = ((name, size > 0) for name, size in sizes.items() if not name.startswith("loop"))
    modules = (file for file in design.sources if file.startswith("bt_"))
    counts = ("streamed inputs", inputs), sizes["multiplier_bits"]
    return {*design.features, *present, *modules, *counts}


def _with_more_samples(example: Example) -> Example:
    from bittrue.mutation.operands import more_operands  # Hypothesis is slow to import

    random, layer = np.random.default_rng(0), example.steps[0][0]
    more = [more_operands(random, layer, example.inputs) for _ in range(_SAMPLES - 1)]
    return replace(example, later=more)


def _design(example: Example) -> Design:
    backend = Hosted("rtl", example.graph, example.settings).backend
    assert isinstance(backend, RtlBackend)
    return backend.design
