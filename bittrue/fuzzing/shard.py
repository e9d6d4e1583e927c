"""The work of one process: exploring a shard of examples, and shrinking a failure in it.

What goes in and comes out is plain data, so a worker needs no disk in common with the campaign.
"""

import contextlib
import math
import pickle
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from typing import NamedTuple

from bittrue.backends import selection
from bittrue.base import interrupts
from bittrue.base.collector import collecting_rarely
from bittrue.check.case import Example, to_text
from bittrue.errors import ToolError
from bittrue.fuzzing import bins
from bittrue.fuzzing.check import Failure, Meter, as_fixed, as_live, check
from bittrue.fuzzing.tiled import as_tiled
from bittrue.golden.ops.weighted import WeightedLayer
from bittrue.isa.plans import SharedPlans
from bittrue.listing.device.card import Card
from bittrue.tb.verilator.coverage import Hits

SHRINK_SECONDS = 30
REBUILD_EVERY = 2  # shards; one of their examples is also built as a fixed design
TILED_EVERY = 7  # shards; one of them runs on a core with external memory
FLOAT_EVERY = 12  # places, on average
_REBUILT = 40  # that example's earliest place in its shard: the first few are nearly empty
_UNHELPED = 4  # examples that load the interpreters before the helpers are forked
# How many examples the helpers may be given before the RTL has run them: enough to keep them busy
# during a build, but in a timed campaign no more than can be finished in the time left.
_AHEAD, _AHEAD_A_SECOND = 100, 5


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
    def streaming(self) -> int | None:
        """Number the designs with AXI4-Stream ports: every other fixed one, with 2 or 3 inputs."""
        number, rest = divmod(self.number, 2 * REBUILD_EVERY)
        return None if rest else number

    def suits_rebuilding(self, example: Example, place: int) -> bool:
        """One fixed design in four is ternary, which no writable design can be."""
        if self.streaming is not None:
            wanted = len(example.inputs) > 1 + (self.number % (4 * REBUILD_EVERY) > 0)
        else:
            wanted = self.number % (4 * REBUILD_EVERY) != REBUILD_EVERY or _is_ternary(example)
        return (wanted and place >= _REBUILT) or place == self.size - 1

    def on_shared_design(self, example: Example) -> Example:
        core, place = divmod(self.number, TILED_EVERY)
        tiled = as_tiled(example, core) if place == TILED_EVERY - 1 else None
        return tiled or as_live(example, self.number)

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


class _Run(NamedTuple):
    backend: str
    example: Example
    is_live: bool = True  # or else the RTL is built as a fixed design


_Outcome = tuple[Failure | None, set[str]]  # with the backend's own bins


@dataclass(frozen=True)
class _Place:
    """A drawn example that has yet to be counted. Its GPU runs are done, or with a helper."""

    number: int
    runs: list[_Run]
    on_gpus: Callable[[], dict[str, _Outcome]]  # waits for their outcomes


def explore(
    shard: Shard, tick: Callable[[int], None] | None = None, helpers: Executor | None = None
) -> Explored:
    """Check a shard's examples. `tick` is told how many are done.

    `helpers` run the GPU backends while this process draws examples and runs the RTL. The outcomes
    are counted in the order of the examples, so helpers change nothing but the time.
    """
    exploration = _Exploration(shard, tick, helpers)
    try:
        with collecting_rarely():
            draw(shard, exploration.visit)
            with contextlib.suppress(_Enough):
                exploration.count_all_but(0)
    finally:
        exploration.close()
    return exploration.explored


