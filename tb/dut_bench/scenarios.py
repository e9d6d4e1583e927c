"""The scenarios of one job: a plain run, the stress tests that follow one, or a recording."""

import contextlib
from collections.abc import Callable

import numpy as np

from bittrue.base.text import counted
from bittrue.errors import InputError
from bittrue.tb.dut_bench.bench import CutShortError, DutBench
from bittrue.tb.dut_bench.engine import ONES, RANDOM, ZEROS, Engine
from bittrue.tb.dut_bench.job import AFTER_FAULT, END, DutJob, Result
from bittrue.tb.dut_bench.recorder import recorded
from bittrue.tb.interfaces import pace
from bittrue.tb.interfaces.pace import EAGER, Pace
from bittrue.tb.messages import DesignError, FailedAssertionError, Fault

_BUDGET = 500_000  # native cycles for each scenario: a slow design gets fewer runs in each
_LONG_RUN = 300  # samples; enough to overflow an 8-bit counter
_POWER_UPS, _RESETS, _STALLED_RUNS = 24, 16, 40
_QUIET, _SHORT_QUIET = 5000, 300  # cycles after the last run


async def run_job(
    engine: Engine, job: DutJob, alive: Callable[[], None]
) -> Result | Fault | InputError:
    bench, engine.coverage = DutBench(engine, job, alive), {}
    try:
        if job.recording:
            return await recorded(bench, job, job.recording)
        return await (_Stress(bench, job).run() if job.plain else _plain(bench, job))
    except (DesignError, FailedAssertionError) as error:
        when = f", by {bench.time_ns:,.0f} ns in the waves" if job.waves else ""
        fault = Fault(str(error) or None, bench.stage + when)
        bench.enter(AFTER_FAULT)
        bench.power_down()
        return fault
    except InputError as error:
        return error


async def _plain(bench: DutBench, job: DutJob) -> Result:
    # So that `_failures` can tell which assertions always fail at power-up.
    if bench.engine.two_state:
        for state in (ZEROS, ONES):
            bench.power_up(state)
            bench.power_down()
    bench.power_up(RANDOM, job.waves)
    await bench.reset(f"on {job.name(0)}")
    outputs, cycles = await bench.run(job.samples[:1], EAGER), bench.cycles
    if bench.overlaps and job.samples[1:]:
        bench.enter("on the samples after the first, sent back to back")
        outputs += await bench.run(job.samples[1:], EAGER)
    for n in range(len(outputs), len(job.samples)):
        bench.enter(f"on {job.name(n)}")
        outputs += await bench.run([job.samples[n]], EAGER)
        cycles = max(cycles, bench.cycles)
    cost = bench.cost / len(outputs)
    await _end(bench, _SHORT_QUIET)
    return Result(outputs, cycles, cost, bench.engine.coverage)


async def _end(bench: DutBench, quiet: int, final: bool = True) -> None:
    bench.enter("while idle after its last run")
    await bench.wait(quiet)
    bench.enter(END)
    bench.power_down(final)


class _Stress:
    def __init__(self, bench: DutBench, job: DutJob) -> None:
        assert job.plain
        self._bench, self._job, self._plain = bench, job, job.plain
        self._affordable = int(job.effort * _BUDGET / job.plain.cost)
        self._span = 1  # cycles that a sample takes, with its loading and reading back

    def _runs(self, least: int, most: int) -> int:
        return min(max(self._affordable, least), most)

    async def run(self) -> Result:
        bench, two_state = self._bench, self._bench.engine.two_state
        if two_state:
            await self._power_ups()
        await self._power_up(RANDOM, "in a long run with no reset")
        began, count = bench.now, self._runs(2, _LONG_RUN)
        await self._repeat(count, EAGER)
        self._span = max((bench.now - began) // count, self._plain.cycles, 1)
        await self._stalls()
        if two_state:
            await _end(bench, _QUIET)
            await self._power_up(RANDOM, "before a reset in mid-run")
        if self._job.harness.resets:
            await self._resets()
        # Skip final blocks: one may count beats, and a run cut short would upset the count.
        await _end(bench, _SHORT_QUIET, final=False)
        return Result([], 0, 0, bench.engine.coverage)

    async def _power_up(self, state: int, stage: str) -> None:
        self._bench.power_up(state, self._job.waves)
        await self._bench.reset(stage)

    async def _power_ups(self) -> None:
        names = {ZEROS: "all zeros", ONES: "all ones", RANDOM: "random values"}
        for n in range(self._runs(2, _POWER_UPS)):
            state = min(n, RANDOM)
            await self._power_up(state, f"after a power-up with {names[state]} in its registers")
            await self._repeat(1, EAGER)
            await _end(self._bench, 8)

    async def _stalls(self) -> None:
        bench, count = self._bench, self._runs(2, 3 * _STALLED_RUNS) // 3
        paces = (pace.RANDOM, pace.SLOW_SOURCE, pace.SLOW_SINK) if count else (pace.RANDOM,)
        for each in paces:
            bench.enter(each.name)
            await self._repeat(max(count, 1), each)
        if bench.restarts and not self._job.harness.has_state:
            bench.enter(pace.RESTARTED.name)
            await self._repeat(1, pace.RESTARTED)
        count = self._runs(2, _LONG_RUN) if bench.overlaps else 1
        stop = (count + 1) * self._span + _SHORT_QUIET
        bench.enter(name := "with a fast source and a stopped sink")
        await self._repeat(count, Pace(name, stop=stop))

    async def _resets(self) -> None:
        bench, rng, count = self._bench, self._bench.rng, self._runs(2, 2 * _RESETS) // 2
        for n in range(count):
            # Cuts are spread over the run, and every other one is near its end or under stalls.
            cut = 1 + int(self._span * (n + rng.random()) / count)
            chosen = (EAGER, pace.RANDOM, EAGER, Pace("", stop=4 * self._span))[n % 4]
            if n % 2:
                cut = self._span + rng.randint(-min(self._span - 1, 12), self._span // 2)
            bench.enter(f"in a run that was to be reset after {counted(cut, 'cycle')}")
            bench.cut_at = bench.now + cut
            with contextlib.suppress(CutShortError):
                await bench.run(rng.choices(self._job.samples, k=3), chosen)
            await bench.reset(f"after a reset {counted(cut, 'cycle')} into a run")
            await bench.wait(rng.choice((0, 0, 40)))
            await self._repeat(1, EAGER)

    async def _repeat(self, count: int, chosen: Pace) -> None:
        """Run some of the samples again, in another order unless they are frames."""
        bench, samples = self._bench, self._job.samples
        order = bench.rng.choices(range(len(samples)), k=count)
        if self._job.harness.has_state:
            await bench.reset(bench.stage)
            order = list(range(min(count, len(samples))))
        outputs = await bench.run([samples[n] for n in order], chosen)
        for n, again in zip(order, outputs, strict=True):
            for name, first in self._plain.outputs[n].items():
                if (wrong := np.flatnonzero(first != again[name])).size:
                    at = wrong[0]
                    raise DesignError(
                        f"gave {name}[{at}] = {again[name][at]} for a sample that first gave "
                        f"{first[at]} ({self._job.name(n)})"
                    )
