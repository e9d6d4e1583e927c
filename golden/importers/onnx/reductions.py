"""Pools, the Reduce operators, ArgMax and the normalizations."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bittrue.errors import InputError
from bittrue.golden.importers.decompose import pools
from bittrue.golden.importers.onnx import wide, windows
from bittrue.golden.importers.onnx.arithmetic import Arithmetic
from bittrue.golden.importers.onnx.builder import (
    Builder,
    Caveat,
    IntTensor,
    Sizes,
    channels_last,
    reduced_shape,
)
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import ROUNDOFF
from bittrue.golden.importers.onnx.matmul import requant_of
from bittrue.golden.importers.onnx.movement import identity, listed
from bittrue.golden.importers.onnx.normalization import Centering, normalized
from bittrue.golden.importers.onnx.values import (
    Destination,
    Operands,
    Packed,
    Pending,
    Scaled,
    Value,
    along,
    clamped,
    computed,
    is_quantized,
    moved,
    pending,
    reals_of,
    rounded_bound,
    scaled,
    shape_of,
    widened,
)
from bittrue.golden.importers.onnx.wide import Wide
from bittrue.golden.ops import expression, formula
from bittrue.golden.ops.base import checked_axis
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, ScaledPool
from bittrue.golden.ops.window import Window
from bittrue.golden.quant.rounding import Requant

AVERAGE_CAVEAT = "onnxruntime averages floats here; the integer sum is scaled once, in float32"
_ON_CONSTANTS: Mapping[str, Callable[..., Any]] = {
    "Max": np.max,
    "Min": np.min,
    "Mean": np.mean,
    "Prod": np.prod,
    "Sum": np.sum,
}


def max_pool(build: Builder, op: Operator, operands: Operands) -> Value:
    shape, steps = shape_of(operands[0]), build.steps(op)
    window = windows.window_of(op, shape, op.attributes.get("kernel_shape", shape[2:]))
    pooled = windows.output_shape(shape, shape[1], window)

    def move(x: IntTensor) -> IntTensor:
        x = build.arranged(op.index, x, channels_last(len(shape)))
        layer = MaxPool(**_geometry(shape, window))
        if x.dtype == np.int8:
            return build.add(op.index, layer, [x], replace(x, shape=pooled))
        image = steps.operand(x).reshape(*layer.input_shape)
        taps = pools.windows(steps, image, window, image.low)
        return steps.codes(
            steps.add(formula.largest(taps, (4, 5), layer.kind)), replace(x, shape=pooled)
        )

    return moved(steps, operands[0], pooled, move)


def average_pool(build: Builder, op: Operator, operands: Operands) -> Value:
    source, steps = shape_of(operands[0]), build.steps(op)
    window = windows.window_of(op, source, op.attributes.get("kernel_shape", ()))
    if window.kernel == window.image and not window.is_padded:
        return global_average_pool(build, op, operands)
    shape, layout = windows.output_shape(source, source[1], window), channels_last(len(source))
    counts_padding = op.attributes.get("count_include_pad")

    def check_divisor(is_fused: bool) -> None:
        if counts_padding and not is_fused and windows.overhangs(op, source, window):
            raise InputError(
                "ceil_mode with count_include_pad is not supported where the pool stays in "
                "float: onnxruntime then gives the last windows another divisor"
            )

    def compute() -> Wide:
        check_divisor(is_fused=False)
        x, pool = widened(steps, operands[0]), AveragePool(**_geometry(source, window))
        codes = steps.arranged(wide.stored(steps, x), layout)
        taps = pools.windows(steps, steps.operand(codes).reshape(*pool.input_shape), window, 0)
        like = replace(codes, shape=shape)
        sums = wide.summed(steps, replace(x, value=taps), (4, 5), pool.taps, like)
        counts = np.array(pool.taps) if counts_padding else pool.counts.reshape(shape[2:])
        mean = wide.multiply(steps, sums, np.asarray(1 / counts))
        return mean.erring()

    in_float = computed(steps, shape, compute)

    def finish(target: Destination) -> IntTensor:
        if not (x := _in_bytes(op, operands[0], target)):
            return in_float.finish(target)
        check_divisor(target.fuses(x))
        codes = steps.arranged(x.codes, layout)
        pool = AveragePool(**_geometry(source, window), clamp=target.clamp)
        counts = pool.taps if counts_padding else np.arange(pool.taps) + 1
        layer = ScaledPool(pool, *_averaging(x, counts, target))
        caveat = _average_caveat(x, pool.taps, target)
        return build.add(op.index, layer, [codes], target.like(codes, shape), caveat)

    return replace(in_float, finish=finish)


def global_average_pool(build: Builder, op: Operator, operands: Operands) -> Value:
    return _total(build, op, operands[0], range(2, len(shape_of(operands[0]))), is_mean=True)


def reduce(build: Builder, op: Operator, operands: Operands) -> Value:
    x, name, f = (
        identity(build, op, operands),
        op.type.removeprefix("Reduce"),
        Arithmetic(build, op),
    )
    axes, keeps_axes = reduced_axes(op, operands), bool(op.attributes.get("keepdims", 1))
    if isinstance(x, np.ndarray | Packed) and name in _ON_CONSTANTS:
        values = reals_of("its input", x)
        return np.asarray(
            _ON_CONSTANTS[name](values, tuple(axes), keepdims=keeps_axes), values.dtype
        )
    x = replace(x, direct=False) if isinstance(x, Scaled) else x  # none has a fused form
    if not axes and name not in ("L1", "L2", "SumSquare"):
        return x
    match name:
        case "Max" | "Min":
            return _extreme(build, op, x, axes, keeps_axes)
        case "Mean" | "Sum":
            return _total(build, op, x, axes, is_mean=name == "Mean")
        case "L1":
            return _total(build, op, f("maximum", x, f("multiply", x, -1)), axes)
        case "L2" | "SumSquare":
            squares = _total(build, op, f("multiply", x, x), axes)
            return f("sqrt", squares) if name == "L2" else squares
    raise InputError("its input must be a constant")


def reduced_axes(op: Operator, operands: Operands) -> set[int]:
    shape, axes = shape_of(operands[0]), listed(op, "axes", operands[1])
    every = () if op.attributes.get("noop_with_empty_axes") else range(len(shape))
    return {checked_axis(axis, shape) for axis in axes or every}


def arg_max(build: Builder, op: Operator, operands: Operands) -> Value:
    x = operands[0] if isinstance(operands[0], IntTensor) else scaled(op.index, operands[0]).codes
    axis, steps = checked_axis(op.attributes.get("axis", 0), x.shape), build.steps(op)
    like = replace(
        x.reduced([axis], op.attributes.get("keepdims", 1)), unsigned=False, is_index=True
    )
    if x.dtype == np.int8:
        return build.add(op.index, ArgMax(x.inner, x.axes[axis], np.int64), [x], like)
    places = expression.constant(along(np.arange(x.shape[axis]), x.axes[axis], x.inner))
    best = steps.add(formula.largest((steps.operand(x) << 32) - places, [x.axes[axis]], op.kind))
    return steps.codes(steps.compute(-best & 2**31 - 1, op.kind, np.int64), like)


def normalize(build: Builder, op: Operator, operands: Operands) -> Value:
    """LayerNormalization, InstanceNormalization, RMSNormalization and LpNormalization."""
    shape, steps = shape_of(operands[0]), build.steps(op)
    axes, is_l2 = normalized_axes(op, shape), op.type == "LpNormalization"
    epsilon = 0 if is_l2 else op.attributes.get("epsilon", 1e-5)
    means: dict[str, Centering] = {"layer": ["running"], "instance": ["two passes"]}
    centering = means.get(op.kind.removesuffix("_normalization"), ())
    terms = list(operands[1:3])
    if op.type == "InstanceNormalization":
        terms = [along(reals_of("its scale and bias", term), 1, shape) for term in terms]

    def result(limit: float) -> Pending:
        y: Value = computed(
            steps,
            shape,
            lambda: normalized(steps, operands[0], axes, centering, epsilon, not is_l2, 0, limit),
        )
        for function, term in zip(("multiply", "add"), terms, strict=True):
            y = y if term is None else Arithmetic(build, op)(function, y, term)
        return pending(build, y)

    def finish(target: Destination) -> IntTensor:
        """Round the result. Its error grows with its size, but matters only until it saturates."""
        gain, bias = (
            np.zeros(()) if x is None else reals_of("its scale and bias", x) for x in terms
        )
        room = target.quantization.farthest * target.quantization.scale + np.abs(bias)
        return result(float(np.max(room / np.abs(gain)))).finish(target)

    return replace(result(math.inf), finish=finish)


def normalized_axes(op: Operator, shape: Sizes) -> range:
    first = checked_axis(
        op.attributes.get("axis", 2 if op.type.startswith("Instance") else -1), shape
    )
    return range(first, first + 1 if op.type == "LpNormalization" else len(shape))


def _extreme(build: Builder, op: Operator, x: Value, axes: Collection[int], keeps: bool) -> Value:
    steps = build.steps(op)

    def move(x: IntTensor) -> IntTensor:
        reduction = formula.largest if op.type == "ReduceMax" else formula.smallest
        layer = reduction(steps.operand(x), [x.axes[axis] for axis in axes], op.kind)
        return steps.codes(steps.add(layer), x.reduced(axes, keeps))

    return moved(steps, x, reduced_shape(x.shape, axes, keeps), move)


def _total(
    build: Builder, op: Operator, value: Value | None, axes: Collection[int], is_mean: bool = False
) -> Pending:
    if not axes or value is None:
        raise InputError(f"an input of shape {shape_of(value)} has no axes to reduce")
    keeps_axes, count = op.attributes.get("keepdims", 1), math.prod(value.shape[n] for n in axes)
    in_float = Arithmetic(build, op).total(value, axes, keeps_axes, is_mean)

    def finish(target: Destination) -> IntTensor:
        if not (x := _in_bytes(op, value, target)):
            return in_float.finish(target)
        scaling = _averaging(x, count if is_mean else 1, target)
        layer = Mean(x.codes.inner, [x.codes.axes[n] for n in axes], *scaling)
        layer.kind = layer.kind if is_mean else "sum"
        caveat = None if target.fuses(x) else _average_caveat(x, count, target, is_mean)
        like = target.like(x.codes.reduced(axes, keeps_axes))
        return clamped(build, build.add(op.index, layer, [x.codes], like, caveat), target)

    return replace(in_float, finish=finish)


def _in_bytes(op: Operator, value: Value | None, target: Destination) -> Scaled | None:
    """Return the operand if it and the target are both 8-bit, so that an 8-bit layer applies."""
    x = scaled(op.index, value) if is_quantized(value) else None
    return x if x and target.is_bytes(x) else None


def _average_caveat(x: Scaled, count: int, target: Destination, is_mean: bool = True) -> Caveat:
    largest = (
        255
        * (1 if is_mean else count)
        * float(x.quantization.scale)
        / float(target.quantization.scale)
    )
    return Caveat(AVERAGE_CAVEAT, rounded_bound((count + 1) * ROUNDOFF * largest))


def _averaging(x: Scaled, counts: ArrayLike, target: Destination) -> tuple[Requant, int, int]:
    source, y = x.quantization, target.quantization
    scale = source.scale / (y.scale * np.asarray(counts, np.float32))
    return requant_of(scale), source.zero_point, y.zero_point


def _geometry(shape: Sizes, window: Window) -> dict[str, Any]:
    return {
        "input_shape": windows.image_shape(shape),
        "kernel": window.kernel,
        "stride": window.stride,
        "dilation": window.dilation,
        "padding": window.sides,
    }
