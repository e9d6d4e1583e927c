"""Operators that pick, repeat or rearrange values. They become strided views where possible."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.decompose.movement import gathered
from bittrue.golden.importers.onnx import wide
from bittrue.golden.importers.onnx.builder import Builder, IntTensor, Sizes, inner_order
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.movement import identity, listed, with_values
from bittrue.golden.importers.onnx.values import (
    Operands,
    Packed,
    Pending,
    Recipe,
    Value,
    constant,
    moved,
    pending,
    reals_of,
    shape_of,
    widened,
)
from bittrue.golden.ops.base import checked_axis, checked_shape
from bittrue.golden.ops.movement import Pad, view

Select = Callable[[NDArray[Any]], NDArray[Any]]

OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # onnxruntime reads these as open, even in a backward slice


def sliced(build: Builder, op: Operator, operands: Operands) -> Value:
    parts = slices(op, operands)
    return viewed(build, op, operands[0], lambda x: x[parts])


def slices(op: Operator, operands: Operands) -> tuple[slice, ...]:
    shape, names = shape_of(operands[0]), ("starts", "ends", "axes", "steps")
    starts, ends, axes, steps = (
        listed(op, *pair) for pair in zip(names, operands[1:], strict=False)
    )
    parts = [slice(0, None, 1)] * len(shape)
    for n, axis in enumerate(axes or range(len(starts))):
        start, end, step = starts[n], ends[n], steps[n] if steps else 1
        if step < 0:  # unlike in Python, a start before the first element is moved onto it
            start = max(start, -shape[axis])
        parts[axis] = slice(start, None if end in OPEN_ENDS else end, step)
    return tuple(parts)


def split(build: Builder, op: Operator, operands: Operands) -> list[Value]:
    shape, count = shape_of(operands[0]), len(op.outputs)
    axis = checked_axis(op.attributes.get("axis", 0), shape)
    each = -(-shape[axis] // count)
    sizes = listed(op, "split", operands[1]) or [
        *[each] * (count - 1),
        shape[axis] - each * (count - 1),
    ]
    if len(sizes) != count or sum(sizes) != shape[axis] or min(sizes) < 0:
        raise InputError(f"sizes {sizes} do not split {shape[axis]} values into {count} parts")

    def part(start: int, stop: int) -> Value:
        return viewed(
            build, op, operands[0], lambda x: x[(slice(None),) * axis + np.s_[start:stop,]]
        )

    return list(itertools.starmap(part, itertools.pairwise([0, *itertools.accumulate(sizes)])))


def expand(build: Builder, op: Operator, operands: Operands) -> Value:
    x = operands[0]
    shape = np.broadcast_shapes(shape_of(x), tuple(listed(op, "shape", operands[1])))
    result = viewed(build, op, x, lambda x: np.broadcast_to(x, shape))
    if isinstance(result, Pending) and x is not None:
        return replace(result, recipe=Recipe("expand", (x,)))
    return result


def tile(build: Builder, op: Operator, operands: Operands) -> Value:
    return repeated(build, op, operands[0], listed(op, "repeats", operands[1]), each=False)


def repeated(
    build: Builder, op: Operator, x: Value | None, counts: Sequence[int], each: bool
) -> Value:
    """Repeat each element along each axis, or each axis as a whole."""

    def paired(counts: Sequence[int]) -> list[int]:
        pairs = zip(counts, shape_of(x), strict=True)
        return [size for pair in pairs for size in pair[:: -1 if each else 1]]

    spread, full = paired([1] * len(counts)), paired(counts)
    return viewed(
        build, op, x, lambda x: np.broadcast_to(x.reshape(spread), full), [2] * len(counts)
    )


def depth_to_space(build: Builder, op: Operator, operands: Operands) -> Value:
    (batch, _, rows, columns), block = shape_of(operands[0]), op.attributes["blocksize"]
    if op.attributes.get("mode", "DCR") == "DCR":
        shape, order = (batch, block, block, -1, rows, columns), (0, 3, 4, 1, 5, 2)
    else:
        shape, order = (batch, -1, block, block, rows, columns), (0, 1, 4, 2, 5, 3)
    return viewed(build, op, operands[0], lambda x: x.reshape(shape).transpose(order), (1, 1, 2, 2))


def space_to_depth(build: Builder, op: Operator, operands: Operands) -> Value:
    (batch, channels, rows, columns), block = shape_of(operands[0]), op.attributes["blocksize"]
    shape, order = (
        (batch, channels, rows // block, block, columns // block, block),
        (0, 3, 5, 1, 2, 4),
    )
    return viewed(build, op, operands[0], lambda x: x.reshape(shape).transpose(order), (1, 3, 1, 1))


def gather(build: Builder, op: Operator, operands: Operands) -> Value:
    shape, indices = shape_of(operands[0]), constant("its indices", operands[1])
    axis = checked_axis(op.attributes.get("axis", 0), shape)
    return picked(
        build, op, operands[0], axis, np.where(indices < 0, indices + shape[axis], indices)
    )


def pad(build: Builder, op: Operator, operands: Operands) -> Value:
    x, shape, sides = operands[0], shape_of(operands[0]), pad_sides(op, operands)
    if (sides < 0).any():
        ends = zip(np.maximum(-sides[:, 0], 0), shape + np.minimum(sides[:, 1], 0), strict=True)
        kept = tuple(slice(start, max(stop, 0)) for start, stop in ends)
        x, sides = viewed(build, op, x, lambda x: x[kept]), np.maximum(sides, 0)
    padded = checked_shape("the output's shape", sides.sum(axis=1) + shape_of(x))
    if (mode := op.attributes.get("mode", "constant")) != "constant":
        for axis in np.flatnonzero(sides.any(axis=1)).tolist():
            size = shape_of(x)[axis]
            if mode == "reflect" and sides[axis].max() >= size:
                raise InputError(f"it reflects more than the {size - 1} values along axis {axis}")
            x = picked(build, op, x, axis, np.pad(np.arange(size), sides[axis], mode))
        return identity(build, op, [x])
    fill = op.attributes.get("value", 0)
    if operands[2] is not None:
        fill = reals_of("the padding's value", operands[2]).item()
    if isinstance(x, np.ndarray | Packed):
        build.count_weights(math.prod(padded))
        return np.pad(reals_of("its input", x), sides, constant_values=fill)

    def move(x: IntTensor, code: int = 0) -> IntTensor:
        layer = Pad(x.inner, inner_order(sides.tolist(), x.axes), code, x.dtype)
        return build.add(op.index, layer, [x], replace(x, shape=padded))

    if isinstance(x, IntTensor):
        return move(x, fill - x.offset)
    source, steps = pending(build, x), build.steps(op)
    return Pending(
        padded,
        lambda t: move(source.finish(replace(t, direct=False)), int(t.codes(fill))),
        None if fill else source.lossless,
        wide=None if fill else lambda: wide.moved(steps, widened(steps, source), move),
    )


def pad_sides(op: Operator, operands: Operands) -> NDArray[np.int64]:
    """Return (before, after) for each axis."""
    shape = shape_of(operands[0])
    axes = [checked_axis(n, shape) for n in listed(op, "axes", operands[3]) or range(len(shape))]
    sides = np.zeros((len(shape), 2), np.int64)
    sides[axes] = np.reshape(listed(op, "pads", operands[1]), (2, len(axes))).T
    return sides


def picked(
    build: Builder, op: Operator, x: Value | None, axis: int, indices: NDArray[Any]
) -> Value:
    """Gather as numpy.take does, for constant indices."""
    source, steps = shape_of(x), build.steps(op)
    shape = (*source[:axis], *indices.shape, *source[axis + 1 :])

    def move(x: IntTensor) -> IntTensor:
        place = x.axes[axis]
        axes = [n + (indices.ndim - 1) * (n > place) for n in x.axes]
        axes[axis : axis + 1] = range(place, place + indices.ndim)
        result = gathered(steps, steps.operand(x), place, indices, op.kind)
        return steps.codes(result, replace(x, shape=shape, axes=tuple(axes)))

    return _selected(build, op, x, shape, lambda x: np.asarray(x.take(indices, axis)), move)


def viewed(
    build: Builder, op: Operator, x: Value | None, select: Select, groups: Sequence[int] = ()
) -> Value:
    """Apply a numpy view. Each output axis joins the next `groups[n]` of the view's axes."""
    sizes = select(np.broadcast_to(np.int8(0), shape_of(x))).shape
    ends = itertools.accumulate(groups or [1] * len(sizes))
    runs = list(itertools.starmap(range, itertools.pairwise([0, *ends])))
    shape = tuple(math.prod(sizes[n] for n in run) for run in runs)

    def move(x: IntTensor) -> IntTensor:
        y = replace(x.expanded(len(shape)), shape=shape)
        order = [n for run in inner_order(runs, y.axes) for n in run]

        def inside(whole: NDArray[Any]) -> NDArray[Any]:
            part = select(whole.transpose(x.axes) if x.axes else whole.reshape(()))
            return part.transpose(order)

        return build.add(op.index, view(x.inner, inside, x.dtype, op.kind), [x], y)

    return _selected(build, op, x, shape, lambda x: np.asarray(select(x)).reshape(shape), move)


def _selected(
    build: Builder,
    op: Operator,
    x: Value | None,
    shape: Sizes,
    select: Select,
    move: Callable[[IntTensor], IntTensor],
) -> Value:
    if not isinstance(x, np.ndarray | Packed):
        checked_shape("the output's shape", shape or (1,))
        return moved(build.steps(op), x, shape, move)
    build.count_weights(math.prod(shape))
    return with_values(x, select) if isinstance(x, Packed) else select(x)
