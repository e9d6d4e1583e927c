"""Every backend against the golden model, over shapes, options and data."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import bittrue
from bittrue.golden.quant.rounding import FLOAT_RULES
from bittrue.golden.reference import evaluate
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Capacity, Options
from bittrue.strategies import cases
from bittrue.tb.simulator import Simulator
from support.slow import long


@pytest.mark.parametrize(
    ("backend", "arch"),
    [*((isa, "gfx1100") for isa in ("ptx", "sass", "rdna", "air")), ("rdna", "gfx1030")],
)
@settings(max_examples=100)
@given(cases())
def test_gpu_kernels(backend, arch, case):
    report = bittrue.simulate(case.layer, backend, input=case.input, arch=arch)
    assert report.passed, str(report)


@pytest.mark.parametrize("float_rule", FLOAT_RULES)
def test_rtl_in_one_live_simulation(float_rule):
    lacking = set(FLOAT_RULES) - {float_rule}

    def writable(layer):
        return generate(layer, Options(), Capacity(float_rule=float_rule))

    with Simulator(writable(bittrue.load("linear").nodes[0].layer)) as simulator:

        @settings(max_examples=120)
        @given(cases().filter(lambda case: case.layer.requant.rule not in lacking), st.booleans())
        def check(case, stress):
            result = simulator.run(case.input.reshape(1, -1), writable(case.layer), stress)
            expected = evaluate(case.layer, case.input)
            np.testing.assert_array_equal(result.outputs.reshape(expected.shape), expected)

        check()


@pytest.mark.parametrize("lanes", [long(1), 5, long(32)])
@settings(max_examples=2, phases=[Phase.generate])  # each shrinking step would be a build
@given(cases().filter(lambda case: case.layer.macs > 500))
def test_rtl_kernels(lanes, case):
    report = bittrue.simulate(case.layer, "rtl", input=case.input, lanes=lanes)
    assert report.passed, str(report)
