"""What each runtime's softmax computes."""

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.softmax import ONE, SUM_LIMIT, SUM_SHIFT, Softmax, reciprocal, times
from bittrue.golden.quant.rounding import round_away, shift_away
from bittrue.golden.reference.dispatch import evaluate

Floats = NDArray[np.float32]


@evaluate.register
def _softmax(layer: Softmax, x: NDArray[np.int8]) -> NDArray[np.int8]:
    powers = layer.table[x.max(-1, keepdims=True).astype(np.int64) - x].astype(np.int64)
    total = np.minimum(shift_away(powers, SUM_SHIFT).sum(-1, keepdims=True), SUM_LIMIT)
    length = np.frexp(total)[1].astype(np.int64)  # in bits: 20 to 29
    inverse = np.minimum(2 * reciprocal(total << (31 - length)), ONE)
    shares = shift_away(times(inverse, powers), length + 3)
    return np.asarray(np.minimum(shares, 255) - 128, np.int8)


@evaluate.register
def _float_softmax(layer: FloatSoftmax, x: NDArray[np.int8]) -> NDArray[np.int8]:
    powers, total = _powers_and_total(layer.table, x)
    steps = np.rint(powers.astype(np.float64) * layer.steps / total)
    codes: NDArray[np.int8] = np.minimum(steps + layer.output_zero_point, 127).astype(np.int8)
    return codes


@evaluate.register
def _reciprocal_softmax(layer: ReciprocalSoftmax, x: NDArray[np.int8]) -> NDArray[np.int8]:
    powers, total = _powers_and_total(layer.table, x)
    shares = powers * (1 / (total * np.float32(layer.output_scale)))
    steps = np.trunc(shares + np.float32(0.5)) if layer.adds_half else round_away(shares)
    return np.asarray(np.minimum(steps + layer.output_zero_point, 127), np.int8)


def _powers_and_total(table: Floats, x: NDArray[np.int8]) -> tuple[Floats, Floats]:
    powers = table[x.max(axis=-1, keepdims=True).astype(np.int16) - x]
    return powers, powers.cumsum(axis=-1, dtype=np.float32)[..., -1:]  # unlike sum, in order
