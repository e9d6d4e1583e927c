"""Test vectors for a board: inputs, each with every tensor of the golden model."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bittrue.base.text import printable
from bittrue.check.stimulus import Stimulus, input_range
from bittrue.errors import InputError
from bittrue.golden import reference
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.ops.elementwise import Mul
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Reshape
from bittrue.golden.ops.weighted import Conv2d, Linear, summed_by
from bittrue.golden.quant import seeded
from bittrue.golden.quant.validate import INT8

LOW, HIGH = INT8
VACUOUS = "so a design that computes nothing would pass"
PROBES = 200  # random inputs that must all give one output for it to count as constant


class Vector(NamedTuple):
    label: str
    golden: Tensors  # of one sample


def directed(core: Graph) -> Iterator[Vector]:
    """Yield the directed vectors.

    The first is the one that is repeated, so it is a ramp: a constant input would hide more bugs.
    """

    def size(tensor: int) -> int:
        return math.prod(core.shapes[tensor])

    def repeating(levels: Sequence[int], tensor: int) -> Tensor:
        """Fill a tensor with repeating levels, where 0 is its lowest value and 255 its highest."""
        low, high = input_range(core, tensor)
        return np.resize([low + level * (high - low) // 255 for level in levels], size(tensor))

    def quiet(tensor: int) -> Tensor:
        return np.full(size(tensor), zero_point(core, tensor))

    def impulse(along: float, tensor: int) -> Tensor:
        codes, at = quiet(tensor), round(along * (size(tensor) - 1))
        low, high = input_range(core, tensor)
        codes[at] = high if 2 * codes[at] <= low + high else low
        return codes

    makers: dict[str, Callable[[int], Tensor]] = {
        "a ramp": partial(repeating, [37 * n % 256 for n in range(256)]),
        "the zero point": quiet,
        "the lowest code": partial(repeating, [0]),
        "the highest code": partial(repeating, [255]),
        "alternating extremes": partial(repeating, [0, 255]),
        "an impulse at the start": partial(impulse, 0),
        "an impulse in the middle": partial(impulse, 0.5),
        "an impulse at the end": partial(impulse, 1),
    }
    for label, make in makers.items():
        yield vector_of(core, label, {tensor: make(tensor) for tensor in core.inputs})
    for tensor in core.inputs:
        node, _ = first_reader(core, tensor)
        if node and isinstance(layer := summed_by(node.layer), Conv2d | Linear):
            for word, sign in (("largest", 1), ("smallest", -1)):
                inputs = {other: quiet(other) for other in core.inputs}
                inputs[tensor] = extreme_sum(layer.as_conv(), sign)
                yield vector_of(core, f"the {word} sum of {node}", inputs)


def random(core: Graph, count: int, seed: int) -> Iterator[Vector]:
    for n in range(count):
        inputs = {
            tensor: seeded.integers(
                f"board {n} {place}", seed, core.shapes[tensor], input_range(core, tensor)
            )
            for place, tensor in enumerate(core.inputs)
        }
        yield vector_of(core, f"random vector {n} of seed {seed}", inputs)


def given(core: Graph, recorded: Iterable[tuple[str, Stimulus]]) -> Iterator[Vector]:
    for label, stimulus in recorded:
        for start, golden in stimulus.chunks():
            for n in range(len(golden[core.outputs[0]])):
                name = printable(label) + (f", sample {start + n}" if stimulus.count > 1 else "")
                yield Vector(name, {tensor: golden[tensor][n : n + 1] for tensor in core.shapes})


def stacked(vectors: Sequence[Vector]) -> Tensors:
    return {t: np.concatenate([each.golden[t] for each in vectors]) for t in vectors[0].golden}


def refuse_constant(core: Graph, vectors: Iterable[Vector]) -> None:
    """Refuse a model on which a design that computes nothing would pass."""
    first: bytes | None = None
    for vector in vectors:
        if (outputs := output_bytes(core, vector.golden)) != (first := first or outputs):
            return
    raise InputError(
        "the target's output is constant on extreme and random inputs alike, as when it is all "
        f"saturated, {VACUOUS}: check its scales and bias"
    )


def output_bytes(core: Graph, golden: Tensors) -> bytes:
    return b"".join(golden[tensor].tobytes() for tensor in core.outputs)


def vector_of(core: Graph, label: str, codes: Tensors) -> Vector:
    inputs = {t: x.astype(core.dtype(t)).reshape(1, *core.shapes[t]) for t, x in codes.items()}
    return Vector(label, reference.evaluate_graph(core, inputs))


def as_frames(core: Graph, vectors: Iterable[Vector]) -> Iterator[Vector]:
    """Recompute the vectors as a sequence, each starting from the state that the last left."""
    state: Tensors = {}
    for label, golden in vectors:
        step = partial(reference.evaluate_node, samples=1)
        tensors = core.propagate({**golden, **state}, step) if state else golden
        yield Vector(label, tensors)
        state = {s.tensor: tensors[s.update].reshape(1, *s.initial.shape) for s in core.state}


def first_reader(core: Graph, tensor: int) -> tuple[Node | None, int]:
    """Find the first layer past any reshapes that reads a tensor, and which operand it is."""
    for node in core.nodes:
        if tensor in node.inputs:
            if not isinstance(node.layer, Reshape):
                return node, node.inputs.index(tensor)
            tensor = node.output
    return None, 0


def zero_point(core: Graph, tensor: int) -> int:
    """Return an operand's zero point, or 0 if the layer has none, like a pool or a table."""
    node, operand = first_reader(core, tensor)
    if node and isinstance(node.layer, Mul | MatMul):
        return node.layer.zero_points[operand]
    return int(getattr(node and summed_by(node.layer), "input_zero_point", 0))


def extreme_sum(conv: Conv2d, sign: int, offset: Tensor | int = 0) -> Tensor:
    """Return the input that takes one accumulator, plus `offset`, to its extreme.

    That accumulator is at the middle pixel.
    """
    zero, window = conv.input_zero_point, conv.window
    weights = conv.weights.astype(np.int64) - conv.weight_zero_point.reshape(-1, 1, 1, 1)
    codes = np.where(sign * weights > 0, HIGH, LOW)
    sums = (weights * (codes - zero)).sum(axis=(1, 2, 3)) + conv.bias + offset
    channel, depth = int(np.argmax(sign * sums)), weights.shape[3]
    first = channel // (len(weights) // conv.groups) * depth
    image = np.full(conv.input_shape, zero)
    corner = np.array(window.output) // 2 * window.stride - window.pad_before
    for tap in np.ndindex(weights.shape[1:3]):
        y, x = corner + np.multiply(tap, window.dilation)
        if 0 <= y < image.shape[1] and 0 <= x < image.shape[2]:
            image[:, y, x, first : first + depth] = codes[channel, *tap]
    return image
