"""Records which bytes of each buffer a run loads and stores, and which steps do so."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Footprint(NamedTuple):
    """One buffer's. The native loop only ever sets entries, so all cores share them."""

    loaded: NDArray[np.bool_]  # for each byte
    stored: NDArray[np.bool_]
    steps: NDArray[np.uint64]  # for each step, whether it accessed the buffer

    @classmethod
    def empty(cls, size: int, steps: int, room: int = 0) -> "Footprint":
        """`room` is the size of the variable that the buffer is the start of, if there is one."""
        loaded, stored = (np.zeros(max(size, room), bool)[:size] for _ in range(2))
        return cls(loaded, stored, np.zeros(steps, np.uint64))
