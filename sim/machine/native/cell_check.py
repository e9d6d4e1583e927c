"""Compares one access with the events in its cells of history, and adds its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from bittrue.sim.machine.native.builder import Word
from bittrue.sim.machine.native.events import EventTests, all_past, oldest_event, weakness
from bittrue.sim.machine.native.order import Order
from bittrue.sim.machine.native.planes import CellRow, Cells, Planes
from bittrue.sim.microcode.layout import (
    IN_FLIGHT,
    MANY_WAVES,
    RACES,
    SHARED_REGION,
    SITE_MASK,
    SITE_SHIFT,
    STRENGTH_SHIFT,
    TIME_SHIFT,
    WAVE_MASK,
    Apart,
    Plane,
    Region,
    State,
    Stop,
)
from bittrue.sim.microcode.microops import LANES, Flag

READ_PLANES = (Plane.READ, Plane.OTHER_READ)
STRONG_PLANES = (Plane.STRONG, Plane.OTHER_STRONG)
WRITE_PLANES = (Plane.WRITE, *STRONG_PLANES)  # those that a load may race with
IN_FLIGHT_FLAGS = Flag.COPY | Flag.ASYNC
COHERENT, READING = 1, 2  # how the later of two accesses is made


class Part(NamedTuple):
    """The lanes of an access that fall in one region. Others repeat the first one's offset."""

    region: Word
    lanes: Word
    offsets: Word
    shadow: Word
    run: Word  # whether all the lanes access one run of bytes, in order

    def is_uniform(self) -> Word:
        first = self.offsets.lane(self.lanes.lowest_lane())
        return ~self.offsets.differs(first).as_bits().has(self.lanes)


