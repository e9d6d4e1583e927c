"""One instance of the native loop, with the host memory for one block at a time."""

import ctypes
import math
import weakref
from collections.abc import Iterable, Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.machine.history import History, Words
from bittrue.sim.machine.printing import serve
from bittrue.sim.machine.setup import ROW_BYTES, LaunchSetup
from bittrue.sim.microcode.layout import (
    ALWAYS,
    ASYNC_BLOCK,
    ASYNC_NAME_BITS,
    BARRIERS,
    BUCKETS,
    HIDDEN_BARRIERS,
    LOCAL_REGION,
    SHARED_REGION,
    SPAN_SHIFT,
    WORD_GRAIN,
    Barrier,
    Clock,
    Held,
    Plane,
    Reach,
    Region,
    State,
    Stop,
    Tag,
    Visit,
    Wave,
)
from bittrue.sim.microcode.memory import PADDING, Memory
from bittrue.sim.microcode.microops import JUNK, LANES, Row, column
from bittrue.sim.microcode.program import Image

FIRST_LOADS = 256  # of a buffer, that are recorded in case the kernel turns out to write it
_LIBRARY = ctypes.CDLL(None)
_UNOPTIMISED_GRACE = (
    64  # instructions from a flag to its poll, which other code has no jump between
)
_PRINT_COST = 256  # in instructions, so that an endless loop that prints ends in good time
_HOLDERS = LANES + BARRIERS + 1  # of clocks and nodes
_OF_LAUNCH = slice(State.NEXT_BLOCK, None)
_BUFFERS = slice(LOCAL_REGION + 1, None)
Settings = dict[State, int | NDArray[np.generic]]


def table(count: int, record: type[IntEnum]) -> Words:
    return np.zeros((count, len(record)), np.uint64)


def _rows(*shape: int) -> Words:
    """Rows that start on cache lines, for speed."""
    size = math.prod(shape) * LANES
    words = np.zeros(size + 16, np.uint64)
    first = -words.ctypes.data % 64 // 8
    return words[first : first + size].reshape(*shape, LANES)


def _free(state: Words, planes: Words) -> None:
    """Returns what the native loop has allocated."""
    _free_all([*state[[State.SPANS, State.NODES, State.COPIES]], *planes[planes != 0]])


def _free_all(addresses: Iterable[np.uint64]) -> None:
    for address in addresses:
        _LIBRARY.free(ctypes.c_void_p(int(address)))


