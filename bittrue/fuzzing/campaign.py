"""Hands shards to workers, gathers what they find, and saves each finding as it arrives."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from numbers import Real
from pathlib import Path
from typing import Any

from bittrue.backends import selection
from bittrue.base import files, interrupts, schema
from bittrue.base.cache import digest
from bittrue.base.progress import Status, showing
from bittrue.base.text import counted
from bittrue.base.workers import MAX_JOBS, helpers, workers
from bittrue.check import case, replay
from bittrue.errors import InputError, ToolError
from bittrue.fuzzing import bins
from bittrue.fuzzing.check import Failure, check
from bittrue.fuzzing.report import FailureGroup, FuzzReport
from bittrue.fuzzing.rtl_coverage import RtlCoverage
from bittrue.fuzzing.shard import Explored, Finding, Shard, explore, shrink
from bittrue.golden.quant import validate
from bittrue.listing.device.card import Card, open_card
from bittrue.tb.verilator.coverage import FLAGS, Hits

DEFAULT_EXAMPLES = 200
SHARD_SIZE = 200
_SAVED = f".case{case.SUFFIX}"  # so that other files may share the folder

Key = tuple[str, str]  # a backend and a cause


def fuzz(
    backend: str | Sequence[str] = "all",
    *,
    examples: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: bool = False,
    out: files.PathLike | None = None,
    coverage: str | None = None,
    progress: bool = False,
) -> FuzzReport:
    """Checks random small models on each backend, for a count of `examples` or for `seconds`.

    Each kind of failure is shrunk and saved in `out`, whose files are tried first next time.
    `coverage` is "line", or "toggle" for both, to have Verilator measure the RTL. Without `jobs`,
    the GPU backends run in helper processes, beside the RTL.
    """
    names = tuple(selection.select(backend))
    if not names:
        raise InputError("fuzzing needs a backend to hold to the golden model")
    examples = checked_length(examples, seconds)
    validate.integer("seed", seed, (0, 2**63 - 1))
    helped = jobs is None and not (scheduler or device)  # a GPU's context does not survive a fork
    jobs = validate.integer("jobs", 1 if jobs is None else jobs, (1, MAX_JOBS))
    if coverage is not None:
        coverage = schema.choose("coverage", coverage, FLAGS)
        if "rtl" not in names:
            raise InputError("line and toggle coverage need the rtl backend")
    card = open_card(list(names)) if device else None

    started = time.monotonic()
    campaign = _Campaign(names, card, None if out is None else Path(out))
    with showing(progress) as status, interrupts.deferred():
        replayed = campaign.replay_saved(status)
        helping = helpers() if helped else nullcontext()
        with workers(jobs, scheduler) as (executor, room), helping as pool:
            shards = _shards(seed, names, device, examples, seconds)
            measured = (replace(shard, coverage=coverage) for shard in shards)
            here = jobs == 1 and not scheduler
            try:
                campaign.run(measured, executor, room, status, here, pool)
            except Exception as error:  # a pool or a cluster has many ways to say that it is gone
                if here:
                    raise
                campaign.error = campaign.error or f"the workers were lost: {error!r}"
        interrupted = interrupts.requested()
    flags = {"backend": ",".join(names), "examples": examples, "time": seconds, "seed": seed}
    return FuzzReport(
        seed,
        time.monotonic() - started,
        {name: campaign.examples[name] for name in names},
        replayed,
        campaign.groups(),
        {name: campaign.coverage(name) for name in names},
        interrupted,
        card.name if card else None,
        RtlCoverage.of(campaign.hits, coverage) if coverage else None,
        campaign.error,
        replay=replay.command("fuzz", None, flags | {"coverage": coverage, "device": device}),
    )


def checked_length(examples: int | None, seconds: float | None) -> int | None:
    """How many examples to run, or None if time decides."""
    if examples is not None and seconds is not None:
        raise InputError("give a number of examples or a time, not both")
    if seconds is None:
        total = DEFAULT_EXAMPLES if examples is None else examples
        examples = validate.integer("examples", total, (1, 2**62))
    elif not (isinstance(seconds, Real) and seconds > 0):
        raise InputError(f"the time must be a positive number of seconds, not {seconds!r}")
    return examples


def _shards(
    seed: int, names: tuple[str, ...], device: bool, examples: int | None, seconds: float | None
) -> Iterator[Shard]:
    """The same examples in the same shards, however many workers there are."""
    started = time.monotonic()
    for number in count():
        left = None if seconds is None else seconds - (time.monotonic() - started)
        size = SHARD_SIZE if examples is None else min(examples - number * SHARD_SIZE, SHARD_SIZE)
        if size <= 0 or (left is not None and left <= 0):
            return
        yield Shard(seed, number, size, names, device, left)


class _Campaign:
    def __init__(self, names: tuple[str, ...], card: Card | None, folder: Path | None) -> None:
        self.examples: Counter[str] = Counter()
        self.hits = Hits()
        self.error: str | None = None  # what ended it early
        self._names, self._card, self._folder = names, card, folder
        self._bins = {name: Counter[str]() for name in names}
        self._counts: Counter[Key] = Counter()
        self._shown: dict[Key, tuple[Failure, Path | None]] = {}

    def replay_saved(self, status: Status) -> int:
        paths = sorted(self._folder.glob(f"*{_SAVED}")) if self._folder else []
        for tried, path in enumerate(paths):
            status(f"trying {path.name}")
            saved = case.read(path)
            for name in self._names:
                if selection.refusal(name, saved.graph, saved.arch):  # a float model on the RTL
                    continue
                try:
                    failure, _ = check(saved, name, self._card)
                except ToolError:
                    if not interrupts.requested():
                        raise
                if interrupts.requested():  # the signal may have ended a tool
                    return tried
                if failure:
                    self._counts[failure.key] += 1
                    self._shown.setdefault(failure.key, (failure, path))
        return len(paths)

    def run(
        self,
        shards: Iterator[Shard],
        executor: Executor,
        room: Callable[[], int],
        status: Status,
        here: bool,
        pool: Executor | None,
    ) -> None:
        """`here` says that shards run in this process, and so can report each example."""

        def show(more: int = 0) -> None:
            done = min(self.examples[name] for name in self._names) + more
            status(f"{counted(done, 'example')}, {counted(len(self._shown), 'kind')} of failure")

        running: dict[Future[Any], Shard] = {}
        while True:
            show()
            while len(running) < max(room(), 1) and not self._ending:
                if (shard := next(shards, None)) is None:
                    break
                running[executor.submit(explore, shard, show if here else None, pool)] = shard
            if not running or (self._ending and not room()):  # a farm may have no workers yet
                return
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                shard = running.pop(future)
                if error := future.exception():
                    self.error = self.error or f"the worker on shard {shard.number} died: {error!r}"
                elif isinstance(result := future.result(), Finding):
                    self._save(result)
                else:
                    for finding in self._absorb(result):
                        if not self._ending:
                            running[executor.submit(shrink, shard, finding)] = shard

    @property
    def _ending(self) -> bool:
        return interrupts.requested() or self.error is not None

    def groups(self) -> list[FailureGroup]:
        return [
            FailureGroup(
                *key,
                self._counts[key],
                failure.detail,
                str(path) if path else None,
                heat=failure.heat,
            )
            for key, (failure, path) in sorted(self._shown.items())
        ]

    def coverage(self, name: str) -> dict[str, int]:
        wanted = bins.model_bins(name) + selection.module(name).bins(name)
        return {each: self._bins[name][each] for each in wanted}

    def _absorb(self, explored: Explored) -> list[Finding]:
        """Returns the findings whose cause is new."""
        self.examples.update(explored.examples)
        self._counts.update(explored.failures)
        self.hits.update(explored.hits)
        self.error = self.error or explored.error
        for name, counts in explored.bins.items():
            self._bins[name].update(counts)
        new = [finding for finding in explored.findings if finding.failure.key not in self._shown]
        for finding in new:
            self._save(finding)
        return new

    def _save(self, finding: Finding) -> None:
        """A shrunk example takes the place of the one that it came from, and of no other."""
        failure, path = finding.failure, None
        if self._folder:
            _, path = self._shown.get(failure.key, (None, None))
            name = f"{failure.backend}-{digest(finding.text)[:8]}{_SAVED}"
            path = path or self._folder / name
            try:
                files.write(path, finding.text.encode())
            except InputError as error:
                self.error, path = self.error or str(error), None
        self._shown[failure.key] = failure, path
