"""The test sequence for a design with the kernel ports."""

import random
from typing import Any

from bittrue.tb.bench import native
from bittrue.tb.bench.clock import Clock
from bittrue.tb.bench.driver import Driver
from bittrue.tb.bench.jobs import JobRunner
from bittrue.tb.bench.scoreboard import OutputMemory, check_repeat
from bittrue.tb.messages import Job, Run

_LINGER = 32  # cycles spent done or idle, for the monitor to see what a pipeline still holds


class KernelBench(JobRunner):
    def __init__(self, harness: Any, clock: Clock, job: Job) -> None:
        self._job, self._clock = job, clock
        self._driver = Driver(harness, clock, job)
        self._scoreboard = OutputMemory(harness.y, job.output_bytes)
        super().__init__(self._driver.reset, "before its first start")

    async def _run_job(self) -> list[Run]:
        await self._driver.reset()
        if self._job.upload is not None:
            await self._driver.upload(self._job.upload)
        await self._driver.wait(_LINGER)
        runs = []
        for index, sample in enumerate(self._job.samples, self._job.first_sample):
            self._stage = f"on sample {index}"
            runs.append(await self._run_sample(sample))
            self._clock.sample_cycles = runs[0].cycles
        await self._driver.wait(_LINGER)
        if self._job.stress:
            await self._stress(runs)
        return runs

    async def _stress(self, runs: list[Run]) -> None:
        """Repeat a sample after resets and after other data, to expose leftover state."""
        sample, first = self._job.samples[0], runs[0]
        # Seeded by the sample too: a campaign resets at many cycles, and each case replays alone.
        rng = random.Random(b"%d:%b" % (self._job.seed, sample))
        other = rng.randbytes(len(sample))

        cycle = rng.randrange(1, max(first.cycles, 2))
        self._stage = f"in a run on random data, to be reset after {cycle} cycles"
        self._driver.start(other)
        await self._driver.wait(cycle)
        self._stage = f"after a reset {cycle} cycles into a run"
        await self._driver.reset()
        await self._driver.wait(_LINGER)
        check_repeat(first, await self._run_sample(sample))

        await self._driver.reset()
        if self._job.has_state:
            self._stage = "on the first frames again, back to back and straight after a reset"
            for frame, run in zip(self._job.samples[:2], runs, strict=False):
                check_repeat(run, await self._run_sample(frame, hold=0))
        else:
            self._stage = "in a run on random data, started straight after a reset"
            await self._run_sample(other, hold=0)
            self._stage = "in the second of two runs back to back"
            check_repeat(first, await self._run_sample(sample))
        await self._driver.wait(_LINGER)

    async def _run_sample(self, sample: bytes, hold: int = _LINGER) -> Run:
        self._scoreboard.clear()
        self._driver.start(sample)
        cycles = await self._driver.wait_for_done()
        await self._driver.wait(hold)
        await self._driver.drop_start()
        return Run(self._scoreboard.output(), cycles, native.take_recorded())
