"""Pools, and reductions over axes."""

import math

import numpy as np
import tflite

from bittrue.errors import InputError
from bittrue.golden.analysis.step_functions import Integers, exact_mean
from bittrue.golden.importers.decompose.pools import divided, windows
from bittrue.golden.importers.tflite.delegation import (
    add_reference_caveat,
    is_delegated,
    is_optimized,
)
from bittrue.golden.importers.tflite.flatbuffer import enum_name, type_name
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.pointwise import centred
from bittrue.golden.importers.tflite.tensors import INDICES, QUANTIZED
from bittrue.golden.ops import fixed_point
from bittrue.golden.ops.base import checked_axis
from bittrue.golden.ops.elementwise import CODES, Lookup
from bittrue.golden.ops.expression import clip
from bittrue.golden.ops.formula import largest, smallest, total
from bittrue.golden.ops.reductions import (
    MAX_WINDOW,
    ArgMax,
    AveragePool,
    MaxPool,
    Mean,
    Pool,
    ScaledPool,
)
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import SHIFTS, Requant


def max_pool_2d(operator: Operator) -> Reading:
    pool, clamp = _pool(operator, MaxPool)
    if (x := operator.operands[0]).type != "int16":
        return pool
    taps = windows(operator.steps, x.values, pool.window, x.range[0])
    return clip(
        operator.steps.add(largest(taps, [-2, -1], pool.kind)).reshape(*pool.output_shape), *clamp
    )


