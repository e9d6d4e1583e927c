"""Helpers that find a thread's output element, and walk the window that it is computed from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from bittrue.golden.ops.weighted import Convolution
from bittrue.golden.ops.window import Window
from bittrue.isa.builder import Builder, Word

UNROLL = 8


def unravel(index: Word, shape: Sequence[int]) -> list[Word]:
    """Return the coordinates of an element of a row-major tensor."""
    coordinates = [index.builder.constant(0)] * len(shape)
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    for axis in reversed(axes[1:]):
        index, coordinates[axis] = divmod(index, shape[axis])
    if axes:
        coordinates[axes[0]] = index
    return coordinates


def ravel(coordinates: Sequence[Word], shape: Sequence[int]) -> Word:
    """Return the index of an element of a row-major tensor, which broadcasts as in numpy."""
    index = coordinates[0].builder.constant(0)
    for coordinate, size in zip(coordinates[-len(shape) :], shape, strict=True):
        if size > 1:
            index = index * size + coordinate
    return index


def window_corner(window: Window, row: Word, column: Word) -> tuple[Word, Word]:
    """Return the input row and column of an output's first tap, which may be in the padding."""
    top = row * window.stride[0] - window.pad_before[0]
    return top, column * window.stride[1] - window.pad_before[1]


def first_input(conv: Convolution, channel: Word) -> Word | int:
    """Return the first input channel of an output channel's group."""
    outputs, _, _, depth = conv.weights.shape
    return channel // (outputs // conv.groups) * depth if conv.groups > 1 else 0


@contextmanager
def each_tap(
    k: Builder, window: Window, image: Word, row: Word, column: Word
) -> Iterator[tuple[Word, Word]]:
    """Run the body for each tap of one output's window that is not padding.

    Yields the tap's number in the window, and its pixel's number in the batch.
    """
    height, width = window.image
    top, left = window_corner(window, row, column)
    rows_above = image * height
    with _along(k, window, 0, top) as (tap_row, input_row):
        first_tap, first_pixel = tap_row * window.kernel[1], (rows_above + input_row) * width
        with _along(k, window, 1, left) as (tap_column, input_column):
            yield first_tap + tap_column, first_pixel + input_column


def in_runs(k: Builder, count: int, body: Callable[[Word, int], None]) -> None:
    """Record body(first, length) over range(count): a loop of whole runs, then what is left."""
    whole = count - count % UNROLL
    with k.loop(whole, UNROLL) as first:
        body(first, UNROLL)
    body(k.constant(whole), count - whole)


@contextmanager
def _along(k: Builder, window: Window, axis: int, start: Word) -> Iterator[tuple[Word, Word]]:
    padded = window.pad_before[axis] or window.pad_after[axis]
    with k.loop(window.kernel[axis]) as tap:
        position = start + tap * window.dilation[axis]
        with k.when(position.below(window.image[axis]) if padded else True):
            yield tap, position
