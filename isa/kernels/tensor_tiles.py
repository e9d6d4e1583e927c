"""Move a matrix product's operands from global memory to shared tiles, and on to fragments.

Everything here counts bytes, so one layout serves int8 and the 16-bit floats.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.window import Window
from bittrue.isa.builder import Word
from bittrue.isa.ir import Array, Element, Op, Type
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.kernels.quads import in_each_byte
from bittrue.isa.kernels.window import unravel, window_corner

THREADS = 128
CHUNK = 16  # bytes of one asynchronous copy, and of one row of an 8x8 matrix
DEPTH = 64  # bytes of each row that a step consumes
STAGES = 3  # one is multiplied while two are on their way
_ROWS_AT_ONCE = THREADS * CHUNK // DEPTH


@dataclass(frozen=True)
class Tile:
    """A block's part of the output, shared among its four warps."""

    rows: int
    columns: int
    warps_down: int

    @property
    def warp_columns(self) -> int:
        return self.columns * self.warps_down // 4

    @property
    def stage_bytes(self) -> int:
        return (self.rows + self.columns) * DEPTH


@dataclass(frozen=True)
class Product:
    """Each output pixel's window, laid end to end, times each row of `weights`."""

    window: Window
    images: int
    pixel_bytes: int
    weights: NDArray[np.int8]
    fill: int = 0  # the byte that stands for padding, and for what follows a window's end

    @property
    def rows(self) -> int:
        return self.images * math.prod(self.window.output)

    @property
    def columns(self) -> int:
        return len(self.weights)

    @property
    def depth(self) -> int:
        return int(self.weights.shape[1])

    @property
    def steps(self) -> int:
        return -(-self.depth // DEPTH)

    def blocks(self, tile: Tile) -> tuple[int, int]:
        return -(-self.rows // tile.rows), -(-self.columns // tile.columns)


def swizzled(row: Word, byte: Word) -> Word:
    """Return a byte's place in a stage, such that one chunk of eight rows covers all 32 banks."""
    return row * DEPTH + (byte ^ (row >> 1 & 3) * CHUNK)


class Stages:
    """Shared tiles of the input's rows and then the weights', for the block's part of a product."""

    def __init__(
        self, k: LayerBuilder, x: Array, product: Product, tile: Tile, *, asynchronous: bool
    ) -> None:
        self._k, self._x, self._product, self._tile = k, x, product, tile
        self._asynchronous = asynchronous
        self.memory = k.shared("tiles", Element.INT8, STAGES * tile.stage_bytes)
        self.thread = k.word(Op.THREAD)
        down, across = unravel(k.word(Op.BLOCK), product.blocks(tile))
        self.first_row, self.first_column = down * tile.rows, across * tile.columns

        spare = (0, -product.columns % tile.columns), (0, -product.depth % DEPTH)
        self._w = k.table("w", np.pad(product.weights, spare))
        row, self._byte = divmod(self.thread * CHUNK, DEPTH)
        self._place = swizzled(row, self._byte)
        self._w_start = (self.first_column + row) * (product.steps * DEPTH) + self._byte
        self._origins = [self._origin(row + n) for n in range(0, tile.rows, _ROWS_AT_ONCE)]

    def fetch(self, step: Word, stage: Word) -> None:
        """Start to fill the stage at byte `stage`, unless the product has no such step."""
        product, tile = self._product, self._tile
        with self._k.when(step < product.steps):
            place, first = stage + self._place, step * DEPTH
            if product.pixel_bytes % CHUNK:
                self._gather(first, stage)
            else:
                tap = self._tap(first + self._byte)
                for n, origin in enumerate(self._origins):
                    self._move(origin, tap, place + n * _ROWS_AT_ONCE * DEPTH, CHUNK)
            start = self._w_start + first
            for row in range(0, tile.columns, _ROWS_AT_ONCE):
                to = place + (tile.rows + row) * DEPTH
                self._copy(self._w, start + row * product.steps * DEPTH, to, CHUNK)
        if self._asynchronous:
            self._k.intrinsic("commit_copies")

    def wait(self, in_flight: int) -> None:
        """Make all but the latest `in_flight` fetches visible, and end all reads of a stage."""
        if self._asynchronous:
            self._k.intrinsic("wait_copies", sources=[in_flight])
        self._k.barrier()

    def lane_place(self, first_row: Word, *, rows_first: bool) -> Word:
        """Return where this lane starts to read fragments at `first_row`, a multiple of 16."""
        lane = self.thread & 31
        if not self._asynchronous:
            return swizzled(first_row + (lane >> 2), (lane & 3) * 4)
        low, high = lane >> 3 & 1, lane >> 4
        half, chunk = (low, high) if rows_first else (high, low)
        return swizzled(first_row + half * 8 + (lane & 7), chunk * CHUNK)

    def fragments(self, place: Word, row: int, *, rows_first: bool) -> list[Word]:
        """Load sixteen rows of two chunks as four 8x8 matrices, down first or across first."""
        k = self._k
        if self._asynchronous:
            loaded = k.intrinsic(
                "load_matrices", [Type.WORD] * 4, [place, row * DEPTH], [self.memory]
            )
            return [Word(k, word) for word in loaded]
        places = place, place ^ CHUNK
        order = [(n % 2, n // 2) if rows_first else (n // 2, n % 2) for n in range(4)]
        return [
            k.load_words(self.memory, places[chunk], 1, (row + half * 8) * DEPTH)[0]
            for half, chunk in order
        ]

    def _gather(self, first: Word, stage: Word) -> None:
        """Load pixels that are not whole chunks, a word or a byte at a time."""
        size = 1 if self._product.pixel_bytes % 4 else 4
        row, byte = divmod(self.thread * size, DEPTH)
        tap = self._tap(first + byte)
        with self._k.loop(self._tile.rows, THREADS * size // DEPTH) as above:
            row += above
            self._move(self._origin(row), tap, stage + swizzled(row, byte), size)

    def _origin(self, row: Word) -> tuple[Word, Word, Word]:
        """Return the top, left and first byte of a row's window. Spare rows repeat the last one."""
        product, window = self._product, self._product.window
        row = (self.first_row + row).min(product.rows - 1)
        image, down, across = unravel(row, (product.images, *window.output))
        top, left = window_corner(window, down, across)
        pixel = (image * window.image[0] + top) * window.image[1] + left
        return top, left, pixel * product.pixel_bytes

    def _tap(self, byte: Word) -> tuple[Word, Word, Word, Word]:
        """Return a window byte's row, column and memory offsets, and 1 if it is past the end."""
        product, window = self._product, self._product.window
        down, across, channel = unravel(byte, (*window.kernel, product.pixel_bytes))
        down, across = down * window.dilation[0], across * window.dilation[1]
        offset = (down * window.image[1] + across) * product.pixel_bytes + channel
        beyond = self._k.constant(0)
        if product.depth % DEPTH:
            beyond = (byte < product.depth).select(0, 1)
        return down, across, offset, beyond

    def _move(self, origin: tuple[Word, ...], tap: tuple[Word, ...], to: Word, size: int) -> None:
        """Copy a chunk.

        An asynchronous copy can fill only with zero, so padding is stored instead.
        """
        k, window = self._k, self._product.window
        outside = tap[3]
        for axis in range(2):
            if window.pad_before[axis] or window.pad_after[axis]:
                outside = (origin[axis] + tap[axis]).below(window.image[axis]).select(outside, 1)
        with k.when(outside.equals(0)):
            self._copy(self._x, origin[2] + tap[2], to, size)
        with k.when(outside.differs(0)):
            if size == 1:
                k.store(self.memory, to, k.constant(self._product.fill))
            else:
                fill = k.constant(in_each_byte(self._product.fill))
                k.store_words(self.memory, to, [fill] * (size // 4))

    def _copy(self, source: Array, start: Word, to: Word, size: int) -> None:
        k = self._k
        if size == 1:
            k.store(self.memory, to, k.load(source, start))
        elif size == CHUNK and self._asynchronous:
            k.intrinsic("copy_async", sources=[to, start], arrays=[self.memory, source])
        else:
            k.store_words(self.memory, to, k.load_words(source, start, size // 4))
