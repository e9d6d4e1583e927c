"""Sub-byte weights: two's complement codes, lowest bits first."""

import numpy as np
from numpy.typing import NDArray


def pack(codes: NDArray[np.integer], bits: int) -> NDArray[np.uint8]:
    """Packs the last axis, filling its last byte with zeros."""
    planes = np.unpackbits(
        codes.astype(np.uint8)[..., None], axis=-1, count=bits, bitorder="little"
    )
    return np.packbits(planes.reshape(*codes.shape[:-1], -1), axis=-1, bitorder="little")


def unpack(packed: NDArray[np.uint8], bits: int, count: int) -> NDArray[np.int8]:
    """The first `count` codes along the last axis."""
    planes = np.unpackbits(packed, axis=-1, count=count * bits, bitorder="little")
    low = np.packbits(planes.reshape(*packed.shape[:-1], count, bits), axis=-1, bitorder="little")
    return (low[..., 0] << 8 - bits).view(np.int8) >> 8 - bits
