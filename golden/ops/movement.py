"""Layers that move values without changing them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import (
    MAX_ELEMENTS,
    NoAccumulator,
    checked_axis,
    checked_integer_type,
    checked_shape,
)
from bittrue.golden.ops.elementwise import checked_table
from bittrue.golden.quant import validate


class Constant(NoAccumulator):
    """An operand that the model stores. It has no inputs."""

    kind = "constant"

    def __init__(self, codes: ArrayLike, dtype: DTypeLike = np.int8) -> None:
        self.output_dtype = checked_integer_type(dtype)
        bounds = validate.type_range(self.output_dtype)
        values = np.atleast_1d(validate.integers("a constant", codes, bounds))
        self.output_shape = checked_shape("a constant's shape", values.shape)
        self.codes: NDArray[Any] = validate.frozen(values, self.output_dtype.type)

    @property
    def input_shapes(self) -> tuple[tuple[int, ...], ...]:
        return ()


class Reshape(NoAccumulator):
    """The same bytes in another shape. `kind` names the operator, which may be another no-op."""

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


class View(NoAccumulator):
    """y[i, j, ...] = x.flat[offset + i * strides[0] + j * strides[1] + ...].

    That is any slice, transpose or tiling. Strides count elements, and may be 0 or negative.
    `kind` names the operator in reports.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        output_shape: Sequence[int],
        strides: Sequence[int],
        offset: int = 0,
        dtype: DTypeLike = np.int8,
        kind: str = "view",
    ) -> None:
        self.kind = kind
        self.input_shape = checked_shape("input_shape", input_shape)
        self.output_shape = shape = checked_shape("the output's shape", output_shape)
        self.input_dtype = self.output_dtype = np.dtype(dtype)
        steps = validate.repeated("strides", strides, len(shape), (-MAX_ELEMENTS, MAX_ELEMENTS))
        self.strides: tuple[int, ...] = tuple(steps.tolist())
        reach, last = steps * (np.array(shape) - 1), math.prod(self.input_shape) - 1
        within = int(-reach[reach < 0].sum()), int(last - reach[reach > 0].sum())
        self.offset = validate.integer("a view's offset", offset, within)


def view(
    input_shape: Sequence[int],
    select: Callable[[NDArray[Any]], NDArray[Any]],
    dtype: DTypeLike = np.int8,
    kind: str = "view",
) -> View | Reshape:
    """Return the layer that does what `select` does to an array, which must be a numpy view."""
    whole = np.empty(checked_shape("input_shape", input_shape), np.int8)
    part = np.atleast_1d(select(whole))
    checked_shape("the output's shape", part.shape)
    assert np.may_share_memory(part, whole)
    if part.flags.c_contiguous and part.size == whole.size:
        return Reshape(input_shape, part.shape, kind, dtype)
    strides = [stride * (size > 1) for stride, size in zip(part.strides, part.shape, strict=True)]
    return View(input_shape, part.shape, strides, part.ctypes.data - whole.ctypes.data, dtype, kind)


class Transpose(View):
    """A permutation of the axes, as in numpy.transpose."""

    def __init__(
        self, input_shape: Sequence[int], axes: Sequence[int], dtype: DTypeLike = np.int8
    ) -> None:
        shape = checked_shape("input_shape", input_shape)
        self.axes = tuple(checked_axis(axis, shape) for axis in axes)
        if sorted(self.axes) != list(range(len(shape))):
            raise InputError(f"{list(axes)} is not an order of {len(shape)} axes")
        strides = [math.prod(shape[axis + 1 :]) for axis in self.axes]
        super().__init__(shape, [shape[axis] for axis in self.axes], strides, 0, dtype, "transpose")


class Pad(NoAccumulator):
    """Pads with `fill`. `sizes` has a (before, after) for each axis."""

    kind = "pad"

    def __init__(
        self, input_shape: Sequence[int], sizes: ArrayLike, fill: int, dtype: DTypeLike = np.int8
    ) -> None:
        self.input_dtype = self.output_dtype = checked_integer_type(dtype)
        self.input_shape = shape = checked_shape("input_shape", input_shape)
        sides = validate.integers("padding", sizes, (0, MAX_ELEMENTS))
        if sides.shape != (len(shape), 2):
            raise InputError(f"padding must have shape ({len(shape)}, 2), not {sides.shape}")
        self.sizes = tuple((int(before), int(after)) for before, after in sides)
        self.output_shape = checked_shape("the output's shape", sides.sum(axis=1) + shape)
        self.fill = validate.integer("fill", fill, validate.type_range(self.output_dtype))


class Concat(NoAccumulator):
    """Joins operands along `axis`. Each may have a table that brings it to the output's scale."""

    kind = "concat"

    def __init__(
        self,
        shapes: Sequence[Sequence[int]],
        axis: int,
        tables: Sequence[ArrayLike | None] | None = None,
        dtype: DTypeLike = np.int8,
    ) -> None:
        self.input_dtype = self.output_dtype = checked_integer_type(dtype)
        if self.input_dtype != np.int8 and any(table is not None for table in tables or ()):
            raise InputError("only int8 operands can have tables")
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
