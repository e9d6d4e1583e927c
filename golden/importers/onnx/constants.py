"""Constants, and the arithmetic on shapes that exporters write for a dynamic batch."""

import numpy as np
from onnx import helper

from bittrue.golden.importers.onnx import file
from bittrue.golden.importers.onnx.builder import Builder
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.movement import listed
from bittrue.golden.importers.onnx.values import Operands, Value, constant, shape_of

OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # to onnxruntime, even of a slice that runs backward


def literal(build: Builder, op: Operator, operands: Operands) -> Value:
    ((name, value),) = op.attributes.items()
    if name == "value":
        return file.array(value)
    return np.array(value, np.float32 if "float" in name else np.int64)


def shape(build: Builder, op: Operator, operands: Operands) -> Value:
    sizes = shape_of(operands[0])[op.attributes.get("start") : op.attributes.get("end")]
    return np.array(sizes, np.int64)


def gather(build: Builder, op: Operator, operands: Operands) -> Value:
    values, indices = (constant("each input", x) for x in operands[:2])
    build.count_weights(values.size * indices.size)
    return np.asarray(values.take(indices, op.attributes.get("axis", 0)))


def sliced(build: Builder, op: Operator, operands: Operands) -> Value:
    values = constant("its input", operands[0])
    names = ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (
        listed(op, *pair) for pair in zip(names, operands[1:], strict=False)
    )
    slices = [slice(None)] * values.ndim
    for n, axis in enumerate(axes or range(len(starts))):
        start, end, step = starts[n], ends[n], steps[n] if steps else 1
        if step < 0:  # unlike in Python, a start before the first element is moved onto it
            start = max(start, -values.shape[axis])
        slices[axis] = slice(start, None if end in OPEN_ENDS else end, step)
    return values[tuple(slices)]


def cast(build: Builder, op: Operator, operands: Operands) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(op.attributes["to"])
    values = constant("its input", operands[0])
    build.count_weights(values.size)
    return values.astype(dtype)
