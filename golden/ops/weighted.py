"""Layers with weights: convolutions and fully connected layers."""

import math
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import (
    IMAGE_AXES,
    INT8_ENDS,
    MAX_ELEMENTS,
    Layer,
    Sums,
    checked_clamp,
    checked_macs,
    checked_shape,
)
from bittrue.golden.ops.window import Padding, Pair, Window
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant

WEIGHT_BITS = (8, 4, 2)


class Products(Layer):
    """The shapes of a layer in which each output sums inputs times one row of `weights`."""

    weight_axes: tuple[str, ...]
    weights: NDArray[Any]

    @property
    def macs(self) -> int:
        return math.prod(self.output_shape) * math.prod(self.weights.shape[1:])

    def _set_weights(self, weights: NDArray[Any]) -> None:
        checked_shape("the weights' shape", weights.shape, self.weight_axes)
        self.weights = weights

    def _set_output_shape(self, *shape: int) -> None:
        self.output_shape = checked_shape("the output's shape", shape)
        checked_macs(self.macs)


class Convolution(Products):
    weight_axes = ("outputs", "rows", "columns", "inputs per group")

    def _set_shapes(
        self, shape: Sequence[int], stride: Pair, dilation: Pair, padding: Padding, groups: int
    ) -> None:
        self.input_shape = checked_shape("input_shape", shape, IMAGE_AXES)
        batch, height, width, channels = self.input_shape
        outputs, rows, columns, group_inputs = self.weights.shape
        self.groups = groups = validate.integer("groups", groups, (1, MAX_ELEMENTS))
        if channels % groups or outputs % groups:
            raise InputError(
                f"{groups} groups do not divide {channels} input and {outputs} output channels"
            )
        if group_inputs * groups != channels:
            raise InputError(
                f"the weights take {group_inputs} channels per group, "
                f"but the input has {channels // groups}"
            )
        self.window = Window.over((height, width), (rows, columns), stride, dilation, padding)
        self._set_output_shape(batch, *self.window.output, outputs)


class Dense(Products):
    weight_axes = ("outputs", "inputs")

    def _set_shapes(self, shape: Sequence[int]) -> None:
        self.input_shape = shape = checked_shape("input_shape", shape)
        outputs, inputs = self.weights.shape
        if len(shape) < 2 or shape[-1] != inputs:
            raise InputError(f"the weights need an input_shape of (batch, {inputs}), not {shape}")
        self._set_output_shape(*shape[:-1], outputs)

    def _as_pointwise(self) -> tuple[tuple[int, ...], NDArray[Any]]:
        """Return the input's shape and the weights of a 1x1 convolution on the same bytes."""
        *rows, inputs = self.input_shape
        return (1, 1, math.prod(rows), inputs), self.weights[:, None, None]


class WeightedOptions(TypedDict, total=False):
    """The keywords of every WeightedLayer, whose constructor has the defaults."""

    bias: ArrayLike | None
    input_zero_point: int
    weight_zero_point: ArrayLike
    output_zero_point: int
    clamp: Sequence[int]
    weight_bits: int
    name: str | None


