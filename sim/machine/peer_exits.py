"""Checks that a block exits only after the others have finished with its shared memory."""

from collections import defaultdict

import numpy as np

from bittrue.errors import ExecutionError
from bittrue.sim.machine.async_report import maker
from bittrue.sim.machine.history import Words, view
from bittrue.sim.machine.processor import Processor
from bittrue.sim.microcode.layout import (
    ASYNC_BLOCK,
    ASYNC_NAME_BITS,
    MAX_SITES,
    SHARED_REGION,
    SITE_SHIFT,
    SPAN_SHIFT,
    THREAD_MASK,
    TIME_SHIFT,
    Node,
    Plane,
    State,
)
from bittrue.sim.microcode.microops import LANES, Flag, column
from bittrue.sim.microcode.model import Lost


def _visits(cpu: Processor) -> tuple[Words, Words]:
    """Return other blocks' last accesses to the shared memory, and who owns the time of each.

    Those to mbarriers are left out: seeing their effect is what orders them.
    """
    planes = [cpu.history(SHARED_REGION).events(plane) for plane in Plane if plane < Plane.RELEASED]
    events = np.unique(np.concatenate([each[each != 0] for each in planes]))
    spans = view(cpu[State.SPANS], (cpu[State.TIME] >> SPAN_SHIFT) + 1)
    owners = spans[events >> TIME_SHIFT + SPAN_SHIFT]
    blocks = np.where(owners & ASYNC_BLOCK, (owners ^ ASYNC_BLOCK) >> ASYNC_NAME_BITS, owners)
    foreign = blocks != cpu[State.BLOCK]
    if foreign.any():
        code = cpu.image.code
        signals = code[code[:, column("flags")] & Flag.OPAQUE != 0, column("width")]
        sites = events >> SITE_SHIFT & MAX_SITES - 1
        foreign &= (owners & ASYNC_BLOCK != 0) | ~np.isin(sites, signals)
    return events[foreign], owners[foreign]


def _known(cpu: Processor, since: int) -> dict[int, list[tuple[int, int]]]:
    """For each owner, the threads and times that the block's waves knew of when they exited."""
    known = defaultdict(list)
    nodes = view(cpu[State.NODES], (cpu[State.NODE_COUNT] + 1) * len(Node)).reshape(-1, len(Node))
    pending, seen = cpu.known_at_exit(), {0}
    while pending:
        if (number := pending.pop()) not in seen:
            seen.add(number)
            node = nodes[number].tolist()
            if node[Node.MADE] >= since:
                known[node[Node.BLOCK]].append((node[Node.THREADS], node[Node.TIME]))
                pending += node[Node.LEFT], node[Node.RIGHT]
    return known


def check_exit(cpu: Processor) -> None:
    """Comes when the processor's block has finished."""
    events, owners = _visits(cpu)
    if not len(events):
        return
    if cpu.plan.program.relaxes_cluster_barrier:
        cpu.plan.program.lost.add(Lost.PEER_EXIT)
        return
    known = _known(cpu, int(events[0]) >> TIME_SHIFT) if cpu[State.NODE_COUNT] else {}
    for event, owner in zip(events.tolist(), owners.tolist(), strict=True):
        wave, lane = divmod(event & THREAD_MASK, LANES)
        wanted, time = 1 << wave + LANES | 1 << lane, event >> TIME_SHIFT
        if not any(who & wanted == wanted and when >= time for who, when in known.get(owner, ())):
            raise ExecutionError(
                f"block {cpu.plan.coordinates(cpu[State.BLOCK])} may exit before the access to its "
                f"shared memory by {maker(cpu, event)[0]}: put a barrier of the cluster first"
            )
