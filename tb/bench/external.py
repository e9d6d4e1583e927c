"""Run a job on a programmable core as a driver would, with a memory behind its AXI4 master."""

import random
from typing import Any

from cocotb.handle import Immediate

from bittrue.rtlgen.external import abi
from bittrue.rtlgen.external.abi import Control, Error, Register, Status
from bittrue.rtlgen.external.image import packed, read_layout
from bittrue.tb.bench import native
from bittrue.tb.bench.clock import Clock
from bittrue.tb.bench.jobs import JobRunner
from bittrue.tb.bench.scoreboard import check_repeat
from bittrue.tb.messages import DesignError, Job, Run

_ANSWERS_WITHIN = 16  # cycles, for a register
_UNCOUNTED = 1  # cycles from START's answer to the interrupt, less those in the CYCLES register
_REFUSES_WITHIN = 1000  # cycles, for a header on the slowest memory
_WIDEST_BUS = 16  # bytes
_LINGER = 32
_SLOWDOWN = 40  # the most that the stalls and latencies below can multiply a run's cycles by
_LONG_RUN = 1_000_000  # cycles. It is spared the memory that stalls half of the time.
_EARLY = 20_000  # cycles. A long run is interrupted within these, which have every kind of event.
_ENDINGS = {
    Error.READ_FAILED: "a read error",
    Error.WRITE_FAILED: "a write error",
    Error.ABORTED: "an abort",
    Error.NONE: "a reset",
}


