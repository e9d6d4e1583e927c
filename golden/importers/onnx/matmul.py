"""MatMul of two activations, or with a constant that is not one matrix of weights."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import wide
from bittrue.golden.importers.onnx.builder import Builder, Caveat, IntTensor, Sizes, in_order
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import ROUNDOFF
from bittrue.golden.importers.onnx.values import (
    LEFT_IN_FLOAT,
    Destination,
    Operands,
    Packed,
    Scaled,
    Value,
    computed,
    rounded_bound,
    scaled,
)
from bittrue.golden.importers.onnx.wide import Wide
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.quant.rounding import Requant

CAVEAT = f"{LEFT_IN_FLOAT}; it is summed in integers and scaled in float32, as when fused"


def requant_of(scale: ArrayLike) -> Requant:
    """Return the float32 rule, with the scale capped at 256: there any nonzero sum saturates."""
    return Requant.from_scale(np.minimum(scale, 256), "float32")


def of_activations(build: Builder, op: Operator, operands: Operands) -> Value:
    a, b = (x if isinstance(x, Packed) else scaled(op.index, x) for x in operands[:2])
    if min(len(a.shape), len(b.shape)) < 2:
        raise InputError(f"its operands must be matrices, not of shapes {a.shape} and {b.shape}")
    p, q, steps = a.quantization, b.quantization, build.steps(op)
    shape = MatMul([a.shape, b.shape], [0, 0], requant_of(1)).output_shape
    terms, like = a.shape[-1], IntTensor(0, shape, in_order(len(shape)))
    # The terms are best kept innermost, as they are in the keys of an attention layer.
    last = len(b.shape) - 1
    transposed = isinstance(b, Packed) or b.codes.axes[-2] == last
    layout = (*range(last - 1), last, last - 1) if transposed else in_order(last + 1)

    def placed() -> tuple[IntTensor, IntTensor]:
        def one(x: Scaled | Packed, axes: Sizes) -> IntTensor:
            if isinstance(x, Packed):
                return build.constant(op.index, x.values, axes)
            return steps.arranged(x.codes, axes)

        return one(a, in_order(len(a.shape))), one(b, layout)

    def compute() -> Wide:
        x, y = map(steps.operand, placed())
        x = x.reshape(*x.shape[:-1], *((1, terms) if transposed else (terms, 1)))
        y = y.reshape(*y.shape[:-2], 1, *y.shape[-2:])
        products, scale = (x - p.zero_point) * (y - q.zero_point), float(p.scale) * float(q.scale)
        each = Wide(products, like, scale, p.farthest * q.farthest).erring(3)
        return wide.summed(steps, each, [-1 if transposed else -2], terms, like)

    in_float = computed(steps, shape, compute)

    def finish(target: Destination) -> IntTensor:
        if not target.is_bytes(a, b):
            return in_float.finish(target)
        codes, y = placed(), target.quantization
        requant = requant_of(p.scale * q.scale / y.scale)
        zeros = [p.zero_point, q.zero_point]
        layer = MatMul(
            [x.inner for x in codes], zeros, requant, y.zero_point, target.clamp, transposed
        )
        is_fused = target.fuses(a) and b.direct and (a.unsigned or op.type != "MatMul")
        error = (terms + 3) * ROUNDOFF * terms * p.farthest * q.farthest * requant.scale.item()
        caveat = None if is_fused else Caveat(CAVEAT, rounded_bound(error))
        return build.add(op.index, layer, codes, target.like(like), caveat)

    return replace(in_float, finish=finish)
