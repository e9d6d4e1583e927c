"""Drive the kernel ports, and time out on a design that does not answer."""

from typing import Any

from cocotb.handle import Immediate

from bittrue.tb.bench import native
from bittrue.tb.bench.clock import Clock
from bittrue.tb.bench.faults import hang
from bittrue.tb.messages import Job

_DONE_FALLS_WITHIN = 4  # cycles after start drops


class Driver:
    def __init__(self, harness: Any, clock: Clock, job: Job) -> None:
        self._harness = harness
        self._clock = clock
        self._job = job
        harness.input_bytes.value = Immediate(len(job.samples[0]))
        harness.output_bytes.value = Immediate(job.output_bytes)

    async def wait(self, cycles: int) -> None:
        await self._clock.run(cycles)

    async def reset(self) -> None:
        """Reset for a single cycle, the shortest that a synchronous reset may be."""
        self._harness.start.value = Immediate(0)
        self._harness.rst.value = Immediate(1)
        await self.wait(1)
        self._harness.rst.value = Immediate(0)

    async def upload(self, data: bytes) -> None:
        stream = self._harness.upload
        depth = int(stream.Depth.value)
        try:
            for offset in range(0, len(data), depth):
                part = data[offset : offset + depth]
                native.write(stream.data, part)
                stream.sent.value = Immediate(0)
                stream.length.value = Immediate(len(part))
                await self.wait(len(part))
        finally:  # after a fault, the rest must not reach the next job
            stream.length.value = Immediate(0)

    def start(self, sample: bytes) -> None:
        native.write(self._harness.x.data, sample)
        self._harness.start.value = Immediate(1)

    async def wait_for_done(self) -> int:
        cycles = await self._clock.run(self._job.cycle_limit, self._harness.done)
        if not self._harness.done.value:
            raise hang(self._harness, self._job, f"no done {cycles} cycles after start")
        return cycles

    async def drop_start(self) -> None:
        self._harness.start.value = Immediate(0)
        cycles = await self._clock.run(_DONE_FALLS_WITHIN, self._harness.done, level=0)
        if self._harness.done.value:
            raise hang(
                self._harness, self._job, f"done still high {cycles} cycles after start fell"
            )