class ExternalBench(JobRunner):
    _was_stressed = False  # in this process

    def __init__(self, harness: Any, clock: Clock, job: Job) -> None:
        assert job.upload
        self._harness, self._clock, self._job, self._image = harness, clock, job, job.upload
        self._layout = read_layout(job.upload)
        self._rng = random.Random(b"%d:%b" % (job.seed, job.samples[0]))
        # The region starts anywhere in a 4 KB page, and anywhere in the address space.
        self._offset = self._rng.randrange(0, 4096, abi.ALIGNMENT)
        self._base = self._rng.randrange(0, 2**32, int(harness.memory_bytes.value)) + self._offset
        super().__init__(self._reset, "before its first start")

    async def _run_job(self) -> list[Run]:
        await self._set_up()
        runs = []
        for index, sample in enumerate(self._job.samples, self._job.first_sample):
            self._stage = f"on sample {index}"
            runs.append(await self._run_sample(sample))
            if len(runs) == 1:
                self._clock.sample_cycles = runs[0].cycles
                traffic = (
                    int(self._harness.words_read.value),
                    int(self._harness.bursts_written.value),
                )
        if self._job.stress:
            await self._stress(runs[0], *traffic)
        return runs

    async def _stress(self, first: Run, words_read: int, bursts_written: int) -> None:
        """Cut runs short, and then repeat the first sample on a slow memory.

        A simulator's first job tries every way to end a run. Its later jobs, which are a
        campaign's on the same hardware, try one each.
        """
        rng, is_thorough = self._rng, not ExternalBench._was_stressed
        stalls = (0, 32) if first.cycles > _LONG_RUN else (0, 32, 128)  # in 256
        self._set_memory(rng.choice(stalls), rng.randint(2, 64), rng.randint(2, 200))
        if is_thorough:
            await self._check_refusals(tries_late_ones=first.cycles <= _LONG_RUN)
        early = min(_EARLY / first.cycles, 1)
        traffic = {Error.READ_FAILED: words_read, Error.WRITE_FAILED: bursts_written}
        for ending in rng.sample(list(_ENDINGS), len(_ENDINGS) if is_thorough else 1):
            self._stage = f"in a run that was cut short by {_ENDINGS[ending]}"
            if ending in traffic:
                await self._fail_the_bus(
                    ending, rng.randint(1, max(int(traffic[ending] * early), 1))
                )
            else:
                await self._interrupt(ending, rng.randint(1, int(first.cycles * early) // 8 + 1))
            self._load()
        self._stage = f"on a slow memory, after {_ENDINGS[ending]}"
        check_repeat(first, await self._run_sample(self._job.samples[0], _SLOWDOWN), timed=False)
        ExternalBench._was_stressed = True

    async def _fail_the_bus(self, error: Error, transfers: int) -> None:
        harness = self._harness
        failing, count = harness.failing_read, harness.words_read
        if error is Error.WRITE_FAILED:
            failing, count = harness.failing_write, harness.bursts_written
        failing.value = Immediate(int(count.value) + transfers)
        await self._start(self._noise())
        await self._finish(error, _SLOWDOWN)

    async def _interrupt(self, ending: Error, cycles: int) -> None:
        await self._start(self._noise())
        await self._clock.run(cycles)
        if ending is Error.ABORTED:
            await self._access(Register.CONTROL, Control.ABORT)
            await self._finish(ending, _SLOWDOWN)
        else:
            await self._set_up(keeps_timing=True)

    async def _check_refusals(self, tries_late_ones: bool) -> None:
        """Offer images and regions that the core must refuse. The last has its interrupt masked."""
        header = self._layout.header
        self._stage = "when asked what it is"
        identity = {Register.MAGIC: abi.CORE_MAGIC, Register.FORMAT: abi.FORMAT}
        for register, value in (identity | {Register.CORE: header.core}).items():
            if (found := await self._access(register)) != value:
                raise DesignError(f"has {found:#x} in its register {register.name}, not {value:#x}")

        # Regions that end before the workspace, or before an output, though the header agrees.
        ends = [header.image_bytes + -header.image_bytes % _WIDEST_BUS]
        if tries_late_ones:
            ends.append(max(self._layout.outputs).offset // _WIDEST_BUS * _WIDEST_BUS)
        whole = header.region_bytes
        offers = [
            (Error.WRONG_FORMAT, header._replace(format=header.format + 1), whole),
            (Error.WRONG_CORE, header._replace(core=header.core ^ self._one_bit()), whole),
            (Error.BAD_REGION, header, whole - _WIDEST_BUS),
            *((Error.OUTSIDE_REGION, header._replace(region_bytes=end), end) for end in ends),
            (Error.NOT_AN_IMAGE, header._replace(magic=header.magic ^ self._one_bit()), whole),
        ]
        for error, changed, size in offers:
            self._stage = f"in a run where {abi.ERROR_MEANINGS[error]}"
            native.write(self._harness.memory.bytes, packed(changed), self._offset)
            await self._set_size(size)
            if error is Error.NOT_AN_IMAGE:
                await self._start_masked()
            else:
                await self._start(self._noise())
            await self._finish(error, _SLOWDOWN)
        self._load()

    async def _start_masked(self) -> None:
        await self._access(Register.INTERRUPT_ENABLE, 0)
        await self._start(self._noise())
        await self._clock.run(_REFUSES_WITHIN, self._harness.irq)
        if self._harness.irq.value:
            raise DesignError("raised its interrupt while INTERRUPT_ENABLE was 0")
        await self._access(Register.INTERRUPT_ENABLE, 1)

    def _noise(self) -> bytes:
        return self._rng.randbytes(len(self._job.samples[0]))

    def _one_bit(self) -> int:
        return 1 << self._rng.randrange(32)

    async def _reset(self) -> None:
        """For a single cycle, the least that a synchronous reset may be given."""
        self._harness.failing_read.value = self._harness.failing_write.value = Immediate(0)
        self._harness.rst.value = Immediate(1)
        await self._clock.run(1)
        self._harness.rst.value = Immediate(0)

    async def _set_up(self, keeps_timing: bool = False) -> None:
        if not keeps_timing:
            self._set_memory(0, abi.REFERENCE_LATENCY, abi.REFERENCE_LATENCY)
        await self._reset()
        self._harness.base.value = Immediate(self._base)
        self._load()
        await self._access(Register.BASE, self._base)
        await self._set_size(self._layout.header.region_bytes)
        await self._access(Register.INTERRUPT_ENABLE, 1)

    async def _set_size(self, size: int) -> None:
        """Tell the memory too, as it checks every burst against the region."""
        self._harness.size.value = Immediate(size)
        await self._access(Register.SIZE, size)

    def _set_memory(self, stall_chance: int, read_latency: int, write_latency: int) -> None:
        self._harness.stall_chance.value = Immediate(stall_chance)
        self._harness.read_latency.value = Immediate(read_latency)
        self._harness.write_latency.value = Immediate(write_latency)

    def _load(self) -> None:
        """Copy the image in, which also resets the model's state."""
        native.write(self._harness.memory.bytes, self._image, self._offset)

    async def _run_sample(self, sample: bytes, patience: int = 1) -> Run:
        await self._start(sample)
        cycles = await self._finish(Error.NONE, patience)
        memory = self._harness.memory.bytes
        parts = (native.read(memory, size, self._offset + at) for at, size in self._layout.outputs)
        return Run(b"".join(parts), cycles, native.take_recorded())

    async def _start(self, sample: bytes) -> None:
        """Fill the workspace with noise first, so that nothing left in it can pass for a result."""
        memory, header = self._harness.memory.bytes, self._layout.header
        noise = self._rng.randbytes(header.region_bytes - header.image_bytes)
        native.write(memory, noise, self._offset + header.image_bytes)
        for offset, size in self._layout.inputs:
            native.write(memory, sample[:size], self._offset + offset)
            sample = sample[size:]
        native.take_recorded()
        await self._access(Register.CONTROL, Control.START)

    async def _finish(self, expected: Error, patience: int) -> int:
        """Wait for the interrupt, check the registers, and return the cycles that they report."""
        harness, job = self._harness, self._job
        waited = await self._clock.run(patience * job.cycle_limit, harness.irq)
        if not harness.irq.value:
            done = await self._access(Register.PASSES)
            layer = job.pass_names[min(done, len(job.pass_names) - 1)]
            raise DesignError(f"hung in {layer}: no interrupt {waited} cycles after START")
        if harness.busy.value:
            raise DesignError("raised its interrupt while a burst was outstanding")
        status, cycles = await self._access(Register.STATUS), await self._access(Register.CYCLES)
        if status != Status.DONE | expected << abi.ERROR_SHIFT:
            error = abi.ERROR_MEANINGS.get((status & Status.ERROR) >> abi.ERROR_SHIFT)
            raise DesignError(f"ended with the status {status:#x} ({error or 'an unknown error'})")
        if expected is Error.NONE and cycles != waited - _UNCOUNTED:
            raise DesignError(f"counted {cycles} cycles in a run of {waited - _UNCOUNTED}")
        await self._access(Register.STATUS, Status.DONE)
        if await self._clock.run(_LINGER, harness.busy) < _LINGER or harness.irq.value:
            raise DesignError("used the bus or kept its interrupt raised after DONE was cleared")
        return cycles

    async def _access(self, register: Register, written: int | None = None) -> int:
        """Read a register, or write it."""
        port = self._harness.registers
        port.address.value = Immediate(int(register))
        port.writes.value = Immediate(written is not None)
        port.given.value = Immediate(int(written or 0))
        port.asked.value = Immediate(1)
        await self._clock.run(_ANSWERS_WITHIN, port.asked, level=0)
        if port.asked.value or port.answer.value:
            how = "did not answer" if port.asked.value else "refused"
            raise DesignError(f"{how} an access to its register {register.name}")
        return int(port.value.value)
