"""The bench around real designs."""

import numpy as np

from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import evaluate
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Capacity, Options
from bittrue.tb.simulator import Simulator


def test_one_simulator_runs_layers_of_any_size():
    rng, options = np.random.default_rng(0), Options(lanes=4)
    layers = [
        Linear((rows, inputs), rng.integers(-128, 128, (outputs, inputs)), Requant.from_scale(3e-3))
        for rows, inputs, outputs in [(2, 9, 5), (128, 1, 512), (1, 3, 2)]
    ]
    designs = [generate(layer, options, Capacity()) for layer in layers]
    with Simulator(designs[0]) as simulator:
        for layer, design in zip(layers, designs, strict=True):
            x = rng.integers(-128, 128, layer.input_shape, dtype=np.int8)
            run = simulator.run(x.reshape(1, -1), design)
            np.testing.assert_array_equal(run.outputs[0], evaluate(layer, x).ravel())
