"""The elementwise operators, as float functions. Add and Mul also have fused 8-bit kernels."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import floats
from bittrue.golden.importers.onnx.arithmetic import Arithmetic, Term
from bittrue.golden.importers.onnx.builder import (
    Builder,
    Caveat,
    IntTensor,
    Sizes,
    channels_last,
    in_order,
    inner_order,
)
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import Quantization, Table
from bittrue.golden.importers.onnx.functions import CONDITIONS
from bittrue.golden.importers.onnx.movement import aligned
from bittrue.golden.importers.onnx.values import (
    LEFT_IN_FLOAT,
    Destination,
    Operands,
    Packed,
    Pending,
    Scaled,
    Value,
    along,
    is_quantized,
    looked_up,
    pending,
    reals_of,
    scaled,
)
from bittrue.golden.ops.elementwise import Lookup, PairLookup

PAIR_CAVEAT = f"{LEFT_IN_FLOAT}; each pair is dequantized, combined in float32 and quantized"
ORDER_CAVEAT = "onnxruntime's rounding depends on the layout that it picks; this takes the file's"
BINARY = {"add": (floats.fused_add, np.add), "mul": (floats.fused_mul, np.multiply)}


def _hard_sigmoid(f: Arithmetic, x: Term, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return f("maximum", f("minimum", f("add", f("multiply", x, alpha), beta), 1), 0)


def _leaky_relu(f: Arithmetic, x: Term, alpha: Term = 0.01) -> Value:
    return f("add", f("maximum", x, 0), f("multiply", f("minimum", x, 0), alpha))


def _elu(f: Arithmetic, x: Term, alpha: float = 1) -> Value:
    below = f("subtract", f("exp", f("minimum", x, 0)), 1)
    return f("add", f("maximum", x, 0), f("multiply", below, alpha))


def _gelu(f: Arithmetic, x: Term, approximate: str = "none") -> Value:
    if approximate == "none":
        curve = f("erf", f("multiply", x, math.sqrt(0.5)))
    else:
        cubic = f("multiply", x, f("add", f("multiply", f("multiply", x, x), 0.044715), 1))
        curve = f("tanh", f("multiply", cubic, math.sqrt(2 / math.pi)))
    return f("multiply", f("multiply", x, 0.5), f("add", curve, 1))


def _power(f: Arithmetic, x: Value, y: Value) -> Value:
    """Convert a Pow. onnxruntime computes squares and cubes by multiplying."""
    if isinstance(y, np.ndarray | Packed):
        y = reals_of("the exponent", y).astype(np.float32)
        if y.size == 1 and y.ndim <= len(x.shape) and y.item() in (2, 3):
            return reduce(partial(f, "multiply"), [x] * int(y.item()))
    return f("power", x, y)


def _divide(f: Arithmetic, x: Value, y: Value) -> Value:
    is_one = isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.shape == () and x == 1
    return f("reciprocal", y) if is_one else f("divide", x, y)


def _batch_norm(f: Arithmetic, x: Value, *terms: Value, epsilon: float = 1e-5, **_: Any) -> Value:
    scale, bias, mean, variance = (along(reals_of("a statistic", y), 1, x.shape) for y in terms)
    factor = np.asarray(1 / np.sqrt(variance + np.float32(epsilon)) * scale)
    return f("add", f("multiply", x, factor), np.asarray(bias - mean * factor))


def _plain(function: str) -> Callable[..., Value]:
    return lambda f, *operands: f(function, *operands)


def _chained(function: str) -> Callable[..., Value]:
    return lambda f, *operands: reduce(partial(f, function), operands)


# Each takes the arithmetic, the operands and the attributes, in the runtime's order of operations.
FORMULAS: Mapping[str, Callable[..., Value]] = {
    **{name: _plain(name.lower()) for name in ("Ceil", "Cos", "Erf", "Exp", "Floor", "Log")},
    **{name: _plain(name.lower()) for name in ("Reciprocal", "Round", "Sigmoid", "Sign", "Sin")},
    **{name: _plain(name.lower()) for name in ("Softplus", "Sqrt", "Tanh")},
    **{name: _plain(name) for name in CONDITIONS},
    "Abs": lambda f, x: f("maximum", x, f("multiply", x, -1)),
    "BatchNormalization": _batch_norm,
    "Div": _divide,
    "Elu": _elu,
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda f, x: f("multiply", x, _hard_sigmoid(f, x, 1 / 6)),
    "LeakyRelu": _leaky_relu,
    "Max": _chained("maximum"),
    "Min": _chained("minimum"),
    "Mish": lambda f, x: f("multiply", x, f("tanh", f("softplus", x))),
    "Neg": lambda f, x: f("multiply", x, -1),
    "Pow": _power,
    "PRelu": _leaky_relu,
    "QuickGelu": lambda f, x, alpha=1.702: f("multiply", x, f("sigmoid", f("multiply", x, alpha))),
    "Sub": _plain("subtract"),
    "Sum": _chained("add"),
    "Where": _plain("where"),
}


def formula(build: Builder, op: Operator, operands: Operands) -> Value:
    given = [x for x in operands if x is not None]
    return FORMULAS[op.base_type](Arithmetic(build, op), *given, **op.attributes)


def binary(build: Builder, op: Operator, operands: Operands) -> Value:
    kind, steps = op.kind, build.steps(op)
    for product, bias in (operands[:2], operands[1::-1]):
        with_bias = product.with_bias if isinstance(product, Pending) and kind == "add" else None
        if with_bias and bias is not None and (biased := with_bias(bias)):
            return biased
    in_float = Arithmetic(build, op)(BINARY[kind][1].__name__, *operands[:2])
    if not (isinstance(in_float, Pending) and all(map(_may_fuse, operands[:2]))):
        return in_float

    def finish(target: Destination) -> IntTensor:
        a, b = (x if isinstance(x, Packed) else scaled(op.index, x) for x in operands[:2])
        if not target.is_bytes(a, b):
            return in_float.finish(target)
        tables = np.clip(_tables(kind, a, b, target), *target.clamp)
        if alone := _beside_scalar(a, b):
            x, axis, code = alone
            tables = np.moveaxis(tables, axis + 1, 0)[code + 128]
        bound = int(np.abs(tables - tables[0]).max())
        why = ORDER_CAVEAT if target.fuses(a, b) else PAIR_CAVEAT
        codes = [x.codes] if alone else aligned(steps, [a, b], len(in_float.shape))
        shapes = [x.inner for x in codes]
        layer = Lookup(shapes[0], tables[0], kind) if alone else PairLookup(shapes, tables[0], kind)
        like = target.like(codes[0], in_float.shape)
        return build.add(op.index, layer, codes, like, Caveat(why, bound) if bound else None)

    return replace(in_float, finish=finish)


def _may_fuse(x: Value | None) -> bool:
    if isinstance(x, Packed):
        return x.values.itemsize == x.scale.size == x.zero_point.size == 1
    return is_quantized(x)


def _beside_scalar(a: Scaled | Packed, b: Scaled | Packed) -> tuple[Scaled, int, int] | None:
    """If one operand is a scalar constant, return the other, and the scalar's place and value."""
    for place, (scalar, x) in enumerate([(a, b), (b, a)]):
        is_scalar = math.prod(scalar.shape) == 1 and len(scalar.shape) <= len(x.shape)
        if is_scalar and isinstance(scalar, Packed) and isinstance(x, Scaled):
            return x, place, scalar.values.item() - scalar.quantization.offset
    return None


