"""Describes a layer in Python and checks it on every backend: python examples/own_layer.py"""

import numpy as np

import bittrue

random = np.random.default_rng(0)
layer = bittrue.Conv2d(
    input_shape=(1, 8, 8, 3),
    weights=random.integers(-127, 128, (5, 3, 3, 3)),
    requant=bittrue.Requant.from_scale(0.0012),
    bias=random.integers(-5000, 5000, 5),
    padding="same",
    input_zero_point=-3,
)
report = bittrue.simulate(layer, input=random.integers(-128, 128, (4, 8, 8, 3)))
print(report)
raise SystemExit(report.exit_code)
