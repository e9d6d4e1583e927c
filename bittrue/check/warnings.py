"""Warn about weak test data, and about overflows on which runtimes differ."""

from collections.abc import Iterator

import numpy as np

from bittrue.base.text import printable
from bittrue.check.verdict import Remarks
from bittrue.golden import reference
from bittrue.golden.analysis import ranges
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.conversions import Quantize
from bittrue.golden.ops.elementwise import ScaledBinary
from bittrue.golden.ops.floats import FloatLayer
from bittrue.golden.ops.movement import Constant, Reshape, Transpose
from bittrue.golden.ops.reductions import Mean, ScaledPool
from bittrue.golden.ops.weighted import WeightedLayer


def model_remarks(graph: Graph, golden: Tensors) -> Remarks:
    """The remarks that hold whichever backend runs these samples."""
    warnings = (
        f"{node}: {concern}"
        for node in graph.nodes
        if node.output in golden and golden.keys() >= set(node.inputs)
        for concern in (*_weak(node.layer, golden[node.output]), *_unportable(node, golden))
    )
    return Remarks(tuple(warnings), tuple(caveats(graph)))


def caveats(graph: Graph) -> list[str]:
    return [printable(f"{node}: {node.caveat}") for node in graph.nodes if node.caveat]


def exact_sums(node: Node, golden: Tensors, sample: int) -> ranges.Sums | None:
    """One sample's sums before they wrap, if the golden model exposes the layer's."""
    if not isinstance(node.layer, WeightedLayer | ScaledBinary | Mean):
        return None
    operands = zip(node.inputs, node.layer.input_shapes, strict=True)
    shaped = [golden[tensor][sample].reshape(shape) for tensor, shape in operands]
    return reference.exact_sums(node.layer, *shaped)


def _weak(layer: Layer, y: Tensor) -> Iterator[str]:
    if (
        isinstance(layer, WeightedLayer | ScaledBinary | Mean | ScaledPool)
        and saturated_share(y, layer.clamp, layer.output_zero_point) > 0.5
    ):
        yield (
            f"{np.isin(y, layer.clamp).mean():.0%} of the outputs are saturated at "
            f"{layer.clamp[0]} or {layer.clamp[1]}, where they hide arithmetic faults"
        )
    elif isinstance(layer, FloatLayer) and (share := 1 - np.isfinite(y).mean()) > 0.5:
        yield f"{share:.0%} of the outputs are infinite or NaN, where they hide arithmetic faults"
    elif (
        y.size >= 8
        and (y == y.flat[0]).all()
        and not isinstance(layer, Constant | Reshape | Transpose)
    ):
        yield f"every output is {y.flat[0]}, which hides arithmetic faults"


def saturated_share(y: Tensor, clamp: tuple[int, int], zero_point: int) -> float:
    """The share of outputs at a limit, leaving out a ReLU's zeros unless they are all there is."""
    live = y[y != clamp[0]] if clamp[0] == zero_point else y
    return float(np.isin(live, clamp).mean()) if live.size else 1.0


def _uncastable(layer: Quantize, x: Tensor) -> Iterator[str]:
    with np.errstate(over="ignore"):
        outside = np.count_nonzero(np.abs(x / layer.scale) >= 2.0**31)
    if outside:
        yield (
            f"{outside:,} of {x.size:,} inputs leave int32 when divided by the scale; "
            "bittrue saturates there, but the runtime's cast overflows and can give another code"
        )


def _unportable(node: Node, golden: Tensors) -> Iterator[str]:
    if isinstance(node.layer, Quantize) and node.layer.ties == "away":  # onnxruntime clamps first
        yield from _uncastable(node.layer, golden[node.inputs[0]])
    requant, y = node.layer.requant, golden[node.output]
    if not (requant and ranges.risks(node.layer)):
        return
    wrapped = outside = 0
    for sample in range(len(y)):
        if (exact := exact_sums(node, golden, sample)) is not None:
            sums = exact.astype(np.int32).astype(np.int64)
            wrapped += int(ranges.wraps(exact).sum())
            outside += int(ranges.wraps_when_scaled(sums, requant).sum())
    if wrapped:
        yield f"{wrapped:,} of {y.size:,} sums do not fit 32 bits, and wrap"
    if outside:
        yield (
            f"{outside:,} of {y.size:,} sums leave int32 when scaled; "
            "bittrue saturates there, and runtimes disagree"
        )
