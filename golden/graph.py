"""A model: layers in the order they run, joined by tensors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.floats import FloatLayer

Tensor = NDArray[Any]  # with the samples on an extra first axis
Tensors = Mapping[int, Tensor]


@dataclass(frozen=True)
class Stored:
    """How the model's file holds a tensor. In the graph, images are NHWC and integers signed."""

    key: int | str  # what the runtime calls it
    shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None  # the file's tensor is the graph's, transposed by these
    unsigned: bool = False  # the file's values are the graph's plus 128

    def outward(self, samples: Tensor) -> Tensor:
        """Convert samples from the graph's layout and type to the file's."""
        if self.axes:
            samples = samples.transpose(0, *(axis + 1 for axis in self.axes))
        samples = samples.reshape(len(samples), *self.shape)
        return samples.view(np.uint8) ^ 0x80 if self.unsigned else samples

    def inward(self, samples: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Convert samples from the file's layout and type to a graph tensor of this `shape`."""
        samples = (samples ^ 0x80).view(np.int8) if self.unsigned else samples
        if not self.axes:
            return samples.reshape(-1, *shape)
        permuted = samples.reshape(-1, *(shape[axis] for axis in self.axes))
        return np.ascontiguousarray(permuted.transpose(0, *(np.argsort(self.axes) + 1)))


@dataclass(frozen=True)
class Node:
    index: int  # the operator's place in its file; one operator may become several nodes
    layer: Layer
    inputs: tuple[int, ...]
    output: int
    caveat: str | None = None  # how the runtime's result may differ, and the rule used here
    bound: float = 0  # the most that it may differ, in quantization steps

    def __str__(self) -> str:
        return f"layer {self.index} ({self.layer.kind})"


@dataclass(frozen=True, eq=False)
class State:
    """A tensor that carries state: in each frame, it holds the previous frame's `update`."""

    tensor: int
    update: int
    initial: NDArray[Any]  # its value after a reset, which also gives its type


@dataclass(frozen=True)
class Graph:
    """Tensors are named by number. A layer may read or write a tensor's bytes in another shape.

    If it has `state`, its samples are frames: they run in order, from one reset.
    """

    name: str  # the user's own text: never paste it into generated code
    shapes: Mapping[int, tuple[int, ...]]
    nodes: tuple[Node, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    stored: Mapping[int, Stored] = field(default_factory=dict)  # those that the file has
    match: str | None = None  # the runtime whose rounding the layers follow
    float_inputs: frozenset[int] = frozenset()  # needed only for those that no layer reads
    # The operators, by number, that a runtime would apply across the samples of a dynamic batch.
    across_batch: Mapping[int, str] = field(default_factory=dict)
    # The scale and the signed zero point of each 8-bit tensor whose file gives them.
    scales: Mapping[int, tuple[float, int]] = field(default_factory=dict)
    origin: tuple[PathLike[str], int | None] | None = None  # the file and layer given to `load`
    state: tuple[State, ...] = ()
    # The valid range of each input that holds indices.
    index_ranges: Mapping[int, tuple[int, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.nodes:
            raise InputError("the model has no layers")
        written = set(self.sources)
        for node in self.nodes:
            if early := set(node.inputs) - written:
                raise InputError(
                    f"{node} reads tensor {min(early)}, which nothing before it writes"
                )
            if node.output in written:
                raise InputError(f"{node} writes tensor {node.output} a second time")
            written.add(node.output)
            for tensor, shape in zip(node.inputs, node.layer.input_shapes, strict=True):
                self._check_size(node, "reads", tensor, shape)
            self._check_size(node, "writes", node.output, node.layer.output_shape)
        written -= set(self.sources)
        if unwritten := set(self.outputs) - written:
            raise InputError(f"no layer writes tensor {min(unwritten)}, the model's output")
        if unwritten := {each.update for each in self.state} - written:
            raise InputError(f"no layer writes tensor {min(unwritten)}, the model's next state")

    @classmethod
    def chain(cls, first: Layer, *rest: Layer) -> Self:
        """Join layers so that each feeds the next. All operands of the first are inputs."""
        layers = (first, *rest)
        shapes = [*first.input_shapes, *(layer.output_shape for layer in layers)]
        inputs = tuple(range(len(first.input_shapes)))
        nodes = tuple(
            Node(n, layer, (inputs[-1] + n,) if n else inputs, len(inputs) + n)
            for n, layer in enumerate(layers)
        )
        return cls(first.name, dict(enumerate(shapes)), nodes, inputs, (len(shapes) - 1,))

    @property
    def macs(self) -> int:
        return sum(node.layer.macs for node in self.nodes)

    @property
    def float_nodes(self) -> list[Node]:
        return [node for node in self.nodes if isinstance(node.layer, FloatLayer)]

    @property
    def sources(self) -> tuple[int, ...]:
        """The tensors that a frame starts with: the inputs, then the state."""
        return *self.inputs, *(each.tensor for each in self.state)

    def dtype(self, tensor: int) -> np.dtype[Any]:
        unread = np.dtype(np.float32 if tensor in self.float_inputs else np.int8)
        return self._dtypes.get(tensor, unread)

    @cached_property
    def _dtypes(self) -> dict[int, np.dtype[Any]]:
        dtypes = {each.tensor: each.initial.dtype for each in self.state}
        for node in self.nodes:
            for tensor, dtype in zip(node.inputs, node.layer.input_dtypes, strict=True):
                dtypes.setdefault(tensor, dtype)
            dtypes[node.output] = node.layer.output_dtype
        return dtypes

    def as_stored(self, tensor: int) -> Stored:
        """Return how users see a tensor. One that is in no file keeps the graph's own layout."""
        return self.stored.get(tensor) or Stored(tensor, self.shapes[tensor])

    def stored_dtype(self, tensor: int) -> np.dtype[Any]:
        return np.dtype(np.uint8) if self.as_stored(tensor).unsigned else self.dtype(tensor)

    def only(self, index: int) -> Self:
        """Return one operator as a model of its own."""
        layer_position(sorted({node.index for node in self.nodes}), index)
        nodes = [node for node in self.nodes if node.index == index]
        across = {n: name for n, name in self.across_batch.items() if n == index}
        return replace(self.part(nodes, (nodes[-1].output,)), across_batch=across)

    def part(self, nodes: Sequence[Node], outputs: tuple[int, ...]) -> Self:
        """Return a graph of these nodes, whose inputs are whatever they read and do not write."""
        written = {node.output: None for node in nodes}
        read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs)
        state = tuple(s for s in self.state if s.update in written and s.tensor in read)
        inside = {*written, *(each.tensor for each in state)}
        inputs = tuple(
            t for t in dict.fromkeys([*self.inputs, *read]) if t in read and t not in inside
        )
        shapes = {t: self.shapes[t] for t in (*inputs, *(s.tensor for s in state), *written)}
        return replace(
            self, shapes=shapes, nodes=tuple(nodes), inputs=inputs, outputs=outputs, state=state
        )

    def propagate(
        self, sources: Tensors, step: Callable[[Node, Sequence[Tensor]], Tensor]
    ) -> dict[int, Tensor]:
        """Compute every tensor, calling `step` for each node with its operands' values."""
        tensors = {tensor: sources[tensor] for tensor in self.sources}
        for node in self.nodes:
            result = step(node, [tensors[tensor] for tensor in node.inputs])
            tensors[node.output] = result.reshape(-1, *self.shapes[node.output])
        return tensors

    def over_frames(self, inputs: Tensors, run: Callable[[Tensors], Tensors]) -> Tensors:
        """Call `run` on all the samples at once or, if there is state, on one frame at a time."""
        if not self.state:
            return run(inputs)
        frames = []
        state = {each.tensor: each.initial[None] for each in self.state}
        for n in range(len(inputs[self.inputs[0]])):
            frames.append(run({t: inputs[t][n : n + 1] for t in self.inputs} | state))
            state = {
                s.tensor: frames[-1][s.update].reshape(1, *s.initial.shape) for s in self.state
            }
        return {tensor: np.concatenate([frame[tensor] for frame in frames]) for tensor in frames[0]}

    def _check_size(self, node: Node, verb: str, tensor: int, shape: tuple[int, ...]) -> None:
        if math.prod(shape) != math.prod(self.shapes[tensor]):
            raise InputError(
                f"{node} {verb} shape {shape}, but tensor {tensor} is {self.shapes[tensor]}"
            )


def layer_position(indices: Sequence[int], index: int) -> int:
    if index not in indices:
        if indices[-1] - indices[0] >= len(indices):  # the numbers have gaps
            below, above = [n for n in indices if n < index], [n for n in indices if n > index]
            nearest = " or ".join(map(str, below[-1:] + above[:1]))
            raise InputError(f"there is no layer {index!r}: try {nearest}, or see `bittrue info`")
        known = f"layers {indices[0]} to {indices[-1]}" if indices[1:] else f"layer {indices[0]}"
        raise InputError(f"there is no layer {index!r}, only {known}")
    return indices.index(index)
