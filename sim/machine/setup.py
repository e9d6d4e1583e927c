"""What every processor of a launch needs to know, worked out once."""

import math
from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.sim.hazards.analysis import Analysis
from bittrue.sim.hazards.polls import mark_polls
from bittrue.sim.hazards.skipped_barriers import mark_bypasses, mark_tails
from bittrue.sim.machine.segments import Segments
from bittrue.sim.microcode.layout import SCRATCH_ROWS, Note
from bittrue.sim.microcode.microops import EXITED, LANES, WAVE_ROWS, Flag, Op, Row, column
from bittrue.sim.microcode.model import Lost
from bittrue.sim.microcode.program import Program

MAX_BYTES = 1 << 30  # for the registers and local memory of the resident blocks, with their shadows
ROW_BYTES = 8 * LANES
# An H100 holds this many blocks at once, so no kernel can count on more.
_MULTIPROCESSORS, _BLOCKS_EACH, _WAVES_EACH, _SHARED_EACH = 132, 32, 64, 228 << 10


class LaunchSetup:
    """It also keeps what a run learns that makes it start again, so that the next need not."""

    def __init__(self, program: Program) -> None:
        self.program, self.image = program, program.link()
        self.waves = _wave_table(program)
        self.blocks = math.prod(program.launch.grid)
        self.clustered = math.prod(program.cluster) > 1
        self.local_rows = -(-program.memory.local.size // 8)  # a row holds 8 bytes for each lane
        self.rows = len(self.image.constants) + len(self.image.first_tags) + SCRATCH_ROWS
        self._barriers = self.has(Op.BARRIER)
        self.has_fences = self.has(Op.FENCE) and not program.model.implicit_release
        self.recorded: set[int] = set()  # the buffers that are written after many loads
        self.notes = np.zeros(len(Note), np.uint64)
        self.rewrites = np.zeros(len(self.image.sites), np.uint64)  # see State.REWRITES
        self._asked: set[Hashable] = set()
        self.analysis = Analysis(program, self.image)
        self.segments = Segments(program, self.image)
        self._summarise()
        if self._barriers:
            mark_tails(self.analysis.flow)
            mark_bypasses(self.analysis)
        # ROCm's printf and assert poll, at length, and most runs never reach them.
        if self._may_poll() and not program.hostcall_buffer:
            self.find_polls()

    def has(self, op: Op, flags: int = 0, without: int = 0) -> bool:
        code = self.image.code
        found = code[code[:, column("op")] == op, column("flags")]
        return bool(((found & flags != 0 if flags else True) & (found & without == 0)).any())

    def _may_poll(self) -> bool:
        """Whether a strong or volatile load gives its value to a register, as a `red` does not."""
        ops, flags, steps, rows = (
            self.image.code[:, column(name)] for name in ("op", "flags", "step", "dst")
        )
        loads = steps[(ops == Op.LOAD) & (flags & (Flag.STRONG | Flag.VOLATILE) != 0)]
        results = (rows > 0) & (ops <= Op.LOAD) & (ops != Op.BEGIN) & (ops != Op.GUARD)
        return bool(loads.size and np.isin(loads, steps[results]).any())

    def _summarise(self) -> None:
        self.polls = self.has(Op.LOAD, Flag.STRONG | Flag.VOLATILE)
        self.ordered = self.polls or self.clustered or self.has(Op.STORE, Flag.STRONG)
        self.hands_over = self.polls and self.has(Op.FENCE, Flag.RELEASE)
        self.hands_over |= self.has(Op.START_ASYNC) or self.has(Op.ARRIVE_ON)
        if self.program.model.implicit_release:
            waits = self.has(Op.LOAD, Flag.STRONG, without=Flag.UPDATE)
            self.hands_over = waits or self.has(Op.LOAD, Flag.TESTED | Flag.ACQUIRE)
        loads = self.image.code[self.image.code[:, column("op")] == Op.LOAD, column("flags")]
        self.unmarked_flags = bool((~loads & (Flag.STRONG | Flag.UNMARKED) == 0).any())
        if self.unmarked_flags or (self.hands_over and self.program.model.implicit_release):
            self.program.lost.add(Lost.FLAGS)
        self.interleaved = self.ordered or self._barriers
        self.files = len(self.waves) if self.interleaved else 1
        self.bytes = 2 * self.files * (self.rows + self.local_rows) * ROW_BYTES
        if self.bytes > MAX_BYTES:
            raise InputError(
                f"a block's registers and local memory take {self.bytes >> 20:,} MiB to simulate, "
                f"and the limit is {MAX_BYTES >> 20:,}"
            )

    def revise(self, mark: Callable[[Analysis], object]) -> bool:
        """Lets an analysis add flags to the code, and says whether it has."""
        before = self.image.code[:, column("flags")].copy()
        mark(self.analysis)
        if changed := bool((before != self.image.code[:, column("flags")]).any()):
            self._summarise()
        return changed

    def find_polls(self) -> bool:
        """Says whether it found any. Most kernels have none, so it is put off until a fault."""
        wanted = Flag.STRONG | Flag.VOLATILE | Flag.UNMARKED
        return self.is_new("polls") and self.has(Op.LOAD, wanted) and self.revise(mark_polls)

    def is_new(self, *question: Hashable) -> bool:
        """Says so only the first time, for an analysis that need not be made again."""
        new = question not in self._asked
        self._asked.add(question)
        return new

    @property
    def most_resident(self) -> int:
        shared = max(self.program.launch.shared_bytes, 1)
        each = min(_BLOCKS_EACH, _WAVES_EACH // len(self.waves), max(_SHARED_EACH // shared, 1))
        return _MULTIPROCESSORS * each

    def coordinates(self, block: int) -> tuple[int, int, int]:
        width, height, _ = self.program.launch.grid
        return block % width, block // width % height, block // width // height


def _wave_table(program: Program) -> NDArray[np.uint64]:
    width, height, depth = program.launch.block
    threads = width * height * depth
    size = program.wave_size
    thread = np.arange(threads + -threads % size).reshape(-1, size)[:, :LANES]
    rows = np.zeros((len(thread), WAVE_ROWS, LANES), np.uint64)
    rows[:, Row.THREAD_X] = thread % width
    rows[:, Row.THREAD_Y] = thread // width % height
    rows[:, Row.THREAD_Z] = thread // (width * height)
    rows[:, Row.LANE] = thread % LANES
    rows[:, Row.WAVE] = thread // size
    rows[:, Row.PRESENT] = thread < threads
    if not program.whole_waves:
        rows[:, Row.PC][thread >= threads] = EXITED
    return rows
