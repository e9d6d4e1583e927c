"""What AIR spells in its own way: floats, byte vectors and threadgroup memory."""

import numpy as np
import pytest

from bittrue.errors import InputError
from bittrue.isa.compile import compile_plan
from bittrue.isa.ir import Element
from bittrue.isa.kernels.plan import LayerBuilder
from support.programs import execute, judge


def run(k, like, x):
    program = compile_plan(k.plan(), "air")
    judge(program.text, "air")
    return execute(program, "air", like.view(np.int32), x=x)


def test_floats_keep_their_type_through_loops_and_their_zeros_through_max():
    x = np.float32([-0.0, 0.0, np.nan, -2, 1.5, np.inf])
    k = LayerBuilder("floats", len(x))
    source, y = k.array("x", Element.FLOAT32), k.array("y", Element.FLOAT32, writable=True)
    with k.each_thread() as n:
        (value,) = k.load_floats(source, n)
        zero, total = k.float_constant(0), k.float_variable("total", k.float_constant(0.25))
        with k.loop(3), k.when(n > 3):
            total.accumulate(value * value + value, k.float_constant(2))
        for slot, result in enumerate([value.max(zero), zero.max(value), total]):
            k.store(y, n + slot * len(x), result)
    expected = np.float32([[0, 0, 0, 0, 1.5, np.inf]] * 2 + [[0.25] * 4 + [22.75, np.inf]])
    assert run(k, expected, x).tobytes() == expected.tobytes()


@pytest.mark.parametrize("words", [1, 2, 4])
def test_dot_products_of_words_passed_through_threadgroup_memory(words):
    x = np.random.default_rng(words).integers(-128, 128, (64, 4 * words), np.int8)
    k = LayerBuilder("dots", 64)
    source, y = k.array("x", Element.INT8), k.array("y", Element.INT32, writable=True)
    tile = k.shared("tile", Element.INT8, x.size + 16)
    with k.each_thread() as n:
        own = k.load_words(source, n * (4 * words), words)
        k.store_words(tile, n * (4 * words), own, 16)
        k.barrier()
        total = k.variable("total", 7)
        for a, b in zip(own, k.load_words(tile, (63 - n) * (4 * words), words, 16), strict=True):
            total.accumulate_bytes(a, b)
        k.store(y, n, total)
    expected = (x.astype(np.int32) * x[::-1]).sum(1, dtype=np.int32) + 7
    np.testing.assert_array_equal(run(k, expected, x), expected)


def test_another_isas_instruction_is_named():
    k = LayerBuilder("matrix", 32)
    k.intrinsic("mma")
    with pytest.raises(InputError, match="AIR has no mma instruction"):
        compile_plan(k.plan(), "air")


def test_another_isas_element_is_named():
    k = LayerBuilder("halves", 32)
    k.array("x", Element.BFLOAT16)
    with pytest.raises(InputError, match="AIR kernels have no bfloat16 buffers"):
        compile_plan(k.plan(), "air")
