"""Elementwise layers: each output depends on one element of each operand."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import (
    INT8_ENDS,
    Layer,
    NoAccumulator,
    Sums,
    checked_clamp,
    checked_shape,
)
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant

CODES = np.arange(-128, 128)  # every quantized int8 value, in the order of a table's entries


class Lookup(NoAccumulator):
    """Any unary operator: y = table[x + 128]. `kind` names the operator in reports."""

    def __init__(self, shape: Sequence[int], table: ArrayLike, kind: str = "lookup") -> None:
        self.kind = kind
        self.input_shape = self.output_shape = checked_shape("the input's shape", shape)
        self.table: NDArray[np.int8] = checked_table(table, (256,), np.int8)


class Binary(Layer):
    """Two operands, which broadcast as in numpy."""

    def __init__(self, shapes: Sequence[Sequence[int]]) -> None:
        first, second = (checked_shape("an operand's shape", shape) for shape in shapes)
        try:
            output = np.broadcast_shapes(first, second)
        except ValueError:
            raise InputError(f"shapes {first} and {second} do not broadcast") from None
        self.input_shape, self.other_shapes = first, (second,)
        self.output_shape = checked_shape("the output's shape", output)


class ScaledBinary(Binary):
    """y = clamp(requant(an integer made from the two operands) + output_zero_point)."""

    requant: Requant

    def __init__(
        self,
        shapes: Sequence[Sequence[int]],
        requant: Requant,
        output_zero_point: int,
        clamp: Sequence[int],
    ) -> None:
        super().__init__(shapes)
        self.requant = requant.per_channel(1)
        self.output_zero_point = validate.code("output_zero_point", output_zero_point)
        self.clamp = checked_clamp(clamp)


class Add(ScaledBinary):
    """The integer is terms[0][a + 128] + terms[1][b + 128]: each operand on a common scale."""

    kind = "add"

    def __init__(
        self,
        shapes: Sequence[Sequence[int]],
        terms: ArrayLike,
        requant: Requant,
        output_zero_point: int = 0,
        clamp: Sequence[int] = validate.INT8,
    ) -> None:
        super().__init__(shapes, requant, output_zero_point, clamp)
        within_sum = validate.integers("the terms", terms, validate.signed_range(31))
        self.terms: NDArray[np.int32] = checked_table(within_sum, (2, 256), np.int32)

    def sum_range(self) -> Sums:
        terms = self.terms.astype(np.int64)
        return np.array([[terms.min(axis=1).sum()], [terms.max(axis=1).sum()]])


class Mul(ScaledBinary):
    """The integer is (a - zero_points[0]) * (b - zero_points[1])."""

    kind = "mul"

    def __init__(
        self,
        shapes: Sequence[Sequence[int]],
        zero_points: Sequence[int],
        requant: Requant,
        output_zero_point: int = 0,
        clamp: Sequence[int] = validate.INT8,
    ) -> None:
        super().__init__(shapes, requant, output_zero_point, clamp)
        self.zero_points = validate.pair("zero_points", zero_points, validate.INT8)

    def sum_range(self) -> Sums:
        return product_range(self.zero_points)


class PairLookup(Binary, NoAccumulator):
    """Any binary operator: y = table[a + 128][b + 128]. `kind` names the operator in reports."""

    def __init__(
        self, shapes: Sequence[Sequence[int]], table: ArrayLike, kind: str = "pair"
    ) -> None:
        self.kind = kind
        super().__init__(shapes)
        self.table: NDArray[np.int8] = checked_table(table, (256, 256), np.int8)


def product_range(zero_points: Sequence[int]) -> Sums:
    """Return the extreme products of two int8 values, each less its zero point."""
    corners = np.outer(*(INT8_ENDS - zero_point for zero_point in zero_points))
    return np.array([[corners.min()], [corners.max()]])


def checked_table(
    table: ArrayLike, shape: tuple[int, ...], dtype: type[np.signedinteger[Any]]
) -> NDArray[Any]:
    values = validate.integers("the table", table, validate.signed_range(np.iinfo(dtype).bits))
    if values.shape != shape:
        raise InputError(f"the table must have shape {shape}, not {values.shape}")
    return validate.frozen(values, dtype)
