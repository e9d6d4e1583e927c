"""Convolutions and FULLY_CONNECTED."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.decompose.weighted import transposed_convolution
from bittrue.golden.importers.tflite import delegation, gemmlowp, wide_sums
from bittrue.golden.importers.tflite.flatbuffer import QUANT_SPEC, enum_name, vector_length
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.tensors import QUANTIZED, Tensor
from bittrue.golden.ops.base import IMAGE_AXES, checked_shape
from bittrue.golden.ops.expression import Expression
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.golden.ops.window import Window
from bittrue.golden.quant import scales
from bittrue.golden.quant.rounding import Requant

BIAS_TOLERANCE = 0.02  # of its scale, as a share of the output's
MULTIPLIER = "a depth_multiplier that disagrees with the weights"


def conv_2d(operator: Operator) -> Reading:
    weights = _weights(operator, ("outputs", "rows", "columns", "inputs"))
    options = operator.required_options(tflite.Conv2DOptions)
    if not operator.is_micro and not operator.has_input(2):
        operator.beyond_runtime("CONV_2D without a bias", "the bias is 0")
    return _convolution(operator, options, weights, weights.constant(), channel_axis=0)


def depthwise_conv_2d(operator: Operator) -> Reading:
    weights = _weights(operator, ("1", "rows", "columns", "outputs"))
    if weights.shape[0] != 1:
        raise InputError(f"weights of shape {weights.shape}, whose first size is not 1")
    options = operator.required_options(tflite.DepthwiseConv2DOptions)
    agrees = options.DepthMultiplier() * operator.operands[0].shape[-1] == weights.shape[-1]
    if not agrees:
        operator.beyond_micro(MULTIPLIER)
    if operator.match == "xnnpack" and not operator.has_input(2):
        operator.beyond_runtime("DEPTHWISE_CONV_2D without a bias", "the bias is 0")
    filters = weights.constant().transpose(3, 1, 2, 0)
    layer = _convolution(operator, options, weights, filters, channel_axis=3)
    if not agrees and delegation.is_delegated(operator):
        operator.beyond_runtime(MULTIPLIER, "the weights decide")
    return layer


def fully_connected(operator: Operator) -> Reading:
    weights = _weights(operator, ("outputs", "inputs"))
    options = operator.options(tflite.FullyConnectedOptions)
    if options and options.WeightsFormat() != tflite.FullyConnectedOptionsWeightsFormat.DEFAULT:
        raise InputError("shuffled weights")
    if options and vector_length(options, QUANT_SPEC):
        raise InputError("a quant_spec")
    weight_scales, zero_points = weights.per_channel(axis=0)
    if len(weight_scales) > 1 and zero_points.any():
        raise InputError("per-channel weight zero points, which the runtimes ignore")
    if len(weight_scales) > 1 and weights.type == "int4":
        operator.beyond_micro("FULLY_CONNECTED with per-channel int4 weights")
    inputs = weights.shape[1]
    rows, rest = divmod(math.prod(operator.operands[0].shape), inputs)
    if rest:
        raise InputError(f"an input of shape {operator.operands[0].shape} for rows of {inputs}")
    if options and options.KeepNumDims():
        operator.computed_shape = (*operator.operands[0].shape[:-1], weights.shape[0])
    operator.axes = () if len(operator.operands[0].shape) > 1 else None
    rule = "float64" if operator.match == "litert" else "q0.31"
    build = partial(Linear, (rows, inputs), weights.constant())
    return _Scaling(operator, options, weights, 0, rule).applied(build)


def transpose_conv(operator: Operator) -> Reading:
    weights = _weights(operator, ("outputs", "rows", "columns", "inputs"), position=2)
    options, x = operator.required_options(tflite.TransposeConvOptions), operator.operands[0]
    scaling = _Scaling(operator, options, weights, 0, "q0.31", bias_position=3)
    shape = operator.input(0, "output shape").of_type("int32").listed()
    batch, *size, channels = checked_shape("the output's shape", shape, IMAGE_AXES)
    if (batch, channels) != (
        checked_shape("input_shape", x.shape, IMAGE_AXES)[0],
        weights.shape[0],
    ):
        raise InputError(f"an output of shape {shape}, for {x.shape} by {weights.shape}")
    stride, padding = (
        (options.StrideH(), options.StrideW()),
        enum_name(tflite.Padding, options.Padding()),
    )
    reverse = Window.over(size, weights.shape[1:3], stride, 1, padding)

    def convolve(filters: NDArray[Any], channels: NDArray[np.intp], sides: list[int]) -> Expression:
        return scaling.applied(partial(Conv2d, x.shape, filters, padding=sides), channels)

    return transposed_convolution(
        operator.steps,
        x.shape,
        weights.constant(),
        convolve,
        stride=stride,
        cropped=reverse.pad_before,
        size=size,
        weight_zeros=scaling.zero_points,
    )


def _weights(operator: Operator, axes: tuple[str, ...], position: int = 0) -> Tensor:
    x, _ = operator.codes(QUANTIZED, position)
    weights = operator.parameter(1, "weights", *(["uint8"] if x.offset else ["int8", "int4"]))
    checked_shape("the weights' shape", weights.shape, axes)
    if (
        len(axes) == 4
        and not weights.offset
        and weights.per_channel(3 if axes[0] == "1" else 0)[1].any()
    ):
        raise InputError("weight zero points, which the runtimes ignore")
    return weights


def _convolution(
    operator: Operator, options: Any, weights: Tensor, filters: NDArray[Any], channel_axis: int
) -> Reading:
    shape = operator.operands[0].shape
    build = partial(
        Conv2d,
        shape,
        filters,
        stride=(options.StrideH(), options.StrideW()),
        dilation=(options.DilationHFactor(), options.DilationWFactor()),
        padding=enum_name(tflite.Padding, options.Padding()),
        groups=max(shape[-1] // filters.shape[-1], 1),
    )
    return _Scaling(operator, options, weights, channel_axis, "q0.31").applied(build)


class _Scaling:
    """The bias, scale and clamp that a layer with weights applies to each channel's accumulator."""

    def __init__(
        self,
        operator: Operator,
        options: Any,
        weights: Tensor,
        channel_axis: int,
        rule: str,
        bias_position: int = 2,
    ) -> None:
        self.operator, self.options, self.weights = operator, options, weights
        x, y, count = operator.operands[0], operator.output(), weights.shape[channel_axis]
        weight_scales, zero_points = weights.per_channel(None if weights.offset else channel_axis)
        self.bias: NDArray[Any] | None = None
        if operator.has_input(bias_position):
            stored = operator.parameter(
                bias_position, "bias", "int32", *["int64"] * (x.type == "int16")
            )
            self._check_bias_scale(stored, weight_scales)
            self.bias = stored.constant().ravel()
            if self.bias.size != count:
                raise InputError(f"{self.bias.size} biases for {count} output channels")
        delegated = delegation.is_delegated(operator)
        self.rule, self.clamp = "float32" if delegated else rule, operator.clamp(options, delegated)
        scale = scales.product_scale(x.grid.scale, weight_scales, y.grid.scale, self.rule)
        self.scales, self.zero_points = (
            np.broadcast_to(each, count) for each in (scale, zero_points)
        )

    def _check_bias_scale(self, bias: Tensor, weight_scales: NDArray[np.float64]) -> None:
        operator, weights = self.operator, self.weights
        # The other kernels never read a bias's scales, to which old converters gave a stray axis.
        is_read = len(weight_scales) == 1 and (weights.offset or len(weights.shape) == 2)
        gap = abs(bias.first_scale - operator.operands[0].grid.scale * weight_scales[0])
        is_off = gap > BIAS_TOLERANCE * operator.result.grid.scale
        if is_read and is_off and not delegation.is_delegated(operator):
            operator.beyond_runtime("a bias on another scale than its sums", "it is added as it is")

    def applied(
        self,
        build: Callable[..., Conv2d | Linear],
        channels: NDArray[np.intp] | slice = slice(None),
    ) -> Expression:
        """Build the layer. `build` takes a Requant and a layer's keywords, for these `channels`."""
        operator, (x, *_), y = self.operator, self.operator.operands, self.operator.result
        build = partial(
            build,
            weight_zero_point=self.zero_points[channels],
            weight_bits=4 if self.weights.type == "int4" else 8,
            name=f"layer{operator.index}",
        )
        bias, scale = None if self.bias is None else self.bias[channels], self.scales[channels]
        if x.type == "int16":
            steps = wide_sums.scaled_sums(operator, self.options, build(Requant(0, 0)), bias, scale)
            return operator.steps.compute(
                operator.quantized(steps, self.clamp), "requantize", np.int16
            )
        if (
            gemmlowp.is_huge(scale)
            and self.rule == "q0.31"
            and not delegation.is_optimized(operator)
        ):
            raw = RawSums(build(Requant(0, 0), bias=bias, input_zero_point=x.grid.zero_point))
            steps = gemmlowp.scaled_in_32_bits(operator.steps.add(raw, x.values), scale)
            return operator.steps.compute(
                operator.quantized(steps, self.clamp), "requantize", np.int8
            )
        requant = operator.requant(scale, self.rule)
        if delegation.is_delegated(operator):
            _check_xnnpack_runs(operator, requant)
        elif _may_round_ties_upward(operator, requant) and self.clamp[0] < y.grid.zero_point:
            operator.add_caveat(f"{delegation.NOT_DELEGATED}; this follows tflite-micro's rule", 1)
        layer = build(
            requant,
            bias=bias,
            input_zero_point=x.grid.zero_point,
            output_zero_point=y.grid.zero_point,
            clamp=self.clamp,
        )
        return operator.steps.add(layer, x.values)


def _check_xnnpack_runs(operator: Operator, requant: Requant) -> None:
    weights, *bias = operator.constants
    if requant.scale.max() >= delegation.MAX_SCALE:
        operator.beyond_runtime(f"a scale of {delegation.MAX_SCALE} or more", "it is applied alike")
    is_conv = len(weights.shape) == 4
    if is_conv and bias and (bias[0].scale_count > 1) != (weights.scale_count > 1):
        operator.beyond_runtime(
            "a bias and weights of which only one is per-channel", "the bias is added as it is"
        )


def _may_round_ties_upward(operator: Operator, requant: Requant) -> bool:
    """Tell whether a LiteRT vector kernel runs it, whose second rounding sends ties upward."""
    x, weights = operator.operands[0], operator.constants[0]
    if not delegation.is_optimized(operator) or requant.shift.max() <= 0:
        return False
    if operator.name == "DEPTHWISE_CONV_2D":
        return not x.offset and weights.shape[-1] >= 8
    return operator.name == "FULLY_CONNECTED" or weights.shape[-1] == x.shape[-1]
