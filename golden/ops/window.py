"""The geometry of a window that slides over an NHWC image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.quant import validate

MAX_STEP = 4096  # of a stride, a dilation or one side's padding

Pair = int | Sequence[int]
Padding = str | int | Sequence[int]


@dataclass(frozen=True)
class Window:
    """A kernel's size, stride, dilation and padding over an image. Each pair is (rows, columns)."""

    image: tuple[int, int]
    kernel: tuple[int, int]
    stride: tuple[int, int]
    dilation: tuple[int, int]
    pad_before: tuple[int, int]
    pad_after: tuple[int, int]

    @classmethod
    def over(
        cls, image: Pair, kernel: Pair, stride: Pair, dilation: Pair, padding: Padding
    ) -> Self:
        """`padding` is "same", "valid", one size, (rows, columns) or (top, bottom, left, right)."""
        sizes = validate.pair("the image size", image, (1, validate.INT32[1]))
        kernels = validate.pair("kernel", kernel, (1, validate.INT32[1]))
        strides = validate.pair("stride", stride, (1, MAX_STEP))
        dilations = validate.pair("dilation", dilation, (1, MAX_STEP))
        reaches = [(k - 1) * d + 1 for k, d in zip(kernels, dilations, strict=True)]
        top, bottom, left, right = _sides(padding, sizes, reaches, strides)
        window = cls(sizes, kernels, strides, dilations, (top, left), (bottom, right))
        if min(window.output) < 1:
            raise InputError(
                f"the kernel spans {reaches[0]}x{reaches[1]}, more than the padded input's "
                f"{sizes[0] + top + bottom}x{sizes[1] + left + right}"
            )
        return window

    @property
    def output(self) -> tuple[int, int]:
        return self._positions(0), self._positions(1)

    @property
    def sides(self) -> tuple[int, int, int, int]:
        """The padding as (top, bottom, left, right)."""
        (top, left), (bottom, right) = self.pad_before, self.pad_after
        return top, bottom, left, right

    @property
    def is_padded(self) -> bool:
        return any(self.sides)

    def _positions(self, axis: int) -> int:
        padded = self.pad_before[axis] + self.image[axis] + self.pad_after[axis]
        return (padded - (self.kernel[axis] - 1) * self.dilation[axis] - 1) // self.stride[axis] + 1


def same_padding(size: int, reach: int, stride: int) -> tuple[int, int]:
    """Return the padding (before, after) for ceil(size / stride) outputs. After is no less."""
    total = max((size - 1) // stride * stride + reach - size, 0)
    return total // 2, total - total // 2


def _sides(
    padding: Padding, sizes: Sequence[int], reaches: Sequence[int], strides: Sequence[int]
) -> list[int]:
    if isinstance(padding, str):
        if padding.lower() not in ("same", "valid"):
            raise InputError(f'padding must be "same", "valid" or sizes, not {padding!r}')
        axes = zip(sizes, reaches, strides, strict=True)
        same = [side for axis in axes for side in same_padding(*axis)]
        padding = same if padding.lower() == "same" else 0
    sides = validate.integers("padding", padding, (0, MAX_STEP))
    if sides.ndim > 1 or sides.size not in (1, 2, 4):
        raise InputError(f"padding must have 1, 2 or 4 sizes, not {sides.tolist()}")
    return [int(side) for side in sides.repeat(4 // sides.size)]


def taps(
    window: Window, image: NDArray[Any]
) -> Iterator[tuple[tuple[int, int], NDArray[Any], tuple[slice, slice, slice]]]:
    """Yield each tap's position in the kernel, the pixels that it reads, and their outputs.

    Padding is left out, which is the same as filling it with the input's zero point.
    """
    for row, rows_in, rows_out in _overlaps(window, 0):
        for column, columns_in, columns_out in _overlaps(window, 1):
            yield (row, column), image[:, rows_in, columns_in], np.s_[:, rows_out, columns_out]


def _overlaps(window: Window, axis: int) -> Iterator[tuple[int, slice, slice]]:
    stride, size, outputs = window.stride[axis], window.image[axis], window.output[axis]
    for tap in range(window.kernel[axis]):
        offset = tap * window.dilation[axis] - window.pad_before[axis]  # what output 0 reads
        first, last = max(-(offset // stride), 0), min((size - 1 - offset) // stride, outputs - 1)
        if first <= last:
            read = slice(first * stride + offset, last * stride + offset + 1, stride)
            yield tap, read, slice(first, last + 1)
