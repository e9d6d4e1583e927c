"""What the layers that only move data compute."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from bittrue.golden.ops.movement import Concat, Constant, Pad, Reshape, View
from bittrue.golden.reference.dispatch import Codes, evaluate, table_index


@evaluate.register
def _constant(layer: Constant) -> Codes:
    return layer.codes


@evaluate.register
def _reshape(layer: Reshape, x: NDArray[Any]) -> NDArray[Any]:
    return x.reshape(layer.output_shape)


@evaluate.register
def _view(layer: View, x: NDArray[Any]) -> NDArray[Any]:
    flat, strides = x.ravel(), [stride * x.itemsize for stride in layer.strides]
    return as_strided(flat[layer.offset :], layer.output_shape, strides).copy()


@evaluate.register
def _pad(layer: Pad, x: Codes) -> Codes:
    return np.pad(x, layer.sizes, constant_values=layer.fill)


@evaluate.register
def _concat(layer: Concat, *operands: Codes) -> Codes:
    pairs = zip(operands, layer.tables, strict=True)
    return np.concatenate([x if t is None else t[table_index(x)] for x, t in pairs], layer.axis)
