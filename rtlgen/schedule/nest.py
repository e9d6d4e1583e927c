"""A pass's loop nest: the order in which the datapath visits its input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from bittrue.errors import InputError
from bittrue.golden.ops.weighted import Conv2d
from bittrue.golden.ops.window import Window
from bittrue.rtlgen.split import Split

Axis = Literal["address", "column", "row"]
TILE, GROUP, PIXEL, ROW, BATCH = 3, 4, 5, 6, 7  # the loops outside a tile, as in bt_pkg.sv
KEPT_AXES = BATCH - TILE + 1


class Loop(NamedTuple):
    """How many turns a loop takes, and how far each moves along every axis."""

    turns: int = 1
    address: int = 0
    column: int = 0  # in bytes
    row: int = 0


@dataclass(frozen=True)
class Nest:
    loops: tuple[Loop, ...]  # innermost first
    first: Loop  # where the first step is; its address is relative to the input
    image: tuple[int, int] | None  # rows and row bytes, if some steps fall outside them
    tail: int  # input lanes used in the innermost loop's last turn
    lanewise: bool
    lanes: int  # outputs of a full tile
    group_outputs: int
    slides: bool = False  # a window, which goes down its input a row at a time

    @property
    def steps(self) -> int:
        """In one tile."""
        return self.turns(0, TILE)

    @property
    def outputs(self) -> int:
        return self.group_outputs * self.turns(GROUP)

    @property
    def tile_lanes(self) -> int:
        return min(self.lanes, self.group_outputs)

    @property
    def last_tile_lanes(self) -> int:
        return self.group_outputs - (self.loops[TILE].turns - 1) * self.lanes

    def turns(self, inner: int, outer: int = BATCH + 1) -> int:
        """Of the loops from `inner` up to, but not including, `outer`."""
        return math.prod(loop.turns for loop in self.loops[inner:outer])

    def deltas(self, axis: Axis) -> list[int]:
        """What moves when each loop advances and those inside it wrap."""
        deltas, rewind = [], 0
        for loop in self.loops:
            deltas.append(getattr(loop, axis) - rewind if loop.turns > 1 else 0)
            rewind += (loop.turns - 1) * getattr(loop, axis)
        return deltas

    def furthest(self, axis: Axis, outer: int = BATCH + 1) -> int:
        """The last step's position, within the first turn of loop `outer`."""
        moves = sum((loop.turns - 1) * getattr(loop, axis) for loop in self.loops[:outer])
        return int(getattr(self.first, axis) + moves)


def window_nest(shape: Sequence[int], window: Window, lanes: int) -> Nest:
    """A window over each channel alone."""
    batch, height, width, channels = shape
    row_bytes = width * channels
    top, left = window.pad_before

    def across(turns: int, pixels: int) -> Loop:
        return Loop(turns, address=pixels * channels, column=pixels * channels)

    def down(turns: int, rows: int) -> Loop:
        return Loop(turns, address=rows * row_bytes, row=rows)

    return Nest(
        loops=(
            Loop(),
            across(window.kernel[1], window.dilation[1]),
            down(window.kernel[0], window.dilation[0]),
            Loop(ceil_div(channels, lanes), address=lanes),
            Loop(),
            across(window.output[1], window.stride[1]),
            down(window.output[0], window.stride[0]),
            Loop(batch, address=height * row_bytes),
        ),
        first=Loop(address=-top * row_bytes - left * channels, column=-left * channels, row=-top),
        image=(height, row_bytes) if window.is_padded else None,
        tail=1,
        lanewise=True,
        lanes=lanes,
        group_outputs=channels,
        slides=True,
    )


def conv_nest(layer: Conv2d, split: Split) -> Nest:
    nest = window_nest(layer.input_shape, layer.window, split.channel_lanes)
    outputs, _, _, depth = layer.weights.shape
    if 1 < layer.groups == layer.input_shape[-1] == outputs:
        return nest
    _, columns, rows = nest.loops[:TILE]
    run = depth
    if layer.groups == 1 and layer.window.dilation[1] == 1:
        # A kernel row's bytes are contiguous, so few channels still fill the input lanes.
        run, columns = depth * columns.turns, Loop()
    terms = Loop(ceil_div(run, split.in_lanes), address=split.in_lanes, column=split.in_lanes)
    tiles = Loop(ceil_div(outputs // layer.groups, split.out_lanes))
    return replace(
        nest,
        loops=(terms, columns, rows, tiles, Loop(layer.groups, depth), *nest.loops[PIXEL:]),
        tail=(run - 1) % split.in_lanes + 1,
        lanewise=False,
        lanes=split.out_lanes,
        group_outputs=outputs // layer.groups,
    )


def strided_nest(
    axes: Sequence[Loop],
    lanes: int,
    reduced: Sequence[Loop] = (),
    first: Loop | None = None,
    image: tuple[int, int] | None = None,
) -> Nest:
    """An output for each position along `axes`, made from the bytes along `reduced`.

    Both go from the outermost in. With at most four axes, a pixel is one run of the innermost.
    """
    *outer, inner = axes or [Loop()]
    if len(axes) > KEPT_AXES or len(reduced) > TILE:
        raise InputError("its axes need more than the datapath's loops: five kept and three summed")
    lanes = lanes if inner == Loop(inner.turns, address=1) else 1
    tiles = inner._replace(turns=ceil_div(inner.turns, lanes), address=inner.address * lanes)
    groups = outer.pop() if len(outer) > BATCH - GROUP else Loop()
    return Nest(
        loops=(*filled(reduced, TILE), tiles, groups, *filled(outer, BATCH - GROUP)),
        first=first or Loop(),
        image=image,
        tail=1,
        lanewise=True,
        lanes=lanes,
        group_outputs=inner.turns,
    )


def merged(axes: Sequence[Loop]) -> list[Loop]:
    """The same walk in as few loops as possible."""
    return [loop for (loop,) in merged_together([(axis,) for axis in axes])]


def merged_together(axes: Sequence[tuple[Loop, ...]]) -> list[tuple[Loop, ...]]:
    """The same for several walks in step, where each axis has a loop for every walk."""
    loops: list[tuple[Loop, ...]] = []
    for axis in (axis for axis in axes if axis[0].turns > 1):
        pairs = list(zip(loops[-1], axis, strict=True)) if loops else []
        if pairs and all(a[1:] == tuple(move * b.turns for move in b[1:]) for a, b in pairs):
            loops[-1] = tuple(b._replace(turns=a.turns * b.turns) for a, b in pairs)
        else:
            loops.append(axis)
    return loops


def dense_axes(shape: Sequence[int], itemsize: int = 1) -> list[Loop]:
    return [Loop(size, itemsize * math.prod(shape[n + 1 :])) for n, size in enumerate(shape)]


def filled(axes: Sequence[Loop], count: int) -> list[Loop]:
    return [*reversed(axes), *[Loop()] * (count - len(axes))]


def ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)
