"""Record what the bench drives and what it reads, for a board to play at full clock rate."""

from collections.abc import Sequence

from bittrue.errors import InputError
from bittrue.tb.dut_bench.bench import DutBench
from bittrue.tb.dut_bench.engine import ONES, RANDOM, ZEROS, Engine
from bittrue.tb.dut_bench.job import DutJob, Harness, Recording, Result, Step
from bittrue.tb.interfaces.wires import ReadPort, Wires

_QUIET = 64  # cycles after the last run


class _FullError(Exception):
    """The run has more steps than the board's memory."""


class _Recorder(Engine):
    """Wraps an engine, and records each step.

    Which outputs a step checks is known only after the bench has read them, at the next `run`.
    """

    two_state, cycle_cost = True, 1

    def __init__(self, engine: Engine, wires: Wires, most_steps: int) -> None:
        super().__init__()
        self._engine, self._wires, self._most_steps = engine, wires, most_steps
        self._steady = wires.steady

    def power_up(self, harness: Harness, state: int, seed: int, waves: str | None) -> None:
        self._wires.watched, self._levels = self._steady, 0
        self.steps: list[Step] = []
        self._open: list[Step] = []
        self._in_flight = self._data = 0  # cycles until the last read's data is out; that data
        self._engine.power_up(harness, state, seed, waves)

    async def run(self, limit: int) -> int:
        self.close_steps()
        wires, before = self._wires, self._wires.outputs
        loaded = [port for port in wires.read_ports if port.loaded]
        reading = self._in_flight or any(_reads(port) for port in loaded)
        cycles = await self._engine.run(1 if reading else limit)
        if cycles > 1:
            self._open.append(Step(cycles - 1, wires.inputs | self._data, before, wires.watched))
        self._data = self._engine.driven() & sum(port.data.mask for port in loaded)
        self._in_flight = max(self._in_flight - 1, 0)
        for port in filter(_reads, loaded):
            self._in_flight = max(self._in_flight, port.latency)
        self._open.append(Step(1, wires.inputs | self._data, wires.outputs, -1))
        wires.seen = 0
        for port in loaded:
            port.enable.read()
            word = (wires.outputs & port.address.mask) >> port.address.offset + port.shift
            if _reads(port) and 0 <= word - port.base < port.words:
                port.address.read()
        return cycles

    def close_steps(self) -> None:
        for cycles, inputs, outputs, could in self._open:
            checked = could & (self._wires.seen or 0)
            step = Step(cycles, inputs, outputs & checked, checked)
            # A board checks only the steady outputs in every cycle of a step.
            levels, self._levels = self._levels, outputs & self._steady
            joins = not checked or (levels == self._levels and not checked & ~self._steady)
            if joins and self.steps and self.steps[-1][1:] == step[1:]:
                step = step._replace(cycles=self.steps.pop().cycles + cycles)
            self.steps.append(step)
        self._open.clear()
        if len(self.steps) > self._most_steps:
            raise _FullError

    def failures(self) -> int:
        return self._engine.failures()

    def power_down(self, final: bool) -> None:
        self._engine.power_down(final)


def _reads(port: ReadPort) -> bool:
    return not port.enable or bool(port.enable.wires.outputs & port.enable.mask)


async def recorded(bench: DutBench, job: DutJob, recording: Recording) -> Result:
    """Record a run. A board powers up in any state, so record from three and compare them."""
    bench.engine = recorder = _Recorder(bench.engine, job.harness.wires, recording.most_steps)
    runs = []
    for state in (RANDOM, ZEROS, ONES):
        bench.rng.seed(job.seed)
        bench.power_up(state)
        try:
            await bench.reset(recording.pace.name)
            outputs = await bench.run(job.samples, recording.pace)
            await bench.wait(_QUIET)
            recorder.close_steps()
        except _FullError:
            return Result([], 0, 0, {})
        finally:
            bench.power_down()
        runs.append(recorder.steps)
    return Result(outputs, bench.cycles, 0, {}, _common(job.harness.wires, runs))


def _common(wires: Wires, runs: Sequence[Sequence[Step]]) -> list[Step]:
    """Merge the recordings. An address that no reset sets is unchecked until the design sets it."""
    data = sum(port.data.mask for port in wires.read_ports)
    addresses = [port.address.mask for port in wires.read_ports]
    first, *others = runs
    steps = []
    for step, *alike in zip(first, *others, strict=False):
        checked = step.checked
        for other in (each for each in alike if each != step):
            differing = step.outputs ^ other.outputs | step.checked ^ other.checked
            loose = sum(mask for mask in addresses if mask & differing)
            checked &= ~loose
            if (
                other.cycles != step.cycles
                or differing & ~loose
                or (step.inputs ^ other.inputs) & ~data
            ):
                raise InputError(
                    "the design's timing depends on registers that its reset leaves alone, so a "
                    "board cannot repeat a simulated run cycle for cycle: reset them"
                )
        steps.append(step._replace(checked=checked))
    return steps
