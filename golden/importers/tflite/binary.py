"""ADD, SUB and MUL."""

import math

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.golden.analysis import ranges
from bittrue.golden.importers.tflite import unary
from bittrue.golden.importers.tflite.delegation import (
    NOT_DELEGATED,
    is_delegated,
    is_optimized,
    is_square,
)
from bittrue.golden.importers.tflite.views import Grid, Operator, Tensor
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import CODES, Add, Mul, ScaledBinary
from bittrue.golden.quant import scales
from bittrue.golden.quant.rounding import Requant, rescale

HEADROOM = 20  # bits by which each operand of a sum is shifted up

Terms = tuple[list[NDArray[np.int64]], Requant]  # of each operand, and the scale of their sum


def add(operator: Operator) -> Layer:
    return _sum(operator, tflite.AddOptions, 1)


def sub(operator: Operator) -> Layer:
    return _sum(operator, tflite.SubOptions, -1)


def mul(operator: Operator) -> Layer:
    a, b, y = _tensors(operator)
    delegated = is_delegated(operator)
    clamp = operator.clamp(operator.options(tflite.MulOptions), delegated)
    if is_square(operator):
        return unary.square(operator, clamp)
    rule = "float32" if delegated else "q0.31"
    layer = Mul(
        (a.shape, b.shape),
        (a.grid.zero_point, b.grid.zero_point),
        scales.requant_from_scales(a.grid.scale, b.grid.scale, y.grid.scale, rule),
        y.grid.zero_point,
        clamp,
    )
    _check_16_bits(operator, layer)
    return layer


def _tensors(operator: Operator) -> tuple[Tensor, Tensor, Tensor]:
    a, y = operator.codes()
    return a, operator.operand(1, (a.type,)), y


def _sum(operator: Operator, options: type, sign: int) -> Layer:
    a, b, y = _tensors(operator)
    delegated = is_delegated(operator)
    (first, second), requant = (_xnnpack_terms if delegated else _terms)([a.grid, b.grid], y.grid)
    if is_optimized(operator) and operator.name == "ADD":
        # A tie moves each term by 1, and the sum's first rounding is under twice its scale.
        bound = 1 + int(4 * requant.scale[0])
        operator.add_caveat(f"{NOT_DELEGATED}; this follows the reference kernel", bound)
    clamp = operator.clamp(operator.options(options), delegated)
    layer = Add((a.shape, b.shape), [first, sign * second], requant, y.grid.zero_point, clamp)
    _check_16_bits(operator, layer)
    layer.kind = operator.name.lower()
    return layer


def _check_16_bits(operator: Operator, layer: ScaledBinary) -> None:
    if is_optimized(operator) and operator.name != "SUB":
        sums = ranges.extreme_sums(layer)
        if sums is not None and np.abs(rescale(sums, layer.requant)).max() >= 2**15 - 255:
            operator.add_caveat(
                "LiteRT's kernel wraps a result that leaves 16 bits, which here saturates; "
                "such a result is past any bound"
            )


def _terms(operands: list[Grid], y: Grid) -> Terms:
    common = 2 * max(x.scale for x in operands)
    terms = [
        rescale((CODES - zero_point) << HEADROOM, Requant.from_scale(scale / common))
        for scale, zero_point in operands
    ]
    return terms, Requant.from_scale(common / (2**HEADROOM * y.scale))


def _xnnpack_terms(operands: list[Grid], y: Grid) -> Terms:
    """Each operand has an integer multiplier, and the larger of the two has 21 bits."""
    ratios = [float(np.float32(x.scale) / np.float32(y.scale)) for x in operands]
    places = HEADROOM + 1 - math.frexp(max(ratios))[1]
    terms = [
        (CODES - x.zero_point) * round(ratio * 2**places)
        for x, ratio in zip(operands, ratios, strict=True)
    ]
    return terms, Requant.from_scale(2.0**-places, "single")
