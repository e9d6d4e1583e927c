"""What onnxruntime computes on x86-64 without VNNI, to recognise outputs recorded there."""

from collections.abc import Iterator, Sequence

import numpy as np

from bittrue.golden import reference
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.ops.window import taps
from bittrue.golden.quant.rounding import rescale

FAULT = "without VNNI, onnxruntime adds pairs of uint8 x int8 products in 16 bits, which saturate"
CURES = ("session.x64quantprecision", "session.qdqisint8allowed")  # options, each to be set to 1


def evaluate_graph(graph: Graph, inputs: Tensors) -> Tensors:
    """Compute every tensor, with each fused weighted layer multiplying uint8 by int8."""
    count = len(inputs[graph.inputs[0]])

    def step(node: Node, operands: Sequence[Tensor]) -> Tensor:
        if node.caveat or not isinstance(node.layer, Conv2d | Linear):
            return reference.evaluate_node(node, operands, count)
        conv = node.layer.as_conv()
        return np.stack([_saturated(conv, x.reshape(conv.input_shape)) for x in operands[0]])

    return graph.propagate(inputs, step)


def _saturated(conv: Conv2d, x: Tensor) -> Tensor:
    sums = reference.accumulators(conv, x)
    outputs, *_, inputs = conv.weights.shape
    if inputs > 1 or outputs > conv.groups:  # the depthwise kernel widens each product
        products = _products(conv, x)
        for pair in (first + next(products, 0) for first in products):
            sums += np.asarray(np.clip(pair, -(2**15), 2**15 - 1) - pair, np.int64)
    return np.clip(rescale(sums, conv.requant) + conv.output_zero_point, *conv.clamp).astype(
        np.int8
    )


def _products(conv: Conv2d, x: Tensor) -> Iterator[Tensor]:
    """Return every product of every sum, in weight order, with no zero point subtracted."""
    inputs = conv.weights.shape[-1]
    reads = {tap: (pixels, reached) for tap, pixels, reached in taps(conv.window, x)}
    for row, column, channel in np.ndindex(conv.weights.shape[1:]):
        values = np.full((*conv.output_shape[:3], conv.groups, 1), conv.input_zero_point, np.int32)
        if (row, column) in reads:
            pixels, reached = reads[row, column]
            values[reached] = pixels[..., channel::inputs, None]
        weights = conv.weights[:, row, column, channel].reshape(conv.groups, -1)
        yield ((values + 128) * weights).reshape(conv.output_shape)
