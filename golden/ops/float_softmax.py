"""The softmaxes that add float32 exponentials: onnxruntime 1.32's and LiteRT 2.4's, on x86-64."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import NoAccumulator, checked_shape
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.quant import libm, scales, validate

MAX_STEPS = 2**16  # keeps each product with a table entry within 40 bits
HEADROOM = 5  # the largest sum is e**5 times smaller than the largest float32


class FloatSoftmax(NoAccumulator):
    """Over the last axis: y = min(even(e * steps / total) + output_zero_point, 127).

    e is table[the row's largest value - x]. `total` adds the row's e from first to last, rounding
    to float32 each time. The product and the quotient are exact, and ties go to even.
    """

    kind = "softmax"

    def __init__(
        self, shape: Sequence[int], input_scale: float, output_scale: float, output_zero_point: int
    ) -> None:
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)
        self.output_zero_point = validate.code("output_zero_point", output_zero_point)
        stored = _checked_output_scale(output_scale)
        self.steps = math.floor(np.float32(1) / np.float32(stored))
        scale = float(scales.as_stored("input_scale", input_scale))
        self.input_scale, self.output_scale = scale, stored
        share = np.finfo(np.float32).max / np.float32(self.input_shape[-1])
        offset = (float(np.float32(math.log(share))) - HEADROOM) / scale
        powers = [math.exp((offset - distance) * scale) for distance in range(256)]
        self.table: NDArray[np.float32] = validate.frozen(np.array(powers), np.float32)


class ReciprocalSoftmax(NoAccumulator):
    """y = min(round(e * (1 / (total * output_scale))) + output_zero_point, 127), as in LiteRT.

    e and `total` are as in FloatSoftmax, and every step rounds to float32. The last one sends ties
    upward; with `adds_half`, as for uint8, it adds 1/2 in float32 and truncates.
    """

    kind = "softmax"

    def __init__(
        self,
        shape: Sequence[int],
        scale: float,
        output_scale: float,
        output_zero_point: int = -128,
        adds_half: bool = False,
    ) -> None:
        """`scale` is beta * input_scale."""
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)
        self.scale = float(scales.as_stored("beta times the input's scale", scale))
        self.output_scale = _checked_output_scale(output_scale)
        self.output_zero_point = validate.code("output_zero_point", output_zero_point)
        self.adds_half = bool(adds_half)
        with np.errstate(over="ignore"):
            powers = libm.expf(np.arange(256, dtype=np.float32) * -np.float32(self.scale))
        self.table: NDArray[np.float32] = validate.frozen(powers, np.float32)


AnySoftmax = Softmax | FloatSoftmax | ReciprocalSoftmax


def _checked_output_scale(scale: float) -> float:
    stored = float(scales.as_stored("output_scale", scale))
    if stored < 1 / MAX_STEPS:
        raise InputError(f"a softmax's output scale must be at least 1/{MAX_STEPS}")
    return stored
