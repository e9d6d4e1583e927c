"""SOFTMAX and L2_NORMALIZATION, which divide each row by a sum over that row."""

import math

import numpy as np
import tflite

from bittrue.errors import InputError
from bittrue.golden.importers.tflite import gemmlowp, wide_tables
from bittrue.golden.importers.tflite.delegation import is_optimized
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.pointwise import centred
from bittrue.golden.importers.tflite.tensors import QUANTIZED, Tensor
from bittrue.golden.ops import softmax
from bittrue.golden.ops.expression import Expression, bit_length, clip, constant, maximum
from bittrue.golden.ops.fixed_point import saturated, scaled, shift_away, shift_up, times
from bittrue.golden.ops.float_softmax import ReciprocalSoftmax
from bittrue.golden.ops.formula import largest, total
from bittrue.golden.quant import libm

MAX_ROW = 2**15  # elements, of a row whose sum must fit 32 bits


def soft_max(operator: Operator) -> Reading:
    x = operator.operand(0, QUANTIZED)
    y = operator.output(x.type, *["int16"] * (x.type == "int8"))
    if x.offset:
        operator.beyond_micro("SOFTMAX on uint8")
    operator.axes = [len(x.shape) - 1]
    low, high = (0, 2**15 - 1) if x.type == "int16" else y.range
    if y.grid.zero_point != low or not math.isclose(
        y.grid.scale, 1 / (high + 1 - low), rel_tol=1e-3
    ):
        raise InputError(f"an output that does not span 0 to 1 with a scale of 1/{high + 1 - low}")
    scale = operator.required_options(tflite.SoftmaxOptions).Beta() * x.grid.scale
    if x.type == "int16":
        return _of_int16(operator, x, scale)
    if y.type == "int16":
        return _to_int16(operator, x, scale)
    if y.grid.scale != 1 / 256:
        operator.beyond_micro("SOFTMAX with an output scale that is not exactly 1/256")
    if is_optimized(operator):
        return ReciprocalSoftmax(x.shape, scale, *y.grid, adds_half=bool(y.offset))
    if x.shape[-1] >= 512:
        operator.add_caveat(
            "the runtime aborts on a row whose exponentials sum to 512 or more, "
            "and here every output of such a row is the lowest value"
        )
    return softmax.Softmax(x.shape, scale)


def _to_int16(operator: Operator, x: Tensor, scale: float) -> Reading:
    """Compute an int8 to int16 softmax: the 8-bit rule, with a last shift of eight places less."""
    if x.shape[-1] >= 2**softmax.SUM_SHIFT:
        raise InputError(f"an int16 output for rows of {x.shape[-1]}, whose sum can overflow")
    if is_optimized(operator):
        # Of 2**16 steps: each term of the integer sum is off by 2**-20, and of the other by 2**-24.
        bound = 2 + math.ceil(x.shape[-1] * (2**-4 + 2**-8))
        operator.add_caveat(
            "LiteRT adds float32 exponentials; this follows the reference kernel", bound
        )
    table = constant(softmax.Softmax(x.shape, scale).table)
    powers = table.take(clip(_below_largest(operator, x) * -1, 0, 255))
    sums = maximum(_row_sums(operator, shift_up(powers, softmax.SUM_SHIFT)), 1)
    length = bit_length(sums)
    inverse = saturated(gemmlowp.reciprocal(sums << (31 - length), 31) << 1, 32)
    return operator.quantized(
        shift_away(times(operator.compute(inverse), powers), maximum(length - 5, 0))
    )


def _of_int16(operator: Operator, x: Tensor, scale: float) -> Reading:
    """Compute an int16 softmax from two tables: exp from -10 to 0, and 1 / (1 + x) from 0 to 1."""
    span = 2**16 - 1
    real, power = (np.float32, libm.expf) if operator.is_micro else (np.float64, np.exp)
    exp = wide_tables.tabulate(power, (10 / span, 2**15 - 1), (2 / span, 0), real)
    inverses = wide_tables.tabulate(
        lambda v: 1 / (1 + v), (1 / span, -(2**15)), (2 / span, 0), real
    )
    exponent = scaled(_below_largest(operator, x), scale / (10 / span))
    powers = operator.compute(wide_tables.interpolate(exp, saturated(exponent + 2**15 - 1, 16)))
    sums = maximum(_row_sums(operator, powers), 2)
    length = bit_length(sums)
    fraction = saturated(shift_up(sums << (31 - length), 14) - 3 * 2**15, 16)
    inverse = operator.compute(wide_tables.interpolate(inverses, fraction))
    return clip(shift_up(powers * inverse, operator.compute(length - 1) & 31), 0, 2**15 - 1)


def l2_normalization(operator: Operator) -> Reading:
    x, y = operator.codes()
    options = operator.options(tflite.L2NormOptions)
    if y.grid != (1 / 128, 0) or (options and options.FusedActivationFunction()):
        raise InputError("a fused activation, or an output that does not span -1 to 1")
    operator.axes = [len(x.shape) - 1]
    value = centred(x)
    multiplier, places = gemmlowp.inverse_root(maximum(_row_sums(operator, value * value), 0))
    root = operator.compute(multiplier), operator.compute(places) & 15
    return operator.quantized(
        gemmlowp.times_root(*((value << 7, *root, 0) if x.offset else (value, *root, 7)))
    )


def _below_largest(operator: Operator, x: Tensor) -> Expression:
    return x.values - operator.steps.add(largest(x.values, [-1], operator.kind))


def _row_sums(operator: Operator, terms: Expression) -> Expression:
    if terms.shape[-1] > MAX_ROW:
        raise InputError(f"rows of {terms.shape[-1]:,} elements, over the limit of {MAX_ROW:,}")
    return operator.steps.add(total(terms, [-1], np.int32, operator.kind))
