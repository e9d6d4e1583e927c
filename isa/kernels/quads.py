"""What the kernels that multiply four bytes at a time share.

Padding reads as the input's zero point, so every output has every tap, and

    sum((x - xz) * (w - wz)) = sum(x * w) - wz * sum(x) - xz * sum(w - wz)

modulo 2**32. The last term is a constant of the channel, and joins the bias.
"""

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.weighted import Conv2d

QUAD = 4  # the bytes of a word, and the words of the widest load
EACH_BYTE = 0x01010101


def in_each_byte(code: int) -> int:
    return code % 256 * EACH_BYTE


def folded_bias(conv: Conv2d, spare_terms: int = 0) -> NDArray[np.int32]:
    """Return the bias plus the constant term.

    A sum may run on for `spare_terms` with x = xz and w = 0.
    """
    rows = conv.weights.reshape(len(conv.weights), -1)
    zero_points = conv.weight_zero_point.astype(np.int64)
    centred = rows.sum(axis=1, dtype=np.int64) - (rows.shape[1] + spare_terms) * zero_points
    return np.asarray(conv.bias - conv.input_zero_point * centred).astype(np.int32)


def excess(bits: int) -> int:
    """Return the offset that makes narrow weights unsigned, so a shift and a mask unpack four."""
    return 0 if bits == 8 else 1 << (bits - 1)


def unpacked_zero_points(conv: Conv2d) -> NDArray[np.int64]:
    """Return the weights' zero points plus the excess, so that subtracting them removes it."""
    return conv.weight_zero_point.astype(np.int64) + excess(conv.weight_bits)
