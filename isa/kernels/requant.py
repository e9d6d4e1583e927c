"""Requantization, as kernel IR."""

from bittrue.golden.analysis.equivalence import cheapest_rule
from bittrue.golden.ops.base import Sums
from bittrue.golden.ops.elementwise import Add, Mul
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.reductions import Mean
from bittrue.golden.quant.rounding import FLOAT_RULES, Requant
from bittrue.isa.builder import Word
from bittrue.isa.kernels.float_rules import scale_as_float
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.wide import Wide


def requantise_layer(k: LayerBuilder, layer: Add | Mul | Mean | MatMul, total: Word) -> Word:
    """Turn the sum of a layer with one scale into its output."""
    zero_point, clamp = layer.output_zero_point, layer.clamp
    requant = cheapest(layer.requant, layer.sum_range(), zero_point, clamp)
    return requantise(k, total, k.constant(0), requant, zero_point, clamp)


def cheapest(requant: Requant, sums: Sums, zero_point: int, clamp: tuple[int, int]) -> Requant:
    """Return the cheapest rule that gives the same outputs over the range of `sums`."""
    return cheapest_rule(requant, sums, (clamp[0] - zero_point, clamp[1] - zero_point))


def requantise(
    k: LayerBuilder,
    total: Word,
    channel: Word,
    requant: Requant,
    zero_point: int,
    clamp: tuple[int, int],
) -> Word:
    """Turn a sum into its int8 value."""
    lowest, highest = (bound - zero_point for bound in clamp)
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
    """Round once, by counting whole halves.

    It takes two shifts, as the point may be 62 places up.
    """
    if requant.shift.min() > 0:
        halves = (product >> requant.fraction_bits).low >> (shift - 1)
    else:
        first = shift.min(1) + (requant.fraction_bits - 1)
        halves = (product >> first).saturate() >> (shift - 1).max(0)
    return (halves >> 1) + (halves & 1)


def round_up(value: Wide, places: Word) -> Wide:
    """Divide by 2**places with ties upward, for 1 to 31 places."""
    return (value + Wide.unsigned(1 << (places - 1))) >> places


def round_away(value: Word, places: Word) -> Word:
    """Divide by 2**places with ties away from zero, for 0 to 31 places."""
    sign = value >> 31
    half = (1 << places).shift_right_unsigned(1)
    magnitude = ((value ^ sign) - sign + half).shift_right_unsigned(places)
    return (magnitude ^ sign) - sign
