"""The bench around real designs."""

from dataclasses import replace

import numpy as np
import pytest

from bittrue.errors import ExecutionError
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


def run_with_weight_image(rewrite):
    """Run a design whose weight words, at 72 bits, are read by readmem.h."""
    rng = np.random.default_rng(0)
    layer = Linear((1, 7), rng.integers(-128, 128, (9, 7)), Requant.from_scale(3e-3))
    design = generate(layer, Options(lanes=9))
    (name,) = (name for name in design.images if name.endswith("_w.mem"))
    images = {**design.images, name: rewrite(design.images[name])}
    x = rng.integers(-128, 128, layer.input_shape, dtype=np.int8)
    with Simulator(replace(design, images=images)) as simulator:
        return simulator.run(x).outputs, evaluate(layer, x)


@pytest.mark.parametrize(
    "rewrite",
    [
        str.upper,
        str.rstrip,
        lambda text: text.replace("\n", "\r\n").replace("\r", " // first\r", 1),
        lambda text: "0\n" * len(text.split()) + "@0\n" + text,
    ],
    ids=["capitals", "no last newline", "comment", "address"],
)
def test_a_wide_image_may_have_any_form_that_readmemh_takes(rewrite):
    np.testing.assert_array_equal(*run_with_weight_image(rewrite))


def test_a_wide_image_that_is_short_is_an_error():
    with pytest.raises(ExecutionError, match="has only 6 of its 7 words"):
        run_with_weight_image(lambda text: text.partition("\n")[2])
