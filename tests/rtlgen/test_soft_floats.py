"""The integer forms of the float softmaxes' steps, against numpy's float32."""

import numpy as np
import pytest

from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.formula import Formula
from bittrue.golden.quant.rounding import round_away
from bittrue.golden.reference import evaluate
from bittrue.rtlgen.schedule import soft_floats

COUNT = 100_000
A, B = (operand(n, (COUNT,), np.int32) for n in range(2))


def floats(seed, lowest, highest):
    """With biased exponents in that range, and often few bits set, which makes ties common."""
    random = np.random.default_rng(seed)
    bits = random.integers(lowest << 23, highest + 1 << 23, COUNT)
    dropped = random.integers(0, 24, COUNT) * random.integers(0, 2, COUNT)
    return (bits >> dropped << dropped).astype(np.int32).view(np.float32)


def computed(expression, *values):
    layer = Formula(expression, np.int64)
    return evaluate(layer, *(values[n].view(np.int32) for n in layer.tensors))


@pytest.mark.parametrize("exponents", [(0, 3), (110, 140), (0, 253)])
def test_sums(exponents):
    a, b = floats(0, *exponents), floats(1, *exponents)
    np.testing.assert_array_equal(computed(soft_floats.add(A, B), a, b), (a + b).view(np.int32))


@pytest.mark.parametrize("steps", [1, 255, 256, 2**16])
@pytest.mark.parametrize("lowest", [0, 225])
def test_exact_shares(steps, lowest):
    total = floats(2, 240, 245)
    part = np.minimum(floats(3, lowest, 245), total)
    got = computed(soft_floats.exact_share(A, steps, B, soft_floats.rough_inverse(B)), part, total)
    np.testing.assert_array_equal(got, np.rint(part.astype(np.float64) * steps / total))


@pytest.mark.parametrize("scale", [1 / 256, 1 / 255, 2**-16, 0.99999994, 1, 1e30])
@pytest.mark.parametrize("adds_half", [False, True])
def test_rounded_shares(scale, adds_half):
    part, total = floats(4, 105, 126), floats(5, 127, 130)
    inverse = 1 / (total * np.float32(scale))
    ties = np.random.default_rng(6).integers(0, 4, COUNT).astype(np.float32) + np.float32(0.5)
    near = ((ties / inverse).view(np.int32) + np.arange(COUNT, dtype=np.int32) % 5 - 2)[::2]
    part[::2] = np.minimum(near.view(np.float32), 1)
    part[:50] = floats(7, 0, 1)[:50]
    shares = part * inverse
    expected = np.trunc(shares + np.float32(0.5)) if adds_half else round_away(shares)
    share = soft_floats.rounded_share(A, soft_floats.scaled_inverse(B, scale), adds_half)
    np.testing.assert_array_equal(computed(share, part, total), expected)
