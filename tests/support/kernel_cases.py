"""Layers that between them take every path through the GPU kernels."""

import zlib

import numpy as np

from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import accumulators


def build(name):
    """The named layer and an input for it. Its scales keep most outputs off the clamp."""
    kind, input_shape, weight_shape, options = CASES[name]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    options = dict(options)
    rule, per_channel = options.pop("rule", "q0.31"), options.pop("per_channel", True)
    limit = 2 ** (options.get("weight_bits", 8) - 1)
    weights = rng.integers(-limit, limit, weight_shape)
    x = rng.integers(-128, 128, input_shape, np.int8)
    if options.pop("with_bias", True):
        options["bias"] = rng.integers(-40 * limit, 40 * limit, len(weights))
    spread = accumulators(kind(input_shape, weights, Requant(1, 0), **options), x).std()
    scales = 50 / max(spread, 1) * rng.uniform(0.3, 1.5, len(weights) if per_channel else 1)
    return kind(input_shape, weights, Requant.from_scale(scales, rule), **options), x


ZERO_POINTS = {"input_zero_point": -7, "output_zero_point": 5}
PLAIN = {"with_bias": False, "per_channel": False}

CASES = {
    "same": (
        Conv2d,
        (1, 16, 16, 8),
        (19, 3, 3, 8),
        {"padding": "same", "clamp": (5, 127), **ZERO_POINTS},
    ),
    "valid": (Conv2d, (1, 6, 7, 3), (4, 3, 2, 3), PLAIN),
    "pointwise": (Conv2d, (1, 4, 8, 27), (8, 1, 1, 27), {"input_zero_point": -128}),
    "uneven": (
        Conv2d,
        (3, 9, 7, 5),
        (6, 2, 3, 5),
        {"stride": (2, 3), "dilation": (3, 2), "padding": (4, 0, 1, 5), **ZERO_POINTS},
    ),
    "grouped": (
        Conv2d,
        (2, 5, 5, 30),
        (9, 3, 3, 10),
        {"groups": 3, "padding": 1, "weight_zero_point": range(-128, 128, 30), **ZERO_POINTS},
    ),
    "depthwise": (
        Conv2d,
        (1, 7, 7, 5),
        (15, 3, 3, 1),
        {"groups": 5, "padding": "same", "stride": 2, "weight_bits": 4, **ZERO_POINTS},
    ),
    "ternary": (
        Conv2d,
        (1, 5, 4, 17),
        (7, 2, 2, 17),
        {"weight_bits": 2, "weight_zero_point": -1, "rule": "q0.15", **ZERO_POINTS},
    ),
    "one-output": (Conv2d, (1, 3, 3, 2), (1, 3, 3, 2), {"weight_bits": 4}),
    "linear": (Linear, (1, 203), (37, 203), ZERO_POINTS),
    "linear-batch": (Linear, (2, 3, 40), (11, 40), {"weight_bits": 4, "rule": "q0.15", **PLAIN}),
    "linear-far-offsets": (Linear, (1, 19), (700, 19), {"weight_zero_point": 127}),
    "scale-near-one": (Linear, (9, 1), (13, 1), {"weight_bits": 2, "with_bias": False}),
}
