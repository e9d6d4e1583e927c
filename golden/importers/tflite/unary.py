"""Unary operators, which become lookup tables, and the conversions from and to float."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.tflite import gemmlowp, islands, tensors, wide_tables
from bittrue.golden.importers.tflite.delegation import (
    NOT_DELEGATED,
    add_reference_caveat,
    is_delegated,
    is_optimized,
)
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.pointwise import applied
from bittrue.golden.importers.tflite.tensors import QUANTIZED, Grid, Island
from bittrue.golden.ops import softmax
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.conversions import Dequantize, Quantize
from bittrue.golden.ops.elementwise import CODES, Lookup
from bittrue.golden.ops.expression import Expression, clip
from bittrue.golden.ops.fixed_point import saturated, scaled
from bittrue.golden.ops.movement import Reshape
from bittrue.golden.quant import libm, scales, validate
from bittrue.golden.quant.rounding import Requant, rescale, round_away, shift_away

Floats = NDArray[np.float32]
Function = Callable[[Expression], Expression]

VECTOR = 16  # values that LiteRT's optimized QUANTIZE takes at once


def quantize(operator: Operator) -> Reading:
    x = operator.operand(0, (*QUANTIZED, "int32", "float32"))
    y = operator.output(*QUANTIZED, *["int32"] * (x.type != "float32"))
    if x.type == "float32":
        if y.offset:
            operator.beyond_micro("QUANTIZE from float32 to uint8")
        rule = Quantize(x.shape, *y.grid, ties="away", dtype=y.dtype)
        if is_delegated(operator):
            rule = Quantize(x.shape, *y.grid, ties="even", by_reciprocal=True)
        if not (island := operator.subgraph.islands.get(x.index)):
            if is_optimized(operator):
                add_reference_caveat(operator, bound=1)
            return rule
        return islands.quantized(operator, island, rule)
    if x.dtype != np.int8 or y.dtype != np.int8:
        if x.type == "int8" and y.type == "int32" and not operator.is_micro:
            operator.beyond_runtime("QUANTIZE from int8 to int32", "it is rounded as for int16")
        return applied(operator, lambda value: scaled(value, x.grid.scale / y.grid.scale))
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
    x = operator.operand(0, QUANTIZED)
    y = operator.output("float32")
    if x.dtype == np.int8 and not x.is_constant:
        operator.subgraph.islands[y.index] = Island(x.values, _reals(x.grid))
    return Dequantize(x.shape, *x.grid, dtype=x.dtype)


def relu(operator: Operator) -> Reading:
    """Read RELU or one of its clamped forms."""
    x, y = operator.codes(QUANTIZED)
    if (kind := operator.kind) not in ("relu", "relu6"):
        operator.beyond_micro(operator.name)
        x.of_type(*tensors.CODES)
    if kind == "relu6" and operator.is_micro:  # it never reads the output's scale
        low, high = scales.activation_clamp(kind, *x.grid, x.range)
        if x.type == "int16":
            return clip(x.values, low, high)
        return _table(operator, np.clip(CODES, low, high), kind)
    activations = ("relu", "relu_n1_to_1") if kind == "relu_0_to_1" else (kind,)
    lows, highs = zip(
        *(scales.activation_clamp(a, *y.grid, y.range) for a in activations), strict=True
    )
    clamp, ratio = (max(lows), min(highs)), x.grid.scale / y.grid.scale
    if x.type == "int16":
        return applied(operator, lambda value: scaled(value, ratio), clamp)
    return _table(operator, np.clip(_requantized(x.grid, y.grid), *clamp), kind)


def logistic(operator: Operator) -> Reading:
    x, y = (tensor.grid for tensor in operator.codes(QUANTIZED))
    if operator.result.type == "int16":
        return _squashed(operator, wide_tables.logistic, gemmlowp.logistic, shifts=(0,))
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


def tanh(operator: Operator) -> Reading:
    x, _ = (tensor.grid for tensor in operator.codes(QUANTIZED))
    if operator.result.type == "int16":
        return _squashed(operator, wide_tables.tanh, gemmlowp.tanh, shifts=(0, 1))
    if not operator.is_micro:
        return _from_c_library(operator, np.tanh, "tanhf")

    def codes(value: softmax.Fixed) -> softmax.Fixed:
        power = softmax.exp(-np.abs(value), fraction_bits=26)  # of twice the value
        size = 4 * (softmax.reciprocal((power + 2**31) >> 1) - 2**29)
        return shift_away(np.sign(value) * size, 24)

    return _fixed_table(operator, x, codes)


def square(operator: Operator, clamp: tuple[int, int]) -> Layer:
    """Tabulate XNNPACK's MUL of a tensor by itself."""
    del operator.operands[1:]
    reals = _reals(operator.operands[0].grid)
    with np.errstate(over="ignore"):
        return _table(operator, np.clip(_xnnpack_codes(operator, reals * reals), *clamp), "mul")


def gelu(operator: Operator) -> Reading:
    operator.beyond_micro("GELU")
    operator.codes(QUANTIZED)
    options = operator.options(tflite.GeluOptions)
    if options and options.Approximate():
        return _from_c_library(
            operator,
            np.tanh,
            "tanhf",
            before=lambda x: math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x),
            after=lambda x, y: 0.5 * x * (1 + y),
        )
    return _from_c_library(
        operator,
        np.vectorize(math.erfc),
        "erfcf",
        before=lambda x: x * -math.sqrt(0.5),
        after=lambda x, y: 0.5 * x * y,
    )


