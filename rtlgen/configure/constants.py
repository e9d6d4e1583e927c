"""A pass's weights, scales and tables, in the order that it reads them."""

import numpy as np

from bittrue.golden.quant.rounding import FLOAT_RULES, SHIFTS
from bittrue.rtlgen.descriptor import Store, Unit
from bittrue.rtlgen.schedule.nest import GROUP, PIXEL, TILE, ceil_div
from bittrue.rtlgen.schedule.passes import Pass
from bittrue.rtlgen.schedule.task import Integers, Task

# Flags in a shift word.
_ROUNDS_TWICE = 1 << 6
_ROUNDS_AS_FLOAT = 1 << 7


def depths(run: Pass) -> dict[Store, int]:
    """How many words the pass has in each memory."""
    task, nest = run.task, run.nest
    weights, tiles, scales = 1, 1, task.requant.shift.size
    if task.varies == "by channel":
        full_tiles = nest.loops[TILE].turns - 1
        beats = full_tiles * run.beats(nest.lanes) + run.beats(nest.last_tile_lanes)
        weights, tiles = nest.turns(0, PIXEL), nest.turns(TILE, PIXEL)
        scales = beats * nest.loops[GROUP].turns
    return {
        Store.WEIGHT: weights * (task.unit is Unit.MAC),
        Store.WEIGHT_ZERO: tiles * (task.unit is Unit.MAC),
        Store.BIAS: scales,
        Store.TABLE: task.table.size * (task.unit is Unit.TABLE),
        Store.PAIR: task.table.size * (task.unit is Unit.PAIR),
    }


def words(run: Pass, fast_mac: bool, multiplier_bits: int) -> dict[Store, Integers]:
    """The pass's [word][lane] for each memory that it uses."""
    task = run.task
    scales = np.broadcast_arrays(
        task.folded_bias(fast_mac), multipliers(task, multiplier_bits), shifts(task)
    )
    used = {
        name: _scale_rows(rows, run)
        for name, rows in zip((Store.BIAS, Store.MULTIPLIER, Store.SHIFT), scales, strict=True)
    }
    if task.unit is Unit.MAC:
        used[Store.WEIGHT], used[Store.WEIGHT_ZERO] = _weights(run, fast_mac)
    elif task.unit is Unit.TABLE:
        used[Store.TABLE] = task.table[::-1].reshape(-1, 1)
    elif task.unit is Unit.PAIR:
        used[Store.PAIR] = task.table.reshape(-1, 1)
    return used


def multipliers(task: Task, bits: int) -> Integers:
    """As fractions of `bits` bits."""
    spare = bits - task.scale.fraction_bits
    return task.scale.multiplier << spare if spare >= 0 else task.scale.multiplier >> -spare


def shifts(task: Task) -> Integers:
    shift, rule = task.scale.shift, task.scale.rule
    if rule in FLOAT_RULES:
        return shift - SHIFTS[0] + _ROUNDS_AS_FLOAT
    return shift - SHIFTS[0] + (shift > 0) * (rule != "single") * _ROUNDS_TWICE


def _weights(run: Pass, fast_mac: bool) -> tuple[Integers, Integers]:
    task, nest, split = run.task, run.nest, run.split
    if task.varies != "by channel":
        ones = _padded(np.ones((split.out_lanes, 1), np.int64), 1, split.in_lanes)
        return ones.reshape(1, -1), np.zeros((1, split.out_lanes), np.int64)
    codes = task.weights if fast_mac else task.codes
    runs = codes.reshape(len(codes), nest.turns(1, TILE), -1)
    steps = _padded(runs, 2, nest.loops[0].turns * split.in_lanes)
    tiles = _tiles(steps.reshape(len(codes), nest.steps, split.in_lanes), run)
    by_step = tiles.transpose(0, 2, 1, 3).reshape(-1, split.out_lanes * split.in_lanes)
    return by_step, _tiles(task.weight_zeros, run)


def _tiles(by_channel: Integers, run: Pass) -> Integers:
    """Turns the first axis, output channels, into two: tiles and output lanes."""
    nest, rest = run.nest, by_channel.shape[1:]
    groups = by_channel.reshape(nest.loops[GROUP].turns, -1, *rest)
    tiles = _padded(groups, 1, nest.loops[TILE].turns * nest.lanes).reshape(-1, nest.lanes, *rest)
    return _padded(tiles, 1, run.split.out_lanes)


def _scale_rows(values: Integers, run: Pass) -> Integers:
    """One row for each beat that a pixel's tiles drain in, or else each value across a row."""
    width = run.split.requantisers
    if run.task.varies != "by channel":
        return values[:, None].repeat(width, axis=1)
    beats = ceil_div(run.split.out_lanes, width)
    rows = _padded(_tiles(values, run), 1, beats * width).reshape(-1, beats, width)
    real = _tiles(np.ones_like(values), run)[:, ::width]
    return rows[real > 0]


def _padded(values: Integers, axis: int, size: int) -> Integers:
    padded = np.zeros((*values.shape[:axis], size, *values.shape[axis + 1 :]), np.int64)
    padded[tuple(map(slice, values.shape))] = values
    return padded
