"""Derive a layer's integers from a model's float32 scales, as the runtimes do."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant

ACTIVATIONS = {
    "none": (-math.inf, math.inf),
    "relu": (0.0, math.inf),
    "relu6": (0.0, 6.0),
    "relu_n1_to_1": (-1.0, 1.0),
}


def requant_from_scales(
    input_scale: float, weight_scale: ArrayLike, output_scale: float, rule: str = "q0.31"
) -> Requant:
    return Requant.from_scale(product_scale(input_scale, weight_scale, output_scale, rule), rule)


def product_scale(
    input_scale: float, weight_scale: ArrayLike, output_scale: float, rule: str = "q0.31"
) -> NDArray[np.float64]:
    product = as_stored("input_scale", input_scale) * as_stored("weight_scale", weight_scale)
    if rule == "float32":
        with np.errstate(over="ignore"):
            product = product.astype(np.float32)  # `Requant.from_scale` rounds the quotient
    return product / as_stored("output_scale", output_scale)


def activation_clamp(
    activation: str, scale: float | None, zero_point: int, ends: tuple[int, int] = validate.INT8
) -> tuple[int, int]:
    """Return the lowest and highest quantized output under a fused activation."""

    def quantized(bound: float) -> int:
        steps = bound
        if 0 < abs(bound) < math.inf:
            if scale is None:
                raise InputError(f"the activation {activation} needs output_scale")
            with np.errstate(over="ignore"):
                quotient = float(np.float32(bound) / np.float32(as_stored("output_scale", scale)))
            steps = np.trunc(quotient + math.copysign(0.5, quotient))
        return int(np.clip(zero_point + steps, *ends))

    low, high = ACTIVATIONS[activation]
    return quantized(low), quantized(high)


def xnnpack_clamp(
    activation: str, scale: float, zero_point: int, offset: int = 0
) -> tuple[int, int]:
    """Return the clamp as XNNPACK computes it.

    It adds the file's zero point, which is `offset` above the graph's, in float32, and then rounds
    to even.
    """
    with np.errstate(over="ignore"):
        steps = np.array(ACTIVATIONS[activation], np.float32) / np.float32(scale)
    low, high = np.clip(np.rint(steps + np.float32(zero_point + offset)) - offset, *validate.INT8)
    return int(low), int(high)


def as_stored(what: str, scale: ArrayLike) -> NDArray[np.float64]:
    """Check a scale, and round it to float32 as a model's file would."""
    given = np.asarray(scale)
    if given.dtype.kind not in "fiu" or given.ndim > 1 or not given.size:
        raise InputError(f"{what} must be a number or a list of numbers")
    with np.errstate(over="ignore", invalid="ignore"):
        stored = given.astype(np.float32).astype(np.float64)
    if (bad := given[~((stored > 0) & (stored < math.inf))]).size:
        raise InputError(f"{what} must be a positive float32, not {bad[0]}")
    return stored
