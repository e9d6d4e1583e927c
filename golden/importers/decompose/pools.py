"""Pooling as expressions, for integers that are too wide for the 8-bit pooling layers."""

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.importers.steps import Steps
from bittrue.golden.ops.expression import Expression, constant, select
from bittrue.golden.ops.movement import Pad
from bittrue.golden.ops.window import Window


def windows(steps: Steps, x: Expression, window: Window, fill: int) -> Expression:
    """Return an NHWC image's windows, with each window's rows and columns on two more axes."""
    if window.is_padded:
        sides = zip(window.pad_before, window.pad_after, strict=True)
        x = steps.add(Pad(x.shape, [(0, 0), *sides, (0, 0)], fill, x.dtype), x)
    batch, height, width, channels = x.shape
    pitches = np.array([width * channels, channels])
    moves = height * pitches[0], *(pitches * window.stride), 1, *(pitches * window.dilation)
    places = np.ogrid[tuple(map(slice, (batch, *window.output, channels, *window.kernel)))]
    first, *rest = (constant(place * move) for place, move in zip(places, moves, strict=True))
    return x.take(sum(rest, first))


def divided(sums: Expression, counts: NDArray[np.int64]) -> Expression:
    """Divide sums of int16 values by their `counts`, with ties away from zero."""
    # A reciprocal that is rounded up, with as many bits as the dividend, gives the exact quotient.
    places = 15 + 2 * np.frexp(counts)[1].astype(np.int64)
    size = (abs(sums) + counts // 2) * -(-(1 << places) // counts) >> places
    return select(sums < 0, -size, size)
