"""Warn about weak test data, and about overflows on which runtimes differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from bittrue.base.text import printable
from bittrue.golden import reference
from bittrue.golden.analysis import ranges
from bittrue.golden.arrays import Series
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.ops.base import Layer, Sums
from bittrue.golden.ops.conversions import Quantize
from bittrue.golden.ops.elementwise import ScaledBinary
from bittrue.golden.ops.floats import FloatLayer
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Constant, Reshape, View
from bittrue.golden.ops.reductions import Mean, ScaledPool
from bittrue.golden.ops.weighted import WeightedLayer
from bittrue.golden.quant import validate
from bittrue.golden.reference import conversions
from bittrue.golden.reference.dispatch import has_sums

_Scaling = WeightedLayer | ScaledBinary | Mean | ScaledPool | MatMul
_Moving = Constant | Reshape | View
_UNPORTABLE = {
    "uncastable": "inputs leave int32 when divided by the scale; bittrue saturates there, "
    "but the runtime's cast overflows and can give another value",
    "wrapped": "sums do not fit 32 bits, and wrap",
    "outside": "sums leave int32 when scaled; bittrue saturates there, and runtimes disagree",
}
_CLIPPED = 0.1  # a larger share of inputs out of range is no accident of calibration


class DataWarnings:
    """Counts over all the chunks of a run. Iterating gives the warnings."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self.samples = graph, 0
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)  # by tensor
        self._first: dict[int, Any] = {}  # each tensor's first value
        self._real_inputs: dict[int, str] = {}

    def add_reals(self, tensor: int, series: Series, reals: Tensor) -> None:
        """Count the real values that were given for a quantized input."""
        self._real_inputs[tensor] = series.what
        self._counts[tensor].update(
            size=reals.size,
            clipped=_clipped(series.steps(reals)),
            fractional=int((reals != np.trunc(reals)).sum()),
        )

    def add(self, start: int, golden: Tensors) -> None:
        if start < self.samples:  # these samples are being run again
            return
        self.samples += len(golden[self._graph.outputs[0]])
        for node in self._graph.nodes:
            y = golden[node.output]
            first = self._first.setdefault(node.output, y.flat[0])
            varied = int((y != first).sum())
            self._counts[node.output].update(
                dict(_counted(node, golden)), size=y.size, varied=varied
            )

    def __iter__(self) -> Iterator[str]:
        for tensor, what in self._real_inputs.items():
            counts, (scale, zero_point) = self._counts[tensor], self._graph.scales[tensor]
            yield from (f"the {what}: {each}" for each in _clipping(counts, scale, zero_point))
            if not counts["fractional"] and scale != 1:
                yield (
                    f"the {what}: its floats are whole numbers, and were quantized by the scale "
                    f"{scale:.6g}; if they are quantized values already, save them as integers"
                )
        # An operator's inner step may well be constant, as an LSTM's first recurrent sums are.
        results = {node.index: node.output for node in self._graph.nodes}
        for node in self._graph.nodes:
            if counts := self._counts[node.output]:
                first = self._first[node.output] if results[node.index] == node.output else None
                found = *_weak(node.layer, counts, first), *_unportable(counts)
                yield from (f"{node}: {each}" for each in found)


def caveats(graph: Graph) -> list[str]:
    return [
        printable(f"{node}: {node.caveat}")
        + (f"; its bound is {node.bound:.3g}" if node.bound else "")
        for node in graph.nodes
        if node.caveat
    ]


def exact_sums(node: Node, golden: Tensors, sample: int) -> Sums | None:
    """Return one sample's accumulators before they wrap, or None if the layer has none."""
    if not has_sums(node.layer):
        return None
    operands = zip(node.inputs, node.layer.input_shapes, strict=True)
    shaped = [golden[tensor][sample].reshape(shape) for tensor, shape in operands]
    return reference.exact_sums(node.layer, *shaped)


def _counted(node: Node, golden: Tensors) -> Iterator[tuple[str, int]]:
    layer, y = node.layer, golden[node.output]
    if isinstance(layer, _Scaling):
        yield "saturated", int(np.isin(y, layer.clamp).sum())
        is_relu = layer.clamp[0] == layer.output_zero_point
        yield "relu zeros", int((y == layer.clamp[0]).sum()) if is_relu else 0
    if isinstance(layer, FloatLayer):
        yield "not finite", int((~np.isfinite(y)).sum())
    if isinstance(layer, Quantize):
        reals = golden[node.inputs[0]].reshape(-1, *layer.input_shape)
        steps = conversions.unrounded(layer, reals)
        yield "clipped", _clipped(steps + layer.zero_point, layer.bounds)
        if layer.ties == "away":  # onnxruntime and XNNPACK saturate
            yield "uncastable", int(np.count_nonzero(np.abs(steps) >= 2.0**31))
    if ranges.risks(layer):
        wrapped = outside = 0
        for sample in range(len(y)):
            if (exact := exact_sums(node, golden, sample)) is not None:
                sums = exact.astype(np.int32).astype(np.int64)
                wrapped += int(ranges.wraps(exact).sum())
                if layer.requant:
                    outside += int(ranges.wraps_when_scaled(sums, layer.requant).sum())
        yield from (("wrapped", wrapped), ("outside", outside))


def _clipped(steps: Tensor, bounds: tuple[int, int] = validate.INT8) -> int:
    """Count the values more than one step out of range.

    The top of a range such as 0 to 1 often lies just past the last step, and is not counted.
    """
    return int(np.count_nonzero((steps < bounds[0] - 1.5) | (steps > bounds[1] + 1.5)))


def _clipping(
    counts: Counter[str], scale: float, zero_point: int, bounds: tuple[int, int] = validate.INT8
) -> Iterator[str]:
    if (share := counts["clipped"] / counts["size"]) > _CLIPPED:
        low, high = ((end - zero_point) * scale for end in bounds)
        yield (
            f"{share:.0%} of the real values are clipped to the model's range, {low:.4g} to "
            f"{high:.4g}: were they normalized as in training?"
        )


def _weak(layer: Layer, counts: Counter[str], first: object) -> Iterator[str]:
    size, zeros = counts["size"], counts["relu zeros"]
    if isinstance(layer, Quantize):
        yield from _clipping(counts, float(layer.scale), layer.zero_point, layer.bounds)
    if isinstance(layer, _Scaling) and (
        zeros == size or counts["saturated"] - zeros > (size - zeros) / 2
    ):
        yield (
            f"{counts['saturated'] / size:.0%} of the outputs are saturated at "
            f"{layer.clamp[0]} or {layer.clamp[1]}, where they hide arithmetic faults"
        )
    elif (share := counts["not finite"] / size) > 0.5:
        yield f"{share:.0%} of the outputs are infinite or NaN, where they hide arithmetic faults"
    elif size >= 8 and not (first is None or counts["varied"] or isinstance(layer, _Moving)):
        yield f"every output is {first}, which hides arithmetic faults"


def _unportable(counts: Counter[str]) -> Iterator[str]:
    for key, words in _UNPORTABLE.items():
        if counts[key]:
            yield f"{counts[key]:,} of {counts['size']:,} {words}"
