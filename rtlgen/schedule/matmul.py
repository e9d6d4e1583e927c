"""Lower the product of two activations to the MAC array.

One pass lays the second operand out as weights are, in bt_matrix. The next is a linear layer.
"""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.quant import validate
from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.schedule.nest import Loop, Nest, ceil_div, merged_together, strided_nest
from bittrue.rtlgen.schedule.place import Place, Tasks, lower
from bittrue.rtlgen.schedule.task import Task, output_stage, summed
from bittrue.rtlgen.split import Split


@lower.register
def _matmul(layer: MatMul, at: Place) -> Tasks:
    a, b = at.rows(0, layer.input_shape), at.strided(1, layer.other_shapes[0])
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
        yield replace(summed(layout, 1, (b.tensor,), at.output), matrix="writes")
        yield Task(
            Unit.MAC,
            partial(_product, layer, a_matrices, rows, a_first),
            (a.tensor,),
            at.output,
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
