"""What declining each saving adds to a ternary convolution on 16 lanes, in Yosys's ECP5 cells."""

from collections.abc import Iterator

import numpy as np
from figure import Figure

import bittrue

# The split is fixed so that only one thing changes at a time.
SPLIT = {"in_lanes": 1, "requantisers": 1, "banks": 1}
MULTIPLIERS = {"ternary_fast_path": False}
# Each option, and the others that must be declined first.
DECLINED = [
    ({}, MULTIPLIERS),
    (MULTIPLIERS, {"fast_mac": False}),
    (MULTIPLIERS, {"weight_bits": 4}),
    (MULTIPLIERS, {"weight_bits": 8}),
    ({}, {"accumulator_bits": 32}),
    ({}, {"requant_precision": "q0.31"}),
    ({}, {"shared_requant": False}),
    ({}, {"fuses_relu": True}),
]


def cells(options: dict[str, object]) -> dict[str, int]:
    random = np.random.default_rng(0)
    layer = bittrue.Conv2d(
        (1, 8, 8, 64),
        random.integers(-1, 2, (64, 3, 3, 64)),
        bittrue.Requant.from_scale(0.0217, "q0.15"),
        bias=random.integers(-500, 500, 64),
        padding="same",
        input_zero_point=-3,
    )
    built = bittrue.synthesize(layer, lanes=16, options=SPLIT | options, route=False)
    return {"LUT4s": built.lut, "FFs": built.ff, "DSPs": built.dsp, "RAMs": built.bram}


def measure() -> Iterator[Figure]:
    for unit, count in cells({}).items():
        # The requantiser takes one DSP, so the ternary array has none.
        yield Figure("every saving taken", count, unit, at_most=1 if unit == "DSPs" else None)
    for first, option in DECLINED:
        before, after = cells(first), cells(first | option)
        name = ", ".join(f"{key}={value}".lower() for key, value in option.items())
        for unit in before:
            yield Figure(name, after[unit] - before[unit], unit)
