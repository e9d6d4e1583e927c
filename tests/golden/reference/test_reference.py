"""The golden model against the same definition in plain loops and fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings

from bittrue import Conv2d, Linear, Requant
from bittrue.golden.reference import accumulators, evaluate
from bittrue.strategies import cases

HALF = Fraction(1, 2)
IDENTITY = Requant.from_scale(1.0)


def naive_sums(layer, x):
    conv = layer.as_conv()
    window, image, weights = (
        conv.window,
        x.reshape(conv.input_shape).tolist(),
        conv.weights.tolist(),
    )
    outputs, *_, group_inputs = conv.weights.shape
    for n, y, z, channel in np.ndindex(conv.output_shape):
        total = int(conv.bias[channel])
        first = channel // (outputs // conv.groups) * group_inputs
        for i, j, k in np.ndindex(conv.weights.shape[1:]):
            row = y * window.stride[0] + i * window.dilation[0] - window.pad_before[0]
            column = z * window.stride[1] + j * window.dilation[1] - window.pad_before[1]
            if 0 <= row < window.image[0] and 0 <= column < window.image[1]:
                weight = weights[channel][i][j][k] - int(conv.weight_zero_point[channel])
                total += (image[n][row][column][first + k] - conv.input_zero_point) * weight
        yield channel, (total + 2**31) % 2**32 - 2**31


def away(value):
    return math.floor(abs(value) + HALF) * (1 if value > 0 else -1)


def as_float(value, bits):
    """To a significand of `bits` bits; `round` takes a Fraction's ties to even."""
    unit = Fraction(2) ** (math.floor(abs(value) * 2**100).bit_length() - 100 - bits)
    return round(value / unit) * unit


def naive_output(layer, channel, total):
    multiplier, shift = int(layer.requant.multiplier[channel]), int(layer.requant.shift[channel])
    scale = Fraction(multiplier, 2**layer.requant.fraction_bits) / Fraction(2) ** shift
    right = 2 ** max(shift, 0)
    rounded = {
        "single": math.floor(total * scale + HALF),
        "float32": round(as_float(as_float(total, 24) * scale, 24)),
        "float64": away(as_float(total * scale, 53)),
    }.get(layer.requant.rule, away(Fraction(math.floor(total * scale * right + HALF), right)))
    return min(max(rounded + layer.output_zero_point, layer.clamp[0]), layer.clamp[1])


@settings(max_examples=150)
@given(cases())
def test_matches_plain_loops(case):
    assume(case.layer.macs < 30_000)
    sums = list(naive_sums(case.layer, case.input))
    assert accumulators(case.layer, case.input).ravel().tolist() == [total for _, total in sums]
    got = evaluate(case.layer, case.input)
    assert got.shape == case.layer.output_shape
    assert got.ravel().tolist() == [naive_output(case.layer, *each) for each in sums]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"padding": "valid"}, [[12, 16], [24, 28]]),
        ({"padding": "SAME"}, [[12, 16, 9], [24, 28, 15], [15, 17, 9]]),
        ({"padding": "same", "stride": 2}, [[12, 9], [15, 9]]),
        ({"padding": (1, 0, 0, 0)}, [[3, 5], [12, 16], [24, 28]]),
        ({"padding": (0, 1)}, [[5, 12, 16, 9], [11, 24, 28, 15]]),
        ({"dilation": 2}, [[20]]),
        ({"padding": "same", "stride": 2, "input_zero_point": 1}, [[8, 7], [13, 8]]),
        ({"weight_zero_point": 2, "output_zero_point": 5}, [[-7, -11], [-19, -23]]),
        ({"bias": -20, "clamp": (0, 6)}, [[0, 0], [4, 6]]),
    ],
)
def test_box_filter_over_one_to_nine(options, expected):
    layer = Conv2d((1, 3, 3, 1), np.ones((1, 2, 2, 1), int), IDENTITY, **options)
    x = np.arange(1, 10, dtype=np.int8).reshape(1, 3, 3, 1)
    assert evaluate(layer, x)[0, :, :, 0].tolist() == expected


def test_sums_wrap_at_32_bits():
    layer = Linear((1, 1), [[1]], IDENTITY, bias=2**31 - 1)
    assert evaluate(layer, np.int8([[0], [1]])).tolist() == [[127], [-128]]