class WeightedLayer(Products):
    """y = clamp(requant(bias + sum((x - x_zero) * (w - w_zero))) + y_zero).

    `bias`, `weight_zero_point` and `requant` are stored with one value per output channel.
    """

    weights: NDArray[np.int8]

    def __init__(
        self,
        weights: ArrayLike,
        requant: Requant,
        *,
        bias: ArrayLike | None = None,
        input_zero_point: int = 0,
        weight_zero_point: ArrayLike = 0,
        output_zero_point: int = 0,
        clamp: Sequence[int] = validate.INT8,
        weight_bits: int = 8,
        name: str | None = None,
    ) -> None:
        if not isinstance(requant, Requant):
            raise InputError(f"requant must be a Requant, not {type(requant).__name__}")
        self.given_name = name
        self.weight_bits = checked_weight_bits(weight_bits)
        values = validate.integers(
            f"{self.weight_bits}-bit weights", weights, validate.signed_range(self.weight_bits)
        )
        self._set_weights(validate.frozen(values, np.int8))
        channels = len(self.weights)
        self.has_bias = bias is not None
        self.bias = validate.repeated("bias", 0 if bias is None else bias, channels, validate.INT32)
        self.requant: Requant = requant.per_channel(channels)
        self.input_zero_point = validate.code("input_zero_point", input_zero_point)
        self.weight_zero_point = validate.repeated(
            "weight_zero_point", weight_zero_point, channels, validate.INT8
        )
        self.output_zero_point = validate.code("output_zero_point", output_zero_point)
        self.clamp = checked_clamp(clamp)

    def sum_range(self) -> Sums:
        rows = self.weights.reshape(len(self.weights), -1)
        weights = rows - self.weight_zero_point.astype(np.int16)[:, None]
        positive = weights.sum(axis=1, dtype=np.int64, where=weights > 0)
        negative = weights.sum(axis=1, dtype=np.int64) - positive
        ends = INT8_ENDS - self.input_zero_point
        return np.asarray(self.bias + np.outer(ends, positive) + np.outer(ends[::-1], negative))

    def arguments(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in WeightedOptions.__annotations__}
        options |= {"bias": self.bias if self.has_bias else None, "name": self.given_name}
        return super().arguments() | {key: x for key, x in options.items() if x is not None}


class Conv2d(WeightedLayer, Convolution):
    """A 2-D convolution of NHWC activations with OHWI weights. `options` are as for Linear."""

    kind = "conv2d"

    def __init__(
        self,
        input_shape: Sequence[int],
        weights: ArrayLike,
        requant: Requant,
        *,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: Padding = "valid",
        groups: int = 1,
        **options: Unpack[WeightedOptions],
    ) -> None:
        super().__init__(weights, requant, **options)
        self._set_shapes(input_shape, stride, dilation, padding, groups)

    def as_conv(self) -> "Conv2d":
        return self


class Linear(WeightedLayer, Dense):
    """A fully connected layer over the last axis, with weights as [outputs][inputs].

    `options`: bias, input_zero_point, weight_zero_point, output_zero_point (each 0 by default),
    clamp (-128, 127), weight_bits (8) and name.
    """

    kind = "linear"

    def __init__(
        self,
        input_shape: Sequence[int],
        weights: ArrayLike,
        requant: Requant,
        **options: Unpack[WeightedOptions],
    ) -> None:
        super().__init__(weights, requant, **options)
        self._set_shapes(input_shape)

    def as_conv(self) -> Conv2d:
        """Return the 1x1 convolution that reads and writes the same bytes."""
        shape, weights = self._as_pointwise()
        return Conv2d.from_arguments(
            **self.arguments() | {"input_shape": shape, "weights": weights}
        )


class RawSums(Layer):
    """A weighted layer's int32 accumulators, with the bias. Its scale and clamp are ignored."""

    output_dtype = np.dtype(np.int32)

    def __init__(self, layer: Conv2d | Linear) -> None:
        if not isinstance(layer, Conv2d | Linear):
            raise InputError("raw sums are those of a convolution or a linear layer")
        self.layer, self.kind, self.given_name = layer, layer.kind, layer.given_name
        self.input_shape, self.output_shape = layer.input_shape, layer.output_shape

    @property
    def macs(self) -> int:
        return self.layer.macs

    def sum_range(self) -> Sums:
        return self.layer.sum_range()


def summed_by(layer: Layer) -> Layer:
    """Return the layer that holds the weights of raw sums, and any other layer as it is."""
    return layer.layer if isinstance(layer, RawSums) else layer


def checked_weight_bits(bits: int) -> int:
    if np.ndim(bits) or bits not in WEIGHT_BITS:
        raise InputError(f"weight_bits must be 8, 4 or 2, not {bits!r}")
    return int(bits)
