"""What a definition uses to wait: barriers, fences and asynchronous copies."""

from bittrue.sim.microcode.microops import Flag, Op, Row
from bittrue.sim.microcode.trace import current
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    U64,
    Slot,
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
    aligned: bool = True,
) -> None:
    """Arrives at a barrier when the step ends. No count of threads means the whole block.

    At an aligned barrier, all of a wave's lanes must be at the same instruction.
    """
    votes = constant(0, BOOL) if vote is None else vote
    arrival = micro_op(Op.BARRIER, U32, _number(name), _number(threads), votes)
    current().perform_last(arrival._replace(flags=Flag.WAIT * wait | Flag.ALIGNED * aligned))


def barrier_votes() -> tuple[Value, Value]:
    """How many threads voted yes at the barrier of an earlier step, and how many voted."""
    return _row(Row.VOTES).read(U32), _row(Row.VOTERS).read(U32)


def sync_lanes(members: Value) -> None:
    """Ends the step by waiting until each lane in the mask is at such a step, or has exited."""
    current().perform_last(micro_op(Op.SYNC_LANES, U32, members))


def fence() -> None:
    current().perform(micro_op(Op.FENCE, U32))


def copy_store(
    address: Value,
    value: Value,
    offset: Value | int = 0,
    align: int | None = None,
    group: Value | None = None,
) -> None:
    """A store that is pending until its lane waits for the group, by default the open one."""
    number = _row(Row.COPY_GROUP).read(U64) if group is None else _number(group)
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
