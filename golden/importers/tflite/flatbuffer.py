"""Read the flatbuffer fields and enums that the generated `tflite` package handles poorly."""

import struct
from functools import cache
from typing import Any

import numpy as np
import tflite

from bittrue.errors import InputError

# The schema has grown since the `tflite` package was generated from it.
NEWER_TYPES = {18: "bfloat16", 19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"}
BUILTIN_CODE, QUANT_SPEC, EXTERNAL_BUFFER = 3, 5, 10  # the fields' places in their tables


def vector(values: Any, limit: int) -> tuple[int, ...]:
    """Convert a flatbuffer vector to a tuple. The generated accessors give 0 for an absent one."""
    if np.size(values) > limit:
        raise InputError(f"a list of {values.size:,} sizes or tensors, over the limit of {limit}")
    return tuple(values.tolist()) if isinstance(values, np.ndarray) else ()


def int_field(table: Any, place: int) -> int:
    offset = table._tab.Offset(4 + 2 * place)
    return struct.unpack_from("<i", table._tab.Bytes, table._tab.Pos + offset)[0] if offset else 0


def vector_length(table: Any, place: int) -> int:
    offset = table._tab.Offset(4 + 2 * place)
    return table._tab.VectorLen(offset) if offset else 0


@cache
def enum_name(enum: type, value: int) -> str:
    return next((name for name, known in vars(enum).items() if known == value), str(value))


def type_name(code: int) -> str:
    return NEWER_TYPES.get(code) or enum_name(tflite.TensorType, code).lower()
