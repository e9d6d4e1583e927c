"""The layers that run on tensor cores."""

import math
from collections.abc import Iterator

import numpy as np

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.floats import HalfLinear
from bittrue.golden.ops.window import Window
from bittrue.isa.builder import Float, Value, Word
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan
from bittrue.isa.kernels.quads import folded_bias
from bittrue.isa.kernels.tensor_product import ProductBuilder, Sums, tiles
from bittrue.isa.kernels.tensor_tiles import DEPTH, Product, Tile
from bittrue.isa.kernels.wave_product import ReplicatedWaveSums, WaveSums
from bittrue.isa.kernels.weighted import HasWeights, Weighted
from bittrue.isa.targets import Feature, GpuTarget

# Rows, columns and depth. Narrower or shallower products leave half the smallest tile empty.
_SMALLEST = 16, 17, 33
_SUMS = {  # the first that an architecture has
    Feature.INT8_MMA: Sums,
    Feature.REPLICATED_WMMA: ReplicatedWaveSums,
    Feature.WMMA: WaveSums,
}
_HALVES = {"float16": ("f16", Element.FLOAT16), "bfloat16": ("bf16", Element.BFLOAT16)}


def plans(layer: Layer, target: GpuTarget) -> Iterator[KernelPlan]:
    if not any(map(target.has, _SUMS)) or not isinstance(layer, HasWeights):
        return
    weighted = Weighted(layer)
    conv = weighted.conv
    if conv.groups > 1 or conv.weight_bits < 8:
        return
    images, _, _, channels = conv.input_shape
    weights = conv.weights.reshape(len(conv.weights), -1)
    product = Product(conv.window, images, channels, weights, conv.input_zero_point)
    if np.less((product.rows, product.columns, product.depth), _SMALLEST).any():
        return
    for tile in tiles(product):
        yield _int8(weighted, product, tile, target)


def half_plans(layer: Layer, target: GpuTarget) -> Iterator[KernelPlan]:
    if not target.has(Feature.HALF_MMA) or not isinstance(layer, HalfLinear):
        return
    kind, element = _HALVES[layer.input_dtype.name]
    weights = layer.weights.view(np.int8)
    rows = Window.over((1, math.prod(layer.input_shape[:-1])), 1, 1, 1, "valid")
    product = Product(rows, 1, weights.shape[1], weights)
    tile = tiles(product)[0]
    k = ProductBuilder(f"linear_{kind}", product, tile)
    x = k.array("x", Element.INT8)  # the tiles are moved as bytes
    y = k.array("y", element, writable=True)
    sums = Sums(k, x, product, tile, kind)
    (bias,) = k.load_floats(k.table("bias", layer.bias), sums.channel)

    def store(index: Word, total: Word, _: Word) -> None:
        (rounded,) = k.intrinsic(f"round.{kind}", [element.type], [Float(k, total.operand) + bias])
        k.store(y, index, Value(k, rounded))

    sums.finish(store)
    yield k.plan()


def _int8(weighted: Weighted, product: Product, tile: Tile, target: GpuTarget) -> KernelPlan:
    """Build the int8 kernel. Zero points are handled as in quads.py, over whole steps."""
    k, conv = ProductBuilder(weighted.name, product, tile), weighted.conv
    x, y = weighted.buffers(k)
    w_zero_points = conv.weight_zero_point.astype(np.int64)
    asynchronous, row_sums = target.has(Feature.ASYNC_COPY), bool(w_zero_points.any())
    multiply = next(each for feature, each in _SUMS.items() if target.has(feature))
    sums = multiply(k, x, product, tile, "s8", asynchronous=asynchronous, row_sums=row_sums)
    bias = folded_bias(conv, spare_terms=-product.depth % DEPTH)
    offset = k.per_channel("offset", bias, sums.channel)
    w_zero_point = k.per_channel("w_zero_point", w_zero_points, sums.channel)

    def store(index: Word, total: Word, row_sum: Word) -> None:
        k.store(y, index, weighted.output(k, total + offset - row_sum * w_zero_point, sums.channel))

    weighted.output(k, offset, sums.channel)  # only its loads are kept, ahead of the loops
    sums.finish(store)
    return k.plan()
