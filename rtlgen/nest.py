"""A pass's loop nest: the order in which the datapath visits its input."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from bittrue.golden.layers import Conv2d
from bittrue.rtlgen.split import Split

Axis = Literal["address", "column", "row"]
TILE, GROUP, PIXEL, ROW, BATCH = 3, 4, 5, 6, 7  # the loops outside a tile, as in bt_pkg.sv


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

    @property
    def steps(self) -> int:
        """In one tile."""
        return self.turns(0, TILE)

    @property
    def tile_lanes(self) -> int:
        return min(self.lanes, self.group_outputs)

    @property
    def last_tile_lanes(self) -> int:
        return self.group_outputs - (self.loops[TILE].turns - 1) * self.lanes

    def turns(self, inner: int, outer: int) -> int:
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


def conv_nest(layer: Conv2d, split: Split) -> Nest:
    batch, height, width, channels = layer.input_shape
    outputs, kernel_rows, kernel_columns, run = layer.weights.shape
    window, row_bytes = layer.window, width * channels

    def across(turns: int, pixels: int) -> Loop:
        return Loop(turns, address=pixels * channels, column=pixels * channels)

    def down(turns: int, rows: int) -> Loop:
        return Loop(turns, address=rows * row_bytes, row=rows)

    if layer.groups == 1 and window.dilation[1] == 1:
        # A kernel row's bytes are contiguous, so few channels still fill the input lanes.
        run, kernel_columns = run * kernel_columns, 1
    lanewise = 1 < layer.groups == channels == outputs
    lanes = split.channel_lanes if lanewise else split.out_lanes
    groups = 1 if lanewise else layer.groups
    top, left = window.pad_before
    return Nest(
        loops=(
            Loop(ceil_div(run, split.in_lanes), address=split.in_lanes, column=split.in_lanes),
            across(kernel_columns, window.dilation[1]),
            down(kernel_rows, window.dilation[0]),
            Loop(ceil_div(outputs // groups, lanes), address=lanes if lanewise else 0),
            Loop(groups, address=channels // groups),
            across(window.output[1], window.stride[1]),
            down(window.output[0], window.stride[0]),
            Loop(batch, address=height * row_bytes),
        ),
        first=Loop(address=-top * row_bytes - left * channels, column=-left * channels, row=-top),
        image=(height, row_bytes) if window.is_padded else None,
        tail=(run - 1) % split.in_lanes + 1,
        lanewise=lanewise,
        lanes=lanes,
        group_outputs=outputs // groups,
    )


def ceil_div(amount: int, unit: int) -> int:
    return -(-amount // unit)
