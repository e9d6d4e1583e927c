from fractions import Fraction

import numpy as np
import pytest

import bittrue
from bittrue import FloatAdd, FloatConv2d, FloatLinear, FloatMul, FloatRelu, HalfLinear, InputError
from bittrue.golden.reference.floats import evaluate_float, fma, within_tolerance

TINY = 2.0**-126
RELU, ADD = FloatRelu((1, 4)), FloatAdd((1, 4))


def singles(*values):
    return np.array(values, np.float32)


def test_fma_is_the_nearest_float_to_the_exact_result():
    rng = np.random.default_rng(0)
    a, b, c = np.ldexp(rng.normal(size=(3, 600)), rng.integers(-70, 10, (3, 600))).astype("f")
    for *operands, got in zip(a, b, c, fma(a, b, c), strict=True):
        x, y, z = (Fraction(float(each)) for each in operands)
        near = got, np.nextafter(got, np.float32(9e9)), np.nextafter(got, np.float32(-9e9))
        errors = [abs(Fraction(float(each)) - (x * y + z)) for each in near]
        assert errors[0] == min(errors)


def test_fma_does_not_round_twice():
    """The product lies on a tie, which an addend too small for float64 breaks."""
    a = singles(1 + 2**-12, 1 + 2**-12)
    assert fma(a, a, singles(2**-80, -(2**-80))).tolist() == [1 + 2**-11 + 2**-23, 1 + 2**-11]


def test_sums_start_from_the_bias_and_go_in_order():
    layer = FloatLinear((1, 3), [[1, 1, 1]], bias=2**24)
    assert evaluate_float(layer, singles([1, -(2**24), 1])).item() == 1


def test_a_padded_tap_is_skipped():
    layer = FloatConv2d(
        (1, 1, 1, 1), singles(np.inf, 2, np.nan).reshape(1, 1, 3, 1), padding="same"
    )
    assert evaluate_float(layer, singles([[[3]]])).item() == 6


def test_flushing_takes_operands_and_results():
    a, b = singles(TINY / 2, -TINY, TINY), singles(4, 0.5, 1)
    assert evaluate_float(FloatMul((3,)), a, b).tolist() == [2 * TINY, -TINY / 2, TINY]
    flushed = evaluate_float(FloatMul((3,)), a, b, flush=True)
    assert flushed.tobytes() == singles(0, -0.0, TINY).tobytes()


def test_relu_gives_plus_zero():
    assert (
        evaluate_float(RELU, singles(np.nan, -0.0, -1, 2)).tobytes()
        == singles(0, 0, 0, 2).tobytes()
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_the_tolerance_refuses_a_lost_product_and_two_steps_of_error(dtype):
    rng = np.random.default_rng(1)
    layer = HalfLinear((8, 64), rng.uniform(0.5, 1, (8, 64)), dtype=dtype, bias=1)
    x = rng.uniform(0.5, 1, (8, 64)).astype(layer.input_dtype)
    y = evaluate_float(layer, x)
    assert within_tolerance(layer, x, y).all()
    assert not within_tolerance(layer, x, (y.view(np.uint16) + 2).view(y.dtype)).any()
    assert not within_tolerance(layer, x, np.full_like(y, np.nan)).any()
    x[:, 0] = 0
    assert not within_tolerance(layer, x, y).any()


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"y": (ADD, "x", "z"), "z": (RELU, "y")}, "a cycle: 'y' -> 'z' -> 'y'"),
        ({"y": (ADD, "x", "q")}, "'y' reads 'q', which is not an input, and no layer writes it"),
        ({"y": (ADD, "x")}, "reads 2, not 1 tensors"),
        ({"z": (RELU, "x")}, "no layer writes the output 'y'"),
        ({"y": RELU}, "must be given as"),
        ({"y": (RELU, "x"), "x": (RELU, "y")}, "'x' is an input"),
        ({"y": (FloatRelu((5,)), "z"), "z": (RELU, "x")}, r"reads shape \(5,\)"),
        ({"y": (RELU, "z"), "z": (HalfLinear((1, 4), np.eye(4)), "x")}, "'z' is float16"),
    ],
)
def test_bad_graphs(layers, message):
    with pytest.raises(InputError, match=message):
        bittrue.build_graph(layers, ["x"], ["y"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('kind="linear"\ndtype="float64"', "unknown dtype"),
        ('kind="linear"\ndtype="float16"\nweights=[[1e6, 1]]', "too large for float16"),
        ('kind="linear"\ndtype="float32"\nweights=[["a", 1]]', "must hold real numbers"),
        ('kind="linear"\ndtype="float32"\nweights=[[1, 1]]\nshift=1', "unknown key 'shift'"),
        ('kind="linear"\ndtype="float32"\nweights={seed=1}', "need the key 'output_channels'"),
        ('kind="elementwise"\ndtype="float16"\noperations=["relu"]', "only a linear layer"),
        ('kind="elementwise"\ndtype="float32"\noperations=["sub"]', "unknown operation"),
    ],
)
def test_bad_files(tmp_path, keys, message):
    (tmp_path / "a.toml").write_text(f"input_shape=[1, 2]\n{keys}")
    with pytest.raises(InputError, match=message):
        bittrue.load(tmp_path / "a.toml")
