"""Requantisation, in the instruction stream."""

from numpy.typing import ArrayLike

from bittrue.golden.analysis.equivalence import cheapest_rule
from bittrue.golden.quant.rounding import FLOAT_RULES, Requant
from bittrue.isa.builder import Word
from bittrue.isa.kernels.float_rules import scale_as_float
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.wide import Wide


def requantise(
    k: LayerBuilder,
    total: Word,
    channel: Word,
    requant: Requant,
    sums: tuple[ArrayLike, ArrayLike],
    zero_point: int,
    clamp: tuple[int, int],
) -> Word:
    """Turns a sum into its int8 code. `sums` are the lowest and highest of each channel."""
    lowest, highest = (bound - zero_point for bound in clamp)
    requant = cheapest_rule(requant, sums, (lowest, highest))
    if requant.rule in FLOAT_RULES:
        scaled = scale_as_float(k, total, channel, requant)
    else:
        product = Wide.product(total, k.per_channel("multiplier", requant.multiplier, channel))
        rounding = _round_once if requant.rule == "single" else _round_twice
        scaled = rounding(product, k.per_channel("shift", requant.shift, channel), requant)
    # The zero point goes in after the clamp, where it cannot overflow.
    return scaled.clamp(lowest, highest) + zero_point


def _round_twice(product: Wide, shift: Word, requant: Requant) -> Word:
    if requant.shift.min() >= 0:
        scaled = round_up(product, shift.builder.constant(requant.fraction_bits)).low
    else:
        # Only a scale above 1 can leave int32, and its channel is not shifted again, so
        # saturating here changes nothing that the clamp lets through.
        scaled = round_up(product, shift.min(0) + requant.fraction_bits).saturate()
        shift = shift.max(0)
    return round_away(scaled, shift) if requant.shift.max() > 0 else scaled


def _round_once(product: Wide, shift: Word, requant: Requant) -> Word:
    """Counts whole halves, in two shifts because the point may be 62 places up."""
    if requant.shift.min() > 0:
        halves = (product >> requant.fraction_bits).low >> (shift - 1)
    else:
        first = shift.min(1) + (requant.fraction_bits - 1)
        halves = (product >> first).saturate() >> (shift - 1).max(0)
    return (halves >> 1) + (halves & 1)


def round_up(value: Wide, places: Word) -> Wide:
    """value / 2**places with ties upward, for 1 to 31 places."""
    return (value + Wide.unsigned(1 << (places - 1))) >> places


def round_away(value: Word, places: Word) -> Word:
    """value / 2**places with ties away from zero, for 0 to 31 places."""
    sign = value >> 31
    half = (1 << places).shift_right_unsigned(1)
    magnitude = ((value ^ sign) - sign + half).shift_right_unsigned(places)
    return (magnitude ^ sign) - sign
