"""The inputs that a DUT is given: directed, aimed and random."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.backends import selection
from bittrue.backends.dut_target import block_of, tensor_names, value_range
from bittrue.base import files
from bittrue.check import aim, vectors
from bittrue.errors import InputError
from bittrue.golden import arrays, reference
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.ops.conversions import Quantize
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.reference import conversions

Codes = NDArray[np.int64]  # one sample of all the design's inputs, in one row
Rng = np.random.Generator

WORST, STEP, TIE, CLAMP = "a worst-case sum", "a rounding step", "a rounding tie", "a clamp's edge"
WIDE = "a wide bias"
_USUAL_BIAS = 2**15  # larger ones mostly saturate the outputs, and hide other faults
_NEARBY = (2, 4, 8, 16, 32, 64) * 3  # how far the inputs that test a bug pattern may stray
# How far inside a clamp to aim. At a step, bit 0 is the side, and bit 1 the rounding that ties.
_SIDES = {WORST: (0, 0), CLAMP: (-130, -1, 0, 1), STEP: (0, 1) * 3, TIE: (0, 1, 2, 3)}


class _Part(NamedTuple):
    """One input tensor."""

    role: str
    size: int
    low: int
    high: int
    rest: Codes  # its zero point, or the target's own constants


def _near_rest(rng: Rng, part: _Part) -> Codes:
    reach = 2 ** rng.integers((part.high - part.low).bit_length() or 1)
    return part.rest + rng.integers(-reach, reach + 1, part.size)


def _uniform(rng: Rng, part: _Part) -> Codes:
    return rng.integers(part.low, part.high + 1, part.size)


def _extremes(rng: Rng, part: _Part) -> Codes:
    return rng.choice([part.low, part.high], part.size)


DISTRIBUTIONS: dict[str, Callable[[Rng, _Part], Codes]] = {
    "uniform": _uniform,
    "near the zero point": _near_rest,
    "sparse": lambda rng, p: np.where(rng.random(p.size) < 0.1, _uniform(rng, p), p.rest),
    "only extremes": _extremes,
    "one value everywhere": lambda rng, p: np.full(
        p.size, rng.choice([p.low, p.high, 0, -1, _uniform(rng, p)[0]])
    ),
}


def _scale_operand(rng: Rng, part: _Part) -> Codes:
    """Draw a multiplier with few bits set, or a short shift, so that exact ties are common."""
    values = _uniform(rng, part)
    if part.role == "shift":
        return np.where(rng.random(part.size) < 0.3, part.low + values % 3, values)
    dropped = (part.high.bit_length() - rng.integers(1, 6, part.size)).clip(0)
    return np.where(rng.random(part.size) < 0.5, values >> dropped << dropped, values)


def _usual(part: _Part) -> _Part:
    if part.role != "bias":
        return part
    low, high = min(-_USUAL_BIAS, int(part.rest.min())), max(_USUAL_BIAS - 1, int(part.rest.max()))
    return part._replace(low=max(part.low, low), high=min(part.high, high))


class Inputs:
    def __init__(self, graph: Graph) -> None:
        parts = selection.split_for_dut(graph)
        self._graph, self._before, self.core = graph, parts.before, selection.core_of(parts)
        core, self._block = self.core, block_of(graph)
        if not self._block and any(core.dtype(tensor) != np.int8 for tensor in core.inputs):
            raise InputError("a design's inputs must have 8 bits: choose a layer with --layer")
        self.shapes = [core.shapes[tensor] for tensor in core.inputs]
        self._parts = [self._part(n) for n in range(len(self.shapes))]
        self._spans = [(part.low, part.high) for part in self._parts]
        self._parts = [self._parts[0], *map(_usual, self._parts[1:])]
        self.zeros: Codes = np.concatenate([part.rest for part in self._parts])
        reader = self._block or vectors.first_reader(core, core.inputs[0])[0]
        layer = reader and reader.layer
        self._layer = layer if isinstance(layer, Conv2d | Linear) else None
        aimed = (WORST,) if self._block and self._block.raw else (WORST, STEP, TIE, CLAMP)
        self.kinds = (*DISTRIBUTIONS, *(aimed if self._layer else ()))
        self.kinds += (WIDE,) * (self._spans != [(part.low, part.high) for part in self._parts])

    def _part(self, place: int) -> _Part:
        tensor, size = self.core.inputs[place], math.prod(self.shapes[place])
        low, high = value_range(self.core, tensor)
        if not self._block:
            return _Part(
                "input", size, low, high, np.full(size, vectors.zero_point(self.core, tensor))
            )
        operand = [*self._block.operands.values()][place]
        zero = self._block.layer.input_zero_point if operand.role == "input" else 0
        rest = np.full(size, zero) if operand.constant is None else operand.constant.ravel()
        return _Part(operand.role, size, low, high, rest.astype(np.int64).clip(low, high))

    def draw(self, kind: str, seed: int, number: int) -> Codes:
        rng = np.random.default_rng([seed, number])
        if kind in DISTRIBUTIONS:
            return self._joined(
                [DISTRIBUTIONS[kind](rng, p).clip(p.low, p.high) for p in self._parts]
            )
        if kind == WIDE:
            return self._with_wide_biases(rng)
        return self._aimed(kind, int(rng.choice([-1, 1])), int(rng.choice(_SIDES[kind])), rng)

    def directed(self, seed: int) -> Iterator[tuple[str, Codes]]:
        """Yield random samples, extremes, the widest sums, and both sides of each corner case."""
        for n, kind in enumerate(("uniform", "near the zero point") * 4):
            yield f"random ({kind})", self.draw(kind, seed, n)
        if self._block:
            yield "the zero point", self.zeros
            for data, weights, rest in itertools.product(("low", "high"), repeat=3):
                ends = [{"input": data, "weights": weights}.get(p.role, rest) for p in self._parts]
                yield "every operand at an extreme", self._at_ends(ends)
        else:
            for label, golden in vectors.directed(self.core):
                yield label, self.codes(golden, 0)
        yield "every bit set", self._joined([np.full(part.size, -1) for part in self._parts])
        rng = np.random.default_rng([seed, 0, 0])
        if any(part.role == "shift" for part in self._parts):
            for end in ("low", "high"):
                ends = [
                    {"shift": "low", "multiplier": "high"}.get(p.role, end) for p in self._parts
                ]
                yield "an extreme at the largest scale", self._at_ends(ends)
        for _ in range(6 * (WIDE in self.kinds)):
            yield WIDE, self._with_wide_biases(rng)
        for kind in (kind for kind in _SIDES if kind in self.kinds):
            for sign, side in itertools.product((-1, 1), _SIDES[kind]):
                yield kind, self._aimed(kind, sign, side, rng)

    def _at_ends(self, ends: Sequence[str]) -> Codes:
        pairs = zip(self._parts, ends, strict=True)
        return self._joined([np.full(part.size, getattr(part, end)) for part, end in pairs])

    def _with_wide_biases(self, rng: Rng) -> Codes:
        """Give each bias a random number of bits, up to all that its range allows."""
        values = []
        for part, (low, high) in zip(self._parts, self._spans, strict=True):
            drawn = _uniform(rng, part._replace(low=low, high=high))
            spare = max((high - low).bit_length() - (part.high - part.low).bit_length(), 0)
            values.append(drawn >> rng.integers(-spare // 2, spare + 1, part.size).clip(0))
        return self._joined(values)

    def _aimed(self, kind: str, sign: int, side: int, rng: Rng) -> Codes:
        def targets(layer: aim.Weighted, reach: aim.Reach) -> Codes:
            if kind == WORST:
                return reach[sign > 0]
            if kind == CLAMP:
                return aim.first_sums(layer, np.array(layer.clamp[sign > 0] - sign * side))
            return aim.steps(layer, reach, sign, side // 2 if kind == TIE else None, rng) - side % 2

        return self.reaching(targets, rng, extreme_weights=kind == WORST)

    def reaching(
        self,
        targets: Callable[[aim.Weighted, aim.Reach], Codes],
        rng: Rng,
        extreme_weights: bool = False,
    ) -> Codes:
        """Draw a sample in which a channel of the first layer has the sum that is wanted of it."""
        parts, values = self._parts, []
        makers = {"bias": _near_rest, "multiplier": _scale_operand, "shift": _scale_operand}
        for part in parts:
            extreme = extreme_weights and part.role == "weights"
            make = _extremes if extreme else makers.get(part.role, _uniform)
            values.append(make(rng, part).clip(part.low, part.high))
        layer, span = self._layer, (parts[0].low, parts[0].high)
        if self._block:
            shaped = zip(values, self.shapes, strict=True)
            layer, _ = self._block.bound([each.reshape(shape) for each, shape in shaped])
        assert layer
        if parts[0].role != "input":  # a requantizer is given its sums
            ends = np.full(len(layer.bias), span[0]), np.full(len(layer.bias), span[1])
            return self._joined([targets(layer, ends)[: parts[0].size], *values[1:]])
        low, high = aim.reach(layer, span)
        wanted = targets(layer, (low, high))
        missed = np.maximum(np.maximum(low - wanted, wanted - high), 0)
        channel = int((missed + rng.random(len(missed))).argmin())
        aim.hit(layer, values[0], span, channel, int(wanted[channel]), rng)
        return self._joined(values)

    def _joined(self, values: Sequence[Codes]) -> Codes:
        clipped = (v.clip(*span) for v, span in zip(values, self._spans, strict=True))
        return np.concatenate(list(clipped)).astype(np.int64)

    def codes(self, golden: Tensors, sample: int) -> Codes:
        return self._joined([golden[t][sample].ravel().astype(np.int64) for t in self.core.inputs])

    def nearby(self, codes: Codes) -> Iterator[Codes]:
        rng = np.random.default_rng(0)
        for reach in _NEARBY:
            values = self._split(codes[None])
            values[0] = values[0] + rng.integers(-reach, reach + 1, values[0].shape)
            yield self._joined([each[0] for each in values])

    def golden(self, samples: Sequence[Codes]) -> Tensors:
        return reference.evaluate_graph(self._graph, self._tensors(samples))

    def named(self, samples: Sequence[Codes]) -> files.Arrays:
        """Return inputs as a user would give them, keyed by the names of the graph's inputs."""
        graph, tensors = self._graph, self._tensors(samples)
        keys = arrays.keys("input", graph.inputs).items()
        return {key: graph.as_stored(tensor).outward(tensors[tensor]) for key, tensor in keys}

    def npz(self, samples: Sequence[Codes]) -> bytes:
        named = self.named(samples)
        names = tensor_names(self._graph) if self._block else named
        return files.npz(dict(zip(names, named.values(), strict=False)))

    def describe(self, samples: Sequence[Codes]) -> str:
        if samples[1:]:
            return f"it takes these {len(samples)} samples in a row: none of them fails alone"
        left = np.count_nonzero(samples[0] != self.zeros)
        rest = "the zero point and the target's constants" if self._block else "the zero point"
        return f"input values away from {rest}: {left:,} of {self.zeros.size:,}"

    def refuse_constant(self) -> None:
        def probes() -> Iterator[Codes]:
            yield from (codes for _, codes in self.directed(0))
            yield from (self.draw("uniform", 1, n) for n in range(vectors.PROBES))

        vectors.refuse_constant(self.core, (vectors.Vector("", self.golden([p])) for p in probes()))

    def _split(self, rows: Codes) -> list[Codes]:
        return np.split(rows, np.cumsum([part.size for part in self._parts])[:-1], axis=1)

    def _tensors(self, samples: Sequence[Codes]) -> Tensors:
        core, graph = self.core, self._graph
        parts = zip(core.inputs, self._split(np.stack(samples)), strict=True)
        tensors = {t: x.astype(core.dtype(t)).reshape(-1, *core.shapes[t]) for t, x in parts}
        for node in (node for node in reversed(self._before) if node.output in tensors):
            tensors[node.inputs[0]] = _undone(node, tensors[node.output])
        return {
            t: tensors.get(t, np.zeros((len(samples), *graph.shapes[t]), graph.dtype(t))).reshape(
                -1, *graph.shapes[t]
            )
            for t in graph.inputs
        }


def _undone(node: Node, y: Tensor) -> Tensor:
    """Return the floats that the host quantizes and rearranges into `y`."""
    if isinstance(layer := node.layer, Quantize):
        return conversions.unquantized(layer, y.reshape(-1, *layer.output_shape))
    places = np.arange(y[0].size, dtype=np.float32)[None]
    order = reference.evaluate_node(node, [places], 1).ravel().argsort()
    return y.reshape(len(y), -1)[:, order]
