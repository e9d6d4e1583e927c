"""A short path for the tile product of finite halves, in floats and 32-bit integers.

A product of two halves is exact as a float, so each term takes half as many vector operations as in
`tensor.py`, which defines the sum. This gives the same bits, or gives up.
"""

from functools import reduce

from bittrue.sim.machine.native.builder import FLOAT, HALF_WORD, SHORT, Word
from bittrue.sim.microcode.microops import LANES

KEPT_BITS = 25
SIDE = 8  # a row of A, or a column of B, is also this many words
_WORDS = SIDE * SIDE
_HALF_BIAS, _FLOAT_BIAS = 15, 127
_OFFSET = 256  # added to the exponent field of a half that is not zero
_RANGE = 100  # accumulators with a wider exponent could overflow or underflow when scaled


def _power_of_two(exponent: Word) -> Word:
    return (exponent + _FLOAT_BIAS << 23).viewed(FLOAT)


class _Factor:
    """Arrays with an element for each word: the floats of its halves, and both their exponents."""

    def __init__(self, words: Word) -> None:
        code = words.code
        self._arrays = [code.array(LANES) for _ in range(3)]
        magnitudes = words.viewed(SHORT) & 0x7FFF
        code.give_up_if((magnitudes + 0x400 & 0x8000).viewed(HALF_WORD).any_bits())
        exponents = magnitudes.equals(0).choose(0, (magnitudes >> 10).at_least(1) + _OFFSET)
        rebias = _power_of_two((words & 0) + (_FLOAT_BIAS - _HALF_BIAS))
        low, high = (
            (top.signed_shift(3) & 0x8FFF_E000).viewed(FLOAT).float_multiply(rebias)
            for top in (words << 16, words)
        )
        for array, vector in zip(self._arrays, (low, high, exponents), strict=True):
            array.vector(HALF_WORD, _WORDS, 0).set(vector.viewed(HALF_WORD))

    def values(self, half: int, index: Word | int, count: int) -> Word:
        return self._arrays[half].vector(FLOAT, count, index).get()

    def exponents(self, index: Word | int, count: int) -> Word:
        return self._arrays[-1].vector(HALF_WORD, count, index).get()


class HalfTiles:
    def __init__(self, a: Word, b: Word) -> None:
        """Decode the rows at these addresses."""
        self._code, by_word = a.code, [SIDE * j + word for word in range(SIDE) for j in range(SIDE)]
        self._a = _Factor(a.vector(HALF_WORD, _WORDS, 0).get())
        self._b = _Factor(b.vector(HALF_WORD, _WORDS, 0).get().pick(by_word))

    def largest_exponents(self, row: Word, total: Word, exponent: Word) -> Word:
        """Return the exponents that a row's sums are aligned to, given its accumulators'."""
        size = total.viewed(HALF_WORD) & 0x7FFF_FFFF
        unusual = size.differs(0) & ((size >> 23) + (_RANGE - _FLOAT_BIAS) >= 2 * _RANGE)
        self._code.give_up_if(unusual.any_bits())
        sums = (
            self._a.exponents(row * SIDE + word, 1).repeated(SIDE).viewed(SHORT)
            + self._b.exponents(word * SIDE, SIDE).viewed(SHORT)
            for word in range(SIDE)
        )
        both = reduce(Word.at_least, sums).viewed(HALF_WORD)
        products = (both >> 16).at_least(both & 0xFFFF) - 2 * (_OFFSET + _HALF_BIAS)
        own = size.equals(0).choose(-_RANGE, exponent)
        return own.signed_less(products).choose(products, own)

    def sums(self, row: Word, total: Word, largest: Word, to_odd: Word) -> Word:
        """Return the bits of a row's results."""
        scale = _power_of_two(~largest + (KEPT_BITS + 1))
        first, *rest = (
            self._b.values(half, word * SIDE, SIDE)
            .float_multiply(self._a.values(half, row * SIDE + word, 1))
            .float_multiply(scale)
            .to_integer()
            for word in range(SIDE)
            for half in (0, 1)
        )
        products = sum(rest, first)  # each is below 2 ** 27
        self._code.give_up_if((products + (1 << 30)).signed_less(0).any_bits())
        exact = products + total.float_multiply(scale).to_integer()
        nearest = exact.to_float()
        error = nearest.to_integer() - exact
        inexact = error.differs(0)
        rounded_up = inexact & ~(error ^ exact).signed_less(0)
        bits = nearest.float_multiply(_power_of_two(largest - KEPT_BITS)).viewed(HALF_WORD)
        return bits - rounded_up.resized(32) | inexact.resized(32) & to_odd
