"""The test sequence for a design with AXI4-Stream ports.

A packet is one tensor, and a frame is all of one sample's packets.
"""

import random
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from bittrue.tb.bench import native
from bittrue.tb.bench.axis_driver import AxisDriver
from bittrue.tb.bench.clock import Clock
from bittrue.tb.bench.faults import hang
from bittrue.tb.bench.jobs import JobRunner
from bittrue.tb.bench.scoreboard import check_repeat
from bittrue.tb.messages import DesignError, Job, Run

Frame = list[bytes]

_LINGER = 32  # idle cycles, in which a stray beat would show
_STRESS_BEATS = 4096  # every beat costs Python time, so larger frames get the least stress


class AxisBench(JobRunner):
    def __init__(self, harness: Any, clock: Clock, job: Job) -> None:
        self._harness, self._job, self._clock = harness, job, clock
        self._driver = AxisDriver(harness, clock)
        super().__init__(self._driver.reset, "before its first frame")

    async def _run_job(self) -> list[Run]:
        first, *rest = map(self._frame, self._job.samples)
        await self._reset()
        self._stage = f"on sample {self._job.first_sample}"
        runs = await self._run_frames([first])
        self._clock.sample_cycles = runs[0].cycles
        if rest:
            self._stage = "on the samples after the first, sent back to back"
            runs += await self._run_frames(rest)
        if self._job.stress:
            await self._stress(runs)
        return [Run(run.output, runs[0].cycles, run.probed) for run in runs]

    async def _stress(self, runs: list[Run]) -> None:
        sample, first = self._job.samples[0], runs[0]
        rng = random.Random(b"%d:%b" % (self._job.seed, sample))
        frame, other = self._frame(sample), self._frame(rng.randbytes(len(sample)))
        affordable = _STRESS_BEATS // (len(sample) + self._job.output_bytes)

        cycle = rng.randrange(1, max(first.cycles, 2))
        self._stage = f"in a frame of random data, to be reset after {cycle} cycles"
        await self._driver.exchange(other, self._job.output_bytes, cycle)
        self._stage = f"on frames back to back under stalls, after a reset {cycle} cycles into one"
        await self._reset()
        pairs = min(max(affordable // 2, 1), 3)
        if self._job.has_state:
            frames = [self._frame(each) for each in self._job.samples[: 2 * pairs]]
            repeats = zip(runs, await self._run_frames(frames, rng), strict=False)
        else:
            stalled = await self._run_frames([other, frame] * pairs, rng)
            repeats = zip([first] * pairs, stalled[1::2], strict=True)
        for plain, again in repeats:
            check_repeat(plain, again, timed=False)

        if affordable:
            n = max(range(len(frame)), key=lambda n: len(frame[n]))
            cut = rng.randrange(len(frame[n]))
            for packet in filter(None, (frame[n][: cut or -1], frame[n] + other[n][: cut + 1])):
                self._stage = f"after a packet of {len(packet)} bytes in place of {len(frame[n])}"
                await self._reset()
                misframed = [*frame[:n], packet, *frame[n + 1 :]]
                _, again = await self._run_frames([misframed, frame], rng, misframed=True)
                if not self._job.has_state:  # which the bad frame has moved on
                    check_repeat(first, again, timed=False)

    async def _reset(self) -> None:
        await self._driver.reset()
        await self._driver.wait(_LINGER)
        native.take_recorded()

    async def _run_frames(
        self, frames: Sequence[Frame], stalls: random.Random | None = None, misframed: bool = False
    ) -> list[Run]:
        job, count = self._job, len(frames)
        packets = [packet for frame in frames for packet in frame]
        cycles, progress = await self._driver.exchange(
            packets, count * job.output_bytes, count * job.cycle_limit, stalls
        )
        if progress:
            raise hang(self._harness, job, f"{progress} in {cycles} cycles")
        await self._driver.wait(_LINGER)
        if bool(self._harness.frame_error.value) != misframed:
            raise DesignError("left frame_error low" if misframed else "raised frame_error")
        output, probed = self._output(count), native.take_recorded()
        return [
            Run(_share(output, n, count), cycles, _share(probed, n, count)) for n in range(count)
        ]

    def _output(self, frames: int) -> bytes:
        packets, unfinished = self._driver.take_packets()
        sizes = self._job.output_packets * frames
        for packet, size in zip(packets, sizes, strict=False):
            if len(packet) != size:
                raise DesignError(f"raised TLAST on beat {len(packet)} of a {size}-byte tensor")
        if len(packets) < len(sizes):
            raise DesignError(f"gave no TLAST after a {sizes[len(packets)]}-byte tensor")
        if unfinished or len(packets) > len(sizes):
            raise DesignError("sent beats that no input asked for")
        return b"".join(packets)

    def _frame(self, sample: bytes) -> Frame:
        ends = accumulate(self._job.input_packets, initial=0)
        return [sample[start:end] for start, end in pairwise(ends)]


def _share(data: bytes, index: int, count: int) -> bytes:
    return data[len(data) * index // count : len(data) * (index + 1) // count]
