"""Asynchronous copies. Their loads and stores are in flight, and so race, until the wait."""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.cell_check import READ_PLANES
from bittrue.sim.machine.native.core import Core, routine
from bittrue.sim.machine.native.knowledge import Knowledge
from bittrue.sim.machine.native.order import wave_of
from bittrue.sim.machine.native.planes import Cells, Planes
from bittrue.sim.microcode.layout import (
    IN_FLIGHT,
    MAX_COPIES,
    TIME_SHIFT,
    Copy,
    Plane,
    Region,
    State,
    Stop,
)
from bittrue.sim.microcode.microops import LANES, Flag

_OFFSETS, _GROUPS = 0, 1  # the rows that follow the words of a `Copy`
_RECORD_WORDS = len(Copy) + 2 * LANES


class _Record:
    """One access by some lanes of a wave, in the block's table of those in flight."""

    def __init__(self, core: Core, index: Word) -> None:
        self._address = core[State.COPIES] + index * (8 * _RECORD_WORDS)

    def field(self, field: Copy) -> Cell:
        return self._address.word(field)

    def row(self, index: int) -> Cell:
        return (self._address + 8 * len(Copy)).row(index)

    def offset(self, lane: Word) -> Word:
        return self._address.word(lane + len(Copy)).get()

    def copy_from(self, other: "_Record") -> None:
        for field in Copy:
            self.field(field).set(other.field(field).get())
        for index in (_OFFSETS, _GROUPS):
            self.row(index).set(other.row(index).get())


class Copies:
    def __init__(self, core: Core, planes: Planes, knowledge: Knowledge) -> None:
        self.core, self.code, self._planes, self._knowledge = core, core.code, planes, knowledge

    def start(self, region: Word, lanes: Word, offsets: Word, event: Word, *, reads: bool) -> None:
        """Record an access if it is part of a copy. A load has its group in c, a store in dst."""
        core, code = self.core, self.code
        with code.when(core.flag(Flag.COPY)):
            core.state(State.COPY_LANES).add(lanes.population())
            with code.rarely(core[State.COPY_LANES] >= MAX_COPIES + 1):
                core.stop(Stop.TOO_MANY_COPIES, lanes)
            count = core[State.COPY_COUNT]
            self._knowledge.grow(State.COPIES, State.COPY_ROOM, count, _RECORD_WORDS, spare=16)
            record = _Record(core, count)
            words: tuple[Word | int, ...] = region, core.field("size"), event, lanes, int(reads)
            for field, word in zip(Copy, words, strict=True):
                record.field(field).set(word)
            record.row(_OFFSETS).set(offsets)
            record.row(_GROUPS).set(core.source("c" if reads else "dst"))
            core.state(State.COPY_COUNT).set(count + 1)

    def wait_copies(self) -> None:
        """Complete each active lane's copies in the groups from a up to, but not including, b."""
        core = self.core
        finished = self._finish(core.active.get(), *map(core.address_of, "ab"))
        core.stop_unless(Stop.NO_MEMORY, finished)
        self.code.jump(core.next)

    @routine
    def _finish(self, active: Word, first: Word, end: Word) -> Word:
        core, code, kept = self.core, self.code, self.code.holding(0)
        with code.count(0, core[State.COPY_COUNT]) as index:
            record = _Record(core, index)
            lanes = record.field(Copy.LANES)
            with code.when(wave_of(record.field(Copy.EVENT).get()).equals(core[State.WAVE])):
                groups = record.row(_GROUPS).get()
                wanted = (groups >= first.row(0).get()) & (groups < end.row(0).get())
                done = wanted.as_bits() & lanes.get() & active
                with code.when(done.differs(0)):
                    self._complete(record, done)
                    lanes.set(lanes.get() ^ done)
                    core.state(State.COPY_LANES).add(~done.population() + 1)
            with code.when(lanes.get().differs(0)):
                with code.when(kept.get().differs(index)):
                    _Record(core, kept.get()).copy_from(record)
                kept.add(1)
        core.state(State.COPY_COUNT).set(kept.get())
        return code.word(1)

    def _complete(self, record: _Record, lanes: Word) -> None:
        """Stamp the access of some lanes with the present time, as it counts as made now."""
        core, code = self.core, self.code
        region, size, started, _, reads = (record.field(field).get() for field in Copy)
        now = core[State.TIME] << TIME_SHIFT | started & (1 << TIME_SHIFT) - 1 & ~IN_FLIGHT
        cells, grain = Cells(self._planes, region), core.region(region, Region.GRAIN).get()
        last_write = core.state(State.LAST_SHARED_WRITE)
        last_write.set(last_write.get().at_least(core[State.TIME]))
        with code.count(0, size >> grain) as index:
            with code.when(reads.equals(0)):
                numbers = (record.row(_OFFSETS).get() >> grain) + index
                cells.needed(Plane.WRITE).scatter(numbers * 8, now | code.lane_numbers(), 8, lanes)
            with code.each(reads.equals(0).choose(0, lanes)) as lane:
                cell = (record.offset(lane) >> grain) + index
                for plane in READ_PLANES:
                    with code.when(cells.get(plane, cell).equals(started | lane)):
                        cells.existing(plane).word(cell).set(now | lane)
