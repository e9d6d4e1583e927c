"""What the lanes of a simdgroup do together: shuffles, reductions, votes and 8x8 matrices."""

import math
import operator
from collections.abc import Callable
from functools import cache, partial

from bittrue.isa.air.syntax import Float, Instruction, Vector
from bittrue.sim import floats
from bittrue.sim.air.float_operations import flushed, mode_for
from bittrue.sim.air.instructions import machine_type, named_type
from bittrue.sim.air.memory import check_writable, pointer_to
from bittrue.sim.air.scope import Scope, expect, unsupported
from bittrue.sim.floats import Mode
from bittrue.sim.functions import leading_zeros, maximum, minimum, reverse_bits
from bittrue.sim.microops import ALL_LANES, LANES
from bittrue.sim.program import Definition
from bittrue.sim.values import (
    BOOL,
    U32,
    U64,
    Type,
    Value,
    ballot,
    constant,
    lane_id,
    load,
    read_lane,
    report,
    select,
    store,
)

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
        return select(partner < width, read_lane(a, lane_id() - own + partner), a)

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
        return select(own > 0, read_lane(total, lane_id() - 1), int(name == "product"))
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


def _position() -> tuple[Value, Value]:
    """A lane holds two neighbours of a matrix, in elements 0 and 1: their row, the left column."""
    report(active_lanes() != ALL_LANES, "uses a matrix without all 32 lanes of its simdgroup")
    lane = lane_id()
    return (lane >> 1 & 3) + (lane >> 4) * 4, (lane >> 3 & 1) * 4 + (lane & 1) * 2


def _holder(row: Value, column: Value) -> Value:
    return (row >> 2 << 4) + ((row & 3) << 1) + (column >> 2 << 3) + (column >> 1 & 1)


@cache
def _multiply(d: Type, a: Type, b: Type, c: Type, flush: bool) -> Definition:
    def multiply(*elements: Value) -> list[Value]:
        """A chain of fused multiply-adds in the result's type, from the first column of `a`."""
        row, column = _position()
        mode = mode_for(d, flush)
        left, right, totals = (
            [x if x.type == d else floats.convert(flushed(x, flush), d, mode) for x in pair]
            for pair in (elements[:2], elements[2:4], elements[4:])
        )
        for k in range(8):
            x = read_lane(left[k & 1], _holder(row, row.like(k)))
            lane = _holder(row.like(k), column)
            totals = [floats.fma(x, read_lane(right[n], lane), totals[n], mode) for n in (0, 1)]
        return totals

    return Definition(multiply, src=(a, a, b, b, c, c), dst=(d, d))


@cache
def _fill_matrix(type: Type, diagonal: bool) -> Definition:
    def fill(value: Value) -> list[Value]:
        row, column = _position()
        return [select(row == column + n, value, 0) if diagonal else value for n in (0, 1)]

    return Definition(fill, src=(type,), dst=(type, type))


@cache
def _transfer(type: Type, loads: bool, strided: bool) -> Definition:
    def offsets(*shape: Value) -> list[Value]:
        row, column = (part.to(U64) for part in _position())
        if strided:
            _, _, across, down, x, y = shape
            cells = [(x + column + n) * across + (y + row) * down for n in (0, 1)]
        else:
            pitch, x, y, transposed = shape
            steps = [
                select(transposed, c * pitch + row, row * pitch + c) for c in (column, column + 1)
            ]
            cells = [y * pitch + x + step for step in steps]
        return [cell * type.size for cell in cells]

    def read(base: Value, *shape: Value) -> list[Value]:
        return [load(base, type, offset) for offset in offsets(*shape)]

    def write(left: Value, right: Value, base: Value, *shape: Value) -> None:
        for value, offset in zip((left, right), offsets(*shape), strict=True):
            store(base, value, offset)

    where = (U64,) * 7 if strided else (U64, U64, U64, U64, BOOL)
    if loads:
        return Definition(read, src=where, dst=(type, type))
    return Definition(write, src=(type, type, *where))


# The number of type suffixes that each takes.
MATRIX = {"multiply_accumulate": 4, "init_filled": 2, "init_diag": 2, "load": 2, "store": 2}


def matrix(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    name = stem.partition("8x8_")[2]
    if len(suffixes) != MATRIX[name]:
        raise unsupported(call)
    elements = []
    for type in map(named_type, suffixes if len(suffixes) == 4 else suffixes[:1]):
        if not (isinstance(type, Vector) and type.count == 64 and isinstance(type.element, Float)):
            raise unsupported(call)
        elements.append(type.element)
    first, *others = (f"<64 x {element}>" for element in elements)
    types = [machine_type(element) for element in elements]
    if others:
        expect(call, f"{first} ({', '.join(others)})")
        definition = _multiply(*types, scope.flush)
    elif name.startswith("init"):
        expect(call, f"{first} ({elements[0]})")
        definition = _fill_matrix(types[0], name == "init_diag")
    else:
        start = f"{first} (" if name == "load" else f"void ({first}, "
        shapes = ("<2 x i64>, <2 x i64>, <2 x i64>", "i64, <2 x i64>, i1")
        expect(call, *(f"{start}{pointer_to(call, suffixes[1])}, {shape})" for shape in shapes))
        if name == "store":
            check_writable(scope, call, call.operands[1])
        definition = _transfer(types[0], name == "load", isinstance(call.operands[-1].type, Vector))
    sources = [value for operand in call.operands for value in scope.values(operand)[:2]]
    scope.program.emit(definition, scope.results(call)[:2], sources)
