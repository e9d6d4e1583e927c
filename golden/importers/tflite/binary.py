"""ADD, SUB and MUL."""

import math
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.tflite import gemmlowp, unary
from bittrue.golden.importers.tflite.delegation import (
    add_reference_caveat,
    is_delegated,
    is_optimized,
    is_square,
)
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.pointwise import applied, centred, pair
from bittrue.golden.importers.tflite.tensors import QUANTIZED, Grid
from bittrue.golden.ops.elementwise import CODES, Add, Mul, ScaledBinary
from bittrue.golden.ops.fixed_point import scaled, shift_away
from bittrue.golden.quant import scales
from bittrue.golden.quant.rounding import Requant, rescale

HEADROOM = 20  # bits by which each operand of a sum is shifted up

Terms = tuple[list[NDArray[np.int64]], Requant]  # of each operand, and the scale of their sum


def add(operator: Operator) -> Reading:
    return _sum(operator, tflite.AddOptions, 1)


def sub(operator: Operator) -> Reading:
    return _sum(operator, tflite.SubOptions, -1)


def mul(operator: Operator) -> Reading:
    a, b, y = pair(operator, QUANTIZED)
    delegated = is_delegated(operator)
    clamp = operator.clamp(operator.options(tflite.MulOptions), delegated)
    if is_square(operator):
        return unary.square(operator, clamp)
    rule = "float32" if delegated else "q0.31"
    scale = scales.product_scale(a.grid.scale, b.grid.scale, y.grid.scale, rule)
    if y.type == "int16":
        return operator.quantized(scaled(centred(a) * centred(b), scale), clamp)
    if gemmlowp.is_huge(scale) and not is_optimized(operator):
        return applied(operator, lambda x, y: gemmlowp.scaled_in_32_bits(x * y, scale), clamp)
    layer = Mul(
        (a.shape, b.shape),
        (a.grid.zero_point, b.grid.zero_point),
        operator.requant(scale, rule),
        y.grid.zero_point,
        clamp,
    )
    _check_16_bits(operator, layer)
    return layer


def _sum(operator: Operator, options: type, sign: int) -> Reading:
    a, b, y = pair(operator, QUANTIZED)
    if y.type == "int16":
        return _wide_sum(operator, operator.options(options), sign)
    delegated = is_delegated(operator)
    (first, second), requant = (_xnnpack_terms if delegated else _terms)([a.grid, b.grid], y.grid)
    if is_optimized(operator) and operator.name == "ADD":
        # A tie moves each term by 1, and the sum's first rounding is under twice its scale.
        bound = 1 + int(4 * requant.scale[0])
        add_reference_caveat(operator, bound)
    clamp = operator.clamp(operator.options(options), delegated)
    layer = Add((a.shape, b.shape), [first, sign * second], requant, y.grid.zero_point, clamp)
    _check_16_bits(operator, layer)
    layer.kind = operator.name.lower()
    return layer


def _wide_sum(operator: Operator, options: Any, sign: int) -> Reading:
    """Add or subtract int16 values. If all scales are powers of two, LiteRT may just shift."""
    y, sizes = operator.result, [x.grid.scale for x in operator.operands]
    powers = np.log2([*sizes, y.grid.scale])
    may_shift = options.PotScaleInt16() if options else operator.name == "ADD"
    if may_shift and not operator.is_micro and (abs(powers - powers.round()) < 1e-3).all():
        places = powers[2].round() - powers[:2].round()
        if places.min() or places.max() > 15:
            raise InputError("powers of two as scales, of which the larger is not the output's")
        a, b = (
            shift_away(x.values, int(n)) for x, n in zip(operator.operands, places, strict=True)
        )
        steps = a + sign * b
    else:
        if is_optimized(operator):
            add_reference_caveat(operator, bound=1)
        common = 2 * max(sizes)
        a, b = (scaled(centred(x) << 15, x.grid.scale / common) for x in operator.operands)
        steps = scaled(a + sign * b, common / (2**15 * y.grid.scale))
    return operator.quantized(steps, operator.clamp(options, False))


def _check_16_bits(operator: Operator, layer: ScaledBinary) -> None:
    if is_optimized(operator) and operator.name != "SUB":
        sums = layer.sum_range()
        if sums is not None and np.abs(rescale(sums, layer.requant)).max() >= 2**15 - 255:
            operator.add_caveat(
                "LiteRT's kernel wraps a result that overflows 16 bits, which here saturates; "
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
    """Return XNNPACK's terms. Each operand has an integer multiplier; the larger has 21 bits."""
    ratios = [float(np.float32(x.scale) / np.float32(y.scale)) for x in operands]
    places = HEADROOM + 1 - math.frexp(max(ratios))[1]
    terms = [
        (CODES - x.zero_point) * round(ratio * 2**places)
        for x, ratio in zip(operands, ratios, strict=True)
    ]
    return terms, Requant.from_scale(2.0**-places, "single")
