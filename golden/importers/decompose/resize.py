"""Bilinear interpolation in integers."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.importers.decompose.movement import taken
from bittrue.golden.importers.steps import Steps
from bittrue.golden.ops.expression import Expression, constant


class Neighbours(NamedTuple):
    """Each output's two inputs along an axis, and the upper one's weight out of 2**bits."""

    lower: NDArray[np.int64]
    upper: NDArray[np.int64]
    weight: NDArray[np.int64]
    bits: int

    @classmethod
    def of(cls, lower: NDArray[Any], upper: NDArray[Any], weight: NDArray[Any], bits: int) -> Self:
        """Make one with the fewest bits that keep the weights exact."""
        shares = np.where(lower == upper, 0, weight).astype(np.int64)
        used = int(np.bitwise_or.reduce(shares)) | 1 << bits
        spare = (used & -used).bit_length() - 1
        return cls(lower.astype(np.int64), upper.astype(np.int64), shares >> spare, bits - spare)


def interpolated(steps: Steps, x: Expression, rows: Neighbours, columns: Neighbours) -> Expression:
    """Return the resized image times 2**(rows.bits + columns.bits), with axes 0 and 1 merged."""
    batch, _, width, channels = x.shape
    taller = steps.compute(_between(x, 1, rows), "resize")
    return _between(taller.reshape(batch, len(rows.lower), width, channels), 2, columns)


def _between(x: Expression, axis: int, neighbours: Neighbours) -> Expression:
    lower, upper = (taken(x, axis, constant(indices)) for indices in neighbours[:2])
    return (lower << neighbours.bits) + (upper - lower) * neighbours.weight[:, None]
