"""What a definition uses to wait: barriers, fences and asynchronous copies."""

from functools import cache

from bittrue.sim.microcode.microops import SKIPS_MEMORY, Flag, Op, Row
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.trace import current
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    U64,
    Slot,
    Type,
    Value,
    access,
    constant,
    micro_op,
    select,
)


def _number(value: Value | int) -> Value:
    return constant(value, U64) if isinstance(value, int) else value.to(U32).to(U64)


def _row(row: Row) -> Slot:
    return Slot(current().extra("row", row))


def barrier(
    name: Value | int = 0,
    threads: Value | int = 0,
    *,
    wait: bool = True,
    vote: Value | None = None,
    flags: int = Flag.ALIGNED,
) -> None:
    """Arrives at a barrier when the step ends. No count of threads means the whole block."""
    votes = constant(0, BOOL) if vote is None else vote
    arrival = micro_op(Op.BARRIER, U32, _number(name), _number(threads), votes)
    current().perform_last(arrival._replace(flags=Flag.WAIT * wait | flags))


def signal_barrier() -> None:
    """Makes the wave's next barrier order only the accesses that it has made by now."""
    current().perform(micro_op(Op.SIGNAL_BARRIER, U32))


def barrier_votes() -> tuple[Value, Value]:
    """How many threads voted yes at the barrier of an earlier step, and how many voted."""
    return _row(Row.VOTES).read(U32), _row(Row.VOTERS).read(U32)


def sync_lanes(members: Value) -> None:
    """Ends the step by waiting until each lane in the mask is at such a step, or has exited."""
    current().perform_last(micro_op(Op.SYNC_LANES, U32, members))


def await_lanes(members: Value, kind: int) -> None:
    """Like `sync_lanes`, among the steps of one kind, from 1 up. It orders no stores."""
    wait = micro_op(Op.SYNC_LANES, U32, members, _number(kind))
    current().perform_last(wait._replace(flags=SKIPS_MEMORY))


def order_lanes(*, stores: bool = True) -> None:
    """Orders the accesses of the active lanes, which are known to be together."""
    current().perform(micro_op(Op.ORDER_LANES, U32)._replace(flags=0 if stores else SKIPS_MEMORY))


def fence(flags: int) -> None:
    """It has ACQUIRE, RELEASE or both, and perhaps NARROW."""
    current().perform(micro_op(Op.FENCE, U32)._replace(flags=flags))


@cache
def fence_step(flags: int) -> Definition:
    return Definition(lambda: fence(flags))


def _group(group: Value | None) -> Value:
    return _row(Row.COPY_GROUP).read(U64) if group is None else _number(group)


def copy_load(
    address: Value,
    type: Type,
    offset: Value | int = 0,
    align: int | None = None,
    group: Value | None = None,
) -> Value:
    """A load that is in flight until its lane waits for the group, by default the open one."""
    read = access(Op.LOAD, type, address, offset, align=align, flags=Flag.COPY)
    return Value(current().compute(read._replace(c=_group(group).slot)), type)


def copy_store(
    address: Value,
    value: Value,
    offset: Value | int = 0,
    align: int | None = None,
    group: Value | None = None,
) -> None:
    """A store that is in flight, as a `copy_load` is."""
    number = _group(group)
    write = access(Op.STORE, value.type, address, offset, value, align=align, flags=Flag.COPY)
    current().perform(write._replace(dst=number.slot))


def commit_copies() -> None:
    """Closes the open group when the step ends."""
    group = _row(Row.COPY_GROUP)
    group.write(group.read(U64) + 1)


def wait_groups(newest: Value | int) -> None:
    """Completes the closed groups, apart from this many of the newest."""
    closed, left = _row(Row.COPY_GROUP).read(U64), _number(newest)
    end = select(left < closed, closed - left, 0)
    current().perform(micro_op(Op.WAIT_COPIES, U64, _number(0), end))


def wait_copies(first: Value | int, last: Value | int) -> None:
    current().perform(micro_op(Op.WAIT_COPIES, U64, _number(first), _number(last) + 1))


FINISH_COPIES = Definition(lambda: wait_copies(0, U32.max))
