"""Checks each access to shared memory or a buffer against that memory's history, and records it.

Two accesses race if one changes the value, neither happens before the other, and they are not
both strong within each other's scope.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from bittrue.sim.machine.native.builder import Word
from bittrue.sim.machine.native.core import Core, routine
from bittrue.sim.machine.native.lines import Lines
from bittrue.sim.machine.native.order import Order, wave_of
from bittrue.sim.machine.native.planes import CellRow, Cells, Planes
from bittrue.sim.microcode.layout import (
    IN_FLIGHT,
    MANY_WAVES,
    SHARED_REGION,
    SITE_MASK,
    SITE_SHIFT,
    SPAN_SHIFT,
    STRENGTH_SHIFT,
    TESTED_EVENT,
    THREAD_MASK,
    TIME_SHIFT,
    WAVE_MASK,
    Apart,
    Clock,
    Plane,
    Region,
    State,
    Stop,
    Strength,
    Wave,
)
from bittrue.sim.microcode.microops import ALL_LANES, LANES, Flag, Op

_READS = (Plane.READ, Plane.OTHER_READ)
_STRONG = (Plane.STRONG, Plane.OTHER_STRONG)
_IN_FLIGHT = Flag.COPY | Flag.ASYNC
_NOT_IN_LINES = _IN_FLIGHT | Flag.ASYNC_PROXY | Flag.MAP_PROXY | Flag.UPPER
_COHERENT, _READING = 1, 2  # how the later of two accesses is made


class Part(NamedTuple):
    """The lanes of an access that fall in one region. Others are given its first byte."""

    region: Word
    lanes: Word
    addresses: Word
    offsets: Word
    hosts: Word
    shadow: Word
    run: Word  # whether all the lanes access one run of bytes, in order

    def is_uniform(self) -> Word:
        first = self.offsets.lane(self.lanes.lowest_lane())
        return ~self.offsets.differs(first).as_bits().has(self.lanes)


def _strength(event: Word) -> Word:
    return event >> STRENGTH_SHIFT & 3


def _is_strong(event: Word) -> Word:
    return _strength(event) >= Strength.BLOCK


def _weakness(event: Word) -> Word:
    """Greater for an access that more can race with. Its two lowest bits are zero."""
    return (_strength(event) ^ 3) << 2 | event & IN_FLIGHT


def _writes_clock(region: Word) -> Word:
    return region.equals(SHARED_REGION).choose(Clock.SHARED_WRITES, Clock.BUFFER_WRITES)


def _oldest(core: Core, region: Word) -> Word:
    """The least event that counts: shared memory still has those of earlier blocks."""
    return region.equals(SHARED_REGION).choose(core[State.BLOCK_TIME], 1) << TIME_SHIFT


class Races:
    def __init__(self, core: Core, order: Order) -> None:
        self.core, self.code, self.order, self.planes = core, core.code, order, Planes(core)
        self.lines = Lines(core, self.planes)

    def event(self, strength: Word, tested: Word) -> Word:
        """The present micro-op, in lane 0."""
        core = self.core
        started = core.wave(Wave.ASYNC_TIME).get() + core.field("op").equals(Op.STORE).choose(
            1 << SPAN_SHIFT, 0
        )
        time = core.flag(Flag.ASYNC).choose(started, core[State.TIME])
        event = time << TIME_SHIFT | core.field("width") << SITE_SHIFT
        event |= strength << STRENGTH_SHIFT | tested.choose(TESTED_EVENT, 0)
        return event | core.flag(_IN_FLIGHT).choose(IN_FLIGHT, 0) | core[State.WAVE] * LANES

    def _scope(self) -> Word:
        return self.core.flag(Flag.NARROW).choose(Strength.BLOCK, Strength.DEVICE)

    def read(self, part: Part) -> Word:
        """Gives the event."""
        core, code = self.core, self.code
        strength = code.holding(core.flag(Flag.STRONG).choose(self._scope(), Strength.PLAIN))
        with code.when(core.flag(Flag.IF_UNIFORM) & part.region.equals(SHARED_REGION)):
            strength.set(part.is_uniform().choose(strength.get(), Strength.PLAIN))
        strong = strength.get().differs(Strength.PLAIN)
        event = self.event(strength.get(), strong)
        with self._cells_of(part, event, ~strong, self.lines.read) as check:
            with code.when(strong & ~core.flag(Flag.OPAQUE)):
                check.observe()
            for plane in Plane.WRITE, *_STRONG:
                check.against(plane, part.lanes, reading=True)
            check.against_proxy()
            check.remember(*_READS)
        return event

    def write(self, part: Part, data: Word, changing: Word, first: Word) -> Word:
        """Gives the event. `changing` has the lanes whose data differ from what memory holds.

        The `first` value of a shared flag must come before any test of it, like that of data.
        """
        core, code, update = self.core, self.code, self.core.flag(Flag.UPDATE)
        strong = core.flag(Flag.STRONG) & ~(first & core.flag(Flag.VOLATILE))
        weak = (core.flag(Flag.UNMARKED) & ~first).choose(Strength.UNMARKED, Strength.PLAIN)
        hands_over = core[State.HANDS_OVER].differs(0) & ~core.flag(Flag.OPAQUE)
        publishes = hands_over & core.flag(Flag.STRONG | Flag.UNMARKED)
        with code.when(publishes):
            self._release_implicitly(part)
        event = self.event(strong.choose(self._scope(), weak), core.flag(Flag.TESTED))
        changing = update.choose(part.lanes, changing)
        plain = ~strong & ~publishes
        with self._cells_of(part, event, plain, self.lines.write, changing) as check:
            with code.when(update & ~core.flag(Flag.OPAQUE)):
                check.observe()
            with code.when(changing.differs(0)):
                for plane in Plane.WRITE, Plane.REPEAT, *_STRONG, *_READS:
                    check.against(plane, changing)
            check.against_proxy()
            with code.when(strong):
                check.remember(*_STRONG)
            with code.when(~strong):
                check.overwrite(core.flag(_IN_FLIGHT).choose(part.lanes, changing), data)
            with code.when(hands_over):
                check.carry(update.choose(0, changing), publishes)
        return event

    @contextmanager
    def _cells_of(
        self, part: Part, event: Word, plain: Word, to_line: Callable[..., Word], *details: Word
    ) -> Iterator["_Check"]:
        """A loop over an access's cells, unless `to_line` can record it whole."""
        core, code, done = self.core, self.code, self.code.holding(0)
        whole = part.lanes.equals(ALL_LANES) & part.shadow.equals(0)
        with code.when(plain & whole & ~core.flag(_NOT_IN_LINES)):
            first = part.offsets.lane(code.word(0))
            stride = part.offsets.lane(code.word(1)) - first
            even = code.holding(part.run.choose(ALL_LANES, 0))
            with code.when(~part.run):
                even.set(part.offsets.equals(first + code.lane_numbers() * stride).as_bits())
            with code.when(even.get().equals(ALL_LANES)):
                done.set(to_line(part.region, first, stride, core.field("size"), event, *details))
        with code.when(done.get().equals(0)):
            self.lines.cover(part.region, part.offsets, part.lanes, core.field("size"))
            check = _Check(self, part, event)
            with check.each_cell():
                yield check

    def _release_implicitly(self, part: Part) -> None:
        """Where a release is only a wait for earlier stores, it is left out if there are none."""
        core, code = self.core, self.code
        may_be_flag = core[State.UNMARKED_FLAGS].differs(0) | part.is_uniform()
        storing = core.wave(Wave.STORING)
        with code.when(core[State.IMPLICIT_RELEASE].differs(0) & may_be_flag):
            self.order.knowledge.reserve()
            self.order.release(part.lanes, storing.get() ^ 1, 0)
            self.order.tick()
        with code.when(part.region.differs(SHARED_REGION) & ~core.flag(Flag.STRONG)):
            storing.set(1)

    @routine
    def excused(
        self, other: Word, event: Word, region: Word, cell: Word, plane: Word, how: Word
    ) -> Word:
        """Whether two accesses, one of them a write, are no race."""
        core, code, order = self.core, self.code, self.order
        cells, lane, coherent = Cells(self.planes, region), event % LANES, how & _COHERENT
        was_read, reading = plane >= Plane.READ, how.has(_READING)

        def past(earlier: Word, kind: Word | int) -> Word:
            return order.is_past(earlier, lane, kind, coherent).differs(0)

        def in_block(earlier: Word) -> Word:
            return order.block_of(earlier).equals(core[State.BLOCK])

        def excuse(condition: Word) -> None:
            with code.when(condition):
                code.finish(1)

        with code.when(order.is_unfinished_copy(other)):
            code.finish(0)
        both_wide = (_strength(other) & _strength(event)).equals(Strength.DEVICE)
        excuse(_is_strong(other) & _is_strong(event) & (both_wide | in_block(other)))
        for store, poll in ((other, event), (event, other)):
            excuse(_strength(store).equals(Strength.UNMARKED) & poll.has(TESTED_EVENT))
        excuse(past(other, was_read.choose(Clock.READS, _writes_clock(region))))

        # A strong store is past for a thread that has waited for its value, or for a later one.
        with code.when(~was_read & _strength(other).differs(Strength.PLAIN) & ~_is_strong(event)):
            for witness in (cells.get(each, cell) for each in (Plane.STRONG, *_READS)):
                later = witness >> TIME_SHIFT >= other >> TIME_SHIFT
                with code.when(witness.has(TESTED_EVENT) & later):
                    excuse(past(witness, Clock.READS))

        # A load of the value was checked in its turn, so whatever follows it may store over it.
        with code.when(plane.equals(Plane.WRITE) & ~reading & _strength(other).equals(0)):
            for witness in (cells.get(each, cell) for each in _READS):
                with code.when(other >> TIME_SHIFT < witness >> TIME_SHIFT):
                    excuse(past(witness, Clock.READS))

        # Of the threads that stored one value, a reader need only come after one.
        repeat = cells.get(Plane.REPEAT, cell)
        with code.when(reading & plane.equals(Plane.WRITE) & (repeat >= _oldest(core, region))):
            excuse(repeat.has(MANY_WAVES))
            excuse(in_block(repeat) & wave_of(repeat).equals(core[State.WAVE]))
            excuse(past(repeat, _writes_clock(region)))
        return code.word(0)


