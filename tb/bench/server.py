"""The one cocotb test: it runs the host's jobs until the host hangs up."""

from typing import Any

import cocotb
from cocotb.triggers import Timer

from bittrue.tb.bench import native
from bittrue.tb.bench.clock import FastClock, TimedClock
from bittrue.tb.bench.kernel import KernelBench
from bittrue.tb.host import Host
from bittrue.tb.messages import Alive, Job, TakeCoverage


@cocotb.test()
async def serve(harness: Any) -> None:
    host = Host()
    host.send(Alive())  # from here on, a death is the design's doing
    await Timer(10, "step")  # lets the initial blocks run
    clock = (TimedClock if "--trace" in cocotb.argv else FastClock)(harness.clk, host.keep_alive)
    while job := host.next_job():
        assert isinstance(job, Job | TakeCoverage)
        clock.cycles = clock.sample_cycles = 0
        if isinstance(job, TakeCoverage):
            native.take_coverage(job.path)
            host.send([])
        elif job.interface == "axis":
            from bittrue.tb.bench.axis import AxisBench  # cocotbext-axi is slow to import

            host.send(await AxisBench(harness, clock, job).run())
        elif job.interface == "external":
            from bittrue.tb.bench.external import ExternalBench

            host.send(await ExternalBench(harness, clock, job).run())
        else:
            host.send(await KernelBench(harness, clock, job).run())
