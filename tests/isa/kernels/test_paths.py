"""The choice of kernel, and the dot-product kernels on seeded random layers."""

import numpy as np
import pytest

import bittrue
from bittrue.errors import InputError
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import FLOAT_RULES, FRACTION_BITS, Requant
from bittrue.golden.reference import accumulators, evaluate
from bittrue.isa.compile import compile_layer
from bittrue.isa.regalloc import OutOfRegistersError
from support.programs import every_target, every_text_target, execute, judge

RULES = sorted({*FRACTION_BITS, *FLOAT_RULES})
each_path = pytest.mark.parametrize("path", ["dot", "tiled"])


def random_layer(seed, path):
    """A layer that suits the path, and an input. Most outputs stay off the clamp."""
    rng = np.random.default_rng(seed)
    bits, depth = (8, 4, 2)[seed % 3], int(rng.choice([4, 8, 12, 16, 32]))
    outputs = int(rng.choice([4, 8, 16, 32] if path == "tiled" else [1, 3, 4, 6, 8]))
    if seed % 4 == 3:
        kind, options = Linear, {}
        shape = int(rng.choice([128, 131] if path == "tiled" else [1, 7, 70])), depth
        weight_shape = outputs, depth
    else:
        kind, groups = Conv2d, int(rng.integers(1, 3))
        options = {
            "groups": groups,
            "stride": (1, rng.integers(1, 3)),
            "dilation": rng.integers(1, 3, 2),
            "padding": rng.integers(0, 3, 4) if seed % 5 else 0,
        }
        shape = (3, 11, 17, depth * groups) if path == "tiled" else (1, 5, 7, depth * groups)
        weight_shape = outputs * groups, *rng.integers(1, 4, 2), depth
    limit, channels = 2 ** (bits - 1), weight_shape[0]
    weights, x = rng.integers(-limit, limit, weight_shape), rng.integers(-128, 128, shape, np.int8)
    options |= {
        "weight_bits": bits,
        "bias": rng.integers(-40 * limit, 40 * limit, channels),
        "input_zero_point": rng.integers(-128, 128),
        "weight_zero_point": rng.integers(-limit, limit, channels) if seed % 2 else 0,
        "output_zero_point": rng.integers(-20, 20),
    }
    spread = accumulators(kind(shape, weights, Requant(1, 0), **options), x).std()
    scales = 40 / max(spread, 1) * rng.uniform(0.3, 1.5, channels)
    return kind(shape, weights, Requant.from_scale(scales, RULES[seed % len(RULES)]), **options), x


def check(program, layer, x, isa):
    expected = evaluate(layer, x)
    np.testing.assert_array_equal(execute(program, isa, expected, x=x), expected)


@every_target
@each_path
@pytest.mark.parametrize("seed", range(12))
def test_a_path_equals_the_golden_model(seed, path, target):
    layer, x = random_layer(seed, path)
    program = compile_layer(layer, *target, path=path)
    assert program.path == path
    check(program, layer, x, target[0])


@every_text_target
@each_path
@pytest.mark.parametrize("seed", range(3))
def test_the_judge_accepts_a_path(seed, path, target):
    judge(compile_layer(random_layer(seed, path)[0], *target, path=path).text, *target)


@every_target
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_sums_wrap_with_extreme_codes_and_zero_points(bits, target):
    weights = np.full((4, 64), -(2 ** (bits - 1)))
    zero_points = {"input_zero_point": 127, "weight_zero_point": [127, -128, 127, -128]}
    bias = [2**31 - 1, -(2**31), 0, 0]
    layer = Linear((2, 64), weights, Requant(2**30, 24), bias=bias, weight_bits=bits, **zero_points)
    x = np.repeat(np.int8([[-128], [127]]), 64, axis=1)
    check(compile_layer(layer, *target, path="dot"), layer, x, target[0])


@pytest.mark.parametrize("isa", ["sass", "rdna"])
@each_path
def test_a_squeezed_kernel_is_right_or_refused(path, isa):
    layer, x = random_layer(0, "tiled")
    texts, refusals = set(), []
    for registers in (3, 16, 24, 32, 40, 56, 128):
        try:
            program = compile_layer(layer, isa, path=path, registers=registers)
        except OutOfRegistersError as error:
            refusals.append(str(error))
            continue
        check(program, layer, x, isa)
        texts.add(program.text)
    assert len(texts) > 1
    assert "does not fit in 3 " in refusals[0]
    assert "are live at instruction" in refusals[0]


def pointwise(size, inputs, outputs):
    return Conv2d((1, size, size, inputs), np.ones((outputs, 1, 1, inputs), int), Requant(1, 0))


@pytest.mark.parametrize(
    ("shape", "path"),
    [((4, 8, 8), "plain"), ((64, 31, 32), "plain"), ((32, 32, 19), "dot"), ((64, 64, 64), "tiled")],
)
def test_the_shape_picks_the_path(shape, path):
    assert compile_layer(pointwise(*shape), "rdna", "gfx1030").path == path


@pytest.mark.parametrize("isa", ["ptx", "sass", "rdna", "air"])
@each_path
def test_a_built_in_shows_the_path(path, isa):
    report = bittrue.simulate(path, isa)
    assert report.passed
    assert report.backends[isa].notes == [f"kernels by path: 1 {path}"]


def test_a_tight_budget_falls_back_to_another_path():
    assert compile_layer(pointwise(64, 64, 64), "rdna", registers=10).path == "dot"


@pytest.mark.parametrize(
    ("path", "message"),
    [("dot", "the dot path does not suit this conv2d layer in ptx"), ("x", "must be one of")],
)
def test_a_path_that_does_not_apply_is_refused(path, message):
    with pytest.raises(InputError, match=message):
        compile_layer(pointwise(4, 3, 4), "ptx", path=path)


@pytest.mark.parametrize("bits", [8, 4, 2])
def test_weights_stay_packed(bits):
    layer = Linear((2, 32), np.ones((8, 32), int), Requant(1, 0), weight_bits=bits)
    assert compile_layer(layer, "ptx", path="dot").constants["w"].nbytes == 8 * 32 * bits // 8
