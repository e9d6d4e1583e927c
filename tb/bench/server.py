"""The one cocotb test: it runs the host's jobs until the host hangs up."""

import pickle
import socket
import time
from typing import Any

import cocotb
from cocotb.triggers import Timer

from bittrue.tb.bench import native
from bittrue.tb.bench.clock import FastClock, TimedClock
from bittrue.tb.bench.kernel import KernelBench
from bittrue.tb.messages import Alive, Job, Reply, TakeCoverage


class Host:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._reader = self._socket.makefile("rb")
        self._last_sent = time.monotonic()

    def next_job(self) -> Job | TakeCoverage | None:
        return pickle.load(self._reader) if self._reader.peek() else None

    def send(self, reply: Reply) -> None:
        self._socket.sendall(pickle.dumps(reply))
        self._last_sent = time.monotonic()

    def keep_alive(self, cycles: int, sample_cycles: int) -> None:
        if time.monotonic() - self._last_sent > 1:
            self.send(Alive(cycles, sample_cycles))


@cocotb.test()
async def serve(harness: Any) -> None:
    host = Host(int(cocotb.plusargs["host"]))
    host.send(Alive())  # from here on, a death is the design's doing
    await Timer(10, "step")  # lets the initial blocks run
    clock = (TimedClock if "--trace" in cocotb.argv else FastClock)(harness.clk, host.keep_alive)
    while job := host.next_job():
        clock.cycles = clock.sample_cycles = 0
        if isinstance(job, TakeCoverage):
            native.take_coverage(job.path)
            host.send([])
        elif job.interface == "axis":
            from bittrue.tb.bench.axis import AxisBench  # cocotbext-axi is slow to import

            host.send(await AxisBench(harness, clock, job).run())
        else:
            host.send(await KernelBench(harness, clock, job).run())
