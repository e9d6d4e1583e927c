"""PTX shuffles, votes, matches and reductions across a warp."""

from operator import add

from bittrue.sim.microcode.functions import popcount
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    Value,
    ballot,
    constant,
    lane_id,
    meet,
    read_lane,
    report,
    select,
)
from bittrue.sim.ptx.arithmetic import EXTREMES, WORDS, Binary
from bittrue.sim.ptx.bits import LOGIC
from bittrue.sim.ptx.table import instruction
from bittrue.sim.semantics import nvidia


def _meet(members: Value) -> None:
    meet(members)
    check_member(members)


def check_member(members: Value) -> None:
    report(~(members >> lane_id()).to(BOOL), "is not in its own mask of members")


@instruction("shfl.sync.{mode}.b32", "b32 pred = b32 s32 s32 b32", mode=" ".join(nvidia.SHUFFLES))
def shuffle(a: Value, b: Value, c: Value, members: Value, *, mode: str) -> tuple[Value, Value]:
    _meet(members)
    return nvidia.shuffle(mode, a, b, c)


@instruction("vote.sync.ballot.b32", "b32 = pred b32")
def vote(a: Value, members: Value) -> Value:
    _meet(members)
    return ballot(a) & members


@instruction("vote.sync.{mode}.pred", "pred = pred b32", mode="all any uni")
def poll(a: Value, members: Value, *, mode: str) -> Value:
    none_for, none_against = vote(a, members) == 0, vote(~a, members) == 0
    return {"all": none_against, "any": ~none_for, "uni": none_for | none_against}[mode]


@instruction("activemask.b32", "b32 =")
def active_lanes() -> Value:
    return nvidia.active_lanes()


def _gather(members: Value) -> Value:
    """Waits for the members, and gives those of them that have not exited."""
    _meet(members)
    return members & active_lanes()


@instruction("match.any.sync.{t}", "b32 = t b32", t="b32 b64")
def match_any(a: Value, members: Value) -> Value:
    present, same = _gather(members), constant(0, U32)
    for lane in range(LANES):
        same |= (read_lane(a, lane) == a).to(U32) << lane
    return same & present


@instruction("match.all.sync.{t}", "b32 pred = t b32", t="b32 b64")
def match_all(a: Value, members: Value) -> tuple[Value, Value]:
    same = match_any(a, members)
    everyone = same == members & active_lanes()
    return select(everyone, same, 0), everyone


@instruction("redux.sync.{op}.{t}", "t = t b32", op={"add": add} | EXTREMES, t=WORDS)
@instruction("redux.sync.{op}.b32", "b32 = b32 b32", op=LOGIC)
def reduce(a: Value, members: Value, *, op: Binary) -> Value:
    others, total = _gather(members) & ~(1 << lane_id()), a
    for lane in range(LANES):
        total = select((others >> lane).to(BOOL), op(total, read_lane(a, lane)), total)
    return total


@instruction("elect.sync", "b32 pred = b32")
def elect(members: Value) -> tuple[Value, Value]:
    present = _gather(members)
    leader = popcount((present & -present) - 1)
    return leader, lane_id() == leader
