"""Elementwise layers: a thread for each output, which depends on one value of each operand."""

import math
from collections.abc import Callable

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import Add, Lookup, Mul, PairLookup
from bittrue.isa.builder import Word
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder, plain
from bittrue.isa.kernels.requant import requantise_layer
from bittrue.isa.kernels.window import ravel, unravel


@plain.register
def _lookup(layer: Lookup) -> KernelPlan:
    return _each_output(
        "lookup", layer, lambda k, x: k.load(k.table("table", layer.table), x + 128)
    )


@plain.register
def _pair_lookup(layer: PairLookup) -> KernelPlan:
    def compute(k: LayerBuilder, a: Word, b: Word) -> Word:
        return k.load(k.table("table", layer.table), (a + 128) * 256 + (b + 128))

    return _each_output("pair_lookup", layer, compute)


@plain.register
def _add(layer: Add) -> KernelPlan:
    def compute(k: LayerBuilder, a: Word, b: Word) -> Word:
        terms = k.table("terms", layer.terms)
        total = k.load(terms, a + 128) + k.load(terms, b + (256 + 128))
        return requantise_layer(k, layer, total)

    return _each_output("scaled_add", layer, compute)


@plain.register
def _mul(layer: Mul) -> KernelPlan:
    first, second = layer.zero_points

    def compute(k: LayerBuilder, a: Word, b: Word) -> Word:
        return requantise_layer(k, layer, (a - first) * (b - second))

    return _each_output("scaled_mul", layer, compute)


def _each_output(name: str, layer: Layer, compute: Callable[..., Word]) -> KernelPlan:
    """Build a kernel in which `compute` is given the builder and one value of each operand."""
    k = LayerBuilder(name, threads=math.prod(layer.output_shape))
    operands = k.operands(len(layer.input_shapes))
    y = k.array("y", Element.INT8, writable=True)
    with k.each_thread() as index:
        coordinates = unravel(index, layer.output_shape)
        codes = [
            k.load(x, index if shape == layer.output_shape else ravel(coordinates, shape))
            for x, shape in zip(operands, layer.input_shapes, strict=True)
        ]
        k.store(y, index, compute(k, *codes))
    return k.plan()
