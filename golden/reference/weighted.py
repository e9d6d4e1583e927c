"""The accumulators of convolutions, fully connected layers and matrix products."""

from functools import singledispatch

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums, WeightedLayer
from bittrue.golden.ops.window import taps
from bittrue.golden.reference.dispatch import Codes, Sums, evaluate, exact_sums


@exact_sums.register
def _weighted(layer: WeightedLayer, x: Codes) -> Sums:
    # float64 is for BLAS. Every partial sum is an integer below 2**53, so all of them are exact.
    inputs = x.astype(np.float64) - layer.input_zero_point
    weights = (layer.weights.T - layer.weight_zero_point).T.astype(np.float64)
    sums: NDArray[np.int64] = _products(layer, inputs, weights).astype(np.int64) + layer.bias
    return sums


@evaluate.register
def _raw_sums(layer: RawSums, x: Codes) -> NDArray[np.int32]:
    return exact_sums(layer, x).astype(np.int32)


@exact_sums.register
def _unscaled(layer: RawSums, x: Codes) -> Sums:
    return exact_sums(layer.layer, x)


@exact_sums.register
def _matmul(layer: MatMul, *operands: Codes) -> Sums:
    a, b = (x.astype(np.float64) - z for x, z in zip(operands, layer.zero_points, strict=True))
    return np.asarray(a @ (b.swapaxes(-1, -2) if layer.transposed else b), np.int64)


@singledispatch
def _products(layer: Layer, x: NDArray[np.float64], w: NDArray[np.float64]) -> NDArray[np.float64]:
    raise TypeError(f"{type(layer).__name__} has no weights")


@_products.register
def _linear(layer: Linear, x: NDArray[np.float64], w: NDArray[np.float64]) -> NDArray[np.float64]:
    return x @ w.T


@_products.register
def _conv2d(layer: Conv2d, x: NDArray[np.float64], w: NDArray[np.float64]) -> NDArray[np.float64]:
    groups, (outputs, *_, group_inputs) = layer.groups, w.shape
    sums = np.zeros((len(x), *layer.window.output, outputs))
    for (row, column), pixels, reached in taps(layer.window, x):
        if group_inputs == 1:  # depthwise, for which BLAS would be called once for each channel
            products = pixels[..., None] * w[:, row, column].reshape(groups, -1)
            sums[reached] += products.reshape(sums[reached].shape)
            continue
        by_group = pixels.reshape(-1, groups, group_inputs).transpose(1, 0, 2)
        tap = w[:, row, column].reshape(groups, -1, group_inputs).transpose(0, 2, 1)
        sums[reached] += (by_group @ tap).transpose(1, 0, 2).reshape(sums[reached].shape)
    return sums
