"""Operators on one code at a time, which become tables, and the conversions from and to float."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.tflite import views
from bittrue.golden.importers.tflite.delegation import NOT_DELEGATED, is_delegated, is_optimized
from bittrue.golden.importers.tflite.views import Grid, Operator
from bittrue.golden.ops import softmax
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.conversions import Dequantize, Quantize
from bittrue.golden.ops.elementwise import CODES, Lookup
from bittrue.golden.ops.float_softmax import ReciprocalSoftmax
from bittrue.golden.ops.movement import Reshape
from bittrue.golden.quant import libm, scales, validate
from bittrue.golden.quant.rounding import Requant, rescale, round_away, shift_away

Floats = NDArray[np.float32]

VECTOR = 16  # values that LiteRT's optimized QUANTIZE takes at once


def quantize(operator: Operator) -> Layer:
    x, y = operator.operand(0, (*views.CODES, "float32")), operator.output(*views.CODES)
    if x.type == "float32":
        if y.offset:
            operator.beyond_micro("QUANTIZE from float32 to uint8")
        if is_delegated(operator):
            return Quantize(x.shape, *y.grid, ties="even", by_reciprocal=True)
        if is_optimized(operator):
            operator.add_caveat(f"{NOT_DELEGATED}; this follows the reference kernel", bound=1)
        return Quantize(x.shape, *y.grid, ties="away")
    if x.offset and y.offset:
        operator.beyond_micro("QUANTIZE from uint8 to uint8")
    if is_delegated(operator):
        multiplier = round(256 * float(np.float32(x.grid.scale) / np.float32(y.grid.scale)))
        codes = (((CODES - x.grid.zero_point) * multiplier + 128) >> 8) + y.grid.zero_point
    elif is_optimized(operator):
        codes = _requantized_in_vectors(operator)
    else:
        codes = _requantized(x.grid, y.grid)
    return _table(operator, codes, "requantize")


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
    if kind == "relu6" and operator.is_micro:  # it never reads the output's scale
        return _table(operator, np.clip(CODES, *scales.activation_clamp(kind, *x)), kind)
    codes = _requantized(x, y)
    for activation in ("relu", "relu_n1_to_1") if kind == "relu_0_to_1" else (kind,):
        codes = np.clip(codes, *scales.activation_clamp(activation, *y))
    return _table(operator, codes, kind)


def logistic(operator: Operator) -> Layer:
    x, y = (tensor.grid for tensor in operator.codes())
    if is_delegated(operator):
        return _table(operator, _xnnpack_codes(operator, _sigmoid(_reals(x))), "logistic")
    if not operator.is_micro:
        if y.scale != 1 / 256:
            raise InputError(f"an output scale of {y.scale}, where LiteRT needs 1/256")
        return _table(
            operator, _litert_codes(operator, np.reciprocal(1 + libm.expf(-_reals(x)))), "logistic"
        )
    if y.zero_point != -128:
        raise InputError(f"an output zero point of {y.zero_point}, where tflite-micro needs -128")

    def codes(value: softmax.Fixed) -> softmax.Fixed:
        power = softmax.exp(-np.abs(value), fraction_bits=27)
        upper = np.minimum(2 * softmax.reciprocal((power + 2**31) >> 1), softmax.ONE)
        share = np.select([value > 0, value < 0], [upper, softmax.ONE - upper], 2**30)
        return shift_away(share, 23) - 128

    return _fixed_table(operator, x, codes)


def tanh(operator: Operator) -> Layer:
    x, _ = (tensor.grid for tensor in operator.codes())
    if not operator.is_micro:
        return _float_tanh(operator, x)

    def codes(value: softmax.Fixed) -> softmax.Fixed:
        power = softmax.exp(-np.abs(value), fraction_bits=26)  # of twice the value
        size = 4 * (softmax.reciprocal((power + 2**31) >> 1) - 2**29)
        return shift_away(np.sign(value) * size, 24)

    return _fixed_table(operator, x, codes)


def square(operator: Operator, clamp: tuple[int, int]) -> Layer:
    """XNNPACK's MUL of a tensor by itself."""
    del operator.operands[1:]
    reals = _reals(operator.operands[0].grid)
    with np.errstate(over="ignore"):
        return _table(operator, np.clip(_xnnpack_codes(operator, reals * reals), *clamp), "mul")


