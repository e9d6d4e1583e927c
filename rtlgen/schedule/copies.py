"""Lower the layers that only move data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.expression import operand, select, term
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.movement import Concat, Constant, Pad
from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.schedule.formulas import formula_task
from bittrue.rtlgen.schedule.nest import (
    KEPT_AXES,
    Loop,
    Nest,
    ceil_div,
    dense_axes,
    merged,
    strided_nest,
)
from bittrue.rtlgen.schedule.place import Place, Strided, Tasks, lower
from bittrue.rtlgen.schedule.task import Task, looked_up, strided, summed
from bittrue.rtlgen.split import Split


def copy(axes: Sequence[Loop], source: int, output: int, **nest: Any) -> Task:
    """Reads along `axes`, outermost first. A copy is a sum of one term."""
    return summed(strided(Unit.MAC, axes, **nest), 1, (source,), output)


def copy_view(view: Strided, itemsize: int, output: int) -> Task:
    axes = merged([*view.axes, Loop(itemsize, 1)])
    first = Loop(address=view.offset)
    if len(axes) <= KEPT_AXES and axes and not axes[-1].address:
        return summed(partial(_repeating, axes, first), 1, (view.tensor,), output)
    if len(axes) <= KEPT_AXES:
        return copy(axes, view.tensor, output, first=first)
    dtype = f"int{8 * itemsize}"
    layer = Formula(operand(0, [axis.turns for axis in view.axes], dtype), dtype)
    return formula_task(layer, [view], output)


def _repeating(axes: Sequence[Loop], first: Loop, split: Split) -> Nest:
    """The innermost axis repeats one byte, which every output lane can take at once."""
    tiles = Loop(ceil_div(axes[-1].turns, split.out_lanes))
    nest = strided_nest([*axes[:-1], tiles], 1, first=first)
    return replace(nest, lanewise=False, lanes=split.out_lanes, group_outputs=axes[-1].turns)


def run_of(size: int) -> list[Loop]:
    return [Loop(size, 1)]


def zeros(size: int, output: int) -> Task:
    return Task(Unit.ZERO, strided(Unit.ZERO, run_of(size)), (), output)


def constant(values: NDArray[Any], output: int) -> Task:
    """The bytes are the biases of a sum of no terms."""
    data = np.frombuffer(values.tobytes(), np.int8).astype(np.int64)
    if np.ptp(data):
        return replace(zeros(data.size, output), varies="by channel", bias=data)
    return replace(zeros(data.size, output), bias=data[:1])


@lower.register
def _constant(layer: Constant, at: Place) -> Tasks:
    yield constant(layer.codes, at.output)


@lower.register
def _pad(layer: Pad, at: Place) -> Tasks:
    """The datapath follows two coordinates, so each pass pads at most two axes."""
    fill, *others = np.array([layer.fill], layer.output_dtype).view(np.int8).tolist()
    if set(others) - {fill}:  # the datapath pads with one byte
        yield from lower(_padded_by_index(layer), at)
        return
    shape, source = [*layer.input_shape, layer.input_dtype.itemsize], at.inputs[0]
    padded = [n for n, sides in enumerate(layer.sizes) if any(sides)] or [0]
    while padded:
        axes, first, limits = dense_axes(shape), Loop(), [1, 1]
        for slot, (coordinate, n) in enumerate(zip(("row", "column"), padded, strict=False)):
            before, after = layer.sizes[n]
            limits[slot], shape[n] = shape[n], before + shape[n] + after
            axes[n] = axes[n]._replace(turns=shape[n], **{coordinate: 1})
            address = first.address - before * axes[n].address
            first = first._replace(address=address, **{coordinate: -before})
        padded = padded[2:]
        output = at.temporary(math.prod(shape)) if padded else at.output
        task = copy(merged(axes), source, output, first=first, image=tuple(limits))
        yield replace(task, fill=fill, zero_point=fill)
        source = output


def _padded_by_index(layer: Pad) -> Formula:
    index, inside = term(0), term(1)
    positions = np.ix_(*map(np.arange, layer.output_shape))
    for axis, (before, _), at in zip(
        dense_axes(layer.input_shape), layer.sizes, positions, strict=True
    ):
        nearest = np.clip(at - before, 0, axis.turns - 1)
        index, inside = (
            index + nearest * axis.address,
            inside * (nearest == at - before).astype(int),
        )
    taken = operand(0, layer.input_shape, layer.input_dtype).take(index)
    return Formula(select(inside, taken, layer.fill), layer.output_dtype)


@lower.register
def _concat(layer: Concat, at: Place) -> Tasks:
    size = layer.output_dtype.itemsize
    offset, pitch = 0, size * math.prod(layer.output_shape[layer.axis :])
    for n, (shape, table) in enumerate(zip(layer.input_shapes, layer.tables, strict=True)):
        run = size * math.prod(shape[layer.axis :])
        flat = (math.prod(shape[: layer.axis]), run // size)
        source = at.strided(n, flat, size)
        if size > 1 and source.axes[1].address != size:
            source = at.dense(n, flat, size)
        axes = [source.axes[0], Loop(run, source.axes[1].address // size)]
        first = Loop(address=source.offset)
        if table is None:
            task = copy(axes, source.tensor, at.output, first=first)
        else:
            task = looked_up(axes, table, source.tensor, at.output, first=first)
        yield replace(task, offset=offset, skip=pitch - run)
        offset += run
