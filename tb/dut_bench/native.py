"""The Verilator engine, without cocotb: the model is a library that verilator/dut.cpp clocks."""

import ctypes
import os
import re
import sys
from pathlib import Path

from bittrue.tb.dut_bench.engine import Engine
from bittrue.tb.dut_bench.job import Harness
from bittrue.tb.dut_bench.server import serve
from bittrue.tb.interfaces.wires import WORD, WritePort
from bittrue.tb.messages import DesignError

_COVERAGE = Path("bittrue-coverage.dat")
_LOG_ROWS = 256


class NativeEngine(Engine):
    two_state, cycle_cost = True, 1

    def __init__(self, library: str) -> None:
        super().__init__()
        self._model = model = ctypes.CDLL(library)
        data, number = ctypes.c_char_p, ctypes.c_uint64
        model.bt_power_up.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_double, data, data)
        model.bt_contents.argtypes = (ctypes.c_int, ctypes.c_void_p, number, number)
        model.bt_run.argtypes = (data, data, data, ctypes.c_void_p, ctypes.c_int)

    def power_up(self, harness: Harness, state: int, seed: int, waves: str | None) -> None:
        self._wires = wires = harness.wires
        self._sampled = ctypes.create_string_buffer(wires.output_bits // 8)
        self._log = (ctypes.c_uint32 * (2 + _LOG_ROWS * wires.output_bits // WORD))(0, _LOG_ROWS)
        self._deferred: list[WritePort] = []
        self._loaded = [False] * len(wires.read_ports)
        # The loop reads the bench's own buffers.
        buffers = (ctypes.c_char.from_buffer(port.contents) for port in wires.read_ports)
        self._contents = list(map(ctypes.addressof, buffers))
        inputs = wires.inputs.to_bytes(wires.input_bits // 8, "little")
        file = os.fsencode(waves) if waves else None
        self._model.bt_power_up(state, seed, harness.period_ns, inputs, file)
        for port in wires.read_ports:
            address, enable, data = port.address, port.enable, port.data
            self._model.bt_add_read_port(
                *(address.offset // WORD, address.bits, port.shift),
                enable.offset // WORD if enable else -1,
                *(data.offset // WORD, port.stride // 4, port.latency),
            )

    def defer(self, port: WritePort) -> None:
        port.deferred = True
        self._deferred.append(port)
        self._wires.watched &= ~(port.write.mask | port.enable.mask)
        enable = port.enable.offset // WORD if port.enable else -1
        self._model.bt_add_write_port(port.write.offset // WORD, enable)

    def take_log(self) -> None:
        if not self._log[0]:
            return
        wires, size = self._wires, self._wires.output_bits // 8
        last, rows = (
            wires.outputs,
            ctypes.string_at(ctypes.addressof(self._log) + 8, self._log[0] * size),
        )
        for start in range(0, len(rows), size):
            wires.outputs = int.from_bytes(rows[start : start + size], "little")
            for port in self._deferred:
                port.take()
        wires.outputs = last

    async def run(self, limit: int) -> int:
        wires = self._wires
        for n, port in enumerate(wires.read_ports):
            if port.loaded != self._loaded[n]:
                self._loaded[n] = port.loaded
                self._model.bt_contents(n, self._contents[n], port.base, port.words * port.loaded)
        cycles: int = self._model.bt_run(
            wires.inputs.to_bytes(wires.input_bits // 8, "little"),
            wires.watched.to_bytes(wires.output_bits // 8, "little"),
            self._sampled,
            self._log,
            limit,
        )
        if cycles < 0:
            raise DesignError("called $finish")
        wires.outputs = int.from_bytes(self._sampled.raw, "little")
        return cycles

    def driven(self) -> int:
        inputs = ctypes.create_string_buffer(self._wires.input_bits // 8)
        self._model.bt_driven(inputs)
        return int.from_bytes(inputs.raw, "little")

    def failures(self) -> int:
        return int(self._model.bt_take_failures())

    def power_down(self, final: bool) -> None:
        if self._model.bt_power_down(final, bytes(_COVERAGE)):
            text = _COVERAGE.read_text(encoding="utf-8", errors="replace")
            for point, count in re.findall(r"^C '(.*)' (\d+)$", text, re.MULTILINE):
                self.coverage[point] = count != "0" or self.coverage.get(point, False)


if __name__ == "__main__":
    # It never suspends, so needs no event loop.
    next(serve(NativeEngine(sys.argv[1])).__await__(), None)
    os._exit(0)
