"""Summarize where a tensor differs, and by how much, as a heat map of bounded size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.graph import Tensor

LEVELS = (1, 2, 4, 16, 64)  # the least error of levels 1 and up; level 0 is right
MAX_CHANNELS = 16
_IMAGE_CELLS = 32, 32
_MATRIX_CELLS = 48, 64
_IMAGE = ("batch", "channel", "y", "x")

Levels = NDArray[np.uint8]


@dataclass(frozen=True)
class Axis:
    name: str  # empty for a lone row, which needs no labels
    size: int
    step: int  # the elements that share a cell


@dataclass(frozen=True)
class Grid:
    title: str
    rows: Axis
    columns: Axis
    cells: tuple[str, ...]  # by row, a digit for each cell: the worst level in it
    wrong: int
    outputs: int
    first: tuple[int, int] | None  # the cell of the first wrong element


@dataclass(frozen=True)
class HeatMap:
    unit: str
    samples: int
    whole: Grid
    by_channel: Grid | None = None  # the rest is for an image of several channels
    channels: tuple[Grid, ...] = ()  # some of those that differ
    more_channels: int = 0  # that differ too


def heat_map(
    got: Tensor, expected: Tensor, wrong: Tensor, axes: Sequence[str], first: Sequence[int]
) -> HeatMap:
    """Build a heat map.

    The tensors and `first` have a sample axis before `axes`. `axes` is empty if their names are
    unknown.
    """
    levels, samples = np.zeros(wrong.shape, np.uint8), len(wrong)
    levels[wrong] = _levels(got[wrong], expected[wrong])
    unit = "units in the last place" if got.dtype.kind == "f" else "codes"
    sizes = dict(zip(axes, wrong.shape[1:], strict=False))
    if sizes.keys() != set(_IMAGE) or sizes["y"] == sizes["x"] == 1:
        return HeatMap(unit, samples, _matrix(levels, axes, first))

    order = [0, *(1 + axes.index(name) for name in _IMAGE)]
    *_, channel, y, x = (first[axis] for axis in order)
    images = levels.transpose(order).reshape(-1, sizes["channel"], sizes["y"], sizes["x"])
    whole = _grid("all channels", images.reshape(-1, sizes["y"], sizes["x"]), "y", "x", (y, x))
    if sizes["channel"] == 1:
        return HeatMap(unit, samples, whole)

    across = images.transpose(0, 2, 3, 1).reshape(-1, 1, sizes["channel"])
    by_channel = _grid("by channel", across, "", "channel", (0, channel), _MATRIX_CELLS)
    differing = np.flatnonzero(across.any(axis=(0, 1))).tolist()
    shown = sorted([channel, *[each for each in differing if each != channel][: MAX_CHANNELS - 1]])
    channels = tuple(
        _grid(f"channel {each}", images[:, each], "y", "x", (y, x) if each == channel else None)
        for each in shown
    )
    return HeatMap(unit, samples, whole, by_channel, channels, len(differing) - len(shown))


def _levels(got: Tensor, expected: Tensor) -> NDArray[np.intp]:
    with np.errstate(all="ignore"):
        if got.dtype.kind == "f":
            error = np.abs(got.astype(np.float64) - expected) / np.spacing(np.abs(expected))
        else:  # a float64 would lose a small difference between two int64
            larger, smaller = (
                pick(got, expected).astype(np.uint64) for pick in (np.maximum, np.minimum)
            )
            error = (larger - smaller).astype(np.float64)
    # A NaN sorts above every level, and a zero of the wrong sign is still wrong.
    return np.maximum(np.digitize(error, LEVELS), 1)


def _matrix(levels: Levels, axes: Sequence[str], first: Sequence[int]) -> Grid:
    """Plot the last axis against the others or, for a vector, against the samples."""
    shape, index = levels.shape[1:] or (1,), first[1:] or (0,)
    names = axes or [f"axis {n}" for n in range(len(shape))]
    outer = [name for name, size in zip(names[:-1], shape[:-1], strict=True) if size > 1]
    if outer:
        stack = levels.reshape(len(levels), -1, shape[-1])
        row = int(np.ravel_multi_index(index[:-1], shape[:-1]))
    else:
        stack, row = levels.reshape(1, -1, shape[-1]), first[0]
    rows = " and ".join(outer) or ("sample" if len(levels) > 1 else "")
    return _grid("the whole tensor", stack, rows, names[-1], (row, index[-1]), _MATRIX_CELLS)


def _grid(
    title: str,
    stack: Levels,
    row_name: str,
    column_name: str,
    first: tuple[int, int] | None,
    most: tuple[int, int] = _IMAGE_CELLS,
) -> Grid:
    """Reduce the planes of `stack` to one grid, by overlaying them."""
    worst = stack.max(axis=0)
    rows, columns = (
        Axis(name, size, math.ceil(size / limit))
        for name, size, limit in zip((row_name, column_name), worst.shape, most, strict=True)
    )
    for n, axis in enumerate((rows, columns)):
        worst = np.maximum.reduceat(worst, range(0, axis.size, axis.step), axis=n)
    cells = tuple(row.tobytes().decode() for row in worst + np.uint8(ord("0")))
    cell = first and (first[0] // rows.step, first[1] // columns.step)
    return Grid(title, rows, columns, cells, int(np.count_nonzero(stack)), stack.size, cell)
