"""Layers that move codes."""

import math
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from bittrue.golden.ops.movement import Concat, Constant, Pad, Reshape, Transpose
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder
from bittrue.isa.kernels.window import ravel, unravel


def constant(layer: Constant) -> KernelPlan:
    k = LayerBuilder("fill", threads=layer.codes.size)
    y = k.array("y", Element.INT8, writable=True)
    with k.each_thread() as index:
        k.store(y, index, k.load(k.table("codes", layer.codes), index))
    return k.plan()


def reshape(layer: Reshape) -> KernelPlan:
    return _permute("reshape", [math.prod(layer.input_shape) * layer.input_dtype.itemsize], [0], 1)


def transpose(layer: Transpose) -> KernelPlan:
    return _permute("transpose", layer.input_shape, layer.axes, layer.input_dtype.itemsize)


def _permute(name: str, shape: Sequence[int], axes: Sequence[int], item_bytes: int) -> KernelPlan:
    """The words or bytes of an element are one more axis, which stays last."""
    element = Element.INT8 if item_bytes % 4 else Element.INT32
    shape, axes = [*shape, item_bytes // element.size], [*axes, len(axes)]
    k = LayerBuilder(name, threads=math.prod(shape))
    x, y = k.array("x", element), k.array("y", element, writable=True)
    with k.each_thread() as index:
        coordinates = unravel(index, [shape[axis] for axis in axes])
        source = ravel([coordinates[position] for position in np.argsort(axes)], shape)
        k.store(y, index, k.load(x, source))
    return k.plan()


def pad(layer: Pad) -> KernelPlan:
    k = LayerBuilder("pad", threads=math.prod(layer.output_shape))
    x, y = k.array("x", Element.INT8), k.array("y", Element.INT8, writable=True)
    with k.each_thread() as index:
        coordinates, code = unravel(index, layer.output_shape), k.variable("code", layer.fill)
        with ExitStack() as inside:
            for axis, (before, after) in enumerate(layer.sizes):
                if before or after:
                    coordinates[axis] -= before
                    inside.enter_context(k.when(coordinates[axis].below(layer.input_shape[axis])))
            code.set(k.load(x, ravel(coordinates, layer.input_shape)))
        k.store(y, index, code)
    return k.plan()


def concat(layer: Concat) -> KernelPlan:
    """Thread n moves element n of every operand that has one."""
    sizes = [math.prod(shape) for shape in layer.input_shapes]
    rows, pitch = (
        math.prod(layer.output_shape[: layer.axis]),
        math.prod(layer.output_shape[layer.axis :]),
    )
    k = LayerBuilder("concat", threads=max(sizes))
    operands, y = k.operands(len(sizes)), k.array("y", Element.INT8, writable=True)
    if present := [table for table in layer.tables if table is not None]:
        tables = k.table("tables", np.stack(present))
    start, zero_entry = 0, 128  # of the operand in an output row, and of its table
    with k.each_thread() as index:
        for x, size, table in zip(operands, sizes, layer.tables, strict=True):
            with k.when(index < size if size < max(sizes) else True):
                code = k.load(x, index)
                if table is not None:
                    code = k.load(tables, code + zero_entry)
                    zero_entry += len(table)
                row, column = unravel(index, (rows, size // rows))
                k.store(y, row * pitch + column + start, code)
            start += size // rows
    return k.plan()
