"""One instance of the native loop, with the host memory for one block at a time."""

import math
from collections.abc import Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.sim.hazards.cas_loads import mark_guesses
from bittrue.sim.hazards.skipped_barriers import mark_tails
from bittrue.sim.microcode.layout import (
    BARRIERS,
    LOCAL_REGION,
    MAX_COPIES,
    SHARED_REGION,
    Barrier,
    Clock,
    Copy,
    History,
    Region,
    State,
    Stop,
    Tag,
    Visit,
    Wave,
)
from bittrue.sim.microcode.memory import PADDING, Memory
from bittrue.sim.microcode.microops import EXITED, LANES, WAVE_ROWS, Flag, Op, Row, column
from bittrue.sim.microcode.program import Image, Program

MAX_BYTES = 1 << 30  # for a block's registers and local memory, with their shadows
_ROW_BYTES = 8 * LANES
Words = NDArray[np.uint64]


def table(count: int, record: type[IntEnum]) -> Words:
    return np.zeros((count, len(record)), np.uint64)


def _rows(*shape: int) -> Words:
    """Rows that start on cache lines, for speed."""
    size = math.prod(shape) * LANES
    words = np.zeros(size + 16, np.uint64)
    first = -words.ctypes.data % 64 // 8
    return words[first : first + size].reshape(*shape, LANES)


