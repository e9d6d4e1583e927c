"""Resize and Upsample, with onnxruntime's float32 coordinates."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.decompose.movement import taken
from bittrue.golden.importers.onnx import selection, wide
from bittrue.golden.importers.onnx.builder import Builder, Caveat, IntTensor, OperatorSteps, Sizes
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import Floats
from bittrue.golden.importers.onnx.values import (
    Operands,
    Value,
    computed,
    constant,
    rounded_bound,
    shape_of,
    widened,
)
from bittrue.golden.importers.onnx.wide import Wide
from bittrue.golden.ops import expression
from bittrue.golden.ops.base import checked_axis, checked_shape
from bittrue.golden.ops.formula import Formula
from bittrue.golden.quant.rounding import round_away

CAVEAT = "onnxruntime's weights have 10 or 24 bits, by the layout that it picks; here they have 24"
_WEIGHT_BITS = 24
_NEAR_HALF = np.float32(1e-6)  # onnxruntime takes a fraction this close to 1/2 as a tie

# From the output's positions, the scale and the input's size, to positions in the input.
COORDINATES: Mapping[str, Callable[[Floats, np.float32, int], Any]] = {
    "half_pixel": lambda at, scale, size: (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale, size: ((at + 0.5) / scale - 0.5) * (len(at) > 1),
    "tf_half_pixel_for_nn": lambda at, scale, size: (at + 0.5) / scale,
    "asymmetric": lambda at, scale, size: at / scale,
    "align_corners": lambda at, scale, size: at * (size - 1) / max(len(at) - 1, 1),
}
NEAREST: Mapping[str, Callable[[Floats], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.where(_is_tie(x), np.floor(x), round_away(x)),
    "round_prefer_ceil": lambda x: np.where(_is_tie(x), np.ceil(x), round_away(x)),
}


def resize(build: Builder, op: Operator, operands: Operands) -> Value:
    x, source, steps = operands[0], shape_of(operands[0]), build.steps(op)
    shape, scales = geometry(op, operands)
    is_old = op.opset < 11
    mode = op.attributes.get(
        "coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel"
    )
    places = {
        axis: COORDINATES[mode](np.arange(shape[axis], dtype=np.float32), scale, source[axis])
        for axis, scale in enumerate(scales)
        if scale != 1 and shape != source
    }
    if op.attributes.get("mode", "nearest") == "linear" and places:
        if mode == "tf_half_pixel_for_nn":
            raise InputError("tf_half_pixel_for_nn is only for mode=nearest")
        if isinstance(x, IntTensor):
            return _truncated(steps, x, places)
        return computed(steps, shape, lambda: _interpolated(steps, widened(steps, x), places))
    indices = {}
    for axis, at in places.items():
        default = ("ceil" if scales[axis] < 1 else "floor") if is_old else "round_prefer_floor"
        nearest = NEAREST[op.attributes.get("nearest_mode", default)](at)
        indices[axis] = np.clip(nearest, 0, source[axis] - 1).astype(np.int64)
    counts = [new // old for new, old in zip(shape, source, strict=True)]
    if all(np.array_equal(at, np.arange(source[n]).repeat(counts[n])) for n, at in indices.items()):
        return selection.repeated(build, op, x, counts, each=True)
    for axis, at in indices.items():
        x = selection.picked(build, op, x, axis, at)
    assert x is not None
    return x


def geometry(op: Operator, operands: Operands) -> tuple[Sizes, Floats]:
    """Return the output's shape, and the scale of each axis."""
    source = shape_of(operands[0])
    axes = [checked_axis(n, source) for n in op.attributes.get("axes", range(len(source)))]
    scales, sizes = np.ones(len(source), np.float32), np.array(source)
    given = operands[1 if op.opset < 11 else 2]
    if op.opset >= 11 and operands[3] is not None and operands[3].shape != (0,):
        sizes[axes] = constant("its sizes", operands[3]).reshape(len(axes))
        scales[:] = sizes.astype(np.float32) / np.array(source, np.float32)
    else:
        factors = np.array(op.attributes["scales"]) if "scales" in op.attributes else given
        scales[axes] = constant("its scales", factors).reshape(len(axes))
        sizes = np.floor(scales.astype(np.float64) * source).astype(np.int64)
    return checked_shape("the output's shape", sizes.tolist()), scales


def _is_tie(x: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.abs(x - np.floor(x) - np.float32(0.5)) <= _NEAR_HALF)


def _interpolated(steps: OperatorSteps, x: Wide, places: Mapping[int, Floats]) -> Wide:
    """Interpolate along one axis after another."""
    for axis, at in places.items():
        codes = wide.stored(steps, x)
        last, inner = codes.shape[axis] - 1, codes.axes[axis]
        weights, below = np.modf(np.clip(at, 0, last))
        lower, upper = (
            taken(
                steps.operand(codes),
                inner,
                expression.constant(np.minimum(below.astype(int) + n, last)),
            )
            for n in (0, 1)
        )
        share = np.rint(np.ldexp(weights, _WEIGHT_BITS)).astype(np.int64)[:, None]
        value = (lower << _WEIGHT_BITS) + (upper - lower) * share
        like = replace(codes, shape=(*codes.shape[:axis], len(at), *codes.shape[axis + 1 :]))
        x = Wide(value, like, x.scale / 2**_WEIGHT_BITS, x.top << _WEIGHT_BITS, x.error)
        x = x.narrowed().erring(8)
        x = replace(x, value=steps.compute(x.value, steps.kind, np.int32).reshape(*like.inner))
    return x


def _truncated(steps: OperatorSteps, x: IntTensor, places: Mapping[int, Floats]) -> IntTensor:
    """Interpolate integers directly. onnxruntime then rounds toward zero."""
    if x.dtype != np.int8:
        raise InputError("onnxruntime does not resize 16-bit integers")
    exact = _interpolated(steps, Wide(steps.operand(x) + x.offset, x, 1, 255), places)
    point = -round(math.log2(exact.scale))
    whole = (exact.value + (exact.value < 0) * (2**point - 1)) >> point
    layer = Formula(expression.clip(whole - x.offset, -128, 127), np.int8, steps.kind)
    caveat = Caveat(CAVEAT, rounded_bound(255 * len(places) / 2**10))
    return steps.codes(steps.add(layer, caveat=caveat), replace(exact.like, unsigned=x.unsigned))
