"""Convert users' arrays to device buffers, and compare buffers with the expected ones."""

import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.base import array_files
from bittrue.base.files import Arrays, PathLike
from bittrue.errors import InputError
from bittrue.golden.ops.floats import is_float
from bittrue.golden.quant import validate
from bittrue.listing.launch_file import Tolerance


class Difference(NamedTuple):
    text: str
    byte: int  # the offset of the first wrong byte


def read_buffers(source: PathLike | Arrays, dtypes: Mapping[str, str]) -> Arrays:
    """Read each array as a device would hold it: little-endian, C order, in any stated type."""
    return {
        name: _buffer(f"the buffer {name!r}", array, dtypes.get(name))
        for name, array in _named(source).items()
    }


def _named(source: PathLike | Arrays) -> Arrays:
    arrays = (
        array_files.read_arrays(Path(source)) if isinstance(source, str | os.PathLike) else source
    )
    if not isinstance(arrays, Mapping):
        raise InputError("buffers need names: give a .npz, not a lone array")
    return arrays


def _numbers(what: str, values: ArrayLike, stated: str | None) -> NDArray[Any]:
    try:
        array = np.atleast_1d(values)
    except ValueError:
        raise InputError(f"{what} must be a rectangular array of numbers") from None
    # numpy's files have no bfloat16, so its bits come as 16-bit integers or as raw bytes.
    if stated == "bfloat16" and array.itemsize == 2 and array.dtype.kind in "iuV":
        bits = array if array.dtype.kind == "V" else array.astype(np.uint16)
        array = bits.view(_dtype(stated))
    if array.dtype.kind not in "biufc" and not is_float(array.dtype):
        hint = ": for bfloat16, say so in the launch's dtypes" if array.dtype == "V2" else ""
        raise InputError(f"{what} must hold numbers, not {array.dtype}{hint}")
    return np.ascontiguousarray(array, None if array.dtype.isnative else array.dtype.newbyteorder())


def _buffer(what: str, values: ArrayLike, stated: str | None) -> NDArray[Any]:
    array = _numbers(what, values, stated)
    dtype = _dtype(stated) if stated else array.dtype
    if {array.dtype.kind, dtype.kind} <= set("iu"):
        if array.size and array.itemsize != dtype.itemsize:  # or else the bytes are the same
            validate.integers(what, array, (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)))
    elif stated and not (is_float(array.dtype) and is_float(dtype)):
        raise InputError(f"{what} is {array.dtype.name}, but the launch's dtypes say {dtype}")
    with np.errstate(all="ignore"):
        return array.astype(dtype, copy=False)


def _dtype(name: str) -> np.dtype[Any]:
    return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def read_expected(source: PathLike | Arrays, dtypes: Mapping[str, str]) -> Arrays:
    """Reads the expected arrays in their own types: a wider reference must not be rounded."""
    arrays = _named(source)
    if not arrays:
        raise InputError("there are no expected buffers to compare")
    return {
        name: _numbers(f"the expected buffer {name!r}", array, dtypes.get(name))
        for name, array in arrays.items()
    }


def like(
    name: str, buffer: NDArray[Any], expected: NDArray[Any], allowed: Tolerance | None
) -> NDArray[Any]:
    """Return `expected` in a form that `difference` takes.

    Its type may differ from the buffer's if converting it loses nothing, or if both are floats and
    there is a tolerance.
    """
    if _by_value(buffer, expected, allowed) or expected.nbytes == buffer.nbytes:
        return expected
    floats, hint = is_float(expected.dtype) and is_float(buffer.dtype), ""
    if expected.size == buffer.size and (
        floats or {expected.dtype.kind, buffer.dtype.kind} <= set("iu")
    ):
        with np.errstate(all="ignore"):
            narrowed = expected.astype(buffer.dtype)
        if np.array_equal(narrowed, expected, equal_nan=True):
            return narrowed
        hint = ": round the reference, or give the buffer a tolerance" if floats else ""
    raise InputError(
        f"the buffer {name!r} is {buffer.dtype} {buffer.shape}, "
        f"but is expected as {expected.dtype} {expected.shape}{hint}"
    )


def _by_value(buffer: NDArray[Any], expected: NDArray[Any], allowed: Tolerance | None) -> bool:
    """Tells whether the buffer is compared in its own float type, not viewed as `expected`'s."""
    floats = is_float(buffer.dtype) and is_float(expected.dtype)
    return bool(allowed) and floats and buffer.size == expected.size


def difference(
    buffer: NDArray[Any], expected: NDArray[Any], allowed: Tolerance | None
) -> Difference | None:
    dtype = buffer.dtype if _by_value(buffer, expected, allowed) else expected.dtype
    got, hint = buffer.ravel().view(dtype).reshape(expected.shape), ""
    if allowed and (is_float(dtype) or dtype.kind == "c"):
        # In a narrow type the difference and the bound would be rounded, and could overflow.
        wide = np.complex128 if dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            ours, theirs = got.astype(wide), expected.astype(wide)
            wrong = ~np.isclose(ours, theirs, allowed.rtol, allowed.atol, equal_nan=True)
    else:
        raw = f"V{expected.itemsize}"
        wrong = got.view(raw) != expected.view(raw)
        hint = f" (a tolerance does not apply to {dtype})" if allowed else ""
    if not wrong.any():
        return None
    element = int(wrong.argmax())
    first = tuple(map(int, np.unravel_index(element, wrong.shape)))
    with np.errstate(all="ignore"):
        byte = first_wrong_byte(got, expected.astype(dtype), element)
    return Difference(
        f"{wrong.sum():,} of {wrong.size:,} elements differ, first at {list(first)}: "
        f"got {_shown(got[first])}, expected {_shown(expected[first])}{hint}",
        byte,
    )


def first_wrong_byte(got: NDArray[Any], expected: NDArray[Any], element: int) -> int:
    """Return the buffer offset of the first wrong byte in the element with this flat index."""
    ours, theirs = (np.atleast_1d(each.flat[element]).view(np.uint8) for each in (got, expected))
    return element * got.itemsize + int((ours != theirs).argmax())


def _shown(value: np.generic) -> str:
    """Format a value. Floats also show their bits, since different NaNs print alike."""
    bits = np.atleast_1d(value).tobytes()[::-1].hex()
    return f"{value!s} (0x{bits})" if is_float(value.dtype) else str(value)
