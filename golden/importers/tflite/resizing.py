"""Operators that change an image's size: resizing, and moving pixels to other axes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.decompose.movement import gathered, rearranged
from bittrue.golden.importers.decompose.resize import Neighbours, interpolated
from bittrue.golden.importers.tflite.delegation import is_delegated
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.tensors import CODES, QUANTIZED, Tensor
from bittrue.golden.ops.base import IMAGE_AXES, MAX_ELEMENTS, checked_shape
from bittrue.golden.ops.fixed_point import shift_away, shift_up
from bittrue.golden.ops.movement import Pad, view
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import round_away

Floats = NDArray[np.float32]

_FLOAT_BITS = 23  # to which a float32 kernel's weights are kept


def nearest(operator: Operator) -> Reading:
    x, sizes = _resized(operator)
    options = operator.options(tflite.ResizeNearestNeighborOptions)
    aligns, halves = _modes(options)
    if aligns and halves:
        operator.beyond_micro("both align_corners and half_pixel_centers")
    result = x.values
    for axis, size in enumerate(sizes, 1):
        places = (_steps(size) + np.float32(halves / 2)) * _ratio(x.shape[axis], size, aligns)
        indices = np.minimum((round_away if aligns else np.floor)(places), x.shape[axis] - 1)
        result = gathered(operator.steps, result, axis, indices, "resize")
    return result


def bilinear(operator: Operator) -> Reading:
    x, sizes = _resized(operator)
    aligns, halves = _modes(operator.options(tflite.ResizeBilinearOptions))
    if aligns and halves:
        raise InputError("both align_corners and half_pixel_centers")
    if x.type == "int16":
        operator.beyond_micro("RESIZE_BILINEAR on int16")
    rule: Callable[[int, int, bool, bool], Neighbours]
    rule = _as_xnnpack if is_delegated(operator) else _as_floats if x.offset else _as_integers
    rows, columns = (
        rule(x.shape[axis], size, aligns, halves) for axis, size in enumerate(sizes, 1)
    )
    if rows.upper.max() < rows.lower.max() or columns.upper.max() < columns.lower.max():
        raise InputError("sizes at which the runtime reads past the image")
    bits = rows.bits + columns.bits
    if rule is _as_floats and (bits > 16 or operator.match == "xnnpack"):
        operator.add_caveat("the runtime adds float32 products; this rounds their sum once", 1)
    rounded = shift_away if rule is _as_integers else shift_up
    return rounded(interpolated(operator.steps, x.values, rows, columns), bits)


def _resized(operator: Operator) -> tuple[Tensor, tuple[int, ...]]:
    x, _ = operator.codes(QUANTIZED)
    batch, *_, channels = checked_shape("the input's shape", x.shape, IMAGE_AXES)
    size = operator.parameter(1, "size", "int32").listed()
    operator.computed_shape = checked_shape(
        "the output's shape", (batch, *size, channels), IMAGE_AXES
    )
    return x, size


def _modes(options: Any) -> tuple[bool, bool]:
    return (options.AlignCorners(), options.HalfPixelCenters()) if options else (False, False)


def _steps(size: int) -> Floats:
    return np.arange(size, dtype=np.float32)


def _ratio(old: int, new: int, aligns: bool) -> np.float32:
    spare = aligns and new > 1
    return np.float32(old - spare) / np.float32(new - spare)


def _as_integers(old: int, new: int, aligns: bool, halves: bool) -> Neighbours:
    spare = aligns and new > 1
    step = (((old - spare) << 10) + (new - spare) // 2) // (new - spare)
    places = np.arange(new) * step + (step // 2 - 512) * halves
    lower = np.maximum(places >> 10, 0)
    return Neighbours.of(lower, np.minimum(-(-places >> 10), old - 1), places - (lower << 10), 10)


def _as_floats(old: int, new: int, aligns: bool, halves: bool) -> Neighbours:
    half = np.float32(halves / 2)
    places = (_steps(new) + half) * _ratio(old, new, aligns) - half
    lower, upper = np.maximum(np.floor(places), 0), np.minimum(np.ceil(places), old - 1)
    return Neighbours.of(lower, upper, np.rint((places - lower) * 2**_FLOAT_BITS), _FLOAT_BITS)


def _as_xnnpack(old: int, new: int, aligns: bool, halves: bool) -> Neighbours:
    ratio, half = _ratio(old, new, aligns), np.float32(halves / 2)
    places = np.clip(_steps(new) * ratio + (half * ratio - half), 0, old - 1)
    lower = np.floor(places)
    return Neighbours.of(
        lower, np.minimum(lower + 1, old - 1), np.rint((places - lower) * 2048), 11
    )


def space_to_depth(operator: Operator) -> Reading:
    x, block = _blocked(operator, tflite.SpaceToDepthOptions)
    batch, height, width, channels = x.shape
    split = batch, height // block, block, width // block, block, channels
    moved = rearranged(operator.steps, x.values, split, (0, 1, 3, 2, 4, 5), operator.kind)
    return moved.reshape(*moved.shape[:3], -1)


def depth_to_space(operator: Operator) -> Reading:
    x, block = _blocked(operator, tflite.DepthToSpaceOptions)
    batch, height, width, channels = x.shape
    split = batch, height, width, block, block, channels // block**2
    moved = rearranged(operator.steps, x.values, split, (0, 1, 3, 2, 4, 5), operator.kind)
    return moved.reshape(batch, height * block, width * block, -1)


def _blocked(operator: Operator, options: type) -> tuple[Tensor, int]:
    x, _ = operator.codes(CODES)
    checked_shape("the input's shape", x.shape, IMAGE_AXES)
    block = operator.required_options(options).BlockSize()
    return x, validate.integer("the block size", block, (1, MAX_ELEMENTS))


def space_to_batch(operator: Operator) -> Reading:
    x, shape, (down, across), sides = _batched(operator)
    if operator.result.shape[0] != shape[0] * down * across:
        operator.beyond_micro("SPACE_TO_BATCH_ND on a dynamic batch")
    fill = operator.result.grid.zero_point
    if operator.is_micro and fill and sides.any():
        operator.add_caveat("tflite-micro leaves the padding uninitialized; here it is 0")
        fill = 0
    padded = x.values.reshape(*shape)
    if sides.any():
        padded = operator.steps.add(Pad(shape, [(0, 0), *sides, (0, 0)], fill, x.dtype), padded)
    batch, height, width, channels = padded.shape
    split = batch, height // down, down, width // across, across, channels
    moved = rearranged(operator.steps, padded, split, (2, 4, 0, 1, 3, 5), operator.kind)
    return moved.reshape(-1, *moved.shape[3 : len(x.shape) + 1], channels)


def batch_to_space(operator: Operator) -> Reading:
    x, (batch, height, width, channels), (down, across), sides = _batched(operator)
    split = down, across, batch // (down * across), height, width, channels
    moved = rearranged(operator.steps, x.values, split, (2, 3, 0, 4, 1, 5), operator.kind)
    (top, bottom), (left, right), rows, columns = *sides, height * down, width * across
    kept = np.s_[:, top : max(rows - bottom, 0), left : max(columns - right, 0)]
    crop = view(
        (split[2], rows, columns, channels), lambda whole: whole[kept], x.dtype, operator.kind
    )
    return operator.steps.add(crop, moved).reshape(*crop.output_shape[: len(x.shape) - 1], channels)


def _batched(operator: Operator) -> tuple[Tensor, tuple[int, ...], list[int], NDArray[Any]]:
    """Read a SPACE_TO_BATCH_ND's or BATCH_TO_SPACE_ND's geometry. A sequence is 1 pixel wide."""
    x, _ = operator.codes(QUANTIZED)
    if x.type == "int16":
        operator.beyond_micro(f"{operator.name} on int16")
    blocks = checked_shape("the block shape", operator.parameter(1, "blocks", "int32").listed())
    sides = operator.parameter(2, "padding", "int32").constant()
    if len(blocks) > 2 or (len(x.shape), sides.shape) != (len(blocks) + 2, (len(blocks), 2)):
        raise InputError(f"blocks of {blocks} on an input of shape {x.shape}")
    operator.axes = ()  # each sample's blocks go back to it
    missing = 2 - len(blocks)
    sides = np.pad(validate.integers("padding", sides, (0, MAX_ELEMENTS)), ((0, missing), (0, 0)))
    return x, (*x.shape[:-1], *[1] * missing, x.shape[-1]), [*blocks, *[1] * missing], sides
