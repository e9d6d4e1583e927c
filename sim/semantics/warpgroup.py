"""Matrix products by a warpgroup: four waves, each with 16 rows, and factors in shared memory.

A product is computed when it is issued. Its loads stay unordered until its group is waited for.
"""

from collections.abc import Sequence
from functools import cache
from operator import and_
from typing import NamedTuple

from bittrue.sim.microcode.functions import join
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
from bittrue.sim.semantics.floats import unpack
from bittrue.sim.semantics.matrix import Types
from bittrue.sim.semantics.spaces import SHARED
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


class _Factor(NamedTuple):
    """A matrix descriptor, decoded once for all the tiles that a product loads through it."""

    base: Value  # the address that the swizzle pattern counts from
    start: Value  # from there, where this lane's word of the first tile is before swizzling
    span: Value
    span_bits: Value
    half_step: Value  # bytes to the second half of the depth
    group_step: Value  # to the next 8 rows or, if transposed, from a span's end to the next

    @staticmethod
    def of(descriptor: Value, transposed: bool) -> "_Factor":
        start, leading, stride = (descriptor.field(at, 14) * 16 for at in (0, 16, 32))
        lane, mode, base = lane_id().to(U64), descriptor >> 62, descriptor.field(49, 3) * 128
        plain = mode == 0
        span_bits = select(plain, 4, 8 - mode)
        span = 1 << span_bits
        half_step = select(plain, leading, stride if transposed else 16)
        group_step = select(plain, stride, leading) - span if transposed else stride
        start += (lane >> 2) * span + (lane & 3) * 4 - base
        return _Factor(base + SHARED, start, span, span_bits, half_step, group_step)

    def tiles(self, first: Value, transposed: bool) -> list[Value]:
        """Load both halves of the 32 bytes of 8 rows of A or columns of B, as `mma` holds them."""
        if transposed:
            low = self.start + first * 2 + (first * 2 >> self.span_bits) * self.group_step
        else:
            low = self.start + (first >> 3) * self.group_step
        offsets = [swizzled(each, self.span) for each in (low, low + self.half_step)]
        words = [flagged_load(self.base, U32, IN_ASYNC_PROXY, offset=each) for each in offsets]
        return [matrix.transpose(word) for word in words] if transposed else words


# What the start of a product leaves for its columns: A, with a tile in each row, and B's `_Factor`.
_A_TILES = 2
_HELD = (U64,) * (_A_TILES + len(_Factor._fields))


def _warpgroup(wave: Value) -> Value:
    return wave >> WAVES.bit_length() - 1


def _signs(type: Type) -> int:
    bits = 32 if type == TF32 else type.bits
    return sum(1 << top for top in range(bits - 1, 32, bits))


@cache
def _begin(product: Product, in_registers: bool) -> Definition:
    def begin(wave: Value, group: Value, fenced: Value, b: Value, *a: Value) -> list[Value]:
        meet(constant(ALL_LANES, U32))
        report(~fenced, "starts a warpgroup's product with no wgmma.fence before it")
        order_lanes()
        asynchronous.start(group_name(Queue.PRODUCTS, _warpgroup(wave), group))
        words = list(a)
        if not in_registers:
            factor, first = _Factor.of(a[0], product.transposed_a), (wave & WAVES - 1).to(U64) * 16
            top, bottom = (factor.tiles(first + n, product.transposed_a) for n in (0, 8))
            words = [top[0], bottom[0], top[1], bottom[1]]
        signs = _signs(product.types.a) * product.negated
        tiles = (join(*(word ^ signs for word in words[n::_A_TILES])) for n in range(_A_TILES))
        return [*tiles, *_Factor.of(b, product.transposed_b)]

    a_types = (U32,) * A_REGISTERS if in_registers else (U64,)
    return Definition(begin, (U32, U32, BOOL, U64, *a_types), _HELD)


@cache
def _eight_columns(product: Product) -> Definition:
    def multiply(first: Value, adds: Value, *words: Value) -> list[Value]:
        tiles, factor = words[:_A_TILES], _Factor(*words[_A_TILES : len(_HELD)])
        a = [
            word
            for half in zip(*(unpack(each, U32) for each in tiles), strict=True)
            for word in half
        ]
        b = factor.tiles(first, product.transposed_b)
        pairs = map(join, words[len(_HELD) :: 2], words[len(_HELD) + 1 :: 2])
        c = [word for pair in pairs for word in unpack(select(adds, pair, 0), U32)]
        if product.types.a == BOOL:
            return matrix.count_bits(a, b, c, and_)
        return matrix.mma(a, b, c, product.types, saturating=product.saturating)

    sums = (U32,) * product.registers
    return Definition(multiply, (U64, BOOL, *_HELD, *sums), sums)


def _meet_warpgroup(wave: Value) -> None:
    barrier(_warpgroup(wave) + BARRIERS, WAVES * LANES, flags=Flag.ALIGNED | Flag.UNORDERED)


def _wait(wave: Value, done: Value, closed: Value, newest: Value) -> Value:
    meet(constant(ALL_LANES, U32))
    return asynchronous.finish_groups(Queue.PRODUCTS, _warpgroup(wave), done, closed, newest)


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
        held = [program.state(f"word {n} of a product's factors") for n in range(len(_HELD))]
        sources = [WAVE_ID, self.closed, self._fenced, b, *a]
        program.emit(_begin(product, len(a) > 1), held, sources, guard)
        for at in range(0, len(d), count):
            sources = [program.constant(at // count * 8), adds, *held, *c[at : at + count]]
            program.emit(_eight_columns(product), d[at : at + count], sources, guard)

    def commit(self, guard: Operand | None) -> None:
        """The waves meet, without ordering anything, so that any one's wait covers all four."""
        self._program.emit(_MEET, (), [WAVE_ID], guard)
        self._program.emit(asynchronous.COMMIT, [self.closed], [self.closed], guard)

    def wait(self, newest: int, guard: Operand | None) -> None:
        sources = [WAVE_ID, self.done, self.closed, self._program.constant(newest)]
        self._program.emit(_WAIT, [self.done], sources, guard)
