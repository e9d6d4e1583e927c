"""Convolutions and FULLY_CONNECTED."""

import math
from typing import Any

import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.tflite import delegation
from bittrue.golden.importers.tflite.views import (
    QUANT_SPEC,
    Operator,
    Tensor,
    enum_name,
    vector_length,
)
from bittrue.golden.ops.base import Layer, checked_shape
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant import scales
from bittrue.golden.quant.rounding import Requant

BIAS_TOLERANCE = 0.02  # of its scale, as a share of the output's
MULTIPLIER = "a depth_multiplier that disagrees with the weights"


def conv_2d(operator: Operator) -> Layer:
    weights = _weights(operator, ("outputs", "rows", "columns", "inputs"))
    options = operator.required_options(tflite.Conv2DOptions)
    if not operator.is_micro and not operator.has_input(2):
        operator.beyond_runtime("CONV_2D without a bias", "the bias is 0")
    return _convolution(operator, options, weights, weights.constant(), channel_axis=0)


def depthwise_conv_2d(operator: Operator) -> Layer:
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


def fully_connected(operator: Operator) -> Layer:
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
    rule = "float64" if operator.match == "litert" else "q0.31"
    return Linear(
        (rows, inputs), weights.constant(), **_quantization(operator, options, weights, 0, rule)
    )


def _weights(operator: Operator, axes: tuple[str, ...]) -> Tensor:
    x, _ = operator.codes()
    weights = operator.parameter(1, "weights", *(["uint8"] if x.offset else ["int8", "int4"]))
    checked_shape("the weights' shape", weights.shape, axes)
    return weights


def _convolution(
    operator: Operator, options: Any, weights: Tensor, filters: NDArray[Any], channel_axis: int
) -> Layer:
    shape = operator.operands[0].shape
    if not weights.offset and weights.per_channel(channel_axis)[1].any():
        raise InputError("weight zero points, which the runtimes ignore")
    return Conv2d(
        shape,
        filters,
        stride=(options.StrideH(), options.StrideW()),
        dilation=(options.DilationHFactor(), options.DilationWFactor()),
        padding=enum_name(tflite.Padding, options.Padding()),
        groups=max(shape[-1] // filters.shape[-1], 1),
        **_quantization(operator, options, weights, channel_axis, "q0.31"),
    )


def _quantization(
    operator: Operator, options: Any, weights: Tensor, channel_axis: int, rule: str
) -> dict[str, Any]:
    x, y = operator.operands[0].grid, operator.output().grid
    weight_scales, zero_points = weights.per_channel(None if weights.offset else channel_axis)
    bias = None
    if operator.has_input(2):
        stored = operator.parameter(2, "bias", "int32")
        # The other kernels never read a bias's scales, to which old converters gave a stray axis.
        is_read = len(weight_scales) == 1 and (weights.offset or len(weights.shape) == 2)
        product = x.scale * weight_scales[0]
        is_read = is_read and not delegation.is_delegated(operator)
        if is_read and abs(stored.first_scale - product) > BIAS_TOLERANCE * y.scale:
            operator.beyond_runtime("a bias on another scale than its sums", "it is added as it is")
        bias = stored.constant().ravel()
        if bias.size != (channels := weights.shape[channel_axis]):
            raise InputError(f"{bias.size} biases for {channels} output channels")
    delegated = delegation.is_delegated(operator)
    requant = scales.requant_from_scales(
        x.scale, weight_scales, y.scale, "float32" if delegated else rule
    )
    clamp = operator.clamp(options, delegated)
    if delegated:
        _check_xnnpack_runs(operator, requant)
    elif _may_round_ties_upward(operator, requant) and clamp[0] < y.zero_point:
        operator.add_caveat(
            f"{delegation.NOT_DELEGATED}; this follows tflite-micro's rule", bound=1
        )
    return {
        "requant": requant,
        "bias": bias,
        "input_zero_point": x.zero_point,
        "weight_zero_point": zero_points,
        "output_zero_point": y.zero_point,
        "clamp": clamp,
        "weight_bits": 4 if weights.type == "int4" else 8,
        "name": f"layer{operator.index}",
    }


def _check_xnnpack_runs(operator: Operator, requant: Requant) -> None:
    weights, *bias = operator.constants
    if requant.scale.max() >= delegation.MAX_SCALE:
        operator.beyond_runtime(f"a scale of {delegation.MAX_SCALE} or more", "it is applied alike")
    is_conv = len(weights.shape) == 4
    if is_conv and (bias[0].scale_count > 1) != (weights.scale_count > 1):
        operator.beyond_runtime(
            "a bias and weights of which only one is per-channel", "the bias is added as it is"
        )


def _may_round_ties_upward(operator: Operator, requant: Requant) -> bool:
    """Whether a vector kernel of LiteRT's runs it. Their second rounding sends ties upward."""
    x, weights = operator.operands[0], operator.constants[0]
    if not delegation.is_optimized(operator) or requant.shift.max() <= 0:
        return False
    if operator.name == "DEPTHWISE_CONV_2D":
        return not x.offset and weights.shape[-1] >= 8
    return operator.name == "FULLY_CONNECTED" or weights.shape[-1] == x.shape[-1]
