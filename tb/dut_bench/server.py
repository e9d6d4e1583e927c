"""Run the host's jobs until the host hangs up."""

import os
import threading
import time

from bittrue.tb.dut_bench.engine import Engine
from bittrue.tb.dut_bench.job import DutJob
from bittrue.tb.dut_bench.scenarios import run_job
from bittrue.tb.host import Host
from bittrue.tb.messages import Alive


async def serve(engine: Engine) -> None:
    host = Host()
    threading.Thread(target=_end_with, args=[int(os.environ["BITTRUE_HOST"])], daemon=True).start()
    host.send(Alive())  # from here on, a crash is blamed on the design
    while job := host.next_job():
        assert isinstance(job, DutJob)
        host.send(await run_job(engine, job, host.keep_alive))


def _end_with(process: int) -> None:
    """Exit when the host process does, even if the main thread is stuck in the design."""
    try:
        while True:
            os.kill(process, 0)
            time.sleep(0.2)
    except OSError:
        os._exit(1)
