"""The matrix product of two activations."""

import math
from collections.abc import Sequence

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.ops.base import Layer, Sums, checked_clamp, checked_macs, checked_shape
from bittrue.golden.ops.elementwise import product_range
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant


class MatMul(Layer):
    """y = clamp(requant((a - zero_points[0]) @ (b - zero_points[1])) + output_zero_point).

    Leading axes broadcast, as in numpy. If `transposed`, b's last two axes are (columns, terms).
    """

    kind = "matmul"
    requant: Requant

    def __init__(
        self,
        shapes: Sequence[Sequence[int]],
        zero_points: Sequence[int],
        requant: Requant,
        output_zero_point: int = 0,
        clamp: Sequence[int] = validate.INT8,
        transposed: bool = False,
    ) -> None:
        a, b = (checked_shape("an operand's shape", shape) for shape in shapes)
        self.input_shape, self.other_shapes, self.transposed = a, (b,), bool(transposed)
        try:
            self.rows, self.terms = a[-2:]
            terms, self.columns = b[-2:][:: -1 if transposed else 1]
            self.batch: tuple[int, ...] = np.broadcast_shapes(a[:-2], b[:-2])
        except ValueError:
            terms = 0
        if not terms or terms != self.terms:
            raise InputError(f"matrices of shapes {a} and {b} cannot be multiplied")
        self.output_shape = checked_shape(
            "the output's shape", (*self.batch, self.rows, self.columns)
        )
        checked_macs(self.macs)
        self.zero_points = validate.pair("zero_points", zero_points, validate.INT8)
        self.requant = requant.per_channel(1)
        self.output_zero_point = validate.code("output_zero_point", output_zero_point)
        self.clamp = checked_clamp(clamp)

    @property
    def macs(self) -> int:
        return math.prod(self.output_shape) * self.terms

    def sum_range(self) -> Sums:
        return product_range(self.zero_points) * self.terms
