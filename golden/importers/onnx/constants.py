"""Constants, and the arithmetic on shapes that exporters write for a dynamic batch."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import file
from bittrue.golden.importers.onnx.builder import Builder, IntTensor
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.movement import listed
from bittrue.golden.importers.onnx.values import (
    Operands,
    Packed,
    Value,
    constant,
    dequantized,
    reals_of,
    shape_of,
)


def literal(build: Builder, op: Operator, operands: Operands) -> Value:
    ((name, value),) = op.attributes.items()
    if name == "value":
        return file.array(value)
    return np.array(value, np.float32 if "float" in name else np.int64)


def shape(build: Builder, op: Operator, operands: Operands) -> Value:
    sizes = shape_of(operands[0])[op.attributes.get("start") : op.attributes.get("end")]
    return np.array(math.prod(sizes) if op.type == "Size" else sizes, np.int64)


def filled(build: Builder, op: Operator, operands: Operands) -> Value:
    sizes, given = listed(op, "its shape", operands[0]), op.attributes.get("value")
    build.count_weights(abs(math.prod(sizes)))
    return np.full(sizes, file.array(given).reshape(()) if given else np.float32(0))


def sequence(build: Builder, op: Operator, operands: Operands) -> Value:
    start, limit, step = (constant("each input", x).reshape(()) for x in operands[:3])
    build.count_weights(count := max(math.ceil((limit.item() - start.item()) / step.item()), 0))
    return np.cumsum(np.where(np.arange(count), step, start), dtype=start.dtype)


def remainder(build: Builder, op: Operator, operands: Operands) -> Value:
    a, b = (reals_of("each input", x) for x in operands[:2])
    build.count_weights(math.prod(np.broadcast_shapes(a.shape, b.shape)))
    return np.asarray((np.fmod if op.attributes.get("fmod") else np.mod)(a, b))


def triangle(build: Builder, op: Operator, operands: Operands) -> Value:
    values = reals_of("its input", operands[0])
    build.count_weights(values.size)
    keep = np.triu if op.attributes.get("upper", 1) else np.tril
    return keep(values, *listed(op, "k", operands[1]))


def cast(build: Builder, op: Operator, operands: Operands) -> Value:
    """Convert a Cast. An activation can only keep its type, or go from integers to float32."""
    x = operands[0]
    if op.type == "CastLike":
        dtype = _dtype(operands[1])
    else:
        dtype = helper.tensor_dtype_to_np_dtype(op.attributes["to"])
    if x is not None and dtype == _dtype(x):
        return x
    if isinstance(x, IntTensor) and dtype == np.float32:
        return replace(dequantized(x, np.ones((), np.float32), None), direct=False)
    if not isinstance(x, np.ndarray | Packed):
        raise InputError(f"an activation cannot be cast to {dtype}")
    build.count_weights(math.prod(x.shape))
    return reals_of("its input", x).astype(dtype)


def _dtype(x: Value | None) -> np.dtype[Any]:
    if isinstance(x, IntTensor):
        return x.file_dtype
    return x.dtype if isinstance(x, np.ndarray) else np.dtype(np.float32)
