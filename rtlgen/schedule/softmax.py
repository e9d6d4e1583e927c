"""Lower a softmax: the fixed-point form to one pass of bt_softmax, the float forms to formulas."""

import math
from dataclasses import replace

import numpy as np

from bittrue.golden.ops.expression import Expression, constant, minimum, operand, previous
from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.formula import Formula, largest
from bittrue.golden.ops.softmax import RECIPROCAL_START, Softmax
from bittrue.golden.quant.rounding import Requant
from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.schedule import soft_floats
from bittrue.rtlgen.schedule.formulas import formula_task
from bittrue.rtlgen.schedule.nest import ROW, Loop, Nest, dense_axes, strided_nest
from bittrue.rtlgen.schedule.place import Place, Strided, Tasks, lower
from bittrue.rtlgen.schedule.task import Task
from bittrue.rtlgen.split import Split

SWEEPS = 3


@lower.register
def _softmax(layer: Softmax, at: Place) -> Tasks:
    rows, length = _rows(layer)

    def nest(split: Split) -> Nest:
        sweep = strided_nest([Loop(length, 1)], split.requantisers)
        return replace(sweep, loops=(*sweep.loops[:ROW], Loop(SWEEPS), Loop(rows, length)))

    # The table unit's index is (x - (largest + 128)) + 128, modulo 256.
    table = layer.table[-np.arange(256) % 256].astype(np.int64)
    first_factor = Requant(-RECIPROCAL_START[1] // 2, 0)  # as bt_reciprocal takes it
    yield Task(
        Unit.TABLE,
        nest,
        at.inputs,
        at.output,
        table=table[None],
        requant=first_factor,
        zero_point=-128,
        is_softmax=True,
    )


@lower.register
def _float_softmax(layer: FloatSoftmax | ReciprocalSoftmax, at: Place) -> Tasks:
    shape = _rows(layer)
    places = {0: at.strided(0, shape)}
    tasks = []

    def run(formula: Formula, output: int) -> None:
        tasks.append(formula_task(formula, [places[n] for n in formula.tensors], output))

    def by_row(formula: Formula) -> Expression:
        """Run `formula`, and return its result as an operand for the later ones."""
        n, size = len(places), formula.output_dtype.itemsize
        places[n] = Strided(at.new_tensor(formula), 0, dense_axes(formula.output_shape, size))
        run(formula, places[n].tensor)
        return operand(n, formula.output_shape, formula.output_dtype)

    x = operand(0, shape)
    distance = (by_row(largest(x, [1])) - x) & 255
    power = constant(layer.table.view(np.int32)).take(distance)
    total = by_row(Formula(soft_floats.add(previous(np.int32), power), np.int32, axes=[1]))
    if isinstance(layer, FloatSoftmax):
        inverse = by_row(Formula(soft_floats.rough_inverse(total), np.int32))
        steps = soft_floats.exact_share(power, layer.steps, total, inverse)
    else:
        inverse = by_row(Formula(soft_floats.scaled_inverse(total, layer.output_scale), np.int64))
        steps = soft_floats.rounded_share(power, inverse, layer.adds_half)
    run(Formula(minimum(steps + layer.output_zero_point, 127), np.int8), at.output)
    yield from tasks


def _rows(layer: Softmax | FloatSoftmax | ReciprocalSoftmax) -> tuple[int, int]:
    return math.prod(layer.input_shape[:-1]), layer.input_shape[-1]
