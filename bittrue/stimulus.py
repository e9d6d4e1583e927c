"""The samples that a model is given, and whether they can show a fault."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bittrue import files
from bittrue.errors import InputError
from bittrue.golden import reference, seeded, validate
from bittrue.golden.graph import Graph, Tensor, Tensors
from bittrue.golden.layers import WeightedLayer

MAX_RUN_ELEMENTS = 2**28  # of all tensors over all samples

Samples = files.PathLike | ArrayLike


def golden_tensors(graph: Graph, given: Samples | None, seed: int) -> Tensors:
    """Every tensor of the golden model, for the given samples or else one made from the seed."""
    (source,) = graph.inputs
    shape = graph.shapes[source]
    if given is None:
        samples = seeded.integers("input", seed, (1, *shape), validate.INT8).astype(np.int8)
    else:
        samples = read_samples(given, "input", shape)
    elements = len(samples) * sum(map(math.prod, graph.shapes.values()))
    if elements > MAX_RUN_ELEMENTS:
        raise InputError(
            f"{len(samples):,} samples make {elements:,} tensor elements, "
            f"over the limit of {MAX_RUN_ELEMENTS:,} for one run"
        )
    return reference.evaluate_graph(graph, {source: samples})


def read_samples(given: Samples, key: str, shape: tuple[int, ...]) -> Tensor:
    """Samples of `shape`, stacked on its batch axis or on a new one, or one with no batch axis."""
    if isinstance(given, str | os.PathLike):
        array = files.read_array(Path(given), key)
        with files.blaming(given):
            return read_samples(array, key, shape)
    if getattr(given, "dtype", None) == np.uint8:  # even in range, its codes mean other values
        raise InputError(f"the {key} must be int8, not uint8")
    array = validate.integers(f"the int8 {key}", given, validate.INT8)
    batch, *rest = shape
    stacked = list(array.shape[1:]) == rest and array.ndim and len(array) % batch == 0
    if not (stacked or array.shape[1:] == shape or (1, *array.shape) == shape):
        wanted = ", ".join(["n" if batch == 1 else f"{batch}n", *map(str, rest)])
        raise InputError(f"the {key} must have shape ({wanted}) for n samples, not {array.shape}")
    return np.ascontiguousarray(array, np.int8).reshape(-1, *shape)


def warnings(graph: Graph, golden: Tensors) -> list[str]:
    return [
        f"{node}: {concern}"
        for node in graph.nodes
        if isinstance(node.layer, WeightedLayer)
        for concern in _concerns(node.layer, golden[node.inputs[0]], golden[node.output])
    ]


def saturated_share(layer: WeightedLayer, y: Tensor) -> float:
    """The share of outputs at a limit, leaving out a ReLU's zeros unless they are all there is."""
    live = y[y != layer.clamp[0]] if layer.clamp[0] == layer.output_zero_point else y
    return float(np.isin(live, layer.clamp).mean()) if live.size else 1.0


def _concerns(layer: WeightedLayer, x: Tensor, y: Tensor) -> Iterator[str]:
    if saturated_share(layer, y) > 0.5:
        yield (
            f"{np.isin(y, layer.clamp).mean():.0%} of the outputs are saturated at "
            f"{layer.clamp[0]} or {layer.clamp[1]}, where they hide arithmetic faults"
        )
    elif y.size >= 8 and y.min() == y.max():
        yield f"every output is {y.flat[0]}, which hides arithmetic faults"
    exact = reference.exact_sums(layer, reference.batched(layer, x))
    sums = exact.astype(np.int32).astype(np.int64)
    if wrapped := np.count_nonzero(sums != exact):
        yield f"{wrapped:,} of {y.size:,} sums do not fit 32 bits, and wrap"
    # For a scale above 1, TFLite shifts the sum left in 32 bits before it multiplies.
    scaled = sums << np.maximum(-layer.requant.shift, 0)
    if outside := np.count_nonzero(scaled != scaled.astype(np.int32)):
        yield (
            f"{outside:,} of {y.size:,} sums leave int32 when scaled; "
            "bittrue saturates there, and runtimes disagree"
        )
