"""Convolution in AIR, on tiles that asynchronous copies stage in threadgroup memory.

A block computes a rectangle of output pixels for some of the channels, and a thread one pixel's
quad of four channels, summed as in quads.py. A copy pads with 0, so the thread puts the input's
zero point in its place.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.weighted import Conv2d
from bittrue.isa.builder import BLOCK_SIZE, WAVE_SIZE, Variable, Word
from bittrue.isa.ir import Array, Element, Op
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder
from bittrue.isa.kernels.quads import (
    EACH_BYTE,
    QUAD,
    excess,
    folded_bias,
    in_each_byte,
    unpacked_zero_points,
)
from bittrue.isa.kernels.weighted import HasWeights, Weighted
from bittrue.isa.kernels.window import ravel, unravel, window_corner
from bittrue.isa.targets import Feature, GpuTarget

SHARED_WORDS = 8192  # Metal's 32 KiB


@dataclass(frozen=True)
class _Tile:
    """What one block computes."""

    conv: Conv2d
    rows: int
    columns: int
    quads: int

    @classmethod
    def of(cls, conv: Conv2d, pixels: int) -> "_Tile":
        _, height, width, outputs = conv.output_shape
        rows = min(height, pixels // min(width, math.isqrt(pixels)))
        columns = min(width, pixels // rows)
        return cls(conv, rows, columns, min(-(-outputs // QUAD), BLOCK_SIZE // (rows * columns)))

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.rows, self.columns, self.quads

    @property
    def block_size(self) -> int:
        return -(-math.prod(self.shape) // WAVE_SIZE) * WAVE_SIZE

    @property
    def grid(self) -> tuple[int, int, int, int]:
        batch, height, width, outputs = self.conv.output_shape
        slices = -(-outputs // (QUAD * self.quads))
        return batch, -(-height // self.rows), -(-width // self.columns), slices

    @property
    def threads(self) -> int:
        return math.prod(self.grid) * self.block_size

    @property
    def patch(self) -> tuple[int, int]:
        """The rows of input that the block reads, and the words in each."""
        window = self.conv.window
        axes = zip(self.shape[:2], window.stride, window.kernel, window.dilation, strict=True)
        rows, columns = ((n - 1) * step + (taps - 1) * gap + 1 for n, step, taps, gap in axes)
        return rows, columns * self.conv.input_shape[-1] // QUAD


def plans(layer: Layer, target: GpuTarget) -> Iterator[KernelPlan]:
    """Yield plans for an ungrouped layer with whole-word pixels and a window that fits a tile."""
    if not target.has(Feature.GROUP_COPY) or not isinstance(layer, HasWeights):
        return
    weighted = Weighted(layer)
    conv = weighted.conv
    if conv.groups > 1 or conv.input_shape[-1] % QUAD:
        return
    for pixels in (16, 4, 1):
        tile = _Tile.of(conv, pixels)
        if math.prod(tile.patch) <= SHARED_WORDS and tile.threads < 2**31:
            yield _Kernel(weighted, tile).k.plan()


def _weight_words(conv: Conv2d) -> NDArray[np.int32]:
    """Pack the weights: a row for each word of the window, with 1, 2 or 4 words for each quad.

    Byte n of a word is for input n, and holds one, two or four channels, lowest bits first.
    """
    bits, outputs = conv.weight_bits, len(conv.weights)
    codes = conv.weights.reshape(outputs, -1).astype(np.int16) + excess(bits)
    padded = np.pad(codes.astype(np.uint8), ((0, -outputs % QUAD), (0, 0)))
    words = np.ascontiguousarray(padded).view("<u4").T
    fields = words.reshape(len(words), -1, 8 // bits) << np.arange(0, 8, bits, dtype=np.uint32)
    return np.asarray(fields.sum(-1, dtype=np.uint32)).view(np.int32)


class _Kernel:
    def __init__(self, weighted: Weighted, tile: _Tile) -> None:
        self.weighted, self.tile, self.conv = weighted, tile, tile.conv
        self.k = k = LayerBuilder(weighted.name, tile.threads, tile.block_size)
        x, y = weighted.buffers(k)
        thread = k.word(Op.THREAD)
        image, *corner = unravel(k.word(Op.BLOCK), tile.grid)
        top, left, first_quad = (at * size for at, size in zip(corner, tile.shape, strict=True))
        row, column, quad = unravel(thread, tile.shape)
        self.origin = window_corner(self.conv.window, top, left)

        with k.when(thread < WAVE_SIZE):  # a copy is the work of one simdgroup
            self.patch = self._stage_input(x, image)
            self.weights, self.pitch = self._stage_weights(first_quad)
            k.intrinsic("wait_events")
        k.barrier()

        _, height, width, outputs = self.conv.output_shape
        first = (first_quad + quad) * QUAD
        with (
            k.when(thread < math.prod(tile.shape)),
            k.when(top + row < height),
            k.when(left + column < width),
            k.when(first < outputs),
        ):
            own_quad = quad if self.weights.shared_bytes else first_quad + quad
            sums, inputs = self._sum_window(row, column, own_quad)
            pixel = ravel([image, top + row, left + column], self.conv.output_shape[:3])
            with k.loop(QUAD) as n, k.when(first + n < outputs):
                total: Word = sums[0]
                for other in range(1, QUAD):
                    total = n.equals(other).select(sums[other], total)
                k.store(y, pixel * outputs + first + n, self._finish(total, inputs, first + n))

    def _stage_input(self, x: Array, image: Word) -> Array:
        _, height, width, depth = self.conv.input_shape
        rows, words = self.tile.patch
        patch = self.k.shared("patch", Element.INT32, rows * words)
        start, (top, left) = image * (height * width * depth), self.origin
        sources = start, words, rows, width * depth // QUAD, height, left * (depth // QUAD), top
        self.k.intrinsic("async_copy_2d", sources=sources, arrays=(patch, x))
        return patch

    def _stage_weights(self, first_quad: Word) -> tuple[Array, int]:
        """Return where to read the weights, and the words in a row.

        They are staged in shared memory if threads share them and they fit.
        """
        table = _weight_words(self.conv)
        w = self.k.table("w", table)
        (rows, pitch), per_quad = table.shape, self.conv.weight_bits // 2
        words = self.tile.quads * per_quad
        patch = -(-math.prod(self.tile.patch) // QUAD) * QUAD  # each array starts on 16 bytes
        if self.tile.rows * self.tile.columns == 1 or patch + rows * words > SHARED_WORDS:
            return w, pitch
        staged = self.k.shared("w_tile", Element.INT32, rows * words)
        sources = 0, words, rows, pitch, rows, first_quad * per_quad, 0
        self.k.intrinsic("async_copy_2d", sources=sources, arrays=(staged, w))
        return staged, words

    def _sum_window(self, row: Word, column: Word, quad: Word) -> tuple[list[Variable], Variable]:
        """Compute sum(x * w) for each channel, and sum(x) if a weight zero point needs it."""
        k, conv, window = self.k, self.conv, self.conv.window
        depth, per_quad = conv.input_shape[-1] // QUAD, conv.weight_bits // 2
        run = math.gcd(depth, 4)
        sums, inputs = [k.variable("sum", 0) for _ in range(QUAD)], k.variable("inputs", 0)
        top, left, own = row * window.stride[0], column * window.stride[1], quad * per_quad
        with k.loop(window.kernel[0]) as tap_row, k.loop(window.kernel[1]) as tap_column:
            down = top + tap_row * window.dilation[0]
            across = left + tap_column * window.dilation[1]
            x_start = down * self.tile.patch[1] + across * depth
            w_start = (tap_row * window.kernel[1] + tap_column) * (depth * self.pitch) + own
            fill = self._fill(down, across)
            with k.loop(depth, run) as first:
                w_first = w_start + first * self.pitch
                for n, word in enumerate(k.load_words(self.patch, x_start + first, run)):
                    word |= fill
                    packed = k.load_words(self.weights, w_first, per_quad, n * self.pitch)
                    for total, weights in zip(sums, self._unpack(packed), strict=True):
                        total.accumulate_bytes(word, weights)
                    if unpacked_zero_points(conv).any():
                        inputs.accumulate_bytes(word, k.constant(EACH_BYTE))
        return sums, inputs

    def _fill(self, *place: Word) -> Word:
        """Return what a pixel of the patch lacks: the zero point in each byte, for padding."""
        window, zeros = self.conv.window, in_each_byte(self.conv.input_zero_point)
        fill = self.k.constant(0)
        if zeros and window.is_padded:
            for origin, at, size in zip(self.origin, place, window.image, strict=True):
                fill = (origin + at).below(size).select(fill, zeros)
        return fill

    def _unpack(self, words: list[Word]) -> list[Word]:
        bits = self.conv.weight_bits
        if bits == 8:
            return words
        mask = ((1 << bits) - 1) * EACH_BYTE
        return [word >> place & mask for word in words for place in range(0, 8, bits)]

    def _finish(self, total: Word, inputs: Word, channel: Word) -> Word:
        k, conv = self.k, self.conv
        total += k.per_channel("bias", folded_bias(conv), channel)
        total -= inputs * k.per_channel("w_zero_point", unpacked_zero_points(conv), channel)
        return self.weighted.output(k, total, channel)
