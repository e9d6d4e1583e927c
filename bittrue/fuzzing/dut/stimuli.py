"""Inputs for a model that is fixed, and the way from a failing one to a simpler one."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.weighted import Conv2d, WeightedLayer

Codes = NDArray[np.int8]
Texture = Callable[[np.random.Generator, int, int, Layer], NDArray[np.integer]]


def _near_zero(rng: np.random.Generator, size: int, zero: int, _: Layer) -> NDArray[np.integer]:
    reach = 2 ** rng.integers(7)
    return zero + rng.integers(-reach, reach + 1, size)


def _sparse(rng: np.random.Generator, size: int, zero: int, _: Layer) -> NDArray[np.integer]:
    return np.where(rng.random(size) < 0.1, rng.integers(-128, 128, size), zero)


def _worst_sum(rng: np.random.Generator, size: int, _: int, layer: Layer) -> NDArray[np.integer]:
    """Extremes that all pull one output channel the same way, wherever its filter lines up."""
    if not isinstance(layer, WeightedLayer):
        return np.full(size, rng.choice([-128, 127]))
    channel = rng.integers(len(layer.weights))
    positive = layer.weights[channel] > layer.weight_zero_point[channel]
    if isinstance(layer, Conv2d):
        window = layer.window
        axes = zip(window.image, window.pad_before, window.dilation, window.kernel, strict=True)
        rows, columns = ((np.arange(n) + pad) // step % k for n, pad, step, k in axes)
        positive = np.tile(positive[rows][:, columns], layer.groups)
    return np.resize(np.where(positive == rng.integers(2), 127, -128), size)


# Each takes the tensor's size, its zero point and the first layer to read it.
TEXTURES: dict[str, Texture] = {
    "uniform": lambda rng, size, *_: rng.integers(-128, 128, size),
    "near the zero point": _near_zero,
    "sparse": _sparse,
    "a worst-case sum": _worst_sum,
    "only extremes": lambda rng, size, *_: rng.choice([-128, 127], size),
    "one value everywhere": lambda rng, size, *_: np.full(
        size, rng.choice([-128, 127, 0, rng.integers(-128, 128)])
    ),
}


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
