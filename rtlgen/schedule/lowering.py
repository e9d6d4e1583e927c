"""Lower the layers that one unit of the datapath computes, and register all the others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bittrue.golden.analysis import equivalence
from bittrue.golden.ops.elementwise import CODES, Add, Binary, Lookup, Mul, PairLookup
from bittrue.golden.ops.movement import Pad
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, Pool, ScaledPool
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.golden.quant import validate
from bittrue.rtlgen.descriptor import LEVELS, Unit
from bittrue.rtlgen.schedule import matmul, softmax  # noqa: F401 - each registers its layers
from bittrue.rtlgen.schedule.copies import copy_view, run_of
from bittrue.rtlgen.schedule.nest import (
    KEPT_AXES,
    PIXEL,
    Loop,
    Nest,
    ceil_div,
    conv_nest,
    dense_axes,
    filled,
    merged,
    strided_nest,
    window_nest,
)
from bittrue.rtlgen.schedule.place import Place, Strided, Tasks
from bittrue.rtlgen.schedule.place import lower as lower
from bittrue.rtlgen.schedule.task import UNSCALED, Task, looked_up, output_stage, strided, summed
from bittrue.rtlgen.split import Split

_WORTH_A_PASS = 1000  # cycles saved


@lower.register
def _weighted(layer: Conv2d | Linear, at: Place) -> Tasks:
    conv = layer.as_conv()
    nest: Callable[[Split], Nest] = partial(conv_nest, conv)
    if isinstance(layer, Linear) and (rows := _viewed_rows(layer, at)):
        source, nest = rows.tensor, partial(_over_rows, conv, rows)
    else:
        (source,) = at.inputs
    yield Task(
        Unit.MAC,
        nest,
        (source,),
        at.output,
        fill=conv.input_zero_point,
        weights=conv.weights.reshape(len(conv.weights), -1) - conv.weight_zero_point[:, None],
        weight_zeros=conv.weight_zero_point,
        varies="by channel",
        bias=conv.bias,
        **output_stage(conv),
    )


def _viewed_rows(layer: Linear, at: Place) -> Strided | None:
    """The first byte of each row of a view, if the loops around a pixel can reach them."""
    if at.operands[0] not in at.views:
        return None
    found = at.rows(0, layer.input_shape)
    axes = merged(found.axes[:-1])
    return found._replace(axes=axes) if len(axes) <= LEVELS - PIXEL else None


def _over_rows(conv: Conv2d, rows: Strided, split: Split) -> Nest:
    nest = conv_nest(conv, split)
    loops = (*nest.loops[:PIXEL], *filled(rows.axes, LEVELS - PIXEL))
    return replace(nest, loops=loops, first=Loop(address=rows.offset), slides=False)


@lower.register
def _raw_sums(layer: RawSums, at: Place) -> Tasks:
    (task,) = lower(layer.layer, at)
    yield replace(task, is_raw=True, requant=UNSCALED, zero_point=0, clamp=validate.INT8)


@lower.register
def _max_pool(layer: MaxPool, at: Place) -> Tasks:
    lowest = validate.INT8[0]
    yield Task(Unit.MAX, _pooled(layer), at.inputs, at.output, fill=lowest, clamp=layer.clamp)


@lower.register
def _average_pool(layer: AveragePool | ScaledPool, at: Place) -> Tasks:
    counts = np.arange(layer.taps, layer.counts.min() - 1, -1)
    task = summed(_pooled(layer), layer.taps, at.inputs, at.output)
    task = replace(task, varies="by padding" if counts.size > 1 else "never")
    if isinstance(layer, ScaledPool):
        stage: dict[str, Any] = output_stage(layer) | {"requant": layer.requant[counts - 1]}
        yield replace(task, fill=layer.input_zero_point, **stage)
    else:
        yield replace(task, requant=equivalence.division(counts), clamp=layer.clamp)


@lower.register
def _mean(layer: Mean, at: Place) -> Tasks:
    axes = dense_axes(layer.input_shape)
    kept = merged([axis for n, axis in enumerate(axes) if n not in layer.axes])
    reduced = merged([axes[n] for n in layer.axes])
    plain = strided(Unit.MAC, kept, reduced=reduced)

    def nest(split: Split) -> Nest:
        """Terms that lie side by side can share a step, through the adder tree."""
        lanes, run = split.in_lanes, reduced[-1] if reduced else Loop()
        if run.address != 1 or run.turns % lanes:
            return plain(split)
        steps = strided_nest(kept, 1, [*reduced[:-1], Loop(run.turns // lanes, lanes)])
        return replace(steps, tail=lanes, lanewise=False)

    task = replace(summed(nest, layer.count, at.inputs, at.output), bias=np.array([layer.bias]))
    yield replace(task, fill=layer.input_zero_point, **output_stage(layer))


@lower.register
def _arg_max(layer: ArgMax, at: Place) -> Tasks:
    axes = dense_axes(layer.input_shape)
    searched, size = axes.pop(layer.axis), layer.output_dtype.itemsize
    outputs, used = math.prod(layer.output_shape), ceil_div(searched.turns.bit_length(), 8)
    # Each byte of an index takes a search, so those that are always 0 may be cheaper as padding.
    pads = outputs * ((size - used) * searched.turns - size) > _WORTH_A_PASS
    output = at.temporary(outputs * used) if pads else at.output
    nest = strided(Unit.ARG_MAX, [*merged(axes), Loop(used if pads else size)], reduced=[searched])
    yield Task(Unit.ARG_MAX, nest, at.inputs, output)
    if pads:
        widened = Pad((outputs, used), [(0, 0), (0, size - used)], 0)
        yield from lower(widened, replace(at, operands=(output,)))


@lower.register
def _lookup(layer: Lookup, at: Place) -> Tasks:
    yield _unary(layer.table, at, 0, layer.input_shape)


def _unary(table: Any, at: Place, n: int, shape: Sequence[int]) -> Task:
    source = at.views.get(at.operands[n])
    if not source or len(source.axes) > KEPT_AXES:
        source = at.dense(n, [math.prod(shape)])
    first = Loop(address=source.offset)
    return looked_up(source.axes, table, source.tensor, at.output, first=first)


def _with_scalar(layer: Binary, at: Place, fixed: int) -> Task:
    """With one operand constant, the other needs only a table of 256 entries."""
    free, code = 1 - fixed, int(at.scalars[at.operands[fixed]].codes.item())
    if isinstance(layer, PairLookup):
        return _unary(layer.table.take(code + 128, fixed), at, free, layer.output_shape)
    if isinstance(layer, Mul):
        table = (CODES - layer.zero_points[free]) * (code - layer.zero_points[fixed])
    else:
        assert isinstance(layer, Add)
        table = layer.terms[free].astype(np.int64) + layer.terms[fixed][code + 128]
    return replace(_unary(table, at, free, layer.output_shape), **output_stage(layer))


@lower.register
def _binary(layer: Binary, at: Place) -> Tasks:
    if scalars := [n for n, tensor in enumerate(at.operands) if tensor in at.scalars]:
        yield _with_scalar(layer, at, scalars[-1])
        return
    size, sources = math.prod(layer.output_shape), list(at.inputs)
    for n, shape in enumerate(layer.input_shapes):
        if math.prod(shape) < size:  # both operands are read with one address, so spread it out
            sources[n] = at.temporary(size)
            spread = at.dense(n, shape).broadcast(layer.output_shape)
            yield copy_view(Strided(at.inputs[n], 0, merged(spread)), 1, sources[n])

    def task(unit: Unit, **rest: Any) -> Task:
        nest = strided(unit, run_of(size), reduced=[Loop(2)])
        return Task(unit, nest, tuple(sources), at.output, **rest)

    match equivalence.cheapest_binary(layer):
        case Add() as add:
            yield task(Unit.TABLE, table=add.terms.astype(np.int64), **output_stage(add))
        case Mul(zero_points=(first, second)) as mul:
            yield task(Unit.PRODUCT, fill=first, second_zero=second, **output_stage(mul))
        case PairLookup(table=table):
            yield task(Unit.PAIR, table=table.astype(np.int64))


def _pooled(layer: Pool) -> Callable[[Split], Nest]:
    return lambda split: window_nest(layer.input_shape, layer.window, split.channel_lanes)
