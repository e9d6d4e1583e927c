"""Branches, special registers, and the instructions that look across lanes."""

from collections.abc import Callable
from functools import partial

from bittrue.sim.bitfields import first_from_bottom
from bittrue.sim.sass.table import LABEL, PREDICATE, UNIFORM, Parameter, Role, define
from bittrue.sim.values import (
    BOOL,
    I32,
    U32,
    U64,
    Value,
    ballot,
    branch,
    constant,
    exit_lanes,
    lane_id,
    read_lane,
    select,
)

define("BRA", (LABEL,), (), branch)
define("BRA", (PREDICATE, LABEL), (), lambda condition, target: branch(target, condition))
define("CALL.REL.NOINC", (LABEL,), (), branch)  # the caller has put the return address in place
define("EXIT", (), (), exit_lanes)

define("S2R", (Parameter(U32, Role.SPECIAL),), (U32,), lambda value: value)
define("S2UR", (Parameter(U32, Role.SPECIAL),), (UNIFORM,), lambda value: value)
define("CS2R", (Parameter(U64, Role.SPECIAL),), (U64,), lambda value: value)


def from_first_lane(a: Value) -> Value:
    return read_lane(a, first_from_bottom(ballot(constant(1, BOOL))))


define("R2UR", (U32,), (UNIFORM,), from_first_lane)

VOTES: dict[str, Callable[[Value], Value]] = {
    "ANY": lambda vote: ballot(vote) != 0,
    "ALL": lambda vote: ballot(~vote) == 0,
    "EQ": lambda vote: (ballot(vote) == 0) | (ballot(~vote) == 0),
}


def vote_and_ballot(count: Callable[[Value], Value], vote: Value) -> tuple[Value, Value]:
    return ballot(vote), count(vote)


for name, count in VOTES.items():
    define(f"VOTE.{name}", (PREDICATE,), (BOOL,), count)
    define(f"VOTE.{name}", (PREDICATE,), (U32, BOOL), partial(vote_and_ballot, count))


def shuffle(mode: str, a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    """As PTX's shfl: c holds a bound in bits 0-4, and a mask of segments in bits 8-12."""
    lane, b, segments = lane_id().to(I32), b & 31, c.field(8, 5)
    bound = lane & segments | c & 31 & ~segments
    source = {
        "UP": lane - b,
        "DOWN": lane + b,
        "BFLY": lane ^ b,
        "IDX": lane & segments | b & ~segments,
    }[mode]
    valid = source >= bound if mode == "UP" else source <= bound
    return valid, read_lane(a, select(valid, source, lane))


for mode in ("UP", "DOWN", "BFLY", "IDX"):
    define(f"SHFL.{mode}", (U32, I32, I32), (BOOL, U32), partial(shuffle, mode))
