"""Asynchronous copies. Their loads and stores are in flight, and so race, until the wait."""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.cell_check import Part
from bittrue.sim.machine.native.core import Core, entry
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


class Copies:
    def __init__(self, core: Core, planes: Planes) -> None:
        self.core, self.code, self.planes = core, core.code, planes

    def _copy(self, index: Word, field: Copy) -> Cell:
        return entry(self.core[State.COPIES], index, field)

    def start(self, part: Part, event: Word, *, reads: bool) -> None:
        """Notes an access if it is part of a copy. A load has its group in c, a store in dst."""
        core, code = self.core, self.code
        with code.when(core.flag(Flag.COPY)):
            offsets = code.spill(part.offsets)
            with code.each(part.lanes) as lane:
                index = core[State.COPY_COUNT]
                with code.when(index >= MAX_COPIES):
                    core.stop(Stop.TOO_MANY_COPIES, lane.bit())
                where = part.region, offsets.word(lane).get(), core.field("size")
                group = core.in_lane("c" if reads else "dst", lane)
                for field, word in zip(
                    Copy, (*where, event | lane, group, code.word(reads)), strict=True
                ):
                    self._copy(index, field).set(word)
                core.state(State.COPY_COUNT).add(1)

    def wait_copies(self) -> None:
        """Completes each active lane's copies in the groups from a up to, but not including, b."""
        core, code, kept = self.core, self.code, self.code.holding(0)
        with code.count(0, core[State.COPY_COUNT]) as index:
            copy = {field: self._copy(index, field).get() for field in Copy}
            lane, group = copy[Copy.EVENT] % LANES, copy[Copy.GROUP]
            done = wave_of(copy[Copy.EVENT]).equals(core[State.WAVE])
            done &= core.active.get().has(lane.bit())
            done &= (group >= core.in_lane("a", lane)) & (group < core.in_lane("b", lane))
            with code.when(~done):
                for field, word in copy.items():
                    self._copy(kept.get(), field).set(word)
                kept.add(1)
            with code.when(done):
                self._complete(copy)
        core.state(State.COPY_COUNT).set(kept.get())
        code.jump(core.next)

    def _complete(self, copy: dict[Copy, Word]) -> None:
        """The access counts as made now."""
        core, code, started = self.core, self.code, copy[Copy.EVENT]
        now = core[State.TIME] << TIME_SHIFT | started & (1 << TIME_SHIFT) - 1 & ~IN_FLIGHT
        cells, reads = Cells(self.planes, copy[Copy.REGION]), copy[Copy.READS].differs(0)
        grain, start = core.region(copy[Copy.REGION], Region.GRAIN).get(), copy[Copy.OFFSET]
        with code.count(start >> grain, start + copy[Copy.SIZE] >> grain) as cell:
            with code.when(~reads):
                cells.set(Plane.WRITE, cell, now)
            for plane in (Plane.READ, Plane.OTHER_READ):
                with code.when(reads), code.when(cells.get(plane, cell).equals(started)):
                    cells.existing(plane).word(cell).set(now)