class CellCheck:
    """One micro-op's accesses to one region, a row of cells at a time.

    Most earlier accesses are the thread's own, or behind a barrier, which a few operations on whole
    rows can tell. Only the rest are looked at one by one.
    """

    def __init__(
        self, order: Order, planes: Planes, excused: Callable[..., Word], part: Part, event: Word
    ) -> None:
        """`excused` is asked about each pair of accesses that whole rows leave in doubt."""
        core, code = order.core, order.code
        self._order, self._excused = order, excused
        self._core, self._code, self._part = core, code, part
        self._grain = planes.fit(part.region, part.offsets, core.field("size"))
        self._cells, self._lanes = Cells(planes, part.region), code.lane_numbers()
        self._event, self._events = event, event | self._lanes
        self._oldest = oldest_event(core, part.region)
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

    def _stop(self, lane: Word, other: Word, reason: Stop | Word = Stop.RACE_WITH_WRITE) -> None:
        core, offset = self._core, self._row.numbers.lane(lane) << self._grain
        apart = (other ^ self._event).has(WAVE_MASK).choose(Apart.WAVES, Apart.LANES)
        apart = self._order.block_of(other).equals(core[State.BLOCK]).choose(apart, Apart.BLOCKS)
        with self._code.when(core[State.IGNORED] < apart):
            core.state(State.EVENT).set(self._event | lane)
            core.state(State.OTHER_EVENT).set(other)
            start = core.region(self._part.region, Region.ADDRESS).get()
            core.stop(reason, lane.bit(), start + offset)

    def against(self, planes: Sequence[Plane], lanes: Word, *, reading: bool = False) -> None:
        code, region = self._code, self._part.region
        with (
            code.each(self._cells.used_among(planes)) as plane,
            code.when(~all_past(self._order, plane, region)),
        ):
            others = self._row.get(plane) & plane.equals(Plane.REPEAT).choose(~MANY_WAVES, -1)
            tests = EventTests(self._order, region, self._event, plane)
            (in_doubt,) = code.masks(lambda *chunk: [tests.in_doubt(*chunk)], others)
            with code.when(in_doubt.has(lanes)):
                events, cells = code.spill(others), code.spill(self._row.numbers)
                doubtful = self._order.unless_awaited(events, in_doubt & lanes)
                how = self._core.flag(Flag.VOLATILE).choose(COHERENT, 0) | READING * reading
                with code.each(doubtful) as lane:
                    other, cell = events.word(lane).get(), cells.word(lane).get()
                    excused = self._excused(other, self._event | lane, region, cell, plane, how)
                    with code.rarely(excused.equals(0)):
                        self._stop(lane, other, (plane >= Plane.READ).choose(*RACES))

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
                start = core.region(self._part.region, Region.ADDRESS).get()
                core.stop(Stop.UNFENCED, lane.bit(), start + self._part.offsets.lane(lane))

    def _may_collide(self) -> Word:
        """Return false if the low words of the cells' numbers are evenly spaced, and so differ."""
        lanes, numbers = self._part.lanes, self._row.numbers.resized(32)
        first = lanes.lowest_lane()
        start = numbers.lane(first)
        stride = numbers.lane((first + 1) % LANES) - start
        even = numbers.equals((self._lanes.resized(32) - first) * stride + start).as_bits()
        wraps = ~stride.has((1 << 32) // LANES - 1)
        return lanes.differs(first.bit()) & (wraps | lanes.has(~even))

    def remember(self, last: Plane, earlier: Plane) -> None:
        """Record the access. Of any number that do not race with each other, two are kept."""
        code, row, lanes = self._code, self._row, self._part.lanes
        tests = EventTests(self._order, self._part.region, self._event, code.word(last))
        displaced, lost = row.get(last), code.holding(0)
        row.set(last, self._events, lanes)

        def replacements(numbers: Word, displaced: Word, kept: Word) -> list[Word]:
            """Test where to keep the displaced event, and where that of a lane that lost."""
            new, old = tests.risk(numbers, displaced), tests.risk(numbers, kept)
            return [new >= old, ~(old.at_least(new) >= (weakness(self._event) | 1) + 1)]

        (risky,) = code.masks(lambda *chunk: [tests.matters(*chunk)], displaced)
        with code.when(~self._lockstep & ~self._part.run), code.when(self._may_collide()):
            lost.set(row.get(last).differs(self._events).as_bits() & lanes)
        with code.when((risky & lanes | lost.get()).differs(0)):
            riskier, sibling = code.masks(replacements, displaced, row.get(earlier))
            row.set(earlier, displaced, risky & lanes & riskier)
            row.set(earlier, self._events, lost.get() & sibling)

    def overwrite(self, changing: Word, data: Word) -> None:
        """Records a plain store. The other lanes repeat the value that is there."""
        code, row, lanes = self._code, self._row, self._part.lanes
        with code.when(self._core.flag(Flag.UPPER)):
            self._against_lower_half(changing)
        row.set(Plane.WRITE, self._events, changing)
        for plane in Plane.REPEAT, *STRONG_PLANES:
            with code.when(self._cells.used(plane)):
                row.set(plane, code.row_of(0), row.get(plane).differs(0).as_bits() & changing)
        with code.when(lanes.differs(changing) | self._may_collide()):
            writes = row.get(Plane.WRITE)
            repeating = lanes & (writes.differs(self._events).as_bits() | ~changing)
            self._against_siblings(writes, repeating, data)
            with code.when(self._cells.used(Plane.READ)):
                self._against_lost_update(writes, repeating)
            with code.when(~self._core.flag(IN_FLIGHT_FLAGS)):
                early = (writes.has(IN_FLIGHT) & (writes >= self._oldest)).as_bits() & lanes
                with code.rarely(early.differs(0)):
                    self.against([Plane.WRITE], early)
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
            cells, values = (code.spill(r).gather(sibling * 8) for r in (self._row.numbers, data))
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
        code, order, lanes = self._code, self._order, self._part.lanes
        with code.when(self._cells.used(Plane.RELEASED)):
            order.knowledge.reserve()
            with code.distinct(self._row.get(Plane.RELEASED), lanes) as (carried, _):
                order.observe(carried, self._wide())
            with code.when(self._core[State.IMPLICIT_ACQUIRE].differs(0)):
                order.acquire(lanes, 0)

    def carry(self, replacing: Word, publishes: Word) -> None:
        """Updates what the values carry. An atomic update adds to what the old one did."""
        code, order, lanes = self._code, self._order, self._part.lanes
        before, after = self._row.get(Plane.RELEASED), code.variable(row=True)
        after.set(replacing.as_lanes().choose(0, before))
        with code.when(publishes):
            order.knowledge.reserve()
            with code.distinct(after.get(), lanes) as (carried, same):
                after.set(same.as_lanes().choose(order.publish(carried, self._wide()), after.get()))
        self._row.set(Plane.RELEASED, after.get(), after.get().differs(before).as_bits() & lanes)
