"""The product of two activations: a thread for each output."""

import math

from bittrue.golden.ops.matmul import MatMul
from bittrue.isa.builder import Word
from bittrue.isa.ir import Array, Element
from bittrue.isa.kernels.plan import KernelPlan, LayerBuilder, plain
from bittrue.isa.kernels.quads import EACH_BYTE, QUAD
from bittrue.isa.kernels.requant import requantise_layer
from bittrue.isa.kernels.window import in_runs, ravel, unravel

Terms = tuple[Array, Word]  # an operand, and where one output's terms start in it


@plain.register
def _matmul(layer: MatMul) -> KernelPlan:
    k = LayerBuilder("matmul", threads=math.prod(layer.output_shape))
    (a, b), y = k.operands(2), k.array("y", Element.INT8, writable=True)
    with k.each_thread() as index:
        *batch, row, column = unravel(index, layer.output_shape)
        first = k.constant(0)
        in_b = [column, first] if layer.transposed else [first, column]
        a_terms = a, ravel([*batch, row, first], layer.input_shapes[0])
        b_terms = b, ravel([*batch, *in_b], layer.input_shapes[1])
        step = 1 if layer.transposed else layer.columns
        if step == 1 and layer.terms % QUAD == 0:
            total = _by_words(k, layer, a_terms, b_terms)
        else:
            total = _by_bytes(k, layer, a_terms, b_terms, step)
        k.store(y, index, requantise_layer(k, layer, total))
    return k.plan()


def _by_bytes(k: LayerBuilder, layer: MatMul, a: Terms, b: Terms, step: int) -> Word:
    total, (a_zero, b_zero) = k.variable("sum", 0), layer.zero_points

    def accumulate(first: Word, length: int) -> None:
        row = k.load_run(a[0], a[1] + first, length)
        for x, w in zip(row, k.load_run(b[0], b[1] + first * step, length, step), strict=True):
            total.accumulate(x - a_zero, w - b_zero)

    in_runs(k, layer.terms, accumulate)
    return total


def _by_words(k: LayerBuilder, layer: MatMul, a: Terms, b: Terms) -> Word:
    """Accumulate four products at a time, and correct for the zero points afterwards.

    sum((a - az) * (b - bz)) = sum(a * b) - bz * sum(a) - az * sum(b) + terms * az * bz
    """
    (a_zero, b_zero), words = layer.zero_points, math.gcd(layer.terms // QUAD, QUAD)
    total = k.variable("sum", layer.terms * a_zero * b_zero)
    a_sum, b_sum = k.variable("a_sum", 0), k.variable("b_sum", 0)
    with k.loop(layer.terms, words * QUAD) as first:
        row, column = (k.load_words(array, start + first, words) for array, start in (a, b))
        for x, w in zip(row, column, strict=True):
            total.accumulate_bytes(x, w)
            for own_sum, word, other_zero in (a_sum, x, b_zero), (b_sum, w, a_zero):
                if other_zero:
                    own_sum.accumulate_bytes(word, k.constant(EACH_BYTE))
    return total - a_sum * b_zero - b_sum * a_zero
