"""What the lanes of a simdgroup do together: shuffles, reductions and scans."""

import math
import operator
from collections.abc import Callable
from functools import partial

from bittrue.sim.microcode.functions import leading_zeros, maximum, minimum, reverse_bits
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    Type,
    Value,
    ballot,
    constant,
    lane_id,
    read_lane,
    select,
    shuffled,
)
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.bitfields import ones
from bittrue.sim.semantics.floats import Mode

QUAD = 4


def active_lanes() -> Value:
    return ballot(constant(1, BOOL))


def first_lane() -> Value:
    return leading_zeros(reverse_bits(active_lanes()))


def first_active(a: Value) -> Value:
    return read_lane(a, first_lane())


def _shuffle(choose: Callable[[Value, Value], Value], width: int) -> Callable[..., Value]:
    def shuffle(a: Value, lane: Value) -> Value:
        """A lane whose partner would be outside the group keeps its own value."""
        own = lane_id() & width - 1
        partner = choose(own, lane.to(U32))
        return shuffled(
            a, select(partner < width, lane_id() - own + partner, lane_id()), active_lanes()
        )

    return shuffle


def _fill(choose: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    def shuffle(a: Value, filling: Value, lane: Value, modulo: Value) -> Value:
        own = lane_id() % modulo.to(U32)
        partner = choose(own, lane.to(U32))
        inside = partner < modulo.to(U32)
        source = lane_id() - own + (partner + modulo.to(U32)) % modulo.to(U32)
        return select(inside, read_lane(a, source), read_lane(filling, source))

    return shuffle


# On integers, then on floats: the operation, and the value that inactive lanes contribute.
_INTEGER: dict[str, tuple[Callable[..., Value], Callable[[Type], int]]] = {
    "sum": (operator.add, lambda type: 0),
    "product": (operator.mul, lambda type: 1),
    "min": (minimum, lambda type: type.max),
    "max": (maximum, lambda type: type.min),
    "and": (operator.and_, lambda type: -1),
    "or": (operator.or_, lambda type: 0),
    "xor": (operator.xor, lambda type: 0),
}
_FLOAT: dict[str, tuple[Callable[..., Value], float]] = {
    "sum": (floats.add, -0.0),
    "product": (floats.multiply, 1.0),
    "min": (lambda a, b, mode: floats.minimum(a, b, mode.nan), math.nan),
    "max": (lambda a, b, mode: floats.maximum(a, b, mode.nan), math.nan),
}


def _terms(name: str, a: Value, mode: Mode) -> tuple[Callable[[Value, Value], Value], Value]:
    active = (active_lanes() >> lane_id()).to(BOOL)
    if a.type.floating:
        function, neutral = _FLOAT[name]
        return lambda x, y: function(x, y, mode), select(active, a, neutral)
    return _INTEGER[name][0], select(active, a, _INTEGER[name][1](a.type))


def _reduce(name: str, width: int, a: Value, *, mode: Mode) -> Value:
    combine, total = _terms(name, a, mode)
    for level in range(width.bit_length() - 1):
        total = combine(total, read_lane(total, lane_id() ^ 1 << level))
    return total


def _scan(name: str, width: int, exclusive: bool, a: Value, *, mode: Mode) -> Value:
    (combine, total), own = _terms(name, a, mode), lane_id() & width - 1
    for step in (1 << level for level in range(width.bit_length() - 1)):
        total = select(own >= step, combine(read_lane(total, lane_id() - step), total), total)
    if exclusive:
        earlier = active_lanes() >> (lane_id() - own) & ones(own, U32)
        return select(earlier != 0, read_lane(total, lane_id() - 1), int(name == "product"))
    return total


_PARTNERS: dict[str, Callable[[Value, Value], Value]] = {
    "shuffle": lambda own, lane: lane,
    "broadcast": lambda own, lane: lane,
    "shuffle_xor": operator.xor,
    "shuffle_up": operator.sub,
    "shuffle_down": operator.add,
}
_GROUPS = {"simd": LANES, "quad": QUAD}
# For every type. Integers spell their sign, as in air.simd_sum.s.i32.
ANY_TYPE: dict[str, Callable[..., Value]] = {
    "simd_broadcast_first": first_active,
    "simd_shuffle_and_fill_up": _fill(operator.sub),
    "simd_shuffle_and_fill_down": _fill(operator.add),
    "simd_shuffle_rotate_up": lambda a, lane: read_lane(a, lane_id() - lane.to(U32)),
    "simd_shuffle_rotate_down": lambda a, lane: read_lane(a, lane_id() + lane.to(U32)),
    **{f"{g}_{n}": _shuffle(f, w) for g, w in _GROUPS.items() for n, f in _PARTNERS.items()},
    **{f"{g}_{n}": partial(_reduce, n, w) for g, w in _GROUPS.items() for n in _FLOAT},
    **{
        f"{group}_prefix_{kind}clusive_{name}": partial(_scan, name, width, kind == "ex")
        for group, width in _GROUPS.items()
        for kind in ("in", "ex")
        for name in ("sum", "product")
    },
}
INTEGER_ONLY: dict[str, Callable[..., Value]] = {
    f"{g}_{n}": partial(_reduce, n, w) for g, w in _GROUPS.items() for n in ("and", "or", "xor")
}