def elu(operator: Operator) -> Reading:
    operator.codes(("int8",))
    if operator.is_micro:
        return _table(operator, _litert_codes(operator, _micro_elu(operator)), "elu")
    return _from_c_library(operator, np.expm1, "expm1f", after=lambda x, y: np.where(x < 0, y, x))


def _micro_elu(operator: Operator) -> Floats:
    reals = _reals(operator.operands[0].grid)
    return np.where(reals < 0, libm.expf(reals) - 1, reals)


def exp(operator: Operator) -> Reading:
    operator.beyond_micro("EXP on integers")
    x, y = operator.codes(("int8", "int16"))
    if x.type == "int16":
        return wide_tables.interpolate(wide_tables.tabulate(libm.expf, x.grid, y.grid), x.values)
    return _table(operator, _litert_codes(operator, libm.expf(_reals(x.grid))), "exp")


def log(operator: Operator) -> Reading:
    operator.beyond_micro("LOG on integers")
    _, y = operator.codes(("int8",))
    lowest = _reals(y.grid)[0]
    return _from_c_library(
        operator, np.log, "logf", after=lambda x, logs: np.where(x > 0, logs, lowest)
    )


def _squashed(
    operator: Operator, tabled: Function, computed: Function, shifts: tuple[int, ...]
) -> Expression:
    """Read an int16 LOGISTIC or TANH.

    If the input's scale is Q3.12 shifted by one of `shifts`, the runtimes only shift the input.
    """
    x, y = operator.operands[0], operator.result
    if x.grid.zero_point or y.grid.zero_point or abs(math.log2(y.grid.scale) + 15) >= 1e-3:
        raise InputError("int16 with a zero point, or an output scale other than 1/32768")
    shift = round(places := math.log2(x.grid.scale) + 12)
    if shift not in shifts or abs(places - shift) >= 1e-3:
        return tabled(wide_tables.thirds(x.values, x.grid.scale))
    if is_optimized(operator):
        return computed(saturated(x.values << shift, 16))
    return tabled(x.values * (3 << shift))


def _table(operator: Operator, codes: NDArray[Any], kind: str) -> Layer:
    shape, table = operator.operands[0].shape, np.clip(codes, *validate.INT8).astype(np.int8)
    if np.array_equal(table, CODES):
        return Reshape(shape, shape, kind)
    return Lookup(shape, table, kind)


def _requantized(x: Grid, y: Grid) -> NDArray[np.int64]:
    ratio = min(x.scale / y.scale, 256)  # from there up, all but the zero point saturate
    return rescale(CODES - x.zero_point, Requant.from_scale(ratio)) + y.zero_point


def _requantized_in_vectors(operator: Operator) -> NDArray[np.int64]:
    """Tabulate LiteRT's optimized QUANTIZE.

    Its vector loop sends the second rounding's ties upward. The values left over after the last
    whole vector round as in the reference kernel.
    """
    x, y = operator.operands[0], operator.result.grid
    scalar, requant = _requantized(x.grid, y), operator.requant(x.grid.scale / y.scale)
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
    """Tabulate as tflite-micro does: `function` takes Q4.27, and larger inputs saturate."""
    fraction, exponent = math.frexp(x.scale * 2**27)
    if exponent < 0:
        raise InputError(f"an input scale of {x.scale}, below the 2**-28 that tflite-micro takes")
    radius, steps = 15 << 27 >> exponent, CODES - x.zero_point
    within = np.where(np.abs(steps) < radius, steps, 0)
    codes = function(softmax.times(within << exponent, int(fraction * 2**31)))
    table = np.select([steps <= -radius, steps >= radius], validate.INT8, codes)
    return _table(operator, table, operator.kind)


def _reals(x: Grid) -> Floats:
    with np.errstate(over="ignore"):
        return np.float32(x.scale) * (CODES - x.zero_point).astype(np.float32)


def _sigmoid(x: Floats) -> Floats:
    """Compute XNNPACK's sigmoid, which works in float64."""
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


def _from_c_library(
    operator: Operator,
    function: Callable[[NDArray[np.float64]], NDArray[Any]],
    name: str,
    before: Callable[[Floats], NDArray[Any]] = lambda x: x,
    after: Callable[[Floats, Floats], Floats] = lambda x, y: y,
) -> Reading:
    """Tabulate after(x, function(before(x))), with a caveat if the last two bits matter."""
    x, y = operator.operands[0], operator.result

    def tabled(ulps: int) -> NDArray[Any]:
        def real(reals: NDArray[Any]) -> Floats:
            with np.errstate(all="ignore"):
                exact = function(before(reals).astype(np.float64)).astype(np.float32)
                return after(reals, exact + ulps * np.spacing(exact))

        if x.type == "int16":
            return wide_tables.tabulate(real, x.grid, y.grid)
        to_codes = _xnnpack_codes if is_delegated(operator) else _litert_codes
        return np.asarray(np.clip(to_codes(operator, real(_reals(x.grid))), *validate.INT8))

    table, *extremes = map(tabled, (0, -2, 2))
    if (gaps := np.ptp([table, *extremes], axis=0)).any():
        operator.add_caveat(
            f"the C library's {name} decides {np.count_nonzero(gaps)} of the {table.size} results; "
            "here it is taken as correctly rounded",
            bound=int(gaps.max()),
        )
    if x.type == "int16":
        return wide_tables.interpolate(table, x.values)
    return _table(operator, table, operator.kind)