class _Exploration:
    def __init__(
        self, shard: Shard, tick: Callable[[int], None] | None, helpers: Executor | None
    ) -> None:
        self.explored = Explored()
        self._shard, self._tick, self._helpers = shard, tick, helpers
        self._deadline = time.monotonic() + (math.inf if shard.seconds is None else shard.seconds)
        self._card = shard.open_card()
        self._meter = Meter(shard.coverage) if shard.coverage else None
        self._to_rebuild = shard.number % REBUILD_EVERY == 0 and "rtl" in shard.backends
        self._places = count()
        self._waiting = deque[_Place]()
        self._futures: list[Future[dict[str, _Outcome]]] = []

    def visit(self, drawn: Draw) -> None:
        shard, left = self._shard, self._deadline - time.monotonic()
        if left < 0 or interrupts.requested():
            raise _Enough
        place = next(self._places)
        live = replace(drawn, integer=shard.on_shared_design(drawn.integer))
        runs = [_Run(backend, live.example_for(backend)) for backend in shard.backends]
        if self._to_rebuild and shard.suits_rebuilding(drawn.integer, place):
            runs.append(_Run("rtl", as_fixed(drawn.integer, shard.streaming), is_live=False))
            self._to_rebuild = False
        on_gpus = [run for run in runs if run.backend != "rtl"]
        if self._helpers and on_gpus and place >= _UNHELPED:
            with self._stopping_on_errors():
                # Pickled now: the pool would do so in a thread, while this one fills their caches.
                self._futures.append(self._helpers.submit(_check_pickled, pickle.dumps(on_gpus)))
            self._waiting.append(_Place(place, runs, self._futures[-1].result))
            self.count_all_but(min(_AHEAD, _AHEAD_A_SECOND * left))
        else:
            self._waiting.append(_Place(place, runs, partial(_check_all, on_gpus, self._card)))
            self.count_all_but(0)

    def count_all_but(self, newest: float) -> None:
        with self._stopping_on_errors():
            while len(self._waiting) > newest and not interrupts.requested():
                self._count(self._waiting.popleft())

    def close(self) -> None:
        for future in self._futures:
            future.cancel()
        if self._meter:
            self.explored.hits = self._meter.finish()

    @contextlib.contextmanager
    def _stopping_on_errors(self) -> Iterator[None]:
        try:
            yield
        except (ToolError, BrokenExecutor) as error:
            cause = str(error) if isinstance(error, ToolError) else f"a helper died: {error!r}"
            self.explored.error = None if interrupts.requested() else cause
            self._waiting.clear()
            raise _Enough from None

    def _count(self, place: _Place) -> None:
        if self._tick:
            self._tick(place.number)
        explored, on_gpus = self.explored, cache(place.on_gpus)
        live = {id(run.example): run.example for run in place.runs if run.is_live}
        hit = {key: bins.hit_by(example) for key, example in live.items()}
        for backend, example, is_live in place.runs:
            if backend == "rtl":
                failure, own_bins = check(example, backend, self._card, self._meter)
            else:
                failure, own_bins = on_gpus()[backend]
            if failure and interrupts.requested():  # the signal may have ended a tool
                raise _Enough
            explored.examples[backend] += is_live
            explored.bins[backend].update(own_bins.union(hit.get(id(example), ())))
            if failure:
                if not explored.failures[failure.key]:
                    finding = Finding(failure, to_text(example), place.number, is_live)
                    explored.findings.append(finding)
                explored.failures[failure.key] += 1


def _check_all(runs: list[_Run], card: Card | None = None) -> dict[str, _Outcome]:
    plans = SharedPlans()
    return {run.backend: check(run.example, run.backend, card, None, plans) for run in runs}


def _check_pickled(runs: bytes) -> dict[str, _Outcome]:
    return _check_all(pickle.loads(runs))


def shrink(shard: Shard, finding: Finding) -> Finding:
    """Draws the shard again as far as the finding, and lets Hypothesis reduce it from there."""
    smallest, places, deadline = finding, count(), time.monotonic() + SHRINK_SECONDS
    card = shard.open_card()

    def visit(drawn: Draw) -> None:
        nonlocal smallest
        if next(places) < finding.place:
            return
        if finding.live:
            live = replace(drawn, integer=shard.on_shared_design(drawn.integer))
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
