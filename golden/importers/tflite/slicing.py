"""Operators that pick elements: slices, splits, tiles and gathers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite

from bittrue.errors import InputError
from bittrue.golden.importers.decompose.movement import gathered, taken, tiled
from bittrue.golden.importers.tflite.flatbuffer import vector
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.tensors import CODES, INDICES, INTEGERS, QUANTIZED, Tensor
from bittrue.golden.ops.base import Layer, checked_axis, checked_shape
from bittrue.golden.ops.expression import Expression, clip
from bittrue.golden.ops.movement import view
from bittrue.golden.quant import limits, validate


def strided_slice(operator: Operator) -> Layer:
    x, _ = operator.codes(INTEGERS)
    roles = enumerate(("begin", "end", "strides"), 1)
    begins, ends, strides = (operator.parameter(n, role, "int32").listed() for n, role in roles)
    if not len(begins) == len(ends) == len(strides):
        raise InputError("begin, end and strides of different lengths")
    if len(begins) < len(x.shape):
        operator.beyond_micro("STRIDED_SLICE with fewer bounds than axes")
    options = operator.options(tflite.StridedSliceOptions)

    def has(mask: str, position: int) -> bool:
        return bool(options and getattr(options, f"{mask}Mask")() >> position & 1)

    index: list[Any] = []
    for n, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        if has("Ellipsis", n) or has("NewAxis", n):
            operator.beyond_micro("STRIDED_SLICE with an ellipsis or a new axis")
            index.append(... if has("Ellipsis", n) else None)
        elif has("ShrinkAxis", n):
            index.append(0 if has("Begin", n) else begin)
        elif options and options.Offset():
            raise InputError("ends that are offsets")
        else:
            index.append(
                slice(None if has("Begin", n) else begin, None if has("End", n) else end, stride)
            )
    if index and index[0] in (..., slice(None, None, 1)) and len(index) <= len(x.shape):
        operator.axes = ()
    return _indexed(operator, x, index)


def slice_of(operator: Operator) -> Layer:
    x, _ = operator.codes(INTEGERS)
    begins, sizes = (operator.parameter(n, "bounds", *INDICES).listed() for n in (1, 2))
    if not len(begins) == len(sizes) == len(x.shape):
        raise InputError(f"bounds that do not suit an input of shape {x.shape}")
    index = []
    for begin, size, whole in zip(begins, sizes, x.shape, strict=True):
        validate.integer(
            "a size", size, (-1, whole - validate.integer("a start", begin, (0, whole)))
        )
        index.append(slice(begin, whole if size < 0 else begin + size))
    operator.axes = () if sizes[0] < 0 and not begins[0] else None
    return _indexed(operator, x, index)


def reverse(operator: Operator) -> Layer:
    x, _ = operator.codes(INTEGERS)
    listed = operator.parameter(1, "axes", "int32").listed()
    operator.axes = axes = {checked_axis(axis, x.shape) for axis in listed}
    return view(x.shape, lambda whole: np.flip(whole, tuple(axes)), x.dtype, "reverse")


def split(operator: Operator) -> Reading:
    x = operator.operand(1, INTEGERS)
    axis, count = _axis(operator, 0, x), len(operator.outputs)
    if not count or x.shape[axis] % count:
        raise InputError(f"{x.shape[axis]} elements in {count} equal parts")
    return _parts(operator, x, axis, [x.shape[axis] // count] * count)


def split_v(operator: Operator) -> Reading:
    x = operator.operand(0, INTEGERS)
    given = operator.parameter(1, "sizes", *INDICES).constant().ravel()
    sizes, axis = vector(given, limits.MAX_OPERANDS), _axis(operator, 2, x)
    sizes = tuple(x.shape[axis] - sum(sizes) - 1 if size == -1 else size for size in sizes)
    if sum(sizes) != x.shape[axis] or min(sizes) < 1:
        raise InputError(f"{x.shape[axis]} elements in parts of {given.tolist()}")
    return _parts(operator, x, axis, sizes)


def unpack(operator: Operator) -> Reading:
    x, options = operator.operand(0, INTEGERS), operator.options(tflite.UnpackOptions)
    axis = checked_axis(options.Axis() if options else 0, x.shape)
    if x.shape[axis] != len(operator.outputs):
        raise InputError(f"{len(operator.outputs)} outputs for an axis of {x.shape[axis]}")
    shape = (*x.shape[:axis], *x.shape[axis + 1 :]) or (1,)
    return [part.reshape(*shape) for part in _parts(operator, x, axis, [1] * x.shape[axis])]


def tile(operator: Operator) -> Reading:
    operator.beyond_micro("TILE")
    x, _ = operator.codes(INTEGERS)
    repeats = operator.parameter(1, "repeats", *INDICES).listed()
    operator.axes = [axis for axis, count in enumerate(repeats) if count != 1]
    return operator.steps.add(tiled(x.values, repeats), x.values).reshape(
        *np.multiply(x.shape, repeats)
    )


def broadcast_to(operator: Operator) -> Layer:
    x, _ = operator.codes(INTEGERS)
    shape = checked_shape("the shape", operator.parameter(1, "shape", *INDICES).listed())
    try:
        return view(x.shape, lambda whole: np.broadcast_to(whole, shape), x.dtype, "broadcast")
    except ValueError:
        raise InputError(f"shape {x.shape} does not broadcast to {shape}") from None


def gather(operator: Operator) -> Reading:
    x, _ = operator.codes(INTEGERS)
    options = operator.options(tflite.GatherOptions)
    if options and options.BatchDims():
        raise InputError("batch_dims")
    if x.type != "int8" or operator.input(1, "indices").type != "int32":
        operator.beyond_micro("GATHER other than of int8 by int32")
    return _gather(operator, x, checked_axis(options.Axis() if options else 0, x.shape), 1)


def embedding_lookup(operator: Operator) -> Reading:
    x, y = operator.codes(CODES, 1)
    if x.grid != y.grid:
        raise InputError("a table on another scale than the output")
    return _gather(operator, x, 0, 0)


def mirror_pad(operator: Operator) -> Reading:
    x, _ = operator.codes(QUANTIZED)
    if x.type == "int16":
        operator.beyond_micro("MIRROR_PAD on int16")
    options, sizes = (
        operator.options(tflite.MirrorPadOptions),
        operator.parameter(1, "padding", *INDICES),
    )
    repeats_edge = bool(options and options.Mode())
    if sizes.shape != (len(x.shape), 2):
        raise InputError(f"padding of shape {sizes.shape} for an input of shape {x.shape}")
    operator.axes = padded = np.flatnonzero(sizes.constant().any(axis=1)).tolist()
    result = x.values
    for axis in padded:
        size = x.shape[axis]
        sides = validate.pair("padding", sizes.constant()[axis], (0, size - (not repeats_edge)))
        indices = np.pad(np.arange(size), sides, "symmetric" if repeats_edge else "reflect")
        result = gathered(operator.steps, result, axis, indices, operator.kind)
    return result


def _indexed(operator: Operator, x: Tensor, index: Sequence[Any]) -> Layer:
    whole = tuple(index) if ... in index else (*index, ...)  # which gives an array, never a scalar
    try:
        return view(x.shape, lambda array: array[whole], x.dtype, "slice")
    except (IndexError, ValueError) as error:
        raise InputError(f"bounds that do not suit an input of shape {x.shape} ({error})") from None


def _axis(operator: Operator, position: int, x: Tensor) -> int:
    return checked_axis(operator.parameter(position, "axis", "int32").listed()[0], x.shape)


def _parts(operator: Operator, x: Tensor, axis: int, sizes: Sequence[int]) -> list[Expression]:
    if x.offset or x.type == "int64":
        operator.beyond_micro(f"{operator.name} on {x.type}")
    operator.axes, parts = [axis], []
    for end, size in zip(np.cumsum(sizes), sizes, strict=True):
        layer = _indexed(operator, x, [*[slice(None)] * axis, slice(end - size, end)])
        parts.append(operator.steps.add(layer, x.values))
    return parts


def _gather(operator: Operator, x: Tensor, axis: int, position: int) -> Reading:
    indices, last = operator.input(position, "indices").of_type(*INDICES), x.shape[axis] - 1
    shape = (*x.shape[:axis], *indices.stored.shape, *x.shape[axis + 1 :]) or (1,)
    if indices.is_constant:
        operator.axes = [axis]
        return gathered(operator.steps, x.values, axis, indices.constant()).reshape(*shape)
    operator.operand(position, INDICES)
    operator.axes = () if x.is_constant and not axis else None
    known, source = operator.subgraph.index_ranges, indices.index
    for _ in operator.subgraph.same_indices:
        source = operator.subgraph.same_indices.get(source, source)
    known[source] = 0, min(last, known.get(source, (0, last))[1])
    within = clip(indices.values.reshape(math.prod(indices.shape), 1), 0, last)
    return operator.steps.compute(taken(x.values, axis, within), "gather", x.dtype).reshape(*shape)
