"""Fixed kernels at the corners of the datapath."""

import numpy as np
import pytest

from bittrue import Conv2d, ExecutionError, InputError, Linear, Requant
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Capacity, Options
from bittrue.tb.simulator import Simulator
from support.rtl import check_kernel


def conv(shape, outputs, kernel=3, groups=1, **options):
    random = np.random.default_rng(1)
    weights = random.integers(-128, 128, (outputs, kernel, kernel, shape[-1] // groups))
    scale = 0.008 / np.sqrt(weights[0].size)
    return Conv2d(shape, weights, Requant.from_scale(scale), groups=groups, **options)


def test_outputs_that_come_faster_than_the_port_takes_them_are_throttled():
    layer = conv((1, 12, 12, 2), 40, kernel=1)
    design = check_kernel(layer, Options(16, in_lanes=2, requantisers=8))
    assert design.cycles < 12 * 12 * 40 + 100


def test_rows_start_while_the_input_is_still_arriving():
    layer = conv((1, 32, 32, 16), 16, padding="same")
    design = check_kernel(layer, Options(16))
    assert layer.macs / (16 * design.cycles) > 0.99


@pytest.mark.parametrize("code", [-128, 127])
def test_narrowed_accumulators_hold_the_worst_sum(code):
    layer = Linear((1, 256), np.full((2, 256), -128), Requant.from_scale(2.0**-16))
    design = check_kernel(layer, Options(4), np.full((1, 256), code, np.int8))
    assert ".AccBits(24)" in design.sources["linear_kernel.sv"]


def test_a_missing_image_is_an_error():
    design = generate(conv((1, 3, 3, 1), 1), Options(1))
    del design.images["weights/conv2d_w.mem"]
    with Simulator(design) as simulator, pytest.raises(ExecutionError, match=r"conv2d_w\.mem"):
        simulator.run(np.zeros((1, 9), np.int8))


def test_a_layer_too_big_for_a_writable_design_is_refused():
    with pytest.raises(InputError, match=r"needs \d+ weight words, and the writable design has 8"):
        generate(conv((1, 3, 3, 16), 16), Options(), Capacity(weight_words=8))
