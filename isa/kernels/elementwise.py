"""Layers whose outputs each depend on one code of each operand: a thread for each output."""

import math
from collections.abc import Callable

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import Add, Lookup, Mul, PairLookup, ScaledBinary
from bittrue.isa.builder import Word
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder
from bittrue.isa.kernels.requant import requantise
from bittrue.isa.kernels.window import ravel, unravel


def lookup(layer: Lookup) -> KernelPlan:
    return _each_output(
        "lookup", layer, lambda k, x: k.load(k.table("table", layer.table), x + 128)
    )


def pair_lookup(layer: PairLookup) -> KernelPlan:
    def compute(k: LayerBuilder, a: Word, b: Word) -> Word:
        return k.load(k.table("table", layer.table), (a + 128) * 256 + (b + 128))

    return _each_output("pair_lookup", layer, compute)


def add(layer: Add) -> KernelPlan:
    def compute(k: LayerBuilder, a: Word, b: Word) -> Word:
        terms = k.table("terms", layer.terms)
        total = k.load(terms, a + 128) + k.load(terms, b + (256 + 128))
        return _scaled(k, layer, total, (layer.terms.min(1).sum(), layer.terms.max(1).sum()))

    return _each_output("scaled_add", layer, compute)


def mul(layer: Mul) -> KernelPlan:
    first, second = layer.zero_points
    corners = [(a - first) * (b - second) for a in (-128, 127) for b in (-128, 127)]

    def compute(k: LayerBuilder, a: Word, b: Word) -> Word:
        return _scaled(k, layer, (a - first) * (b - second), (min(corners), max(corners)))

    return _each_output("scaled_mul", layer, compute)


def _scaled(k: LayerBuilder, layer: ScaledBinary, total: Word, sums: tuple[int, int]) -> Word:
    channel = k.constant(0)
    return requantise(k, total, channel, layer.requant, sums, layer.output_zero_point, layer.clamp)


def _each_output(name: str, layer: Layer, compute: Callable[..., Word]) -> KernelPlan:
    """`compute` is given the builder and one code of each operand."""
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
