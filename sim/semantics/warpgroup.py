"""Matrix products by a warpgroup: four waves, each with 16 rows, and factors in shared memory.

A product is computed when it is issued. Its loads stay unordered until its group is waited for.
"""

from collections.abc import Sequence
from functools import cache
from operator import and_
from typing import NamedTuple

from bittrue.sim.microcode.layout import BARRIERS, Queue
from bittrue.sim.microcode.microops import ALL_LANES, LANES, Flag
from bittrue.sim.microcode.operands import WAVE_ID, Operand
from bittrue.sim.microcode.program import Definition, Program, move
from bittrue.sim.microcode.values import (
    BOOL,
    F16,
    TF32,
    U32,
    U64,
    Type,
    Value,
    constant,
    lane_id,
    meet,
    report,
    select,
)
from bittrue.sim.semantics import asynchronous, matrix
from bittrue.sim.semantics.asynchronous import IN_ASYNC_PROXY, flagged_load, group_name
from bittrue.sim.semantics.matrix import Types
from bittrue.sim.semantics.spaces import shared
from bittrue.sim.semantics.sync import barrier, order_lanes
from bittrue.sim.semantics.tensor_boxes import swizzled

WAVES = 4
A_REGISTERS = 4


class Product(NamedTuple):
    types: Types
    transposed_a: bool = False
    transposed_b: bool = False
    negated: bool = False
    saturating: bool = False

    @property
    def registers(self) -> int:
        """How many the accumulator has for each 8 columns."""
        return 2 if self.types.d == F16 else 4


def _tile(descriptor: Value, first: Value, half: int, transposed: bool) -> Value:
    """Load 8 rows of A or columns of B, and one half of their 32 bytes, as `mma` holds them."""
    start, leading, stride = (descriptor.field(at, 14) * 16 for at in (0, 16, 32))
    lane, mode = lane_id().to(U64), descriptor >> 62
    plain = mode == 0
    span = select(plain, 16, constant(256, U64) >> mode)
    if transposed:
        along = first * 2
        across = along // span * select(plain, stride, leading) + along % span
        offset = across + select(plain, leading, stride) * half
    else:
        offset = (first >> 3) * stride + select(plain, leading, 16) * half
    address = start + offset + (lane >> 2) * span + (lane & 3) * 4
    word = flagged_load(
        shared(swizzled(address, span, descriptor.field(49, 3))), U32, IN_ASYNC_PROXY
    )
    return matrix.transpose(word) if transposed else word


def _signs(type: Type) -> int:
    bits = 32 if type == TF32 else type.bits
    return sum(1 << top for top in range(bits - 1, 32, bits))


@cache
def _begin(product: Product, in_registers: bool) -> Definition:
    def begin(wave: Value, group: Value, fenced: Value, *a: Value) -> list[Value]:
        meet(constant(ALL_LANES, U32))
        report(~fenced, "starts a warpgroup's product with no wgmma.fence before it")
        order_lanes()
        asynchronous.start(group_name(Queue.PRODUCTS, wave // WAVES, group))
        rows = [(wave % WAVES * 16 + top).to(U64) for top in (0, 8)]
        halves = () if in_registers else (0, 1)
        words = [_tile(a[0], row, half, product.transposed_a) for half in halves for row in rows]
        return [word ^ _signs(product.types.a) * product.negated for word in words or a]

    a_types = (U32,) * A_REGISTERS if in_registers else (U64,)
    return Definition(begin, (U32, U32, BOOL, *a_types), (U32,) * A_REGISTERS)


@cache
def _eight_columns(product: Product) -> Definition:
    def multiply(descriptor: Value, first: Value, adds: Value, *words: Value) -> list[Value]:
        a, c = words[:A_REGISTERS], [select(adds, word, 0) for word in words[A_REGISTERS:]]
        b = [_tile(descriptor, first, half, product.transposed_b) for half in (0, 1)]
        if product.types.a == BOOL:
            return matrix.count_bits(a, b, c, and_)
        return matrix.mma(a, b, c, product.types, saturating=product.saturating)

    sums = (U32,) * product.registers
    return Definition(multiply, (U64, U64, BOOL, *(U32,) * A_REGISTERS, *sums), sums)


def _meet_warpgroup(wave: Value) -> None:
    barrier(wave // WAVES + BARRIERS, WAVES * LANES, flags=Flag.ALIGNED | Flag.UNORDERED)


def _wait(wave: Value, done: Value, closed: Value, newest: Value) -> Value:
    meet(constant(ALL_LANES, U32))
    return asynchronous.finish_groups(Queue.PRODUCTS, wave // WAVES, done, closed, newest)


_MEET, _WAIT = Definition(_meet_warpgroup, (U32,)), Definition(_wait, (U32,) * 4, (U32,))


class Warpgroup:
    """Emits a program's products, and counts their groups: those `closed`, and those `done`."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.closed, self.done = program.state("product groups"), program.state(Queue.PRODUCTS)
        self._fenced = program.state("has fenced")

    def fence(self, guard: Operand | None) -> None:
        self._program.emit(move(BOOL), [self._fenced], [self._program.constant(1)], guard)

    def multiply(
        self,
        product: Product,
        d: Sequence[Operand],
        factors: tuple[Sequence[Operand], Operand],
        c: Sequence[Operand],
        adds: Operand,
        guard: Operand | None,
    ) -> None:
        """A is four registers or one descriptor, and B a descriptor. C counts only if `adds`."""
        program, (a, b), count = self._program, factors, product.registers
        held = [program.state(f"word {n} of a product's A") for n in range(A_REGISTERS)]
        sources = [WAVE_ID, self.closed, self._fenced, *a]
        program.emit(_begin(product, len(a) > 1), held, sources, guard)
        for at in range(0, len(d), count):
            sources = [b, program.constant(at // count * 8), adds, *held, *c[at : at + count]]
            program.emit(_eight_columns(product), d[at : at + count], sources, guard)

    def commit(self, guard: Operand | None) -> None:
        """The waves meet, without ordering anything, so that any one's wait covers all four."""
        self._program.emit(_MEET, (), [WAVE_ID], guard)
        self._program.emit(asynchronous.COMMIT, [self.closed], [self.closed], guard)

    def wait(self, newest: int, guard: Operand | None) -> None:
        sources = [WAVE_ID, self.done, self.closed, self._program.constant(newest)]
        self._program.emit(_WAIT, [self.done], sources, guard)
