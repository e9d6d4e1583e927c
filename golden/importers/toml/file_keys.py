"""The keys that mean the same in integer and in float layer files."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bittrue.base import array_files, schema
from bittrue.errors import InputError
from bittrue.golden.ops.base import MAX_ELEMENTS, checked_macs, checked_shape
from bittrue.golden.ops.window import Padding, Pair, Window
from bittrue.golden.quant import validate

FORMAT = 1
SIZES = (1, MAX_ELEMENTS)

Stated = Sequence[int | None]  # the weights' shape, with None where the file does not say
# Given the weights' shape, that of the output without its channels.
Positions = Callable[[Sequence[int]], Sequence[int]]


def batched(shape: list[int], rank: int) -> tuple[int, ...]:
    sizes = checked_shape("input_shape", shape)
    return (1, *sizes) if len(sizes) == rank - 1 else sizes


def filter_shape(shape: Sequence[int], kernel: int | list[int] | None, groups: int) -> Stated:
    channels = checked_shape("input_shape", shape, ("batch", "height", "width", "channels"))[3]
    if channels % validate.integer("groups", groups, SIZES):
        raise InputError(f"{groups} groups do not divide {channels} input channels")
    sizes = (None, None) if kernel is None else validate.pair("kernel", kernel, SIZES)
    return *sizes, channels // groups


def conv_positions(
    shape: Sequence[int], stride: Pair, dilation: Pair, padding: Padding
) -> Positions:
    def positions(weights: Sequence[int]) -> Sequence[int]:
        return shape[0], *Window.over(shape[1:3], weights[1:3], stride, dilation, padding).output

    return positions


def seeded_shape(stated: Stated, positions: Positions) -> tuple[int, ...]:
    """Return the shape of seeded weights, refusing a layer too large before they are made."""
    if None in stated:
        key = "output_channels" if stated[0] is None else "kernel"
        raise InputError(f"seeded weights need the key {key!r}")
    shape = checked_shape("the weights' shape", [size for size in stated if size is not None])
    output = checked_shape("the output's shape", (*positions(shape), shape[0]))
    checked_macs(math.prod(output) * math.prod(shape[1:]))
    return shape


def check_stated(stated: Stated, shape: tuple[int, ...]) -> None:
    sizes = zip(stated, shape, strict=False)
    if len(shape) != len(stated) or any(size not in (None, found) for size, found in sizes):
        wanted = ", ".join("any" if size is None else str(size) for size in stated)
        raise InputError(f"weights must have shape ({wanted}), not {shape}")
    checked_shape("the weights' shape", shape)


def read_beside(path: Path, name: str, key: str) -> NDArray[Any]:
    return array_files.read_array(schema.beside(path.parent, name), key)
