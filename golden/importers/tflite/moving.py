"""Operators that reshape, pad and join tensors."""

import math
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.tflite.delegation import is_delegated
from bittrue.golden.importers.tflite.flatbuffer import enum_name
from bittrue.golden.importers.tflite.operators import Operator
from bittrue.golden.importers.tflite.tensors import (
    CODES,
    INDICES,
    INTEGERS,
    QUANTIZED,
    Grid,
    Tensor,
)
from bittrue.golden.ops import elementwise
from bittrue.golden.ops.base import Layer, checked_axis
from bittrue.golden.ops.movement import Concat, Pad, Reshape, Transpose
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import round_away

MAX_MICRO_OPERANDS = 10  # of CONCATENATION
MAX_KERNEL_RANK = 5  # of PAD, and of tflite-micro's TRANSPOSE


def reshape(operator: Operator) -> Layer:
    """Read RESHAPE, SQUEEZE or EXPAND_DIMS."""
    x, y = operator.operand(0, (*INTEGERS, "float32")), operator.output()
    if operator.has_input(1):
        shape = operator.parameter(1, "shape", *INDICES)
        if not shape.is_constant and shape.stored.shape != (0,):  # a scalar's shape has no bytes
            raise InputError("a shape that is computed at run time")
        if operator.name == "EXPAND_DIMS" and shape.type == "int64":
            operator.beyond_micro("EXPAND_DIMS with an int64 axis")
    operator.subgraph.same_indices[y.index] = x.index
    argument, rank = _reshape_argument(operator), len(x.shape)
    if operator.name == "RESHAPE":
        follows_batch = y.has_dynamic_batch and any(each.is_folded for each in operator.constants)
        operator.axes = () if follows_batch or argument[:1] == (-1,) else None
    elif argument:
        operator.axes = {axis % (rank + (operator.name == "EXPAND_DIMS")) for axis in argument}
    if operator.is_micro and (not y.has_open_shape or math.prod(x.shape) == math.prod(y.shape)):
        return Reshape(x.shape, y.shape, dtype=x.dtype)  # it keeps the declared shape
    operator.computed_shape = _reshaped(operator, x.stored.shape)
    return Reshape(x.shape, operator.computed_shape or (1,), dtype=x.dtype)


def _reshape_argument(operator: Operator) -> tuple[int, ...]:
    """Return the sizes that a RESHAPE asks for, or the axes of a SQUEEZE or EXPAND_DIMS."""
    if operator.name == "SQUEEZE":
        return operator.listed_option(tflite.SqueezeOptions, "SqueezeDims")
    if given := [x for x in operator.constants if x.is_constant]:
        return given[0].listed()
    return operator.listed_option(tflite.ReshapeOptions, "NewShape")


def _reshaped(operator: Operator, shape: tuple[int, ...]) -> tuple[int, ...]:
    argument = _reshape_argument(operator)
    elements = np.broadcast_to(0, shape)
    try:
        if operator.name == "SQUEEZE":
            return elements.squeeze(tuple(set(argument)) or None).shape
        if operator.name == "EXPAND_DIMS":
            return np.expand_dims(elements, argument).shape
        return elements.reshape(() if argument == (0,) else argument).shape  # (0,): a scalar
    except ValueError:
        raise InputError(f"{list(argument)} does not suit an input of shape {shape}") from None


def transpose(operator: Operator) -> Layer:
    x, _ = operator.operand(0, (*INTEGERS, "float32")), operator.output()
    axes = operator.parameter(1, "permutation", "int32").listed()
    if len(axes) > MAX_KERNEL_RANK or min(axes) < 0:
        operator.beyond_micro(f"TRANSPOSE by {list(axes)}")
    layer = Transpose(x.shape, axes, x.dtype)
    operator.axes = [n for n, axis in enumerate(layer.axes) if n != axis]
    return layer


def pad(operator: Operator) -> Layer:
    """Read PAD or PADV2."""
    x, y = operator.codes(QUANTIZED)
    padding = operator.parameter(1, "padding", *INDICES)
    if padding.type == "int64":
        operator.beyond_micro(f"{operator.name} with int64 sizes")
    if len(x.shape) > MAX_KERNEL_RANK and not is_delegated(operator):
        operator.beyond_runtime(f"{operator.name} on {len(x.shape)} axes", "each is padded alike")
    sizes = padding.constant()
    operator.axes = [0] if sizes[0].any() else []
    if not operator.has_input(2):
        return Pad(x.shape, sizes, y.grid.zero_point, x.dtype)
    fill = operator.parameter(2, "fill value", x.type)
    if fill.constant().size != 1 or fill.grid != y.grid:
        raise InputError("a fill that is not one value with the output's scale and zero point")
    return Pad(x.shape, sizes, fill.constant().item(), x.dtype)


def concatenation(operator: Operator) -> Layer:
    first, y = _joined(operator)
    if len(operator.inputs) > MAX_MICRO_OPERANDS:
        operator.beyond_micro(f"CONCATENATION of over {MAX_MICRO_OPERANDS} inputs")
    options = operator.options(tflite.ConcatenationOptions)
    if options and (code := options.FusedActivationFunction()):
        raise InputError(f"the fused activation {enum_name(tflite.ActivationFunctionType, code)}")
    tables = None
    if y.type in CODES:
        grids = [x.grid for x in operator.operands]
        if not y.offset and set(grids) != {y.grid}:
            raise InputError(
                "int8 inputs on another scale than the output, which the runtimes refuse"
            )
        tables = [None if grid == y.grid else _rescaled_uint8(grid, y.grid) for grid in grids]
    shapes = [x.shape for x in operator.operands]
    layer = Concat(shapes, options.Axis() if options else 0, tables, first.dtype)
    operator.axes = [layer.axis]
    return layer


def pack(operator: Operator) -> Layer:
    first, _ = _joined(operator)
    options, rank = operator.options(tflite.PackOptions), len(first.stored.shape) + 1
    axis = checked_axis(options.Axis() if options else 0, range(rank))
    operator.axes = [axis]
    shapes = [(*x.stored.shape[:axis], 1, *x.stored.shape[axis:]) for x in operator.operands]
    return Concat(shapes, axis, dtype=first.dtype)


def _joined(operator: Operator) -> tuple[Tensor, Tensor]:
    first, y = operator.codes(INTEGERS)
    for position in range(1, len(operator.inputs)):
        operator.operand(position, (first.type,))
    return first, y


def _rescaled_uint8(x: Grid, y: Grid) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        scale = np.float32(x.scale) * (1 / np.float32(y.scale))
        steps = (elementwise.CODES + 128).astype(np.float32) * scale - (x.zero_point + 128) * scale
    if not (np.abs(steps) < 2**30).all():
        raise InputError(f"an input scale of {x.scale}, which overflows the output's {y.scale}")
    return np.clip(round_away(steps) + y.zero_point, *validate.INT8).astype(np.int8)