class Processor:
    def __init__(self, plan: LaunchSetup, memory: Memory, image: Image, settings: Settings) -> None:
        from bittrue.sim.machine.native.jit import native_loop

        self.plan, self.memory, self.image = plan, memory, image
        self._settings, model = settings, plan.program.model
        self._loop, space, below = native_loop(), memory.space, len(image.constants)
        self._files = _rows(plan.files, 2, plan.rows)
        self._files[:, 0, :below] = image.constants[:, None]
        rows = self._files[:, 0, below:]
        self._tags = table(plan.files * plan.rows, Tag).reshape(plan.files, plan.rows, -1)
        self._local = _rows(plan.files, 2, plan.local_rows)
        self._shared = _rows(2, -(-space.shared.size // ROW_BYTES))
        self.waves = table(len(plan.waves), Wave)
        files = np.arange(len(plan.waves)) % plan.files
        for field, array in (
            (Wave.ROWS, rows),
            (Wave.TAGS, self._tags[:, below:]),
            (Wave.LOCAL, self._local),
        ):
            self.waves[:, field] = array.ctypes.data + files * array.strides[0]
        self._held: list[NDArray[np.generic]] = []
        self._planes = table(len(memory.contents), Plane)
        self._index = np.zeros(2 * BUCKETS * plan.hands_over, np.uint64)
        self._nodes = table(_HOLDERS, Held)
        self._clocks = _rows(_HOLDERS, len(Clock))
        self.regions = self._region_table()
        self.state = np.zeros(len(State), np.uint64)
        weakref.finalize(self, _free, self.state, self._planes).atexit = False
        self.give(
            {
                State.CODE: image.code,
                State.ENTRIES: image.entries,
                State.STEPS: len(image.entries),
                State.ROW_COUNT: len(image.first_tags),
                State.FIRST_TAGS: image.first_tags,
                State.SHADOW: plan.rows * ROW_BYTES,
                State.REGIONS: self.regions,
                State.REGION_COUNT: len(self.regions),
                State.WAVE_TABLE: plan.waves,
                State.WAVE_RECORDS: self.waves,
                State.BARRIER_RECORDS: table(BARRIERS + HIDDEN_BARRIERS, Barrier),
                State.HELD: self._nodes,
                State.CLOCKS: self._clocks,
                State.FLOORS: table(len(plan.waves), Clock),
                State.LANE_CLOCKS: _rows(len(plan.waves) * LANES),
                State.REACHES: table(len(image.sites) * len(plan.waves), Reach),
                State.SEARCH_INDEX: self._index.ctypes.data,
                State.VISITS: table(len(image.sites) * len(plan.waves), Visit),
                State.NOTES: plan.notes,
                State.REWRITES: plan.rewrites,
                State.HEAT: plan.segments.heat,
                State.HOT: plan.segments.hot if image is plan.image else 0,
                State.WAVES: len(plan.waves),
                State.INTERLEAVED: plan.interleaved,
                State.STRICT_BARRIERS: plan.program.strict_barriers,
                State.LOCKSTEP: model.lockstep,
                State.IMPLICIT_ACQUIRE: model.implicit_acquire,
                State.IMPLICIT_RELEASE: model.implicit_release,
                State.POLLS: plan.polls,
                State.HANDS_OVER: plan.hands_over,
                State.UNMARKED_FLAGS: plan.unmarked_flags,
                State.GRACE: _UNOPTIMISED_GRACE * plan.analysis.has_stack,
                State.MAY_WAIT: plan.polls and plan.blocks > 1,
                State.JUNK: JUNK,
                State.BLOCKS: plan.blocks,
                State.GRID_X: plan.program.launch.grid[0],
                State.GRID_Y: plan.program.launch.grid[1],
                State.END_BLOCK: plan.blocks,
            }
        )
        self.give(settings)

    def sibling(self) -> "Processor":
        """Another, for other blocks of the same launch."""
        sibling = Processor(self.plan, self.memory, self.image, self._settings)
        probes = slice(State.TALLIES, State.NEXT_BLOCK)
        sibling.state[probes] = self.state[probes]
        return sibling

    def rerun(self, settings: Settings) -> "Processor":
        """Another, for the whole launch again, with no probes."""
        memory = Memory(self.memory.space, self.memory.given)
        return Processor(self.plan, memory, self.plan.image, self._settings | settings)

    def take_over(self, other: "Processor") -> None:
        """Goes on with the launch from where another block has left it, and owns its history."""
        self.state[_OF_LAUNCH] = other.state[_OF_LAUNCH]
        self.regions[_BUFFERS, : Region.HISTORY] = other.regions[_BUFFERS, : Region.HISTORY]
        self._planes[_BUFFERS] = other._planes[_BUFFERS]
        self._index = other._index
        other.state[State.SPANS] = other.state[State.NODES] = other._planes[_BUFFERS] = 0
        self.state[State.RESUME_TIME] = 0

    def __getitem__(self, name: State) -> int:
        return int(self.state[name])

    def row(self, index: int) -> Words:
        """A row of the present wave."""
        file = self._files[self[State.WAVE] % self.plan.files]
        row: Words = file[0, len(self.image.constants) + index]
        return row

    def local_memory(self) -> bytes:
        """That of the present wave."""
        return bytes(self._local[self[State.WAVE] % self.plan.files, 0].tobytes())

    @property
    def effort(self) -> int:
        """The work so far, with slow instructions counting as several."""
        return self[State.COUNT] + self[State.OVERHEAD] + self[State.SLOWNESS]

    @property
    def waits_for_others(self) -> bool:
        """Whether it would give way to other blocks, if it were found spinning."""
        alone = self[State.CHANGES] < self[State.ALONE_UNTIL]
        return bool(self[State.MAY_WAIT] and self[State.POLLS_BUFFER]) and not alone

    def clock(self, kind: Clock) -> Words:
        """One of the present wave's."""
        clock: Words = self._clocks[self[State.WAVE], kind]
        return clock

    def block_at(self, time: int) -> int:
        owner = self.owner_at(time)
        return (owner - ASYNC_BLOCK) >> ASYNC_NAME_BITS if owner & ASYNC_BLOCK else owner

    def known_at_exit(self) -> list[int]:
        """The nodes that the block's exited waves held."""
        nodes: list[int] = self._nodes[-1].tolist()
        return nodes

    def forget_shared_history(self) -> None:
        _free_all(self._planes[SHARED_REGION])
        self._planes[SHARED_REGION] = 0

    def owner_at(self, time: int) -> int:
        """The block or the asynchronous operation that was given this time."""
        return ctypes.c_uint64.from_address(self[State.SPANS] + 8 * (time >> SPAN_SHIFT)).value

    def give(self, words: Mapping[State, int | NDArray[np.generic]]) -> None:
        """Sets words of the state. An array is passed by its address, and kept alive."""
        for name, word in words.items():
            if isinstance(word, np.ndarray):
                self._held.append(word)
            self.state[name] = word.ctypes.data if isinstance(word, np.ndarray) else word

    def advance(self, work: int) -> Stop:
        self.plan.segments.optimise_hot_steps()
        self.state[State.PAUSE_AT] = self[State.COUNT] + self[State.OVERHEAD] + work
        while (stop := Stop(self._loop(self.state.ctypes.data))) is Stop.REPORT and self._serve():
            pass
        return stop

    @property
    def prints(self) -> bool:
        return any(not call.fatal for call in self.plan.program.host_calls.values())

    def _serve(self) -> bool:
        """Serves the call to the host that stopped the loop, if any, and says whether to go on."""
        code = self.image.code
        at = (self[State.STOP_MICRO_OP] - code.ctypes.data) // code.strides[0]
        step = int(code[at, column("step")])
        call = self.plan.program.host_calls.get(step)
        if call is None:
            return False
        failed = serve(call, self[State.STOP_LANES], self.row, self.regions, self.memory)
        if failed is not None:
            self.give({State.STOP_LANES: 1 << failed})
            return False
        pcs = self.row(Row.PC)
        pcs[[lane for lane in range(len(pcs)) if self[State.STOP_LANES] >> lane & 1]] = step + 1
        self.state[State.OVERHEAD] += _PRINT_COST
        return True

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
            if area.buffer is not None and (footprint := self.memory.footprints.get(area.buffer)):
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
        regions[LOCAL_REGION, Region.SHADOW] = self.plan.local_rows * ROW_BYTES
        regions[:, Region.LOW] = regions[:, Region.READABLE]
        regions[:, Region.GRAIN] = WORD_GRAIN
        regions[:, Region.HISTORY] = [row.ctypes.data for row in self._planes]
        regions[_BUFFERS, Region.CREDIT] = (regions[_BUFFERS, Region.WRITABLE] != 0) * FIRST_LOADS
        regions[[SHARED_REGION, *self.plan.recorded], Region.CREDIT] = ALWAYS
        return regions

    def isolate(self, numbers: list[int]) -> dict[int, NDArray[np.uint8]]:
        """Works on private copies of these regions, which it gives, and writes no other buffer."""
        self.regions[_BUFFERS, [Region.WRITABLE, Region.CREDIT]] = 0
        copies = {}
        for number in numbers:
            original = self.memory.contents[number]
            copy = copies[number] = np.concatenate([original, np.zeros(PADDING, np.uint8)])
            fields = [Region.HOST, Region.WRITABLE, Region.CREDIT]
            self.regions[number, fields] = copy.ctypes.data, len(original), ALWAYS
            self._held.append(copy)
        return copies

    def history(self, region: int) -> History:
        return History(self.regions[region], self._planes[region])
