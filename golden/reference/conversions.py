"""What the host computes in floating point at a model's edges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.conversions import Dequantize, HostSoftmax, Quantize
from bittrue.golden.quant.rounding import round_away
from bittrue.golden.reference.dispatch import Codes, evaluate

_UNDO = {"add": np.subtract, "multiply": np.divide, "divide": np.multiply}


def unrounded(layer: Quantize, x: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the real values in steps from the zero point."""
    with np.errstate(over="ignore"):
        for name, operand in layer.adjustments:
            x = getattr(np, name)(x, operand)
        return x * (1 / layer.scale) if layer.by_reciprocal else x / layer.scale


def unquantized(layer: Quantize, y: NDArray[Any]) -> NDArray[np.float32]:
    """Return the real inputs that these outputs stand for."""
    x = (y.astype(np.float64) - layer.zero_point) * layer.scale
    for name, operand in reversed(layer.adjustments):
        x = _UNDO[name](x, operand)
    return np.asarray(x, np.float32)


@evaluate.register
def _quantize(layer: Quantize, x: NDArray[np.float32]) -> NDArray[Any]:
    low, high = layer.bounds
    steps = np.clip(unrounded(layer, x), 2 * low, -2 * low)
    rounded = np.rint(steps) if layer.ties == "even" else round_away(steps)
    return np.asarray(np.clip(rounded + layer.zero_point, low, high), layer.output_dtype)


@evaluate.register
def _dequantize(layer: Dequantize, x: Codes) -> NDArray[np.float32]:
    return (x.astype(np.float32) - layer.zero_point) * layer.scale


@evaluate.register
def _host_softmax(layer: HostSoftmax, x: NDArray[np.float32]) -> NDArray[np.float32]:
    below = x.astype(np.float64) - x.max(layer.axes, keepdims=True)
    total = (powers := np.exp(below)).sum(layer.axes, keepdims=True)
    return np.asarray(below - np.log(total) if layer.is_log else powers / total, np.float32)
