"""The specification: what each layer computes, in numpy."""

from collections.abc import Iterator, Sequence
from functools import singledispatch

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.layers import Conv2d, Layer, Linear, WeightedLayer
from bittrue.golden.rounding import rescale
from bittrue.golden.window import Window


def evaluate_graph(graph: Graph, inputs: Tensors) -> Tensors:
    """Every tensor of the model."""

    def step(node: Node, operands: Sequence[Tensor]) -> Tensor:
        return evaluate(node.layer, *(batched(node.layer, x) for x in operands))

    return graph.propagate(inputs, step)


def batched(layer: Layer, samples: Tensor) -> NDArray[np.int8]:
    """The samples as one long batch, in the shape that the layer reads."""
    return samples.reshape(-1, *layer.input_shape[1:])


@singledispatch
def evaluate(layer: Layer, x: NDArray[np.int8]) -> NDArray[np.int8]:
    """The layer's output for `x`, whose first axis may hold any number of samples."""
    raise TypeError(f"the golden model has no definition of {type(layer).__name__}")


@evaluate.register
def _weighted(layer: WeightedLayer, x: NDArray[np.int8]) -> NDArray[np.int8]:
    scaled = rescale(accumulators(layer, x), layer.requant)
    return np.clip(scaled + layer.output_zero_point, *layer.clamp).astype(np.int8)


def accumulators(layer: WeightedLayer, x: NDArray[np.int8]) -> NDArray[np.int64]:
    """The sums that are requantised. They wrap at 32 bits, as every backend's do."""
    return exact_sums(layer, x).astype(np.int32).astype(np.int64)


def exact_sums(layer: WeightedLayer, x: NDArray[np.int8]) -> NDArray[np.int64]:
    # float64 is for BLAS. Every partial sum is an integer below 2**53, so all of them are exact.
    inputs = x.astype(np.float64) - layer.input_zero_point
    weights = (layer.weights.T - layer.weight_zero_point).T.astype(np.float64)
    sums: NDArray[np.int64] = _products(layer, inputs, weights).astype(np.int64) + layer.bias
    return sums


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
        by_group = pixels.reshape(-1, groups, group_inputs).transpose(1, 0, 2)
        tap = w[:, row, column].reshape(groups, -1, group_inputs).transpose(0, 2, 1)
        sums[reached] += (by_group @ tap).transpose(1, 0, 2).reshape(sums[reached].shape)
    return sums


def taps(
    window: Window, image: NDArray[np.float64]
) -> Iterator[tuple[tuple[int, int], NDArray[np.float64], tuple[slice, slice, slice]]]:
    """For each tap of the kernel: its position, the pixels it reads, and the outputs they reach.

    Padding is left out, which is the same as filling it with the input's zero point.
    """
    for row, rows_in, rows_out in _overlaps(window, 0):
        for column, columns_in, columns_out in _overlaps(window, 1):
            yield (row, column), image[:, rows_in, columns_in], np.s_[:, rows_out, columns_out]


def _overlaps(window: Window, axis: int) -> Iterator[tuple[int, slice, slice]]:
    stride = window.stride[axis]
    for tap in range(window.kernel[axis]):
        offset = tap * window.dilation[axis] - window.pad_before[axis]
        read = np.arange(window.output[axis]) * stride + offset
        (inside,) = np.nonzero((read >= 0) & (read < window.image[axis]))
        if inside.size:
            first, last = inside[0], inside[-1]
            yield tap, slice(read[first], read[last] + 1, stride), slice(first, last + 1)
