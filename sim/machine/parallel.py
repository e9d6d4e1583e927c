"""Spreads blocks over cores, with the result and the verdict that running them in order would give.

Each core takes a range of blocks, and private copies of the buffers that are being written, with a
history of their own. The ranges are merged only if none has faulted, and no byte that one of them
wrote was touched by another. Otherwise their work is dropped, and one core does it again.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Event

import numpy as np

from bittrue.sim.machine.cycles import Cycles
from bittrue.sim.machine.processor import Processor
from bittrue.sim.machine.setup import MAX_BYTES
from bittrue.sim.microcode.layout import Plane, Region, State, Stop

_WRITES = (Plane.WRITE, Plane.REPEAT)
_JUNK_USERS = (State.JUNK_FROM_END, State.JUNK_END)


def spread(main: Processor, cores: int, work: int) -> None:
    """Moves `main`, which is between blocks, to the end if the rest prove independent."""
    plan, contents, first = main.plan, main.memory.contents, main[State.NEXT_BLOCK]
    numbers = np.flatnonzero(main.regions[:, Region.WRITTEN]).tolist()
    each = plan.bytes + 3 * sum(len(contents[number]) for number in numbers)
    cores = min(cores, plan.blocks - first, MAX_BYTES // each)
    if cores < 2:
        return
    bounds = [first + (plan.blocks - first) * core // cores for core in range(cores + 1)]
    workers = [main.sibling() for _ in range(cores)]
    copies = [worker.isolate(numbers) for worker in workers]
    for worker, (start, end) in zip(workers, pairwise(bounds), strict=True):
        worker.give({State.NEXT_BLOCK: start, State.END_BLOCK: end})
    cancelled = Event()

    def finish(worker: Processor) -> Stop:
        stop, cycles = Stop.PAUSED, Cycles()
        while stop is Stop.PAUSED and not cancelled.is_set():
            stop = worker.advance(work)
            cycles.watch(worker)
        if stop is not Stop.DONE:
            cancelled.set()
        return stop

    with ThreadPoolExecutor(cores) as pool:
        try:
            if any(stop is not Stop.DONE for stop in pool.map(finish, workers)):
                return
        finally:
            cancelled.set()
    if all(_independent([main, *workers], number) for number in numbers):
        for worker, copy in zip(workers, copies, strict=True):
            for number, data in copy.items():
                for span, changed in worker.history(number).touched([Plane.WRITE], grain=0):
                    np.copyto(contents[number][span], data[span], where=changed)
            main.give({State.COUNT: main[State.COUNT] + worker[State.COUNT]})
            main.give({name: max(main[name], worker[name]) for name in _JUNK_USERS})
        main.give({State.NEXT_BLOCK: plan.blocks})


def _independent(processors: list[Processor], region: int) -> bool:
    histories = [each.history(region) for each in processors]
    grain = min(each.grain for each in histories)
    written, read = np.zeros((2, len(processors[0].memory.contents[region]) >> grain), np.bool_)
    for history in histories:
        writes, reads = ([*history.touched(planes, grain)] for planes in (_WRITES, [Plane.READ]))
        for earlier, accesses in ((written, writes + reads), (read, writes)):
            if any((earlier[span] & marks).any() for span, marks in accesses):
                return False
        for earlier, accesses in ((written, writes), (read, reads)):
            for span, marks in accesses:
                earlier[span] |= marks
    return True
