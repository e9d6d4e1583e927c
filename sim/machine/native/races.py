"""Checks each access to shared memory or a buffer against that memory's history, and records it.

Two accesses race if one changes the value, neither happens before the other, and they are not
both strong within each other's scope.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bittrue.sim.machine.native.builder import Word
from bittrue.sim.machine.native.cell_check import (
    COHERENT,
    IN_FLIGHT_FLAGS,
    READ_PLANES,
    READING,
    STRONG_PLANES,
    WRITE_PLANES,
    CellCheck,
    Part,
)
from bittrue.sim.machine.native.core import Core, routine
from bittrue.sim.machine.native.events import clock_of, is_strong, oldest_event, strength_of
from bittrue.sim.machine.native.lines import Lines
from bittrue.sim.machine.native.order import Order, wave_of
from bittrue.sim.machine.native.planes import Cells, Planes
from bittrue.sim.microcode.layout import (
    IN_FLIGHT,
    MANY_WAVES,
    SHARED_REGION,
    SITE_SHIFT,
    SPAN_SHIFT,
    STRENGTH_SHIFT,
    TESTED_EVENT,
    TIME_SHIFT,
    Clock,
    Plane,
    State,
    Strength,
    Wave,
)
from bittrue.sim.microcode.microops import ALL_LANES, LANES, Flag, Op

_NOT_IN_LINES = IN_FLIGHT_FLAGS | Flag.ASYNC_PROXY | Flag.MAP_PROXY | Flag.UPPER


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
        return event | core.flag(IN_FLIGHT_FLAGS).choose(IN_FLIGHT, 0) | core[State.WAVE] * LANES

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
            check.against(WRITE_PLANES, part.lanes, reading=True)
            check.against_proxy()
            check.remember(*READ_PLANES)
        self.note_time(State.LAST_SHARED_READ, part.region, IN_FLIGHT_FLAGS)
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
            self.note_time(State.LAST_SHARED_WRITE, part.region, Flag.ASYNC)
            with code.when(update & ~core.flag(Flag.OPAQUE)):
                check.observe()
            with code.when(changing.differs(0)):
                check.against((*WRITE_PLANES, Plane.REPEAT, *READ_PLANES), changing)
            check.against_proxy()
            with code.when(strong):
                check.remember(*STRONG_PLANES)
            with code.when(~strong):
                check.overwrite(core.flag(IN_FLIGHT_FLAGS).choose(part.lanes, changing), data)
            with code.when(hands_over):
                check.carry(update.choose(0, changing), publishes)
        return event

    def note_time(self, latest: State, region: Word, unending: int) -> None:
        """Update the time of the last such access to shared memory. Barriers cannot end some."""
        core = self.core
        with self.code.when(region.equals(SHARED_REGION)):
            time = core.flag(unending).choose(-1, core[State.TIME])
            core.state(latest).set(time.at_least(core[latest]))

    @contextmanager
    def _cells_of(
        self, part: Part, event: Word, plain: Word, to_line: Callable[..., Word], *details: Word
    ) -> Iterator[CellCheck]:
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
            check = CellCheck(self.order, self.planes, self.excused, part, event)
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
        cells, lane, coherent = Cells(self.planes, region), event % LANES, how & COHERENT
        was_read, reading = plane >= Plane.READ, how.has(READING)

        def past(earlier: Word, kind: Word | int) -> Word:
            return order.is_past(earlier, lane, kind, coherent).differs(0)

        def in_block(earlier: Word) -> Word:
            return order.block_of(earlier).equals(core[State.BLOCK])

        def excuse(condition: Word) -> None:
            with code.when(condition):
                code.finish(1)

        with code.when(order.is_unfinished_copy(other)):
            code.finish(0)
        both_wide = (strength_of(other) & strength_of(event)).equals(Strength.DEVICE)
        excuse(is_strong(other) & is_strong(event) & (both_wide | in_block(other)))
        for store, poll in ((other, event), (event, other)):
            excuse(strength_of(store).equals(Strength.UNMARKED) & poll.has(TESTED_EVENT))
        excuse(past(other, clock_of(plane, region)))

        # A strong store is past for a thread that has waited for its value, or for a later one.
        with code.when(~was_read & strength_of(other).differs(Strength.PLAIN) & ~is_strong(event)):
            for witness in (cells.get(each, cell) for each in (Plane.STRONG, *READ_PLANES)):
                later = witness >> TIME_SHIFT >= other >> TIME_SHIFT
                with code.when(witness.has(TESTED_EVENT) & later):
                    excuse(past(witness, Clock.READS))

        # A load of the value was checked in its turn, so whatever follows it may store over it.
        with code.when(plane.equals(Plane.WRITE) & ~reading & strength_of(other).equals(0)):
            for witness in (cells.get(each, cell) for each in READ_PLANES):
                with code.when(other >> TIME_SHIFT < witness >> TIME_SHIFT):
                    excuse(past(witness, Clock.READS))

        # Of the threads that stored one value, a reader need only come after one.
        repeat = cells.get(Plane.REPEAT, cell)
        with code.when(
            reading & plane.equals(Plane.WRITE) & (repeat >= oldest_event(core, region))
        ):
            excuse(repeat.has(MANY_WAVES))
            excuse(in_block(repeat) & wave_of(repeat).equals(core[State.WAVE]))
            excuse(past(repeat, clock_of(plane, region)))
        return code.word(0)
