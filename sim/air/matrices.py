"""The 8x8 matrices that the lanes of a simdgroup hold between them."""

from functools import cache

from bittrue.isa.air.syntax import Float, Instruction, Vector
from bittrue.sim.air.float_operations import flushed, mode_for
from bittrue.sim.air.instructions import machine_type, named_type
from bittrue.sim.air.memory import check_writable, pointer_to
from bittrue.sim.air.scope import Scope, expect, unsupported
from bittrue.sim.air.simd import active_lanes
from bittrue.sim.microcode.microops import ALL_LANES
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import (
    BOOL,
    U64,
    Type,
    Value,
    lane_id,
    load,
    read_lane,
    report,
    select,
    store,
)
from bittrue.sim.semantics import floats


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
