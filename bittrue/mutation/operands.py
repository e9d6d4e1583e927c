"""More data for a layer than the one input that its example brings."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bittrue.golden.graph import Tensor
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.floats import is_float
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.strategies.floats import float_values
from bittrue.strategies.formulas import formula_values, typed_values
from bittrue.strategies.weighted import TEXTURES, textured

_WINDOWS = 8  # that follow the weights' signs, in one input


def more_operands(random: Generator, layer: Layer, given: Sequence[Tensor]) -> list[Tensor]:
    if isinstance(layer, Formula):
        return formula_values(random, layer)

    def like(x: Tensor) -> Tensor:
        if is_float(x.dtype):
            return float_values(random, x.shape, x.dtype)
        if x.dtype != np.int8:
            return typed_values(random, x.shape, x.dtype)
        match random.choice(["reordered", "textured", "nudged", "swept", "swept"]):
            case "reordered":
                return random.permutation(x.ravel()).reshape(x.shape)
            case "textured":
                return textured(random, random.choice(TEXTURES), x.shape, 8)
            case "nudged":  # the scales suit the given input, so these seldom saturate
                near = x + random.integers(-2, 3, x.shape)
            case _:  # a third of the levels are past an end, and give an extreme sum
                level = 150 * np.sin(random.uniform(-np.pi, np.pi))
                near = level * _uphill(random, layer, x.shape) + random.uniform(-2, 2, x.shape)
        return np.rint(near).clip(-128, 127).astype(np.int8)

    return [like(x) for x in given]


def _uphill(random: Generator, layer: Layer, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Return which way each input must move to raise the accumulators of some outputs."""
    layer = layer.layer if isinstance(layer, RawSums) else layer
    if not isinstance(layer, Conv2d | Linear):
        return np.ones(shape)
    conv = layer.as_conv()
    window, (outputs, *_, depth) = conv.window, conv.weights.shape
    slopes = np.ones(conv.input_shape)
    # Where windows overlap, the last one decides.
    for image, *position in random.permutation(list(np.ndindex(conv.output_shape[:3])))[:_WINDOWS]:
        channel = random.integers(outputs)
        first = channel // (outputs // conv.groups) * depth
        signs = np.sign(conv.weights[channel].astype(int) - conv.weight_zero_point[channel])
        corner = np.multiply(position, window.stride) - window.pad_before
        for tap in np.ndindex(*window.kernel):
            row, column = corner + np.multiply(tap, window.dilation)
            if 0 <= row < window.image[0] and 0 <= column < window.image[1]:
                slopes[image, row, column, first : first + depth] = signs[tap]
    return slopes.reshape(shape)
