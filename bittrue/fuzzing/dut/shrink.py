"""The way from a failing input to a simpler one."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bittrue.check.dut_inputs import Codes


def shrink(codes: Codes, zeros: Codes, fails: Callable[[Codes], bool]) -> Codes:
    """Puts ever shorter stretches at their zero points, then brings the rest as near as will do."""
    best = codes

    def improves(where: NDArray[np.intp] | int, values: Codes | int) -> bool:
        nonlocal best
        candidate = best.copy()
        candidate[where] = values
        if failed := fails(candidate):
            best = candidate
        return failed

    while True:
        before, length = best, len(best)
        while length:
            left = np.flatnonzero(best != zeros)
            for start in range(0, len(left), length):
                improves(left[start : start + length], zeros[left[start : start + length]])
            length = min(length, len(left)) // 2
        for place in np.flatnonzero(best != zeros).tolist():
            passing = int(zeros[place])
            while abs(int(best[place]) - passing) > 1:
                middle = (int(best[place]) + passing) // 2
                if not improves(place, middle):
                    passing = middle
        if best is before:
            return best
