"""Operators on one code at a time, which become tables, and the conversions from and to float."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.tflite import views
from bittrue.golden.importers.tflite.views import Grid, Operator
from bittrue.golden.ops import softmax
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.conversions import Dequantize, Quantize
from bittrue.golden.ops.elementwise import CODES, Lookup
from bittrue.golden.ops.movement import Reshape
from bittrue.golden.quant import scales, validate
from bittrue.golden.quant.rounding import Requant, rescale, round_away, shift_away

Floats = NDArray[np.floating]


def quantize(operator: Operator) -> Layer:
    x, y = operator.operand(0, (*views.CODES, "float32")), operator.output(*views.CODES)
    if x.type == "float32":
        if y.offset:
            operator.beyond_micro("QUANTIZE from float32 to uint8")
        return Quantize(x.shape, *y.grid, ties="away")
    if x.offset and y.offset:
        operator.beyond_micro("QUANTIZE from uint8 to uint8")
    return _table(operator, _requantized(x.grid, y.grid), "requantize")


def dequantize(operator: Operator) -> Layer:
    x = operator.operand()
    operator.output("float32")
    return Dequantize(x.shape, *x.grid)


def relu(operator: Operator) -> Layer:
    """RELU and its clamped forms."""
    x, y = (tensor.grid for tensor in operator.codes())
    kind = operator.name.lower()
    if kind not in ("relu", "relu6"):
        operator.beyond_micro(operator.name)
    if kind == "relu6" and operator.match == "tflite-micro":  # it never reads the output's scale
        return _table(operator, np.clip(CODES, *scales.activation_clamp(kind, *x)), kind)
    codes = _requantized(x, y)
    for activation in ("relu", "relu_n1_to_1") if kind == "relu_0_to_1" else (kind,):
        codes = np.clip(codes, *scales.activation_clamp(activation, *y))
    return _table(operator, codes, kind)


def logistic(operator: Operator) -> Layer:
    x, y = (tensor.grid for tensor in operator.codes())
    if operator.match == "litert":
        if y.scale != 1 / 256:
            raise InputError(f"an output scale of {y.scale}, where LiteRT needs 1/256")
        return _float_table(operator, x, y, lambda v: np.exp(-v), lambda e: np.reciprocal(1 + e))
    if y.zero_point != -128:
        raise InputError(f"an output zero point of {y.zero_point}, where tflite-micro needs -128")

    def codes(value: softmax.Fixed) -> softmax.Fixed:
        power = softmax.exp(-np.abs(value), fraction_bits=27)
        upper = np.minimum(2 * softmax.reciprocal((power + 2**31) >> 1), softmax.ONE)
        share = np.select([value > 0, value < 0], [upper, softmax.ONE - upper], 2**30)
        return shift_away(share, 23) - 128

    return _fixed_table(operator, x, codes)


def tanh(operator: Operator) -> Layer:
    x, y = (tensor.grid for tensor in operator.codes())
    if operator.match == "litert":
        return _float_table(operator, x, y, np.tanh, lambda value: value)

    def codes(value: softmax.Fixed) -> softmax.Fixed:
        power = softmax.exp(-np.abs(value), fraction_bits=26)  # of twice the value
        size = 4 * (softmax.reciprocal((power + 2**31) >> 1) - 2**29)
        return shift_away(np.sign(value) * size, 24)

    return _fixed_table(operator, x, codes)


def soft_max(operator: Operator) -> Layer:
    x, y = operator.codes()
    if y.grid.zero_point != -128 or not math.isclose(y.grid.scale, 1 / 256, rel_tol=1e-3):
        raise InputError("an output that does not span 0 to 1 with a scale of 1/256")
    if y.grid.scale != 1 / 256:
        operator.beyond_micro("SOFTMAX with an output scale that is not exactly 1/256")
    beta = operator.required_options(tflite.SoftmaxOptions).Beta()
    if x.shape[-1] >= 512:
        operator.add_caveat(
            "the runtime is undefined on a row whose exponentials sum to 512 or more, "
            "and here every output of such a row is the lowest code"
        )
    return softmax.Softmax(x.shape, beta * x.grid.scale)


def _table(operator: Operator, codes: NDArray[Any], kind: str) -> Layer:
    shape, table = operator.operands[0].shape, np.clip(codes, *validate.INT8).astype(np.int8)
    if np.array_equal(table, CODES):
        return Reshape(shape, shape, kind)
    return Lookup(shape, table, kind)


def _requantized(x: Grid, y: Grid) -> NDArray[np.int64]:
    return rescale(CODES - x.zero_point, Requant.from_scale(x.scale / y.scale)) + y.zero_point


def _fixed_table(
    operator: Operator, x: Grid, function: Callable[[softmax.Fixed], softmax.Fixed]
) -> Layer:
    """tflite-micro's way: `function` takes Q4.27, and inputs beyond its range saturate."""
    fraction, exponent = math.frexp(x.scale * 2**27)
    if exponent < 0:
        raise InputError(f"an input scale of {x.scale}, below the 2**-28 that tflite-micro takes")
    radius, steps = 15 << 27 >> exponent, CODES - x.zero_point
    within = np.where(np.abs(steps) < radius, steps, 0)
    codes = function(softmax.times(within << exponent, int(fraction * 2**31)))
    table = np.select([steps <= -radius, steps >= radius], validate.INT8, codes)
    return _table(operator, table, operator.name.lower())


def _float_table(
    operator: Operator,
    x: Grid,
    y: Grid,
    library_call: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    finish: Callable[[Floats], Floats],
) -> Layer:
    """LiteRT's way: float32 throughout, around one call to the C library."""

    def codes(called: Floats) -> NDArray[Any]:
        steps = np.nan_to_num(finish(called) * (1 / np.float32(y.scale)))
        return np.clip(round_away(steps) + y.zero_point, *validate.INT8)

    with np.errstate(all="ignore"):
        inputs = np.float32(x.scale) * (CODES - x.zero_point).astype(np.float32)
        called = library_call(inputs.astype(np.float64)).astype(np.float32)
        table, error = codes(called), np.nan_to_num(2 * np.spacing(called))
        doubtful = np.count_nonzero(codes(called - error) != codes(called + error))
    if doubtful:
        operator.add_caveat(
            f"LiteRT's C library decides {doubtful} of the 256 codes, by one step; "
            "here its result is taken as correctly rounded"
        )
    return _table(operator, table, operator.name.lower())
