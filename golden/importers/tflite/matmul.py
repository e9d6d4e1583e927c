"""BATCH_MATMUL."""

import math

import numpy as np
import tflite

from bittrue.errors import InputError
from bittrue.golden.importers.tflite import delegation, wide_sums
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.ops.expression import Expression, wrap
from bittrue.golden.ops.formula import total
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import view
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant import scales
from bittrue.golden.quant.rounding import Requant


def batch_matmul(operator: Operator) -> Reading:
    a, y = operator.codes(("int8", "int16"))
    b = operator.operand(1, (a.type,) if operator.is_micro else ("int8", a.type))
    options, left, right = operator.options(tflite.BatchMatMulOptions), a.values, b.values
    if min(len(a.shape), len(b.shape)) < 2:
        raise InputError("an operand with one axis")
    if options and options.AdjX():
        left = operator.steps.add(view(a.shape, np.matrix_transpose, a.dtype, "transpose"), left)
    transposed, rule = bool(options and options.AdjY()), "q0.31"
    if delegation.is_delegated(operator):
        rule = "float32"
    elif delegation.is_optimized(operator) and a.type == "int8":
        delegation.add_reference_caveat(operator, bound=1)
    scale = scales.product_scale(a.grid.scale, b.grid.scale, y.grid.scale, rule)
    zero_points = a.grid.zero_point, b.grid.zero_point
    shapes = MatMul((left.shape, right.shape), (0, 0), Requant(0, 0), transposed=transposed)
    operator.axes = (
        [len(y.shape) - 2, len(y.shape) - 1] if len(y.shape) > 2 or not b.is_constant else []
    )
    operator.computed_shape = shapes.output_shape
    if a.type == "int16":
        return operator.quantized(
            wide_sums.rounded_once(_products(operator, left, right, shapes), scale)
        )
    requant = operator.requant(scale, rule)
    if b.is_constant and math.prod(b.shape[:-2]) == 1:  # weights need less hardware
        matrix = b.constant().reshape(b.shape[-2:])
        layer = Linear(
            left.shape,
            matrix if transposed else matrix.T,
            requant,
            input_zero_point=zero_points[0],
            weight_zero_point=zero_points[1],
            output_zero_point=y.grid.zero_point,
        )
        return operator.steps.add(layer, left)
    product = MatMul(
        shapes.input_shapes, zero_points, requant, y.grid.zero_point, transposed=transposed
    )
    return operator.steps.add(product, left, right)


def _products(operator: Operator, a: Expression, b: Expression, shapes: MatMul) -> Expression:
    if any(x.grid.zero_point for x in operator.operands):
        raise InputError("int16 with a zero point")
    if shapes.transposed:
        terms, axis = (
            a.reshape(*a.shape[:-1], 1, -1) * b.reshape(*b.shape[:-2], 1, *b.shape[-2:]),
            -1,
        )
    else:
        terms, axis = a.reshape(*a.shape, 1) * b.reshape(*b.shape[:-2], 1, *b.shape[-2:]), -2
    sums = operator.steps.add(total(terms, [axis], np.int64, "matmul"))
    return wrap(sums.reshape(*shapes.output_shape), 48)
