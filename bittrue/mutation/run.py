"""Plants the mutants, and hands them to workers."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from operator import call

from bittrue.backends import selection
from bittrue.base import interrupts
from bittrue.base.progress import showing
from bittrue.base.workers import MAX_JOBS, workers
from bittrue.errors import InputError, ToolError
from bittrue.golden.quant import validate
from bittrue.mutation.report import Mutant, MutationReport
from bittrue.mutation.rtl import judge as rtl
from bittrue.mutation.stimulus import Stimulus
from bittrue.mutation.streams import judge as streams
from bittrue.mutation.streams.faults import SYNTAX

MAX_MUTANTS = 100_000
MAX_EXAMPLES = 20_000  # each process holds them all
_MUTABLE = ("rtl", *SYNTAX)


def mutate(
    backend: str | Sequence[str] = "all",
    *,
    mutants: int = 20,
    examples: int = 600,
    seed: int = 0,
    jobs: int = 1,
    progress: bool = False,
) -> MutationReport:
    """Plants `mutants` faults in each backend, one at a time, and tries a campaign on each."""
    names = [name for name in selection.select(backend) if name in _MUTABLE]
    if not names or selection.named(backend) - {*_MUTABLE, "all", "golden"}:
        raise InputError(f"mutation needs a backend to plant faults in: {', '.join(_MUTABLE)}")
    count = validate.integer("mutants", mutants, (1, MAX_MUTANTS))
    stimulus = Stimulus(
        validate.integer("seed", seed, (0, 2**63 - 1)),
        validate.integer("examples", examples, (1, MAX_EXAMPLES)),
    )
    validate.integer("jobs", jobs, (1, MAX_JOBS))

    started, judged, survivors, interrupted = time.monotonic(), [], 0, False
    with showing(progress) as status, interrupts.raised():
        status("drawing examples")
        trials: list[Callable[[], Mutant]] = []
        for name in names:
            if name == "rtl":
                trials += (
                    partial(rtl.judge, stimulus, each) for each in rtl.plant(stimulus, count)
                )
            else:
                trials += (partial(streams.judge, stimulus, name, n) for n in range(count))
        try:
            for mutant in results(trials, jobs):
                judged.append(mutant)
                survivors += judged[-1].verdict == "survived"
                status(f"{len(judged):,} of {len(trials):,} mutants, {survivors:,} survived")
        except KeyboardInterrupt:  # a trial in progress is dropped: the signal can look like a kill
            interrupted = True
    unmutated = rtl.left_out(stimulus) if "rtl" in names else ()
    return MutationReport(stimulus.seed, time.monotonic() - started, judged, interrupted, unmutated)


def results(trials: Sequence[Callable[[], Mutant]], jobs: int) -> Iterator[Mutant]:
    if jobs == 1:
        yield from map(call, trials)
        return
    with workers(jobs, None) as (pool, _):
        try:
            yield from pool.map(call, trials)
        except BrokenExecutor:
            raise ToolError("a worker process died") from None
        finally:
            pool.shutdown(cancel_futures=True)
