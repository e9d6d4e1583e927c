"""A layer's weights and scales, in the order that its pass reads them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bittrue.golden import validate
from bittrue.golden.layers import Conv2d, WeightedLayer
from bittrue.golden.rounding import SHIFTS
from bittrue.rtlgen.nest import GROUP, TILE, Nest, ceil_div
from bittrue.rtlgen.split import Split

Words = NDArray[np.int64]  # [address][lane]

_ROUNDS_TWICE = 1 << 6  # in a shift word


@dataclass(frozen=True)
class Constants:
    weights: Words
    weight_zeros: Words
    biases: Words
    multipliers: Words
    shifts: Words


def weights_need_no_offset(layer: WeightedLayer, bits: int) -> bool:
    """Whether the weights still fit `bits` once their zero points are taken off."""
    low, high = validate.signed_range(bits)
    centred = _centred(layer)
    return bool(low <= centred.min() and centred.max() <= high)


def sum_widths(layer: WeightedLayer, fast_mac: bool) -> tuple[int, int]:
    """The bits that hold every sum that any input can give: before, and after, the bias."""
    weights = _centred(layer)
    offset = 0 if fast_mac else layer.input_zero_point
    ends = np.stack([weights * (end - offset) for end in validate.INT8])
    sums = np.stack([ends.min(axis=0), ends.max(axis=0)]).sum(axis=-1)
    return _signed_bits(sums), _signed_bits(sums + _bias(layer, fast_mac))


def conv_constants(
    layer: Conv2d, nest: Nest, split: Split, fast_mac: bool, multiplier_bits: int
) -> Constants:
    run_steps, columns, rows = (loop.turns for loop in nest.loops[:TILE])
    codes = _centred(layer) if fast_mac else layer.weights.astype(np.int64)
    runs = _padded(codes.reshape(len(codes), rows * columns, -1), 2, run_steps * split.in_lanes)
    tiles = _tiles(runs.reshape(len(codes), nest.steps, split.in_lanes), nest, split)
    requant = layer.requant

    def rows_of(values: NDArray[np.int64]) -> Words:
        return _scale_rows(values, nest, split)

    return Constants(
        weights=tiles.transpose(0, 2, 1, 3).reshape(-1, split.out_lanes * split.in_lanes),
        weight_zeros=_tiles(layer.weight_zero_point, nest, split),
        biases=rows_of(_bias(layer, fast_mac)),
        multipliers=rows_of(requant.multiplier << multiplier_bits - requant.fraction_bits),
        shifts=rows_of(requant.shift - SHIFTS[0] + (requant.shift > 0) * _ROUNDS_TWICE),
    )


def _centred(layer: WeightedLayer) -> NDArray[np.int64]:
    return layer.weights.reshape(len(layer.weights), -1) - layer.weight_zero_point[:, None]


def _bias(layer: WeightedLayer, fast_mac: bool) -> NDArray[np.int64]:
    """Padding reads as the input's zero point, so that can always be folded into the bias."""
    folded: NDArray[np.int64] = layer.bias - layer.input_zero_point * _centred(layer).sum(axis=1)
    return folded if fast_mac else layer.bias


def _signed_bits(values: NDArray[np.int64]) -> int:
    return max(int(values.max()), ~int(values.min())).bit_length() + 1


def _tiles(by_channel: NDArray[np.int64], nest: Nest, split: Split) -> NDArray[np.int64]:
    """Turns the first axis, output channels, into two: tiles and output lanes."""
    rest = by_channel.shape[1:]
    groups = by_channel.reshape(nest.loops[GROUP].turns, -1, *rest)
    tiles = _padded(groups, 1, nest.loops[TILE].turns * nest.lanes).reshape(-1, nest.lanes, *rest)
    return _padded(tiles, 1, split.out_lanes)


def _scale_rows(by_channel: NDArray[np.int64], nest: Nest, split: Split) -> Words:
    """One row for each beat that a pixel's tiles drain in."""
    width = split.requantisers
    beats = ceil_div(split.out_lanes, width)
    rows = _padded(_tiles(by_channel, nest, split), 1, beats * width).reshape(-1, beats, width)
    real = _tiles(np.ones_like(by_channel), nest, split)[:, ::width]
    return rows[real > 0]


def _padded(values: NDArray[np.int64], axis: int, size: int) -> NDArray[np.int64]:
    return np.pad(values, [(0, (size - n) * (i == axis)) for i, n in enumerate(values.shape)])
