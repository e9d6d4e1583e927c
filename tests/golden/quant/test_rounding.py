import numpy as np
import pytest

from bittrue import Requant
from bittrue.golden.quant.packing import pack
from bittrue.golden.quant.rounding import rescale
from bittrue.golden.quant.scales import activation_clamp


@pytest.mark.parametrize(
    ("scale", "rule", "multiplier", "shift"),
    [
        (0.5, "q0.31", 2**30, 0),
        (0.1, "q0.31", 1717986918, 3),
        (3.0, "q0.31", 3 * 2**29, -2),
        (1 - 2**-40, "q0.31", 2**30, -1),
        (2**-32, "q0.31", 2**30, 31),
        (2**-33, "q0.31", 0, 0),
        (0.1, "q0.15", 26214, 3),
        (1 - 2**-17, "q0.15", 2**14, -1),
    ],
)
def test_a_scale_becomes_a_multiplier_and_a_shift(scale, rule, multiplier, shift):
    requant = Requant.from_scale(scale, rule)
    assert (requant.multiplier.item(), requant.shift.item()) == (multiplier, shift)


@pytest.mark.parametrize("rule", ["q0.31", "q0.15"])
@pytest.mark.parametrize(
    ("scale", "sums", "expected"),
    [
        (0.5, [1, -1, 3, -3], [1, 0, 2, -1]),  # the first rounding alone: ties go up
        (0.25, [2, -2, 6, -6], [1, -1, 2, -2]),  # the second: ties go away from zero
        (0.25, [1, 5, -1], [1, 2, 0]),  # both, where one rounding would give 0, 1, 0
        (1.5, [1, -1, 2**30], [2, -1, 3 * 2**29]),
    ],
)
def test_ties(scale, sums, expected, rule):
    assert rescale(np.array(sums), Requant.from_scale(scale, rule)).tolist() == expected


@pytest.mark.parametrize(
    ("activation", "scale", "zero_point", "expected"),
    [
        ("none", None, 5, (-128, 127)),
        ("relu", None, 5, (5, 127)),
        ("relu6", 0.1, -20, (-20, 40)),
        ("relu6", 12.0, 0, (0, 1)),
        ("relu6", 1e-44, -20, (-20, 127)),
        ("relu_n1_to_1", 0.4, 1, (-2, 4)),
    ],
)
def test_activation_bounds(activation, scale, zero_point, expected):
    assert activation_clamp(activation, scale, zero_point) == expected


@pytest.mark.parametrize(
    ("bits", "codes", "packed"),
    [
        (8, [-128, 5], [0x80, 0x05]),
        (4, [1, -8, -1], [0x81, 0x0F]),
        (2, [0, 1, -1, -2, 1], [0b10110100, 0b01]),
    ],
)
def test_weights_pack_lowest_bits_first(bits, codes, packed):
    assert pack(np.int8(codes), bits).tolist() == packed
