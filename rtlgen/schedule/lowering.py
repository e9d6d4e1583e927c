"""Each layer as passes of the datapath."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, singledispatch
from typing import Any

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.analysis import equivalence
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import Add, Binary, Lookup, Mul, PairLookup, ScaledBinary
from bittrue.golden.ops.movement import Concat, Constant, Pad, Transpose
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, Pool, ScaledPool
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant import validate
from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.schedule.nest import Loop, Nest, conv_nest, merged, strided_nest, window_nest
from bittrue.rtlgen.schedule.task import Task, unit_lanes
from bittrue.rtlgen.split import Split

Tasks = Iterator[Task]


@dataclass(frozen=True)
class Place:
    """Where a layer sits in its graph."""

    inputs: tuple[int, ...]
    output: int
    temporary: Callable[[int], int]  # gives a new tensor of so many bytes


@singledispatch
def lower(layer: Layer, at: Place) -> Tasks:
    raise InputError("the RTL has no unit for it")


def copy(axes: Sequence[Loop], source: int, output: int, **nest: Any) -> Task:
    """Reads along `axes`, outermost first. A copy is a sum of one term."""
    return _sum(_strided(Unit.MAC, axes, **nest), 1, (source,), output)


def run_of(size: int) -> list[Loop]:
    return [Loop(size, 1)]


def zeros(size: int, output: int) -> Task:
    return Task(Unit.ZERO, _strided(Unit.ZERO, run_of(size)), (), output)


@lower.register
def _weighted(layer: Conv2d | Linear, at: Place) -> Tasks:
    conv = layer.as_conv()
    yield Task(
        Unit.MAC,
        partial(conv_nest, conv),
        at.inputs,
        at.output,
        fill=conv.input_zero_point,
        weights=conv.weights.reshape(len(conv.weights), -1) - conv.weight_zero_point[:, None],
        weight_zeros=conv.weight_zero_point,
        varies="by channel",
        bias=conv.bias,
        **_output_stage(conv),
    )


@lower.register
def _max_pool(layer: MaxPool, at: Place) -> Tasks:
    lowest = validate.INT8[0]
    yield Task(Unit.MAX, _pooled(layer), at.inputs, at.output, fill=lowest, clamp=layer.clamp)


@lower.register
def _average_pool(layer: AveragePool | ScaledPool, at: Place) -> Tasks:
    counts = np.arange(layer.taps, layer.counts.min() - 1, -1)
    task = replace(_sum(_pooled(layer), layer.taps, at.inputs, at.output), varies="by padding")
    if isinstance(layer, ScaledPool):
        stage: dict[str, Any] = _output_stage(layer) | {"requant": layer.requant[counts - 1]}
        yield replace(task, fill=layer.input_zero_point, **stage)
    else:
        yield replace(task, requant=equivalence.division(counts), clamp=layer.clamp)


@lower.register
def _mean(layer: Mean, at: Place) -> Tasks:
    axes = _axes(layer.input_shape)
    kept = merged([axis for n, axis in enumerate(axes) if n not in layer.axes])
    nest = _strided(Unit.MAC, kept, reduced=merged([axes[n] for n in layer.axes]))
    task = replace(_sum(nest, layer.count, at.inputs, at.output), bias=np.array([layer.bias]))
    yield replace(task, fill=layer.input_zero_point, **_output_stage(layer))


@lower.register
def _arg_max(layer: ArgMax, at: Place) -> Tasks:
    axes = _axes(layer.input_shape)
    searched, index_bytes = axes.pop(layer.axis), Loop(layer.output_dtype.itemsize)
    nest = _strided(Unit.ARG_MAX, [*merged(axes), index_bytes], reduced=[searched])
    yield Task(Unit.ARG_MAX, nest, at.inputs, at.output)


@lower.register
def _lookup(layer: Lookup, at: Place) -> Tasks:
    yield _looked_up(run_of(math.prod(layer.input_shape)), layer.table, at.inputs[0], at.output)


@lower.register
def _binary(layer: Binary, at: Place) -> Tasks:
    size, sources = math.prod(layer.output_shape), list(at.inputs)
    for n, shape in enumerate(layer.input_shapes):
        if math.prod(shape) < size:  # both operands are read with one address, so spread it out
            sources[n] = at.temporary(size)
            yield copy(merged(_broadcast(shape, layer.output_shape)), at.inputs[n], sources[n])

    def task(unit: Unit, **rest: Any) -> Task:
        nest = _strided(unit, run_of(size), reduced=[Loop(2)])
        return Task(unit, nest, tuple(sources), at.output, **rest)

    match equivalence.cheapest_binary(layer):
        case Add() as add:
            yield task(Unit.TABLE, table=add.terms.astype(np.int64), **_output_stage(add))
        case Mul(zero_points=(first, second)) as mul:
            yield task(Unit.PRODUCT, fill=first, second_zero=second, **_output_stage(mul))
        case PairLookup(table=table):
            yield task(Unit.PAIR, table=table.astype(np.int64))


@lower.register
def _constant(layer: Constant, at: Place) -> Tasks:
    codes = layer.codes.ravel().astype(np.int64)
    yield replace(zeros(codes.size, at.output), varies="by channel", bias=codes)


@lower.register
def _transpose(layer: Transpose, at: Place) -> Tasks:
    axes = _axes((*layer.input_shape, layer.input_dtype.itemsize))
    yield copy(merged([axes[n] for n in (*layer.axes, -1)]), at.inputs[0], at.output)


@lower.register
def _pad(layer: Pad, at: Place) -> Tasks:
    """The datapath follows two coordinates, so each pass pads at most two axes."""
    shape, source = list(layer.input_shape), at.inputs[0]
    padded = [n for n, sides in enumerate(layer.sizes) if any(sides)] or [0]
    while padded:
        axes, first, limits = _axes(shape), Loop(), [1, 1]
        for slot, (coordinate, n) in enumerate(zip(("row", "column"), padded, strict=False)):
            before, after = layer.sizes[n]
            limits[slot], shape[n] = shape[n], before + shape[n] + after
            axes[n] = axes[n]._replace(turns=shape[n], **{coordinate: 1})
            address = first.address - before * axes[n].address
            first = first._replace(address=address, **{coordinate: -before})
        padded = padded[2:]
        output = at.temporary(math.prod(shape)) if padded else at.output
        task = copy(merged(axes), source, output, first=first, image=tuple(limits))
        yield replace(task, fill=layer.fill, zero_point=layer.fill)
        source = output


@lower.register
def _concat(layer: Concat, at: Place) -> Tasks:
    offset, pitch = 0, math.prod(layer.output_shape[layer.axis :])
    for source, shape, table in zip(at.inputs, layer.input_shapes, layer.tables, strict=True):
        run = math.prod(shape[layer.axis :])
        axes = [Loop(math.prod(shape[: layer.axis]), run), *run_of(run)]
        if table is None:
            task = copy(axes, source, at.output)
        else:
            task = _looked_up(axes, table, source, at.output)
        yield replace(task, offset=offset, skip=pitch - run)
        offset += run


def _sum(nest: Callable[[Split], Nest], terms: int, sources: tuple[int, ...], output: int) -> Task:
    return Task(Unit.MAC, nest, sources, output, weights=np.ones((1, terms), np.int64))


def _looked_up(axes: Sequence[Loop], table: Any, source: int, output: int) -> Task:
    entries = table.astype(np.int64)[None]
    return Task(Unit.TABLE, _strided(Unit.TABLE, axes), (source,), output, table=entries)


def _output_stage(layer: Conv2d | ScaledBinary | ScaledPool | Mean) -> dict[str, Any]:
    return {"requant": layer.requant, "zero_point": layer.output_zero_point, "clamp": layer.clamp}


def _strided(unit: Unit, axes: Sequence[Loop], **rest: Any) -> Callable[[Split], Nest]:
    strided_nest(axes, 1, **rest)  # refuses too many axes now, while the layer can be named
    return lambda split: strided_nest(axes, unit_lanes(unit, split), **rest)


def _pooled(layer: Pool) -> Callable[[Split], Nest]:
    return lambda split: window_nest(layer.input_shape, layer.window, split.channel_lanes)


def _axes(shape: Sequence[int]) -> list[Loop]:
    return [Loop(size, math.prod(shape[n + 1 :])) for n, size in enumerate(shape)]


def _broadcast(shape: Sequence[int], output: Sequence[int]) -> list[Loop]:
    axes = _axes((1,) * (len(output) - len(shape)) + tuple(shape))
    return [
        axis if axis.turns == size else Loop(size) for axis, size in zip(axes, output, strict=True)
    ]
