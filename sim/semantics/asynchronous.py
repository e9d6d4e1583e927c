"""What a definition uses to perform an asynchronous operation, and to wait for a group of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from bittrue.sim.microcode.functions import leading_zeros
from bittrue.sim.microcode.layout import ASYNC_NAME_BITS, Proxy, Queue
from bittrue.sim.microcode.microops import Flag, Op
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.trace import current
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    U64,
    Type,
    Value,
    access,
    apply,
    ballot,
    constant,
    micro_op,
    read_lane,
    select,
)

IN_ASYNC_PROXY = Flag.ASYNC | Flag.ASYNC_PROXY
_GROUP_BITS = ASYNC_NAME_BITS - 12  # below a thread's number and a queue


def perform(op: Op, *sources: Value) -> None:
    current().perform(micro_op(op, U32, *sources))


def flagged_load(
    address: Value, type: Type, flags: int, align: int | None = None, offset: Value | int = 0
) -> Value:
    read = access(Op.LOAD, type, address, offset, align=align, flags=flags)
    return Value(current().compute(read), type)


def flagged_store(address: Value, value: Value, flags: int, align: int | None = None) -> None:
    current().perform(access(Op.STORE, value.type, address, 0, value, align=align, flags=flags))


@contextmanager
def each_lane() -> Iterator[Callable[[Value], Value]]:
    """Run the body for one active lane at a time. It is given a way to broadcast from that lane."""
    perform(Op.FIRST_LANE)
    lane = 31 - leading_zeros(ballot(constant(1, BOOL)))
    yield lambda value: read_lane(value, lane)
    perform(Op.NEXT_LANE)


@contextmanager
def repeated(count: Value) -> Iterator[Value]:
    """Run the body as often as the first active lane says. It is given the iteration's number."""
    perform(Op.REPEAT, count.to(U64))
    yield apply(Op.ITERATION, U64)
    perform(Op.END_REPEAT)


def enlist(lanes: Value) -> None:
    """Within `repeated`, have these lanes of the wave make the next accesses for the active one."""
    perform(Op.ENLIST, lanes)


def group_name(queue: Queue, owner: Value, group: Value) -> Value:
    """Name the operations of one group, which belongs to a thread or a warpgroup."""
    name = (owner.to(U64) | queue << 10) << _GROUP_BITS
    return name | group.to(U64).field(0, _GROUP_BITS)


def start(loads: Value | None = None, stores: Value | None = None) -> Value:
    """Start an operation. Unless its accesses join groups, they have the name that is returned."""
    names = (constant(0, U64) if name is None else name for name in (loads, stores))
    return apply(Op.START_ASYNC, U64, *names)


def finish_groups(queue: Queue, owner: Value, done: Value, closed: Value, newest: Value) -> Value:
    """Complete the closed groups but for the newest few, and return how many are now complete."""
    count = select(closed - done > newest, closed - done - newest, 0)
    with repeated(count) as index:
        perform(Op.FINISH_ASYNC, group_name(queue, owner, done.to(U64) + index))
    return done + count


def fence_proxies(*proxies: Proxy) -> None:
    perform(Op.FENCE_PROXY, constant(sum(1 << proxy for proxy in proxies), U32))


@cache
def proxy_fence(*proxies: Proxy) -> Definition:
    return Definition(lambda: fence_proxies(*proxies))


COMMIT = Definition(lambda closed: closed + 1, (U32,), (U32,))
