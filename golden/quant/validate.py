"""Check the values that users pass to a layer, and convert them to a canonical form."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError

INT8 = (-128, 127)
INT16 = (-(2**15), 2**15 - 1)
INT32 = (-(2**31), 2**31 - 1)


def signed_range(bits: int) -> tuple[int, int]:
    return -(1 << (bits - 1)), (1 << (bits - 1)) - 1


def type_range(dtype: np.dtype[Any]) -> tuple[int, int]:
    return signed_range(8 * dtype.itemsize)


def signed_bits(values: NDArray[np.integer[Any]]) -> int:
    """Return the fewest two's complement bits that hold every value."""
    return max(int(values.max()), ~int(values.min())).bit_length() + 1


def integers(what: str, values: object, bounds: tuple[int, int]) -> NDArray[Any]:
    """Return `values` as an integer array, with every element within the inclusive `bounds`."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must be a rectangular array of integers") from None
    if not array.size:
        raise InputError(f"{what} is empty")
    if array.dtype.kind == "O" and all(type(value) is int for value in array.flat):
        raise InputError(f"{what} must be within {bounds[0]} to {bounds[1]}")
    if array.dtype.kind not in "iu":
        found = f"{array.dtype} values" if array.ndim else repr(values)
        raise InputError(f"{what} must hold integers, not {found}")
    low, high = bounds
    if not low <= array.min() <= array.max() <= high:
        index = first((array < low) | (array > high))
        place = str(index) if array.ndim else ""
        raise InputError(f"{what}{place} is {array[tuple(index)]}, outside {low} to {high}")
    return array


def first(flags: NDArray[np.bool_]) -> list[int]:
    """Return the index of the first true flag. numpy.argwhere could take gigabytes to list all."""
    return [int(axis) for axis in np.unravel_index(flags.argmax(), flags.shape)]


def integer(what: str, value: object, bounds: tuple[int, int]) -> int:
    array = integers(what, value, bounds)
    if array.ndim:
        raise InputError(f"{what} must be one integer, not {array.tolist()}")
    return int(array)


def code(what: str, value: object) -> int:
    """Check one quantized int8 value, such as a zero point."""
    return integer(what, value, INT8)


def repeated(what: str, values: object, count: int, bounds: tuple[int, int]) -> NDArray[np.int64]:
    """Return exactly `count` integers. A single one is repeated."""
    array = integers(what, values, bounds)
    if array.ndim > 1 or array.size not in (1, count):
        raise InputError(f"{what} must have 1 or {count} values, not shape {array.shape}")
    return frozen(np.broadcast_to(array, count), np.int64)


def pair(what: str, values: object, bounds: tuple[int, int]) -> tuple[int, int]:
    one, other = repeated(what, values, 2, bounds).tolist()
    return one, other


def frozen(array: NDArray[Any], dtype: type[np.generic]) -> NDArray[Any]:
    """Return a read-only copy, so that a layer cannot change after it was checked."""
    copy = np.array(array, dtype, order="C")
    copy.flags.writeable = False
    return copy
