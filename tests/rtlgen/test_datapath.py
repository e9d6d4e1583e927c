"""The datapath in every arrangement, against the golden model and the cycle model."""

import numpy as np
import pytest
from hypothesis import given, settings

from bittrue import Conv2d, ExecutionError, InputError, Linear, Requant
from bittrue.golden.reference import evaluate
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Capacity, Options
from bittrue.strategies import cases
from bittrue.tb.lint import lint
from bittrue.tb.simulator import Simulator

ARRANGEMENTS = [
    Options(1),
    Options(7, requantisers=4),
    Options(24, in_lanes=8, requantisers=1),
    Options(128, in_lanes=1, requantisers=8),
]


def conv(shape, outputs, kernel=3, groups=1, **options):
    random = np.random.default_rng(1)
    weights = random.integers(-128, 128, (outputs, kernel, kernel, shape[-1] // groups))
    scale = 0.008 / np.sqrt(weights[0].size)
    return Conv2d(shape, weights, Requant.from_scale(scale), groups=groups, **options)


def check(simulator, design, layer, x=None):
    if x is None:
        x = np.random.default_rng(2).integers(-128, 128, layer.input_shape, np.int8)
    run = simulator.run(x.reshape(1, -1), design)
    np.testing.assert_array_equal(run.outputs[0], evaluate(layer, x).ravel())
    assert run.cycles[0] == design.cycles


@pytest.mark.parametrize("options", ARRANGEMENTS, ids=repr)
def test_every_arrangement_gives_the_golden_bits_in_the_predicted_cycles(options):
    first = generate(conv((1, 3, 3, 1), 1), options, Capacity())
    assert lint(first) == ""
    with Simulator(first) as simulator:

        @settings(max_examples=30, deadline=None, derandomize=True)
        @given(cases())
        def agrees(case):
            check(simulator, generate(case.layer, options, Capacity()), case.layer, case.input)

        agrees()


def test_outputs_that_come_faster_than_the_port_takes_them_are_throttled():
    layer = conv((1, 12, 12, 2), 40, kernel=1)
    design = generate(layer, Options(16, in_lanes=2, requantisers=8))
    with Simulator(design) as simulator:
        check(simulator, design, layer)
    assert design.cycles < 12 * 12 * 40 + 100


def test_rows_start_while_the_input_is_still_arriving():
    layer = conv((1, 32, 32, 16), 16, padding="same")
    design = generate(layer, Options(16))
    with Simulator(design) as simulator:
        check(simulator, design, layer)
    assert layer.macs / (16 * design.cycles) > 0.99


@pytest.mark.parametrize("code", [-128, 127])
def test_narrowed_accumulators_hold_the_worst_sum(code):
    layer = Linear((1, 256), np.full((2, 256), -128), Requant.from_scale(2.0**-16))
    design = generate(layer, Options(4))
    assert ".AccBits(24)" in design.sources["linear_kernel.sv"]
    with Simulator(design) as simulator:
        check(simulator, design, layer, np.full((1, 256), code, np.int8))


def test_a_missing_image_is_an_error():
    design = generate(conv((1, 3, 3, 1), 1), Options(1))
    del design.images["weights/conv2d_w.mem"]
    with Simulator(design) as simulator, pytest.raises(ExecutionError, match=r"conv2d_w\.mem"):
        simulator.run(np.zeros((1, 9), np.int8))


def test_a_layer_too_big_for_a_writable_design_is_refused():
    with pytest.raises(InputError, match=r"needs \d+ weight words, and the writable design has 8"):
        generate(conv((1, 3, 3, 16), 16), Options(), Capacity(weight_words=8))
