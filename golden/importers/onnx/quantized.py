"""QuantizeLinear, DequantizeLinear, and the QOperators as the QDQ patterns that they fuse."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import helper

from bittrue.errors import InputError
from bittrue.golden.importers.onnx.builder import Builder
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.values import (
    EIGHT_BITS,
    FOUR_BITS,
    Destination,
    Operands,
    Packed,
    Value,
    along,
    constant,
    dequantized,
    pending,
    quantization,
    reals_of,
    scale_of,
)

Convert = Callable[[Builder, Operator, Operands], Value]


def quantize(build: Builder, op: Operator, operands: Operands) -> Value:
    x, scale, zero = operands[:3]
    asked = op.attributes.get("output_dtype")
    dtype = helper.tensor_dtype_to_np_dtype(asked) if asked else np.dtype(np.uint8)
    zero = np.zeros((), dtype) if zero is None else constant("a zero point", zero)
    if asked and zero.dtype != dtype:
        raise InputError(f"its output_dtype is {dtype}, but its zero point is {zero.dtype}")
    if not isinstance(x, np.ndarray | Packed):
        return pending(build, x).finish(Destination(quantization(scale, zero), op.index))
    # Training tools keep the weights in float, behind a pair of conversions.
    reals, axis = reals_of("its input", x), op.attributes.get("axis", 1)
    build.count_weights(reals.size)
    step, middle = (along(y, axis, x.shape) for y in (scale_of(scale), zero.astype(np.int32)))
    bounds = FOUR_BITS.get(zero.dtype.name) or (np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max)
    return np.asarray(np.clip(np.rint(reals / step) + middle, *bounds), np.int32).astype(zero.dtype)


def dequantize(build: Builder, op: Operator, operands: Operands) -> Value:
    return dequantized(operands[0], operands[1], operands[2], op.attributes.get("axis", 1))


def fused(
    convert: Convert,
    inputs: Sequence[int] | None,
    output: int,
    bias: int | None = None,
    skipped: int = 0,
) -> Convert:
    """Make a QOperator's converter: dequantize the operands, call `convert`, and quantize.

    Each of `inputs` is the position of a quantized operand, which its scale and zero point follow.
    `output` is the position of the result's scale. With no `inputs`, any number of operands follow
    the output's. The first `skipped` operands are not quantized.
    """

    def convert_fused(build: Builder, op: Operator, operands: Operands) -> Value:
        is_matrix = op.type.endswith(("MatMul", "Gemm"))
        axis = int(is_matrix and not op.attributes.get("transB"))
        places = inputs or range(output + 2, len(op.inputs), 3)
        reals = [dequantized(operands[n], operands[n + 1], operands[n + 2], axis) for n in places]
        scale, zero = operands[output : output + 2]
        result = convert(
            build, op, [*operands[:skipped], *reals, None if bias is None else operands[bias]]
        )
        if scale is None and op.base_type == "Gemm":  # whose result may stay in float
            return result
        if zero is None:
            zero = np.zeros((), EIGHT_BITS[reals[0].unsigned])
        return pending(build, result).finish(Destination(quantization(scale, zero), op.index))

    return convert_fused
