"""The specification: what each layer computes, in numpy."""

from collections.abc import Sequence

import numpy as np

from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.floats import FloatLayer
from bittrue.golden.reference import (  # noqa: F401 - each registers its operators
    blocks,
    conversions,
    elementwise,
    floats,
    formula,
    movement,
    reductions,
    softmax,
    weighted,
)
from bittrue.golden.reference.dispatch import Codes
from bittrue.golden.reference.dispatch import accumulators as accumulators
from bittrue.golden.reference.dispatch import evaluate as evaluate
from bittrue.golden.reference.dispatch import exact_sums as exact_sums


def evaluate_graph(graph: Graph, inputs: Tensors, flush: bool = False) -> Tensors:
    """Compute every tensor of the model. With `flush`, float layers treat denormals as zeros."""

    def run(given: Tensors) -> Tensors:
        samples = len(given[graph.inputs[0]])
        return graph.propagate(given, lambda node, xs: evaluate_node(node, xs, samples, flush))

    return graph.over_frames(inputs, run)


def evaluate_node(
    node: Node, operands: Sequence[Tensor], samples: int, flush: bool = False
) -> Tensor:
    layer, shapes = node.layer, node.layer.input_shapes
    options = {"flush": flush} if isinstance(layer, FloatLayer) else {}
    shaped = [x.reshape(samples, *shape) for x, shape in zip(operands, shapes, strict=True)]
    return np.stack([evaluate(layer, *(x[n] for x in shaped), **options) for n in range(samples)])


def batched(layer: Layer, samples: Tensor) -> Codes:
    """Reshape samples into one long batch, which a weighted layer can take at once."""
    return samples.reshape(-1, *layer.input_shape[1:])
