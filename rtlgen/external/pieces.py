"""Cut a pass into pieces, each a pass over a sub-range of its loops.

A piece's results must be evenly spaced runs, and its constants consecutive words. So the loops
are cut in three groups: pixels, channels and, as a last resort, the terms of a sum. Within a
group, one loop is cut into chunks, those inside it stay whole, and those outside take one turn.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from bittrue.golden.ops.expression import Expression, Op
from bittrue.rtlgen.configure.constants import pass_blocks
from bittrue.rtlgen.configure.widths import Arithmetic
from bittrue.rtlgen.descriptor import LEVELS, Store, Unit
from bittrue.rtlgen.external.footprint import Footprint, Reads
from bittrue.rtlgen.schedule.nest import BATCH, GROUP, PIXEL, ROW, TILE, Loop, Nest, ceil_div
from bittrue.rtlgen.schedule.passes import FormulaPass, Pass, Results
from bittrue.rtlgen.schedule.task import Integers

Ranges = Mapping[int, range]  # by loop; a loop that is not there stays whole


@dataclass(frozen=True, eq=False)
class Block:
    """Constants for one or more memories, which share their addresses."""

    words: Mapping[Store, Integers]

    @property
    def store(self) -> Store:
        return next(iter(self.words))

    @property
    def whole(self) -> "Words":
        return Words(self, range(len(self.words[self.store])))


class Words(NamedTuple):
    block: Block
    span: range


class Chunk(NamedTuple):
    """A way to cut a group of loops: `size` turns at a time of loop `level`."""

    level: int
    size: int
    outer: int  # the loop after the group's last

    def ranges(self, nest: Nest) -> Iterator[Ranges]:
        sizes = dict.fromkeys(range(self.outer - 1, self.level, -1), 1) | {self.level: self.size}
        cuts = [_cut_up(nest.loops[level].turns, size) for level, size in sizes.items()]
        return (dict(zip(sizes, each, strict=True)) for each in itertools.product(*cuts))

    def first(self) -> dict[int, range]:
        outer = dict.fromkeys(range(self.level + 1, self.outer), range(1))
        return outer | {self.level: range(self.size)}

    def pieces(self, nest: Nest) -> int:
        turns = nest.loops[self.level].turns
        return ceil_div(turns, self.size) * nest.turns(self.level + 1, self.outer)


@dataclass(frozen=True)
class Piece:
    run: Pass  # with its own loops, but addresses that are still those within its tensors
    ranges: Ranges
    reads: Sequence[Reads]  # of each source
    constants: Sequence[Words]
    results: Results
    keeps_sums: bool = False


class Located(NamedTuple):
    """Where a source is in activation memory: the whole tensor, or a footprint of it."""

    address: int
    footprint: Footprint | None = None

    def first(self, reads: Reads) -> int:
        return self.address + (self.footprint.first(reads) if self.footprint else reads.first)

    def loops(self, loops: Sequence[Loop]) -> tuple[Loop, ...]:
        if not (footprint := self.footprint):
            return tuple(loops)
        return tuple(loop._replace(address=footprint.stride(loop.address)) for loop in loops)


class Cutter(ABC):
    """The ways to cut one pass. Each list of chunks goes from the largest to the smallest."""

    pixels: list[Chunk]
    channels: list[Chunk | None]
    terms: list[Chunk]
    most_gaps = 2  # in a source's footprint

    def __init__(self, whole: Pass, arithmetic: Arithmetic, offsets: Sequence[int]) -> None:
        """`offsets` says where each source starts in the tensor that holds it."""
        self.whole, self._offsets = replace(whole, load=None, send=None), offsets
        blocks = pass_blocks(whole, arithmetic.fast_mac, arithmetic.multiplier_bits)
        unused = Store.WEIGHT_ZERO if arithmetic.fast_mac else None
        self._blocks = [Block(each) for each in blocks if unused not in each]

    @abstractmethod
    def cut(self, ranges: Ranges) -> Piece: ...

    @abstractmethod
    def placed(
        self, piece: Piece, sources: Sequence[Located], constants: Mapping[Words, int]
    ) -> tuple[Pass, Block | None]:
        """Return the pass at its on-chip addresses, and any constants that depend on those."""

    def _cut_nest(self, ranges: Ranges) -> Nest:
        nest = self.whole.nest
        loops, first = list(nest.loops), nest.first
        for level, turns in ranges.items():
            loop = loops[level]
            loops[level] = loop._replace(turns=len(turns))
            first = Loop(
                1, *(a + turns.start * b for a, b in zip(first[1:], loop[1:], strict=True))
            )
        return replace(nest, loops=tuple(loops), first=first)

    def _start(self, ranges: Ranges, inner: int, outer: int = LEVELS) -> int:
        """Count the turns of the loops from `inner` up to `outer` that come before the piece."""
        turns = self.whole.nest.turns
        return sum(ranges[n].start * turns(inner, n) for n in ranges if inner <= n < outer)


class DatapathCutter(Cutter):
    def __init__(self, whole: Pass, arithmetic: Arithmetic, offsets: Sequence[int]) -> None:
        if len(offsets) == 2:  # the innermost loop goes from one to the other, wherever they are
            whole = replace(whole, nest=_with_operands_apart(whole.nest, 0))
            self.most_gaps = 0
        super().__init__(whole, arithmetic, offsets)
        task, nest = whole.task, whole.nest
        self.pixels = _chunks(nest, PIXEL, LEVELS)
        self.channels, self.terms = [*_chunks(nest, TILE, PIXEL)], []
        if task.matrix == "writes":  # bt_matrix is filled and read from its start
            self.pixels, self.channels = [Chunk(BATCH, 1, LEVELS)], [None]
        elif task.matrix:
            self.pixels = [each._replace(outer=LEVELS) for each in _chunks(nest, PIXEL, ROW)]
            self.channels = [None]
        elif task.is_softmax:  # the loops inside the outermost are the sweeps of one row
            self.pixels, self.channels = _chunks(nest, BATCH, LEVELS), [None]
        elif task.unit is Unit.ARG_MAX:  # a group's tiles are the bytes of one index
            self.channels = [*_chunks(nest, GROUP, PIXEL)]
        elif task.unit is Unit.MAC and task.varies != "by padding":
            self.terms = _chunks(nest, 0, TILE)

    def cut(self, ranges: Ranges) -> Piece:
        whole, nest = self.whole.nest, self._cut_nest(ranges)
        if tiles := ranges.get(TILE):
            end = min(tiles.stop * whole.lanes, whole.group_outputs)
            nest = replace(nest, group_outputs=end - tiles.start * whole.lanes)
        if 0 in ranges and ranges[0].stop < whole.loops[0].turns and not whole.lanewise:
            nest = replace(nest, tail=self.whole.split.in_lanes)
        run = replace(self.whole, nest=nest)
        keeps_sums = self._start(ranges, 0, TILE) + nest.steps < whole.steps
        loops = _loops_by_byte(nest, run.split.in_lanes)
        return Piece(
            run,
            ranges,
            [Reads(offset + nest.first.address, loops) for offset in self._offsets],
            [self._words(block, ranges, nest) for block in self._blocks],
            self._results(run, ranges, keeps_sums),
            keeps_sums,
        )

    def placed(
        self, piece: Piece, sources: Sequence[Located], constants: Mapping[Words, int]
    ) -> tuple[Pass, Block | None]:
        nest = piece.run.nest
        firsts = [each.first(reads) for each, reads in zip(sources, piece.reads, strict=True)]
        loops = sources[0].loops(nest.loops) if sources else nest.loops
        nest = replace(nest, loops=loops, first=nest.first._replace(address=0))
        if len(firsts) == 2:
            nest = _with_operands_apart(nest, firsts[1] - firsts[0])
        return replace(piece.run, nest=nest, sources=tuple(firsts) or (0,)), None

    def _words(self, block: Block, ranges: Ranges, nest: Nest) -> Words:
        """Constants that differ by channel are stored tile after tile."""
        whole = self.whole.nest
        if self.whole.task.varies != "by channel" or block.store is Store.TABLE:
            return block.whole
        tile, tiles = self._start(ranges, TILE, PIXEL), nest.turns(TILE, PIXEL)
        if block.store is Store.WEIGHT:
            first, count = tile * whole.steps + self._start(ranges, 0, TILE), tiles * nest.steps
        elif block.store is Store.WEIGHT_ZERO:
            first, count = tile, tiles
        else:
            group, within = divmod(tile, whole.loops[TILE].turns)
            first = group * self._scale_rows(whole) + within * self._beats(whole.lanes)
            count = nest.loops[GROUP].turns * self._scale_rows(nest)
        return Words(block, range(first, first + count))

    def _scale_rows(self, nest: Nest) -> int:
        """For one group."""
        full_tiles = nest.loops[TILE].turns - 1
        return full_tiles * self._beats(nest.lanes) + self._beats(nest.last_tile_lanes)

    def _beats(self, lanes: int) -> int:
        return ceil_div(lanes, self.whole.split.requantisers)

    def _results(self, run: Pass, ranges: Ranges, keeps_sums: bool) -> Results:
        task, whole, size = run.task, self.whole.nest, run.output_size
        if keeps_sums or task.matrix == "writes":
            return Results(None, 0, 1, run.result_bytes)
        pitch, run_bytes = whole.outputs // whole.turns(PIXEL) * size + task.skip, run.result_bytes
        pixel, runs = self._start(ranges, PIXEL), run.nest.turns(PIXEL)
        if task.is_softmax:
            pixel, runs = pixel // whole.loops[ROW].turns, run.nest.loops[BATCH].turns
        group, tile = divmod(self._start(ranges, TILE, PIXEL), whole.loops[TILE].turns)
        channel = group * whole.group_outputs + tile * whole.lanes
        offset, skip = task.offset + pixel * pitch + channel * size, pitch - run_bytes // runs
        if runs == 1 or not skip:
            return Results(task.output, offset, 1, run_bytes)
        return Results(task.output, offset, runs, run_bytes // runs, skip)


class FormulaCutter(Cutter):
    """The loops are one group, and a piece holds whole sets of interleaved outputs."""

    def __init__(self, whole: FormulaPass, arithmetic: Arithmetic, offsets: Sequence[int]) -> None:
        super().__init__(whole, arithmetic, offsets)
        self._work, self._routine, self._terms = whole.work, whole.routine, whole.terms
        period = whole.terms * self._routine.interleave
        self.pixels = _chunks(whole.nest, 0, LEVELS, period)
        self.channels, self.terms = [None], []
        self._program = Block({Store.INSTRUCTION: self._routine.words})
        arrays = dict.fromkeys(read.array for read in self._routine.reads)
        self._tables = {
            array: Block({Store.CONSTANT: array.value.reshape(-1, 1)})
            for array in arrays
            if array.op is Op.CONSTANT
        }
        self._indexed = {read.array for read in self._routine.reads if not read.follows_loops}

    def cut(self, ranges: Ranges) -> Piece:
        nest = self._cut_nest(ranges)
        run = replace(self.whole, nest=replace(nest, group_outputs=nest.loops[TILE].turns))
        operands = zip(self._work.layer.operands, self._work.offsets, self._offsets, strict=True)
        reads = [self._reads(x, a + b, x.dtype.itemsize, ranges) for x, a, b in operands]
        tables = [self._table_words(array, ranges) for array in self._tables]
        offset = run.task.offset + self._start(ranges, 0) // self._terms * run.output_size
        results = Results(run.task.output, offset, 1, run.result_bytes)
        return Piece(run, ranges, reads, [self._program.whole, *tables], results)

    def placed(
        self, piece: Piece, sources: Sequence[Located], constants: Mapping[Words, int]
    ) -> tuple[Pass, Block | None]:
        strides = []
        for read in self._routine.reads:
            array, ranges = read.array, piece.ranges
            if array in self._tables:
                words = self._table_words(array, ranges)
                located, reads = Located(constants[words] - words.span.start), Reads(0, ())
            else:
                n = self._work.layer.operands.index(array)
                located, reads = sources[n], piece.reads[n]
            first, loops = located.first(reads) + read.byte, self._walk(array, ranges)
            if read.follows_loops and (array in self._tables or array in self._indexed):
                first += self._walked(array, ranges)
            walk = replace(piece.run.nest, loops=located.loops(loops))
            strides += [first, *(walk.deltas("address") if read.follows_loops else [0] * LEVELS)]
        block = Block({Store.STRIDE: np.array(strides, np.int64)[:, None]})
        return replace(piece.run, sources=(0,)), block if strides else None

    def _reads(self, array: Expression, start: int, size: int, ranges: Ranges) -> Reads:
        """Any element of an indexed array may be read."""
        if array in self._indexed:
            return Reads(start, (), size * math.prod(array.shape))
        loops = tuple((loop.turns, loop.address) for loop in self._walk(array, ranges))
        return Reads(start + self._walked(array, ranges), loops, size)

    def _table_words(self, array: Expression, ranges: Ranges) -> Words:
        first, loops, size = self._reads(array, 0, 1, ranges)
        size += sum((turns - 1) * stride for turns, stride in loops)
        return Words(self._tables[array], range(first, first + size))

    def _walk(self, array: Expression, ranges: Ranges) -> list[Loop]:
        return [
            loop._replace(turns=len(ranges[n])) if n in ranges else loop
            for n, loop in enumerate(self._work.walks.get(array, ()))
        ]

    def _walked(self, array: Expression, ranges: Ranges) -> int:
        """Return how far the loops have moved through `array` before the piece."""
        walk = self._work.walks.get(array)
        return sum(turns.start * walk[n].address for n, turns in ranges.items()) if walk else 0


def cutter_for(whole: Pass, arithmetic: Arithmetic, offsets: Sequence[int]) -> Cutter:
    if isinstance(whole, FormulaPass):
        return FormulaCutter(whole, arithmetic, offsets)
    return DatapathCutter(whole, arithmetic, offsets)


def _chunks(nest: Nest, inner: int, outer: int, period: int = 1) -> list[Chunk]:
    """Return chunks of about equal parts, each a multiple of `period` turns of the whole group."""
    found: dict[int, Chunk] = {}
    for level in reversed(range(inner, outer)):
        inside, turns = nest.turns(inner, level), nest.loops[level].turns
        unit, parts = period // math.gcd(period, inside), 1
        while not turns % unit and parts < 2 * turns // unit:
            size = unit * ceil_div(turns // unit, parts)
            found.setdefault(size * inside, Chunk(level, size, outer))
            parts += max(parts // 2, 1)
        if not turns % unit:
            found.setdefault(unit * inside, Chunk(level, unit, outer))
    return [found[size] for size in sorted(found, reverse=True)]


def _cut_up(turns: int, size: int) -> list[range]:
    return [range(start, min(start + size, turns)) for start in range(0, turns, size)]


def _with_operands_apart(nest: Nest, distance: int) -> Nest:
    return replace(nest, loops=(Loop(2, distance), *nest.loops[1:]))


def _loops_by_byte(nest: Nest, in_lanes: int) -> tuple[tuple[int, int], ...]:
    """Return the loops, with a turn for each byte in the one whose steps read several."""
    loops = [(loop.turns, loop.address) for loop in nest.loops]
    if nest.lanewise and nest.lanes > 1:
        loops[TILE] = nest.group_outputs, 1
    elif not nest.lanewise:
        loops[0] = (nest.loops[0].turns - 1) * in_lanes + nest.tail, 1
    return tuple(loops)
