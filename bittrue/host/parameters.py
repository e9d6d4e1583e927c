"""Turns Python's and numpy's values into a kernel's arguments, by its parameters' types."""

import ctypes
import re
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.floats import is_float
from bittrue.host.allocations import Allocation, Allocations
from bittrue.isa.launch import SCALAR_FORMATS, Argument, Buffer, Bytes, Scalar, Struct
from bittrue.listing.signatures import Parameter

_INTEGERS = {"char": 1, "short": 2, "int": 4, "long": 8, "long long": 8}
_FLOATS: dict[str, Any] = {
    **dict.fromkeys(("__half", "_Float16"), np.float16),
    **dict.fromkeys(("__nv_bfloat16", "__hip_bfloat16", "hip_bfloat16"), ml_dtypes.bfloat16),
    "float": np.float32,
    "double": np.float64,
}
_DTYPES: dict[str, np.dtype[Any]] = {
    **{name: np.dtype(type) for name, type in _FLOATS.items()},
    **{name: np.dtype(f"i{size}") for name, size in _INTEGERS.items()},
    **{f"unsigned {name}": np.dtype(f"u{size}") for name, size in _INTEGERS.items()},
    "signed char": np.dtype(np.int8),
    "bool": np.dtype(np.bool_),
}
_FLOAT_VECTOR = re.compile(r"(?:HIP_vector_type<)?(float|double|__half|__nv_bfloat16)(?:\d|, \du>)")
_SCALAR_NAMES = {np.dtype(format): name for name, format in SCALAR_FORMATS.items()}