def _tables(kind: str, a: Scaled | Packed, b: Scaled | Packed, target: Destination) -> list[Table]:
    """Return each table of results that onnxruntime may give, the most likely first."""
    fused, in_float = BINARY[kind]
    first, second, y = a.quantization, b.quantization, target.quantization
    shape = np.broadcast_shapes(a.shape, b.shape)
    # Beside a convolution, the session may move the channels last.
    layouts = [in_order(len(shape)), *[channels_last(len(shape))] * (len(shape) > 2)]
    swaps = dict.fromkeys(_is_repeated(a.shape, shape, axes) for axes in layouts)

    def fused_as(unsigned: bool) -> list[Table]:
        p, q, r = (replace(x, unsigned=unsigned) for x in (first, second, y))
        return [fused(q, p, r).T if swap else fused(p, q, r) for swap in swaps]

    if target.fuses(a, b):
        return fused_as(y.unsigned)
    unfused = y.quantize(in_float(first.reals[:, None], second.reals))
    return [unfused] if target.is_adjacent(a, b) else [unfused, *fused_as(False), *fused_as(True)]


def relu(build: Builder, op: Operator, operands: Operands) -> Value:
    return _bounded(build, op, operands[0], 0, math.inf)


def clip(build: Builder, op: Operator, operands: Operands) -> Value:
    low, high = (
        op.attributes.get(name, default) if x is None else reals_of(name, x).item()
        for name, default, x in (("min", -math.inf, operands[1]), ("max", math.inf, operands[2]))
    )
    if math.isnan(low) or math.isnan(high):
        raise InputError("a bound is not a number")
    return _bounded(build, op, operands[0], min(low, high), high)


def _bounded(build: Builder, op: Operator, x: Value | None, low: float, high: float) -> Value:
    if isinstance(x, np.ndarray | Packed):
        values = reals_of("its input", x)
        build.count_weights(values.size)
        return np.asarray(np.clip(values, np.float64(low), np.float64(high)), values.dtype)
    if isinstance(x, IntTensor):
        grid = Quantization(np.float32(1), -x.offset, x.unsigned, 8 * x.dtype.itemsize)
        table = grid.quantize(np.clip(grid.reals, low, high))
        return looked_up(build, x, table, Destination(grid, op.index, op.kind))
    source = pending(build, x)

    def finish(target: Destination) -> IntTensor:
        lowest, highest = target.codes([low, high]).tolist()
        # onnxruntime drops a bound, and so can fuse, only if the bound clips no quantized value.
        reals, slack = target.quantization.reals, np.finfo(np.float32).eps
        dropped = low - reals[0] <= slack and reals[-1] - high <= slack
        direct = target.direct and dropped and (lowest, highest) == target.quantization.bounds
        return source.finish(
            Destination(target.quantization, op.index, op.kind, (lowest, highest), direct)
        )

    f, own = Arithmetic(build, op), source.lossless
    above = f("maximum", x, low) if low > -math.inf else source
    in_float = pending(build, f("minimum", above, high) if high < math.inf else above)
    exact = own and np.isin(np.clip(own.reals, low, high), own.reals).all()
    return Pending(
        source.shape, finish, own if exact else None, wide=in_float.wide, recipe=in_float.recipe
    )


def _is_repeated(operand: Sizes, output: Sizes, axes: Sizes) -> bool:
    """Tell whether an operand is broadcast innermost. QLinearAdd then takes it second."""
    sizes = zip((1,) * (len(output) - len(operand)) + operand, output, strict=True)
    runs = [size for size, full in inner_order(list(sizes), axes) if full > 1]
    return not runs or runs[-1] == 1
