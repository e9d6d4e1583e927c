"""What each supported TFLite operator means as a layer."""

import math
from collections.abc import Callable
from typing import Any

import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden import scales
from bittrue.golden.graph import Node
from bittrue.golden.layers import Conv2d, Layer, Linear, checked_shape
from bittrue.golden.tflite_views import Operator, enum_name


def conv_2d(operator: Operator) -> Node:
    return _convolution(operator, tflite.Conv2DOptions, _filters(operator), channel_axis=0)


def depthwise_conv_2d(operator: Operator) -> Node:
    filters = _filters(operator).transpose(3, 1, 2, 0)  # stored as (1, rows, columns, outputs)
    return _convolution(operator, tflite.DepthwiseConv2DOptions, filters, channel_axis=3)


def fully_connected(operator: Operator) -> Node:
    options = operator.options(tflite.FullyConnectedOptions)
    if options and options.WeightsFormat() != tflite.FullyConnectedOptionsWeightsFormat.DEFAULT:
        raise InputError("shuffled weights")
    elements = math.prod(operator.input(0, "input").shape)
    weights = operator.input(1, "weights")
    _, inputs = checked_shape("the weights' shape", weights.shape, ("outputs", "inputs"))
    weight_scales, zero_points = weights.per_channel(axis=0)
    if len(weight_scales) > 1 and any(zero_points):
        raise InputError("per-channel weight zero points, which the runtimes ignore")
    layer = Linear(
        (elements // inputs, inputs),
        weights.constant(),
        weight_zero_point=zero_points[0],
        **_quantization(operator, options, weight_scales),
    )
    return _node(operator, layer)


READERS: dict[str, Callable[[Operator], Node]] = {
    "CONV_2D": conv_2d,
    "DEPTHWISE_CONV_2D": depthwise_conv_2d,
    "FULLY_CONNECTED": fully_connected,
}


def _filters(operator: Operator) -> NDArray[Any]:
    weights = operator.input(1, "weights")
    checked_shape("the weights' shape", weights.shape, ("outputs", "rows", "columns", "inputs"))
    return weights.constant()


def _convolution(operator: Operator, kind: type, filters: NDArray[Any], channel_axis: int) -> Node:
    if (options := operator.options(kind)) is None:
        raise InputError(f"it has no {kind.__name__}")
    shape = operator.input(0, "input").shape
    weight_scales, zero_points = operator.input(1, "weights").per_channel(channel_axis)
    if any(zero_points):
        raise InputError("weight zero points, which the runtimes ignore")
    layer = Conv2d(
        shape,
        filters,
        stride=(options.StrideH(), options.StrideW()),
        dilation=(options.DilationHFactor(), options.DilationWFactor()),
        padding=enum_name(tflite.Padding, options.Padding()),
        groups=max(shape[-1] // filters.shape[-1], 1),
        **_quantization(operator, options, weight_scales),
    )
    return _node(operator, layer)


def _quantization(
    operator: Operator, options: Any, weight_scales: tuple[float, ...]
) -> dict[str, Any]:
    input_scale, input_zero_point = operator.input(0, "input").per_tensor()
    output_scale, output_zero_point = operator.output().per_tensor()
    code = options.FusedActivationFunction() if options else tflite.ActivationFunctionType.NONE
    activation = enum_name(tflite.ActivationFunctionType, code)
    if activation.lower() not in scales.ACTIVATIONS:
        raise InputError(f"the fused activation {activation}")
    bias = operator.input(2, "bias", "INT32") if operator.has_input(2) else None
    return {
        "requant": scales.requant_from_scales(input_scale, weight_scales, output_scale),
        "bias": bias.constant().ravel() if bias else None,
        "input_zero_point": input_zero_point,
        "output_zero_point": output_zero_point,
        "clamp": scales.activation_clamp(activation.lower(), output_scale, output_zero_point),
        "name": f"layer{operator.index}",
    }


def _node(operator: Operator, layer: Layer) -> Node:
    return Node(operator.index, layer, (operator.input(0, "input").index,), operator.output().index)
