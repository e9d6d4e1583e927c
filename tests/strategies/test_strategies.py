from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bittrue.golden import reference
from bittrue.golden.ops.expression import operand
from bittrue.isa.compile import compile_layer
from bittrue.strategies import cases
from bittrue.strategies.formulas import random_formula
from bittrue.strategies.weighted import tuned_cases


def saturated_share(y, clamp, zero_point):
    """The share of outputs at a limit, leaving out a ReLU's zeros unless they are all there is."""
    live = y[y != clamp[0]] if clamp[0] == zero_point else y
    return np.isin(live, clamp).mean() if live.size else 1.0


def features(case):
    layer, conv = case.layer, case.layer.as_conv()
    y, sums = reference.evaluate(layer, case.input), reference.accumulators(layer, case.input)
    inside = (y > layer.clamp[0]) & (y < layer.clamp[1])
    ties = inside & (sums * layer.requant.scale % 1 == 0.5)
    flags = {
        "unsaturated": saturated_share(y, layer.clamp, layer.output_zero_point) < 0.5,
        "positive tie": (ties & (sums > 0)).any(),
        "negative tie": (ties & (sums < 0)).any(),
        "scale above 1": (inside & (layer.requant.scale > 1)).any(),
        "large sum": (inside & (np.abs(sums) > 2**28)).any(),
        "wraps": (sums != reference.exact_sums(layer, case.input)).any(),
        "all -128": (case.input == -128).all(),
        "no bias": not layer.has_bias,
        "weight zero points": len(set(layer.weight_zero_point)) > 1,
        "depthwise": conv.groups > 1 == conv.weights.shape[3],
        "grouped": min(conv.groups, conv.weights.shape[3]) > 1,
        "dilated": max(conv.window.dilation) > 1,
        "uneven padding": conv.window.pad_before != conv.window.pad_after,
        "kernel past the image": conv.window.kernel[0] > conv.window.image[0],
        "batch": layer.input_shape[0] > 1,
    }
    return flags | dict.fromkeys([layer.kind, layer.weight_bits, layer.requant.rule], True)


def test_cases_reach_every_corner_and_are_mostly_unsaturated():
    seen, count = Counter(), 400

    @settings(max_examples=count)
    @given(cases())
    def tally(case):
        seen.update({feature: int(present) for feature, present in features(case).items()})

    tally()
    assert {"conv2d", "linear", 8, 4, 2, "q0.31", "q0.15"} < set(seen)
    assert min(seen.values()) > 0, seen
    assert seen["unsaturated"] > 0.7 * count


@pytest.mark.parametrize("path", ["tiled", "tensor"])
@settings(max_examples=10)
@given(data=st.data())
def test_tuned_cases_suit_their_kernel(path, data):
    assert compile_layer(data.draw(tuned_cases(path)).layer, "ptx", prefer=path).path == path


def test_a_formula_whose_operand_is_simplified_away_still_reads_it():
    x = operand(0, (3,))
    for seed in range(1500):
        assert random_formula(np.random.default_rng(seed), [x], 1).output_shape == (3,)
