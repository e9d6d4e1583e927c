"""64-bit integers, as two words. No back end needs to know about them."""

from dataclasses import dataclass
from typing import Self

from bittrue.isa.builder import Word
from bittrue.isa.ir import Op


@dataclass(frozen=True)
class Wide:
    """Signed, and wrapping at 64 bits."""

    high: Word
    low: Word

    @classmethod
    def product(cls, a: Word, b: Word) -> Self:
        return cls(a.builder.word(Op.MUL_HIGH, a, b), a * b)

    @classmethod
    def unsigned_product(cls, a: Word, b: Word) -> Self:
        return cls(a.builder.word(Op.MUL_HIGH_UNSIGNED, a, b), a * b)

    @classmethod
    def unsigned(cls, word: Word) -> Self:
        return cls(word.builder.constant(0), word)

    def __add__(self, other: "Wide") -> "Wide":
        low = self.low + other.low
        carry = low.below(other.low).select(1, 0)
        return Wide(self.high + other.high + carry, low)

    def __rshift__(self, places: Word | int) -> "Wide":
        """By 0 to 31 places."""
        low = self.low.builder.word(Op.FUNNEL, self.high, self.low, places)
        return Wide(self.high >> places, low)

    def saturate(self) -> Word:
        """The nearest int32."""
        fits = self.high.equals(self.low >> 31)
        return fits.select(self.low, (self.high >> 31) ^ 0x7FFFFFFF)
