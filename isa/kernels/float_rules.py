"""The "float32" and "float64" rounding rules, computed exactly in integers.

The product is formed without loss, in fixed point. Rounding it to a float first changes the
nearest integer in one way only: a fraction within half a unit in the last place of 1/2 becomes
a tie. So the rules differ from exact rounding by a threshold, which depends on the whole part.
"""

import numpy as np

from bittrue.golden.quant.rounding import SHIFTS, Requant
from bittrue.isa.builder import Word
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.wide import Wide

BEYOND_CLAMP = 1023  # any whole part from here up gives the same code
HALF = 1 << 31  # in a fraction's first word


def scale_as_float(k: LayerBuilder, total: Word, channel: Word, requant: Requant) -> Word:
    sign = total >> 31
    magnitude = (total ^ sign) - sign  # unsigned
    if requant.rule == "float32":
        magnitude = _to_24_bits(magnitude)
    *fraction, whole, overflow = _product(magnitude, _scale(k, requant, channel))
    whole = overflow.equals(0).select(whole, BEYOND_CLAMP)
    whole = whole.below(BEYOND_CLAMP).select(whole, BEYOND_CLAMP)
    rounds_up = _float32_rounds_up if requant.rule == "float32" else _float64_rounds_up
    return (whole + rounds_up(whole, fraction) ^ sign) - sign


def _scale(k: LayerBuilder, requant: Requant, channel: Word) -> list[Word]:
    """Return the scale's words, lowest first. The last is its whole part."""
    words = -(-(requant.fraction_bits + SHIFTS[1]) // 32)
    places = 32 * words - requant.fraction_bits - requant.shift
    fixed = requant.multiplier.astype(object) << places.astype(object)
    return [
        k.per_channel(f"scale{n}", ((fixed >> (32 * n)) % 2**32).astype(np.uint32), channel)
        for n in range(words + 1)
    ]


def _product(factor: Word, words: list[Word]) -> list[Word]:
    product, carry = [], factor.builder.constant(0)
    for word in words:
        partial = Wide.unsigned_product(factor, word) + Wide.unsigned(carry)
        product.append(partial.low)
        carry = partial.high
    return [*product, carry]


def _to_24_bits(magnitude: Word) -> Word:
    """Round to the nearest float32, with ties to even."""
    dropped = _fill_down(magnitude.shift_right_unsigned(24), 8)
    odd = (magnitude & dropped + 1).differs(0).select(dropped & 1, 0)
    return magnitude + (dropped >> 1) + odd & (dropped ^ -1)


def _float32_rounds_up(whole: Word, fraction: list[Word]) -> Word:
    """Decide the float32 rule's rounding: a tie goes up from an odd whole part, else down."""
    low, high = fraction
    half_ulp = _top_bit(whole * 2 + 1) << 7  # in units of 2**-32
    threshold = (whole & 1).equals(0).select(half_ulp + HALF + 1, HALF - half_ulp)
    return (high | low.differs(0).select(1, 0)).below(threshold).select(0, 1)


def _float64_rounds_up(whole: Word, fraction: list[Word]) -> Word:
    """Decide the float64 rule's rounding: a tie goes up.

    Just below 1/2, the leading bit is worth a quarter.
    """
    _, low, high = fraction
    half_ulp = _top_bit(whole * 4 + 1) << 9  # in units of 2**-64
    nudged = Wide(high, low) + Wide.unsigned(half_ulp)
    return (high | nudged.high).shift_right_unsigned(31)


def _top_bit(value: Word) -> Word:
    return (_fill_down(value, 16) >> 1) + 1


def _fill_down(value: Word, bits: int) -> Word:
    """Set every bit below the highest one of a value that has at most `bits`."""
    for step in range((bits - 1).bit_length()):
        value |= value >> (1 << step)
    return value
