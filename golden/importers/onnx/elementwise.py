"""Add, Mul and the activations, each tabled over all its codes."""

import math

import numpy as np

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import floats
from bittrue.golden.importers.onnx.builder import Builder, Codes, Sizes
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.movement import aligned
from bittrue.golden.importers.onnx.values import (
    LEFT_IN_FLOAT,
    Destination,
    Operands,
    Packed,
    Pending,
    Value,
    constant,
    pending,
    scaled,
)
from bittrue.golden.ops.elementwise import CODES, Lookup, PairLookup
from bittrue.golden.quant import validate

PAIR_CAVEAT = f"{LEFT_IN_FLOAT}; each pair is dequantized, combined in float32 and quantized"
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
    fused, in_float = BINARY[kind]

    def finish(target: Destination) -> Codes:
        first, second, y = a.quantization, b.quantization, target.quantization
        if not target.fuses(a, b):
            table = y.quantize(in_float(first.reals[:, None], second.reals))
        elif _is_repeated(a.shape, shape):
            table = fused(second, first, y).T
        else:
            table = fused(first, second, y)
        codes = aligned(build, op, [a, b], len(shape))
        layer = PairLookup([x.inner for x in codes], np.clip(table, *target.clamp), kind)
        caveat = None if target.fuses(a, b) else PAIR_CAVEAT
        return build.add(op.index, layer, codes, target.like(codes[0], shape), caveat)

    return Pending(shape, finish)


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


def _is_repeated(operand: Sizes, output: Sizes) -> bool:
    """Whether it is one value along the innermost run. QLinearAdd then takes it second."""
    runs = [size for size, full in zip(operand[::-1], output[::-1], strict=False) if full > 1]
    return not runs or runs[0] == 1
