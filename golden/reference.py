"""The specification: what each layer computes, in numpy."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden import validate
from bittrue.golden.conversions import Dequantize, HostSoftmax, Quantize
from bittrue.golden.elementwise import Add, Lookup, Mul, PairLookup, ScaledBinary
from bittrue.golden.float_reference import evaluate_float
from bittrue.golden.float_softmax import FloatSoftmax, float_softmax
from bittrue.golden.floats import FloatLayer
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.layers import Conv2d, Layer, Linear, WeightedLayer
from bittrue.golden.movement import Concat, Constant, Pad, Reshape, Transpose
from bittrue.golden.reductions import ArgMax, AveragePool, MaxPool, Mean, Pool, ScaledPool
from bittrue.golden.rounding import rescale, round_away
from bittrue.golden.softmax import Softmax, evaluate_softmax
from bittrue.golden.window import taps

Codes = NDArray[np.int8]
Sums = NDArray[np.int64]


def evaluate_graph(graph: Graph, inputs: Tensors, flush: bool = False) -> Tensors:
    """Every tensor of the model. With `flush`, float layers take denormals as zeros."""
    samples = len(inputs[graph.inputs[0]])
    return graph.propagate(inputs, lambda node, xs: evaluate_node(node, xs, samples, flush))


def evaluate_node(
    node: Node, operands: Sequence[Tensor], samples: int, flush: bool = False
) -> Tensor:
    layer, shapes = node.layer, node.layer.input_shapes
    options = {"flush": flush} if isinstance(layer, FloatLayer) else {}
    shaped = [x.reshape(samples, *shape) for x, shape in zip(operands, shapes, strict=True)]
    return np.stack([evaluate(layer, *(x[n] for x in shaped), **options) for n in range(samples)])


def batched(layer: Layer, samples: Tensor) -> Codes:
    """The samples as one long batch, which a weighted layer can take at once."""
    return samples.reshape(-1, *layer.input_shape[1:])


@singledispatch
def evaluate(layer: Layer, *operands: Any) -> NDArray[Any]:
    """The layer's output, for operands of its `input_shapes`."""
    raise TypeError(f"the golden model has no definition of {type(layer).__name__}")


evaluate.register(FloatLayer, evaluate_float)
evaluate.register(FloatSoftmax, float_softmax)
evaluate.register(Softmax, evaluate_softmax)


@evaluate.register
def _scaled(layer: WeightedLayer | ScaledBinary | Mean, *operands: Codes) -> Codes:
    scaled = rescale(accumulators(layer, *operands), layer.requant)
    return _clamped(scaled + layer.output_zero_point, layer.clamp)


@evaluate.register
def _max_pool(layer: MaxPool, x: Codes) -> Codes:
    largest = np.full(layer.output_shape, -128)
    for _, pixels, reached in taps(layer.window, x):
        largest[reached] = np.maximum(largest[reached], pixels)
    return _clamped(largest, layer.clamp)


@evaluate.register
def _average_pool(layer: AveragePool, x: Codes) -> Codes:
    sums, counts = _window_sums(layer, x), layer.counts[..., None]
    return _clamped(np.sign(sums) * ((np.abs(sums) + counts // 2) // counts), layer.clamp)


@evaluate.register
def _scaled_pool(layer: ScaledPool, x: Codes) -> Codes:
    sums = _window_sums(layer, x.astype(np.int64) - layer.input_zero_point)
    by_position = sums.reshape(len(x), layer.counts.size, -1).swapaxes(1, 2)
    scaled = rescale(by_position, layer.requant[layer.counts.ravel() - 1]).swapaxes(1, 2)
    return _clamped(scaled.reshape(sums.shape) + layer.output_zero_point, layer.clamp)


@evaluate.register
def _arg_max(layer: ArgMax, x: Codes) -> NDArray[Any]:
    return np.asarray(x.argmax(layer.axis, keepdims=True), layer.output_dtype)


@evaluate.register
def _lookup(layer: Lookup | PairLookup, *operands: Codes) -> Codes:
    return np.asarray(layer.table[tuple(map(_entry, operands))])


@evaluate.register
def _constant(layer: Constant) -> Codes:
    return layer.codes


@evaluate.register
def _reshape(layer: Reshape, x: NDArray[Any]) -> NDArray[Any]:
    return x.reshape(layer.output_shape)


@evaluate.register
def _transpose(layer: Transpose, x: NDArray[Any]) -> NDArray[Any]:
    return x.transpose(layer.axes)


@evaluate.register
def _pad(layer: Pad, x: Codes) -> Codes:
    return np.pad(x, layer.sizes, constant_values=layer.fill)


@evaluate.register
def _concat(layer: Concat, *operands: Codes) -> Codes:
    pairs = zip(operands, layer.tables, strict=True)
    return np.concatenate([x if t is None else t[_entry(x)] for x, t in pairs], layer.axis)


@evaluate.register
def _quantize(layer: Quantize, x: NDArray[np.float32]) -> Codes:
    with np.errstate(over="ignore"):
        steps = np.clip(x / layer.scale, -256, 256)
    rounded = np.rint(steps) if layer.ties == "even" else round_away(steps)
    return _clamped(rounded + layer.zero_point, validate.INT8)


@evaluate.register
def _dequantize(layer: Dequantize, x: Codes) -> NDArray[np.float32]:
    return (x.astype(np.float32) - layer.zero_point) * layer.scale


@evaluate.register
def _host_softmax(layer: HostSoftmax, x: NDArray[np.float32]) -> NDArray[np.float32]:
    powers = np.exp(x.astype(np.float64) - x.max(layer.axes, keepdims=True))
    return np.asarray(powers / powers.sum(layer.axes, keepdims=True), np.float32)


def _entry(x: Codes) -> NDArray[np.int16]:
    return x.astype(np.int16) + 128


def _clamped(values: NDArray[Any], clamp: tuple[int, int]) -> Codes:
    return np.asarray(np.clip(values, *clamp), np.int8)


def _window_sums(layer: Pool, x: NDArray[Any]) -> Sums:
    sums = np.zeros(layer.output_shape, np.int64)
    for _, pixels, reached in taps(layer.window, x):
        sums[reached] += pixels
    return sums


def accumulators(layer: WeightedLayer | ScaledBinary | Mean, *operands: Codes) -> Sums:
    """The sums that are requantised. They wrap at 32 bits, as every backend's do."""
    return exact_sums(layer, *operands).astype(np.int32).astype(np.int64)


@singledispatch
def exact_sums(layer: Layer, *operands: Any) -> Sums:
    raise TypeError(f"{type(layer).__name__} has no accumulator")


@exact_sums.register
def _add(layer: Add, a: Codes, b: Codes) -> Sums:
    return np.asarray(layer.terms[0][_entry(a)].astype(np.int64) + layer.terms[1][_entry(b)])


@exact_sums.register
def _mul(layer: Mul, a: Codes, b: Codes) -> Sums:
    return (a.astype(np.int64) - layer.zero_points[0]) * (b.astype(np.int64) - layer.zero_points[1])


@exact_sums.register
def _mean(layer: Mean, x: Codes) -> Sums:
    return np.asarray((x.astype(np.int64) - layer.input_zero_point).sum(layer.axes, keepdims=True))


@exact_sums.register
def _weighted(layer: WeightedLayer, x: Codes) -> Sums:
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
