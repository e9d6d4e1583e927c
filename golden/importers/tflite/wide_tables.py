"""The tables that the runtimes interpolate in, for 16-bit activations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.expression import Expression, constant, minimum, select, wrap
from bittrue.golden.ops.fixed_point import shift_up
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import round_away

Floats = NDArray[np.floating[Any]]


def _sigmoids() -> NDArray[np.int64]:
    """Return the sigmoid in Q0.16, in steps of 1/24.

    Each entry is moved by half the error at the middle of the segment that starts there.
    """
    start, middle, end = (2**16 / (1 + np.exp((-np.arange(255) - n) / 24)) for n in (0, 0.5, 1))
    return np.append(np.rint(start - ((start + end) / 2 - middle) / 2), 2**16 - 1).astype(np.int64)


def thirds(x: Expression, scale: float) -> Expression:
    """Rescale `x` to the scale that `logistic` and `tanh` take, which is a third of 2**-12."""
    multiplier, places = scale * 3 * 2**12, 0
    while multiplier <= (2**15 - 1) / 2 and places <= 30:
        multiplier, places = multiplier * 2, places + 1
    return shift_up(x * int(multiplier), places)


def logistic(x: Expression) -> Expression:
    """Compute the logistic function in Q0.15."""
    upper = _sigmoid(abs(x), 9, (2**15 - 1) << 10)
    return wrap(shift_up(select(x < 0, 2**25 - 1 - upper, upper), 10), 16)


def tanh(x: Expression) -> Expression:
    """Compute tanh in Q0.15."""
    size = _sigmoid(abs(x), 8, (2**16 - 1) << 8) - 2**23
    return wrap(shift_up(select(x < 0, -1 - size, size), 8), 16)


def _sigmoid(size: Expression, bits: int, beyond: int) -> Expression:
    row, table = size >> bits, _sigmoids()
    within = minimum(row, len(table) - 2)
    slope = constant(np.diff(table)).take(within)
    line = (constant(table).take(within) << bits) + (size & (1 << bits) - 1) * slope
    return select(row < len(table) - 1, line, beyond)


def tabulate(
    function: Callable[[NDArray[Any]], Floats],
    x: tuple[float, int],
    y: tuple[float, int],
    real: type[np.floating[Any]] = np.float32,
) -> NDArray[np.int64]:
    """Return 513 values across the input's range. `x` and `y` are each (scale, zero point)."""
    (first, last), (lowest, highest) = (
        real(scale) * (np.array(validate.INT16, real) - zero) for scale, zero in (x, y)
    )
    with np.errstate(all="ignore"):
        step, inverse = (last - first) / 512, 2**16 / (highest - lowest)
        places = first + np.arange(513, dtype=real) * step
        values = function(places) * inverse
        starts = round_away(values[:-1])
        middles = round_away(function(places[:-1] + step / 2) * inverse)
        errors = round_away((values[1:] + starts) / 2) - middles
        end = round_away(function(np.array([last])) * inverse)
        table = np.append(starts - round_away(errors / 2), end)
    return np.asarray(np.clip(np.nan_to_num(table), *validate.INT16), np.int64)


def interpolate(table: NDArray[Any], x: Expression) -> Expression:
    """Interpolate an int16 value in a table from `tabulate`."""
    row, slopes = (x >> 7) + 256, np.diff(table).astype(np.int16)
    return wrap(constant(table).take(row) + shift_up(constant(slopes).take(row) * (x & 127), 7), 16)
