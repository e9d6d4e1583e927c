"""The work of one process: exploring a shard of examples, and shrinking a failure in it.

What goes in and comes out is plain data, so a worker needs no disk in common with the campaign.
"""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count

from bittrue.backends import selection
from bittrue.base import interrupts
from bittrue.check.case import Example, to_text
from bittrue.errors import ToolError
from bittrue.fuzzing import bins
from bittrue.fuzzing.check import Failure, Meter, as_fixed, as_live, check
from bittrue.golden.ops.weighted import WeightedLayer
from bittrue.listing.device.card import Card
from bittrue.tb.verilator.coverage import Hits

SHRINK_SECONDS = 30
REBUILD_EVERY = 2  # shards; one of their examples is also built as a fixed design
FLOAT_EVERY = 12  # places, on average
_REBUILT = 40  # that example's earliest place in its shard: the first few are nearly empty


@dataclass(frozen=True)
class Shard:
    seed: int
    number: int
    size: int
    backends: tuple[str, ...]
    device: bool = False
    seconds: float | None = None
    coverage: str | None = None

    @property
    def streaming(self) -> bool:
        """Every other fixed design has AXI4-Stream ports and, if it can, two or three inputs."""
        return self.number % (2 * REBUILD_EVERY) == 0

    def suits_rebuilding(self, example: Example, place: int) -> bool:
        """One fixed design in four is ternary, which no writable design can be."""
        if self.streaming:
            wanted = len(example.inputs) > 1 + (self.number % (4 * REBUILD_EVERY) > 0)
        else:
            wanted = self.number % (4 * REBUILD_EVERY) != REBUILD_EVERY or _is_ternary(example)
        return (wanted and place >= _REBUILT) or place == self.size - 1

    def open_card(self) -> Card | None:
        return Card() if self.device else None


@dataclass(frozen=True)
class Draw:
    """One place in a shard. Its float model, if any, goes to the backends that can run it."""

    integer: Example
    floating: Example | None = None

    def example_for(self, backend: str) -> Example:
        model = self.floating
        if model is None or selection.refusal(backend, model.graph, model.arch):
            return self.integer
        return model


@dataclass(frozen=True)
class Finding:
    failure: Failure
    text: str  # the example, as it is saved
    place: int  # in its shard
    live: bool  # or else it was built as a fixed design


@dataclass
class Explored:
    examples: Counter[str] = field(default_factory=Counter)
    bins: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    failures: Counter[tuple[str, str]] = field(default_factory=Counter)  # by backend and cause
    findings: list[Finding] = field(default_factory=list)  # the first of each
    hits: Hits = field(default_factory=Hits)
    error: str | None = None  # of a tool, which ended the shard early


class _Enough(BaseException):
    """Hypothesis lets this through, where it would shrink an Exception."""


class _Reproduced(Exception):  # noqa: N818
    pass


def explore(shard: Shard, tick: Callable[[int], None] | None = None) -> Explored:
    """`tick` is told how many examples are done."""
    explored, places, started = Explored(), count(), time.monotonic()
    card = shard.open_card()
    meter = Meter(shard.coverage) if shard.coverage else None
    to_rebuild = shard.number % REBUILD_EVERY == 0 and "rtl" in shard.backends

    def visit(drawn: Draw) -> None:
        nonlocal to_rebuild
        late = shard.seconds is not None and time.monotonic() - started > shard.seconds
        if late or interrupts.requested():
            raise _Enough
        place, live = next(places), replace(drawn, integer=as_live(drawn.integer, shard.number))
        runs = [(backend, live.example_for(backend), True) for backend in shard.backends]
        hit = {key: bins.hit_by(each) for key, each in {id(x): x for _, x, _ in runs}.items()}
        if to_rebuild and shard.suits_rebuilding(drawn.integer, place):
            runs.append(("rtl", as_fixed(drawn.integer, shard.streaming), False))
            to_rebuild = False
        if tick:
            tick(place)
        for backend, example, is_live in runs:
            try:
                failure, own_bins = check(example, backend, card, meter)
            except ToolError as error:
                explored.error = None if interrupts.requested() else str(error)
                raise _Enough from None
            if failure and interrupts.requested():  # the signal may have ended a tool
                raise _Enough
            explored.examples[backend] += is_live
            explored.bins[backend].update(own_bins.union(hit.get(id(example), ())))
            if failure:
                if not explored.failures[failure.key]:
                    explored.findings.append(Finding(failure, to_text(example), place, is_live))
                explored.failures[failure.key] += 1

    try:
        draw(shard, visit)
    finally:
        if meter:
            explored.hits = meter.finish()
    return explored


def shrink(shard: Shard, finding: Finding) -> Finding:
    """Draws the shard again as far as the finding, and lets Hypothesis reduce it from there."""
    smallest, places, deadline = finding, count(), time.monotonic() + SHRINK_SECONDS
    card = shard.open_card()

    def visit(drawn: Draw) -> None:
        nonlocal smallest
        if next(places) < finding.place:
            return
        if finding.live:
            live = replace(drawn, integer=as_live(drawn.integer, shard.number))
            example = live.example_for(finding.failure.backend)
        else:
            example = as_fixed(drawn.integer, shard.streaming)
        try:
            failure, _ = check(example, finding.failure.backend, card)
        except ToolError:
            raise _Enough from None
        if interrupts.requested() or time.monotonic() > deadline:
            raise _Enough
        if failure and failure.key == finding.failure.key:
            smallest = replace(finding, failure=failure, text=to_text(example))
            raise _Reproduced

    # A failure that comes and goes makes Hypothesis raise a group; what was found still stands.
    with contextlib.suppress(_Reproduced, ExceptionGroup):
        draw(shard, visit, shrinking=True)
    return smallest


def _is_ternary(example: Example) -> bool:
    weighted = [layer for layer, _ in example.steps if isinstance(layer, WeightedLayer)]
    narrow = all(each.weight_bits == 2 and not each.weight_zero_point.any() for each in weighted)
    declined = {"fast_mac", "ternary_fast_path", "weight_bits"} & {*example.options}
    return bool(weighted) and narrow and not declined


def draw(shard: Shard, visit: Callable[[Draw], None], shrinking: bool = False) -> None:
    # Hypothesis is slow to import, and only a process that draws needs it.
    from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings, strategies

    from bittrue.fuzzing.repeatable import independent_draws
    from bittrue.strategies import examples, float_examples

    integers, floats = examples(), float_examples()
    rarely = strategies.sampled_from([False] * (FLOAT_EVERY - 1) + [True])

    @strategies.composite
    def draws(take: strategies.DrawFn) -> Draw:
        return Draw(take(integers), take(floats) if take(rarely) else None)

    @seed(f"{shard.seed}:{shard.number}")
    @settings(
        max_examples=shard.size,
        phases=[Phase.generate, *([Phase.shrink] if shrinking else [])],
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(draws())
    def run(drawn: Draw) -> None:
        visit(drawn)

    with independent_draws(), contextlib.suppress(_Enough):
        run()
