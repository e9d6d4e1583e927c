"""Users' arrays as a device's buffers, and where they differ from what was expected."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.base import files
from bittrue.base.files import Arrays, PathLike
from bittrue.errors import InputError
from bittrue.golden.quant import validate
from bittrue.listing.launch_file import Tolerance


class Difference(NamedTuple):
    text: str
    byte: int  # the first wrong one of the first wrong element


def read_buffers(source: PathLike | Arrays, dtypes: Mapping[str, str] | None = None) -> Arrays:
    """Each array as a device would hold it: little-endian, in C order, and of any stated type."""
    arrays = files.read_arrays(Path(source)) if isinstance(source, str | os.PathLike) else source
    if not isinstance(arrays, Mapping):
        raise InputError("buffers need names: give a .npz, not a lone array")
    stated = dtypes or {}
    return {
        name: _buffer(f"the buffer {name!r}", array, stated.get(name))
        for name, array in arrays.items()
    }


def _buffer(what: str, values: ArrayLike, stated: str | None) -> NDArray[Any]:
    try:
        array = np.atleast_1d(values)
    except ValueError:
        raise InputError(f"{what} must be a rectangular array of numbers") from None
    if array.dtype.kind not in "biufc":
        raise InputError(f"{what} must hold numbers, not {array.dtype}")
    dtype = np.dtype(stated or array.dtype)
    if {array.dtype.kind, dtype.kind} <= set("iu"):
        if array.size and array.itemsize != dtype.itemsize:  # or else the bytes are the same
            validate.integers(what, array, (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)))
    elif array.dtype.kind != dtype.kind:
        raise InputError(f"{what} is {array.dtype.name}, but the launch's dtypes say {dtype}")
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(array, dtype.newbyteorder("<"))


def like(name: str, buffer: NDArray[Any], expected: NDArray[Any]) -> NDArray[Any]:
    """`expected` with as many bytes as `buffer`; a wider type does if it loses nothing."""
    if expected.nbytes == buffer.nbytes:
        return expected
    kinds = {expected.dtype.kind, buffer.dtype.kind}
    if expected.size == buffer.size and (kinds <= set("iu") or kinds == {"f"}):
        with np.errstate(all="ignore"):
            narrowed = expected.astype(buffer.dtype)
        if np.array_equal(narrowed, expected, equal_nan=True):
            return narrowed
    raise InputError(
        f"the buffer {name!r} is {buffer.dtype} {buffer.shape}, "
        f"but is expected as {expected.dtype} {expected.shape}"
    )


def difference(
    buffer: NDArray[Any], expected: NDArray[Any], allowed: Tolerance | None
) -> Difference | None:
    got = buffer.ravel().view(expected.dtype).reshape(expected.shape)
    if allowed and expected.dtype == np.float32:
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(got, expected, allowed.rtol, allowed.atol, equal_nan=True)
    else:
        raw = f"V{expected.itemsize}"
        wrong = got.view(raw) != expected.view(raw)
    if not wrong.any():
        return None
    element = int(wrong.argmax())
    first = tuple(map(int, np.unravel_index(element, wrong.shape)))
    return Difference(
        f"{wrong.sum():,} of {wrong.size:,} elements differ, first at {list(first)}: "
        f"got {_shown(got[first])}, expected {_shown(expected[first])}",
        first_wrong_byte(got, expected, element),
    )


def first_wrong_byte(got: NDArray[Any], expected: NDArray[Any], element: int) -> int:
    """Its offset in the buffer, given the flat index of an element that differs."""
    ours, theirs = (np.atleast_1d(each.flat[element]).view(np.uint8) for each in (got, expected))
    return element * got.itemsize + int((ours != theirs).argmax())


def _shown(value: np.generic) -> str:
    """Floats come with their bits, since two NaNs print alike."""
    return f"{value!s} (0x{value.tobytes()[::-1].hex()})" if value.dtype.kind == "f" else str(value)
