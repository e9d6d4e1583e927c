"""Each fault is made in a plain design of loops and fractions that shares no code with bittrue."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest

import bittrue
from bittrue.check import diagnosis
from bittrue.isa import fusion as gpu

RNG = np.random.default_rng(0)
X = RNG.integers(-128, 128, (3, 1, 5, 4, 4), np.int8)
W = RNG.integers(-3, 4, (6, 3, 2, 2), np.int8)
BIAS = RNG.integers(-99, 99, 6)
SCALE = Fraction(1, 4)
HALF = Fraction(1, 2)
ZEROS = {"input_zero_point": 9, "weight_zero_point": 1, "output_zero_point": -20}
REQUANT = bittrue.Requant(2**30, 1)
CONV = bittrue.Conv2d(
    X.shape[1:], W, REQUANT, bias=BIAS, padding=1, groups=2, clamp=(-100, 127), **ZEROS
)


def up(value):
    return math.floor(value + HALF)


def away(value):
    return up(value) if value >= 0 else -up(-value)


def design(
    x=X,
    w=W,
    bias=BIAS,
    zeros=(9, 1, -20),
    pad=None,
    rounded=lambda value: away(Fraction(up(2 * value), 2)),
    limit=lambda value: min(max(value, -100), 127),
):
    x_zero, w_zero, y_zero = zeros
    padded = np.full((3, 7, 6, 4), x_zero if pad is None else pad)
    padded[:, 1:-1, 1:-1] = x[:, 0]
    y = np.empty((3, 1, 5, 5, 6), np.int8)
    for n, _, row, column, channel in np.ndindex(y.shape):
        first = channel // 3 * 2
        patch = padded[n, row : row + 3, column : column + 2, first : first + 2]
        total = int(((patch - x_zero) * (w[channel].astype(int) - w_zero)).sum() + bias[channel])
        y[n, 0, row, column, channel] = limit(rounded(total * SCALE) + y_zero)
    return y


def wrapped(value):
    return (value + 128) % 256 - 128


def late(values, first):
    rows = values.reshape(len(values), -1)
    return np.array([[first, *row[:-1]] for row in rows], np.int8).reshape(values.shape)


def early(values, last):
    rows = values.reshape(len(values), -1)
    return np.array([[*row[1:], last] for row in rows], np.int8).reshape(values.shape)


def laid(order, values):
    return np.einsum(order, values).reshape(values.shape)


def check(y, layer=CONV, x=X):
    return bittrue.simulate(layer, "golden", input=x, expect=y)


def explained(*arguments):
    return check(*arguments).expect.mismatch.explained_by


FAULTS = {
    "rounding by rule single": lambda: design(rounded=up),
    "rounding once, with ties to even": lambda: design(rounded=round),
    "rounding once, with ties away from zero": lambda: design(rounded=away),
    "rounding twice, with ties upward": lambda: design(rounded=lambda v: up(HALF * up(2 * v))),
    "truncation downward": lambda: design(rounded=math.floor),
    "truncation toward zero": lambda: design(rounded=math.trunc),
    "truncation in the final shift": lambda: design(rounded=lambda v: up(2 * v) // 2),
    "padding with 0 in place of the input zero point": lambda: design(pad=0),
    "a missing ReLU": lambda: design(limit=lambda v: min(max(v, -128), 127)),
    "a missing bias": lambda: design(bias=[0] * 6),
    "a missing input zero point": lambda: design(zeros=(0, 1, -20)),
    "a missing weight zero point": lambda: design(zeros=(9, 0, -20)),
    "a missing output zero point": lambda: design(zeros=(9, 1, 0)),
    "the input read as unsigned": lambda: design(x=X.astype(int) & 255),
    "the weights read as unsigned": lambda: design(w=W.astype(int) & 255),
    "wrap-around in place of saturation": lambda: design(limit=lambda v: wrapped(max(v, -100))),
    "the input in NCHW order": lambda: design(x=laid("snhwc->snchw", X)),
    "the input with rows and columns swapped": lambda: design(x=laid("snhwc->snwhc", X)),
    "the output in NCHW order": lambda: laid("snhwc->snchw", design()),
    "the output with rows and columns swapped": lambda: laid("snhwc->snwhc", design()),
    "the weights in OIHW order": lambda: design(w=np.einsum("oihw->ohwi", W.reshape(6, 2, 3, 2))),
    "the weights in HWIO order": lambda: design(w=laid("ohwi->hwio", W)),
    "the weights with rows and columns swapped": lambda: design(w=laid("ohwi->owhi", W)),
    "the output one element late": lambda: late(design(), 77),
    "the output one element early": lambda: early(design(), -5),
    "the input one element late": lambda: design(x=late(X, 0)),
    "the input one element early": lambda: design(x=early(X, 9)),
    "the weights one element late": lambda: design(w=late(W[None], W.flat[-1])[0]),
    "the weights one element early": lambda: design(w=early(W[None], 0)[0]),
}
# A scale of 1/4 is exact in floats, so these rules round as the faults do.
TWINS = {
    "rounding once, with ties to even": ("rounding by rule float32",),
    "rounding once, with ties away from zero": ("rounding by rule float64",),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_unless_one_value_in_the_last_sample_is_unlike_it(name):
    y = FAULTS[name]()
    assert explained(y) == (*TWINS.get(name, ()), name)
    y[-1, 0, 2, 2, 4] ^= 8
    assert explained(y) == ()


@pytest.mark.parametrize("limit", [wrapped, lambda v: max(wrapped(v), -100)])
def test_wrapping_is_named_wherever_the_relu_is(limit):
    assert explained(design(limit=limit)) == ("wrap-around in place of saturation",)


def test_a_linear_layers_transposes():
    x, w = X.reshape(3, 10, 8) // 16, W.reshape(9, 8)
    layer = bittrue.Linear((10, 8), w, bittrue.Requant.from_scale(1.0))
    outputs = {
        "the input transposed": laid("sbi->sib", x).astype(int) @ w.T,
        "the weights transposed": x.astype(int) @ w.reshape(8, 9),
        "the output transposed": laid("sbo->sob", x.astype(int) @ w.T),
    }
    for name, y in outputs.items():
        assert explained(y.clip(-128, 127).astype(np.int8), layer, x) == (name,)


@pytest.mark.parametrize(
    ("rule", "multiplier", "bias", "got"),
    [
        ("q0.31", 2**30, 1, 1),  # 0.25 goes to 0.5 and then to 1
        ("q0.15", 2**30 - 2**14, 1, 1),  # only once the multiplier is rounded up to a half
    ],
)
def test_a_rule_that_rounds_twice_is_named(rule, multiplier, bias, got):
    layer = bittrue.Linear((1, 1), [[0]], bittrue.Requant(multiplier, 1, "single"), bias=bias)
    assert f"rounding by rule {rule}" in explained(np.int8([[got]]), layer, np.int8([[0]]))


def test_a_backends_mismatch_is_diagnosed(monkeypatch, tmp_path):
    unbiased = bittrue.Conv2d(
        X.shape[1:], W, REQUANT, padding=1, groups=2, clamp=CONV.clamp, **ZEROS
    )
    real = gpu.compile_layer
    monkeypatch.setattr(gpu, "compile_layer", lambda _, *rest, **kw: real(unbiased, *rest, **kw))
    report = bittrue.simulate(CONV, "ptx", input=X, out=tmp_path)
    assert report.backends["ptx"].mismatch.explained_by == ("a missing bias",)


def test_narrow_weights_are_unsigned_at_their_own_width():
    layer = bittrue.Linear((1, 2), [[-1, 2]], bittrue.Requant.from_scale(1.0), weight_bits=4)
    assert explained(np.int8([[51]]), layer, np.int8([[3, 3]])) == ("the weights read as unsigned",)


def test_random_corruption_has_no_explanation():
    rng, right = np.random.default_rng(1), design()
    for count in (1, 1, 1, 2, 3, 10, 100, right.size):
        y = right.copy()
        y.flat[rng.choice(y.size, count, replace=False)] ^= rng.integers(1, 128, count, np.int8)
        assert explained(y) == ()


def test_a_wrong_first_element_is_no_shift():
    layer = bittrue.Linear((1, 1), [[0]] * 4, REQUANT)
    assert explained(np.int8([[99, 0, 0, 0]]), layer, np.int8([[1]])) == ()


@pytest.mark.parametrize("rule", ["q0.31", "q0.15", "single", "float32", "float64"])
@pytest.mark.parametrize("shift", [-14, 0, 31])
@pytest.mark.filterwarnings("error")
def test_extreme_layers_are_diagnosed_without_an_error(rule, shift):
    largest = 2 ** bittrue.Requant(0, 0, rule).fraction_bits - 1
    requant = bittrue.Requant([largest, 0], shift, rule)
    weights = np.full((2, 3, 3, 1), -128)
    layer = bittrue.Conv2d((1, 1, 1, 1), weights, requant, bias=-(2**31), padding=1)
    x, y = np.full((1, 1, 1, 1), -128, np.int8), np.int8([[[[55, 66]]]])
    assert explained(y, layer, x) == ()


def test_the_text_and_the_json():
    report = check(design(rounded=round))
    assert str(report).endswith(
        "\n  every wrong value is explained by rounding by rule float32"
        "\n    or by rounding once, with ties to even"
    )
    assert json.loads(json.dumps(report.to_json()))["expect"]["mismatch"]["explained_by"] == [
        "rounding by rule float32",
        "rounding once, with ties to even",
    ]
    assert str(check(~design())).endswith(
        "unknown: none of the known bug patterns explains every wrong value"
    )


def test_a_pass_tries_nothing_and_a_failure_multiplies_out_only_its_wrong_sample(monkeypatch):
    channels, exact_sums = [], diagnosis.exact_sums

    def counted(layer, x):
        channels.append(len(layer.weights))
        return exact_sums(layer, x)

    monkeypatch.setattr(diagnosis, "exact_sums", counted)
    y = design()
    assert check(y).passed
    assert not channels
    y[2, 0, 1, 1, 5] ^= 8
    assert explained(y) == ()
    assert [count for count in channels if count > 1] == [6]
