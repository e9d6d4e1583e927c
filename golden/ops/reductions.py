"""Layers that reduce a window or some axes to one value."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import (
    IMAGE_AXES,
    INT8_ENDS,
    Layer,
    NoAccumulator,
    Sums,
    checked_axis,
    checked_clamp,
    checked_shape,
)
from bittrue.golden.ops.window import Padding, Pair, Window
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant

MAX_WINDOW = 2**16  # taps of a pool
MAX_MEAN = 2**23  # terms, whose sum must fit 32 bits


class Pool(Layer):
    """A window over each channel of an NHWC image. Padding is ignored."""

    def __init__(
        self,
        input_shape: Sequence[int],
        kernel: Pair,
        *,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: Padding = "valid",
        clamp: Sequence[int] = validate.INT8,
    ) -> None:
        self.input_shape = checked_shape("input_shape", input_shape, IMAGE_AXES)
        batch, height, width, channels = self.input_shape
        self.window = Window.over((height, width), kernel, stride, dilation, padding)
        self.output_shape = checked_shape(
            "the output's shape", (batch, *self.window.output, channels)
        )
        self.clamp = checked_clamp(clamp)
        self.taps = math.prod(self.window.kernel)
        if self.taps > MAX_WINDOW:
            raise InputError(f"a window of {self.taps:,} taps is over the limit of {MAX_WINDOW:,}")
        if not self.counts.all():
            raise InputError("a window lies wholly in the padding")

    @property
    def counts(self) -> NDArray[np.int64]:
        """How many taps of each output position are inside the image."""
        rows, columns = (self._counts_along(axis) for axis in (0, 1))
        return np.asarray(np.outer(rows, columns), np.int64)

    def _counts_along(self, axis: int) -> NDArray[np.int64]:
        window, step = self.window, self.window.dilation[axis]
        starts = np.arange(window.output[axis]) * window.stride[axis] - window.pad_before[axis]
        first = np.maximum(-(starts // step), 0)
        last = np.minimum((window.image[axis] - 1 - starts) // step, window.kernel[axis] - 1)
        return np.asarray(np.maximum(last - first + 1, 0))


class MaxPool(Pool, NoAccumulator):
    kind = "max_pool"


class AveragePool(Pool):
    """y = clamp(sum / count) on the quantized values, with ties away from zero."""

    kind = "average_pool"

    def sum_range(self) -> Sums:
        return np.outer(INT8_ENDS, self.counts.max())


class ScaledPool(Pool):
    """y = clamp(requant[count - 1](sum(x - input_zero_point)) + output_zero_point).

    `requant` has one scale, or one for each count of taps inside the image.
    """

    kind = "average_pool"
    requant: Requant

    def __init__(
        self, pool: Pool, requant: Requant, input_zero_point: int = 0, output_zero_point: int = 0
    ) -> None:
        super().__init__(**pool.arguments())
        self.pool = pool
        self.requant = requant.per_channel(self.taps)
        self.input_zero_point = validate.code("input_zero_point", input_zero_point)
        self.output_zero_point = validate.code("output_zero_point", output_zero_point)

    def sum_range(self) -> Sums:
        return np.outer(INT8_ENDS - self.input_zero_point, np.arange(self.taps) + 1)

    def arguments(self) -> dict[str, Any]:
        """Return the pool's arguments in place of the pool."""
        own = super().arguments()
        del own["pool"]
        return self.pool.arguments() | own

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        names = ("requant", "input_zero_point", "output_zero_point")
        own = {name: arguments.pop(name) for name in names if name in arguments}
        return cls(AveragePool(**arguments), **own)


class Mean(Layer):
    """y = requant(bias + sum(x - input_zero_point)) + output_zero_point. Axes stay, with size 1."""

    kind = "mean"
    requant: Requant
    clamp = validate.INT8

    def __init__(
        self,
        input_shape: Sequence[int],
        axes: Sequence[int],
        requant: Requant,
        input_zero_point: int = 0,
        output_zero_point: int = 0,
        bias: int = 0,
    ) -> None:
        self.bias = validate.integer("bias", bias, validate.INT32)
        self.input_shape = shape = checked_shape("input_shape", input_shape)
        self.axes = tuple(sorted({checked_axis(axis, shape) for axis in axes}))
        self.output_shape = tuple(1 if n in self.axes else size for n, size in enumerate(shape))
        self.count = math.prod(shape[axis] for axis in self.axes)
        if self.count > MAX_MEAN:
            raise InputError(f"a mean of {self.count:,} terms is over the limit of {MAX_MEAN:,}")
        self.requant = requant.per_channel(1)
        self.input_zero_point = validate.code("input_zero_point", input_zero_point)
        self.output_zero_point = validate.code("output_zero_point", output_zero_point)

    def sum_range(self) -> Sums:
        return np.outer(INT8_ENDS - self.input_zero_point, self.count) + self.bias


class ArgMax(NoAccumulator):
    """The index of the first largest value along an axis, which stays, with size 1."""

    kind = "arg_max"

    def __init__(self, input_shape: Sequence[int], axis: int, dtype: DTypeLike = np.int32) -> None:
        self.input_shape = shape = checked_shape("input_shape", input_shape)
        self.axis = checked_axis(axis, shape)
        self.output_shape = (*shape[: self.axis], 1, *shape[self.axis + 1 :])
        self.output_dtype = np.dtype(dtype)
        if self.output_dtype not in (np.int32, np.int64):
            raise InputError(f"an index must be int32 or int64, not {self.output_dtype}")
