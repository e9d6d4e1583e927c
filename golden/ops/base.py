"""What a layer is: shapes, constants and options, checked once. No arithmetic lives here."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bittrue.errors import InputError
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant

MAX_ELEMENTS = 2**26  # of any one tensor
MAX_MACS = 2**36
IMAGE_AXES = ("batch", "height", "width", "channels")


class Layer:
    """An operation on tensors, int8 unless it says otherwise. Shapes include the batch axis."""

    kind: str
    given_name: str | None = None
    input_shape: tuple[int, ...]
    other_shapes: tuple[tuple[int, ...], ...] = ()  # of the operands after the first
    output_shape: tuple[int, ...]
    input_dtype: np.dtype[Any] = np.dtype(np.int8)
    other_dtypes: tuple[np.dtype[Any], ...] = ()  # if any differs from the first operand's
    output_dtype: np.dtype[Any] = np.dtype(np.int8)
    requant: Requant | None = None

    @property
    def name(self) -> str:
        """The user's own text: never paste it into generated code."""
        return self.kind if self.given_name is None else self.given_name

    @property
    def input_shapes(self) -> tuple[tuple[int, ...], ...]:
        return self.input_shape, *self.other_shapes

    @property
    def input_dtypes(self) -> tuple[np.dtype[Any], ...]:
        if self.other_dtypes:
            return self.input_dtype, *self.other_dtypes
        return (self.input_dtype,) * len(self.input_shapes)

    @property
    def macs(self) -> int:
        """Multiply-accumulates in one run, padded taps included."""
        return 0


def checked_shape(what: str, shape: Sequence[int], axes: Sequence[str] = ()) -> tuple[int, ...]:
    """`shape` as a tuple of positive sizes, one for each of `axes` if those are given."""
    array = validate.integers(what, shape, (1, MAX_ELEMENTS))
    if array.ndim != 1 or (axes and array.size != len(axes)):
        wanted = f"({', '.join(axes)})" if axes else "a list of sizes"
        raise InputError(f"{what} must be {wanted}, not {array.tolist()}")
    sizes = tuple(array.tolist())
    if math.prod(sizes) > MAX_ELEMENTS:
        raise InputError(f"{what} {sizes} is over the limit of {MAX_ELEMENTS:,} elements")
    return sizes


def checked_integer_type(dtype: DTypeLike) -> np.dtype[Any]:
    if np.dtype(dtype).kind != "i":
        raise InputError(f"the type must be int8, int16, int32 or int64, not {np.dtype(dtype)}")
    return np.dtype(dtype)


def checked_macs(macs: int) -> None:
    if macs > MAX_MACS:
        raise InputError(f"the layer needs {macs:,} MACs, over the limit of {MAX_MACS:,}")


def checked_axis(axis: int, shape: Sequence[int]) -> int:
    """Negative axes count from the end."""
    return validate.integer("the axis", axis, (-len(shape), len(shape) - 1)) % len(shape)


def checked_clamp(clamp: Sequence[int]) -> tuple[int, int]:
    bounds = validate.integers("clamp", clamp, validate.INT8)
    if bounds.shape != (2,) or bounds[0] > bounds[1]:
        raise InputError(f"clamp must be (lowest, highest), not {bounds.tolist()}")
    return int(bounds[0]), int(bounds[1])