class LaunchSetup:
    """What every processor of a launch needs to know, worked out once."""

    def __init__(self, program: Program) -> None:
        self.program, self.image = program, program.link()
        self.waves = _wave_table(program)
        self.blocks = math.prod(program.launch.grid)
        ops, flags = (self.image.code[:, column(name)] for name in ("op", "flags"))
        self.ordered = bool((flags & Flag.ORDERED).any())
        if (ops == Op.FIRST_LANE).any():
            mark_guesses(self.image)
        if (ops == Op.BARRIER).any():
            mark_tails(self.image)
        self.copies = bool((flags & Flag.COPY).any())
        self.interleaved = self.ordered or bool((ops == Op.BARRIER).any())
        self.files = len(self.waves) if self.interleaved else 1
        self.local_rows = -(-program.memory.local.size // 8)  # a row holds 8 bytes for each lane
        self.rows = len(self.image.constants) + len(self.image.first_tags)
        self.bytes = 2 * self.files * (self.rows + self.local_rows) * _ROW_BYTES
        if self.bytes > MAX_BYTES:
            raise InputError(
                f"a block's registers and local memory take {self.bytes >> 20:,} MiB to simulate, "
                f"and the limit is {MAX_BYTES >> 20:,}"
            )

    def coordinates(self, block: int) -> tuple[int, int, int]:
        width, height, _ = self.program.launch.grid
        return block % width, block // width % height, block // width // height


class Processor:
    def __init__(self, plan: LaunchSetup, memory: Memory, budget: int, image: Image) -> None:
        from bittrue.sim.machine.native.jit import native_loop

        self.plan, self.memory, self.image = plan, memory, image
        self._loop, space, below = native_loop(), memory.space, len(image.constants)
        self._files = _rows(plan.files, 2, plan.rows)
        self._files[:, 0, :below] = image.constants[:, None]
        rows = self._files[:, 0, below:]
        self._tags = table(plan.files * plan.rows, Tag).reshape(plan.files, plan.rows, -1)
        self._local = _rows(plan.files, 2, plan.local_rows)
        self._shared = _rows(2, -(-space.shared.size // _ROW_BYTES))
        self.waves = table(len(plan.waves), Wave)
        files = np.arange(len(plan.waves)) % plan.files
        for field, array in (
            (Wave.ROWS, rows),
            (Wave.TAGS, self._tags[:, below:]),
            (Wave.LOCAL, self._local),
        ):
            self.waves[:, field] = array.ctypes.data + files * array.strides[0]
        self._held: list[NDArray[np.generic]] = []
        self.regions = self._region_table()
        self.state = np.zeros(len(State), np.uint64)
        self.give(
            {
                State.CODE: image.code,
                State.ENTRIES: image.entries,
                State.STEPS: len(image.entries),
                State.ROW_COUNT: len(image.first_tags),
                State.FIRST_TAGS: image.first_tags,
                State.SHADOW: plan.rows * _ROW_BYTES,
                State.REGIONS: self.regions,
                State.REGION_COUNT: len(self.regions),
                State.WAVE_TABLE: plan.waves,
                State.WAVE_RECORDS: self.waves,
                State.BARRIER_RECORDS: table(BARRIERS, Barrier),
                State.CLOCKS: _rows(Clock.EXITED + 1),
                State.HISTORY: table(space.shared.size, History),
                State.COPIES: table(MAX_COPIES * plan.copies, Copy),
                State.VISITS: table(len(image.entries), Visit),
                State.WAVES: len(plan.waves),
                State.INTERLEAVED: plan.interleaved,
                State.STRICT_BARRIERS: plan.program.strict_barriers,
                State.BUDGET: budget,
                State.GRID_X: plan.program.launch.grid[0],
                State.GRID_Y: plan.program.launch.grid[1],
                State.END_BLOCK: plan.blocks,
            }
        )

    def __getitem__(self, name: State) -> int:
        return int(self.state[name])

    def row(self, index: int) -> Words:
        """A row of the present wave."""
        file = self._files[self[State.WAVE] % self.plan.files]
        row: Words = file[0, len(self.image.constants) + index]
        return row

    def undefined_bits(self, index: int, lane: int) -> int:
        """Of a row of the present wave, in a lane that has some."""
        file, row = self[State.WAVE] % self.plan.files, len(self.image.constants) + index
        partly = int(self._tags[file, row, Tag.LANES]) >> (LANES + lane) & 1
        return int(self._files[file, 1, row, lane]) if partly else -1

    def give(self, words: Mapping[State, int | NDArray[np.generic]]) -> None:
        """Sets words of the state. An array is passed by its address, and kept alive."""
        for name, word in words.items():
            if isinstance(word, np.ndarray):
                self._held.append(word)
            self.state[name] = word.ctypes.data if isinstance(word, np.ndarray) else word

    def advance(self, work: int) -> Stop:
        self.state[State.PAUSE_AT] = self[State.COUNT] + self[State.OVERHEAD] + work
        return Stop(self._loop(self.state.ctypes.data))

    def _region_table(self) -> Words:
        space, contents = self.memory.space, self.memory.contents
        regions = table(len(contents), Region)
        regions[:, Region.ADDRESS] = np.array(
            [*map(space.address, range(len(contents)))], np.uint64
        )
        regions[:, Region.HOST] = [array.ctypes.data for array in contents]
        regions[:, Region.READABLE] = [len(array) for array in contents]
        regions[:, Region.WRITABLE] = regions[:, Region.READABLE] * [
            a.writable for a in space.areas
        ]
        for number, area in enumerate(space.areas):
            if area.data is None and (footprint := self.memory.footprints.get(area.name)):
                fields = [Region.LOADED, Region.STORED, Region.STEPS]
                regions[number, fields] = [array.ctypes.data for array in footprint]
        for number, window in space.windows.items():
            regions[number, [Region.READABLE, Region.WRITABLE]] = window.size
            if window.gaps:
                self._held.append(window.gap_map())
                regions[number, Region.GAPS] = self._held[-1].ctypes.data
        regions[SHARED_REGION, Region.HOST] = self._shared.ctypes.data
        regions[SHARED_REGION, Region.SHADOW] = self._shared[0].nbytes
        regions[LOCAL_REGION, Region.STRIDE] = self.plan.local_rows * 8
        regions[LOCAL_REGION, Region.SHADOW] = self.plan.local_rows * _ROW_BYTES
        return regions

    def isolate(self, numbers: list[int]) -> dict[int, NDArray[np.uint8]]:
        """Works on private copies of these regions, and may write to no other buffer.

        Gives for each region its bytes, a map of those read and a map of those written.
        """
        self.regions[LOCAL_REGION + 1 :, Region.WRITABLE] = 0
        copies = {}
        for number in numbers:
            original = self.memory.contents[number]
            copy = np.zeros((3, len(original) + PADDING), np.uint8)
            copies[number] = copy[:, : len(original)]
            copies[number][0] = original
            fields = [Region.HOST, Region.WRITABLE, Region.MARKS]
            self.regions[number, fields] = copy.ctypes.data, len(original), copy.shape[1]
            self._held.append(copy)
        return copies


def _wave_table(program: Program) -> Words:
    width, height, depth = program.launch.block
    threads = width * height * depth
    thread = np.arange(threads + -threads % LANES).reshape(-1, LANES)
    rows = np.zeros((len(thread), WAVE_ROWS, LANES), np.uint64)
    rows[:, Row.THREAD_X] = thread % width
    rows[:, Row.THREAD_Y] = thread // width % height
    rows[:, Row.THREAD_Z] = thread // (width * height)
    rows[:, Row.LANE] = thread % LANES
    rows[:, Row.WAVE] = thread // LANES
    rows[:, Row.PRESENT] = thread < threads
    if not program.whole_waves:
        rows[:, Row.PC][thread >= threads] = EXITED
    return rows