def _described(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    return (
        f"the {type(value).__name__} {value!s}"
        if np.isscalar(value)
        else f"a {type(value).__name__}"
    )


def _element(pointer: str) -> np.dtype[Any] | None:
    """Returns the type of the numbers that a pointer is to, if it is known."""
    name = re.sub(r" (const|volatile)\b", "", pointer.removesuffix("*"))
    vector = _FLOAT_VECTOR.fullmatch(name)
    return _DTYPES.get(vector[1] if vector else name)


def _holds(array: np.dtype[Any], element: np.dtype[Any]) -> bool:
    """Tell whether an array may be passed for a pointer to `element`.

    Bytes match any type, an integer's signedness is ignored, and 16-bit integers may hold the bits
    of a 16-bit float.
    """
    if array == element or array == np.uint8 or (element.itemsize == 1 and element.kind != "b"):
        return True
    bits = not is_float(element) or element.itemsize == 2
    return bits and array.kind in "iu" and array.itemsize == element.itemsize


class Arguments:
    """Converts the values of one launch. `names` gives arrays their names, by their ids."""

    def __init__(self, names: Mapping[int, str]) -> None:
        self.memory, self._names = Allocations(), names
        self.typed: set[str] = set()  # the buffers that have been checked against a pointer's type

    def convert(self, name: str, value: object, parameter: Parameter) -> Argument:
        """Convert a value for a parameter. An error's text follows the words "argument N"."""
        type, size = parameter.type, parameter.size
        if isinstance(value, np.ndarray | list) or value is None:
            if not (type.endswith("*") if type else size in (8, None) and not parameter.floating):
                raise self._mismatch(value, parameter)
            return self._pointer(name, value, type)
        if type.endswith("*") or (type in _DTYPES and isinstance(value, tuple)):
            raise self._mismatch(value, parameter)
        is_number = isinstance(value, int | float | np.generic) and not isinstance(value, np.void)
        if is_number and type in _DTYPES:
            return self._number(value, _DTYPES[type], parameter)
        if isinstance(value, int | float) and not isinstance(value, np.generic):
            floating = parameter.floating or isinstance(value, float)
            if size is None or size not in ((2, 4, 8) if floating else (1, 2, 4, 8)):
                raise InputError(f"is {_described(value)}: give a numpy number, a tuple or bytes")
            kind = "f" if floating else "i" if value < 1 << (8 * size - 1) else "u"
            return self._number(value, np.dtype(f"{kind}{size}"), parameter)
        argument = self.member(name, value)
        if size not in (None, argument.size):
            raise InputError(f"has {argument.size} bytes, but the parameter has {size}")
        return argument

    def member(self, name: str, value: object) -> Argument:
        """Convert a value whose C type must come from the value itself, such as a struct member."""
        if isinstance(value, np.ndarray | list) or value is None:
            return self._pointer(name, value, "")
        if isinstance(value, tuple):
            return Struct(tuple(self.member(f"{name}[{n}]", v) for n, v in enumerate(value)))
        if isinstance(value, bool):
            return Scalar("bool", value)
        if isinstance(value, bytes | bytearray) and value:
            return Bytes(bytes(value))
        if isinstance(value, np.generic) and value.dtype in _SCALAR_NAMES:
            return Scalar(_SCALAR_NAMES[value.dtype], value.item())
        if (
            isinstance(value, np.generic)
            and value.dtype.kind in "Vfc"
            and not value.dtype.hasobject
        ):
            return Bytes(value.tobytes(), value.dtype.alignment)
        if isinstance(value, ctypes.Structure):
            return Bytes(bytes(value), ctypes.alignment(value))
        raise InputError(
            f"holds {_described(value)}, whose C type is not known: "
            "give an array, a numpy number such as np.int32(1), a tuple or bytes"
        )

    def _mismatch(self, value: object, parameter: Parameter) -> InputError:
        wanted = parameter.type or (
            "a float" if parameter.floating else f"a value of {parameter.size} bytes"
        )
        return InputError(f"is {_described(value)}, but the parameter is {wanted}")

    def _number(self, value: Any, dtype: np.dtype[Any], parameter: Parameter) -> Argument:
        if not is_float(dtype):
            if not isinstance(value, int | np.integer | np.bool_):
                raise self._mismatch(value, parameter)
            most = 1 if dtype.kind == "b" else np.iinfo(dtype).max
            if not (-most - 1 if dtype.kind == "i" else 0) <= int(value) <= most:
                raise InputError(f"is {value}, which {parameter.type or dtype} cannot hold")
            return self.member("", dtype.type(int(value)))
        if isinstance(value, str | bytes | np.complexfloating):
            raise self._mismatch(value, parameter)
        try:
            with np.errstate(over="raise"):
                return self.member("", dtype.type(float(value)))
        except (OverflowError, FloatingPointError):
            raise InputError(f"is too large for {parameter.type or dtype}") from None

    def _pointer(self, name: str, value: NDArray[Any] | list[Any] | None, type: str) -> Argument:
        if value is None:
            return Scalar("u64", 0)
        name = self._names.get(id(value), name)
        if isinstance(value, list):
            return self._table(name, value, type)
        dtype = value.dtype
        if dtype.hasobject or dtype.kind in "UmM" or not (dtype.isnative and dtype.itemsize):
            raise InputError(f"is {_described(value)}, which a GPU cannot hold")
        if not value.flags.forc:
            raise InputError(
                "is not contiguous, and a kernel sees no strides: pass np.ascontiguousarray of it"
            )
        if not value.flags.c_contiguous:
            raise InputError("is in Fortran order: pass its transpose, or a copy in C order")
        element = _element(type)
        if element is not None and not _holds(value.dtype, element):
            raise self._mismatch(value, Parameter(8, type))
        buffer = self.memory.pointer(name, Allocation.of(value), value.ctypes.data)
        self.typed |= {buffer.name} if element is not None else set()
        return buffer

    def _table(self, name: str, arrays: list[Any], type: str) -> Buffer:
        inner = re.sub(r"( const| restrict)*\*$", "", type)
        if not all(isinstance(each, np.ndarray) for each in arrays) or _element(type) is not None:
            raise InputError("is a list, which stands for pointers to arrays: give an array")
        for index, array in enumerate(arrays):
            self._pointer(f"{name}[{index}]", array, inner if inner.endswith("*") else "")
        table = np.array([each.ctypes.data for each in arrays], np.uint64)
        return self.memory.pointer(name, Allocation.of(table), table.ctypes.data)
