"""C library functions whose last bit affects a runtime's results."""

import math

import numpy as np
from numpy.typing import NDArray

_STEPS = 32  # of the table of powers of two
# 2**r for |r| up to half a step, highest power first.
_CUBIC = (
    *map(float.fromhex, ("1.c6af84b912394p-5", "1.ebfce50fac4f3p-3", "1.62e42ff0c52d6p-1")),
    1,
)


def expf(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """Compute exp as glibc 2.27 and later do: in float64, but not always correctly rounded."""
    power = np.clip(x.astype(np.float64), -200, 200) / math.log(2)
    tabled = np.rint(power * _STEPS) / _STEPS
    with np.errstate(over="ignore", under="ignore"):
        return np.asarray(np.exp2(tabled) * np.polyval(_CUBIC, power - tabled), np.float32)
