"""Each saving is taken where it is safe, can be declined, and is refused where it is not safe."""

import numpy as np
import pytest

import bittrue
from bittrue import Conv2d, InputError, Linear, Requant
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Options, read_options
from support.rtl import check_kernel

SAVINGS = {
    "FastMac": 1,
    "Ternary": 1,
    "SharedRequant": 1,
    "MultiplierBits": 15,
    "HasClamp": 0,
    "WeightBits": 2,
    "AccBits": 13,
}


def frugal():
    """Every saving is safe for it. Its weights use all four two-bit codes."""
    weights = np.random.default_rng(0).integers(-2, 2, (5, 3, 3, 3))
    requant = Requant.from_scale(0.07, "q0.15")
    return Conv2d((1, 5, 4, 3), weights, requant, padding="same", input_zero_point=-9)


def demanding():
    """No saving is safe for it."""
    requant = Requant.from_scale([0.001, 0.002])
    return Linear((1, 2), [[127, -128], [3, 4]], requant, weight_zero_point=-5, clamp=(0, 127))


def parameters(target, **options):
    return bittrue.info(target, options=options).rtl.parameters


def test_savings_are_taken_only_where_they_are_safe():
    assert SAVINGS.items() <= parameters(frugal()).items()
    assert "ternary_fast_path=true" in str(bittrue.info(frugal()))
    assert not SAVINGS.items() & parameters(demanding()).items()


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ({}, {}),
        ({"ternary_fast_path": False, "fuses_relu": True}, {"Ternary": 0, "HasClamp": 1}),
        ({"fast_mac": False, "shared_requant": False}, {"FastMac": 0, "SharedRequant": 0}),
        ({"weight_bits": 4, "requant_precision": "Q0.31"}, {"WeightBits": 4, "MultiplierBits": 31}),
        ({"accumulator_bits": 32, "in_lanes": 2, "banks": 16}, {"AccBits": 32, "Banks": 16}),
        ({"ternary_fast_path": False, "lut_lanes": 3}, {"LutLanes": 3}),
    ],
)
def test_an_override_changes_the_hardware_and_not_the_results(options, changed):
    assert changed.items() <= parameters(frugal(), **options).items()
    check_kernel(frugal(), read_options(4, options))


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ({"fast_mac": True}, "less their zero points, the weights need 9 bits, not 8"),
        ({"ternary_fast_path": True}, "it needs fast_mac and 2-bit weights"),
        ({"shared_requant": True}, "a layer has more than one scale"),
        ({"requant_precision": "q0.15"}, "a multiplier has more than 15 bits"),
        ({"fuses_relu": False}, "a layer has a fused activation"),
        ({"weight_bits": 4}, "the weights need 8 bits"),
        ({"accumulator_bits": 12}, "some input gives a sum of 16 bits"),
    ],
)
def test_an_option_that_would_change_results_is_refused(option, reason, tmp_path):
    with pytest.raises(InputError, match=f"would change the results: {reason}"):
        bittrue.generate(demanding(), "rtl", tmp_path, options=option)
    with pytest.raises(InputError, match=reason):
        bittrue.info(demanding(), options=option)


def test_equal_scales_that_round_differently_are_not_shared():
    layer = Linear((1, 1), [[1], [1]], Requant([2**30, 2**29], [1, 0]))
    assert parameters(layer)["SharedRequant"] == 0


def test_weight_zero_points_fold_into_the_weights_if_those_still_fit():
    layer = Linear((1, 3), [[9, 10, 11]], Requant.from_scale(0.3), weight_zero_point=10)
    assert {"FastMac": 1, "WeightBits": 2}.items() <= parameters(layer).items()
    check_kernel(layer, read_options(2, {}))


def test_presets_trade_size_for_cycles(examples):
    size, balance, latency = (
        bittrue.info(examples / "tinyconv.tflite", lanes=32, options={"preset": preset}).rtl
        for preset in ("size", "balance", "latency")
    )
    assert size.cycles > balance.cycles > latency.cycles
    assert size.parameters["Requantisers"] < latency.parameters["Requantisers"]


def test_info_predicts_the_simulated_cycles(examples):
    model = examples / "tinyconv.tflite"
    described = bittrue.info(model)
    assert described.rtl.cycles == bittrue.simulate(model, "rtl").backends["rtl"].cycles < 20_000
    assert sum(layer.cycles for layer in described.layers) == described.rtl.cycles - 1


def test_units_that_a_model_does_not_use_are_left_out():
    absent = dict.fromkeys(["HasMax", "HasProduct", "TablePages", "IndexBits", "ColumnBits"], 0)
    assert absent.items() <= parameters("linear").items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fast_mak": True}, "did you mean 'fast_mac'"),
        ({"preset": "tiny"}, "preset: unknown value 'tiny'"),
        ({"fast_mac": "maybe"}, "fast_mac: expected `bool`"),
        ({"banks": 2, "in_lanes": 4}, r"banks \(2\) must be at least in_lanes"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        bittrue.info("linear", options=options)


def test_writable_hardware_depends_on_the_shapes_alone():
    def trained(seed, spread):
        random = np.random.default_rng(seed)
        weights = random.integers(-spread, spread, (5, 7), endpoint=True)
        scale = random.uniform(0.5, 1, 5) / (4 * spread) if seed else 0.25
        return bittrue.Linear((1, 7), weights, bittrue.Requant.from_scale(scale), bias=[seed] * 5)

    layers = trained(0, 1), trained(1, 127)
    first, second = (generate(layer, Options(writable=True)) for layer in layers)
    assert first.sources == second.sources
    assert first.upload != second.upload
    assert generate(layers[0], Options()).sources != generate(layers[1], Options()).sources
    for layer in layers:
        assert bittrue.simulate(layer, "rtl", options={"writable": True})


@pytest.mark.long
@pytest.mark.parametrize("options", [{"in_lanes": 2}, {"in_lanes": 16, "writable": True}])
def test_the_most_lanes(options):
    weights = np.random.default_rng(0).integers(-128, 128, (261, 19))
    layer = Linear((5, 19), weights, Requant.from_scale(0.002))
    assert bittrue.simulate(layer, "rtl", lanes=256, options={"requantisers": 1, **options})
