"""Chooses what runs: blocks in order, their waves in turns, and each wave's lanes.

Every lane has a program counter. The lanes with the lowest one run together while the rest are
parked, and they take in the parked ones on reaching them. A lane that waits is sorted last.
"""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.core import MICRO_OP_BYTES, Core, entry
from bittrue.sim.machine.native.races import Races
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.microcode.layout import (
    AT_BARRIER,
    BARRIERS,
    LOCAL_REGION,
    MEETING,
    SHARED_REGION,
    STEP_BITS,
    SYNCING,
    YIELDED,
    Barrier,
    Clock,
    Region,
    State,
    Stop,
    Tag,
    Wave,
)
from bittrue.sim.microcode.microops import ALL_LANES, EXITED, JUNK, LANES, WAVE_ROWS, Flag, Row

FIRST_TURN = 1 << 14  # later ones grow, so that one wave reaches the budget long before all do
SPIN_POLLS, SPIN_COST = 8, 256


class Waves:
    def __init__(self, core: Core, undefined: Undefined, races: Races) -> None:
        self.core, self.code, self.undefined, self.races = core, core.code, undefined, races
        self.enter, self.switch, self.release = (core.code.block() for _ in range(3))

    def write(self) -> None:
        for block, body in (
            (self.enter, self._enter),
            (self.core.schedule, self._schedule),
            (self.release, self._release),
            (self.switch, self._switch),
        ):
            self.code.start(block)
            body()

    def _work(self) -> Word:
        return self.core[State.COUNT] + self.core[State.OVERHEAD]

    def _barrier(self, name: Word, field: Barrier) -> Cell:
        return entry(self.core[State.BARRIER_RECORDS], name, field)

    def _lanes_in(self, mark: int) -> Word:
        return (self.core.pcs().get() & -YIELDED).equals(mark).as_bits()

    def _exited(self) -> Word:
        return self.core.pcs().get().equals(EXITED).as_bits()

    def _wake(self, lanes: Word, steps: int = 0) -> None:
        self.core.park(lanes, (self.core.pcs().get() & YIELDED - 1) + steps)

    def _leave(self, *masks: State) -> None:
        for mask in masks:
            self.core.state(mask).set(self.core[mask] & ~self.core.wave_bit())

    def _enter(self) -> None:
        core, code = self.core, self.code
        with code.when(core[State.BLOCK] >= core[State.END_BLOCK]):
            code.finish(Stop.DONE)
        with code.when(core[State.LIVE].equals(0)):
            self._start_block()
        core.rows.set(core.wave(Wave.ROWS).get())
        core.tags.set(core.wave(Wave.TAGS).get())
        core.region(LOCAL_REGION, Region.HOST).set(core.wave(Wave.LOCAL).get())
        with code.when((core[State.STARTED] & core.wave_bit()).equals(0)):
            self._start_wave()
        with code.when(core[State.TURN_END].equals(0)):
            done = core.wave(Wave.WORK).get()
            length = done * 8 + FIRST_TURN
            length = (done + length < core[State.BUDGET]).choose(length, core[State.BUDGET] - done)
            core.state(State.TURN_START).set(self._work())
            core.state(State.TURN_END).set(
                self._work() + (done < core[State.BUDGET]).choose(length, 0) + 1
            )
            core.state(State.POLLS).set(0)
        code.jump(core.schedule)

    def _forget(self, number: int, rows: Word) -> None:
        """Makes a region's contents undefined."""
        host, shadow = (self.core.region(number, f).get() for f in (Region.HOST, Region.SHADOW))
        with self.code.count(0, rows) as index:
            host.row(index).set(JUNK)
            (host + shadow).row(index).set(-1)
        self.core.state(State.PAUSE_AT).add(~(rows >> 2) + 1)

    def _start_block(self) -> None:
        core = self.core
        for mask in (State.LIVE, State.READY):
            core.state(mask).set(core[State.WAVES].bit() - 1)
        for name in (State.STARTED, State.WAVE, State.COPY_COUNT, State.BUFFER_COPIES):
            core.state(name).set(0)
        core.state(State.BLOCK_TIME).set(core[State.TIME])
        with self.code.count(0, core[State.INTERLEAVED] * (BARRIERS * len(Barrier))) as index:
            core[State.BARRIER_RECORDS].word(index).set(0)
        self._forget(SHARED_REGION, core.region(SHARED_REGION, Region.SHADOW).get() // (8 * LANES))

    def _start_wave(self) -> None:
        core, block = self.core, self.core[State.BLOCK]
        for row in range(WAVE_ROWS):
            core.row(row).set(core[State.WAVE_TABLE].row(core[State.WAVE] * WAVE_ROWS + row).get())
        width, height = core[State.GRID_X], core[State.GRID_Y]
        core.row(Row.BLOCK_X).set(block % width)
        core.row(Row.BLOCK_Y).set(block // width % height)
        core.row(Row.BLOCK_Z).set(block // width // height)
        with self.code.count(Row.BLOCK_Z + 1, core[State.ROW_COUNT]) as index:
            tag = core[State.FIRST_TAGS].word(index).get()
            core.row(index).set(tag.differs(0).choose(JUNK, 0))
            entry(core.tags.get(), index, Tag.LANES).set(tag)
            entry(core.tags.get(), index, Tag.ORIGIN).set(0)
        core.state(State.PAUSE_AT).add(~(core[State.ROW_COUNT] >> 2) + 1)
        self._forget(LOCAL_REGION, core.region(LOCAL_REGION, Region.STRIDE).get() // 8)
        self.races.start_wave()
        core.state(State.STARTED).set(core[State.STARTED] | core.wave_bit())
        for field in (Wave.WORK, Wave.VOTES):
            core.wave(field).set(0)

    def _point_at(self, step: Word) -> None:
        first = self.core[State.ENTRIES].word(step).get()
        self.core.micro_op.set(self.core[State.CODE] + first * MICRO_OP_BYTES)

    def _schedule(self) -> None:
        core, code, pcs = self.core, self.code, self.core.pcs().get()
        # Every loop comes through here, with all of the wave's state in memory.
        with code.when(core[State.PAUSE_AT].signed_less(self._work())):
            code.finish(Stop.PAUSED)
        core.state(State.OVERHEAD).add(1)
        step = pcs.smallest()
        with code.when(step >= YIELDED):
            self._stalled()
        here = pcs.equals(step)
        core.running.set(here.as_bits())
        core.first_parked.set(here.choose(EXITED, pcs).smallest())
        self._point_at(step)
        with code.when(self._work() >= core[State.TURN_END]):
            spent = core.wave(Wave.WORK).get() + self._work() - core[State.TURN_START]
            with code.when(core[State.BUDGET] < spent):
                core.stop(Stop.RUNAWAY, core.running.get())
            code.jump(self.switch)
        code.jump(core.dispatch)

    def _stalled(self) -> None:
        """No lane of this wave can run."""
        core, code = self.core, self.code
        with code.when(self._exited().equals(ALL_LANES)):
            self._leave(State.LIVE, State.READY)
            self.races.release(Clock.EXITED)
            code.jump(self.release)
        yielded = self._lanes_in(YIELDED)
        with code.when(yielded.differs(0)):
            self._wake(yielded)
            with code.when(core.wave(Wave.WORK).get() >= core[State.BUDGET]):
                self._point_at(core.pcs().get().smallest())
                core.stop(Stop.RUNAWAY, yielded)
            code.jump(self.switch)
        waiting = self._lanes_in(MEETING) | self._lanes_in(SYNCING)
        with code.when(waiting.differs(0)):
            # Members may have exited or left the mask, so all look again until nothing changes.
            pcs, before = core.pcs().get(), core.row(Row.STALLED_PC)
            moved = pcs.differs(before.get()).as_bits() | core.wave(Wave.MOVED).get()
            with code.when(moved.equals(0)):
                self._point_at(pcs.smallest() & YIELDED - 1)
                core.stop(Stop.STUCK_LANES, pcs.equals(pcs.smallest()).as_bits())
            before.set(pcs)
            core.wave(Wave.MOVED).set(0)
            self._wake(waiting)
            code.jump(core.schedule)
        self._arrive()

    def _split(self, lanes: Word, other: Word, step: Word) -> None:
        self.core.state(State.OTHER_WAVE).set(other)
        self.core.state(State.OTHER_STEP).set(step)
        self.core.stop(Stop.SPLIT_BARRIER, lanes)

    def _step_of(self, wave: Word) -> Word:
        core = self.core
        return core.field("step", core.wave(Wave.MICRO_OP, wave).get())

    def _arrive(self) -> None:
        """Every lane that has not exited is at a barrier."""
        core, code, lanes = self.core, self.code, self._lanes_in(AT_BARRIER)
        name, wave = core.wave(Wave.BARRIER).get(), core[State.WAVE]
        barrier = {field: self._barrier(name, field) for field in Barrier}
        core.micro_op.set(core.wave(Wave.MICRO_OP).get())
        with code.when(barrier[Barrier.ARRIVED].get().equals(0)):
            barrier[Barrier.FIRST_WAVE].set(wave)
        with code.when(core[State.STRICT_BARRIERS].differs(0)):
            with code.when((core.row(Row.PRESENT).get().differs(0).as_bits() & ~lanes).differs(0)):
                self._split(lanes, wave, core.wave(Wave.EXIT_STEP).get())
            first = barrier[Barrier.FIRST_WAVE].get()
            with code.when(self._step_of(first).differs(core.field("step"))):
                self._split(lanes, first, self._step_of(first))
        barrier[Barrier.ARRIVED].add(1)
        barrier[Barrier.THREADS].set(core.wave(Wave.THREADS).get())
        barrier[Barrier.VOTES].add(core.wave(Wave.VOTES).get())
        barrier[Barrier.VOTERS].add(lanes.population())
        core.wave(Wave.VOTES).set(0)
        self.races.release(name + Clock.BARRIER)
        self._wake(lanes, 1)
        with code.when(core.flag(Flag.WAIT)):
            barrier[Barrier.WAITING].set(barrier[Barrier.WAITING].get() | core.wave_bit())
            self._leave(State.READY)
        code.jump(self.release)

    def _release(self) -> None:
        core, code = self.core, self.code
        strict = core[State.STRICT_BARRIERS].differs(0)
        everyone = strict.choose(core[State.WAVES], core[State.LIVE].population())
        with code.count(0, core[State.INTERLEAVED] * BARRIERS) as name:
            barrier = {field: self._barrier(name, field).get() for field in Barrier}
            arrived, threads = barrier[Barrier.ARRIVED], barrier[Barrier.THREADS]
            needed = threads.equals(0).choose(everyone, threads // LANES)
            with code.when(arrived.differs(0) & (arrived >= needed)):
                self.races.join(name + Clock.BARRIER, Clock.EXITED)
                with code.each(barrier[Barrier.WAITING]) as wave:
                    for first in (Clock.WAVES, Clock.BY_BARRIERS):
                        self.races.join(wave + first, name + Clock.BARRIER)
                    rows = core.wave(Wave.ROWS, wave).get()
                    rows.row(Row.VOTES).set(barrier[Barrier.VOTES])
                    rows.row(Row.VOTERS).set(barrier[Barrier.VOTERS])
                core.state(State.READY).set(core[State.READY] | barrier[Barrier.WAITING])
                for field in Barrier:
                    self._barrier(name, field).set(0)
        code.jump(self.switch)

    def _switch(self) -> None:
        core, code, ready = self.core, self.code, self.core[State.READY]
        core.wave(Wave.WORK).add(self._work() - core[State.TURN_START])
        core.state(State.TURN_END).set(0)
        with code.when(core[State.LIVE].equals(0)):
            core.state(State.BLOCK).add(1)
            code.jump(self.enter)
        with code.when(ready.equals(0)):
            core.state(State.WAVE).set(core[State.LIVE].lowest_lane())
            core.rows.set(core.wave(Wave.ROWS).get())
            core.micro_op.set(core.wave(Wave.MICRO_OP).get())
            core.stop(Stop.STUCK_WAVES, ~self._exited())
        later = ready & ~((core[State.WAVE] + core[State.INTERLEAVED]).bit() - 1)
        core.state(State.WAVE).set(later.differs(0).choose(later, ready).lowest_lane())
        code.jump(self.enter)

    # Micro-ops.

    def begin(self) -> None:
        core = self.core
        with self.code.when(core.field("step") >= core.first_parked.get()):
            core.park(core.running.get(), core.field("step"))
            self.code.jump(core.schedule)
        core.state(State.COUNT).add(core.field("size"))
        core.active.set(core.running.get())
        self.undefined.doubtful.set(0)
        self.code.jump(core.next)

    def branch(self) -> None:
        """Sends the lanes in which b holds to step a. It is the last micro-op of its step."""
        core, code, undefined = self.core, self.code, self.undefined
        targets, taken = core.source("a"), core.true_lanes("b")
        undefined.require_guard((core.source("b") & 1).differs(0).as_bits())
        undefined.require("b", 1, core.active.get(), Stop.UNDEFINED_BRANCH)
        with code.when(taken.equals(0)):
            code.jump(core.next)
        undefined.require("a", -1, taken, Stop.UNDEFINED_BRANCH)
        exiting = targets.equals(EXITED).as_bits() & taken
        core.stop_if_any(Stop.BAD_JUMP, (targets >= core[State.STEPS]).as_bits() & taken & ~exiting)
        core.park(core.running.get(), core.field("step") + 1)
        core.park(taken, targets)
        core.wave(Wave.MOVED).set(1)
        with code.when(exiting.differs(0)):
            core.wave(Wave.EXIT_STEP).set(core.field("step"))
        with code.when(core[State.POLLS] >= SPIN_POLLS):
            spinning = (targets < core.field("step") + 1).as_bits() & taken
            with code.when(spinning.differs(0)):
                core.park(spinning, targets | YIELDED)
                core.state(State.POLLS).set(0)
                core.state(State.OVERHEAD).add(SPIN_COST)
        code.jump(core.schedule)

    def _hold(self, lanes: Word, mark: int) -> None:
        """Parks some of the running lanes at this step. The others go on with it."""
        core = self.core
        with self.code.when(lanes.differs(0)):
            core.park(lanes, core.field("step") | mark)
            core.running.set(core.running.get() & ~lanes)
            core.active.set(core.active.get() & ~lanes)
            with self.code.when(core.running.get().equals(0)):
                self.code.jump(core.schedule)

    def _missing(self, present: Word) -> Word:
        """The active lanes whose mask a names a lane that is neither present nor exited."""
        absent = (present | self._exited()) ^ ALL_LANES
        return (self.core.source("a") & absent).differs(0).as_bits() & self.core.active.get()

    def meet(self) -> None:
        core, step = self.core, self.core.field("step")
        earlier = core.pcs().get().equals(step | MEETING).as_bits()
        with self.code.when(earlier.differs(0)):
            core.park(earlier | core.running.get(), step)
            self.code.jump(core.schedule)
        self._hold(self._missing(core.running.get()), MEETING)
        self.code.jump(core.next)

    def sync_lanes(self) -> None:
        core, code, earlier = self.core, self.code, self._lanes_in(SYNCING)
        missing = self._missing(core.running.get() | earlier)
        with code.when((missing | earlier).equals(0)):
            code.jump(core.next)
        with code.each(core.active.get() & ~missing) as lane:
            self._wake(self._lanes_in(SYNCING) & core.in_lane("a", lane), 1)
        core.park(core.running.get(), core.field("step") + 1)
        core.park(missing, core.field("step") | SYNCING)
        code.jump(core.schedule)

    def barrier(self) -> None:
        """Parks the active lanes at barrier a, for b threads, with votes c. It ends its step."""
        core, code, lanes = self.core, self.code, self.core.active.get()
        self.undefined.require_guard()
        with code.when(lanes.equals(0)):
            code.jump(core.next)
        for source in "ab":
            self.undefined.require(source, -1, lanes, Stop.UNDEFINED_BRANCH)
        name, threads = (core.in_lane(source, lanes.lowest_lane()) for source in "ab")
        with code.when((name >= BARRIERS) | (threads % LANES).differs(0)):
            core.stop(Stop.BAD_BARRIER, lanes)
        with code.when(self._lanes_in(AT_BARRIER).differs(0)):
            other = self._step_of(core[State.WAVE])
            elsewhere = core.flag(Flag.ALIGNED) & other.differs(core.field("step"))
            with code.when(elsewhere | name.differs(core.wave(Wave.BARRIER).get())):
                self._split(lanes, core[State.WAVE], other)
        with code.when(threads.equals(0)):
            passed = core.row(Row.PASSED)
            after = ((passed.get() >> STEP_BITS) + 1) << STEP_BITS | core.field("step")
            passed.set(lanes.as_lanes().choose(after, passed.get()))
        core.wave(Wave.BARRIER).set(name)
        core.wave(Wave.THREADS).set(threads)
        core.wave(Wave.MICRO_OP).set(core.micro_op.get())
        core.wave(Wave.VOTES).add(core.true_lanes("c").population())
        core.park(core.running.get(), core.field("step") + 1)
        core.park(lanes, core.field("step") | AT_BARRIER)
        code.jump(core.schedule)
