"""The API functions of `bittrue run` and `bittrue list --instructions`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from numbers import Integral
from typing import Any

from numpy.typing import NDArray

from bittrue.api.on_card import card_failures, load_on_card
from bittrue.api.run_report import RunReport
from bittrue.base import files
from bittrue.base.files import Arrays, PathLike
from bittrue.check.verdict import Remarks
from bittrue.errors import ExecutionError, InputError
from bittrue.isa.launch import SassResources
from bittrue.listing.buffers import difference, like, read_buffers, read_expected
from bittrue.listing.device.card import open_card
from bittrue.listing.launch_file import read_launch
from bittrue.listing.source import choose_isa, identify, read_source
from bittrue.listing.stats import Stats
from bittrue.listing.stored import coverage
from bittrue.listing.threads import TraceStep, choose_thread, last_store
from bittrue.listing.variables import with_variables
from bittrue.sim.machine.probes import Probes

MAX_JOBS, MAX_STEPS, MAX_SEED, MAX_SCHEDULES = 1024, 2**62, 2**62, 10_000
_SASS_CHECKS = {
    "registers": "the register count",
    "static_shared_bytes": "the end of shared memory",
    "stack_bytes": "the end of the stack",
}


def run(
    listing: PathLike,
    launch: PathLike | Mapping[str, Any],
    inputs: PathLike | Arrays,
    *,
    expect: PathLike | Arrays | None = None,
    isa: str | None = None,
    arch: str | None = None,
    jobs: int | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    schedules: int = 1,
    trace: int | str | None = None,
    on_trace: Callable[[TraceStep], object] = print,
    stats: bool = False,
    device: bool = False,
) -> RunReport:
    """Interprets `listing` on copies of the buffers in `inputs`.

    `listing` is a path whose suffix names its ISA. With `isa`, a string is the text itself.
    It tries `schedules` seeds from `seed` up, and stops at the first that fails.
    Bad input raises InputError; a hazard or a wrong output is in the report.
    """
    origin, isa = identify(listing, isa, arch=arch)
    card = open_card([isa]) if device else None
    jobs, budget = _count("jobs", jobs, MAX_JOBS), choose_steps(max_steps)
    seeds = choose_seeds(seed, schedules)
    started, (tolerances, dtypes) = read_launch(launch)
    thread = None if trace is None else choose_thread(trace, started)
    source = read_source(origin, isa, started, arch)
    buffers = read_buffers(inputs, dtypes)
    expected = {} if expect is None else read_expected(expect, dtypes)
    with nullcontext() if isinstance(origin, str) else files.blaming(origin):
        source = with_variables(source, isa, buffers)
    needed = [*source.launch.buffers, *source.launch.variable_buffers.values()]
    for name in [*needed, *expected, *tolerances, *dtypes]:
        if name not in buffers:
            raise InputError(f"the inputs have no buffer named {name!r}, only {list(buffers)}")
    for name in expected:
        if name not in needed:
            raise InputError(
                f"the buffer {name!r} is expected, but the kernel is never given it: "
                f"the launch's buffers are {needed}"
            )
    expected = {n: like(n, buffers[n], array, tolerances.get(n)) for n, array in expected.items()}
    off = tuple(_checks_off(source.launch.sass or SassResources())) if isa == "sass" else ()
    probes = Probes(thread=thread, on_trace=lambda step: on_trace(TraceStep.of(step)), stats=stats)

    # Imported here, so that bad input is refused without waiting for LLVM to load.
    from bittrue.listing.element_types import check_buffers, check_scalars
    from bittrue.sim.run import load

    with nullcontext() if isinstance(origin, str) else files.blaming(origin):
        kernel = load(source.text, isa, source.launch, source.banks)
    check_scalars(source.launch, kernel, partial(load, source.text, isa, banks=source.banks))
    footprints = kernel.empty_footprints({name: buffers[name] for name in needed})
    unstated = {n: _typed(buffers[n], expected.get(n)) for n in needed if n not in dtypes}
    for tried, seed in enumerate(seeds, 1):
        report = partial(RunReport, started.kernel, seed=seed, schedules=tried)
        watched = probes if (thread or stats) and tried == 1 else None
        try:
            outcome = kernel.run(buffers, jobs, watched, budget, footprints, seed)
        except ExecutionError as error:
            # Report a wrong type first: it may have caused the hazard.
            check_buffers(unstated, footprints, kernel)
            return report(
                failures=(str(error),),
                hazard=str(error),
                checks_off=off + kernel.checks_off,
                printed=kernel.printed,
            )
        if tried == 1:
            check_buffers(unstated, footprints, kernel)
            counts = outcome.stats
        results, failures = {**buffers, **outcome.buffers}, []
        for name in expected:
            if wrong := difference(results[name], expected[name], tolerances.get(name)):
                culprit = last_store(kernel, buffers, name, wrong.byte, budget, seed)
                failures.append(f"{name}: {wrong.text}; {culprit}")
        if failures:
            break
    preloaded = [n for n in expected if not difference(buffers[n], expected[n], tolerances.get(n))]
    covered = coverage(expected, footprints, preloaded, buffers)
    failures = failures or covered.failures
    if card:
        loaded = load_on_card(card, origin, isa, source)
        failures += card_failures(loaded, buffers, results, expected, tolerances)
    return report(
        results,
        outcome.instructions,
        outcome.seconds,
        compared=covered.compared,
        remarks=Remarks(unchecked=tuple(covered.unchecked)),
        failures=tuple(failures),
        checks_off=off + kernel.checks_off,
        printed=kernel.printed,
        stats=Stats.of(counts) if stats else None,
        card=card.name if card else None,
    )


def list_instructions(isa: str) -> list[str]:
    """List the instructions that an ISA's interpreter supports."""
    return sorted(set(import_module(f"bittrue.sim.{choose_isa(isa)}.decode").instructions()))


def _typed(buffer: NDArray[Any], expected: NDArray[Any] | None) -> NDArray[Any]:
    """View an all-zero buffer in the type that it is expected in, as an output may be raw bytes."""
    if expected is None or expected.nbytes != buffer.nbytes or buffer.any():
        return buffer
    return buffer.ravel().view(expected.dtype)


def choose_seeds(seed: int, schedules: int) -> range:
    first = _whole("seed", seed, 0, MAX_SEED)
    return range(first, first + _whole("schedules", schedules, 1, MAX_SCHEDULES))


def choose_steps(max_steps: int | None) -> int | None:
    return _count("max steps", max_steps, MAX_STEPS)


def _count(what: str, count: int | None, limit: int) -> int | None:
    return None if count is None else _whole(what, count, 1, limit)


def _whole(what: str, number: int, least: int, most: int) -> int:
    if not isinstance(number, Integral) or not least <= int(number) <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {number!r}")
    return int(number)


def _checks_off(declared: SassResources) -> Iterator[str]:
    for key, check in _SASS_CHECKS.items():
        if getattr(declared, key) is None:
            yield f"{check}, as the launch has no sass.{key}"
