"""What the float layers compute. docs/arithmetic.md states the order and derives the tolerance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.floats import (
    FloatAdd,
    FloatConv2d,
    FloatLayer,
    FloatLinear,
    FloatMul,
    FloatRelu,
    HalfLinear,
)
from bittrue.golden.ops.window import taps
from bittrue.golden.reference.dispatch import evaluate

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]

_SMALLEST_NORMAL = 2.0**-126
_PRODUCTS_PER_STEP = 16  # of a tensor core
_STEP_ERROR = 2.0**-20  # as a share of the sum of the terms' magnitudes
_STEP_UNDERFLOW = 2.0**-144


@evaluate.register(FloatLayer)
@np.errstate(all="ignore")
def evaluate_float(layer: FloatLayer, *operands: NDArray[Any], flush: bool = False) -> NDArray[Any]:
    """Compute a float layer.

    With `flush`, a denormal operand or result of any float32 operation becomes a zero of the same
    sign.
    """
    match layer, operands:
        case FloatAdd(), (a, b):
            return fma(a, np.ones((), np.float32), b, flush)
        case FloatMul(), (a, b):
            return _narrowed(_widened(a, flush) * _widened(b, flush), flush)
        case FloatRelu(), (x,):
            return np.where(_widened(x, flush) > 0, x, np.float32(0))
        case FloatConv2d() | FloatLinear(), (x,):
            conv = layer.as_conv()
            return _convolve(conv, x.reshape(conv.input_shape), flush).reshape(layer.output_shape)
        case HalfLinear(), (x,):
            return _half_sums(layer, x).astype(np.float32).astype(layer.output_dtype)
    raise TypeError(f"the golden model has no definition of {type(layer).__name__}")


@np.errstate(all="ignore")
def fma(a: Singles, b: Singles, c: Singles, flush: bool = False) -> Singles:
    """Compute a * b + c with one rounding.

    The product is exact in float64. The sum is rounded to odd there, which keeps all that the
    rounding to float32 needs to know of the bits that were lost.
    """
    product, addend = _widened(a, flush) * _widened(b, flush), _widened(c, flush)
    total = product + addend
    share = total - product
    lost = (product - (total - share)) + (addend - share)  # Knuth's two-sum
    nudged = np.isfinite(total) & (lost != 0) & (total.view(np.int64) & 1 == 0)
    return _narrowed(np.where(nudged, np.nextafter(total, lost * np.inf), total), flush)


@np.errstate(all="ignore")
def within_tolerance(layer: HalfLinear, x: NDArray[Any], got: NDArray[Any]) -> NDArray[np.bool_]:
    """Tell which elements of `got` a tensor core may give for `x`.

    Both may have samples on a first axis.
    """
    sums = _half_sums(layer, x)
    bias = np.nan_to_num(np.abs(layer.bias.astype(np.float64)), posinf=0)
    magnitude = _aligned(x) @ _aligned(layer.weights).T + bias
    steps = -(-layer.input_shape[-1] // _PRODUCTS_PER_STEP) + 1
    error = steps * (_STEP_ERROR * magnitude + _STEP_UNDERFLOW)
    low, high = ((sums + e).astype(np.float32).astype(got.dtype) for e in (-error, error))
    may_overflow = magnitude + error > np.finfo(np.float32).max
    allowed = (low <= got) & (got <= high) | np.isnan(sums) & np.isnan(got)
    return np.asarray(allowed | may_overflow & ~np.isfinite(got))


def _convolve(layer: FloatConv2d, x: Singles, flush: bool) -> Singles:
    """Accumulate onto the bias in a fixed order: window rows, columns, then input channels."""
    outputs, *_, depth = layer.weights.shape
    group_start = np.arange(outputs) // (outputs // layer.groups) * depth
    sums = np.broadcast_to(layer.bias, layer.output_shape).copy()
    for (row, column), pixels, reached in taps(layer.window, x):
        for channel in range(depth):
            weights = layer.weights[:, row, column, channel]
            sums[reached] = fma(pixels[..., group_start + channel], weights, sums[reached], flush)
    return sums


def _half_sums(layer: HalfLinear, x: NDArray[Any]) -> Doubles:
    products: Doubles = x.astype(np.float64) @ layer.weights.astype(np.float64).T
    return products + layer.bias


def _aligned(halves: NDArray[Any]) -> Doubles:
    """Return finite magnitudes. A denormal counts as the smallest normal, whose exponent it has."""
    sizes = np.nan_to_num(np.abs(halves.astype(np.float64)), posinf=0)
    smallest = 2.0**-14 if halves.dtype == np.float16 else _SMALLEST_NORMAL
    return np.where(sizes > 0, np.maximum(sizes, smallest), 0)


def _widened(x: Singles, flush: bool) -> Doubles:
    wide = x.astype(np.float64)
    return np.where(np.abs(wide) < _SMALLEST_NORMAL, wide * 0, wide) if flush else wide


def _narrowed(x: Doubles, flush: bool) -> Singles:
    if flush:  # what is still tiny once rounded to 24 bits, hence the scaling
        x = np.where(np.abs((x / _SMALLEST_NORMAL).astype(np.float32)) < 1, x * 0, x)
    return x.astype(np.float32)
