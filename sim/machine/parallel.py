"""Spreads blocks over cores, with the result that running them in order would give.

Each core takes a range of blocks and private copies of the buffers that are being written. The
ranges are merged in order for as long as none has faulted or read what an earlier one wrote.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Event

import numpy as np

from bittrue.sim.machine.processor import MAX_BYTES, Processor
from bittrue.sim.microcode.layout import Region, State, Stop


def spread(main: Processor, cores: int, work: int) -> None:
    """Moves `main`, which is between blocks, past as many of the rest as prove independent."""
    plan, contents, first = main.plan, main.memory.contents, main[State.BLOCK]
    numbers = np.flatnonzero(main.regions[:, Region.WRITTEN]).tolist()
    each = plan.bytes + 3 * sum(len(contents[number]) for number in numbers)
    cores = min(cores, plan.blocks - first, MAX_BYTES // each)
    if cores < 2:
        return
    bounds = [first + (plan.blocks - first) * core // cores for core in range(cores + 1)]
    workers = [Processor(plan, main.memory, main[State.BUDGET], main.image) for _ in range(cores)]
    copies = [worker.isolate(numbers) for worker in workers]
    for worker, (start, end) in zip(workers, pairwise(bounds), strict=True):
        worker.give({State.BLOCK: start, State.END_BLOCK: end})
    written = {number: np.zeros(len(contents[number]), np.uint8) for number in numbers}
    cancelled = Event()

    def finish(worker: Processor) -> Stop:
        stop = Stop.PAUSED
        while stop is Stop.PAUSED and not cancelled.is_set():
            stop = worker.advance(work)
        return stop

    with ThreadPoolExecutor(cores) as pool:
        try:
            for worker, copy, stop in zip(workers, copies, pool.map(finish, workers), strict=True):
                if stop is not Stop.DONE or any((written[n] & copy[n][1]).any() for n in numbers):
                    return
                for number, (data, _, stored) in copy.items():
                    np.copyto(contents[number], data, where=stored != 0)
                    written[number] |= stored
                count = main[State.COUNT] + worker[State.COUNT]
                main.give({State.COUNT: count, State.BLOCK: worker[State.BLOCK]})
        finally:
            cancelled.set()
