"""Transposed convolutions, and layers with weights on 16-bit inputs."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.analysis import ranges
from bittrue.golden.importers.steps import Steps
from bittrue.golden.ops.base import checked_shape
from bittrue.golden.ops.expression import Expression
from bittrue.golden.ops.movement import view
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.golden.ops.window import MAX_STEP
from bittrue.golden.quant import validate

# Builds a convolution from OHWI weights, the operator's channel for each of its outputs, and the
# padding as (top, bottom, left, right).
Convolve = Callable[[NDArray[Any], NDArray[np.intp], list[int]], Expression]


def transposed_convolution(
    steps: Steps,
    shape: Sequence[int],
    filters: NDArray[Any],
    convolve: Convolve,
    *,
    stride: Sequence[int],
    cropped: Sequence[int],
    size: Sequence[int],
    dilation: Sequence[int] = (1, 1),
    groups: int = 1,
    weight_zeros: ArrayLike = 0,
) -> Expression:
    """Express a transposed convolution as an ordinary convolution and two views.

    Pixel i of an NHWC input of `shape` adds tap k to pixel i * stride + k * dilation - cropped.
    Each output position within a stride uses only a few of the taps. So one ordinary convolution
    computes all those positions as channels, with no products wasted on gaps, and a view
    interleaves them.
    """
    strides = np.array(validate.pair("stride", stride, (1, MAX_STEP)))
    spacing = validate.pair("dilation", dilation, (1, MAX_STEP))
    crop = np.array(validate.pair("the padding", cropped, (0, MAX_STEP)))
    outputs, *kernel, depth = filters.shape
    reach = (np.array(kernel) - 1) * spacing + 1
    taps = -(-reach // strides)
    spread = np.empty(
        checked_shape("the weights", (outputs, *taps * strides, depth)), filters.dtype
    )
    spread[...] = np.reshape(weight_zeros, (-1, 1, 1, 1))
    spread[:, : reach[0] : spacing[0], : reach[1] : spacing[1]] = filters
    by_phase = spread.reshape(groups, -1, taps[0], strides[0], taps[1], strides[1], depth)
    weights = by_phase[:, :, ::-1, :, ::-1].transpose(0, 3, 5, 1, 2, 4, 6).reshape(-1, *taps, depth)
    channels = np.arange(outputs).reshape(groups, 1, -1).repeat(strides.prod(), axis=1).ravel()

    first = np.minimum(crop // strides, taps - 1)  # the first whole stride that is computed
    after = np.maximum((crop + size - 1) // strides - (np.array(shape[1:3]) - 1), 0)
    padding = np.stack([taps - 1 - first, after], axis=1).ravel().tolist()
    phases = convolve(weights, channels, padding)

    batch, rows, columns, _ = phases.shape
    split = (batch, rows, columns, groups, *strides, outputs // groups)
    interleave = view(split, lambda x: x.transpose(0, 1, 4, 2, 5, 3, 6), phases.dtype, "interleave")
    top, left = crop - first * strides
    wanted = np.s_[:, top : top + size[0], left : left + size[1]]
    whole = (batch, rows * strides[0], columns * strides[1], outputs)
    trim = view(whole, lambda x: x[wanted], phases.dtype, "transposed_conv2d")
    return steps.add(trim, steps.add(interleave, phases))


def wide_sums(
    steps: Steps, x: Expression, layer: Conv2d | Linear, zero_point: int = 0
) -> Expression:
    """Compute a layer's exact accumulators for an int16 input, by its high and low bytes.

    The layer must have no bias, and its own input zero point is ignored.
    """
    assert not layer.bias.any()
    high = steps.compute(x >> 8, "high_bytes", np.int8), zero_point >> 8
    low = steps.compute((x & 255) - 128, "low_bytes", np.int8), (zero_point & 255) - 128
    sums = []
    for half, zero in high, low:
        part = copy.copy(layer)
        part.input_zero_point = zero
        if ranges.wraps(part.sum_range()).any():
            raise InputError("so many weights on an int16 input that a sum can overflow 40 bits")
        sums.append(steps.add(RawSums(part), half))
    return (sums[0] << 8) + sums[1]
