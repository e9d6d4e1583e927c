"""Real models on all five backends."""

import numpy as np
import pytest

import bittrue
from bittrue.backends import BACKENDS
from bittrue.rtlgen.generate import capacity_for, generate
from bittrue.rtlgen.options import Options
from bittrue.tb.simulator import Simulator
from support.mlperf import CONVOLUTIONS, recorded_layer


@pytest.mark.parametrize("backend", BACKENDS)
def test_anomaly_detection_gives_what_tflite_micro_did(models, backend):
    report = bittrue.simulate(models / "ad.tflite", backend, input=models / "ad.npz")
    assert report.passed, str(report)
    assert (report.layers, report.macs, report.backends[backend].compared) == (10, 264_192, 6_688)
    expected = np.load(models / "ad.npz")["output_micro"]
    np.testing.assert_array_equal(report.outputs[backend], expected, strict=True)


@pytest.mark.parametrize("backend", [name for name in BACKENDS if name != "rtl"])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_each_convolution_on_a_gpu(models, name, backend):
    for index in CONVOLUTIONS[name]:
        graph, x, y = recorded_layer(models, name, index)
        report = bittrue.simulate(graph, backend, input=x)
        assert report.passed, str(report)
        np.testing.assert_array_equal(report.outputs[backend], y, strict=True)


def test_each_convolution_in_rtl(models):
    """One writable build serves all 45, where a kernel each would take minutes to compile."""
    recorded = {
        f"{name} layer {index}": recorded_layer(models, name, index)
        for name, indices in CONVOLUTIONS.items()
        for index in indices
    }
    layers = [graph.nodes[0].layer for graph, _, _ in recorded.values()]
    capacity = capacity_for(layers, Options())
    designs = [generate(layer, Options(), capacity) for layer in layers]
    with Simulator(designs[0]) as simulator:
        for design, (label, (_, x, y)) in zip(designs, recorded.items(), strict=True):
            result = simulator.run(x.reshape(1, -1), design, stress=False)
            np.testing.assert_array_equal(result.outputs.reshape(y.shape), y, label)


def test_a_model_layer_as_its_own_rtl_kernel(models):
    _, x, y = recorded_layer(models, "kws", 1)
    report = bittrue.simulate(models / "kws.tflite", "rtl", layer=1, input=x, expect=y)
    assert report.passed, str(report)
