"""Lower the product of two activations to the MAC array.

One pass lays the second operand out as weights are, in bt_matrix. The next is a linear layer.
"""

import itertools
import math
from dataclasses import replace
from functools import partial

import numpy as np

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import View
from bittrue.golden.quant import validate
from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.schedule.copies import copy_view
from bittrue.rtlgen.schedule.nest import (
    Loop,
    Nest,
    ceil_div,
    dense_axes,
    merged,
    merged_together,
    strided_nest,
)
from bittrue.rtlgen.schedule.place import Place, Strided, Tasks, lower
from bittrue.rtlgen.schedule.task import Task, output_stage, summed
from bittrue.rtlgen.split import Split


@lower.register
def _matmul(layer: MatMul, at: Place) -> Tasks:
    a, b = at.rows(0, layer.input_shape), at.strided(1, layer.other_shapes[0])
    return _passes(layer, a, b, at.output)


def transposes(view: Layer, layer: MatMul) -> bool:
    """Whether `view` swaps the rows and columns of the product, as Keras does to its scores."""
    *batch, rows, columns = dense_axes(layer.output_shape)
    if not isinstance(view, View) or view.offset:
        return False
    axes = list(map(Loop, view.output_shape, view.strides))
    return merged(axes) == merged([*batch, columns, rows])


def lower_transposed(layer: MatMul, at: Place) -> Tasks:
    """The transpose of a product is that of the operands' transposes, in the other order."""
    b = at.strided(1, layer.other_shapes[0])
    if not layer.transposed:
        b = b._replace(axes=[*b.axes[:-2], b.axes[-1], b.axes[-2]])
    shape = [axis.turns for axis in b.axes]
    if b.axes[-1].address != 1 and layer.terms > 1:
        yield copy_view(b._replace(axes=merged(b.axes)), 1, rows := at.temporary(math.prod(shape)))
        b = Strided(rows, 0, dense_axes(shape))
    stage = layer.requant, layer.output_zero_point, layer.clamp
    swapped = MatMul([shape, layer.input_shape], layer.zero_points[::-1], *stage, transposed=True)
    yield from _passes(swapped, b, at.strided(0, layer.input_shape), at.output)


def _passes(layer: MatMul, a: Strided, b: Strided, output: int) -> Tasks:
    *a_batch, rows, _ = a.broadcast((*layer.batch, *layer.input_shape[-2:]))
    *b_batch, terms, columns = b.broadcast((*layer.batch, *layer.other_shapes[0][-2:]))
    if layer.transposed:
        terms, columns = columns, terms
    # A pair of passes takes one batch axis. Any others that do not merge with it are unrolled.
    batch = merged_together(list(zip(a_batch, b_batch, strict=True)))
    *outer, (a_matrices, b_matrices) = batch or [(Loop(), Loop())]
    first_zero, second_zero = layer.zero_points
    extremes = np.array(validate.INT8)[:, None].repeat(layer.terms, axis=1) - second_zero
    size = a_matrices.turns * layer.rows * layer.columns
    for n, index in enumerate(itertools.product(*(range(x.turns) for x, _ in outer))):
        a_first, b_first = (
            Loop(
                address=start + sum(i * x[side].address for i, x in zip(index, outer, strict=True))
            )
            for side, start in enumerate((a.offset, b.offset))
        )
        layout = partial(_layout, b_matrices, columns, terms, b_first)
        yield replace(summed(layout, 1, (b.tensor,), output), matrix="writes")
        yield Task(
            Unit.MAC,
            partial(_product, layer, a_matrices, rows, a_first),
            (a.tensor,),
            output,
            offset=n * size,
            fill=first_zero,
            weights=extremes,
            weight_zeros=np.array([second_zero]),
            matrix="reads",
            **output_stage(layer),
        )


def _layout(matrices: Loop, columns: Loop, terms: Loop, first: Loop, split: Split) -> Nest:
    """Bytes in the order [matrix][tile][step][output lane][input lane], padded with zeros."""
    outs, ins = split.out_lanes, split.in_lanes
    axes = [
        matrices,
        Loop(ceil_div(columns.turns, outs), columns.address * outs, row=outs),
        Loop(ceil_div(terms.turns, ins), terms.address * ins, column=ins),
        Loop(outs, columns.address, row=1),
        Loop(ins, terms.address, column=1),
    ]
    is_padded = columns.turns % outs or terms.turns % ins
    image = (columns.turns, terms.turns) if is_padded else None
    return strided_nest(axes, 1, first=first, image=image)


def _product(layer: MatMul, matrices: Loop, rows: Loop, first: Loop, split: Split) -> Nest:
    steps = Loop(ceil_div(layer.terms, split.in_lanes), split.in_lanes)
    tiles = Loop(ceil_div(layer.columns, split.out_lanes))
    return Nest(
        loops=(steps, Loop(), Loop(), tiles, Loop(), rows, matrices, Loop()),
        first=first,
        image=None,
        tail=(layer.terms - 1) % split.in_lanes + 1,
        lanewise=False,
        lanes=split.out_lanes,
        group_outputs=layer.columns,
    )