def soft_max(operator: Operator) -> Layer:
    x, y = operator.codes()
    if y.grid.zero_point != -128 or not math.isclose(y.grid.scale, 1 / 256, rel_tol=1e-3):
        raise InputError("an output that does not span 0 to 1 with a scale of 1/256")
    if y.grid.scale != 1 / 256:
        operator.beyond_micro("SOFTMAX with an output scale that is not exactly 1/256")
    beta = operator.required_options(tflite.SoftmaxOptions).Beta()
    if is_optimized(operator):
        return ReciprocalSoftmax(x.shape, beta * x.grid.scale, *y.grid, adds_half=bool(y.offset))
    if x.shape[-1] >= 512:
        operator.add_caveat(
            "the runtime aborts on a row whose exponentials sum to 512 or more, "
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


def _requantized_in_vectors(operator: Operator) -> NDArray[np.int64]:
    """Whole vectors send the second rounding's ties upward. The rest is as the reference's."""
    x, y = operator.operands[0], operator.result.grid
    scalar, requant = _requantized(x.grid, y), Requant.from_scale(x.grid.scale / y.scale)
    size, places = math.prod(x.shape), max(requant.shift.item(), 0)
    if size < VECTOR and not x.has_dynamic_batch:
        return scalar
    high = rescale(CODES - x.grid.zero_point, Requant(requant.multiplier, requant.shift - places))
    vector = ((high + (1 << places >> 1)) >> places) + y.zero_point
    if size % VECTOR and np.ptp(np.clip([scalar, vector], *validate.INT8), axis=0).any():
        operator.add_caveat(f"{NOT_DELEGATED} in a tensor's last {size % VECTOR} values", bound=1)
    return vector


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


def _reals(x: Grid) -> Floats:
    with np.errstate(over="ignore"):
        return np.float32(x.scale) * (CODES - x.zero_point).astype(np.float32)


def _sigmoid(x: Floats) -> Floats:
    """XNNPACK's, which works in float64."""
    power = np.exp(np.clip(x.astype(np.float64), -200, 200))
    return np.asarray(power / (1 + power), np.float32)


def _steps(reals: Floats, y: Grid) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(np.clip(np.nan_to_num(reals * (1 / np.float32(y.scale))), -512, 512))


def _litert_codes(operator: Operator, reals: Floats) -> NDArray[Any]:
    y = operator.result.grid
    return np.asarray(round_away(_steps(reals, y)) + y.zero_point)


def _xnnpack_codes(operator: Operator, reals: Floats) -> NDArray[Any]:
    y, offset = operator.result.grid, operator.result.offset
    return np.asarray(np.rint(_steps(reals, y) + np.float32(y.zero_point + offset)) - offset)


def _float_tanh(operator: Operator, x: Grid) -> Layer:
    """LiteRT and XNNPACK both call tanhf, whose last two bits vary with the C library."""
    to_codes = _xnnpack_codes if is_delegated(operator) else _litert_codes
    exact = np.tanh(_reals(x).astype(np.float64)).astype(np.float32)
    table, *extremes = (
        np.clip(to_codes(operator, exact + ulps * np.spacing(exact)), *validate.INT8)
        for ulps in (0, -2, 2)
    )
    if (gaps := np.ptp(extremes, axis=0)).any():
        operator.add_caveat(
            f"the C library's tanhf decides {np.count_nonzero(gaps)} of the 256 results; "
            "here it is taken as correctly rounded",
            bound=int(gaps.max()),
        )
    return _table(operator, table, "tanh")
