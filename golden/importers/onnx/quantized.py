"""QuantizeLinear, DequantizeLinear, and the QOperators as the QDQ patterns that they fuse."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto

from bittrue.errors import InputError
from bittrue.golden.importers.onnx.builder import Builder
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.values import (
    EIGHT_BITS,
    Destination,
    Operands,
    Value,
    constant,
    dequantized,
    pending,
    quantization,
    scale_of,
)
from bittrue.golden.ops.base import checked_axis

Convert = Callable[[Builder, Operator, Operands], Value]


def quantize(build: Builder, op: Operator, operands: Operands) -> Value:
    x, scale, zero = operands[:3]
    asked = op.attributes.get("output_dtype")
    dtype = np.dtype(EIGHT_BITS[asked != TensorProto.INT8])
    zero = np.zeros((), dtype) if zero is None else constant("a zero point", zero)
    if asked and zero.dtype != dtype:
        raise InputError(f"its output_dtype is {dtype}, but its zero point is {zero.dtype}")
    if not isinstance(x, np.ndarray):
        return pending(build, x).finish(Destination(quantization(scale, zero), op.index))
    # Training tools keep the weights in float, behind a pair of conversions.
    build.count_weights(x.size)
    step, shape = scale_of(scale), [1] * x.ndim
    if step.size > 1:
        shape[checked_axis(op.attributes.get("axis", 1), x.shape)] = -1
    codes = np.rint(x / step.reshape(shape)) + zero.reshape(shape)
    bounds = np.iinfo(zero.dtype)
    return np.asarray(np.clip(codes, bounds.min, bounds.max), zero.dtype)


def dequantize(build: Builder, op: Operator, operands: Operands) -> Value:
    return dequantized(operands[0], operands[1], operands[2], op.attributes.get("axis", 1))


def fused(
    convert: Convert, inputs: Sequence[int] | None, output: int, bias: int | None = None
) -> Convert:
    """A QOperator. Each of `inputs` is the place of some codes, then their scale and zero point.

    `output` is the place of the result's scale. With no `inputs`, any number follow the output's.
    """

    def convert_fused(build: Builder, op: Operator, operands: Operands) -> Value:
        is_matrix = op.type.endswith(("MatMul", "Gemm"))
        axis = int(is_matrix and not op.attributes.get("transB"))
        places = inputs or range(output + 2, len(op.inputs), 3)
        reals = [dequantized(operands[n], operands[n + 1], operands[n + 2], axis) for n in places]
        scale, zero = operands[output : output + 2]
        if scale is None:
            raise InputError("its output is not quantized")
        if zero is None:
            zero = np.zeros((), EIGHT_BITS[reals[0].unsigned])
        result = convert(build, op, [*reals, None if bias is None else operands[bias]])
        return pending(build, result).finish(Destination(quantization(scale, zero), op.index))

    return convert_fused
