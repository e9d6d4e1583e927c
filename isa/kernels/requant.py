"""Requantisation, in the instruction stream."""

from bittrue.golden.layers import WeightedLayer
from bittrue.isa.builder import Word
from bittrue.isa.kernels.plan import LayerBuilder
from bittrue.isa.wide import Wide


def requantise(k: LayerBuilder, layer: WeightedLayer, total: Word, channel: Word) -> Word:
    """Turns an output channel's sum into its int8 code."""
    requant = layer.requant
    multiplier = k.per_channel("multiplier", requant.multiplier, channel)
    shift = k.per_channel("shift", requant.shift, channel)
    if requant.shift.min() >= 0:
        scaled = round_up(Wide.product(total, multiplier), k.constant(requant.fraction_bits)).low
    else:
        # Only a scale above 1 can leave int32, and its channel is not shifted again, so
        # saturating here changes nothing that the clamp lets through.
        point = shift.min(0) + requant.fraction_bits
        scaled = round_up(Wide.product(total, multiplier), point).saturate()
        shift = shift.max(0)
    if requant.shift.max() > 0:
        scaled = round_away(scaled, shift)
    # The zero point goes in after the clamp, where it cannot overflow.
    lowest, highest = (bound - layer.output_zero_point for bound in layer.clamp)
    return scaled.clamp(lowest, highest) + layer.output_zero_point


def round_up(value: Wide, places: Word) -> Wide:
    """value / 2**places with ties upward, for 1 to 31 places."""
    return (value + Wide.unsigned(1 << places - 1)) >> places


def round_away(value: Word, places: Word) -> Word:
    """value / 2**places with ties away from zero, for 0 to 31 places."""
    sign = value >> 31
    half = (1 << places).shift_right_unsigned(1)
    magnitude = ((value ^ sign) - sign + half).shift_right_unsigned(places)
    return (magnitude ^ sign) - sign
