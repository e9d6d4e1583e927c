"""A simdgroup's asynchronous copies, and the events that wait for them.

The active lanes share out the elements. Each stays pending until the wait for its copy's event,
which is that copy's number within the simdgroup, from 1.
"""

import math
from functools import cache, partial

from bittrue.isa.air.syntax import Instruction, Space
from bittrue.sim.air.memory import check_writable, pointer_to, repeat
from bittrue.sim.air.scope import Scope, expect, known, unsupported
from bittrue.sim.air.simd import active_lanes, first_active
from bittrue.sim.microcode.functions import clamp, popcount
from bittrue.sim.microcode.operands import UNIFORM, Operand
from bittrue.sim.microcode.program import Definition, move
from bittrue.sim.microcode.values import (
    BOOL,
    I64,
    U32,
    U64,
    Type,
    Value,
    constant,
    lane_id,
    load,
    report,
    select,
)
from bittrue.sim.semantics.sync import copy_load, copy_store, wait_copies

MAX_ELEMENT = 256  # bytes
# Address, pitch, step, columns and rows of the destination, then of the source; x, y; the mode.
_OPERANDS = (*[U64] * 12, U32)


def _start(count: Value, *operands: Value, outward: bool) -> tuple[Value, ...]:
    """The event, this lane's first element, and the number of elements."""
    for value in operands:
        report(value != first_active(value), "gives a copy other operands than its first lane")
    *_, columns, rows = operands[:5]
    *_, source_columns, source_rows, x, y, mode = operands
    report(mode > 1, "gives a copy a clamp mode other than 0 and 1")
    report((columns | rows) >> 31 != 0, "copies a tile with a side of 2^31 or more")
    if outward:
        beyond = ((x | y) != 0) | (columns > source_columns) | (rows > source_rows)
        report(beyond, "copies to device memory with an offset or a fill, which is not supported")
    rank = popcount(active_lanes() & (1 << lane_id()) - 1)
    return count + 1, rank.to(U64), columns * rows


def _locate(index: Value, size: Value, *operands: Value) -> tuple[Value, ...]:
    """One element's two addresses, whether it is read or filled, and this lane's next element."""
    to, pitch, step, columns, _ = operands[:5]
    source, source_pitch, source_step, *tile, dx, dy, mode = operands[5:]
    x, y = index % columns, index // columns
    u, v = (
        select(mode == 1, clamp(at.to(I64), constant(0, I64), (side - 1).to(I64)).to(U64), at)
        for at, side in zip((x + dx, y + dy), tile, strict=True)
    )
    inside = (u < tile[0]) & (v < tile[1])
    return (
        to + (y * pitch + x * step) * size,
        source + (v * source_pitch + u * source_step) * size,
        inside,
        ~inside,
        index + popcount(active_lanes()).to(U64),
    )


_START = {
    outward: Definition(partial(_start, outward=outward), src=(U64, *_OPERANDS), dst=(U64,) * 3)
    for outward in (False, True)
}
_LOCATE = Definition(_locate, src=(U64, U64, *_OPERANDS), dst=(U64, U64, BOOL, BOOL, U64))


@cache
def _element(size: int, alignment: int, reads: bool) -> Definition:
    type = Type(8 * math.gcd(size, 8))

    def copy(to: Value, source: Value, event: Value) -> None:
        for at in range(0, size, type.size):
            align = math.gcd(at, alignment)
            value = copy_load(source, type, at, align, event) if reads else constant(0, type)
            copy_store(to, value, at, align, group=event)

    return Definition(copy, src=(U64, U64, U32))


def copy(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    pointers = [pointer_to(call, suffix) for suffix in suffixes]
    if sorted(pointer.space for pointer in pointers) != [Space.DEVICE, Space.THREADGROUP]:
        raise unsupported(call)
    program, (to, source) = scope.program, pointers
    operands = scope.sources(call.operands[2:])
    if stem.endswith("1d"):
        expect(call, f"ptr (i64, i64, {to}, {source}, i64)")
        zero, one = program.constant(0), program.constant(1)
        row = [zero, one, operands[2], one]
        operands = [operands[0], *row, operands[1], *row, zero, zero, zero]
    else:
        tile = "i64, i64, <2 x i64>"
        expect(call, f"ptr (i64, i64, {to}, {tile}, {source}, {tile}, <2 x i64>, i32)")
    check_writable(scope, call, call.operands[2])
    size, alignment = known(call, 0, "the element size"), known(call, 1, "the alignment")
    if not 0 < size <= MAX_ELEMENT or alignment.bit_count() != 1 or size % alignment:
        raise call.error(f"unsupported elements of {size} bytes, aligned to {alignment}")
    events, first, total = map(program.state, ("events", "first", "total"))
    begin = _START[to.space == Space.DEVICE]
    program.emit(begin, [events.seen_as(UNIFORM), first, total], [events, *operands])
    *places, inside, outside = map(program.state, ("to", "from", "inside", "outside"))

    def body(index: Operand) -> None:
        sources = [index, program.constant(size), *operands]
        program.emit(_LOCATE, [*places, inside, outside, index], sources)
        program.emit(_element(size, alignment, True), [], [*places, events], inside)
        program.emit(_element(size, alignment, False), [], [*places, events], outside)

    repeat(program, first, total, body)
    program.emit(move(U64), scope.results(call), [events])


def _wait(index: Value, array: Value, count: Value) -> Value:
    event = load(array, U64, index * 8)
    report(event > count, "waits for an event that no copy of its simdgroup returned")
    wait_copies(event.to(U32), event.to(U32))
    return index + 1


_WAIT = Definition(_wait, src=(U64,) * 3, dst=(U64,))


def wait(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    expect(call, "void (i32, ptr)")
    program, (given, array) = scope.program, scope.sources(call.operands)
    count, events = program.state("length"), program.state("events")
    program.emit(move(U32), [count], [given])
    repeat(
        program,
        program.constant(0),
        count,
        lambda index: program.emit(_WAIT, [index], [index, array, events]),
    )
