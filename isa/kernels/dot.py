"""Convolution by dot products, straight from global memory or through a block's shared memory."""

from collections.abc import Iterator

from bittrue.golden.ops.base import Layer
from bittrue.isa.builder import BLOCK_SIZE
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan
from bittrue.isa.kernels.quads import QUAD
from bittrue.isa.kernels.register_tile import Tile, TileBuilder, pixel_count
from bittrue.isa.kernels.weighted import HasWeights, Weighted
from bittrue.isa.targets import GpuTarget

DIRECT_TILES = (Tile(2, 4, 4), Tile(1, 4, 2), Tile(1, 2, 1))
STAGED_TILES = (Tile(4, 4, 4), Tile(2, 4, 4), Tile(2, 2, 1))


def direct(layer: Layer, target: GpuTarget) -> Iterator[KernelPlan]:
    if weighted := _in_whole_words(layer):
        conv = weighted.conv
        for tile in dict.fromkeys(tile.fitted(conv) for tile in DIRECT_TILES):
            if tile.pixels <= pixel_count(conv):
                yield _direct(weighted, tile)


def staged(layer: Layer, target: GpuTarget) -> Iterator[KernelPlan]:
    weighted = _in_whole_words(layer)
    if weighted and pixel_count(conv := weighted.conv) >= BLOCK_SIZE:
        for tile in STAGED_TILES:
            if len(conv.weights) // conv.groups % (tile.pixels * tile.channels) == 0:
                yield _staged(weighted, tile.fitted(conv))


def _in_whole_words(layer: Layer) -> Weighted | None:
    """Return the layer as a convolution, if each group's inputs start on a word."""
    weighted = Weighted(layer) if isinstance(layer, HasWeights) else None
    return weighted if weighted and weighted.conv.weights.shape[-1] % QUAD == 0 else None


def _direct(weighted: Weighted, tile: Tile) -> KernelPlan:
    conv = weighted.conv
    rows, columns = -(-pixel_count(conv) // tile.pixels), len(conv.weights) // tile.channels
    words = tile.weight_words(conv)
    k = TileBuilder(weighted, tile, rows * columns)
    with k.each_thread() as thread:
        row, column = divmod(thread, columns)
        pixels = [row + n * rows for n in range(tile.pixels)]
        channel, own_weights = column * tile.channels, column * words
        k.start_sums(channel)
        with k.each_step(pixels, channel) as (inputs, weights):
            k.accumulate(inputs, k.load_many(k.w, own_weights + weights, words))
        k.store_outputs(pixels, ragged=pixel_count(conv) % tile.pixels > 0)
    return k.plan()


def _staged(weighted: Weighted, tile: Tile) -> KernelPlan:
    """Build the tiled kernel.

    Each thread fetches one pixel, and as many threads share it as a tile has pixels.
    """
    conv = weighted.conv
    columns, words = tile.pixels, tile.weight_words(conv)
    rows, strips = BLOCK_SIZE // columns, len(conv.weights) // (columns * tile.channels)
    threads = -(-pixel_count(conv) // BLOCK_SIZE) * strips * BLOCK_SIZE
    k = TileBuilder(weighted, tile, threads, BLOCK_SIZE)
    x_tile = k.shared("x_tile", Element.INT32, BLOCK_SIZE * tile.words)
    w_tile = k.shared("w_tile", Element.INT32, columns * words)
    with k.each_thread() as index:
        block, thread = divmod(index, BLOCK_SIZE)
        band, strip = divmod(block, strips)
        row, column = divmod(thread, columns)
        first, channel = band * BLOCK_SIZE, (strip * columns + column) * tile.channels
        x_to, x_from = thread * tile.words, row * tile.words
        w_source, w_from = strip * (columns * words) + thread, column * words
        k.start_sums(channel)
        with k.each_step([first + thread], channel) as ((fetched,), weights):
            k.store_words(x_tile, x_to, fetched)
            with k.when(thread < columns * words):
                k.store_words(w_tile, thread, k.load_words(k.w, w_source + weights, 1))
            k.barrier()
            offsets = range(0, BLOCK_SIZE * tile.words, rows * tile.words)
            inputs = [k.load_words(x_tile, x_from, tile.words, offset) for offset in offsets]
            k.accumulate(inputs, k.load_many(w_tile, w_from, words))
            k.barrier()
        pixels = [first + row + n * rows for n in range(tile.pixels)]
        k.store_outputs(pixels, ragged=pixel_count(conv) % BLOCK_SIZE > 0)
    return k.plan()
