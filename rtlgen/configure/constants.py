"""The passes' weights, scales, tables and programs, in the order that they are read."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bittrue.golden.ops.expression import Op
from bittrue.golden.quant.rounding import FLOAT_RULES, SHIFTS
from bittrue.rtlgen.descriptor import LEVELS, Store, Unit
from bittrue.rtlgen.schedule.microcode import Read
from bittrue.rtlgen.schedule.nest import GROUP, TILE, ceil_div
from bittrue.rtlgen.schedule.passes import FormulaPass, Pass
from bittrue.rtlgen.schedule.task import Integers, Task

# Flags in a shift word.
_ROUNDS_TWICE = 1 << 6
_ROUNDS_AS_FLOAT = 1 << 7
# Sharing the others would make a writable design's size depend on the values that it is given.
_SHARED_IF_WRITABLE = (Store.WEIGHT, Store.INSTRUCTION, Store.CONSTANT)

Block = Mapping[Store, Integers]  # [word][lane] for memories that have one address


class Constants:
    """Each memory's words. Passes with equal blocks share one copy."""

    def __init__(
        self, passes: Sequence[Pass], fast_mac: bool, multiplier_bits: int, writable: bool
    ) -> None:
        self.blocks: dict[Store, list[Integers]] = defaultdict(list)
        self.owners: dict[Store, list[int]] = defaultdict(list)  # the first pass to use each block
        self.depths: Counter[Store] = Counter()
        self.bases: list[Counter[Store]] = []  # by pass
        self._writable = writable
        self._known: dict[tuple[Store, bytes], int] = {}
        for run in passes:
            blocks = pass_blocks(run, fast_mac, multiplier_bits)
            if isinstance(run, FormulaPass):
                strides = np.concatenate([self._strides(run, x) for x in run.routine.reads])
                blocks += [{Store.INSTRUCTION: run.routine.words}, {Store.STRIDE: strides[:, None]}]
            self.bases.append(Counter({next(iter(each)): self._add(each) for each in blocks}))

    def _add(self, block: Block) -> int:
        """Return its first address."""
        first = next(iter(block))
        key = first, hashlib.sha256(b"".join(x.tobytes() for x in block.values())).digest()
        if key not in self._known or (self._writable and first not in _SHARED_IF_WRITABLE):
            self._known[key] = self.depths[first]
            for store, words in block.items():
                self.blocks[store].append(words)
                self.owners[store].append(len(self.bases))
                self.depths[store] += len(words)
        return self._known[key]

    def _strides(self, run: FormulaPass, read: Read) -> Integers:
        """As bt_formula_pointers takes them."""
        array, work = read.array, run.work
        if array.op is Op.CONSTANT:
            first = self._add({Store.CONSTANT: array.value.reshape(-1, 1)})
        else:
            n = work.layer.operands.index(array)
            first = run.sources[n] + work.offsets[n] + read.byte
        if not read.follows_loops:
            return np.array([first, *[0] * LEVELS])
        walk = replace(run.nest, loops=tuple(work.walks[array]))
        return np.array([first, *walk.deltas("address")])


def pass_blocks(run: Pass, fast_mac: bool, multiplier_bits: int) -> list[Block]:
    """Return a pass's scales, and its weights or tables."""
    task = run.task
    scales = np.broadcast_arrays(
        task.folded_bias(fast_mac), multipliers(task, multiplier_bits), shifts(task)
    )
    names = Store.BIAS, Store.MULTIPLIER, Store.SHIFT
    blocks: list[Block] = [
        {name: _scale_rows(rows, run) for name, rows in zip(names, scales, strict=True)}
    ]
    if task.unit is Unit.MAC:
        weights, zeros = _weights(run, fast_mac)
        blocks += [{Store.WEIGHT: weights}, {Store.WEIGHT_ZERO: zeros}]
    elif task.unit is Unit.TABLE:
        blocks.append({Store.TABLE: task.table[::-1].reshape(-1, 1)})
    elif task.unit is Unit.PAIR:
        blocks.append({Store.PAIR: task.table.reshape(-1, 1)})
    return blocks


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
        ones = _padded(np.ones((split.out_lanes, nest.tail), np.int64), 1, split.in_lanes)
        return ones.reshape(1, -1), np.tile(task.weight_zeros, (1, split.out_lanes))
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
