"""The graph under construction, and how its tensors are laid out against the file's."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.graph import Node, Stored
from bittrue.golden.importers.onnx.file import NODES_PER_OPERATOR, Operator
from bittrue.golden.importers.steps import Steps
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.expression import Expression, operand
from bittrue.golden.ops.movement import Constant, Transpose
from bittrue.golden.quant import limits

Sizes = tuple[int, ...]

INT8 = np.dtype(np.int8)


class Caveat(NamedTuple):
    text: str
    bound: float


def in_order(rank: int) -> Sizes:
    return tuple(range(rank))


def channels_last(rank: int) -> Sizes:
    return (0, rank - 1, *range(1, rank - 1))


def inner_order(values: Sequence[Any], axes: Sizes) -> tuple[Any, ...]:
    """Reorder one value for each of the file's axes into the graph's axis order."""
    return tuple(values[axes.index(axis)] for axis in range(len(axes)))


def reduced_shape(shape: Sizes, axes: Collection[int], keeps_axes: bool) -> Sizes:
    return tuple(1 if n in axes else x for n, x in enumerate(shape) if keeps_axes or n not in axes)


def laid_out(values: NDArray[Any], axes: Sizes) -> NDArray[Any]:
    """Transpose a constant so that it broadcasts against a tensor with the layout `axes`."""
    values = values.reshape((1,) * (len(axes) - values.ndim) + values.shape)
    return values.transpose(inner_order(in_order(len(axes)), axes))


@dataclass(frozen=True)
class IntTensor:
    """An integer tensor of the graph, with its shape, layout and signedness in the file."""

    tensor: int
    shape: Sizes  # in the file
    axes: Sizes  # the file's value is the graph's, transposed by these
    unsigned: bool = False
    is_index: bool = False  # int64, from ArgMax
    dtype: np.dtype[Any] = INT8  # in the graph, where all integers are signed

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def offset(self) -> int:
        """The file's values minus the graph's."""
        return self.unsigned << 8 * self.dtype.itemsize - 1

    @property
    def file_dtype(self) -> np.dtype[Any]:
        return np.dtype("u" * self.unsigned + self.dtype.name)

    @property
    def inner(self) -> Sizes:
        """The shape in the graph."""
        return inner_order(self.shape, self.axes) or (1,)

    def stored(self, key: str) -> Stored:
        """Describe it for users. uint16 values are reported as the graph's int16 ones."""
        axes = None if self.axes == in_order(len(self.axes)) else self.axes
        return Stored(key, self.shape, axes, self.unsigned and self.dtype == INT8)

    def expanded(self, rank: int) -> Self:
        """Add leading axes of size 1, as broadcasting does."""
        extra = rank - len(self.shape)
        axes = (*range(extra), *(axis + extra for axis in self.axes))
        return replace(self, shape=(1,) * extra + self.shape, axes=axes)

    def reduced(self, axes: Collection[int], keeps_axes: bool) -> Self:
        """Return the shape and layout of a reduction along `axes`."""
        kept = [place for n, place in enumerate(self.axes) if keeps_axes or n not in axes]
        layout = tuple(sorted(kept).index(place) for place in kept)
        return replace(self, shape=reduced_shape(self.shape, axes, keeps_axes), axes=layout)


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.shapes: dict[int, Sizes] = {}
        self.spare = itertools.count()
        self._transposed: dict[tuple[int, Sizes, Sizes], int] = {}
        self._macs = self._activations = self._weights = 0

    def tensor(self, like: IntTensor) -> IntTensor:
        codes = replace(like, tensor=next(self.spare))
        self.shapes[codes.tensor] = codes.inner
        return codes

    def add(
        self,
        index: int,
        layer: Layer,
        operands: Sequence[IntTensor],
        like: IntTensor,
        caveat: Caveat | None = None,
    ) -> IntTensor:
        """Appends a layer whose output has the shape, layout and type of `like`."""
        output = self.tensor(like)
        reads = tuple(x.tensor for x in operands)
        self.append(Node(index, layer, reads, output.tensor, *caveat or ()))
        return output

    def append(self, node: Node) -> None:
        self.nodes.append(node)
        self.shapes.setdefault(node.output, node.layer.output_shape)
        self._macs += node.layer.macs
        self._activations += math.prod(node.layer.output_shape)
        self.check_limits()

    def steps(self, op: Operator) -> "OperatorSteps":
        return OperatorSteps(self, op.index, op.kind)

    def check_limits(self) -> None:
        limits.check("weights", self._weights, limits.MAX_WEIGHTS)
        limits.check("MACs", self._macs, limits.MAX_MODEL_MACS)
        limits.check("activations", self._activations, limits.MAX_ACTIVATIONS)
        limits.check("layers", len(self.nodes), NODES_PER_OPERATOR * limits.MAX_OPERATORS)

    def count_weights(self, count: int) -> None:
        self._weights += count
        self.check_limits()

    def signed(self, values: NDArray[Any]) -> NDArray[Any]:
        """Convert stored integers to signed ones. Each use counts against the limit on weights."""
        self.count_weights(values.size)
        if values.dtype.kind != "u":
            return values
        return np.asarray(values ^ (1 << 8 * values.itemsize - 1)).view(f"i{values.itemsize}")

    def constant(self, index: int, values: NDArray[Any], axes: Sizes) -> IntTensor:
        codes = laid_out(self.signed(values), axes)
        shape = (1,) * (len(axes) - values.ndim) + values.shape
        like = IntTensor(0, shape, axes, values.dtype.kind == "u", dtype=codes.dtype)
        return self.add(index, Constant(codes, codes.dtype), (), like)

    def arranged(self, index: int, x: IntTensor, axes: Sizes) -> IntTensor:
        """Return the value in another layout, adding a Transpose only if the bytes must move."""
        wanted = replace(x, axes=axes)
        order = inner_order(x.axes, axes)
        moving = [axis for axis in order if x.inner[axis] > 1]
        if moving == sorted(moving):
            return wanted
        if (key := (x.tensor, x.inner, order)) not in self._transposed:
            layer = Transpose(x.inner, order, x.dtype)
            self._transposed[key] = self.add(index, layer, [x], wanted).tensor
        return replace(wanted, tensor=self._transposed[key])


class OperatorSteps(Steps):
    """One operator's steps, which go straight into the graph."""

    def __init__(self, build: Builder, index: int, kind: str) -> None:
        super().__init__(index, build.spare)
        self.build, self.kind = build, kind

    def add(self, layer: Layer, *reads: Expression, caveat: Caveat | None = None) -> Expression:
        result = super().add(layer, *reads)
        node = self.nodes.pop()
        self.build.append(replace(node, caveat=caveat.text, bound=caveat.bound) if caveat else node)
        return result

    def operand(self, x: IntTensor) -> Expression:
        return operand(x.tensor, x.inner, x.dtype)

    def codes(self, result: Expression, like: IntTensor) -> IntTensor:
        """Wrap the result of the latest step as a value of the file."""
        codes = replace(like, tensor=result.value, dtype=result.dtype)
        self.build.shapes[codes.tensor] = codes.inner
        return codes

    def arranged(self, x: IntTensor, axes: Sizes) -> IntTensor:
        return self.build.arranged(self.index, x, axes)
