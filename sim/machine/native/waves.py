"""Chooses which lanes of a wave run, and makes lanes and waves wait for each other.

Every lane has a program counter. The lanes with the lowest one run together while the rest are
parked, and they take in the parked ones on reaching them. A lane that waits is sorted last.
"""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.bypasses import Bypasses
from bittrue.sim.machine.native.core import Core, entry
from bittrue.sim.machine.native.turns import Turns
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.microcode.layout import (
    AT_BARRIER,
    BARRIERS,
    HIDDEN_BARRIERS,
    MEETING,
    STEP_BITS,
    SYNCING,
    YIELDED,
    Barrier,
    State,
    Stop,
    Wave,
)
from bittrue.sim.microcode.microops import ALL_LANES, EXITED, LANES, Flag, Row

BARRIER_COST = 16  # in instructions


class Waves:
    def __init__(self, core: Core, undefined: Undefined, turns: Turns) -> None:
        self.core, self.code, self.undefined, self.turns = core, core.code, undefined, turns
        self.order, self.progress, self.release = turns.order, turns.progress, core.code.block()
        self.bypasses = Bypasses(core)

    def write(self) -> None:
        for block, body in ((self.core.schedule, self._schedule), (self.release, self._release)):
            self.code.start(block)
            body()

    def _barrier(self, name: Word, field: Barrier) -> Cell:
        return entry(self.core[State.BARRIER_RECORDS], name, field)

    def _lanes_in(self, mark: int) -> Word:
        return (self.core.pcs().get() & -YIELDED).equals(mark).as_bits()

    def _wake(self, lanes: Word, steps: int = 0) -> None:
        self.core.park(lanes, (self.core.pcs().get() & YIELDED - 1) + steps)

    def _leave(self, *masks: State) -> None:
        for mask in masks:
            self.core.state(mask).set(self.core[mask] & ~self.core.wave_bit())

    def _schedule(self) -> None:
        core, code, pcs = self.core, self.code, self.core.pcs().get()
        # Every loop comes through here, with all of the wave's state in memory.
        with code.when(core[State.PAUSE_AT].signed_less(core.work())):
            code.finish(Stop.PAUSED)
        core.state(State.OVERHEAD).add(1)
        step = code.holding(pcs.lane(code.word(0)))
        core.running.set(ALL_LANES)
        core.first_parked.set(EXITED)
        with code.when((pcs ^ step.get()).any_bits()):  # the wave has diverged
            step.set(pcs.smallest())
            here = pcs.equals(step.get())
            core.running.set(here.as_bits())
            core.first_parked.set(here.choose(EXITED, pcs).smallest())
        with code.when(step.get() >= YIELDED):
            self._stalled()
        core.point_at(step.get())
        with code.when(core.work() >= core[State.TURN_END]):
            self.progress.stop_if_endless(core.running.get())
            code.jump(self.turns.switch)
        code.jump(core.dispatch)

    def _stalled(self) -> None:
        """No lane of this wave can run."""
        core, code = self.core, self.code
        with code.when(core.exited().equals(ALL_LANES)):
            self._leave(State.LIVE, State.READY)
            self.order.exit_wave()
            code.jump(self.release)
        yielded = self._lanes_in(YIELDED)
        with code.when(yielded.differs(0)):
            self._wake(yielded)
            core.point_at(core.pcs().get().smallest())
            self.progress.stop_if_endless(yielded)
            self.progress.give_way_if_all_spin()
            code.jump(self.turns.switch)
        waiting = self._lanes_in(MEETING) | self._lanes_in(SYNCING)
        with code.when(waiting.differs(0)):
            # Members may have exited or left the mask, so all look again until nothing changes.
            pcs, before = core.pcs().get(), core.row(Row.STALLED_PC)
            moved = pcs.differs(before.get()).as_bits() | core.wave(Wave.MOVED).get()
            with code.when(moved.equals(0)):
                core.point_at(pcs.smallest() & YIELDED - 1)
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
        absent = core.row(Row.PRESENT).get().differs(0).as_bits() & ~lanes
        with code.when(core[State.STRICT_BARRIERS].differs(0) & absent.differs(0)):
            self._split(lanes, wave, core.wave(Wave.EXIT_STEP).get())
        first = barrier[Barrier.FIRST_WAVE].get()
        first_flags = core.field("flags", core.wave(Wave.MICRO_OP, first).get())
        aligned = (first_flags & core.field("flags")).has(Flag.BLOCK_ALIGNED)
        with code.when(aligned & self._step_of(first).differs(core.field("step"))):
            self._split(lanes, first, self._step_of(first))
        barrier[Barrier.ARRIVED].add(1)
        barrier[Barrier.THREADS].set(core.wave(Wave.THREADS).get())
        barrier[Barrier.VOTES].add(core.wave(Wave.VOTES).get())
        barrier[Barrier.VOTERS].add(lanes.population())
        core.wave(Wave.VOTES).set(0)
        with code.when(name < BARRIERS):
            self.order.arrive(name)
        self.progress.charge(BARRIER_COST)
        self._wake(lanes, 1)
        with code.when(core.flag(Flag.WAIT)):
            barrier[Barrier.WAITING].set(barrier[Barrier.WAITING].get() | core.wave_bit())
            self._leave(State.READY)
        code.jump(self.release)

    def _release(self) -> None:
        core, code = self.core, self.code
        strict = core[State.STRICT_BARRIERS].differs(0)
        everyone = strict.choose(core[State.WAVES], core[State.LIVE].population())
        with code.count(0, core[State.INTERLEAVED] * (BARRIERS + HIDDEN_BARRIERS)) as name:
            barrier = {field: self._barrier(name, field).get() for field in Barrier}
            arrived, threads = barrier[Barrier.ARRIVED], barrier[Barrier.THREADS]
            needed = threads.equals(0).choose(everyone, threads // LANES)
            with code.when(arrived.differs(0) & (arrived >= needed)):
                with code.when(threads.equals(0)):
                    self.bypasses.complete(barrier[Barrier.FIRST_WAVE])
                with code.when(name < BARRIERS):
                    self.order.pass_barrier(name, barrier[Barrier.WAITING], threads.equals(0))
                with code.each(barrier[Barrier.WAITING]) as wave:
                    rows = core.wave(Wave.ROWS, wave).get()
                    rows.row(Row.VOTES).set(barrier[Barrier.VOTES])
                    rows.row(Row.VOTERS).set(barrier[Barrier.VOTERS])
                core.state(State.READY).set(core[State.READY] | barrier[Barrier.WAITING])
                for field in Barrier:
                    self._barrier(name, field).set(0)
        code.jump(self.turns.switch)

    # Micro-ops.

    def begin(self) -> None:
        core = self.core
        with self.code.when(core.field("step") >= core.first_parked.get()):
            core.park(core.running.get(), core.field("step"))
            self.code.jump(core.schedule)
        core.state(State.COUNT).add(core.field("size"))
        heat = core[State.HEAT].word(core.field("step"))
        with self.code.when(heat.get() < core[State.HOT]):  # all cores share it, so stop writing
            heat.add(core.running.get().equals(ALL_LANES).choose(1, 0))
        core.active.set(core.running.get())
        self.undefined.doubtful.set(0)
        self.code.jump(core.next)

    def branch(self) -> None:
        """Sends the lanes in which b holds to step a. It is the last micro-op of its step."""
        core, code, undefined = self.core, self.code, self.undefined
        targets, taken = core.source("a"), core.true_lanes("b")
        undefined.require_guard((core.source("b") & 1).differs(0).as_bits())
        undefined.require("b", 1, core.active.get(), Stop.UNDEFINED_BRANCH)
        self.bypasses.count(taken)
        with code.when(taken.equals(0)):
            code.jump(core.next)
        undefined.require("a", -1, taken, Stop.UNDEFINED_BRANCH)
        core.wave(Wave.MOVED).set(1)
        target = targets.lane(code.word(0))
        whole_wave = taken.equals(ALL_LANES) & core.wave(Wave.POLL).get().equals(0)
        with code.when(whole_wave & (target < core[State.STEPS]) & ~(targets ^ target).any_bits()):
            core.pcs().set(targets)
            code.jump(core.schedule)
        exiting = targets.equals(EXITED).as_bits() & taken
        core.stop_if_any(Stop.BAD_JUMP, (targets >= core[State.STEPS]).as_bits() & taken & ~exiting)
        core.park(core.running.get(), core.field("step") + 1)
        core.park(taken, targets)
        with code.when(exiting.differs(0)):
            core.wave(Wave.EXIT_STEP).set(core.field("step"))
            self.bypasses.leave(exiting)
        with code.when(core.wave(Wave.POLL).get().differs(0)):
            looping = (targets < core.field("step") + 1).as_bits() & taken
            with code.when(looping.differs(0)), code.when(self.progress.spins()):
                core.park(looping, targets | YIELDED)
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
        absent = (present | self.core.exited()) ^ ALL_LANES
        return (self.core.source("a") & absent).differs(0).as_bits() & self.core.active.get()

    def meet(self) -> None:
        core, step = self.core, self.core.field("step")
        with self.code.when(core.running.get().differs(ALL_LANES)):
            earlier = core.pcs().get().equals(step | MEETING).as_bits()
            with self.code.when(earlier.differs(0)):
                core.park(earlier | core.running.get(), step)
                self.code.jump(core.schedule)
            self._hold(self._missing(core.running.get()), MEETING)
        self.order.meet_lanes()
        self.code.jump(core.next)

    def sync_lanes(self) -> None:
        """Waits until the lanes in mask a are at a step of kind b, with the same mask."""
        core, code, members = self.core, self.code, self.core.row(Row.MEMBERS)
        named = (core.source("a") & ALL_LANES).equals(ALL_LANES).as_bits()
        with code.when((named & core.active.get()).equals(ALL_LANES)):  # as it mostly is
            self.order.sync_lanes(code.word(ALL_LANES))
            code.jump(core.next)
        active, absent = core.active.get(), core.exited()
        wanted = core.source("a") & (absent ^ ALL_LANES) | core.source("b") << LANES
        members.set(active.as_lanes().choose(wanted, members.get() & ~absent))
        missing, woken = code.holding(0), code.holding(0)
        with code.distinct(wanted, active) as (key, here):
            earlier = self._lanes_in(SYNCING) & members.get().equals(key).as_bits()
            complete = (key & ALL_LANES & ~(core.running.get() | earlier)).equals(0)
            missing.set(missing.get() | complete.choose(0, here))
            with code.when(complete):
                woken.set(woken.get() | earlier)
                self.order.sync_lanes(key & ALL_LANES | here)
        with code.when((missing.get() | woken.get()).equals(0)):
            code.jump(core.next)
        self._wake(woken.get(), 1)
        core.wave(Wave.MOVED).set(core.wave(Wave.MOVED).get() | woken.get())
        core.park(core.running.get(), core.field("step") + 1)
        core.park(missing.get(), core.field("step") | SYNCING)
        code.jump(core.schedule)

    def barrier(self) -> None:
        """Parks the active lanes at barrier a, for b threads, with votes c. It ends its step."""
        core, code, lanes = self.core, self.code, self.core.active.get()
        self.undefined.require_guard()
        self.bypasses.count(lanes)
        with code.when(lanes.equals(0)):
            code.jump(core.next)
        for source in "ab":
            self.undefined.require(source, -1, lanes, Stop.UNDEFINED_BRANCH)
        name, threads = (core.in_lane(source, lanes.lowest_lane()) for source in "ab")
        unknown = (name >= BARRIERS) & ~core.flag(Flag.UNORDERED)
        with code.when(unknown | (threads % LANES).differs(0)):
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
            self.bypasses.arrive(lanes)
        core.wave(Wave.BARRIER).set(name)
        core.wave(Wave.THREADS).set(threads)
        core.wave(Wave.MICRO_OP).set(core.micro_op.get())
        core.wave(Wave.VOTES).add(core.true_lanes("c").population())
        core.park(core.running.get(), core.field("step") + 1)
        core.park(lanes, core.field("step") | AT_BARRIER)
        code.jump(core.schedule)
