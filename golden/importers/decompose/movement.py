"""Gathers and rearrangements, expressed as strided views wherever possible."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.steps import Steps
from bittrue.golden.ops.base import checked_shape
from bittrue.golden.ops.expression import Expression, constant
from bittrue.golden.ops.movement import Concat, View, view

_FEW_RUNS = 4  # up to this many evenly spaced runs become views; more, one formula


def gathered(
    steps: Steps, x: Expression, axis: int, indices: NDArray[Any], kind: str = "gather"
) -> Expression:
    """Gather as numpy.take does along `axis`, for constant indices that are not negative."""
    size, flat = x.shape[axis], np.asarray(indices, np.int64).ravel()
    shape = (*x.shape[:axis], *np.shape(indices), *x.shape[axis + 1 :]) or (1,)
    checked_shape("the output's shape", shape)
    if not 0 <= flat.min() <= flat.max() < size:
        raise InputError(f"an index outside 0 to {size - 1}")
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])

    def run(start: int, sizes: Sequence[int], moves: Sequence[int]) -> Expression:
        strides = [size * inner, *(move * inner for move in moves), 1]
        layer = View(x.shape, (outer, *sizes, inner), strides, start * inner, x.dtype, kind)
        return steps.add(layer, x).reshape(outer, -1, inner)

    if grid := _grid(flat):
        return run(flat[0], *grid).reshape(*shape)
    if runs := _runs(flat):
        parts = [run(start, [count], [move]) for start, count, move in runs]
        joined = Concat([part.shape for part in parts], 1, dtype=x.dtype)
        return steps.add(joined, *parts).reshape(*shape)
    return steps.compute(taken(x, axis, constant(flat)), kind, x.dtype).reshape(*shape)


def taken(x: Expression, axis: int, indices: Expression) -> Expression:
    """Gather as an expression, of shape (the axes before, the indices, the axes after).

    Each of the three is flattened. `indices` is a constant with one axis, or any expression of
    shape (n, 1).
    """
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    if len(indices.shape) == 1:
        indices = constant(indices.value[:, None])
    starts = constant(np.arange(outer).reshape(-1, 1, 1) * x.shape[axis] * inner)
    return x.take(starts + indices * inner + constant(np.arange(inner)))


def tiled(x: Expression, repeats: Sequence[int], kind: str = "tile") -> View:
    """Return the layer for numpy.tile. Its output has each repeat as a separate axis."""
    if len(repeats) != len(x.shape):
        raise InputError(f"{len(repeats)} repeats for an input of shape {x.shape}")
    sizes, strides = [], []
    for axis, repeat in enumerate(repeats):
        sizes += [repeat, x.shape[axis]]
        strides += [0, math.prod(x.shape[axis + 1 :])]
    return View(x.shape, sizes, strides, 0, x.dtype, kind)


def rearranged(
    steps: Steps, x: Expression, split: Sequence[int], axes: Sequence[int], kind: str
) -> Expression:
    """Reads `x` in the shape `split`, and transposes that."""
    if math.prod(split) != math.prod(x.shape):
        raise InputError(f"an input of shape {x.shape}, which its blocks do not divide")
    return steps.add(view(split, lambda whole: whole.transpose(axes), x.dtype, kind), x)


def _grid(indices: NDArray[np.int64]) -> tuple[list[int], list[int]] | None:
    """Return the sizes and strides of one or two nested loops that visit the indices, or None."""
    moves = np.diff(indices)
    if not (breaks := np.flatnonzero(moves != moves[:1])).size:
        return [indices.size], moves[:1].tolist() or [0]
    if indices.size % (inner := int(breaks[0]) + 1):
        return None
    rows, move = indices.reshape(-1, inner), int(indices[inner] - indices[0])
    is_even = (np.diff(rows, axis=0) == move).all()
    return ([len(rows), inner], [move, int(moves[0])]) if is_even else None


def _runs(indices: NDArray[np.int64]) -> list[tuple[int, int, int]] | None:
    """Return the start, count and stride of each evenly spaced run, if there are few runs."""
    runs: list[tuple[int, int, int]] = []
    while indices.size and len(runs) < _FEW_RUNS:
        moves = np.diff(indices)
        breaks = np.flatnonzero(moves != moves[:1])
        count = int(breaks[0]) + 1 if breaks.size else indices.size
        runs.append((int(indices[0]), count, int(moves[:1].sum())))
        indices = indices[count:]
    return None if indices.size else runs
