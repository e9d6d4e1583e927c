"""Special registers, and the instructions that look across lanes.

Those with a GROUP take it first: the mask of the lanes that execute the instruction together.
Their next source is the one that other lanes read.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce

from bittrue.sim.microcode.functions import maximum, minimum
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import (
    BOOL,
    I32,
    U32,
    U64,
    Type,
    Value,
    ballot,
    ballot_everywhere,
    lane_id,
    read_lane,
    select,
)
from bittrue.sim.sass.arithmetic import Binary
from bittrue.sim.sass.table import PREDICATE, UNIFORM, Entry, Parameter, Role, define, entry, family
from bittrue.sim.semantics import nvidia
from bittrue.sim.semantics.bitfields import first_from_bottom

GROUP = Parameter(U32, Role.GROUP)

for name, result in {"S2R": U32, "CS2R.32": U32, "CS2R": U64}.items():
    define(name, (Parameter(result, Role.SPECIAL),), (result,), lambda value: value)
define("S2UR", (Parameter(U32, Role.SPECIAL),), (UNIFORM,), lambda value: value)


def from_first_lane(a: Value) -> Value:
    return read_lane(a, first_from_bottom(nvidia.active_lanes()))


def has_lane(mask: Value, lane: Value) -> Value:
    return (mask >> lane).to(BOOL)


def _to_uniform(a: Value, differed: Value | int = 0) -> tuple[Value, Value]:
    """The predicate marks the lanes whose value is not the one taken."""
    return (a != from_first_lane(a)) | differed, from_first_lane(a)


define("R2UR", (U32,), (UNIFORM,), from_first_lane)
define("R2UR", (U32,), (BOOL, UNIFORM), _to_uniform)
define("R2UR.OR", (U32, BOOL), (BOOL, UNIFORM), _to_uniform)


def _spread(took_part: Value, own: Value) -> Value:
    voters = ballot(took_part)
    return select(voters != 0, read_lane(own, first_from_bottom(voters)), own)


# After a guarded R2UR: the lanes that its guard kept out share the register too.
SPREAD = Definition(_spread, (BOOL, U32), (U32,))


def elect(group: Value, _: Value) -> tuple[Value, Value]:
    leader = first_from_bottom(group).to(U32)
    return lane_id() == leader, leader


define("ELECT", (GROUP, PREDICATE), (BOOL, UNIFORM), elect)


def _over(group: Value, combine: Binary, a: Value) -> Value:
    """Combines the group's values. Groups may differ between lanes, and need not be active."""
    first = first_from_bottom(group).to(U32)
    total = read_lane(a, first)
    others = group & group - 1
    for lane in range(1, LANES):
        total = select(others.field(lane, 1).to(BOOL), combine(total, read_lane(a, lane)), total)
    return total


def _votes(group: Value, vote: Value) -> Value:
    """The group's ballot, which counts lanes at other instructions too."""
    return group & ballot_everywhere(vote)


_VOTES: dict[str, Binary] = {
    ".ANY": lambda _, ayes: ayes != 0,
    ".ALL": lambda group, ayes: ayes == group,
    ".EQ": lambda group, ayes: (ayes == 0) | (ayes == group),
}


def _voting(mask: Parameter, outcome: Parameter, count: Binary) -> list[Entry]:
    def function(group: Value, vote: Value) -> tuple[Value, Value]:
        ayes = _votes(group, vote)
        return ayes, count(group, ayes)

    return [
        entry((GROUP, PREDICATE), (mask, outcome), function),
        entry((GROUP, PREDICATE), (outcome,), lambda group, vote: function(group, vote)[1]),
    ]


family("VOTE", _VOTES)(partial(_voting, Parameter(U32), Parameter(BOOL)))
family("VOTEU", _VOTES)(partial(_voting, UNIFORM, Parameter(BOOL, Role.UNIFORM)))


def matching(group: Value, a: Value) -> Value:
    """The lanes of the group that hold the same value."""
    same = ((read_lane(a, lane) == a).to(U32) << lane for lane in range(LANES))
    return group & reduce(operator.or_, same)


def all_match(group: Value, a: Value) -> tuple[Value, Value]:
    agreed = matching(group, a) == group
    return agreed, select(agreed, group, 0)


for name, compared in {"": U32, ".U64": U64}.items():
    define(f"MATCH.ANY{name}", (GROUP, compared), (U32,), matching)
    define(f"MATCH.ALL{name}", (GROUP, compared), (BOOL, U32), all_match)

_REDUCTIONS: dict[str, Callable[..., Value]] = {
    "": operator.and_,
    ".OR": operator.or_,
    ".XOR": operator.xor,
    ".SUM": operator.add,
    ".MIN": minimum,
    ".MAX": maximum,
}


@family("REDUX", _REDUCTIONS, {"": U32, ".S32": I32})
def _reducing(combine: Binary, type: Type) -> Entry:
    return entry((GROUP, type), (UNIFORM,), lambda group, a: _over(group, combine, a))


def shuffle(mode: str, group: Value, a: Value, b: Value, c: Value) -> tuple[Value, Value]:
    value, valid = nvidia.shuffle(mode, group, a, b, c)
    return valid, value


for mode in nvidia.SHUFFLES:
    define(f"SHFL.{mode.upper()}", (GROUP, U32, I32, I32), (BOOL, U32), partial(shuffle, mode))
