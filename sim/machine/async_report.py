"""Puts into words the faults that concern asynchronous operations and mbarriers."""

import ctypes

from bittrue.sim.machine.processor import Processor
from bittrue.sim.microcode.layout import (
    ASYNC_BLOCK,
    ASYNC_NAME_BITS,
    CLUSTER_BARRIERS,
    MAX_SITES,
    REGION_SHIFT,
    SHARED_REGION,
    SITE_SHIFT,
    THREAD_MASK,
    TIME_SHIFT,
    Queue,
    Region,
    State,
    Wave,
)
from bittrue.sim.microcode.mbarrier_word import Outstanding, outstanding
from bittrue.sim.microcode.microops import LANES, Flag

_WAITS = {
    Queue.NONE: (
        "Wait on its mbarrier first, for the right phase, and have the transaction count "
        "(expect_tx) include all the bytes of that phase"
    ),
    Queue.PRODUCTS: "It needs a wgmma.commit_group and a wgmma.wait_group first",
    Queue.BULK_LOADS: "That thread must commit it, and wait with cp.async.bulk.wait_group.read",
    Queue.BULK_STORES: "That thread must commit it, and wait with cp.async.bulk.wait_group",
}


def maker(cpu: Processor, event: int) -> tuple[str, Queue | None]:
    """Return who made an access and where, and the queue if it was asynchronous."""
    block, queue = cpu.owner_at(event >> TIME_SHIFT), None
    if block & ASYNC_BLOCK:
        block, name = divmod(block - ASYNC_BLOCK, 1 << ASYNC_NAME_BITS)
        queue = Queue(name >> ASYNC_NAME_BITS - 2)
    source = cpu.plan.program.source(int(cpu.image.sites[event >> SITE_SHIFT & MAX_SITES - 1]))
    wave = (event & THREAD_MASK) // LANES
    return f"block {cpu.plan.coordinates(block)}, wave {wave} at {source}", queue


def describe_unfinished(cpu: Processor, *, was_read: bool) -> str | None:
    """What follows "the thread reads this address", if the other access was asynchronous."""
    who, queue = maker(cpu, cpu[State.OTHER_EVENT])
    if queue is None:
        return None
    what = "product" if queue is Queue.PRODUCTS else "copy"
    return (
        f" before the wait for the asynchronous {what} that {'reads' if was_read else 'writes'} "
        f"it, started by {who}: a race. {_WAITS[queue]}"
    )


def cluster_advice(cpu: Processor) -> str:
    """What to add to the report of a race."""
    other = cpu.block_at(cpu[State.OTHER_EVENT] >> TIME_SHIFT)
    theirs, own = map(cpu.plan.coordinates, (other, cpu[State.BLOCK]))
    axes = zip(theirs, own, cpu.plan.program.cluster, strict=True)
    are_peers = theirs != own and all(a // size == b // size for a, b, size in axes)
    return ". These two can have a barrier of the cluster between them" if are_peers else ""


def describe_unfenced(cpu: Processor, flags: int) -> str:
    who, _ = maker(cpu, cpu[State.OTHER_EVENT])
    proxy, fence = "async", "fence.proxy.async"
    if flags & Flag.MAP_PROXY:
        proxy, fence = "tensormap", "fence.proxy.tensormap::generic.acquire"
    return (
        f" through the {proxy} proxy, which need not see the ordinary store by {who}: "
        f"a proxy fence is missing. Put {fence} between them"
    )


def describe_waits(cpu: Processor) -> str | None:
    """Say why the present wave's wait cannot end, if it is at an mbarrier."""
    own = int(cpu.waves[cpu[State.WAVE], Wave.AWAITED])
    if not own:
        return None
    # One that only lacks bytes is likely to be the cause of the others.
    others = [int(each) for each in cpu.waves[:, Wave.AWAITED] if each]
    cause = next((each for each in (own, *others) if _awaited(cpu, each).bytes), own)
    text = f"waits forever at {_phase(cpu, own)}"
    return text if cause == own else f"{text}; and another wave at {_phase(cpu, cause)}"


def _awaited(cpu: Processor, address: int) -> Outstanding:
    region = cpu.regions[address >> REGION_SHIFT].tolist()
    host = region[Region.HOST] + address - region[Region.ADDRESS]
    return outstanding(ctypes.c_uint64.from_address(host).value)


def _phase(cpu: Processor, address: int) -> str:
    arrivals, count = _awaited(cpu, address)
    if address >> REGION_SHIFT != SHARED_REGION:
        return f"{CLUSTER_BARRIERS}, which {arrivals:,} threads never reach: a deadlock"
    place = f"the mbarrier at {cpu.memory.place(address)}"
    lacks = [f"{arrivals:,} more arrival{'s' if arrivals > 1 else ''}"] if arrivals else []
    if count > 0:
        lacks.append(f"{count:,} more bytes")
    text = f"whose phase expects {' and '.join(lacks)}" if lacks else ""
    if count < 0:
        text += f"{', and ' if text else ''}which got {-count:,} bytes more than it expected"
    why = "the transaction count (expect_tx) is wrong"
    if arrivals:
        why = "a deadlock. Check the count given to mbarrier.init, and the parity waited for"
    return f"{place}, {text}: {why}"
