"""Pseudo-random values that stay the same in every release, which numpy's do not promise."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def integers(
    purpose: str, seed: int, shape: Sequence[int], span: Sequence[int]
) -> NDArray[np.int64]:
    """Return values within `span`, inclusive. docs/targets.md states this rule: never change it."""
    low, high = span
    stream = hashlib.shake_128(f"{purpose}:{seed}".encode()).digest(4 * math.prod(shape))
    words = np.frombuffer(stream, "<u4").astype(np.uint64)
    offsets = (words * np.uint64(high - low + 1)) >> np.uint64(32)
    return (offsets.astype(np.int64) + low).reshape(shape)


def reals(purpose: str, seed: int, shape: Sequence[int]) -> NDArray[np.float64]:
    """Return multiples of 2^-24 from -1 to 1. They fill a float32, so rounding errors show."""
    return integers(purpose, seed, shape, (-(2**24), 2**24)) / 2**24
