"""The host's conversions, beyond plain int8."""

import numpy as np

from bittrue.golden import reference
from bittrue.golden.ops.conversions import Dequantize, Quantize


def test_int16_rounds_and_saturates():
    layer = Quantize((4,), 0.5, 1000, "even", dtype=np.int16)
    y = reference.evaluate(layer, np.float32([0.25, 500.75, -1e9, np.inf]))
    assert (y.dtype, y.tolist()) == (np.int16, [1000, 2002, -32768, 32767])
    back = reference.evaluate(Dequantize((4,), 0.5, 1000, np.int16), y)
    assert back.tolist() == [0, 501, -16884, 15883.5]


def test_adjustments_come_first_and_can_be_undone():
    adjustments = [("add", np.float32([-100, -50])), ("divide", np.float32(4))]
    layer, x = Quantize((2,), 0.5, 3, "even", adjustments=adjustments), np.float32([120, 40])
    y = reference.evaluate(layer, x)
    assert y.tolist() == [13, -2]
    assert reference.conversions.unquantized(layer, y).tolist() == x.tolist()
