"""The inputs that a user's own design is fuzzed with."""

import math
from collections.abc import Iterator

import numpy as np

from bittrue.base import files
from bittrue.errors import InputError
from bittrue.fuzzing.dut.stimuli import TEXTURES, Codes
from bittrue.golden import arrays, reference
from bittrue.golden.graph import Graph, Tensors

NEARBY = (2, 4, 8, 16, 32, 64) * 3  # how far the inputs that test a suspect may stray


class Inputs:
    """One sample of all the model's inputs, as one row of codes."""

    def __init__(self, graph: Graph) -> None:
        if any(graph.dtype(tensor) != np.int8 for tensor in graph.inputs):
            raise InputError("only 8-bit inputs can be fuzzed: choose a layer with --layer")
        self._graph = graph
        self.shapes = [graph.shapes[tensor] for tensor in graph.inputs]
        self._sizes = list(map(math.prod, self.shapes))
        self._readers = [
            next((node for node in graph.nodes if t in node.inputs), graph.nodes[0]).layer
            for t in graph.inputs
        ]
        self._zeros = [getattr(layer, "input_zero_point", 0) for layer in self._readers]
        self.zeros: Codes = np.repeat(self._zeros, self._sizes).astype(np.int8)

    def draw(self, texture: str, seed: int, number: int) -> Codes:
        rng = np.random.default_rng([seed, number])
        tensors = zip(self._sizes, self._zeros, self._readers, strict=True)
        values = np.concatenate([TEXTURES[texture](rng, *tensor) for tensor in tensors])
        return np.asarray(values.clip(-128, 127), np.int8)

    def nearby(self, golden: Tensors) -> Iterator[Codes]:
        codes = np.concatenate([golden[tensor][0].ravel() for tensor in self._graph.inputs])
        rng = np.random.default_rng(0)
        for reach in NEARBY:
            moved = codes + rng.integers(-reach, reach + 1, codes.size)
            yield moved.clip(-128, 127).astype(np.int8)

    def golden(self, codes: Codes) -> Tensors:
        return reference.evaluate_graph(self._graph, self._tensors(codes))

    def npz(self, codes: Codes) -> bytes:
        graph, tensors = self._graph, self._tensors(codes)
        keys = arrays.keys("input", graph.inputs).items()
        return files.npz({key: graph.as_stored(t).outward(tensors[t]) for key, t in keys})

    def describe(self, codes: Codes) -> str:
        left = np.count_nonzero(codes != self.zeros)
        return f"input values away from the zero point: {left:,} of {codes.size:,}"

    def _tensors(self, codes: Codes) -> Tensors:
        parts = np.split(codes, np.cumsum(self._sizes)[:-1])
        tensors = zip(self._graph.inputs, parts, self.shapes, strict=True)
        return {tensor: part.reshape(1, *shape) for tensor, part, shape in tensors}
