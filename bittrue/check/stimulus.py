"""The samples that a model is given."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext

import numpy as np

from bittrue.backends.table import BACKENDS
from bittrue.check.verdict import Remarks
from bittrue.check.warnings import DataWarnings, caveats
from bittrue.errors import InputError
from bittrue.golden import arrays, reference
from bittrue.golden.arrays import Samples
from bittrue.golden.graph import Graph, Tensor, Tensors
from bittrue.golden.ops.conversions import Quantize
from bittrue.golden.ops.floats import is_float
from bittrue.golden.quant import seeded, validate
from bittrue.golden.reference import conversions

MAX_SAMPLE_ELEMENTS = 2**28  # of all tensors
_CHUNK_SAMPLES, _CHUNK_ELEMENTS = 100, 2**22
_SEEDED_FRAMES = 4  # so that a state is read after it is written
_STEPS = 16  # seeded floats in each quantization step, so that ties are among them


def chunk_size(graph: Graph) -> int:
    """Return how many samples run together. This, not the total, sets the memory used."""
    if (elements := sum(map(math.prod, graph.shapes.values()))) > MAX_SAMPLE_ELEMENTS:
        raise InputError(
            f"a sample has {elements:,} tensor elements, over the limit of {MAX_SAMPLE_ELEMENTS:,}"
        )
    return max(1, min(_CHUNK_SAMPLES, _CHUNK_ELEMENTS // elements))


def _sequence_length(graph: Graph, count: int, reset_every: int | None) -> int:
    length = (
        count if reset_every is None else validate.integer("--reset-every", reset_every, (1, 2**31))
    )
    most = MAX_SAMPLE_ELEMENTS // sum(map(math.prod, graph.shapes.values()))
    if min(length, count) > most:
        raise InputError(f"the model can run {most:,} frames from one reset: give --reset-every")
    return length


class Stimulus:
    """The given samples, or else one made from the seed. Bad values are refused before any work."""

    def __init__(
        self, graph: Graph, named: arrays.Named | None, seed: int, reset_every: int | None = None
    ) -> None:
        self.graph, self._size, keys = graph, chunk_size(graph), arrays.keys("input", graph.inputs)
        if named is None:
            named = {key: _seeded(graph, tensor, key, seed) for key, tensor in keys.items()}
        self._inputs = arrays.take(graph, named, keys)
        counts = [series.count for series in self._inputs.values()]
        if len(set(counts)) > 1:
            raise InputError(f"the inputs must each hold as many samples, not {counts}")
        self.count, self.is_real = counts[0], any(each.is_real for each in self._inputs.values())
        if self.count > 1 and graph.across_batch:
            _check_separate(graph, self._inputs)
        if graph.state:  # each chunk starts from a reset
            self._size = _sequence_length(graph, self.count, reset_every)
        self._warnings = DataWarnings(graph)
        for start, stop in self._spans():
            for tensor, series in self._inputs.items():
                series.read(start, stop)
                if series.is_real:
                    self._warnings.add_reals(tensor, series, series.as_given(start, stop))

    def inputs(self) -> Iterator[tuple[int, Tensors]]:
        """Yield the number of each chunk's first sample, and its inputs."""
        for start, stop in self._spans():
            yield start, {t: series.read(start, stop) for t, series in self._inputs.items()}

    def chunks(self) -> Iterator[tuple[int, Tensors]]:
        """Yield the number of each chunk's first sample, and every tensor of the golden model."""
        for start, inputs in self.inputs():
            golden = reference.evaluate_graph(self.graph, inputs)
            self._warnings.add(start, golden)
            yield start, golden

    @property
    def remarks(self) -> Remarks:
        """The warnings and caveats that apply to every backend, for the samples so far."""
        return Remarks(tuple(self._warnings), tuple(caveats(self.graph)))

    def whole_remarks(self) -> Remarks:
        """Return the remarks for all the samples, running the golden model if need be."""
        if self._warnings.samples < self.count:
            deque(self.chunks(), maxlen=0)
        return self.remarks

    def joined(self) -> Tensors:
        """Return every tensor for all the samples at once."""
        chunks = [golden for _, golden in self.chunks()]
        return {tensor: np.concatenate([each[tensor] for each in chunks]) for tensor in chunks[0]}

    def _spans(self) -> Iterator[tuple[int, int]]:
        return ((start, start + self._size) for start in range(0, self.count, self._size))


@contextmanager
def opened(
    graph: Graph, given: Samples | None, seed: int, reset_every: int | None = None
) -> Iterator[Stimulus]:
    if reset_every is not None and not graph.state:
        raise InputError("--reset-every is for a model with state, and this one has none")
    with nullcontext() if given is None else arrays.opened(graph, given, "input") as named:
        with arrays.blaming(given):
            stimulus = Stimulus(graph, named, seed, reset_every)
        yield stimulus


def golden_tensors(graph: Graph, given: Samples | None, seed: int) -> Tensors:
    with opened(graph, given, seed) as stimulus:
        return stimulus.joined()


def as_computed_by(backend: str, graph: Graph, golden: Tensors) -> Tensors:
    """Return the golden tensors, recomputed if the backend flushes denormals."""
    if backend in BACKENDS and BACKENDS[backend].flushes_denormals and graph.float_nodes:
        return reference.evaluate_graph(graph, golden, flush=True)
    return golden


def _check_separate(graph: Graph, inputs: Mapping[int, arrays.Series]) -> None:
    """Refuse samples on the batch axis, where a runtime would mix them as one batch."""
    for tensor, series in inputs.items():
        shape = graph.as_stored(tensor).shape
        if len(series.shape) == len(shape):
            operators = ", ".join(f"layer {n} ({name})" for n, name in graph.across_batch.items())
            sizes = ", ".join(map(str, shape))
            raise InputError(
                f"the model works across its dynamic batch in {operators}, and bittrue runs each "
                f"sample alone: give one, or separate runs in shape (n, {sizes})"
            )


def input_range(graph: Graph, tensor: int) -> tuple[int, int]:
    """Return the values to try in an integer input: valid indices, or its type's up to 16 bits."""
    bits = min(8 * graph.dtype(tensor).itemsize, 16)
    return graph.index_ranges.get(tensor, validate.signed_range(bits))


def _seeded(graph: Graph, tensor: int, key: str, seed: int) -> Tensor:
    frames = _SEEDED_FRAMES if graph.state else 1
    shape, dtype = (frames, *graph.as_stored(tensor).shape), graph.stored_dtype(tensor)
    if is_float(dtype) and graph.float_nodes:
        return seeded.reals(key, seed, shape)
    if dtype.kind != "f":
        offset = 128 if graph.as_stored(tensor).unsigned else 0
        return (seeded.integers(key, seed, shape, input_range(graph, tensor)) + offset).astype(
            dtype
        )
    codes = seeded.integers(key, seed, shape, (-128 * _STEPS, 127 * _STEPS)) / _STEPS
    if not (layer := _first_quantize(graph, tensor)):
        return codes / 128
    stored, inner = graph.as_stored(tensor), graph.shapes[tensor]
    codes = stored.inward(codes, inner).reshape(-1, *layer.input_shape) * (layer.bounds[0] / -128)
    return stored.outward(conversions.unquantized(layer, codes).reshape(-1, *inner))


def _first_quantize(graph: Graph, tensor: int) -> Quantize | None:
    """Find the conversion that a float input first meets."""
    reached = {tensor}
    for node in graph.nodes:
        if reached.intersection(node.inputs):
            if isinstance(node.layer, Quantize):
                return node.layer
            reached.add(node.output)
    return None
