"""Choose inputs whose accumulators land where requantization can fail: steps, ties and clamps."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.base import Sums
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import rescale

Weighted = Conv2d | Linear
Span = tuple[int, int]
Reach = tuple[Sums, Sums]  # each channel's lowest and highest sum

_PAIRS = 24  # of inputs that are tried together for the last few units of a sum
_TRIED = 2**16  # sums that are searched for a disagreement
_LEVELS = 2**14  # channels times output values that are searched for a tie


def first_sums(layer: Weighted, levels: Sums) -> Sums:
    """Return the smallest accumulator whose unclamped output reaches each level.

    Channels are on the last axis.
    """
    low = np.full(np.broadcast_shapes(levels.shape, layer.bias.shape), -(2**31))
    for bit in reversed(range(32)):
        below = rescale(low + (1 << bit) - 1, layer.requant) + layer.output_zero_point < levels
        low += below << bit
    return low.clip(max=2**31 - 1)


def steps(
    layer: Weighted, reach: Reach, sign: int, tie: int | None, rng: np.random.Generator
) -> Sums:
    """Return, for each channel, an accumulator at which the output goes up by one.

    It is next to a tie if possible.

    `tie` is 0 for the first of two roundings, 1 for the last, and None for neither.
    """
    levels = rng.permutation(
        np.arange(layer.clamp[0] + 1, max(layer.clamp[1], layer.clamp[0] + 1) + 1)
    )
    sums = first_sums(layer, levels[: max(_LEVELS // len(layer.bias), 8), None])
    score = 4 * ((reach[0] < sums) & (sums <= reach[1])) + 2 * (sign * sums > 0)
    requant = layer.requant
    if tie is not None:
        point = requant.fraction_bits + (requant.shift if tie else np.minimum(requant.shift, 0))
        whole = 1 << np.minimum(point, 62)
        for side in (sums, sums - 1):
            score |= side * requant.multiplier % whole == whole // 2
    return np.asarray(sums[score.argmax(axis=0), np.arange(sums.shape[1])])


def telling(
    outputs: Sequence[Callable[[Weighted, Sums], Sums]],
    rng: np.random.Generator,
    layer: Weighted,
    reach: Reach,
) -> Sums:
    """Search each channel for an accumulator on which these requantization rules disagree."""
    ends = first_sums(layer, np.array(layer.clamp)[:, None])
    low, high = (end.clip(*reach) for end in ends)
    sums = rng.integers(low, high + 1, (max(_TRIED // len(low), 8), len(low)))
    one, other = (outputs[n](layer, sums) for n in rng.choice(len(outputs), 2, replace=False))
    return np.asarray(sums[(one != other).argmax(axis=0), np.arange(len(low))])


def reach(layer: Weighted, span: Span) -> Reach:
    """Return each channel's lowest and highest accumulator, for inputs in `span`."""
    weights = layer.weights.reshape(len(layer.bias), -1) - layer.weight_zero_point[:, None]
    ends = [weights * (end - layer.input_zero_point) for end in span]
    return np.minimum(*ends).sum(axis=1) + layer.bias, np.maximum(*ends).sum(axis=1) + layer.bias


def taps(layer: Weighted, channel: int, rng: np.random.Generator) -> tuple[NDArray[Any], Sums]:
    """Return the flat input indices that one output of a channel reads, and their weights."""
    weights = layer.weights[channel] - layer.weight_zero_point[channel]
    if isinstance(layer, Linear):
        row = rng.integers(math.prod(layer.input_shape[:-1]))
        return row * len(weights) + np.arange(len(weights)), weights
    window, (_, height, width, depth) = layer.window, layer.input_shape
    rows, columns, inputs = np.indices(weights.shape)
    corner = np.array(window.output) // 2 * window.stride - window.pad_before
    y, x = corner[0] + rows * window.dilation[0], corner[1] + columns * window.dilation[1]
    first = channel // (len(layer.bias) // layer.groups) * weights.shape[-1]
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return ((y * width + x) * depth + first + inputs)[inside], weights[inside]


def hit(
    layer: Weighted, x: Sums, span: Span, channel: int, target: int, rng: np.random.Generator
) -> None:
    """Change the flat input `x` to bring one of the channel's sums to `target`, or near it."""
    places, weights = taps(layer, channel, rng)
    places, weights = places[weights != 0], weights[weights != 0]
    left = target - int(layer.bias[channel] + weights @ (x[places] - layer.input_zero_point))
    for n in np.argsort(-np.abs(weights), kind="stable").tolist():
        if not left:
            return
        weight, value = int(weights[n]), int(x[places[n]])
        x[places[n]] = moved = min(max(value + round(left / weight), span[0]), span[1])
        left -= weight * (moved - value)
    values = np.arange(span[0], span[1] + 1)
    for _ in range(_PAIRS if left and len(places) > 1 else 0):
        one, other = rng.choice(len(places), 2, replace=False)
        change, rest = np.divmod(left - weights[one] * (values - x[places[one]]), weights[other])
        partner = x[places[other]] + change
        if (fit := np.flatnonzero((rest == 0) & (partner >= span[0]) & (partner <= span[1]))).size:
            x[places[[one, other]]] = values[fit[0]], partner[fit[0]]
            return
