"""The graph under construction, and how its tensors are laid out against the file's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.graph import Node, Stored
from bittrue.golden.importers.onnx.file import NODES_PER_OPERATOR
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.movement import Constant, Transpose
from bittrue.golden.quant import limits

Sizes = tuple[int, ...]


class Caveat(NamedTuple):
    text: str
    bound: float


def in_order(rank: int) -> Sizes:
    return tuple(range(rank))


def channels_last(rank: int) -> Sizes:
    return (0, rank - 1, *range(1, rank - 1))


def inner_order(values: Sequence[Any], axes: Sizes) -> tuple[Any, ...]:
    """One value for each of the file's axes, put in our order."""
    return tuple(values[axes.index(axis)] for axis in range(len(axes)))


@dataclass(frozen=True)
class Codes:
    """A tensor of the graph, seen as a value of the file."""

    tensor: int
    shape: Sizes  # in the file
    axes: Sizes  # the file's value is ours transposed by these
    unsigned: bool = False
    is_index: bool = False  # int64, from ArgMax

    @property
    def inner(self) -> Sizes:
        return inner_order(self.shape, self.axes) or (1,)

    def stored(self, key: str) -> Stored:
        axes = None if self.axes == in_order(len(self.axes)) else self.axes
        return Stored(key, self.shape, axes, self.unsigned)

    def expanded(self, rank: int) -> Self:
        """With leading axes of size 1, as in broadcasting."""
        extra = rank - len(self.shape)
        axes = (*range(extra), *(axis + extra for axis in self.axes))
        return replace(self, shape=(1,) * extra + self.shape, axes=axes)


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.shapes: dict[int, Sizes] = {}
        self._macs = self._activations = self._weights = 0

    def tensor(self, like: Codes) -> Codes:
        codes = replace(like, tensor=len(self.shapes))
        self.shapes[codes.tensor] = codes.inner
        return codes

    def add(
        self,
        index: int,
        layer: Layer,
        operands: Sequence[Codes],
        like: Codes,
        caveat: Caveat | None = None,
    ) -> Codes:
        """Appends a layer whose output has the shape, layout and type of `like`."""
        output = self.tensor(like)
        reads = tuple(x.tensor for x in operands)
        self.nodes.append(Node(index, layer, reads, output.tensor, *caveat or ()))
        self._macs += layer.macs
        self._activations += math.prod(layer.output_shape)
        self.check_limits()
        return output

    def check_limits(self) -> None:
        limits.check("weights", self._weights, limits.MAX_WEIGHTS)
        limits.check("MACs", self._macs, limits.MAX_MODEL_MACS)
        limits.check("activations", self._activations, limits.MAX_ACTIVATIONS)
        limits.check("layers", len(self.nodes), NODES_PER_OPERATOR * limits.MAX_OPERATORS)

    def count_weights(self, count: int) -> None:
        self._weights += count
        self.check_limits()

    def signed(self, values: NDArray[Any]) -> NDArray[np.int8]:
        """Stored codes as int8. Each use counts against the limit on weights."""
        self.count_weights(values.size)
        return (values ^ 0x80).view(np.int8) if values.dtype == np.uint8 else values

    def constant(self, index: int, values: NDArray[Any], axes: Sizes) -> Codes:
        values = values.reshape((1,) * (len(axes) - values.ndim) + values.shape)
        layer = Constant(self.signed(values).transpose(inner_order(in_order(len(axes)), axes)))
        return self.add(index, layer, (), Codes(0, values.shape, axes, values.dtype == np.uint8))

    def arranged(self, index: int, x: Codes, axes: Sizes) -> Codes:
        """The same value in another layout. Bytes move only if their order changes."""
        wanted = replace(x, axes=axes)
        order = inner_order(x.axes, axes)
        moving = [axis for axis in order if x.inner[axis] > 1]
        if moving == sorted(moving):
            return wanted
        return self.add(index, Transpose(x.inner, order), [x], wanted)
