"""PTX shuffles and votes."""

from collections.abc import Callable

from bittrue.sim.ptx.table import instruction
from bittrue.sim.values import I32, Value, ballot, lane_id, meet, read_lane, select

# From the lane, operand b and the bits that name a segment of the warp, the lane to read.
SOURCES: dict[str, Callable[[Value, Value, Value], Value]] = {
    "up": lambda lane, b, segment: lane - b,
    "down": lambda lane, b, segment: lane + b,
    "bfly": lambda lane, b, segment: lane ^ b,
    "idx": lambda lane, b, segment: lane & segment | b & ~segment,
}


@instruction("shfl.sync.{mode}.b32", "b32 pred = b32 s32 s32 b32", mode=" ".join(SOURCES))
def shuffle(a: Value, b: Value, c: Value, members: Value, *, mode: str) -> tuple[Value, Value]:
    meet(members)
    lane, segment = lane_id().to(I32), c.field(8, 5)
    bound = lane & segment | c & 31 & ~segment
    source = SOURCES[mode](lane, b & 31, segment)
    valid = source >= bound if mode == "up" else source <= bound
    return read_lane(a, select(valid, source, lane)), valid


@instruction("vote.sync.ballot.b32", "b32 = pred b32")
def vote(a: Value, members: Value) -> Value:
    meet(members)
    return ballot(a) & members


@instruction("vote.sync.{mode}.pred", "pred = pred b32", mode="all any uni")
def poll(a: Value, members: Value, *, mode: str) -> Value:
    none_for, none_against = vote(a, members) == 0, vote(~a, members) == 0
    return {"all": none_against, "any": ~none_for, "uni": none_for | none_against}[mode]
