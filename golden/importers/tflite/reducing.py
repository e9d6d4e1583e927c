"""Pools, MEAN and ARG_MAX."""

import numpy as np
import tflite

from bittrue.errors import InputError
from bittrue.golden.analysis.step_functions import Integers, exact_mean
from bittrue.golden.importers.tflite.delegation import NOT_DELEGATED, is_delegated, is_optimized
from bittrue.golden.importers.tflite.views import INDICES, Operator, enum_name, type_name
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, Pool, ScaledPool
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import SHIFTS, Requant


def max_pool_2d(operator: Operator) -> Layer:
    return _pool(operator, MaxPool)


def average_pool_2d(operator: Operator) -> Layer:
    pool = _pool(operator, AveragePool)
    if not operator.operands[0].offset:
        return pool
    # Unsigned codes round ties upward. A reciprocal that is rounded up errs by under 2**-22 of a
    # code, and a quotient that is not a tie is at least 2**-17 from one.
    counts = np.arange(1, pool.taps + 1)
    shifts = np.frexp(counts - 1)[1].astype(np.int64) - 1
    reciprocals = Requant(-(-(1 << (31 + shifts)) // counts), shifts, "single")
    return ScaledPool(pool, reciprocals, -128, -128)


def mean(operator: Operator) -> Layer:
    x, y = operator.codes()
    axes = operator.parameter(1, "axes", "int32").listed()
    ratio = Requant.from_scale(x.grid.scale / y.grid.scale)
    unscaled, options = Mean(x.shape, axes, ratio), operator.options(tflite.ReducerOptions)
    if not (options and options.KeepDims()):
        operator.computed_shape = _without(x.shape, unscaled.axes)
    if is_delegated(operator):
        return _xnnpack_mean(operator, unscaled)
    is_image = len(x.shape) == 4 and unscaled.axes == (1, 2) and operator.computed_shape is None
    if is_optimized(operator) and is_image:
        # It truncates the zero points' term, and each rule rounds by under 3/4.
        operator.add_caveat(f"{NOT_DELEGATED}; this follows the reference kernel", bound=2)
    count = unscaled.count
    multiplier, shift = ratio.multiplier.item(), ratio.shift.item()
    places = min(count.bit_length() - 1, SHIFTS[1] - shift)
    requant = Requant((multiplier << places) // count, shift + places)
    return Mean(x.shape, axes, requant, x.grid.zero_point, y.grid.zero_point)


def _xnnpack_mean(operator: Operator, unscaled: Mean) -> Layer:
    """XNNPACK scales the sum of the file's own values and adds an offset, both in float32."""
    x, y, count = operator.operands[0], operator.result, unscaled.count
    slope = np.float32(x.grid.scale) / np.float32(y.grid.scale) * (1 / np.float32(count))
    zeros = count * (x.grid.zero_point + x.offset)
    intercept = np.float32(y.grid.zero_point + y.offset) - np.float32(zeros) * slope

    def output(sums: Integers) -> Integers:
        steps = np.rint((sums + zeros).astype(np.float32) * slope + intercept) - y.offset
        return np.asarray(np.clip(steps, *validate.INT8), np.int64)

    line = Requant.from_scale(slope, "single")
    nearest = Mean(x.shape, unscaled.axes, line, x.grid.zero_point, y.grid.zero_point)
    if (layers := exact_mean(nearest, output)) is None:
        # Six float32 roundings, of values up to 255 * (count * slope + 1).
        bound = 1 + int(6 * 2**-24 * 255 * (count * slope + 1))
        operator.add_caveat("XNNPACK's float32 errors span several sums; this rounds once", bound)
        return nearest
    *operator.stages, last = layers
    return last


def arg_max(operator: Operator) -> Layer:
    x, axis = operator.operand(), operator.parameter(1, "axis", *INDICES)
    y, options = operator.output(*INDICES), operator.options(tflite.ArgMaxOptions)
    if len(axes := axis.listed()) != 1:
        raise InputError(f"{len(axes)} axes")
    if "int64" in (axis.type, y.type):
        operator.beyond_micro("ARG_MAX with an int64 axis or output")
    if not operator.is_micro and options and type_name(options.OutputType()) != y.type:
        raise InputError(f"output_type {type_name(options.OutputType())}, but an {y.type} output")
    layer = ArgMax(x.shape, axes[0], y.type)
    operator.computed_shape = _without(x.shape, (layer.axis,))
    return layer


def _without(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _pool(operator: Operator, kind: type[Pool]) -> Pool:
    x, y = operator.codes()
    if abs(x.grid.scale - y.grid.scale) > 1e-6 or x.grid.zero_point != y.grid.zero_point:
        operator.beyond_micro(f"{operator.name} onto another scale or zero point")
    options = operator.required_options(tflite.Pool2DOptions)
    return kind(
        x.shape,
        (options.FilterHeight(), options.FilterWidth()),
        stride=(options.StrideH(), options.StrideW()),
        padding=enum_name(tflite.Padding, options.Padding()),
        clamp=operator.clamp(options, is_delegated(operator)),
    )
