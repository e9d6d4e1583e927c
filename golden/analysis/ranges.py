"""The extreme sums that any input can give a layer."""

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import Add, Mul
from bittrue.golden.ops.reductions import AveragePool, Mean, ScaledPool
from bittrue.golden.ops.weighted import WeightedLayer
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import FLOAT_RULES, Requant

Sums = NDArray[np.int64]

_ENDS = np.array(validate.INT8, np.int64)


def extreme_sums(layer: Layer) -> Sums | None:
    """[lowest, highest][each of the layer's scales], or None if it adds nothing up."""
    ends: Sums
    match layer:
        case WeightedLayer():
            ends = np.array(sum_range(layer))
        case Add():
            terms = layer.terms.astype(np.int64)
            ends = np.array([terms.min(axis=1).sum(), terms.max(axis=1).sum()])
        case Mul():
            corners = np.outer(*(_ENDS - zero_point for zero_point in layer.zero_points))
            ends = np.array([corners.min(), corners.max()])
        case Mean():
            ends = (_ENDS - layer.input_zero_point) * layer.count + layer.bias
        case ScaledPool():
            ends = np.outer(_ENDS - layer.input_zero_point, np.arange(layer.taps) + 1)
        case AveragePool():
            ends = _ENDS * layer.counts.max()
        case _:
            return None
    return ends.reshape(2, -1)


def wraps(sums: Sums) -> NDArray[np.bool_]:
    return np.asarray(sums != sums.astype(np.int32))


def wraps_when_scaled(sums: Sums, requant: Requant) -> NDArray[np.bool_]:
    if requant.rule in FLOAT_RULES:
        return wraps((sums * requant.scale).astype(np.int64))
    # For a scale above 1, TFLite shifts the sum left in 32 bits before it multiplies.
    return wraps(sums << np.maximum(-requant.shift, 0))


def risks(layer: Layer) -> list[str]:
    """How some input can overflow the layer."""
    sums, found = extreme_sums(layer), []
    if sums is None:
        return []
    if wraps(sums).any():
        found.append(f"its sums can need {validate.signed_bits(sums)} bits, and wrap at 32")
    if layer.requant and wraps_when_scaled(sums.clip(*validate.INT32), layer.requant).any():
        found.append("its sums can leave int32 when scaled, where runtimes disagree")
    return found


def sum_range(layer: WeightedLayer) -> tuple[Sums, Sums]:
    """The lowest and highest sum that any input can give each channel, before wrapping."""
    rows = layer.weights.reshape(len(layer.weights), -1)
    weights = rows - layer.weight_zero_point.astype(np.int16)[:, None]
    positive = weights.sum(axis=1, dtype=np.int64, where=weights > 0)
    negative = weights.sum(axis=1, dtype=np.int64) - positive
    low, high = (code - layer.input_zero_point for code in validate.INT8)
    return (
        layer.bias + positive * low + negative * high,
        layer.bias + positive * high + negative * low,
    )
