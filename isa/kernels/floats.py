"""The float32 layers: one thread for each output, in the golden model's order of operations."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from bittrue.golden.graph import Node
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.floats import (
    FloatAdd,
    FloatConv2d,
    FloatElementwise,
    FloatLinear,
    FloatMul,
    FloatRelu,
)
from bittrue.isa.builder import Float, Word
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder, plain
from bittrue.isa.kernels.window import each_tap, first_input, in_runs, ravel, unravel

_INSTRUCTIONS: dict[type[Layer], Callable[..., Float]] = {
    FloatAdd: operator.add,
    FloatMul: operator.mul,
    FloatRelu: lambda x: x.max(x.builder.float_constant(0)),
}


@plain.register
def _weighted(layer: FloatConv2d | FloatLinear) -> KernelPlan:
    conv = layer.as_conv()
    outputs, _, _, depth = conv.weights.shape
    k = LayerBuilder(layer.kind.replace(" ", "_"), threads=math.prod(conv.output_shape))
    x = k.array("x", Element.FLOAT32)
    y = k.array("y", Element.FLOAT32, writable=True)
    w = k.table("w", np.moveaxis(conv.weights, 0, -1))
    with k.each_thread() as index:
        image, row, column, channel = unravel(index, conv.output_shape)
        group_start = first_input(conv, channel)
        bias = k.float_constant(0)
        if conv.has_bias:
            (bias,) = k.load_floats(k.table("bias", conv.bias), channel)
        total = k.float_variable("sum", bias)

        with each_tap(k, conv.window, image, row, column) as (tap, pixel):
            x_start, w_start = pixel * conv.input_shape[-1] + group_start, tap * depth

            def accumulate(first: Word, length: int) -> None:
                inputs = k.load_floats(x, x_start + first, length)
                weights = k.load_floats(w, channel + (w_start + first) * outputs, length, outputs)
                for value, weight in zip(inputs, weights, strict=True):
                    total.accumulate(value, weight)

            in_runs(k, depth, accumulate)

        k.store(y, index, total)
    return k.plan()


@plain.register
def _elementwise(layer: FloatElementwise) -> KernelPlan:
    operands = tuple(range(len(layer.input_shapes)))
    return fused([Node(0, layer, operands, len(operands))], operands)


def fused(nodes: Sequence[Node], inputs: Sequence[int]) -> KernelPlan:
    """Build one kernel for elementwise nodes of one shape. Only the last result is stored."""
    shape = nodes[-1].layer.output_shape
    k = LayerBuilder("float32_elementwise", threads=math.prod(shape))
    arrays = dict(zip(inputs, k.operands(len(inputs), Element.FLOAT32), strict=True))
    y = k.array("y", Element.FLOAT32, writable=True)
    with k.each_thread() as index:
        coordinates = unravel(index, shape)
        values: dict[tuple[int, tuple[int, ...]], Float] = {}

        def value(tensor: int, read_as: tuple[int, ...]) -> Float:
            if (tensor, read_as) not in values:  # loaded late, so that few are live
                at = index if read_as == shape else ravel(coordinates, read_as)
                (values[tensor, read_as],) = k.load_floats(arrays[tensor], at)
            return values[tensor, read_as]

        for node in nodes:
            operands = map(value, node.inputs, node.layer.input_shapes)
            values[node.output, shape] = _INSTRUCTIONS[type(node.layer)](*operands)
        k.store(y, index, values[nodes[-1].output, shape])
    return k.plan()
