"""Express a mean that rounds in floating point with integer layers that give the same outputs.

Such a mean is a step function of its sum. Rounding errors move some steps one sum away from a
straight line, so it equals either one fixed-point mean or a choice between two neighbouring ones.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import CODES, Add
from bittrue.golden.ops.reductions import Mean
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant, rescale

Integers = NDArray[np.int64]
StepFunction = Callable[[Integers], Integers]  # from sum(x - input_zero_point); never falls

_FAR = 2**30  # a sum beyond every step that can be fitted


def exact_mean(nearest: Mean, function: StepFunction) -> Sequence[Layer] | None:
    """Find a mean that equals `function`, or two means and the Add that combines them.

    `nearest` has the function's slope, as a "single" rule. None if the steps stray too far.
    """
    ends = (np.array(validate.INT8) - nearest.input_zero_point) * nearest.count
    lowest, highest = function(ends)
    outputs = CODES[1:][(lowest <= CODES[1:]) & (CODES[1:] <= highest + 1)]
    if nearest.requant.scale[0] * _FAR < 2 * len(CODES):
        return None
    steps = _first_sums(function, outputs)
    # Each output zero point gives the line another fractional offset.
    zero_points = CODES[np.argsort(np.abs(CODES - nearest.output_zero_point), kind="stable")]
    levels = np.arange(-255, 256)
    line = _first_sums(lambda sums: rescale(sums, nearest.requant), levels)
    lags = steps - line[outputs - zero_points[:, None] - levels[0]]
    best = np.ptp(lags, axis=1).argmin()
    if np.ptp(lags[best]) > 1:
        return None
    scaling = nearest.requant, nearest.input_zero_point, zero_points[best]
    means = [Mean(nearest.input_shape, nearest.axes, *scaling, -n) for n in np.unique(lags[best])]
    if len(means) == 1:
        return means
    sums = np.unique(np.clip([*ends, *steps, *(steps - 1), *(steps + 1)], *ends))
    return [*means, _choice(means, sums, function(sums))]


def _first_sums(function: StepFunction, outputs: Integers) -> Integers:
    """Bisect for the lowest sum that reaches each output."""
    low, high = np.full_like(outputs, -_FAR), np.full_like(outputs, _FAR)
    while (low < high).any():
        middle = (low + high) >> 1
        reached = function(middle) >= outputs
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return high


def _choice(means: Sequence[Mean], sums: Integers, wanted: Integers) -> Add:
    """Build the Add of two means that gives `wanted` at each of the rising `sums`.

    Each new pair of operands holds a value not seen before, whose term is still free.
    """
    operands = (
        np.clip(rescale(sums + mean.bias, mean.requant) + mean.output_zero_point, *validate.INT8)
        for mean in means
    )
    early: dict[int, int] = {}
    late: dict[int, int] = {}
    for a, b, y in zip(*operands, wanted, strict=True):
        if a in early:
            late.setdefault(b, y - early[a])
        else:
            early[a] = y - late.setdefault(b, 0)
    terms = [[side.get(code, 0) for code in CODES.tolist()] for side in (early, late)]
    choice = Add([mean.output_shape for mean in means], terms, Requant.from_scale(1))
    choice.kind = Mean.kind
    return choice
