"""Lower a formula to a pass of the formula engine."""

import math
from collections.abc import Sequence
from functools import cache

from bittrue.errors import InputError
from bittrue.golden.ops.expression import Expression, Op
from bittrue.golden.ops.formula import Formula
from bittrue.rtlgen.descriptor import LEVELS, Unit
from bittrue.rtlgen.schedule.microcode import Microcode
from bittrue.rtlgen.schedule.nest import TILE, Loop, Nest, dense_axes, filled, merged_together
from bittrue.rtlgen.schedule.pipelining import Routine, pipelined
from bittrue.rtlgen.schedule.place import Place, Strided, Tasks, lower
from bittrue.rtlgen.schedule.task import FormulaWork, Task

_WIDEST_LOAD = 8
_MOST_INTERLEAVED = 32


@lower.register
def _formula(layer: Formula, at: Place) -> Tasks:
    indexed = {step.args[0] for step in layer.steps if step.op is Op.TAKE}
    operands = [
        (at.dense if x in indexed else at.strided)(n, x.shape, x.dtype.itemsize)
        for n, x in enumerate(layer.operands)
    ]
    yield formula_task(layer, operands, at.output)


def formula_task(layer: Formula, operands: Sequence[Strided], output: int) -> Task:
    """`operands` are in the layer's order, each with the axes of its expression's shape."""
    places = dict(zip(layer.operands, operands, strict=True))
    code = Microcode(layer, _WIDEST_LOAD)
    arrays = [x.read.array for x in code.instructions if x.read and x.read.follows_loops]
    walks = [_place(x, places).broadcast(layer.shape) for x in arrays]
    axes = list(zip(map(Loop, layer.shape), *walks, strict=True))
    kept = merged_together([axis for n, axis in enumerate(axes) if n not in layer.axes])
    reduced = merged_together([axes[n] for n in layer.axes])

    size, interleave = layer.output_dtype.itemsize, 1
    if kept and reduced and len(kept) + len(reduced) < LEVELS:
        interleave = _interleave(code, size, kept[-1][0].turns)
    if interleave > 1:
        inner = kept.pop()
        kept.append(tuple(Loop(x.turns // interleave, x.address * interleave) for x in inner))
        reduced.append(tuple(Loop(interleave, x.address) for x in inner))
    if len(order := merged_together(kept + reduced)) > LEVELS:
        raise InputError(f"its axes need more than the formula engine's {LEVELS} loops")
    counts, *loops = (filled([axis[n] for axis in order], LEVELS) for n in range(1 + len(arrays)))

    @cache
    def routine(banks: int) -> Routine:
        return pipelined(Microcode(layer, banks), size, interleave)

    widest = max(x.dtype.itemsize for x in layer.operands)
    work = FormulaWork(
        layer,
        routine=lambda split: routine(min(split.banks, widest)),
        offsets=tuple(each.offset for each in operands),
        walks=dict(zip(arrays, loops, strict=True)),
    )
    nest = Nest(tuple(counts), Loop(), None, 1, True, 1, counts[TILE].turns)
    sources = tuple(each.tensor for each in operands)
    return Task(Unit.ZERO, lambda _: nest, sources, output, formula=work)


def _place(array: Expression, operands: dict[Expression, Strided]) -> Strided:
    return operands.get(array) or Strided(0, 0, dense_axes(array.shape))


def _interleave(code: Microcode, least_slots: int, outputs: int) -> int:
    """How many of `outputs` reductions to run at once, so that none waits for its last term."""
    wanted = math.ceil(
        pipelined(code, least_slots).slots / max(len(code.instructions), least_slots)
    )
    divisors = [n for n in range(1, _MOST_INTERLEAVED + 1) if not outputs % n]
    return next((n for n in divisors if n >= wanted), divisors[-1])
