"""The geometry of a heat map's grid, in pixels."""

import re
from dataclasses import dataclass
from itertools import count, pairwise

from bittrue.check.heat import LEVELS, Axis, Grid

_CELL_PIXELS = 4, 26
_RULED_PIXELS = 7  # smaller cells would be lost between their lines
_DIGIT_PIXELS = 7


@dataclass(frozen=True)
class Drawing:
    cell: int
    left: int  # the room for the rows' labels
    width: int
    height: int
    paths: dict[int, str]  # by level, in cells
    rules: str  # in cells
    x_ticks: dict[int, float]  # from an index to the middle of its cell
    y_ticks: dict[int, float]


def draw(grid: Grid, widest: int, tallest: int) -> Drawing:
    rows, columns = len(grid.cells), len(grid.cells[0])
    cell = max(min(widest // columns, tallest // rows, _CELL_PIXELS[1]), _CELL_PIXELS[0])
    paths = {level: _runs(grid, level) for level in range(1, len(LEVELS) + 1)}
    rules = [f"M0 {y}h{columns}" for y in range(1, rows)]
    rules += [f"M{x} 0v{rows}" for x in range(1, columns)]
    return Drawing(
        cell,
        22 + _label_pixels(grid.rows) if grid.rows.name else 4,
        columns * cell,
        rows * cell,
        {level: path for level, path in paths.items() if path},
        "".join(rules) if cell >= _RULED_PIXELS else "",
        _ticks(grid.columns, cell, _label_pixels(grid.columns) + 10),
        _ticks(grid.rows, cell, 20) if grid.rows.name else {},
    )


def legend() -> list[str]:
    """Return the range of errors that each shade stands for."""
    spans = (
        f"{low}" if high == low + 1 else f"{low} to {high - 1}" for low, high in pairwise(LEVELS)
    )
    return [*spans, f"{LEVELS[-1]} or more"]


def _runs(grid: Grid, level: int) -> str:
    return "".join(
        f"M{run.start()} {y}h{len(run[0])}v1H{run.start()}z"
        for y, row in enumerate(grid.cells)
        for run in re.finditer(f"{level}+", row)
    )


def _label_pixels(axis: Axis) -> int:
    return _DIGIT_PIXELS * len(str(axis.size - 1))


def _ticks(axis: Axis, cell: int, room: int) -> dict[int, float]:
    apart = next(2**n for n in count() if 2**n * cell >= room)
    indices = range(0, axis.size, apart * axis.step)
    return {index: (index // axis.step + 0.5) * cell for index in indices}