def average_pool_2d(operator: Operator) -> Reading:
    pool, clamp = _pool(operator, AveragePool)
    if (x := operator.operands[0]).type == "int16":
        taps = windows(operator.steps, x.values, pool.window, 0)
        sums = operator.steps.add(total(taps, [-2, -1], np.int32, pool.kind))
        return clip(divided(sums.reshape(*pool.output_shape), pool.counts[..., None]), *clamp)
    if not operator.operands[0].offset:
        return pool
    # uint8 pools round ties upward. A reciprocal that is rounded up errs by under 2**-22 of a step,
    # and a quotient that is not a tie is at least 2**-17 from one.
    counts = np.arange(1, pool.taps + 1)
    shifts = np.frexp(counts - 1)[1].astype(np.int64) - 1
    reciprocals = Requant(-(-(1 << (31 + shifts)) // counts), shifts, "single")
    return ScaledPool(pool, reciprocals, -128, -128)


def mean(operator: Operator) -> Reading:
    """Read MEAN or SUM."""
    x, y = operator.codes(QUANTIZED)
    unscaled = Mean(x.shape, axes := _axes(operator), Requant(0, 0))
    if is_delegated(operator):
        return _xnnpack_mean(operator, unscaled)
    is_image = len(x.shape) == 4 and axes == (1, 2) and len(operator.computed_shape or ()) == 4
    if is_optimized(operator) and is_image and operator.name == "MEAN" and x.type != "int16":
        # It truncates the zero points' term, and each rule rounds by under 3/4.
        add_reference_caveat(operator, bound=2)
    if is_optimized(operator) and operator.name == "SUM":
        add_reference_caveat(operator, bound=1)
    count = unscaled.count if operator.name == "MEAN" else 1
    fraction, exponent = math.frexp(x.grid.scale / y.grid.scale)
    ratio = Requant.from_scale(fraction)  # the whole of it may be too large for a Requant
    multiplier, shift = ratio.multiplier.item(), ratio.shift.item() - exponent
    places = max(min(count.bit_length() - 1, SHIFTS[1] - shift), 0)
    multiplier, shift = (multiplier << places) // count, shift + places
    if SHIFTS[0] <= shift <= SHIFTS[1]:
        requant = Requant(multiplier, shift)
    elif shift < 0 and x.type == "int16":
        raise InputError(f"an output scale {2.0**-shift:.3g} times too small for its sums")
    else:  # a normalization's mean of centred values can get so small a scale
        requant = operator.requant(multiplier / 2 ** (31 + shift), largest_sum=255 * unscaled.count)
    if x.type != "int16":
        return Mean(x.shape, axes, requant, x.grid.zero_point, y.grid.zero_point)
    if unscaled.count > 2**16:
        operator.add_caveat("the runtime's int32 sum can overflow, and here it wraps alike")
    sums = operator.steps.add(total(centred(x), axes, np.int32, operator.kind))
    return operator.quantized(fixed_point.rescale(sums, requant))


def extreme(operator: Operator) -> Reading:
    """Read REDUCE_MAX or REDUCE_MIN."""
    x, y = operator.codes(QUANTIZED)
    if x.grid != y.grid:
        raise InputError("an output on another scale or zero point, which the runtimes refuse")
    if x.type == "int16":
        operator.beyond_micro(f"{operator.name} on int16")
    axes = _axes(operator)
    outer, count, inner = map(math.prod, np.split(np.array(x.shape), [axes[0], axes[-1] + 1]))
    is_window = count == math.prod(x.shape[axis] for axis in axes) <= MAX_WINDOW
    if operator.name == "REDUCE_MAX" and x.dtype == np.int8 and is_window:
        return MaxPool((outer, 1, count, inner), (1, count))  # which needs less hardware
    reduction = largest if operator.name == "REDUCE_MAX" else smallest
    return operator.steps.add(reduction(x.values, axes, operator.kind))


def _axes(operator: Operator) -> tuple[int, ...]:
    shape, options = operator.operands[0].shape, operator.options(tflite.ReducerOptions)
    listed = operator.parameter(1, "axes", "int32").listed()
    operator.axes = axes = tuple(sorted({checked_axis(axis, shape) for axis in listed}))
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    operator.computed_shape = kept if options and options.KeepDims() else _without(shape, axes)
    return axes


def _xnnpack_mean(operator: Operator, unscaled: Mean) -> Reading:
    """XNNPACK scales the sum of the file's own values and adds an offset, both in float32."""
    x, y, count = operator.operands[0], operator.result, unscaled.count
    slope = np.float32(x.grid.scale) / np.float32(y.grid.scale)
    slope *= 1 / np.float32(count if operator.name == "MEAN" else 1)
    zeros = count * (x.grid.zero_point + x.offset)
    intercept = np.float32(y.grid.zero_point + y.offset) - np.float32(zeros) * slope

    def output(sums: Integers) -> Integers:
        steps = np.rint((sums + zeros).astype(np.float32) * slope + intercept) - y.offset
        return np.asarray(np.clip(steps, *validate.INT8), np.int64)

    line = Requant.from_scale(min(slope, 2 ** (-SHIFTS[0] - 1)), "single")
    nearest = Mean(x.shape, unscaled.axes, line, x.grid.zero_point, y.grid.zero_point)
    if (layers := exact_mean(nearest, output)) is None:
        # Six float32 roundings, of values up to 255 * (count * slope + 1).
        bound = 1 + int(6 * 2**-24 * 255 * (count * slope + 1))
        operator.add_caveat("XNNPACK's float32 errors span several sums; this rounds once", bound)
        return nearest
    *stages, last = layers
    reads = [operator.steps.add(stage, x.values) for stage in stages] or [x.values]
    return operator.steps.add(last, *reads)


def arg_max(operator: Operator) -> Reading:
    """Read ARG_MAX or ARG_MIN."""
    x, axis = operator.operand(), operator.parameter(1, "axis", *INDICES)
    is_max = operator.name == "ARG_MAX"
    y = operator.output(*INDICES)
    options = operator.options(tflite.ArgMaxOptions if is_max else tflite.ArgMinOptions)
    if len(axes := axis.listed()) != 1:
        raise InputError(f"{len(axes)} axes")
    if "int64" in (axis.type, y.type):
        operator.beyond_micro(f"{operator.name} with an int64 axis or output")
    if not operator.is_micro and options and type_name(options.OutputType()) != y.type:
        raise InputError(f"output_type {type_name(options.OutputType())}, but an {y.type} output")
    layer = ArgMax(x.shape, axes[0], y.type)
    operator.axes, operator.computed_shape = [layer.axis], _without(x.shape, (layer.axis,))
    if is_max:
        return layer
    return operator.steps.add(
        layer, operator.steps.add(Lookup(x.shape, ~CODES, "arg_min"), x.values)
    )


def _without(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _pool(operator: Operator, kind: type[Pool]) -> tuple[Pool, tuple[int, int]]:
    """Return the 8-bit layer and the clamp. An int16 operator needs only the layer's shapes."""
    x, y = operator.codes(QUANTIZED)
    if abs(x.grid.scale - y.grid.scale) > 1e-6 or x.grid.zero_point != y.grid.zero_point:
        operator.beyond_micro(f"{operator.name} onto another scale or zero point")
    options = operator.required_options(tflite.Pool2DOptions)
    clamp = operator.clamp(options, is_delegated(operator))
    pool = kind(
        x.shape,
        (options.FilterHeight(), options.FilterWidth()),
        stride=(options.StrideH(), options.StrideW()),
        padding=enum_name(tflite.Padding, options.Padding()),
        clamp=validate.INT8 if x.type == "int16" else clamp,
    )
    return pool, clamp
