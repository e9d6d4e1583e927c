"""The base class of layers, which hold checked shapes, constants and options but no arithmetic."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant

MAX_ELEMENTS = 2**26  # of any one tensor
MAX_MACS = 2**36
IMAGE_AXES = ("batch", "height", "width", "channels")
INT8_ENDS = np.array(validate.INT8, np.int64)

Sums = NDArray[np.int64]

_ATTRIBUTES = {  # where a constructor's argument is kept, if not under its own name
    "shape": "input_shape",
    "shapes": "input_shapes",
    "dtype": "output_dtype",
    "kernel": "window.kernel",
    "stride": "window.stride",
    "dilation": "window.dilation",
    "padding": "window.sides",
}


class Layer(ABC):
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

    @abstractmethod
    def sum_range(self) -> Sums | None:
        """Return the accumulator's extremes before it wraps, as [lowest, highest][channel].

        There is one column for each of the layer's scales.
        """

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, from which `from_arguments` makes an equal layer."""
        return {name: read(self) for name, read in _readers(type(self).__init__).items()}

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        return cls(**arguments)


class NoAccumulator(Layer):
    """A layer that keeps no 32-bit sum, and so has none that can overflow."""

    def sum_range(self) -> None:
        return None


@cache
def _readers(constructor: Any) -> dict[str, "attrgetter[Any]"]:
    _, *parameters = inspect.signature(constructor).parameters.values()
    names = (each.name for each in parameters if each.kind is not each.VAR_KEYWORD)
    return {name: attrgetter(_ATTRIBUTES.get(name, name)) for name in names}


def checked_shape(what: str, shape: Sequence[int], axes: Sequence[str] = ()) -> tuple[int, ...]:
    """Return `shape` as a tuple of positive sizes, one for each of `axes` if given."""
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
    """Return the axis counted from 0. A negative one counts from the end."""
    return validate.integer("the axis", axis, (-len(shape), len(shape) - 1)) % len(shape)


def checked_clamp(clamp: Sequence[int]) -> tuple[int, int]:
    bounds = validate.integers("clamp", clamp, validate.INT8)
    if bounds.shape != (2,) or bounds[0] > bounds[1]:
        raise InputError(f"clamp must be (lowest, highest), not {bounds.tolist()}")
    return int(bounds[0]), int(bounds[1])
