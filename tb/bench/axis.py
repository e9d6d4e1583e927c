"""The test sequence for a design with AXI4-Stream ports.

A packet is one tensor, and a frame is all of one sample's packets.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from bittrue.tb.bench import native
from bittrue.tb.bench.axis_driver import AxisDriver, Packet, count_beats
from bittrue.tb.bench.clock import Clock
from bittrue.tb.bench.faults import hang
from bittrue.tb.bench.jobs import JobRunner
from bittrue.tb.bench.scoreboard import check_repeat
from bittrue.tb.messages import DesignError, Job, Run

Frame = Sequence[Packet]

_LINGER = 32  # idle cycles, in which a stray beat would show
_HEADER_BYTES = 8  # of each memory in an upload
_STRESS_BEATS = 4096  # every beat costs Python time, so larger frames get the least stress


class AxisBench(JobRunner):
    def __init__(self, harness: Any, clock: Clock, job: Job) -> None:
        self._harness, self._job, self._clock = harness, job, clock
        self._driver = AxisDriver(harness, clock, writable=job.upload is not None)
        self._output_beats = count_beats(job.output_packets, job.stream_bytes)
        super().__init__(self._driver.reset, "before its first frame")

    async def _run_job(self) -> list[Run]:
        first, *rest = map(self._frame, self._job.samples)
        await self._reset()
        if self._job.upload:
            self._stage = "in the upload"
            await self._run_frames([], upload=self._job.upload)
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
        lanes, upload = self._job.stream_bytes, self._job.upload or b""
        affordable = _STRESS_BEATS // (count_beats(map(len, frame), lanes) + self._output_beats)

        if 0 < len(upload) <= _STRESS_BEATS * lanes:
            await self._spoil_upload(upload, frame, first, rng)

        cycle = rng.randrange(1, max(first.cycles, 2))
        self._stage = f"in a frame of random data, to be reset after {cycle} cycles"
        await self._driver.exchange(other, self._output_beats, cycle)
        self._stage = f"on frames back to back under stalls, after a reset {cycle} cycles into one"
        delay = rng.randrange(first.cycles) if upload else 0
        self._stage += f", with an upload {delay} cycles later" if upload else ""
        await self._reset()
        pairs = min(max(affordable // 2, 1), 3)
        if self._job.has_state:
            frames = [self._frame(each) for each in self._job.samples[: 2 * pairs]]
            stalled = await self._run_frames(frames, rng, upload=upload, upload_delay=delay)
            repeats = zip(runs, stalled, strict=False)
        else:
            stalled = await self._run_frames(
                [other, frame] * pairs, rng, upload=upload, upload_delay=delay
            )
            repeats = zip([first] * pairs, stalled[1::2], strict=True)
        for plain, again in repeats:
            check_repeat(plain, again, timed=False)

        if affordable:
            n = max(range(len(frame)), key=lambda n: len(frame[n]))
            cut = rng.randrange(len(frame[n]))
            for packet, what in self._misframed(frame[n], cut, other[n][: cut + 1]):
                self._stage = f"after a packet of {what}"
                await self._reset()
                misframed = [*frame[:n], packet, *frame[n + 1 :]]
                _, again = await self._run_frames([misframed, frame], rng, misframed=True)
                if not self._job.has_state:  # which the bad frame has moved on
                    check_repeat(first, again, timed=False)

    def _misframed(self, right: Packet, cut: int, extra: Packet) -> Iterator[tuple[Packet, str]]:
        """Yield bad versions of a packet, each with its description."""
        for packet in filter(None, (right[: cut or -1], [*right, *extra])):
            yield packet, f"{len(packet)} bytes in place of {len(right)}"
        if (lanes := self._job.stream_bytes) > 1:
            empty = [*right[:-1], *[None] * lanes]
            yield empty, f"{len(right) - 1} bytes and an empty last beat in place of {len(right)}"

    async def _spoil_upload(
        self, upload: bytes, frame: Frame, plain: Run, rng: random.Random
    ) -> None:
        """Check that no sample runs after a bad upload, and that a whole one repairs everything."""
        noise = upload[:_HEADER_BYTES] + rng.randbytes(len(upload))
        cycle = rng.randrange(_HEADER_BYTES, len(upload))
        self._stage = f"after a reset {cycle} cycles into an upload"
        await self._driver.exchange([], 0, cycle, upload=noise)
        await self._expect_no_start(frame, plain)
        cut = rng.randrange(len(upload))
        for packet, what in self._misframed(upload, cut, noise[:1]):
            self._stage = f"after an upload of {what}"
            await self._reset()
            await self._run_frames([], misframed=True, upload=packet)
            await self._expect_no_start(frame, plain)
        self._stage = "after bad uploads, and then a whole one under stalls"
        await self._reset()
        await self._run_frames([], rng, upload=upload)
        check_repeat(plain, (await self._run_frames([frame]))[0])

    async def _expect_no_start(self, frame: Frame, plain: Run) -> None:
        await self._reset()
        await self._driver.exchange(frame, self._output_beats, plain.cycles + _LINGER)
        if int(self._harness.received.value) or native.take_recorded():
            raise DesignError("ran a sample without a whole upload")

    async def _reset(self) -> None:
        await self._driver.reset()
        await self._driver.wait(_LINGER)
        native.take_recorded()

    async def _run_frames(
        self,
        frames: Sequence[Frame],
        stalls: random.Random | None = None,
        misframed: bool = False,
        upload: Packet = (),
        upload_delay: int = 0,
    ) -> list[Run]:
        job, count = self._job, len(frames)
        packets = [packet for frame in frames for packet in frame]
        limit = count * job.cycle_limit + (upload_delay + len(upload) + _LINGER if upload else 0)
        if stalls and job.stream_bytes > 1:
            *packets, upload = (
                _with_nulls(p, job.stream_bytes, stalls) for p in (*packets, upload)
            )
            limit += sum(map(len, packets)) + len(upload)
        cycles, progress = await self._driver.exchange(
            packets, count * self._output_beats, limit, stalls, upload, upload_delay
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
        sizes, lanes = self._job.output_packets * frames, self._job.stream_bytes
        for packet, size in zip(packets, sizes, strict=False):
            if (beats := len(packet) // lanes) != count_beats([size], lanes):
                raise DesignError(f"raised TLAST on beat {beats} of a {size}-byte tensor")
            if wrong := [n for n, byte in enumerate(packet) if (byte is None) == (n < size)]:
                beat = wrong[0] // lanes + 1
                raise DesignError(f"had TKEEP wrong on beat {beat} of a {size}-byte tensor")
        if len(packets) < len(sizes):
            raise DesignError(f"gave no TLAST after a {sizes[len(packets)]}-byte tensor")
        if unfinished or len(packets) > len(sizes):
            raise DesignError("sent beats that no input asked for")
        return bytes(byte for packet in packets for byte in packet if byte is not None)

    def _frame(self, sample: bytes) -> Frame:
        ends = accumulate(self._job.input_packets, initial=0)
        return [sample[start:end] for start, end in pairwise(ends)]


def _with_nulls(packet: Packet, lanes: int, rng: random.Random) -> Packet:
    """Put runs of null bytes, some over a beat long, before some of the bytes."""
    sparse: list[int | None] = []
    for byte in packet:
        if rng.random() < 1 / (2 * lanes):
            sparse += [None] * rng.randint(1, 2 * lanes)
        sparse.append(byte)
    return sparse


def _share(data: bytes, index: int, count: int) -> bytes:
    return data[len(data) * index // count : len(data) * (index + 1) // count]
