"""64-bit integer arithmetic on pairs of words, so that no ISA needs to implement it.

A word that nothing reads is dropped from the kernel, so an unused upper half costs nothing.
"""

from dataclasses import dataclass
from typing import Self

from bittrue.isa.builder import Builder, Condition, Word
from bittrue.isa.ir import Op


@dataclass(frozen=True)
class Wide:
    """Signed, and wrapping at 64 bits."""

    high: Word
    low: Word

    @classmethod
    def constant(cls, builder: Builder, value: int) -> Self:
        return cls(builder.constant(value >> 32), builder.constant(value))

    @classmethod
    def product(cls, a: Word, b: Word) -> Self:
        return cls(a.builder.word(Op.MUL_HIGH, a, b), a * b)

    @classmethod
    def unsigned_product(cls, a: Word, b: Word) -> Self:
        return cls(a.builder.word(Op.MUL_HIGH_UNSIGNED, a, b), a * b)

    @classmethod
    def signed(cls, word: Word) -> Self:
        return cls(word >> 31, word)

    @classmethod
    def unsigned(cls, word: Word) -> Self:
        return cls(word.builder.constant(0), word)

    @classmethod
    def select(cls, condition: Condition, if_true: "Wide", if_false: "Wide") -> Self:
        high = condition.select(if_true.high, if_false.high)
        return cls(high, condition.select(if_true.low, if_false.low))

    def __add__(self, other: "Wide") -> "Wide":
        low = self.low + other.low
        carry = low.below(other.low).select(1, 0)
        return Wide(self.high + other.high + carry, low)

    def __sub__(self, other: "Wide") -> "Wide":
        borrow = self.low.below(other.low).select(1, 0)
        return Wide(self.high - other.high - borrow, self.low - other.low)

    def __mul__(self, other: "Wide") -> "Wide":
        lows = Wide.unsigned_product(self.low, other.low)
        return Wide(lows.high + self.high * other.low + self.low * other.high, lows.low)

    def __and__(self, other: "Wide") -> "Wide":
        return Wide(self.high & other.high, self.low & other.low)

    def __lt__(self, other: "Wide") -> Condition:
        lower = self.low.below(other.low).select(-1, 0)
        same = self.high.equals(other.high)
        return same.select(lower, self.high) < same.select(0, other.high)

    def __lshift__(self, places: Word | int) -> "Wide":
        """Shift left by 0 to 31 places."""
        carried = self.low.shift_right_unsigned(1).shift_right_unsigned(31 - places)
        return Wide(self.high << places | carried, self.low << places)

    def __rshift__(self, places: Word | int) -> "Wide":
        """Shift right by 0 to 31 places."""
        low = self.low.builder.word(Op.FUNNEL, self.high, self.low, places)
        return Wide(self.high >> places, low)

    def saturate(self) -> Word:
        """Return the nearest int32."""
        fits = self.high.equals(self.low >> 31)
        return fits.select(self.low, (self.high >> 31) ^ 0x7FFFFFFF)


class WideVariable:
    def __init__(self, builder: Builder, name: str, initial: int) -> None:
        self._high, self._low = (builder.variable(name, x) for x in (initial >> 32, initial))

    def get(self) -> Wide:
        return Wide(self._high, self._low)

    def set(self, value: Wide) -> None:
        self._high.set(value.high)
        self._low.set(value.low)
