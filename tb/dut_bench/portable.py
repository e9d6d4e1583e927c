"""The engine for any simulator that cocotb supports. It uses only the wrapper's three ports."""

import random
from collections import deque
from types import SimpleNamespace
from typing import Any

import cocotb
from cocotb.triggers import Timer

from bittrue.tb.dut_bench.engine import Engine
from bittrue.tb.dut_bench.job import Harness
from bittrue.tb.dut_bench.server import serve
from bittrue.tb.interfaces.wires import ReadPort

_VALUES = str.maketrans("HLUXZW-uxzw", "10000000000")
_UNKNOWN = str.maketrans("01HLUXZW-uxzw", "0000111111111")


class _Reader:
    """Serves a memory's read port, as verilator/dut.cpp does for the native engine."""

    def __init__(self, port: ReadPort, rng: random.Random) -> None:
        self.port, self._rng = port, rng
        self._stages = deque([0] * max(port.latency, 1), max(port.latency, 1))

    def step(self) -> None:
        port, value = self.port, self._stages[-1]
        address, enable, wires = port.address, port.enable, port.address.wires
        if not enable or (wires.outputs | wires.unknown) & enable.mask:
            word = ((wires.outputs & address.mask) >> address.offset + port.shift) - port.base
            known = not wires.unknown & (address.mask | enable.mask)
            if port.loaded and known and 0 <= word < port.words:
                start = word * port.stride
                value = int.from_bytes(port.contents[start : start + port.stride], "little")
            else:
                value = self._rng.getrandbits(port.data.bits)
        self._stages.append(value)
        port.data.set(self._stages[0])


class PortableEngine(Engine):
    two_state, cycle_cost = False, 400

    def __init__(self, wrapper: Any) -> None:
        super().__init__()
        self._wrapper = wrapper
        self._clock, self._in, self._out = wrapper.bt_clk, wrapper.bt_in, wrapper.bt_out

    def power_up(self, harness: Harness, state: int, seed: int, waves: str | None) -> None:
        self._wires, wrapper = harness.wires, self._wrapper
        self._driven: int | None = None
        self._quarter = Timer(round(harness.period_ns * 250), "ps")
        readers = [_Reader(port, random.Random(seed)) for port in harness.wires.read_ports]
        self._at_once = [reader for reader in readers if not reader.port.latency]
        self._clocked = [reader for reader in readers if reader.port.latency]
        self._half = Timer(round(harness.period_ns * 500), "ps")
        handles = {name: getattr(wrapper, own) for name, own in harness.handles.items()}
        free = [handles[name] for name in harness.free_inputs]
        self.top = SimpleNamespace(**handles, _name="dut", _log=wrapper._log, _free_inputs=free)

    async def run(self, limit: int) -> int:
        wires = self._wires
        before = wires.outputs, wires.unknown
        for cycle in range(1, limit + 1):
            self._clock.value = 0
            self._drive()
            if self._at_once:
                await self._quarter
                self._sample()
                for reader in self._at_once:
                    reader.step()
                self._drive()
            await (self._quarter if self._at_once else self._half)
            self._sample()
            self._clock.value = 1
            await self._half
            for reader in self._clocked:
                reader.step()
            if (wires.outputs ^ before[0] | wires.unknown ^ before[1]) & wires.watched:
                return cycle
        return limit

    def _drive(self) -> None:
        if self._wires.inputs != self._driven:
            self._in.value = self._driven = self._wires.inputs

    def _sample(self) -> None:
        text, wires = str(self._out.value), self._wires
        wires.outputs = int(text.translate(_VALUES), 2)
        wires.unknown = int(text.translate(_UNKNOWN), 2)


@cocotb.test()
async def one_job(wrapper: Any) -> None:
    await serve(PortableEngine(wrapper))
