"""The micro-ops that only watch. They are put into a program when someone asks to see inside it."""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.core import Core, entry
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.microcode.layout import (
    CONSTANT_TAG,
    LOCAL_REGION,
    LOG_BATCH,
    REGION_SHIFT,
    SHARED_REGION,
    Logged,
    State,
    Tally,
)
from bittrue.sim.microcode.microops import LANES

SECTOR, BANKS, BANK_BYTES = 32, 32, 4


class Probes:
    def __init__(self, core: Core, undefined: Undefined) -> None:
        self.core, self.code, self.undefined = core, core.code, undefined

    def _tally(self, field: Tally) -> Cell:
        return entry(self.core[State.TALLIES], self.core.field("step"), field)

    def count_step(self) -> None:
        self._tally(Tally.EXECUTIONS).add(1)
        self._tally(Tally.LANES).add(self.core.active.get().population())
        self.code.jump(self.core.next)

    def count_branch(self) -> None:
        core, taken = self.core, self.core.true_lanes("b")
        with self.code.when(taken.differs(0)):
            together = core.source("a").equals(core.in_lane("a", taken.lowest_lane())).as_bits()
            self._tally(Tally.DIVERGENT).add(
                (together & taken).differs(core.running.get()).choose(1, 0)
            )
        self.code.jump(core.next)

    def _distinct(self, keys: Word, lanes: Word) -> Word:
        """The first of the lanes for each different key."""
        left, firsts = self.code.variable(), self.code.variable()
        left.set(lanes)
        firsts.set(0)
        with self.code.while_any(left):
            lane = left.get().lowest_lane()
            firsts.set(firsts.get() | lane.bit())
            left.set(left.get() & keys.differs(keys.lane(lane)).as_bits())
        return firsts.get()

    def count_access(self) -> None:
        core, code, worst = self.core, self.code, self.code.variable()
        addresses, active = core.source("a") + core.source("b"), core.active.get()
        regions = addresses >> REGION_SHIFT
        shared = regions.equals(SHARED_REGION).as_bits() & active
        in_buffers = (regions >= LOCAL_REGION + 1).as_bits() & (addresses < CONSTANT_TAG).as_bits()
        sectors = self._distinct(addresses // SECTOR, in_buffers & active)
        self._tally(Tally.SECTORS).add(sectors.population())
        with code.when(shared.differs(0)):
            self._tally(Tally.SHARED_ACCESSES).add(1)
            # Wide accesses are served a half or a quarter of the wave at a time.
            words, width = addresses // BANK_BYTES, core.field("size")
            phases = (width >= 16).choose(4, (width >= 8).choose(2, 1))
            length = code.word(LANES) // phases
            with code.count(0, phases) as phase:
                lanes = self._distinct(words, shared & (length.bit() - 1) << (phase * length))
                worst.set(1)
                with code.each(lanes) as lane:
                    same = (words % BANKS).equals(words.lane(lane) % BANKS).as_bits() & lanes
                    worst.set(
                        (worst.get() < same.population()).choose(same.population(), worst.get())
                    )
                self._tally(Tally.BANK_CONFLICTS).add(worst.get() - 1)
        code.jump(core.next)

    def log(self) -> None:
        """Records row a, just written, in the traced thread; or with row 0, that a step began."""
        core, code = self.core, self.code
        lane, row = core[State.TRACED_THREAD] % LANES, core.field("a")
        lanes = row.equals(0).choose(core.running.get(), core.active.get() | core.field("force"))
        traced = core[State.BLOCK].equals(core[State.TRACED_BLOCK])
        traced &= core.thread(lane).equals(core[State.TRACED_THREAD])
        with code.when(traced & (lanes & core.running.get() & lane.bit()).differs(0)):
            values = {
                Logged.STEP: core.field("step"),
                Logged.ROW: row,
                Logged.VALUE: row.equals(0).choose(
                    core.active.get() >> lane & 1, core.in_lane("a", lane) & core.field("keep")
                ),
                Logged.UNDEFINED: self.undefined.lanes_of("a", core.field("keep")) >> lane & 1,
            }
            for field, value in values.items():
                entry(core[State.LOG], core[State.LOG_COUNT], field).set(value)
            core.state(State.LOG_COUNT).add(1)
            with code.when(core[State.LOG_COUNT] >= LOG_BATCH):
                core.state(State.PAUSE_AT).set(-1)
        code.jump(core.next)

    def watch(self) -> None:
        core = self.core
        distance = core[State.WATCHED] - (core.source("a") + core.source("b"))
        with self.code.each((distance < core.field("size")).as_bits() & core.active.get()) as lane:
            core.state(State.WATCH_STEP).set(core.field("step") + 1)
            core.state(State.WATCH_BLOCK).set(core[State.BLOCK])
            core.state(State.WATCH_THREAD).set(core.thread(lane))
        self.code.jump(core.next)
