"""Drive a DUT's interfaces through resets and runs.

The simulator runs by itself until a watched output changes or an interface's pause ends, so Python
handles only the cycles that need it.
"""

import ctypes
import os
import random
from collections.abc import Callable, Sequence

from bittrue.tb.dut_bench.engine import Engine
from bittrue.tb.dut_bench.job import FIRST_RESET, MARK, POWER_UP, DutJob
from bittrue.tb.interfaces.base import FOREVER, Phase, Sample
from bittrue.tb.interfaces.control import ApCtrlHs
from bittrue.tb.interfaces.pace import EAGER, LONGEST_PAUSE, Pace, Pauses
from bittrue.tb.messages import DesignError, FailedAssertionError

_WAKE_COST = 40  # the cost of a cycle that Python handles, in cycles of the C++ loop
_BURST_COST = 2**14  # the most cost between two keep-alive messages
_SETTLING = 8  # cycles for a reset to pass any synchronizer
_libc = ctypes.CDLL(None)


class CutShortError(Exception):
    """Raised at the cycle in which a planned reset interrupts a run."""


class DutBench:
    def __init__(self, engine: Engine, job: DutJob, alive: Callable[[], None]) -> None:
        self.engine, self._job, self._harness, self._alive = engine, job, job.harness, alive
        # Control goes first, so that the others see a run end in the cycle that it does.
        self._interfaces = sorted(job.harness.interfaces, key=lambda each: not each.controls)
        self.controlled = self._interfaces[0].controls
        self.overlaps = job.harness.overlap and all(each.overlaps for each in self._interfaces)
        self.restarts = isinstance(self._interfaces[0], ApCtrlHs) and all(
            each.repeats for each in self._interfaces
        )
        self.rng, self.pace, self.stage = random.Random(job.seed), EAGER, POWER_UP
        self.phase: Phase = "idle"
        self.now = self.cost = self.cycles = self.in_reset = 0
        self._powered_at = 0  # `now` would be this at power-up, if it counted the cycles in reset
        self.cut_at = self._deadline = FOREVER
        self._done_at: int | None = None
        self._burst = _BURST_COST // engine.cycle_cost
        self._powered = False
        for each in self._interfaces:
            each.bench = self

    @property
    def top(self) -> object:
        return self.engine.top

    @property
    def time_ns(self) -> float:
        """The time of the last rising edge, as the waveform shows it."""
        return (self.now - self._powered_at) * self._harness.period_ns

    def enter(self, stage: str) -> None:
        """Name what the bench is trying, for a fault's report and for the simulator's log."""
        self.stage = stage
        _libc.fflush(None)
        os.write(1, f"\n{MARK}{stage}\n".encode())

    def power_up(self, state: int, waves: str | None = None) -> None:
        self.enter(POWER_UP)
        self._drive_reset(True)
        self.engine.power_up(self._harness, state, self.rng.randrange(1, 2**31), waves)
        self._powered, self._powered_at = True, self.now
        if self.controlled:  # otherwise the bench must see the last write, which ends the run
            for port in self._harness.wires.write_ports:
                self.engine.defer(port)

    def power_down(self, final: bool = False) -> None:
        if self._powered:
            self._powered = False
            self.engine.power_down(final)
            if self.engine.failures() and final:
                raise FailedAssertionError

    async def reset(self, stage: str) -> None:
        """Hold the reset, and end at the first cycle in which AXI lets a master raise valid."""
        first = self.stage == POWER_UP
        self.enter(FIRST_RESET if first else stage)
        self.phase, self.cut_at = "idle", FOREVER
        for each in self._interfaces:
            each.reset()
        self._drive_reset(True)
        left = self._harness.reset_cycles
        while left:
            left -= await self.engine.run(min(left, self._burst))
            self._alive()
            if self.engine.failures() and not first:  # registers are random before the first
                raise FailedAssertionError
        harness = self._harness
        settled = harness.resets and harness.reset_cycles >= _SETTLING
        self.in_reset = harness.wires.outputs if settled else 0
        self._powered_at -= harness.reset_cycles
        self._drive_reset(False)
        self.enter(stage)
        await self.wait(self._harness.reset_wait)

    def _drive_reset(self, active: bool) -> None:
        for pin, level in self._harness.resets:
            pin.set(level if active else not level)

    async def run(self, samples: Sequence[Sample], pace: Pace) -> list[Sample]:
        """Run samples with no reset between them, overlapping if the design can."""
        self.pace, outputs = pace, []
        for batch in [samples] if self.overlaps else [[sample] for sample in samples]:
            await self.wait(Pauses(self.rng).next(pace.idle))
            outputs += await self._run_batch(batch)
        return outputs

    async def _run_batch(self, samples: Sequence[Sample]) -> list[Sample]:
        interfaces = self._interfaces
        self.renew()
        for each in interfaces:
            await each.load(samples)
        self.renew()
        self.phase, began, self._done_at = "running", self.now, None
        for each in reversed(interfaces):  # a start by a bus write takes cycles
            await each.start(samples)
        for each in interfaces:
            await each.finish()
        self.phase, self.cycles = "done", self.now - began - (self._done_at == self.now)
        outputs: list[Sample] = [{} for _ in samples]
        self.renew()
        for each in interfaces:
            for n, part in enumerate(await each.collect()):
                outputs[n] = {**outputs[n], **part}
        for each in interfaces:
            await each.release()
        self.phase = "idle"
        return outputs

    def signal_done(self) -> None:
        self._done_at = self.now
        for each in self._interfaces:
            each.on_done()

    def allow(self, cycles: int) -> None:
        self._deadline += cycles

    def renew(self) -> None:
        under_way = 0 if self.pace is EAGER else LONGEST_PAUSE + self.pace.stop
        self._deadline = self.now + self._job.cycle_limit + under_way

    def check_limit(self, missing: str) -> None:
        if self.now >= self._deadline:
            excuses = "".join(each.excuse() for each in self._interfaces)
            raise DesignError(f"hung: {missing}{excuses} (--max-cycles sets the limit)")

    async def wait(self, cycles: int, allowed: bool = True) -> None:
        self.allow(cycles if allowed else 0)
        end, sleep = self.now + cycles, 1
        while self.now < end:
            sleep = await self._step(min(sleep, end - self.now))

    async def until(self, holds: Callable[[], object], missing: Callable[[], str]) -> None:
        sleep = 1
        while not holds():
            if self.now >= self._deadline:
                self.check_limit(missing())
            sleep = await self._step(min(sleep, self._deadline - self.now))

    async def _step(self, limit: int) -> int:
        if self.now >= self.cut_at:
            raise CutShortError
        engine = self.engine
        cycles = await engine.run(min(limit, self._burst, self.cut_at - self.now))
        self.now += cycles
        self.cost += _WAKE_COST + cycles * engine.cycle_cost
        if self._done_at is not None and self.phase == "running":
            self.phase = "done"
        engine.take_log()
        if engine.failures():
            raise FailedAssertionError
        self._alive()
        return min([each.edge() for each in self._interfaces])
