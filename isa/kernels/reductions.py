"""Pools, means and arg max: a thread for each output, which walks its own inputs once."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from bittrue.golden.analysis.equivalence import division
from bittrue.golden.ops.base import INT8_ENDS
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, Pool, ScaledPool
from bittrue.isa.builder import Word
from bittrue.isa.ir import Array, Element
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder, plain
from bittrue.isa.kernels.requant import cheapest, requantise, requantise_layer
from bittrue.isa.kernels.window import each_tap, ravel, unravel


@plain.register
def _max_pool(layer: MaxPool) -> KernelPlan:
    k, x, y = _start(layer)
    with k.each_thread() as index:
        largest = k.variable("largest", layer.clamp[0])
        with _each_in_window(k, layer, x, index) as code:
            largest.set(largest.max(code))
        k.store(y, index, largest.min(layer.clamp[1]))
    return k.plan()


@plain.register
def _average_pool(layer: AveragePool | ScaledPool) -> KernelPlan:
    """Build an average pool. Outputs whose windows have the same number of taps share a scale."""
    counts, scale_at = np.unique(layer.counts.ravel(), return_inverse=True)
    if isinstance(layer, ScaledPool):
        requant = layer.requant[counts - 1]
        zero_in, zero_out = layer.input_zero_point, layer.output_zero_point
    else:
        requant, zero_in, zero_out = division(counts), 0, 0
    requant = cheapest(requant, np.outer(INT8_ENDS - zero_in, counts), zero_out, layer.clamp)
    k, x, y = _start(layer)
    with k.each_thread() as index:
        total = k.variable("sum", 0)
        with _each_in_window(k, layer, x, index) as code:
            total.set(total + (code - zero_in))
        position = index // layer.output_shape[-1] % len(scale_at)
        scale = k.per_channel("scale_at", scale_at, position)
        k.store(y, index, requantise(k, total, scale, requant, zero_out, layer.clamp))
    return k.plan()


@plain.register
def _mean(layer: Mean) -> KernelPlan:
    k, x, y = _start(layer)
    with k.each_thread() as index:
        start = layer.bias - layer.input_zero_point * layer.count
        total = k.variable("sum", start)
        with _each_along(k, layer, layer.axes, x, index) as (code, _):
            total.set(total + code)
        k.store(y, index, requantise_layer(k, layer, total))
    return k.plan()


@plain.register
def _arg_max(layer: ArgMax) -> KernelPlan:
    k, x, y = _start(layer, Element.INT32)
    with k.each_thread() as index:
        largest, first = k.variable("largest", -128), k.variable("first", 0)
        with _each_along(k, layer, [layer.axis], x, index) as (code, coordinates):
            first.set((code > largest).select(coordinates[layer.axis], first))
            largest.set(largest.max(code))
        if layer.output_dtype == np.int64:
            k.store(y, index * 2, first)
            k.store(y, index * 2 + 1, k.constant(0))
        else:
            k.store(y, index, first)
    return k.plan()


def _start(
    layer: Pool | Mean | ArgMax, output: Element = Element.INT8
) -> tuple[LayerBuilder, Array, Array]:
    k = LayerBuilder(type(layer).kind, threads=math.prod(layer.output_shape))
    return k, k.array("x", Element.INT8), k.array("y", output, writable=True)


@contextmanager
def _each_in_window(k: LayerBuilder, layer: Pool, x: Array, index: Word) -> Iterator[Word]:
    image, row, column, channel = unravel(index, layer.output_shape)
    with each_tap(k, layer.window, image, row, column) as (_, pixel):
        yield k.load(x, pixel * layer.input_shape[-1] + channel)


@contextmanager
def _each_along(
    k: LayerBuilder, layer: Mean | ArgMax, axes: Sequence[int], x: Array, index: Word
) -> Iterator[tuple[Word, list[Word]]]:
    """Run the body for each value that one output reduces. Yield the value and its coordinates."""
    coordinates = unravel(index, layer.output_shape)
    with ExitStack() as loops:
        for axis in axes:
            if layer.input_shape[axis] > 1:
                coordinates[axis] = loops.enter_context(k.loop(layer.input_shape[axis]))
        yield k.load(x, ravel(coordinates, layer.input_shape)), coordinates
