"""The 16x16x16 matrix products of gfx1100.

Lane n holds row n % 16 of A and column n % 16 of B. Its register r of C and D is the element in
that column and in row 2r + n // 16.
"""

from functools import cache, partial

from bittrue.isa.rdna import syntax
from bittrue.isa.rdna.syntax import Instruction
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
from bittrue.sim.rdna.operands import HALVES, Operands
from bittrue.sim.rdna.table import SPECIAL, Flags, Parameter, Role
from bittrue.sim.semantics import floats, matrix

_SIZE, _RESULTS = 16, 8


def _elements(words: tuple[Value, ...], type: Type, neg_lo: int, neg_hi: int) -> list[Value]:
    """On integers, `neg_lo` says that they are signed."""
    if not type.floating:
        signed = Type(type.bits, bool(neg_lo))
        return [each.to(I32) for word in words for each in floats.unpack(word, signed)]
    return [
        floats.convert(-each if negate else each, F32)
        for word in words
        for each, negate in zip(floats.unpack(word, type), (neg_lo, neg_hi), strict=True)
    ]


@cache
def _product(result: Type, factor: Type, neg_lo: Flags, neg_hi: Flags, clamp: bool) -> Definition:
    count = _SIZE * factor.bits // 32

    def function(*sources: Value) -> list[Value]:
        rows = _elements(sources[:count], factor, neg_lo[0], neg_hi[0])
        column = _elements(sources[count : 2 * count], factor, neg_lo[1], neg_hi[1])
        first_row, results = (lane_id() >> 4) * (_SIZE + 1), []  # each half reads its own copy
        for index, total in enumerate(sources[2 * count :]):
            lane = first_row + 2 * index
            if result.floating:
                total = abs(total) if neg_hi[2] else total
                total = -total if neg_lo[2] else total
                total = total if result == F32 else floats.convert(total, F32)
            row = [read_lane(each, lane) for each in rows]
            total = matrix.dot(row, column, total, saturating=clamp)
            results.append(total if total.type == result else floats.convert(total, result))
        return results

    return Definition(function, (U32,) * 2 * count + (result,) * _RESULTS, (result,) * _RESULTS)


def _wmma(result: Type, factor: Type, operands: Operands, instruction: Instruction) -> None:
    accepted = ["neg_lo", "neg_hi" if result.floating else "clamp"]
    narrow = result.bits == 16
    d, a, b, c = operands.expect(instruction, 4, accepted + (["op_sel"] if narrow else []))
    neg_lo, neg_hi, op_sel = (
        operands.flags(instruction, name) for name in ("neg_lo", "neg_hi", "op_sel")
    )
    count, half = _SIZE * factor.bits // 32, HALVES["lh"[op_sel[2]]]

    def accumulators(operand: syntax.Operand) -> list[Operand]:
        words = operands.words(operand, Role.VECTOR, _RESULTS)
        return [word.seen_as(half) for word in words] if narrow else words

    src = [*operands.words(a, Role.VECTOR, count), *operands.words(b, Role.VECTOR, count)]
    if isinstance(c, int | float):
        src += [operands.source(c, Parameter(result, Role.ANY))] * _RESULTS
    else:
        src += accumulators(c)
    definition = _product(result, factor, neg_lo, neg_hi, "clamp" in instruction.modifiers)
    operands.program.emit(definition, accumulators(d), src)  # in every lane, whatever exec holds


for name, real in (("f16", F16), ("bf16", BF16)):
    SPECIAL[f"v_wmma_f32_16x16x16_{name}"] = partial(_wmma, F32, real)
    SPECIAL[f"v_wmma_{name}_16x16x16_{name}"] = partial(_wmma, real, real)
SPECIAL["v_wmma_i32_16x16x16_iu8"] = partial(_wmma, I32, U8)
SPECIAL["v_wmma_i32_16x16x16_iu4"] = partial(_wmma, I32, Type(4))
