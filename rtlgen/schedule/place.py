"""Where a layer's operands lie, and how lowering is dispatched."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.movement import Constant
from bittrue.rtlgen.schedule.nest import Loop, dense_axes
from bittrue.rtlgen.schedule.task import Task

Tasks = Iterator[Task]


class Strided(NamedTuple):
    """Elements within a tensor. The offset and the axes' addresses count bytes."""

    tensor: int
    offset: int
    axes: Sequence[Loop]  # outermost first

    def reshaped(self, shape: Sequence[int]) -> "Strided | None":
        """The same elements with an axis for each of `shape`'s, if strides can give that."""
        left, axes = list(self.axes), []
        for size in reversed(shape):
            run = left.pop() if size > 1 else Loop()
            if run.turns % size:
                return None
            axes.append(Loop(size, run.address))
            if run.turns > size:
                left.append(Loop(run.turns // size, run.address * size))
        return self._replace(axes=axes[::-1])

    def broadcast(self, shape: Sequence[int]) -> list[Loop]:
        axes = [Loop()] * (len(shape) - len(self.axes)) + list(self.axes)
        return [
            axis if axis.turns == size else Loop(size)
            for axis, size in zip(axes, shape, strict=True)
        ]


@dataclass(frozen=True)
class Place:
    """Where a layer sits in its graph."""

    operands: tuple[int, ...]
    output: int
    temporary: Callable[[int], int]  # gives a new tensor of so many bytes
    stored: Callable[[int], int]  # gives the tensor with an operand's bytes; it may copy a view
    views: Mapping[int, Strided]  # the operands that have not been copied, with merged axes
    scalars: Mapping[int, Constant]  # likewise, those that are one number

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(map(self.stored, self.operands))

    def dense(self, n: int, shape: Sequence[int], itemsize: int = 1) -> Strided:
        return Strided(self.stored(self.operands[n]), 0, dense_axes(shape, itemsize))

    def strided(self, n: int, shape: Sequence[int], itemsize: int = 1) -> Strided:
        """Operand `n` with an axis for each of `shape`'s. A view is read where it lies."""
        view = self.views.get(self.operands[n])
        return (view and view.reshaped(shape)) or self.dense(n, shape, itemsize)

    def rows(self, n: int, shape: Sequence[int]) -> Strided:
        """The same for an int8 operand whose last axis must be contiguous."""
        found = self.strided(n, shape)
        return found if found.axes[-1].address == 1 or shape[-1] == 1 else self.dense(n, shape)

    def new_tensor(self, layer: Layer) -> int:
        return self.temporary(math.prod(layer.output_shape) * layer.output_dtype.itemsize)


@singledispatch
def lower(layer: Layer, at: Place) -> Tasks:
    raise InputError("the RTL has no unit for it")
