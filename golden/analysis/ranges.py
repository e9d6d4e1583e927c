"""Find the ways in which a layer's accumulators can overflow."""

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.graph import Graph
from bittrue.golden.ops.base import Layer, Sums
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import FLOAT_RULES, Requant


def wraps(sums: Sums) -> NDArray[np.bool_]:
    return np.asarray(sums != sums.astype(np.int32))


def wraps_when_scaled(sums: Sums, requant: Requant) -> NDArray[np.bool_]:
    if requant.rule in FLOAT_RULES:
        return wraps((sums * requant.scale).astype(np.int64))
    # For a scale above 1, TFLite shifts the sum left in 32 bits before it multiplies.
    return wraps(sums << np.maximum(-requant.shift, 0))


def risks(layer: Layer) -> list[str]:
    """Describe each way in which some input can overflow the layer."""
    sums, found = layer.sum_range(), []
    if sums is None:
        return []
    if wraps(sums).any():
        found.append(f"its sums can need {validate.signed_bits(sums)} bits, and wrap at 32")
    if layer.requant and wraps_when_scaled(sums.clip(*validate.INT32), layer.requant).any():
        found.append("its sums can leave int32 when scaled, where runtimes disagree")
    return found


def model_risks(graph: Graph) -> tuple[str, ...]:
    """Describe the risks of every layer, each after its layer's name."""
    return tuple(f"{node}: {risk}" for node in graph.nodes for risk in risks(node.layer))
