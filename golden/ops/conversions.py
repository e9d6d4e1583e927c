"""The layers between a model's float edges and its codes, which the host runs."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from bittrue.golden.ops.base import Layer, checked_shape
from bittrue.golden.quant import scales, validate


class Conversion(Layer):
    def __init__(self, shape: Sequence[int], scale: float, zero_point: int) -> None:
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)
        self.scale = np.float32(scales.as_stored("the scale", scale))
        self.zero_point = validate.code("the zero point", zero_point)


class Quantize(Conversion):
    """y = round(x / scale) + zero_point in float32, with ties away or to even.

    With `by_reciprocal`, x is multiplied by the rounded 1 / scale instead.
    """

    kind = "quantize"
    input_dtype = np.dtype(np.float32)

    def __init__(
        self,
        shape: Sequence[int],
        scale: float,
        zero_point: int,
        ties: Literal["away", "even"],
        by_reciprocal: bool = False,
    ) -> None:
        super().__init__(shape, scale, zero_point)
        self.ties, self.by_reciprocal = ties, by_reciprocal


class Dequantize(Conversion):
    """y = (x - zero_point) * scale, in float32."""

    kind = "dequantize"
    output_dtype = np.dtype(np.float32)


class HostSoftmax(Layer):
    """A final softmax of floats over `axes`, computed in float64 and rounded to float32."""

    kind = "softmax"
    input_dtype = output_dtype = np.dtype(np.float32)

    def __init__(self, shape: Sequence[int], axes: Sequence[int]) -> None:
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)
        self.axes = tuple(axes)
