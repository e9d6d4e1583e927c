"""Formulas, views, raw sums and matrix products, beyond the random ones of test_model_kernels."""

import numpy as np
import pytest

from bittrue.backends.table import BACKENDS
from bittrue.golden.ops import expression as ex
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import view
from bittrue.golden.ops.weighted import Conv2d, RawSums
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import evaluate
from bittrue.isa.compile import compile_layer
from bittrue.strategies.operators import codes, with_operands
from support.programs import check_layer, every_target, execute

RANDOM = np.random.default_rng(0)
POWERS = [sign << bit for bit in (0, 7, 15, 31, 32, 33, 62) for sign in (1, -1)]
EDGES = np.array([-(2**63), 2**63 - 1, *(power + step for power in POWERS for step in (-1, 0, 1))])


def mixed(*values):
    """One number that a fault in any of the values changes."""
    return sum(value * (2 * n + 0x1234_5678_9ABD) for n, value in enumerate(values))


@every_target
@pytest.mark.parametrize(
    "types", [(np.int64, np.int64), (np.int32, np.int64), (np.int32, np.int32), (np.int16, np.int8)]
)
def test_every_operation_on_every_pair_of_edge_values(types, target):
    given = EDGES.astype(types[0])[:, None], EDGES.astype(types[1])
    a, b = (ex.operand(n, x.shape, x.dtype) for n, x in enumerate(given))
    arithmetic = a + b, a - b, a * b, a & b, a < b, ex.minimum(a, b), ex.maximum(a, b)
    shifts = [shifted for n in (b & 63, b & 31, 0, 31, 32, 63) for shifted in (a << n, a >> n)]
    wraps = [ex.wrap(a * b, bits) for bits in (1, 16, 32, 33, 63)]
    choices = ex.select(a, b, 5), ex.select(a < b, 7, a), ex.constant(EDGES).take(b & 31)
    lengths = ex.bit_length(a & 2**63 - 1), ex.bit_length(a & 2**32 - 1), ex.bit_length(a & 255)
    layer = Formula(mixed(*arithmetic, *shifts, *wraps, *choices, *lengths), np.int64)
    check_layer(layer, [given[n] for n in layer.tensors], target, judged=types[1] == np.int8)


def test_a_formula_uses_a_second_word_only_where_it_must():
    def text(dtype):
        x = ex.operand(0, (64,), dtype)
        return compile_layer(Formula(x * x + 3 >> 9, np.int32), "ptx").text

    assert "mul.hi" not in text(np.int16)
    assert "mul.hi" in text(np.int32)


def test_a_formula_with_more_constant_arrays_than_air_has_buffers():
    x = ex.operand(0, (9,))
    layer = Formula(mixed(*(x & codes(RANDOM, 9, np.int16) for _ in range(40))), np.int64)
    check_layer(*with_operands(RANDOM, layer), ("air",))


@pytest.mark.parametrize(
    ("isa", "path"), [(isa, path) for isa, traits in BACKENDS.items() for path in traits.paths]
)
def test_raw_sums_take_every_path(isa, path):
    weights, bias = codes(RANDOM, (32, 2, 1, 20)), codes(RANDOM, 32, np.int32)
    zero_points = {"input_zero_point": 9, "weight_zero_point": -3}
    conv = Conv2d((1, 9, 15, 20), weights, Requant(0, 0), bias=bias, padding="same", **zero_points)
    layer, (x,) = with_operands(RANDOM, RawSums(conv))
    expected = evaluate(layer, x)
    got = execute(compile_layer(layer, isa, path=path), isa, expected, x=x)
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("zero_points", [(0, 0), (5, 0), (0, -7), (-128, 127)])
def test_a_matrix_product_in_whole_words_takes_dot_products(zero_points):
    layer = MatMul([(2, 3, 32), (5, 32)], zero_points, Requant.from_scale(2e-4), transposed=True)
    assert "dp4a" in check_layer(*with_operands(RANDOM, layer), ("ptx",)).text


@pytest.mark.parametrize(("start", "threads"), [(4, 32), (2, 64), (1, 128)])
def test_a_view_moves_as_many_bytes_at_once_as_are_aligned(start, threads):
    layer = view((8, 24), lambda x: x[::-1, start : start + 16])
    assert check_layer(*with_operands(RANDOM, layer), ("sass",)).launch.block[0] == threads
