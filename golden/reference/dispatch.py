"""The functions that each operator registers with, and the steps that operators share."""

from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.base import Sums as Sums
from bittrue.golden.ops.elementwise import ScaledBinary
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.reductions import Mean
from bittrue.golden.ops.weighted import WeightedLayer
from bittrue.golden.quant.rounding import rescale

Codes = NDArray[np.int8]
Scaled = WeightedLayer | ScaledBinary | Mean | MatMul


@singledispatch
def evaluate(layer: Layer, *operands: Any) -> NDArray[Any]:
    """Compute the layer's output, for operands of its `input_shapes`."""
    raise TypeError(f"the golden model has no definition of {type(layer).__name__}")


@evaluate.register
def _scaled(layer: Scaled, *operands: Codes) -> Codes:
    scaled = rescale(accumulators(layer, *operands), layer.requant)
    return clamped(scaled + layer.output_zero_point, layer.clamp)


def table_index(x: Codes) -> NDArray[np.int16]:
    return x.astype(np.int16) + 128


def clamped(values: NDArray[Any], clamp: tuple[int, int]) -> Codes:
    return np.asarray(np.clip(values, *clamp), np.int8)


def accumulators(layer: Scaled, *operands: Codes) -> Sums:
    """Return the accumulators before requantization. They wrap at 32 bits, as in every backend."""
    return exact_sums(layer, *operands).astype(np.int32).astype(np.int64)


@singledispatch
def exact_sums(layer: Layer, *operands: Any) -> Sums:
    raise TypeError(f"{type(layer).__name__} has no accumulator")


def has_sums(layer: Layer) -> bool:
    return exact_sums.dispatch(type(layer)) is not exact_sums.dispatch(object)
