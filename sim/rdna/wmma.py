"""The matrix products: D = A B + C, where C and D are 16 by 16.

Lane n has part of row n % 16 of A, and of column n % 16 of B, C and D. Its group, n // 16, says
which part. The layouts are those of AMD's matrix instruction calculator.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from bittrue.isa.rdna import syntax
from bittrue.isa.rdna.syntax import Instruction
from bittrue.isa.targets import Feature
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import (
    BF16,
    F16,
    F32,
    I32,
    U8,
    U32,
    Type,
    Value,
    lane_id,
    read_lane,
)
from bittrue.sim.rdna import fp8
from bittrue.sim.rdna.operands import HALVES, Operands
from bittrue.sim.rdna.table import SPECIAL, WHOLE_WAVE, Flags, Parameter, Role
from bittrue.sim.semantics import floats, matrix

# RDNA 4 deals k out in runs. By an element's bits and the depth, the length of a run that goes to
# an odd group, and of one that goes to the upper half of a wave of 64.
_RUNS = {(16, 16): (4, 8), (8, 16): (8, 4), (4, 16): (8, 16), (4, 32): (16, 8)}


class Shape(NamedTuple):
    result: Type
    a: Type
    b: Type
    depth: int = 16


class _Layout(NamedTuple):
    shape: Shape
    halves: int
    replicated: bool  # whether every group has all of A and B, as on RDNA 3

    @property
    def results(self) -> int:
        """How many each lane has."""
        return 8 // self.halves

    @property
    def packed(self) -> bool:
        """Whether two results share a register."""
        return self.shape.result.bits == 16 and not self.replicated

    @property
    def factor_words(self) -> int:
        copies = 1 if self.replicated else 2 * self.halves
        return max(self.shape.depth * self.shape.a.bits // 32 // copies, 1)

    def rows(self, half: int) -> list[Value]:
        """Return the row of each of a lane's results."""
        odd = lane_id() >> 4
        if self.replicated:
            return [odd + 2 * (self.halves * n + half) for n in range(self.results)]
        return [odd * 8 + (4 * half + n) for n in range(self.results)]

    def vector(self, elements: Sequence[Sequence[Value]], half: int, index: Value) -> list[Value]:
        """Gather a row of A or a column of B from each half's elements."""
        if self.replicated:  # each group reads its own copy
            lane = lane_id() & 16 | index
            return [read_lane(each, lane) for each in elements[half]]
        odd_run, upper_run = _RUNS[self.shape.a.bits, self.shape.depth]
        each_holds = 1 if self.shape.a.floating else 32 // self.shape.a.bits
        firsts = range(0, self.shape.depth, each_holds)
        owners = [(k // upper_run % self.halves, k // odd_run % 2) for k in firsts]
        lanes = index, index | 16
        return [
            read_lane(elements[upper][owners[:k].count((upper, odd))], lanes[odd])
            for k, (upper, odd) in enumerate(owners)
        ]


def _elements(words: Sequence[Value], type: Type, neg_lo: int, neg_hi: int) -> list[Value]:
    """Unpack floats to F32. Integers stay packed in their words."""
    if not type.floating:
        return list(words)
    return [
        floats.convert(-each if (neg_lo, neg_hi)[n % 2] else each, F32)
        for word in words
        for n, each in enumerate(floats.unpack(word, type))
    ]


@cache
def _product(layout: _Layout, neg_lo: Flags, neg_hi: Flags, clamp: bool) -> Definition:
    """Its sources are the lower half's A, B and C, and then any upper half's."""
    shape, count = layout.shape, layout.factor_words
    result, factors = shape.result, (shape.a, shape.b)
    sums = (U32,) * (layout.results // 2) if layout.packed else (result,) * layout.results
    types = (U32,) * 2 * count + sums
    # On integers, `neg_lo` says that they are signed.
    left, right = (Type(type.bits, bool(neg_lo[n])) for n, type in enumerate(factors))
    integers = matrix.Types(result, left, right, result)

    def function(*sources: Value) -> list[Value]:
        halves = [sources[at : at + len(types)] for at in range(0, len(sources), len(types))]
        a, b = (
            [_elements(each[n * count :][:count], type, neg_lo[n], neg_hi[n]) for each in halves]
            for n, type in enumerate(factors)
        )
        results = []
        for half, own in enumerate(halves):
            column = b[half] if layout.replicated else layout.vector(b, half, lane_id() & 15)
            totals = own[2 * count :]
            if layout.packed:
                totals = tuple(each for word in totals for each in floats.unpack(word, result))
            for row, total in zip(layout.rows(half), totals, strict=True):
                line = layout.vector(a, half, row)
                if result.floating:
                    total = abs(total) if neg_hi[2] else total
                    total = -total if neg_lo[2] else total
                    total = total if result == F32 else floats.convert(total, F32)
                    total = matrix.dot(line, column, total)
                else:
                    total = matrix.dot_packed(line, column, total, integers, saturating=clamp)
                results.append(total if total.type == result else floats.convert(total, result))
        if layout.packed:
            return [floats.pack(results[n : n + 2]) for n in range(0, len(results), 2)]
        return results

    return Definition(function, types * layout.halves, sums * layout.halves)


def _in_both_halves(word: Value) -> Value:
    return (word & 0xFFFF) * 0x10001


def _wmma(shape: Shape, operands: Operands, instruction: Instruction) -> None:
    layout = _Layout(shape, 1 + operands.wave64, operands.target.has(Feature.REPLICATED_WMMA))
    halved, count = shape.result.bits == 16 and not layout.packed, layout.results >> layout.packed
    accepted = ["neg_lo", "neg_hi" if shape.result.floating else "clamp"]
    d, a, b, c = operands.expect(instruction, 4, accepted + ["op_sel"] * halved)
    neg_lo, neg_hi, op_sel = (
        operands.flags(instruction, name) for name in ("neg_lo", "neg_hi", "op_sel")
    )

    def accumulators(operand: syntax.Operand) -> list[Operand]:
        words = operands.words(operand, Role.VECTOR, count)
        return [word.seen_as(HALVES["lh"[op_sel[2]]]) for word in words] if halved else words

    dst, src = [], []
    for _ in operands.halves():
        dst += accumulators(d)
        for factor in (a, b):
            src += operands.words(factor, Role.VECTOR, layout.factor_words)
        if isinstance(c, int | float):
            value = operands.source(c, Parameter(shape.result, Role.ANY))
            src += [value.map(_in_both_halves) if layout.packed else value] * count
        else:
            src += accumulators(c)
    definition = _product(layout, neg_lo, neg_hi, "clamp" in instruction.modifiers)
    operands.program.emit(definition, dst, src)  # in every lane, whatever exec holds


SHAPES = {
    "f32_16x16x16_f16": Shape(F32, F16, F16),
    "f32_16x16x16_bf16": Shape(F32, BF16, BF16),
    "f16_16x16x16_f16": Shape(F16, F16, F16),
    "bf16_16x16x16_bf16": Shape(BF16, BF16, BF16),
    "i32_16x16x16_iu8": Shape(I32, U8, U8),
    "i32_16x16x16_iu4": Shape(I32, Type(4), Type(4)),
    "i32_16x16x32_iu4": Shape(I32, Type(4), Type(4), depth=32),
    **{
        f"f32_16x16x16_{left}_{right}": Shape(F32, a, b)
        for left, a in fp8.FORMATS.items()
        for right, b in fp8.FORMATS.items()
    },
}
for name, shape in SHAPES.items():
    SPECIAL[f"v_wmma_{name}"] = partial(_wmma, shape)
    WHOLE_WAVE.add(f"v_wmma_{name}")
