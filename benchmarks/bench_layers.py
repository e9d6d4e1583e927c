"""Single 3x3 convolutions, on the RTL and in each interpreter."""

from collections.abc import Iterator

import numpy as np
from figure import Figure, square_conv

import bittrue
from bittrue.golden.reference.dispatch import evaluate
from bittrue.isa.compile import compile_layer
from bittrue.sim.run import load


def measure() -> Iterator[Figure]:
    layer = square_conv(32, 16, 16)
    report = bittrue.simulate(layer, "rtl", lanes=16)
    cycles = report.backends["rtl"].cycles
    if not (report.passed and cycles):
        raise SystemExit(str(report))
    busy = 100 * layer.macs / (16 * cycles)
    yield Figure("multipliers busy, 32x32x16 to 16, 16 lanes", busy, "%", at_least=90)

    layer = square_conv(32, 32, 32)
    x = np.random.default_rng(0).integers(-128, 128, layer.input_shape, np.int8)
    for isa in ("ptx", "sass", "rdna", "air"):
        program = compile_layer(layer, isa)
        buffers = {**program.constants, "x": x, "y": np.zeros(layer.output_shape, np.int8)}
        kernel = load(program.text, isa, program.launch)
        best = min((kernel.run(buffers) for _ in range(3)), key=lambda outcome: outcome.seconds)
        np.testing.assert_array_equal(best.buffers["y"], evaluate(layer, x))
        rate = layer.macs / best.seconds / 1e6
        yield Figure(f"{isa} interpreter, 32x32x32 to 32", rate, "M MAC/s", at_least=20)
