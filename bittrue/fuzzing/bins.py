"""Functional coverage: the corners that a campaign is meant to reach, by name."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.backends.table import BACKENDS
from bittrue.check.case import KINDS, Example
from bittrue.golden import reference
from bittrue.golden.graph import Graph, Node, Tensors
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import Binary
from bittrue.golden.ops.expression import Op
from bittrue.golden.ops.float_softmax import AnySoftmax
from bittrue.golden.ops.floats import (
    HALVES,
    FloatConv2d,
    FloatElementwise,
    FloatLayer,
    FloatWeighted,
    HalfLinear,
)
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Concat, Pad, View
from bittrue.golden.ops.weighted import WEIGHT_BITS, Conv2d, WeightedLayer
from bittrue.golden.quant.rounding import FRACTION_BITS, SHIFTS, rescale


class _Seen:
    """A convolution or a linear layer, with what one example makes of it."""

    def __init__(self, layer: WeightedLayer, x: NDArray[np.int8]) -> None:
        self.layer, self.x, self.requant = layer, x, layer.requant
        self.exact = reference.exact_sums(layer, x)
        self.sums = self.exact.astype(np.int32).astype(np.int64)
        self.unclamped = rescale(self.sums, layer.requant) + layer.output_zero_point

    @cached_property
    def ties(self) -> NDArray[np.float64]:
        """The scaled sums that lie exactly between two codes, both inside the clamp."""
        scaled, (low, high) = self.sums * self.requant.scale, self.layer.clamp
        return np.asarray(
            scaled[(scaled % 1 == 0.5) & (low < self.unclamped) & (self.unclamped < high)]
        )


def _has_step(op: Op, wide: bool, layer: Formula) -> bool:
    return any(x.op is op and (max(y.bits for y in (x, *x.args)) > 32) == wide for x in layer.steps)


_WEIGHTED: dict[str, Callable[[_Seen], Any]] = {
    **{f"rule {rule}": lambda s, rule=rule: s.requant.rule == rule for rule in FRACTION_BITS},
    **{
        f"{bits}-bit weights": lambda s, bits=bits: s.layer.weight_bits == bits
        for bits in WEIGHT_BITS
    },
    "a part-filled byte of weights": lambda s: len(s.layer.weights) * s.layer.weight_bits % 8,
    "channels not a multiple of 4": lambda s: s.layer.weights.shape[-1] % 4,
    "no bias": lambda s: not s.layer.has_bias,
    "per-channel scales": lambda s: np.ptp(s.requant.scale),
    "weight zero points": lambda s: s.layer.weight_zero_point.any(),
    "input zero point -128": lambda s: s.layer.input_zero_point == -128,
    "input zero point 127": lambda s: s.layer.input_zero_point == 127,
    "output zero point at an end": lambda s: s.layer.output_zero_point in (-128, 127),
    "-128 everywhere": lambda s: (s.x == -128).all() and (s.layer.weights == -128).all(),
    "a sum that wraps": lambda s: (s.exact != s.sums).any(),
    "a sum above 2^24": lambda s: np.abs(s.sums).max() > 2**24,
    "a scale above 1": lambda s: s.requant.scale.max() > 1,
    "multiplier 0": lambda s: not s.requant.multiplier.all(),
    "the largest multiplier": lambda s: (
        s.requant.multiplier.max() == 2**s.requant.fraction_bits - 1
    ),
    "the lowest shift": lambda s: s.requant.shift.min() == SHIFTS[0],
    "the highest shift": lambda s: s.requant.shift.max() == SHIFTS[1],
    "a positive tie": lambda s: (s.ties > 0).any(),
    "a negative tie": lambda s: (s.ties < 0).any(),
    "on the lower clamp": lambda s: (s.unclamped == s.layer.clamp[0]).any(),
    "one below the lower clamp": lambda s: (s.unclamped == s.layer.clamp[0] - 1).any(),
    "on the upper clamp": lambda s: (s.unclamped == s.layer.clamp[1]).any(),
    "one above the upper clamp": lambda s: (s.unclamped == s.layer.clamp[1] + 1).any(),
}
_CONVOLUTION: dict[str, Callable[[Conv2d], Any]] = {
    "a stride": lambda conv: max(conv.window.stride) > 1,
    "a dilation": lambda conv: max(conv.window.dilation) > 1,
    "uneven padding": lambda conv: conv.window.pad_before != conv.window.pad_after,
    "a kernel larger than the input": lambda conv: np.greater(
        conv.window.kernel, conv.window.image
    ).any(),
    "a 1x1 kernel": lambda conv: conv.window.kernel == (1, 1),
    "a batch": lambda conv: conv.input_shape[0] > 1,
    "depthwise": lambda conv: 1 < conv.groups == conv.input_shape[-1] == conv.output_shape[-1],
    "a depth multiplier": lambda conv: (
        1 < conv.groups == conv.input_shape[-1] < conv.output_shape[-1]
    ),
    "groups": lambda conv: 1 < conv.groups < conv.input_shape[-1],
}
_FORMULA: dict[str, Callable[[Formula], Any]] = {
    **{
        f"{op} in {name}": partial(_has_step, op, wide)
        for op in Op
        for name, wide in (("32 bits", False), ("64 bits", True))
    },
    "a reduction": lambda layer: layer.axes,
    "a reduction over several axes": lambda layer: sum(layer.shape[n] > 1 for n in layer.axes) > 1,
    "a result that wraps": lambda layer: layer.expression.bits > 8 * layer.output_dtype.itemsize,
    "operands that broadcast": lambda layer: len(set(layer.input_shapes)) > 1,
    "a gather": lambda layer: any(
        x.op is Op.TAKE and x.args[0].op is Op.OPERAND for x in layer.steps
    ),
    "a shift across 32 places": lambda layer: any(
        x.op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT) and x.args[1].low < 32 <= x.args[1].high
        for x in layer.steps
    ),
}
_MATMUL: dict[str, Callable[[MatMul], Any]] = {
    "a transposed matrix": lambda layer: layer.transposed,
    "a matrix product in whole words": lambda layer: layer.transposed and not layer.terms % 4,
    "matrices that broadcast": lambda layer: len({s[:-2] for s in layer.input_shapes}) > 1,
    "two matrix zero points": lambda layer: all(layer.zero_points),
}
_VIEW: dict[str, Callable[[View], Any]] = {
    "a reversed axis": lambda layer: min(layer.strides) < 0,
    "a repeated axis": lambda layer: 0 in layer.strides,
    "a view's offset": lambda layer: layer.offset,
}
_BY_CLASS: dict[type[Layer], dict[str, Callable[[Any], Any]]] = {
    Conv2d: _CONVOLUTION,
    Formula: _FORMULA,
    MatMul: _MATMUL,
    View: _VIEW,
}
_TYPED = [
    f"{KINDS[kind]} of int{bits}" for kind in (Formula, View, Pad, Concat) for bits in (16, 32, 64)
]
_GRAPH: dict[str, Callable[[Graph], Any]] = {
    "several layers": lambda graph: len(graph.nodes) > 1,
    "uint8 ports": lambda graph: any(each.unsigned for each in graph.stored.values()),
    "several inputs": lambda graph: len(graph.inputs) > 1,
    "a skip connection": lambda graph: any(
        tensor < node.output - 1 and tensor not in graph.inputs
        for node in graph.nodes
        for tensor in node.inputs
    ),
    "broadcasting": lambda graph: any(
        len(set(n.layer.input_shapes)) > 1 for n in graph.nodes if isinstance(n.layer, Binary)
    ),
    "state": lambda graph: graph.state,
    "state wider than int8": lambda graph: any(s.initial.itemsize > 1 for s in graph.state),
    "state read after its update": lambda graph: any(
        s.tensor in node.inputs and node.output > s.update
        for s in graph.state
        for node in graph.nodes
    ),
    "a softmax before another layer": lambda graph: any(
        isinstance(node.layer, AnySoftmax) for node in graph.nodes[:-1]
    ),
}
_FLOAT_VALUES: dict[str, Callable[[NDArray[np.float32]], Any]] = {
    "a NaN": np.isnan,
    "an infinity": np.isinf,
    "a denormal": lambda x: (x != 0) & (np.abs(x) < np.finfo(np.float32).smallest_normal),
    "a negative zero": lambda x: (x == 0) & np.signbit(x),
}
_FLOAT_LAYER: dict[str, Callable[[Layer], Any]] = {
    "no float bias": lambda layer: isinstance(layer, FloatWeighted) and not layer.has_bias,
    "float groups": lambda layer: isinstance(layer, FloatConv2d) and layer.groups > 1,
    "float padding": lambda layer: isinstance(layer, FloatConv2d) and any(layer.window.sides),
    "float broadcasting": lambda layer: len(set(layer.input_shapes)) > 1,
}
_FUSED = "fused float layers"


def integer_bins() -> list[str]:
    kinds = (name for kind, name in KINDS.items() if not issubclass(kind, FloatLayer))
    corners = (name for bins in _BY_CLASS.values() for name in bins)
    return [*kinds, *_WEIGHTED, *corners, *_TYPED, *_GRAPH]


def model_bins(backend: str) -> list[str]:
    """Return the bins of the models that a backend can run."""
    traits = BACKENDS[backend]
    kinds = (n for k, n in KINDS.items() if issubclass(k, FloatLayer) and k is not HalfLinear)
    values = (f"{name} {way}" for way in ("read", "written") for name in _FLOAT_VALUES)
    singles = [*kinds, *values, *_FLOAT_LAYER, _FUSED] if traits.floats else []
    halves = [f"{dtype} linear" for dtype in HALVES] if traits.half_products else []
    return [*integer_bins(), *singles, *halves]


def hit_by(example: Example) -> set[str]:
    graph = example.graph
    if graph.float_nodes:
        return set(_hit_by_floats(graph, example.golden))
    hit = {name for node in graph.nodes for name in _hit_by_node(node, example.golden)}
    return hit | {name for name, holds in _GRAPH.items() if holds(graph)}


def _hit_by_floats(graph: Graph, golden: Tensors) -> Iterator[str]:
    for node in graph.nodes:
        if isinstance(layer := node.layer, HalfLinear):
            yield layer.kind
            continue
        yield KINDS[type(layer)]
        yield from (name for name, holds in _FLOAT_LAYER.items() if holds(layer))
        for way, tensors in (("read", node.inputs), ("written", (node.output,))):
            for name, holds in _FLOAT_VALUES.items():
                if any(holds(golden[tensor]).any() for tensor in tensors):
                    yield f"{name} {way}"
    if sum(isinstance(node.layer, FloatElementwise) for node in graph.nodes) > 1:
        yield _FUSED


def _hit_by_node(node: Node, golden: Tensors) -> Iterator[str]:
    layer = node.layer
    yield KINDS[type(layer)]
    if isinstance(layer, WeightedLayer):
        seen = _Seen(layer, golden[node.inputs[0]][0].reshape(layer.input_shape))
        yield from (name for name, holds in _WEIGHTED.items() if holds(seen))
    yield from (name for name, holds in _BY_CLASS.get(type(layer), {}).items() if holds(layer))
    if (typed := f"{KINDS[type(layer)]} of {layer.output_dtype}") in _TYPED:
        yield typed
