"""A block's part of an int8 matrix product, with AMD's 16x16x16 WMMA.

Lane n holds row n % 16 of each factor, and column n % 16 of the sums.
"""

from collections.abc import Sequence

from bittrue.isa.builder import Word
from bittrue.isa.kernels.tensor_product import Fragment, Sums
from bittrue.isa.kernels.tensor_tiles import CHUNK, DEPTH, swizzled


class WaveSums(Sums):
    """RDNA 4: each 16 lanes hold half of a chunk, and eight rows of the sums in a run."""

    _COLUMNS, _SUMS, _FACTOR_WORDS = 16, 8, 2
    _GROUP_ROWS, _SUM_ROWS = 8, 1  # rows from one 16 lanes to the next, and from sum to sum

    def _lane(self) -> tuple[Word, Word]:
        return divmod(self._stages.thread & 31, 16)

    def _corner(self, pitch: int) -> Word:
        group, column = self._lane()
        return (self._top + group * self._GROUP_ROWS) * pitch + column * 4

    def _put(self, place: Word, offset: int, fragment: Fragment, pitch: int) -> None:
        for n, total in enumerate(fragment):
            word, below = Word(self._k, total.operand), n * self._SUM_ROWS * pitch
            self._k.store_words(self._stages.memory, place, [word], offset + below)

    def _lane_place(self, first_row: Word, *, rows_first: bool) -> Word:
        group, row = self._lane()
        return swizzled(first_row + row, group * (CHUNK - 4 * self._FACTOR_WORDS))

    def _accumulate(self, x_place: Word, w_place: Word, ones: Sequence[Word]) -> None:
        k = self._k

        def factor(place: Word, row: int) -> list[Word]:
            return k.load_words(self._stages.memory, place, self._FACTOR_WORDS, row * DEPTH)

        for byte in (0, CHUNK):
            weights = [factor(w_place ^ byte, n) for n in range(0, self._tile.warp_columns, 16)]
            for row, sums in self._sums.items():
                inputs = factor(x_place ^ byte, row)
                for words, total in zip(weights, sums, strict=True):
                    k.intrinsic("wmma.s8", total, [*inputs, *words, *total])
                if ones:
                    total = self._row_sums[row]
                    k.intrinsic("wmma.s8", total, [*inputs, *ones, *total])


class ReplicatedWaveSums(WaveSums):
    """RDNA 3: each 16 lanes hold all of a chunk, and every other row of the sums."""

    _FACTOR_WORDS, _GROUP_ROWS, _SUM_ROWS = 4, 1, 2
