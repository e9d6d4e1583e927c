"""Several outputs in one thread, summed four products at a time, as in quads.py."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.weighted import Conv2d
from bittrue.golden.quant.packing import pack
from bittrue.isa.builder import Condition, Word
from bittrue.isa.ir import Array, Operand
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.kernels.quads import (
    EACH_BYTE,
    QUAD,
    excess,
    folded_bias,
    in_each_byte,
    unpacked_zero_points,
)
from bittrue.isa.kernels.weighted import Weighted
from bittrue.isa.kernels.window import first_input, unravel, window_corner


@dataclass(frozen=True)
class Tile:
    """A thread's outputs, and the words of each pixel that one step takes. Powers of two."""

    pixels: int
    channels: int
    words: int

    def fitted(self, conv: Conv2d) -> "Tile":
        """Return the largest part of this tile that divides a group's channels."""
        outputs, _, _, depth = conv.weights.shape
        channels = math.gcd(self.channels, outputs // conv.groups)
        return Tile(self.pixels, channels, math.gcd(self.words, depth // QUAD))

    def weight_words(self, conv: Conv2d) -> int:
        """Count the words that hold one step's weights."""
        return -(-self.channels * self.words * conv.weight_bits // 8)


def pixel_count(conv: Conv2d) -> int:
    return math.prod(conv.output_shape[:-1])


class TileBuilder(LayerBuilder):
    """Declares x, y and w, and records the steps that the dot-product kernels share."""

    def __init__(
        self, weighted: Weighted, tile: Tile, threads: int, block: int | None = None
    ) -> None:
        super().__init__(weighted.name, threads, block)
        self._weighted, self._conv, self._tile = weighted, weighted.conv, tile
        self._tables: dict[str, Array] = {}
        self._loaded: dict[tuple[str, Operand], Word] = {}
        self.x, self.y = weighted.buffers(self)
        self.w = self.table("w", _laid_out(weighted.conv, tile))

    def table(self, name: str, values: NDArray[Any]) -> Array:
        if name not in self._tables:
            self._tables[name] = super().table(name, values)
        return self._tables[name]

    def per_channel(self, name: str, values: NDArray[np.integer[Any]], channel: Word) -> Word:
        """Return values[channel], loading it once for all the pixels of a tile."""
        if (name, channel.operand) not in self._loaded:
            self._loaded[name, channel.operand] = super().per_channel(name, values, channel)
        return self._loaded[name, channel.operand]

    def load_many(self, array: Array, index: Word, count: int) -> list[Word]:
        """Load a power of two of words from an int32 array, using the widest loads."""
        runs = (self.load_words(array, index, min(count, QUAD), n) for n in range(0, count, QUAD))
        return [word for run in runs for word in run]

    def start_sums(self, channel: Word) -> None:
        conv, pixels = self._conv, range(self._tile.pixels)
        bias = folded_bias(conv)
        self._channels = [channel + n for n in range(self._tile.channels)]
        starts = [self.per_channel("bias", bias, each) for each in self._channels]
        self._sums = [[self.variable("sum", start) for start in starts] for _ in pixels]
        self._zero_points = unpacked_zero_points(conv)
        self._input_sums = [self.variable("inputs", 0) for _ in pixels if self._zero_points.any()]

    @contextmanager
    def each_step(
        self, pixels: Sequence[Word], channel: Word
    ) -> Iterator[tuple[list[list[Word]], Word]]:
        """Walk the window. Yield each pixel's next words, and where the step's weights start."""
        conv, tile, window = self._conv, self._tile, self._conv.window
        outputs, _, _, depth = conv.weights.shape
        (height, width), pitch = window.image, conv.input_shape[-1]
        group_start = first_input(conv, channel)
        corners = []
        for pixel in pixels:  # one past the end repeats the last, and is not stored
            image, row, column = unravel(pixel.min(pixel_count(conv) - 1), conv.output_shape[:-1])
            top, left = window_corner(window, row, column)
            start = ((image * height + top) * width + left) * pitch + group_start
            corners.append((top, left, start))
        filler = in_each_byte(conv.input_zero_point)
        step_words = outputs // tile.channels * tile.weight_words(conv)
        steps = depth // (QUAD * tile.words)
        with self.loop(window.kernel[0]) as tap_row, self.loop(window.kernel[1]) as tap_column:
            down, across = tap_row * window.dilation[0], tap_column * window.dilation[1]
            offset = (down * width + across) * pitch
            places: list[tuple[Word, Condition | None]] = []
            for top, left, start in corners:
                if window.is_padded:
                    inside = (left + across).below((top + down).below(height).select(width, 0))
                    places.append((inside.select(start + offset, 0), inside))
                else:
                    places.append((start + offset, None))
            first_step = (tap_row * window.kernel[1] + tap_column) * steps
            with self.loop(steps) as step:
                along, inputs = step * (QUAD * tile.words), []
                for start, real in places:
                    words = self.load_words(self.x, start + along, tile.words)
                    inputs.append(
                        words if real is None else [real.select(w, filler) for w in words]
                    )
                yield inputs, (first_step + step) * step_words

    def accumulate(self, inputs: Sequence[Sequence[Word]], packed: Sequence[Word]) -> None:
        """Add one step: `inputs` for each pixel, times the weights of each channel."""
        quads = _unpacked(packed, self._conv.weight_bits)
        for values in zip(*inputs, strict=True):
            weights = [next(quads) for _ in self._channels]
            for sums, value in zip(self._sums, values, strict=True):
                for total, weight in zip(sums, weights, strict=True):
                    total.accumulate_bytes(value, weight)
            for n, total in enumerate(self._input_sums):
                total.accumulate_bytes(values[n], self.constant(EACH_BYTE))

    def store_outputs(self, pixels: Sequence[Word], ragged: bool) -> None:
        """Requantize and store the tile. If `ragged`, some of its pixels lie past the end."""
        conv = self._conv
        for n, pixel in enumerate(pixels):
            codes = []
            for channel, products in zip(self._channels, self._sums[n], strict=True):
                total: Word = products
                if self._input_sums:
                    zero_point = self.per_channel("w_zero_point", self._zero_points, channel)
                    total -= self._input_sums[n] * zero_point
                codes.append(self._weighted.output(self, total, channel))
            index = pixel * len(conv.weights) + self._channels[0]
            with self.when(pixel < pixel_count(conv) if ragged else True):
                if self._weighted.is_raw:
                    self.store_words(self.y, index, codes)
                elif len(codes) == QUAD:
                    parts = ((code & 255) << (8 * byte) for byte, code in enumerate(codes))
                    self.store_words(self.y, index, [reduce(or_, parts)])
                else:
                    for byte, code in enumerate(codes):
                        self.store(self.y, index + byte, code)


def _laid_out(conv: Conv2d, tile: Tile) -> NDArray[np.int32]:
    """Lay the weights out as quads: [step][tile of channels][word][channel].

    Narrow quads share a word, byte by byte.
    """
    tiles, slots = len(conv.weights) // tile.channels, 8 // conv.weight_bits
    split = conv.weights.reshape(tiles, tile.channels, -1, tile.words, QUAD)
    quads = split.transpose(2, 0, 3, 1, 4).reshape(-1, tile.words * tile.channels, QUAD)
    quads = np.pad(quads, [(0, 0), (0, -quads.shape[1] % slots), (0, 0)])
    by_byte = quads.reshape(-1, slots, QUAD).swapaxes(1, 2)
    return pack(by_byte, conv.weight_bits).reshape(-1).view(np.int32)


def _unpacked(words: Sequence[Word], bits: int) -> Iterator[Word]:
    """Unpack narrow weights. Flipping sign bits makes them unsigned, so one mask extends four."""
    if bits == 8:
        yield from words
        return
    signs = sum(excess(bits) << place for place in range(0, 32, bits))
    for word in words:
        raised = word ^ signs
        for place in range(0, 8, bits):
            yield raised >> place & ((1 << bits) - 1) * EACH_BYTE
