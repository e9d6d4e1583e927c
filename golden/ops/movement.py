"""Layers that move codes without changing them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import MAX_ELEMENTS, Layer, checked_axis, checked_shape
from bittrue.golden.ops.elementwise import checked_table
from bittrue.golden.quant import validate


class Constant(Layer):
    """An operand that the model stores. It has no inputs."""

    kind = "constant"

    def __init__(self, codes: ArrayLike) -> None:
        values = np.atleast_1d(validate.integers("a constant", codes, validate.INT8))
        self.output_shape = checked_shape("a constant's shape", values.shape)
        self.codes: NDArray[np.int8] = validate.frozen(values, np.int8)

    @property
    def input_shapes(self) -> tuple[tuple[int, ...], ...]:
        return ()


class Reshape(Layer):
    """The same bytes. `kind` names an operator that turned out to change nothing."""

    def __init__(
        self,
        input_shape: Sequence[int],
        output_shape: Sequence[int],
        kind: str = "reshape",
        dtype: DTypeLike = np.int8,
    ) -> None:
        self.kind = kind
        self.input_shape = checked_shape("input_shape", input_shape)
        self.output_shape = checked_shape("the output's shape", output_shape)
        self.input_dtype = self.output_dtype = np.dtype(dtype)
        if math.prod(self.input_shape) != math.prod(self.output_shape):
            raise InputError(f"shape {self.input_shape} cannot become {self.output_shape}")


class Transpose(Layer):
    """As numpy.transpose."""

    kind = "transpose"

    def __init__(
        self, input_shape: Sequence[int], axes: Sequence[int], dtype: DTypeLike = np.int8
    ) -> None:
        self.input_shape = shape = checked_shape("input_shape", input_shape)
        self.axes = tuple(checked_axis(axis, shape) for axis in axes)
        if sorted(self.axes) != list(range(len(shape))):
            raise InputError(f"{list(axes)} is not an order of {len(shape)} axes")
        self.output_shape = tuple(shape[axis] for axis in self.axes)
        self.input_dtype = self.output_dtype = np.dtype(dtype)


class Pad(Layer):
    """`sizes` has a (before, after) for each axis."""

    kind = "pad"

    def __init__(self, input_shape: Sequence[int], sizes: ArrayLike, fill: int) -> None:
        self.input_shape = shape = checked_shape("input_shape", input_shape)
        sides = validate.integers("padding", sizes, (0, MAX_ELEMENTS))
        if sides.shape != (len(shape), 2):
            raise InputError(f"padding must have shape ({len(shape)}, 2), not {sides.shape}")
        self.sizes = tuple((int(before), int(after)) for before, after in sides)
        self.output_shape = checked_shape("the output's shape", sides.sum(axis=1) + shape)
        self.fill = validate.code("fill", fill)


class Concat(Layer):
    """`tables` holds, for each operand, None or the lookup that brings it to the output's scale."""

    kind = "concat"

    def __init__(
        self,
        shapes: Sequence[Sequence[int]],
        axis: int,
        tables: Sequence[ArrayLike | None] | None = None,
    ) -> None:
        checked = [checked_shape("an operand's shape", shape) for shape in shapes]
        self.input_shape, self.other_shapes = checked[0], tuple(checked[1:])
        self.axis = axis = checked_axis(axis, self.input_shape)
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in checked}) > 1:
            raise InputError(f"shapes {checked} differ in more than axis {axis}")
        joined = list(self.input_shape)
        joined[axis] = sum(shape[axis] for shape in checked)
        self.output_shape = checked_shape("the output's shape", joined)
        self.tables: tuple[NDArray[np.int8] | None, ...] = tuple(
            None if table is None else checked_table(table, (256,), np.int8)
            for _, table in zip(checked, tables or [None] * len(checked), strict=True)
        )
