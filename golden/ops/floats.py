"""Layers that compute in floating point. Their arithmetic is in reference/floats.py."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.base import schema
from bittrue.errors import InputError
from bittrue.golden.ops.base import NoAccumulator, checked_shape
from bittrue.golden.ops.elementwise import Binary
from bittrue.golden.ops.weighted import Convolution, Dense, Products
from bittrue.golden.ops.window import Padding, Pair

FLOAT32 = np.dtype(np.float32)
HALVES = ("float16", "bfloat16")


class FloatLayer(NoAccumulator):
    """A float layer that a backend runs, unlike the conversions that the host does."""

    input_dtype: np.dtype[Any] = FLOAT32
    output_dtype: np.dtype[Any] = FLOAT32


class FloatWeighted(FloatLayer, Products):
    """y = bias + sum(x * w). `bias` is float32, one for each output channel, and +0 if absent."""

    def __init__(self, weights: ArrayLike, bias: ArrayLike | None, name: str | None) -> None:
        self.given_name = name
        self._set_weights(_rounded("weights", weights, self.input_dtype))
        channels = len(self.weights)
        self.has_bias = bias is not None
        given = _rounded("bias", 0 if bias is None else bias, FLOAT32)
        if given.ndim > 1 or given.size not in (1, channels):
            raise InputError(f"bias must have 1 or {channels} values, not shape {given.shape}")
        self.bias: NDArray[np.float32] = np.broadcast_to(given, channels)

    def arguments(self) -> dict[str, Any]:
        optional = {"bias": self.bias if self.has_bias else None, "name": self.given_name}
        return super().arguments() | optional


class FloatConv2d(FloatWeighted, Convolution):
    """A float32 convolution of NHWC activations with OHWI weights."""

    kind = "float32 conv2d"

    def __init__(
        self,
        input_shape: Sequence[int],
        weights: ArrayLike,
        *,
        bias: ArrayLike | None = None,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: Padding = "valid",
        groups: int = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(weights, bias, name)
        self._set_shapes(input_shape, stride, dilation, padding, groups)

    def as_conv(self) -> "FloatConv2d":
        return self


class _FloatDense(FloatWeighted, Dense):
    def __init__(
        self,
        input_shape: Sequence[int],
        weights: ArrayLike,
        *,
        bias: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(weights, bias, name)
        self._set_shapes(input_shape)


class FloatLinear(_FloatDense):
    """A float32 fully connected layer over the last axis, with weights as [outputs][inputs]."""

    kind = "float32 linear"

    def as_conv(self) -> FloatConv2d:
        """Return the 1x1 convolution that reads and writes the same bytes."""
        bias = self.bias if self.has_bias else None
        return FloatConv2d(*self._as_pointwise(), bias=bias, name=self.name)


class HalfLinear(_FloatDense):
    """A fully connected layer in float16 or bfloat16, whose bias and sums are float32.

    Tensor cores do not say how they add, so only this layer is compared with a tolerance.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        weights: ArrayLike,
        *,
        dtype: str = "float16",
        bias: ArrayLike | None = None,
        name: str | None = None,
    ) -> None:
        import ml_dtypes

        dtype = schema.choose("dtype", str(dtype), HALVES)
        self.kind = f"{dtype} linear"
        scalar = ml_dtypes.bfloat16 if dtype == "bfloat16" else np.float16
        self.input_dtype = self.output_dtype = np.dtype(scalar)
        super().__init__(input_shape, weights, bias=bias, name=name)


class FloatElementwise(FloatLayer):
    """One instruction for each output, so that a chain of them can share a kernel."""


class _FloatBinary(FloatElementwise, Binary):
    def __init__(self, shape: Sequence[int], other_shape: Sequence[int] | None = None) -> None:
        super().__init__((shape, shape if other_shape is None else other_shape))

    def arguments(self) -> dict[str, Any]:
        return dict(zip(("shape", "other_shape"), self.input_shapes, strict=True))


class FloatAdd(_FloatBinary):
    """a + b in float32. The operands broadcast as in numpy."""

    kind = "float32 add"


class FloatMul(_FloatBinary):
    """a * b in float32. The operands broadcast as in numpy."""

    kind = "float32 mul"


class FloatRelu(FloatElementwise):
    """x where x > 0, and otherwise +0, for a NaN too."""

    kind = "float32 relu"

    def __init__(self, shape: Sequence[int]) -> None:
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name in HALVES  # numpy gives bfloat16 no kind


def numbers(what: str, values: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must be a rectangular array of numbers") from None
    if array.dtype.kind not in "iu" and not is_float(array.dtype):
        raise InputError(f"{what} must hold real numbers, not {array.dtype} values")
    return array


def _rounded(what: str, values: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return a read-only copy in `dtype`."""
    array = numbers(what, values)
    with np.errstate(all="ignore"):
        copy = np.array(array, dtype, order="C")
        if (np.isfinite(array) & ~np.isfinite(copy)).any():
            raise InputError(f"a value of {what} is too large for {dtype}")
    copy.flags.writeable = False
    return copy
