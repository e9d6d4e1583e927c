"""Steps of the softmaxes whose last bits seldom reach an 8-bit output."""

import numpy as np

from bittrue.golden.ops import softmax as golden
from bittrue.isa.compile import compile_plan
from bittrue.isa.ir import Element
from bittrue.isa.kernels import softmax
from bittrue.isa.kernels.plan import LayerBuilder
from support.programs import every_target, execute


def check(step, columns, expected, target):
    k = LayerBuilder("step", threads=len(expected))
    y = k.array("y", Element.INT32, writable=True)
    with k.each_thread() as index:
        words = [k.per_channel(f"x{n}", column, index) for n, column in enumerate(columns)]
        k.store(y, index, step(k, *words))
    got = execute(compile_plan(k.plan(), *target), target[0], expected)
    np.testing.assert_array_equal(got, expected)


@every_target
def test_the_reciprocal_has_every_bit_right(target):
    values = np.r_[2**30, 2**31 - 1, np.random.default_rng(0).integers(2**30, 2**31, 2000)]
    expected = np.minimum(2 * golden.reciprocal(values), golden.ONE).astype(np.int32)
    check(lambda _, value: softmax._reciprocal(value), [values], expected, target)


@every_target
def test_addition_equals_float32s(target):
    def bits_of_sum(k, first, first_exponent, *second):
        total, exponent = k.variable("sum", first), k.variable("exponent", first_exponent)
        softmax._add_float(total, exponent, *second)
        return ((exponent + 150) << 23) + (total - 2**23)

    random, shape = np.random.default_rng(0), (2, 20_000)
    edges = random.choice([2**23, 2**23 + 1, 2**24 - 2, 2**24 - 1], shape)
    significands = np.where(
        random.integers(2, size=shape), edges, random.integers(2**23, 2**24, shape)
    )
    exponents = random.integers(-20, 20, shape)
    expected = np.ldexp(significands, exponents).astype(np.float32).sum(axis=0).view(np.int32)
    check(
        bits_of_sum,
        [significands[0], exponents[0], significands[1], exponents[1]],
        expected,
        target,
    )


@every_target
def test_the_inverse_of_a_product_equals_float32s(target):
    def bits_of_inverse(k, *words):
        significand, exponent = softmax._invert_float(
            *softmax._multiply_floats(words[:2], words[2:])
        )
        return ((exponent + 126) << 23) + (significand - 2**23)

    random = np.random.default_rng(0)
    a, b = (2 ** random.uniform(-9, 9, (2, 20_000))).astype(np.float32)
    a[:4], b[:4] = [1, 1, 2 - 2**-23, 2 - 2**-23], [1, 2 - 2**-23, 1 + 2**-23, 2 - 2**-23]
    a[4:999], b[4:999] = random.integers(2**12, 2**13, (2, 995))  # whose products are often ties
    columns = [*softmax._split(a).T, *softmax._split(b).T]
    check(bits_of_inverse, columns, (1 / (a * b)).view(np.int32), target)
