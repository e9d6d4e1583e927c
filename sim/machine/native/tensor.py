"""The product of two 8 by 8 tiles of floats, summed as an H100's tensor core sums it.

Each product, and the accumulator, is truncated 25 bits below the largest exponent among them,
without being normalised first. The terms are added exactly, and the sum is truncated too.
"""

from typing import NamedTuple

from bittrue.sim.machine.native.alu import NAN
from bittrue.sim.machine.native.builder import DOUBLE, FLOAT, HALF_WORD, WORD, Word
from bittrue.sim.machine.native.core import Core, routine
from bittrue.sim.machine.native.half_tiles import KEPT_BITS, SIDE, HalfTiles
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.microcode.layout import TileFormat
from bittrue.sim.microcode.microops import LANES

_QUAD = 4  # four lanes hold a row of A or C, or a column of B
_MOST_ELEMENTS = 8 * LANES  # in a factor: a byte each
_HALVES = int.from_bytes(bytes([16, 10] * 2), "little")  # the `TileFormat`s of two f16 factors
_LOW_WORD, _INFINITY = 0xFFFF_FFFF, 0x7F80_0000
# Exponents are kept positive by this offset. That of a zero is 0, and so never decides a sum.
_OFFSET = 400
_TRANSPOSED = [_QUAD * column + lane for lane in range(_QUAD) for column in range(SIDE)]


class _Format(NamedTuple):
    bits: Word
    fraction: Word

    def decode(self, words: Word) -> tuple[Word, Word]:
        """Return the floats in the low bits of these 32-bit words, and their exponents."""
        largest = (self.bits - 1).bit() - 1
        bias = largest >> self.fraction + 1
        # Of the formats with four exponent bits, E4M3, only the largest code is not finite.
        infinity = bias.equals(7).choose(largest, largest & ~(self.fraction.bit() - 1))
        magnitude, one = words & largest, words.code.word(1)
        single = magnitude << one * 23 - self.fraction
        single |= magnitude.signed_less(infinity).choose(magnitude & 0, _INFINITY)
        scale = words >> self.bits - 1 << 31 | one * 254 - bias << 23
        value = single.viewed(FLOAT).float_multiply(scale.viewed(FLOAT))
        exponent = (magnitude >> self.fraction).at_least(1) + (one * _OFFSET - bias)
        return value, magnitude.equals(0).choose(0, exponent)


def _formats(packed: Word) -> list[_Format]:
    return [
        _Format(*(packed >> 8 * (len(TileFormat) * n + field) & 0xFF for field in TileFormat))
        for n in range(3)
    ]


class _Terms:
    """Arrays of decoded elements."""

    def __init__(self, core: Core) -> None:
        self._values, self._exponents = (core.code.array(_MOST_ELEMENTS) for _ in range(2))

    def put(self, index: Word | int, count: int, value: Word, exponent: Word) -> None:
        self._values.vector(DOUBLE, count, index).set(value.widened())
        self._exponents.vector(HALF_WORD, count, index).set(exponent)

    def values(self, index: Word, count: int) -> Word:
        return self._values.vector(DOUBLE, count, index).get()

    def exponents(self, index: Word, count: int) -> Word:
        return self._exponents.vector(HALF_WORD, count, index).get()


