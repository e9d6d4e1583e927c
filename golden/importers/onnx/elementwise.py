"""Add, Mul and the activations, each tabled over all its codes."""

import math
from dataclasses import replace

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import floats
from bittrue.golden.importers.onnx.builder import (
    Builder,
    Caveat,
    Codes,
    Sizes,
    channels_last,
    in_order,
    inner_order,
)
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import Table
from bittrue.golden.importers.onnx.movement import aligned
from bittrue.golden.importers.onnx.values import (
    LEFT_IN_FLOAT,
    Destination,
    Operands,
    Packed,
    Pending,
    Scaled,
    Value,
    constant,
    pending,
    scaled,
)
from bittrue.golden.ops.elementwise import CODES, Lookup, PairLookup
from bittrue.golden.quant import validate

PAIR_CAVEAT = f"{LEFT_IN_FLOAT}; each pair is dequantized, combined in float32 and quantized"
ORDER_CAVEAT = "onnxruntime's rounding depends on the layout that it picks; this takes the file's"
BINARY = {"add": (floats.fused_add, np.add), "mul": (floats.fused_mul, np.multiply)}
CURVES = {"sigmoid": floats.sigmoid, "tanh": floats.tanh}


def binary(kind: str, build: Builder, op: Operator, operands: Operands) -> Value:
    for product, bias in (operands[:2], operands[1::-1]):
        has_room = kind == "add" and isinstance(bias, Packed | np.ndarray)
        if has_room and bias is not None and isinstance(product, Pending) and product.with_bias:
            if len(bias.shape) > len(product.shape):
                raise InputError(f"a bias of shape {bias.shape} has more axes than the product")
            return product.with_bias(bias)
    a, b = (x if isinstance(x, Packed) else scaled(op.index, x) for x in operands[:2])
    shape = np.broadcast_shapes(a.shape, b.shape)

    def finish(target: Destination) -> Codes:
        table, *others = (np.clip(t, *target.clamp) for t in _tables(kind, a, b, target))
        bound = max((int(np.abs(other - table).max()) for other in others), default=0)
        caveat = Caveat(ORDER_CAVEAT if target.fuses(a, b) else PAIR_CAVEAT, bound)
        codes = aligned(build, op, [a, b], len(shape))
        layer = PairLookup([x.inner for x in codes], table, kind)
        like = target.like(codes[0], shape)
        return build.add(op.index, layer, codes, like, caveat if bound else None)

    return Pending(shape, finish)


def _tables(kind: str, a: Scaled | Packed, b: Scaled | Packed, target: Destination) -> list[Table]:
    """The results that onnxruntime may give for each pair, the likeliest first."""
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


def curve(kind: str, build: Builder, op: Operator, operands: Operands) -> Value:
    x = scaled(op.index, operands[0])

    def finish(target: Destination) -> Codes:
        layer = Lookup(x.codes.inner, target.codes(CURVES[kind](x.quantization.reals)), kind)
        return build.add(op.index, layer, [x.codes], target.like(x.codes))

    return Pending(x.shape, finish)


def relu(build: Builder, op: Operator, operands: Operands) -> Value:
    return _bounded(build, op, operands[0], 0, math.inf)


def clip(build: Builder, op: Operator, operands: Operands) -> Value:
    low, high = (
        op.attributes.get(name, default) if x is None else constant(name, x).item()
        for name, default, x in (("min", -math.inf, operands[1]), ("max", math.inf, operands[2]))
    )
    if math.isnan(low) or math.isnan(high):
        raise InputError("a bound is not a number")
    return _bounded(build, op, operands[0], min(low, high), high)


def _bounded(build: Builder, op: Operator, x: Value | None, low: float, high: float) -> Value:
    kind = op.type.lower()
    if isinstance(x, Codes):
        offset = 128 * x.unsigned
        table = np.clip(CODES + offset, low, high).astype(np.int64) - offset
        return build.add(op.index, Lookup(x.inner, table, kind), [x], x)
    source = pending(build, x)

    def finish(target: Destination) -> Codes:
        lowest, highest = target.codes([low, high]).tolist()
        # onnxruntime drops a bound, and so can fuse, only if no code lies beyond it.
        reals, slack = target.quantization.reals, np.finfo(np.float32).eps
        dropped = low - reals[0] <= slack and reals[-1] - high <= slack
        direct = target.direct and dropped and (lowest, highest) == validate.INT8
        return source.finish(
            Destination(target.quantization, op.index, kind, (lowest, highest), direct)
        )

    own = source.lossless
    exact = own and np.isin(np.clip(own.reals, low, high), own.reals).all()
    return Pending(source.shape, finish, own if exact else None)


def _is_repeated(operand: Sizes, output: Sizes, axes: Sizes) -> bool:
    """Whether it is one value along the innermost run. QLinearAdd then takes it second."""
    sizes = zip((1,) * (len(output) - len(operand)) + operand, output, strict=True)
    runs = [size for size, full in inner_order(list(sizes), axes) if full > 1]
    return not runs or runs[-1] == 1
