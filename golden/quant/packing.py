"""Pack sub-byte weights: two's complement, lowest bits first."""

import numpy as np
from numpy.typing import NDArray


def pack(values: NDArray[np.integer], bits: int) -> NDArray[np.uint8]:
    """Packs the last axis, filling its last byte with zeros."""
    planes = np.unpackbits(
        values.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little"
    )
    return np.packbits(planes.reshape(*values.shape[:-1], -1), axis=-1, bitorder="little")