class Tensor:
    def __init__(self, core: Core, undefined: Undefined) -> None:
        self.core, self.code, self._undefined = core, core.code, undefined

    def tile_product(self) -> None:
        """Compute a * b + c. Each source holds two registers, and so does the result."""
        core, undefined = self.core, self._undefined
        undefined.clear()
        tags = undefined.tag("a").get() | undefined.tag("b").get() | undefined.tag("c").get()
        with self.code.rarely(tags.differs(0)):
            undefined.set(self._undefined_sums())
        a, b, c = map(core.address_of, "abc")
        core.result.set(self.product(a, b, c, core.field("align")))
        self.code.jump(core.write_back)

    def product(self, a: Word, b: Word, c: Word, formats: Word) -> Word:
        """Return a * b + c, given the addresses of the three rows."""
        result = self.code.array(LANES)
        operands = result, a, b, c, formats, formats >> 8 * 3 * len(TileFormat)
        with self.code.when(self._multiply_halves(*operands).equals(0)):
            self._multiply(*operands)
        return result.row(0).get()

    def _undefined_sums(self) -> Word:
        """A sum is undefined if any bit of its row, its column or its accumulator is."""
        undefined, lane, quad = self._undefined, self.code.lane_numbers(), (1 << _QUAD) - 1
        in_row = undefined.lanes_of("a", -1) >> (lane & -_QUAD) & quad
        in_columns = undefined.lanes_of("b", -1) >> lane % _QUAD * 2 * _QUAD
        own = undefined.of("c")
        low = (in_row | in_columns & quad | own & _LOW_WORD).differs(0)
        high = (in_row | in_columns >> _QUAD & quad | own >> 32).differs(0)
        return low.choose(_LOW_WORD, 0) | high.choose(_LOW_WORD << 32, 0)

    def _decode(self, row: Word, format: _Format, order: list[int]) -> _Terms:
        """Decode a factor. Element n of the lane in place p has the index 32 * n + p."""
        terms, halves = _Terms(self.core), self.code.array(LANES)
        words = row.row(0).get().viewed(HALF_WORD)
        halves.row(0).set(words.pick([2 * n + h for h in (0, 1) for n in order]).viewed(WORD))
        with self.code.count(0, self._per_lane(format)) as element:
            at = element * format.bits
            word = halves.vector(HALF_WORD, LANES, at // 32 * LANES).get()
            terms.put(element * LANES, LANES, *format.decode(word >> at % 32))
        return terms

    def _per_lane(self, format: _Format) -> Word:
        return self.code.word(64) >> format.bits.lowest_lane()

    @routine
    def _multiply_halves(
        self, result: Word, a: Word, b: Word, c: Word, formats: Word, to_odd: Word
    ) -> Word:
        """Compute the product by the short path and return 1, or return 0."""
        code, of_c = self.code, _formats(formats)[-1]
        code.give_up_if((formats & _LOW_WORD).differs(_HALVES))
        tiles, totals, exponents = HalfTiles(a, b), code.array(LANES), code.array(LANES)
        with code.count(0, code.word(SIDE)) as row:
            total, exponent = of_c.decode(c.vector(HALF_WORD, SIDE, row * SIDE).get())
            largest = tiles.largest_exponents(row, total, exponent - _OFFSET)
            totals.vector(FLOAT, SIDE, row * SIDE).set(total)
            exponents.vector(HALF_WORD, SIDE, row * SIDE).set(largest)
        with code.count(0, code.word(SIDE)) as row:
            total = totals.vector(FLOAT, SIDE, row * SIDE).get()
            largest = exponents.vector(HALF_WORD, SIDE, row * SIDE).get()
            result.vector(HALF_WORD, SIDE, row * SIDE).set(tiles.sums(row, total, largest, to_odd))
        return code.word(1)

    @routine
    def _multiply(
        self, result: Word, a: Word, b: Word, c: Word, formats: Word, to_odd: Word
    ) -> None:
        code, (of_a, of_b, of_c) = self.code, _formats(formats)
        left = self._decode(a, of_a, list(range(LANES)))
        right, elements = self._decode(b, of_b, _TRANSPOSED), self._per_lane(of_a)

        def factors(row: Word, element: Word) -> list[tuple[Word, Word]]:
            """Return the indices of one of A's elements and of eight of B's, for each lane."""
            first = element * LANES
            return [(first + row * _QUAD + n, first + n * SIDE) for n in range(_QUAD)]

        # Separate loops over the rows let the processor overlap the work on several.
        totals, sums = _Terms(self.core), code.array(SIDE * SIDE)
        with code.count(0, code.word(SIDE)) as row:
            total, exponent = of_c.decode(c.vector(HALF_WORD, SIDE, row * SIDE).get())
            largest = code.holding(exponent + _OFFSET)
            with code.count(0, elements) as element:
                w, x, y, z = (
                    right.exponents(j, SIDE) + left.exponents(i, 1)
                    for i, j in factors(row, element)
                )
                largest.set(largest.get().at_least(w.at_least(x).at_least(y.at_least(z))))
            totals.put(row * SIDE, SIDE, total, largest.get())
        with code.count(0, code.word(SIDE)) as row:
            shift = totals.exponents(row * SIDE, SIDE).resized(64) - (2 * _OFFSET + KEPT_BITS)
            scale, unit = ((each + 1023 << 52).viewed(DOUBLE) for each in (~shift + 1, shift))
            exact = code.holding(_whole(totals.values(row * SIDE, SIDE), scale))
            with code.count(0, elements) as element:
                w, x, y, z = (
                    _whole(right.values(j, SIDE).float_multiply(left.values(i, 1)), scale)
                    for i, j in factors(row, element)
                )
                exact.set(exact.get().float_add(w.float_add(x).float_add(y.float_add(z))))
            zero = (shift & 0).viewed(DOUBLE)  # adding it turns -0 into +0
            sums.vector(DOUBLE, SIDE, row * SIDE).set(
                exact.get().float_add(zero).float_multiply(unit)
            )
        with code.count(0, code.word(SIDE)) as row:
            single = _truncated(sums.vector(DOUBLE, SIDE, row * SIDE).get(), to_odd)
            result.vector(HALF_WORD, SIDE, row * SIDE).set(single)


def _whole(term: Word, scale: Word) -> Word:
    return term.float_multiply(scale).intrinsic("trunc")


def _truncated(exact: Word, to_odd: Word) -> Word:
    """Return the bits of floats, rounded toward zero or to odd. They may overflow to infinity."""
    nearest = exact.narrowed()
    bits, size = nearest.viewed(HALF_WORD), exact.intrinsic("fabs").viewed(WORD)
    error = size - nearest.widened().intrinsic("fabs").viewed(WORD)
    rounded_up, inexact = (error >> 63).resized(32), (~error + 1 >> 63).resized(32)
    finite = (size >> 52).resized(32).signed_less(1023 + 128)
    bits = finite.choose(bits - rounded_up | (inexact | rounded_up) & to_odd, bits)
    return nearest.float_equals(nearest).choose(bits, NAN)
