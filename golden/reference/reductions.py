"""What pools, means and arg max compute."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, Pool, ScaledPool
from bittrue.golden.ops.window import taps
from bittrue.golden.quant.rounding import rescale
from bittrue.golden.reference.dispatch import Codes, Sums, clamped, evaluate, exact_sums


@evaluate.register
def _max_pool(layer: MaxPool, x: Codes) -> Codes:
    largest = np.full(layer.output_shape, -128)
    for _, pixels, reached in taps(layer.window, x):
        largest[reached] = np.maximum(largest[reached], pixels)
    return clamped(largest, layer.clamp)


@evaluate.register
def _average_pool(layer: AveragePool, x: Codes) -> Codes:
    sums, counts = _window_sums(layer, x), layer.counts[..., None]
    return clamped(np.sign(sums) * ((np.abs(sums) + counts // 2) // counts), layer.clamp)


@evaluate.register
def _scaled_pool(layer: ScaledPool, x: Codes) -> Codes:
    sums = _window_sums(layer, x.astype(np.int64) - layer.input_zero_point)
    by_position = sums.reshape(len(x), layer.counts.size, -1).swapaxes(1, 2)
    scaled = rescale(by_position, layer.requant[layer.counts.ravel() - 1]).swapaxes(1, 2)
    return clamped(scaled.reshape(sums.shape) + layer.output_zero_point, layer.clamp)


@evaluate.register
def _arg_max(layer: ArgMax, x: Codes) -> NDArray[Any]:
    return np.asarray(x.argmax(layer.axis, keepdims=True), layer.output_dtype)


def _window_sums(layer: Pool, x: NDArray[Any]) -> Sums:
    sums = np.zeros(layer.output_shape, np.int64)
    for _, pixels, reached in taps(layer.window, x):
        sums[reached] += pixels
    return sums


@exact_sums.register
def _mean(layer: Mean, x: Codes) -> Sums:
    centred = x.astype(np.int64) - layer.input_zero_point
    return np.asarray(centred.sum(layer.axes, keepdims=True) + layer.bias)
