"""The samples that a model is given."""

import math

import numpy as np

from bittrue.backends.table import BACKENDS
from bittrue.errors import InputError
from bittrue.golden import arrays, reference
from bittrue.golden.arrays import Samples
from bittrue.golden.graph import Graph, Tensor, Tensors
from bittrue.golden.ops.conversions import Quantize
from bittrue.golden.ops.floats import is_float
from bittrue.golden.quant import seeded

MAX_RUN_ELEMENTS = 2**28  # of all tensors over all samples
_STEPS = 16  # seeded floats to a code, so that ties are among them


def golden_tensors(graph: Graph, given: Samples | None, seed: int) -> Tensors:
    """Every tensor of the golden model, for the given samples or else one made from the seed."""
    _check_size(graph, 1)
    keys = arrays.keys("input", graph.inputs)
    if given is None:
        given = {key: _seeded(graph, tensor, key, seed) for key, tensor in keys.items()}
    with arrays.opened(given, "input") as named:
        inputs = arrays.take(graph, named, keys)
        counts = [len(x) for x in inputs.values()]
        if len(set(counts)) > 1:
            raise InputError(f"the inputs must each hold as many samples, not {counts}")
        if counts[0] > 1 and graph.across_batch:
            _check_separate(graph, named)
    _check_size(graph, counts[0])
    return reference.evaluate_graph(graph, inputs)


def as_computed_by(backend: str, graph: Graph, golden: Tensors) -> Tensors:
    """The golden tensors under the backend's treatment of denormals."""
    if backend in BACKENDS and BACKENDS[backend].flushes_denormals and graph.float_nodes:
        return reference.evaluate_graph(graph, golden, flush=True)
    return golden


def _check_separate(graph: Graph, named: arrays.Named) -> None:
    """Samples on the batch axis are one batch to a runtime. On a new axis they are many runs."""
    for key, tensor in arrays.keys("input", graph.inputs).items():
        shape = graph.as_stored(tensor).shape
        if np.ndim(named[key]) == len(shape):
            operators = ", ".join(f"layer {n} ({name})" for n, name in graph.across_batch.items())
            sizes = ", ".join(map(str, shape))
            raise InputError(
                f"the model works across its dynamic batch in {operators}, and bittrue runs each "
                f"sample alone: give one, or separate runs in shape (n, {sizes})"
            )


def _check_size(graph: Graph, count: int) -> None:
    elements = count * sum(map(math.prod, graph.shapes.values()))
    if elements > MAX_RUN_ELEMENTS:
        raise InputError(
            f"the run has {elements:,} tensor elements, {elements // count:,} a sample, "
            f"over the limit of {MAX_RUN_ELEMENTS:,}"
        )


def _seeded(graph: Graph, tensor: int, key: str, seed: int) -> Tensor:
    shape, dtype = (1, *graph.as_stored(tensor).shape), graph.stored_dtype(tensor)
    if is_float(dtype) and graph.float_nodes:
        return seeded.reals(key, seed, shape)
    if dtype.kind != "f":
        low = 0 if dtype.kind == "u" else -128
        return seeded.integers(key, seed, shape, (low, low + 255)).astype(dtype)
    scale, zero_point = _quantization(graph, tensor)
    codes = seeded.integers(key, seed, shape, (-128 * _STEPS, 127 * _STEPS)) / _STEPS
    return (codes - zero_point) * scale


def _quantization(graph: Graph, tensor: int) -> tuple[float, int]:
    """The scale and the zero point that a float input first meets."""
    reached = {tensor}
    for node in graph.nodes:
        if reached.intersection(node.inputs):
            if isinstance(node.layer, Quantize):
                return float(node.layer.scale), node.layer.zero_point
            reached.add(node.output)
    return 1 / 128, 0
