"""ADD, SUB and MUL."""

import tflite

from bittrue.golden.importers.tflite.views import Operator, Tensor
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import CODES, Add, Mul
from bittrue.golden.quant.rounding import Requant, rescale

HEADROOM = 20  # bits by which each operand of a sum is shifted up


def add(operator: Operator) -> Layer:
    return _sum(operator, tflite.AddOptions, 1)


def sub(operator: Operator) -> Layer:
    return _sum(operator, tflite.SubOptions, -1)


def mul(operator: Operator) -> Layer:
    a, b, y = _tensors(operator)
    return Mul(
        (a.shape, b.shape),
        (a.grid.zero_point, b.grid.zero_point),
        Requant.from_scale(a.grid.scale * b.grid.scale / y.grid.scale),
        y.grid.zero_point,
        operator.clamp(operator.options(tflite.MulOptions)),
    )


def _tensors(operator: Operator) -> tuple[Tensor, Tensor, Tensor]:
    a, y = operator.codes()
    return a, operator.operand(1, (a.type,)), y


def _sum(operator: Operator, options: type, sign: int) -> Layer:
    a, b, y = _tensors(operator)
    common = 2 * max(a.grid.scale, b.grid.scale)
    first, second = (
        rescale((CODES - zero_point) << HEADROOM, Requant.from_scale(scale / common))
        for scale, zero_point in (a.grid, b.grid)
    )
    layer = Add(
        (a.shape, b.shape),
        [first, sign * second],
        Requant.from_scale(common / (2**HEADROOM * y.grid.scale)),
        y.grid.zero_point,
        operator.clamp(operator.options(options)),
    )
    layer.kind = operator.name.lower()
    return layer
