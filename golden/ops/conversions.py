"""The conversions between a model's float inputs or outputs and integers. The host runs them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bittrue.golden.ops.base import NoAccumulator, checked_integer_type, checked_shape
from bittrue.golden.quant import scales, validate

Adjustment = tuple[Literal["add", "multiply", "divide"], NDArray[np.float32]]


class Conversion(NoAccumulator):
    def __init__(
        self, shape: Sequence[int], scale: float, zero_point: int, dtype: DTypeLike
    ) -> None:
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)
        self.scale = np.float32(scales.as_stored("the scale", scale))
        self.bounds = validate.type_range(checked_integer_type(dtype))
        self.zero_point = validate.integer("the zero point", zero_point, self.bounds)


class Quantize(Conversion):
    """y = round(x / scale) + zero_point in float32, with ties away or to even.

    With `by_reciprocal`, x is multiplied by the rounded 1 / scale instead. `adjustments` normalize
    x first: each is one float32 operation with a constant that broadcasts.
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
        dtype: DTypeLike = np.int8,
        adjustments: Sequence[Adjustment] = (),
    ) -> None:
        super().__init__(shape, scale, zero_point, dtype)
        self.ties, self.by_reciprocal, self.output_dtype = ties, by_reciprocal, np.dtype(dtype)
        self.adjustments = tuple(adjustments)
        if adjustments:
            self.kind = "normalize_and_quantize"


class Dequantize(Conversion):
    """y = (x - zero_point) * scale, in float32."""

    kind = "dequantize"
    output_dtype = np.dtype(np.float32)

    def __init__(
        self, shape: Sequence[int], scale: float, zero_point: int, dtype: DTypeLike = np.int8
    ) -> None:
        super().__init__(shape, scale, zero_point, dtype)
        self.input_dtype = np.dtype(dtype)


class HostSoftmax(NoAccumulator):
    """A final softmax of floats over `axes`, computed in float64 and rounded to float32.

    With `is_log`, the result is its logarithm.
    """

    kind = "softmax"
    input_dtype = output_dtype = np.dtype(np.float32)

    def __init__(self, shape: Sequence[int], axes: Sequence[int], is_log: bool = False) -> None:
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)
        self.axes, self.is_log = tuple(axes), is_log
        if is_log:
            self.kind = "log_softmax"