class _Check:
    """One micro-op's accesses to one region, a row of cells at a time.

    Most earlier accesses are the thread's own, or behind a barrier, which a few operations on whole
    rows can tell. Only the rest are looked at one by one.
    """

    def __init__(self, races: Races, part: Part, event: Word) -> None:
        core, code = races.core, races.code
        self._races, self._core, self._code, self._part = races, core, code, part
        self._grain = races.planes.fit(part.region, part.offsets, part.lanes, core.field("size"))
        self._cells, self._lanes = Cells(races.planes, part.region), code.lane_numbers()
        self._event, self._events = event, event | self._lanes
        self._oldest = _oldest(core, part.region)
        self._recent = core[State.RESUME_TIME] << TIME_SHIFT  # later events are this block's
        self._lockstep = core[State.LOCKSTEP].differs(0)
        self._row: CellRow

    @contextmanager
    def each_cell(self) -> Iterator[None]:
        part = self._part
        with self._code.count(0, self._core.field("size") >> self._grain) as index:
            numbers = (part.offsets >> self._grain) + index
            self._row = CellRow(self._cells, numbers, part.lanes)
            yield

    def _plainly_past(self, others: Word, plane: Plane) -> Word:
        core, time = self._core, others >> TIME_SHIFT
        kind = Clock.READS if plane in _READS else _writes_clock(self._part.region)
        clock = self._races.order.clock(core[State.WAVE], kind)
        apart = others ^ self._events
        own = ~apart.has(self._lockstep.choose(WAVE_MASK, THREAD_MASK))
        known = apart.has(WAVE_MASK).choose(
            self._races.order.floor(kind), clock.word(core[State.WAVE]).get()
        )
        return (others >= self._recent) & (own | (known >= time)) & ~others.has(IN_FLIGHT)

    def _stop(self, lane: Word, other: Word, reason: Stop = Stop.RACE_WITH_WRITE) -> None:
        core, offset = self._core, self._row.numbers.lane(lane) << self._grain
        apart = (other ^ self._event).has(WAVE_MASK).choose(Apart.WAVES, Apart.LANES)
        apart = (
            self._races.order.block_of(other).equals(core[State.BLOCK]).choose(apart, Apart.BLOCKS)
        )
        with self._code.when(core[State.IGNORED] < apart):
            core.state(State.EVENT).set(self._event | lane)
            core.state(State.OTHER_EVENT).set(other)
            start = core.region(self._part.region, Region.ADDRESS).get()
            core.stop(reason, lane.bit(), start + offset)

    def against(self, plane: Plane, lanes: Word, *, reading: bool = False) -> None:
        code = self._code
        with code.when(self._cells.used(plane)):
            others = self._row.get(plane) & ~(MANY_WAVES if plane is Plane.REPEAT else 0)
            doubtful = code.holding((others >= self._oldest).as_bits() & lanes)
            with code.when(doubtful.get().differs(0)):
                atomic = _strength(others & self._event).equals(Strength.DEVICE)
                settled = atomic | self._plainly_past(others, plane)
                doubtful.set(doubtful.get() & ~settled.as_bits())
            with code.when(doubtful.get().differs(0)):
                events, cells = code.spill(others), code.spill(self._row.numbers)
                how = self._core.flag(Flag.VOLATILE).choose(_COHERENT, 0) | _READING * reading
                with code.each(doubtful.get()) as lane:
                    other = events.word(lane).get()
                    where = self._part.region, cells.word(lane).get(), plane
                    excused = self._races.excused(other, self._event | lane, *where, how)
                    with code.rarely(excused.equals(0)):
                        reason = Stop.RACE_WITH_READ if plane in _READS else Stop.RACE_WITH_WRITE
                        self._stop(lane, other, reason)

    def against_proxy(self) -> None:
        """Any proxy fence since an ordinary store is taken to cover it."""
        core, code = self._core, self._code
        with code.when(core.flag(Flag.ASYNC_PROXY | Flag.MAP_PROXY)):
            in_shared = core.region(self._part.region, Region.SHADOW).get().differs(0)
            fenced = in_shared.choose(core[State.SHARED_FENCED], core[State.GLOBAL_FENCED])
            fenced = core.flag(Flag.MAP_PROXY).choose(core[State.MAP_FENCED], fenced)
            writes = self._row.get(Plane.WRITE)
            unseen = (writes >= self._oldest) & (fenced < writes >> TIME_SHIFT)
            lanes = (unseen & ~writes.has(IN_FLIGHT)).as_bits() & self._part.lanes
            with code.rarely(lanes.differs(0)):
                lane = lanes.lowest_lane()
                core.state(State.OTHER_EVENT).set(writes.lane(lane))
                core.stop(Stop.UNFENCED, lane.bit(), self._part.addresses.lane(lane))

    def _may_collide(self) -> Word:
        """False if the lanes' cells are evenly spaced, and so all different."""
        lanes, numbers = self._part.lanes, self._row.numbers
        first = lanes.lowest_lane()
        stride = numbers.lane((first + 1) % LANES) - numbers.lane(first)
        even = numbers.equals(numbers.lane(first) + (self._lanes - first) * stride).as_bits()
        return lanes.differs(first.bit()) & (stride.equals(0) | lanes.has(~even))

    def _risk(self, others: Word, plane: Plane) -> Word:
        """How likely a later access is to race with each of these, yet not with the present one."""
        apart = (others ^ self._event).has(WAVE_MASK).choose(2, 1)
        risk = (others < self._recent).choose(3, apart) | _weakness(others)
        implied = self._plainly_past(others, plane) & (_strength(others) >= _strength(self._event))
        return (implied | (others < self._oldest)).choose(0, risk)

    def remember(self, last: Plane, earlier: Plane) -> None:
        """Of any number of accesses that do not race with each other, two are kept."""
        code, row, lanes = self._code, self._row, self._part.lanes
        displaced, risk, lost = row.get(last), code.variable(row=True), code.holding(0)
        row.set(last, self._events, lanes)
        risk.set(0)
        with code.when((displaced >= self._oldest).as_bits().has(lanes)):
            risk.set(self._risk(displaced, last))
        with code.when(~self._lockstep & ~self._part.run), code.when(self._may_collide()):
            lost.set(row.get(last).differs(self._events).as_bits() & lanes)
        risky = risk.get().differs(0).as_bits() & lanes
        with code.when((risky | lost.get()).differs(0)):
            kept = self._risk(row.get(earlier), last)
            row.set(earlier, displaced, risky & (risk.get() >= kept).as_bits())
            sibling = _weakness(self._event) | 1 >= kept.at_least(risk.get())
            row.set(earlier, self._events, lost.get() & sibling.as_bits())

    def overwrite(self, changing: Word, data: Word) -> None:
        """Records a plain store. The other lanes repeat the value that is there."""
        code, row, lanes = self._code, self._row, self._part.lanes
        with code.when(self._core.flag(Flag.UPPER)):
            self._against_lower_half(changing)
        row.set(Plane.WRITE, self._events, changing)
        for plane in Plane.REPEAT, *_STRONG:
            with code.when(self._cells.used(plane)):
                row.set(plane, code.row_of(0), row.get(plane).differs(0).as_bits() & changing)
        with code.when(lanes.differs(changing) | self._may_collide()):
            writes = row.get(Plane.WRITE)
            repeating = lanes & (writes.differs(self._events).as_bits() | ~changing)
            self._against_siblings(writes, repeating, data)
            with code.when(self._cells.used(Plane.READ)):
                self._against_lost_update(writes, repeating)
            with code.when(~self._core.flag(_IN_FLIGHT)):
                early = (writes.has(IN_FLIGHT) & (writes >= self._oldest)).as_bits() & lanes
                with code.rarely(early.differs(0)):
                    self.against(Plane.WRITE, early)
                before = row.get(Plane.REPEAT)
                apart = (before ^ self._event).has(WAVE_MASK | MANY_WAVES) | (before < self._recent)
                many = (apart & (before >= self._oldest)).choose(MANY_WAVES, 0)
                row.set(Plane.REPEAT, self._events | many, repeating)

    def _by_lower_half(self, others: Word) -> Word:
        """Whether each event is from the present instruction, if this is its upper half."""
        apart = others ^ self._event - (1 << SITE_SHIFT)
        return apart & ~(3 << STRENGTH_SHIFT) < self._core.flag(Flag.UPPER).choose(LANES, 0)

    def _against_lower_half(self, changing: Word) -> None:
        """The upper half of a wave of 64 must not change what the lower half has just stored."""
        for plane in Plane.WRITE, Plane.REPEAT:
            with self._code.when(self._cells.used(plane)):
                others = self._row.get(plane) & ~MANY_WAVES
                wrong = self._by_lower_half(others).as_bits() & changing
                with self._code.rarely(wrong.differs(0)):
                    self._stop(wrong.lowest_lane(), others.lane(wrong.lowest_lane()))

    def _against_lost_update(self, writes: Word, lanes: Word) -> None:
        """Finds lanes that load a cell, and then repeat what this store has since put there.

        Whether they added to what they loaded is for `collisions.py` to say, after the run.
        """
        core, code, reads = self._core, self._code, self._row.get(Plane.READ)
        apart, read_at, written_at = writes ^ self._event, reads >> TIME_SHIFT, writes >> TIME_SHIFT
        same_store = (apart < LANES) & writes.differs(self._events) | self._by_lower_half(writes)
        other_wave = ~apart.has(SITE_MASK) & apart.has(WAVE_MASK) & (read_at < written_at)
        lanes &= ((same_store | other_wave) & (reads >= self._recent)).as_bits()
        with code.when(lanes.differs(0)):
            lane = lanes.lowest_lane()
            with code.rarely(core.flag(Flag.INCREMENT)):
                self._stop(lane, writes.lane(lane), Stop.LOST_UPDATE)
            load = core[State.REWRITES].word(core.field("width"))
            with code.when(load.get().equals(0)):
                load.set(reads.lane(lane))

    def _against_siblings(self, writes: Word, lanes: Word, data: Word) -> None:
        """Lanes whose cell another lane of this store has written must agree with it."""
        code = self._code
        lanes &= (writes ^ self._event < LANES).as_bits()
        with code.when(lanes.differs(0)):
            sibling = writes % LANES
            cells, values = (
                (code.spill(r) + sibling * 8).gather() for r in (self._row.numbers, data)
            )
            present = (self._part.lanes >> sibling).has(1) & cells.equals(self._row.numbers)
            wrong = (present & values.differs(data)).as_bits() & lanes
            with code.rarely(wrong.differs(0)):
                lane = wrong.lowest_lane()
                self._stop(lane, writes.lane(lane) & ~IN_FLIGHT)

    def _wide(self) -> Word:
        private = self._part.region.equals(SHARED_REGION) & self._core[State.CHOSEN_BLOCK].equals(0)
        narrow = self._core.flag(Flag.NARROW) | private
        return narrow.choose(0, 1)

    def observe(self) -> None:
        """A strong load learns what its value carries."""
        code, order, lanes = self._code, self._races.order, self._part.lanes
        with code.when(self._cells.used(Plane.RELEASED)):
            order.knowledge.reserve()
            with code.distinct(self._row.get(Plane.RELEASED), lanes) as (carried, _):
                order.observe(carried, self._wide())
            with code.when(self._core[State.IMPLICIT_ACQUIRE].differs(0)):
                order.acquire(lanes, 0)

    def carry(self, replacing: Word, publishes: Word) -> None:
        """Updates what the values carry. An atomic update adds to what the old one did."""
        code, order, lanes = self._code, self._races.order, self._part.lanes
        before, after = self._row.get(Plane.RELEASED), code.variable(row=True)
        after.set(replacing.as_lanes().choose(0, before))
        with code.when(publishes):
            order.knowledge.reserve()
            with code.distinct(after.get(), lanes) as (carried, same):
                after.set(same.as_lanes().choose(order.publish(carried, self._wide()), after.get()))
        self._row.set(Plane.RELEASED, after.get(), after.get().differs(before).as_bits() & lanes)
