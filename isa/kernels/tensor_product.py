"""A block's part of a matrix product, on tensor cores."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.isa.builder import FloatVariable, Variable, Word
from bittrue.isa.ir import Array
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.kernels.quads import EACH_BYTE
from bittrue.isa.kernels.tensor_tiles import CHUNK, DEPTH, STAGES, THREADS, Product, Stages, Tile

TILES = Tile(128, 128, warps_down=2), Tile(64, 64, warps_down=2), Tile(64, 32, warps_down=4)
ENOUGH_BLOCKS = 128  # about one for each multiprocessor of an H100
_BAND = 64  # rows of sums that fit in the stages' memory

Fragment = Sequence[Variable | FloatVariable]


def tiles(product: Product) -> list[Tile]:
    """Return the tiles to try, largest first.

    A larger tile must be mostly in use, and leave enough blocks to fill a GPU.
    """
    return [
        tile
        for tile in TILES[:-1]
        if math.prod(product.blocks(tile)) >= ENOUGH_BLOCKS
        and product.rows >= tile.rows
        and product.columns >= tile.columns
    ] + [TILES[-1]]


class ProductBuilder(LayerBuilder):
    """Each thread finishes one channel, so it loads that channel's constants only once."""

    def __init__(self, name: str, product: Product, tile: Tile) -> None:
        super().__init__(name, math.prod(product.blocks(tile)) * THREADS, THREADS)
        self._loaded: dict[str, Word] = {}

    def per_channel(self, name: str, values: NDArray[np.integer[Any]], channel: Word) -> Word:
        if name not in self._loaded:
            self._loaded[name] = super().per_channel(name, values, channel)
        return self._loaded[name]


class Sums:
    """Multiplies, and holds the result. `kind` is s8, f16 or bf16."""

    _COLUMNS, _SUMS, _FACTOR_WORDS = 8, 4, 2  # of one fragment: in all, and in each lane

    def __init__(
        self,
        k: ProductBuilder,
        x: Array,
        product: Product,
        tile: Tile,
        kind: str,
        *,
        asynchronous: bool = True,
        row_sums: bool = False,
    ) -> None:
        self._k, self._product, self._tile, self._kind = k, product, tile, kind
        self._stages = stages = Stages(k, x, product, tile, asynchronous=asynchronous)
        across, down = divmod(stages.thread >> 5, tile.warps_down)
        # The warps take turns at 16 rows, so that all have a part in each band.
        self._top, self._left = down * 16, across * tile.warp_columns
        rows = range(0, tile.rows, 16 * tile.warps_down)
        fragments = range(tile.warp_columns // self._COLUMNS)
        self._sums = {row: [self._zeros() for _ in fragments] for row in rows}
        self._row_sums = {row: self._zeros() for row in rows if row_sums}
        self._multiply()
        self._band_row, self._column = divmod(stages.thread, tile.columns)
        self.channel = (stages.first_column + self._column).min(product.columns - 1)

    def finish(self, store: Callable[[Word, Word, Word], None]) -> None:
        """Call store(index, sum, row's sum) for this thread's outputs, all of them in `channel`.

        The sums pass through shared memory. The code that finishes one is then a loop's body, not
        repeated for every register, and neighbouring threads store neighbouring outputs.
        """
        k, stages, product, tile = self._k, self._stages, self._product, self._tile
        # The spare columns spread the banks, and hold row sums.
        pitch = (tile.columns + self._COLUMNS) * 4
        corner = self._corner(pitch)
        for band in range(0, tile.rows, _BAND):
            stages.wait(0)
            for row in range(band, band + _BAND, 16 * tile.warps_down):
                place = corner + (row - band) * pitch
                own = place + self._left * 4
                for n, fragment in enumerate(self._sums[row]):
                    self._put(own, n * self._COLUMNS * 4, fragment, pitch)
                if self._row_sums:
                    with k.when(self._left.equals(0)):
                        self._put(place, tile.columns * 4, self._row_sums[row], pitch)
            k.barrier()
            first = stages.first_row + band + self._band_row
            in_use = stages.first_column + self._column < product.columns
            with (
                k.when(in_use if product.columns % tile.columns else True),
                k.loop(min(_BAND, product.rows), THREADS // tile.columns) as above,
                k.when(first + above < product.rows if product.rows % tile.rows else True),
            ):
                start = (self._band_row + above) * pitch
                (total,) = k.load_words(stages.memory, start + self._column * 4, 1)
                row_sum = k.constant(0)
                if self._row_sums:
                    (row_sum,) = k.load_words(stages.memory, start, 1, tile.columns * 4)
                store((first + above) * product.columns + self.channel, total, row_sum)

    def _corner(self, pitch: int) -> Word:
        """Return where this lane's first sum goes, in a band whose rows are `pitch` bytes apart."""
        line, pair = divmod(self._stages.thread & 31, 4)
        return (self._top + line) * pitch + pair * 8

    def _put(self, place: Word, offset: int, fragment: Fragment, pitch: int) -> None:
        k, memory = self._k, self._stages.memory
        words = [Word(k, total.operand) for total in fragment]
        k.store_words(memory, place, words[:2], offset)
        k.store_words(memory, place, words[2:], offset + 8 * pitch)

    def _lane_place(self, first_row: Word, *, rows_first: bool) -> Word:
        return self._stages.lane_place(first_row, rows_first=rows_first)

    def _zeros(self) -> Fragment:
        k = self._k
        if self._kind == "s8":
            return [k.variable("sum", 0) for _ in range(self._SUMS)]
        return [k.float_variable("sum", k.float_constant(0)) for _ in range(self._SUMS)]

    def _multiply(self) -> None:
        k, stages, tile = self._k, self._stages, self._tile
        x_place = self._lane_place(self._top, rows_first=True)
        w_place = self._lane_place(self._left + tile.rows, rows_first=False)
        ones = [k.variable("ones", EACH_BYTE) for _ in range(self._FACTOR_WORDS) if self._row_sums]
        with k.loop(STAGES - 1) as step:
            stages.fetch(step, step * tile.stage_bytes)
        last = (STAGES - 1) * tile.stage_bytes
        stage, free = k.variable("stage", 0), k.variable("free", last)
        with k.loop(self._product.steps) as step:
            stages.wait(STAGES - 2)
            stages.fetch(step + (STAGES - 1), free)
            for byte in range(0, DEPTH, 2 * CHUNK):
                self._accumulate(stage + x_place ^ byte, stage + w_place ^ byte, ones)
            free.set(stage)
            stage.set(stage.equals(last).select(0, stage + tile.stage_bytes))

    def _accumulate(self, x_place: Word, w_place: Word, ones: Sequence[Word]) -> None:
        k, stages, mma = self._k, self._stages, f"mma.{self._kind}"
        weights = []
        for column in range(0, self._tile.warp_columns, 16):
            words = stages.fragments(w_place, column, rows_first=False)
            weights += [words[:2], words[2:]]
        for row, sums in self._sums.items():
            inputs = stages.fragments(x_place, row, rows_first=True)
            for pair, total in zip(weights, sums, strict=True):
                k.intrinsic(mma, total, [*inputs, *pair, *total])
            if ones:
                k.intrinsic(mma, self._row_sums[row], [*inputs, *ones, *self._row_sums[row]])
