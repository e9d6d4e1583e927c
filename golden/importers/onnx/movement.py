"""Operators that move values: reshapes, Transpose, Pad and Concat."""

import math
from dataclasses import replace

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.importers.onnx.builder import Builder, Codes, Sizes, in_order, inner_order
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import Table
from bittrue.golden.importers.onnx.values import (
    Destination,
    Operands,
    Packed,
    Pending,
    Scaled,
    Value,
    constant,
    moved,
    pending,
    shape_of,
)
from bittrue.golden.ops.base import checked_axis
from bittrue.golden.ops.elementwise import CODES
from bittrue.golden.ops.movement import Concat, Pad, Reshape


def listed(op: Operator, name: str, operand: Value | None) -> list[int]:
    """Integers that are an attribute in older opsets and an input in newer ones."""
    given = op.attributes.get(name, []) if operand is None else constant(name, operand)
    return [int(value) for value in np.ravel(given)]


def identity(build: Builder, op: Operator, operands: Operands) -> Value:
    if operands[0] is None:
        raise InputError("an input is missing")
    return operands[0]


def reshape(build: Builder, op: Operator, operands: Operands) -> Value:
    shape, sizes = shape_of(operands[0]), listed(op, "shape", operands[1])
    if not op.attributes.get("allowzero"):
        sizes = [size or shape[axis] for axis, size in enumerate(sizes)]
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)) > 0:
        sizes[sizes.index(-1)] = math.prod(shape) // known
    return _reshaped(build, op, operands[0], tuple(sizes))


def flatten(build: Builder, op: Operator, operands: Operands) -> Value:
    shape, axis = shape_of(operands[0]), op.attributes.get("axis", 1)
    axis = axis if axis == len(shape) else checked_axis(axis, shape)
    return _reshaped(build, op, operands[0], (math.prod(shape[:axis]), math.prod(shape[axis:])))


def squeeze(build: Builder, op: Operator, operands: Operands) -> Value:
    shape = shape_of(operands[0])
    axes = [checked_axis(axis, shape) for axis in listed(op, "axes", operands[1])]
    kept = [size for n, size in enumerate(shape) if (n not in axes if axes else size > 1)]
    return _reshaped(build, op, operands[0], tuple(kept))


def unsqueeze(build: Builder, op: Operator, operands: Operands) -> Value:
    shape, axes = list(shape_of(operands[0])), listed(op, "axes", operands[1])
    for axis in sorted(checked_axis(axis, shape + axes) for axis in axes):
        shape.insert(axis, 1)
    return _reshaped(build, op, operands[0], tuple(shape))


def transpose(build: Builder, op: Operator, operands: Operands) -> Value:
    """No byte moves until a layer needs another layout."""
    x, rank = operands[0], len(shape_of(operands[0]))
    order = op.attributes.get("perm", range(rank)[::-1])
    if sorted(order) != list(range(rank)):
        raise InputError(f"{order} is not an order of {rank} axes")
    shape = tuple(shape_of(x)[axis] for axis in order)
    if isinstance(x, np.ndarray):
        return x.transpose(order)
    if isinstance(x, Packed):
        axis = list(order).index(x.axis % rank)
        return replace(x, values=x.values.transpose(order), axis=axis, direct=False)
    return moved(
        build, x, shape, lambda x: replace(x, shape=shape, axes=tuple(x.axes[n] for n in order))
    )


def pad(build: Builder, op: Operator, operands: Operands) -> Value:
    x, shape = operands[0], shape_of(operands[0])
    axes = [checked_axis(n, shape) for n in listed(op, "axes", operands[3]) or range(len(shape))]
    sides = np.zeros((len(shape), 2), np.int64)
    sides[axes] = np.reshape(listed(op, "pads", operands[1]), (2, len(axes))).T
    padded = tuple((sides.sum(axis=1) + shape).tolist())
    fill = op.attributes.get("value", 0)
    if operands[2] is not None:
        fill = constant("the padding's value", operands[2]).item()

    def move(x: Codes, code: int) -> Codes:
        layer = Pad(x.inner, inner_order(sides.tolist(), x.axes), code)
        return build.add(op.index, layer, [x], replace(x, shape=padded))

    if isinstance(x, Codes):
        return move(x, fill - 128 * x.unsigned)
    source = pending(build, x)
    return Pending(
        padded,
        lambda t: move(source.finish(replace(t, direct=False)), int(t.codes(fill))),
        None if fill else source.lossless,
    )


def concat(build: Builder, op: Operator, operands: Operands) -> Value:
    parts = [x for x in operands if x is not None]
    if all(isinstance(x, np.ndarray) for x in parts):
        build.count_weights(sum(math.prod(x.shape) for x in parts))
        return np.concatenate([constant("a part", x) for x in parts], op.attributes["axis"])
    axis = checked_axis(op.attributes["axis"], parts[0].shape)
    shape = Concat([x.shape for x in parts], axis).output_shape

    def join(sources: list[Value], tables: list[Table | None]) -> Codes:
        codes = aligned(build, op, sources, len(shape))
        layer = Concat([x.inner for x in codes], codes[0].axes[axis], tables)
        return build.add(op.index, layer, codes, replace(codes[0], shape=shape))

    def finish(target: Destination) -> Codes:
        sources: list[Value] = []
        tables: list[Table | None] = []
        for x in parts:
            if isinstance(x, Scaled | Packed):
                table = target.codes(x.quantization.reals)
                sources.append(x)
            else:
                table = CODES
                sources.append(pending(build, x).finish(replace(target, direct=False)))
            tables.append(None if np.array_equal(table, CODES) else table)
        return target.like(join(sources, tables))

    if any(isinstance(x, Codes) for x in parts):
        return join(parts, [None] * len(parts))
    return Pending(shape, finish)


def aligned(build: Builder, op: Operator, operands: list[Value], rank: int) -> list[Codes]:
    """The operands' codes at one rank, all in the layout of the largest activation."""
    sources = [x.codes if isinstance(x, Scaled) else x for x in operands]
    activations = [x.expanded(rank) for x in sources if isinstance(x, Codes)]
    if not activations:
        raise InputError("all its inputs are constants")
    axes = max(activations, key=lambda x: math.prod(x.shape)).axes

    def placed(x: Value) -> Codes:
        if isinstance(x, Codes):
            return build.arranged(op.index, x.expanded(rank), axes)
        values = x.values if isinstance(x, Packed) else constant("an operand", x)
        return build.constant(op.index, values, axes)

    return [placed(x) for x in sources]


def _reshaped(build: Builder, op: Operator, x: Value | None, shape: Sizes) -> Value:
    if math.prod(shape) != math.prod(shape_of(x)) or min(shape, default=1) < 1:
        raise InputError(f"shape {shape_of(x)} cannot become {shape}")
    if isinstance(x, np.ndarray):
        return x.reshape(shape)
    if isinstance(x, Packed) and x.scale.size == 1:
        return replace(x, values=x.values.reshape(shape), direct=False)

    def move(x: Codes) -> Codes:
        x = build.arranged(op.index, x, in_order(len(x.shape)))
        output = replace(x, shape=shape, axes=in_order(len(shape)))
        return build.add(op.index, Reshape(x.inner, output.inner), [x], output)

    return moved(build, x, shape, move)
