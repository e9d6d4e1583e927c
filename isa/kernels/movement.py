"""Layers that move values."""

import math
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from bittrue.golden.ops.movement import Concat, Constant, Pad, Reshape, View
from bittrue.isa.kernels.integers import ELEMENTS, Integers
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder, plain
from bittrue.isa.kernels.window import ravel, unravel
from bittrue.isa.wide import WideVariable


@plain.register
def _constant(layer: Constant) -> KernelPlan:
    k = LayerBuilder("fill", threads=layer.codes.size)
    y = Integers.output(k, layer)
    with k.each_thread() as index:
        y.store(index, Integers.table(k, "codes", layer.codes).load(index))
    return k.plan()


@plain.register
def _reshape(layer: Reshape) -> KernelPlan:
    return _copy("reshape", [(math.prod(layer.input_shape) * layer.input_dtype.itemsize, 1)], 0)


@plain.register
def _view(layer: View) -> KernelPlan:
    """Copy a strided view. An element's bytes are one more axis, and contiguous axes merge."""
    item = layer.input_dtype.itemsize
    axes = [(item, 1)]
    for size, stride in zip(layer.output_shape[::-1], layer.strides[::-1], strict=True):
        inner_size, inner_stride = axes[0]
        if stride * item == inner_size * inner_stride:
            axes[0] = size * inner_size, inner_stride
        elif size > 1:
            axes.insert(0, (size, stride * item))
    return _copy("view", axes, layer.offset * item)


def _copy(name: str, axes: Sequence[tuple[int, int]], offset: int) -> KernelPlan:
    """Build a copy. Each axis is a size and a stride in bytes, and the last is contiguous.

    A thread moves as many bytes, up to four, as are always aligned.
    """
    *outer, (run, _) = axes
    unit = math.gcd(4, run, offset, *(stride for _, stride in outer))
    shape = [*(size for size, _ in outer), run // unit]
    k = LayerBuilder(name, threads=math.prod(shape))
    x, y = k.array("x", ELEMENTS[unit]), k.array("y", ELEMENTS[unit], writable=True)
    with k.each_thread() as index:
        *coordinates, source = unravel(index, shape)
        for coordinate, (_, stride) in zip(coordinates, outer, strict=True):
            source += coordinate * (stride // unit)
        k.store(y, index, k.load(x, source + offset // unit))
    return k.plan()


@plain.register
def _pad(layer: Pad) -> KernelPlan:
    k = LayerBuilder("pad", threads=math.prod(layer.output_shape))
    (x,), y = Integers.operands(k, layer), Integers.output(k, layer)
    with k.each_thread() as index:
        coordinates, value = unravel(index, layer.output_shape), WideVariable(k, "y", layer.fill)
        with ExitStack() as inside:
            for axis, (before, after) in enumerate(layer.sizes):
                if before or after:
                    coordinates[axis] -= before
                    inside.enter_context(k.when(coordinates[axis].below(layer.input_shape[axis])))
            value.set(x.load(ravel(coordinates, layer.input_shape)))
        y.store(index, value.get())
    return k.plan()


@plain.register
def _concat(layer: Concat) -> KernelPlan:
    """Build a concatenation, in which thread n moves element n of every operand that has one."""
    sizes = [math.prod(shape) for shape in layer.input_shapes]
    rows, pitch = (
        math.prod(layer.output_shape[: layer.axis]),
        math.prod(layer.output_shape[layer.axis :]),
    )
    k = LayerBuilder("concat", threads=max(sizes))
    operands, y = Integers.operands(k, layer), Integers.output(k, layer)
    if present := [table for table in layer.tables if table is not None]:
        tables = Integers.table(k, "tables", np.stack(present))
    start, zero_entry = 0, 128  # of the operand in an output row, and of its table
    with k.each_thread() as index:
        for x, size, table in zip(operands, sizes, layer.tables, strict=True):
            with k.when(index < size if size < max(sizes) else True):
                value = x.load(index)
                if table is not None:
                    value = tables.load(value.low + zero_entry)
                    zero_entry += len(table)
                row, column = unravel(index, (rows, size // rows))
                y.store(row * pitch + column + start, value)
            start += size // rows
    return k.plan()
