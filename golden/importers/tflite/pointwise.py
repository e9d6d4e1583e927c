"""Elementwise operators that are one fixed-point expression. With 8 bits, most become tables."""

import math
from collections.abc import Callable

import numpy as np
import tflite

from bittrue.errors import InputError
from bittrue.golden import reference
from bittrue.golden.importers.tflite import gemmlowp, wide_tables
from bittrue.golden.importers.tflite.delegation import is_delegated
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.tensors import CODES, QUANTIZED, Tensor
from bittrue.golden.ops import elementwise
from bittrue.golden.ops.expression import Expression, maximum, minimum, operand, select, term
from bittrue.golden.ops.fixed_point import saturated, scaled, shift_away, shift_up, times
from bittrue.golden.ops.formula import Formula
from bittrue.golden.quant.rounding import Requant

Steps = Callable[..., Expression]  # from the operands less their zero points, to the output's steps


def applied(operator: Operator, function: Steps, clamp: tuple[int, int] | None = None) -> Reading:
    """Return a lookup table if every tensor has 8 bits, and otherwise the expression itself."""
    operands = operator.operands
    if any(x.type not in CODES for x in (*operands, operator.result)):
        return operator.quantized(function(*(centred(x) for x in operands)), clamp)
    grids = np.meshgrid(*[elementwise.CODES] * len(operands), indexing="ij")
    codes = [
        operand(n, grid.shape) - x.grid.zero_point
        for n, (grid, x) in enumerate(zip(grids, operands, strict=True))
    ]
    formula = Formula(operator.quantized(function(*codes), clamp), np.int8)
    table = reference.evaluate(formula, *(grids[n] for n in formula.tensors))
    if len(operands) == 1:
        return elementwise.Lookup(operands[0].shape, table, operator.kind)
    return elementwise.PairLookup([x.shape for x in operands], table, operator.kind)


def centred(x: Tensor) -> Expression:
    return x.values - x.grid.zero_point


def pair(operator: Operator, types: tuple[str, ...] = CODES) -> tuple[Tensor, Tensor, Tensor]:
    a, y = operator.codes(types)
    return a, operator.operand(1, (a.type,)), y


def in_float32(*factors: float, over: float = 1) -> float:
    with np.errstate(all="ignore"):
        return float(np.prod(np.array(factors, np.float32)) / np.float32(over))


def absolute(operator: Operator) -> Reading:
    x, y = operator.codes(("int8", "int16"))
    return applied(operator, lambda value: scaled(abs(value), x.grid.scale / y.grid.scale))


def leaky_relu(operator: Operator) -> Reading:
    x, y = operator.codes(QUANTIZED)
    alpha = operator.required_options(tflite.LeakyReluOptions).Alpha()
    above, below = x.grid.scale / y.grid.scale, x.grid.scale * alpha / y.grid.scale
    if is_delegated(operator):
        slopes = round(256 * in_float32(above, alpha)), round(256 * in_float32(above))
        return applied(operator, lambda value: shift_up(value * select(value < 0, *slopes), 8))
    return applied(
        operator, lambda value: select(value < 0, scaled(value, below), scaled(value, above))
    )


def prelu(operator: Operator) -> Reading:
    x, y = operator.codes(QUANTIZED)
    alpha = operator.operand(
        1, ("int8",) if x.type == "int16" and operator.is_micro else (x.type, "int8")
    )
    above, below = x.grid.scale / y.grid.scale, x.grid.scale * alpha.grid.scale / y.grid.scale
    value = centred(x)
    steps = select(value < 0, scaled(value * centred(alpha), below), scaled(value, above))
    return operator.quantized(steps)


def extreme(operator: Operator) -> Reading:
    """Read MAXIMUM or MINIMUM, which compare quantized values and ignore their scales."""
    a, b, _ = pair(operator, QUANTIZED)
    return (maximum if operator.name == "MAXIMUM" else minimum)(a.values, b.values)


def hard_swish(operator: Operator) -> Reading:
    """Read HARD_SWISH: the input on the output's scale, times a gate from 0 to 1, in 16 bits."""
    x, y = operator.codes()
    (output, output_places), (gate, gate_places) = (
        _in_16_bits(in_float32(x.grid.scale / 128, over=scale))
        for scale in (y.grid.scale, 3 / 2**15)
    )
    if output_places < 0:
        raise InputError("an input scale of 128 times the output's, or more")

    def steps(value: Expression) -> Expression:
        fine = value << 7
        ramp = times(saturated(fine << max(-gate_places - 1, 0), 16), gate, 15)
        ramp = saturated(ramp << 1, 16) if gate_places < 0 else shift_away(ramp, gate_places)
        product = ((ramp + 2**15) >> 1) * times(fine, output, 15)
        return shift_away((product + (product < 0) * (2**15 - 1)) >> 15, output_places)

    return applied(operator, steps)


def _in_16_bits(scale: float) -> tuple[int, int]:
    requant = Requant.from_scale(scale)
    return min((requant.multiplier.item() + 2**15) >> 16, 2**15 - 1), requant.shift.item()


def squared_difference(operator: Operator) -> Reading:
    a, b, y = pair(operator, ("int8", "int16") if operator.is_micro else ("int8",))
    common, headroom = 2 * max(a.grid.scale, b.grid.scale), 7 * (a.type == "int8")

    def steps(first: Expression, second: Expression) -> Expression:
        gap = scaled(first << headroom, a.grid.scale / common)
        gap -= scaled(second << headroom, b.grid.scale / common)
        return scaled(gap * gap, common**2 / (4**headroom * y.grid.scale))

    return applied(operator, steps)


def rsqrt(operator: Operator) -> Reading:
    x, y = operator.codes(("int8", "int16"))
    if x.grid.zero_point > x.range[0]:
        operator.add_caveat(
            "the runtime stops at a negative input, which here gives the highest value"
        )
    if x.type == "int16" and not operator.is_micro:
        highest = np.float32(y.grid.scale) * y.range[1]
        table = wide_tables.tabulate(
            lambda v: np.where(v > 0, 1 / np.sqrt(v), highest), x.grid, y.grid
        )
        return wide_tables.interpolate(table, x.values)
    scale = 1 / (math.sqrt(x.grid.scale) * y.grid.scale)

    def steps(value: Expression) -> Expression:
        inverse = gemmlowp.times_root(term(1), *gemmlowp.inverse_root(maximum(value, 0)), 20)
        return select(value < 1, 2**16, scaled(inverse, scale / 2**20))

    return applied(operator, steps)
