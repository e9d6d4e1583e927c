"""What the host computes in floating point at a model's edges."""

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.conversions import Dequantize, HostSoftmax, Quantize
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import round_away
from bittrue.golden.reference.dispatch import Codes, clamped, evaluate


@evaluate.register
def _quantize(layer: Quantize, x: NDArray[np.float32]) -> Codes:
    with np.errstate(over="ignore"):
        steps = np.clip(
            x * (1 / layer.scale) if layer.by_reciprocal else x / layer.scale, -256, 256
        )
    rounded = np.rint(steps) if layer.ties == "even" else round_away(steps)
    return clamped(rounded + layer.zero_point, validate.INT8)


@evaluate.register
def _dequantize(layer: Dequantize, x: Codes) -> NDArray[np.float32]:
    return (x.astype(np.float32) - layer.zero_point) * layer.scale


@evaluate.register
def _host_softmax(layer: HostSoftmax, x: NDArray[np.float32]) -> NDArray[np.float32]:
    powers = np.exp(x.astype(np.float64) - x.max(layer.axes, keepdims=True))
    return np.asarray(powers / powers.sum(layer.axes, keepdims=True), np.float32)
