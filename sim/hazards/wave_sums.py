"""Finds the stores of a float sum over a wave, which all of its lanes may make.

Each lane of a butterfly ends with the same sum, unless the compiler has fused a multiplication into
the first round. Then half of them round it differently, and either value is as good.
"""

from bittrue.sim.microcode.microops import Flag, MicroOp, Op, column, has_result
from bittrue.sim.microcode.program import Image

_ADDS = (Op.FLOAT_ADD, Op.FLOAT_FMA, Op.DOUBLE_ADD, Op.DOUBLE_FMA)
_SHUFFLED, _SUMMED = 1, 2


def mark_wave_sums(image: Image) -> None:
    kinds: dict[int, int] = {}  # of each row's value, in listing order
    for index, op in enumerate(map(MicroOp._make, image.code.tolist())):
        if op.op == Op.STORE and kinds.get(op.c) == _SUMMED:
            image.code[index, column("flags")] |= Flag.WAVE_SUM
        elif has_result(op.op):
            kind = max(kinds.get(row, 0) for row in (op.a, op.b, op.c)) * (op.op != Op.LOAD)
            if op.op == Op.READ_LANE:
                kind = max(kind, _SHUFFLED)
            kinds[op.dst] = _SUMMED if kind and op.op in _ADDS else kind
