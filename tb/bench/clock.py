"""Two ways to clock the harness. Both stop between rising edges, where inputs may change."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import cocotb.clock
from cocotb.handle import Immediate, LogicObject
from cocotb.simtime import get_sim_time
from cocotb.triggers import First, Timer

from bittrue.tb.bench import native
from bittrue.tb.messages import FailedAssertionError

_PERIOD = 10  # simulator steps


class Clock(ABC):
    _burst: int  # cycles between looks at the assertions and calls of `on_progress`

    def __init__(self, clk: LogicObject, on_progress: Callable[[int, int], None]) -> None:
        self._clk = clk
        self._on_progress = on_progress
        self.cycles = self.sample_cycles = 0  # of the job so far, and of its first sample

    async def run(self, limit: int, until: LogicObject | None = None, level: int = 1) -> int:
        """Run `limit` cycles, or stop early once `until` is at `level`. Return the cycles run."""
        cycles = 0
        while cycles < limit:
            burst = await self._run_burst(min(limit - cycles, self._burst), until, level)
            cycles, self.cycles = cycles + burst, self.cycles + burst
            self._check()
            if until is not None and until.value == level:
                break
        return cycles

    async def step(self) -> None:
        """Run one cycle whose edges cocotb's triggers see."""
        await self.run(1)

    def _check(self) -> None:
        if native.take_failures():
            raise FailedAssertionError
        self._on_progress(self.cycles, self.sample_cycles)

    @abstractmethod
    async def _run_burst(self, limit: int, until: LogicObject | None, level: int) -> int: ...


class FastClock(Clock):
    """A C++ loop. Simulation time stands still, so it leaves no waves and fires no triggers."""

    _burst = 2**14

    async def step(self) -> None:
        for level in (0, 1):
            self._clk.value = Immediate(level)
            await Timer(_PERIOD // 2, "step")
        self.cycles += 1
        self._check()

    async def _run_burst(self, limit: int, until: LogicObject | None, level: int) -> int:
        return native.clock(self._clk, limit, until, level)


class TimedClock(Clock):
    """cocotb's own clock."""

    _burst = 2**8

    def __init__(self, clk: LogicObject, on_progress: Callable[[int, int], None]) -> None:
        super().__init__(clk, on_progress)
        cocotb.clock.Clock(clk, _PERIOD, "step", impl="gpi").start(start_high=False)

    async def _run_burst(self, limit: int, until: LogicObject | None, level: int) -> int:
        began = int(get_sim_time("step"))
        if until is None:
            await Timer(limit * _PERIOD, "step")
            return limit
        await Timer(_PERIOD, "step")
        if limit > 1 and until.value != level:
            await First(until.value_change, Timer((limit - 1) * _PERIOD, "step"))
        if rest := (began - int(get_sim_time("step"))) % _PERIOD:
            await Timer(rest, "step")
        return (int(get_sim_time("step")) - began) // _PERIOD
