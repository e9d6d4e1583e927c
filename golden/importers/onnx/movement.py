"""Operators that move values: reshapes, Transpose and Concat."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import wide
from bittrue.golden.importers.onnx.builder import Builder, IntTensor, OperatorSteps, Sizes, in_order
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
    float_input,
    is_quantized,
    moved,
    pending,
    reals_of,
    shape_of,
    widened,
)
from bittrue.golden.ops.base import checked_axis
from bittrue.golden.ops.elementwise import CODES
from bittrue.golden.ops.movement import Concat, Reshape


def listed(op: Operator, name: str, operand: Value | None) -> list[int]:
    """Read integers that are an attribute in older opsets, and an input in newer ones."""
    given = op.attributes.get(name, []) if operand is None else constant(name, operand)
    return [int(value) for value in np.ravel(given)]


def identity(build: Builder, op: Operator, operands: Operands) -> Value:
    if operands[0] is None:
        raise InputError("an input is missing")
    return operands[0]


def dropout(build: Builder, op: Operator, operands: Operands) -> Value:
    if operands[2] is not None and constant("training_mode", operands[2]).any():
        raise InputError("it is in training mode")
    return identity(build, op, operands)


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
    """Convert a Transpose. This only changes the layout: bytes move when a layer needs them to."""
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

    def move(x: IntTensor) -> IntTensor:
        return replace(x, shape=shape, axes=tuple(x.axes[n] for n in order))

    if isinstance(x, Pending) and x.source:
        return float_input(build, x.source._replace(codes=move(x.source.codes)))
    return moved(build.steps(op), x, shape, move)


def concat(build: Builder, op: Operator, operands: Operands) -> Value:
    parts, steps = [x for x in operands if x is not None and 0 not in x.shape], build.steps(op)
    if all(isinstance(x, np.ndarray | Packed) for x in parts):
        build.count_weights(sum(math.prod(x.shape) for x in parts))
        arrays = [reals_of("a part", x) for x in operands if x is not None]
        return np.concatenate(arrays, op.attributes["axis"])
    axis = checked_axis(op.attributes["axis"], parts[0].shape)
    shape = Concat([x.shape for x in parts], axis).output_shape

    def join(sources: Sequence[Value], tables: list[Table | None] | None = None) -> IntTensor:
        codes = aligned(steps, sources, len(shape))
        if len({x.dtype for x in codes}) > 1:
            raise InputError("its inputs are of different types")
        layer = Concat([x.inner for x in codes], codes[0].axes[axis], tables, codes[0].dtype)
        return build.add(op.index, layer, codes, replace(codes[0], shape=shape))

    def finish(target: Destination) -> IntTensor:
        sources: list[Value] = []
        tables: list[Table | None] = []
        for x in parts:
            table = CODES
            if isinstance(x, np.ndarray | Packed):
                sources.append(
                    target.codes(reals_of("a part", x)).astype(target.quantization.dtype)
                )
            elif isinstance(x, Scaled) and target.is_bytes(x):
                table = target.codes(x.quantization.reals)
                sources.append(x)
            else:
                sources.append(pending(build, x).finish(replace(target, direct=False)))
            tables.append(None if np.array_equal(table, CODES) else table)
        return target.like(join(sources, tables))

    def compute() -> wide.Wide:
        arrays = {
            n: reals_of("a part", x)
            for n, x in enumerate(parts)
            if isinstance(x, np.ndarray | Packed)
        }
        values = [widened(steps, x) for n, x in enumerate(parts) if n not in arrays]
        largest = [float(np.abs(wide.finite(x)).max()) for x in arrays.values()]
        values = wide.on_one_scale(values, max(largest + [x.reach for x in values]), bool(arrays))
        sources: list[Value] = [wide.stored(steps, x, np.int32) for x in values]
        for n, x in arrays.items():
            sources.insert(n, np.rint(x / np.float64(values[0].scale)).astype(np.int32))
        codes = join(sources)
        top = 1 << wide.BITS if arrays else max(x.top for x in values)
        error = max(x.error for x in values) + values[0].scale * bool(arrays)
        return wide.Wide(steps.operand(codes), codes, values[0].scale, top, error)

    if any(isinstance(x, IntTensor) for x in parts):
        return join(parts)
    grids = {pending(build, x).lossless if is_quantized(x) else None for x in parts}
    return Pending(shape, finish, grids.pop() if len(grids) == 1 else None, wide=compute)


def aligned(steps: OperatorSteps, operands: Sequence[Value], rank: int) -> list[IntTensor]:
    """Bring the operands to one rank, all in the layout of the largest activation."""
    sources = [x.codes if isinstance(x, Scaled) else x for x in operands]
    activations = [x.expanded(rank) for x in sources if isinstance(x, IntTensor)]
    if not activations:
        raise InputError("all its inputs are constants")
    axes = max(activations, key=lambda x: math.prod(x.shape)).axes

    def placed(x: Value) -> IntTensor:
        if isinstance(x, IntTensor):
            return steps.arranged(x.expanded(rank), axes)
        values = x.values if isinstance(x, Packed) else constant("an operand", x)
        return steps.build.constant(steps.index, values, axes)

    return [placed(x) for x in sources]


def _reshaped(build: Builder, op: Operator, x: Value | None, shape: Sizes) -> Value:
    if math.prod(shape) != math.prod(shape_of(x)) or min(shape, default=1) < isinstance(
        x, IntTensor | Scaled | Pending
    ):
        raise InputError(f"shape {shape_of(x)} cannot become {shape}")
    if isinstance(x, np.ndarray):
        return x.reshape(shape)
    if isinstance(x, Packed):
        return with_values(x, lambda values: values.reshape(shape))

    def move(x: IntTensor) -> IntTensor:
        x = build.arranged(op.index, x, in_order(len(x.shape)))
        output = replace(x, shape=shape, axes=in_order(len(shape)))
        return build.add(op.index, Reshape(x.inner, output.inner, dtype=x.dtype), [x], output)

    return moved(build.steps(op), x, shape, move)


def with_values(x: Packed, move: Callable[[NDArray[Any]], NDArray[Any]]) -> Value:
    """Move a dequantized constant. It stays quantized unless it has several scales."""
    if x.scale.size == x.zero_point.size == 1:
        return replace(x, values=move(x.values), direct=False)
    return move(x.reals)
