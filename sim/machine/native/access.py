"""Loads, stores and atomics, each checked against the region that it falls in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from bittrue.sim.machine.native.builder import Word
from bittrue.sim.machine.native.core import Core, entry
from bittrue.sim.machine.native.races import Races
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.microcode.layout import (
    FROM_MEMORY,
    ORIGIN_REGION,
    ORIGIN_STEP,
    REGION_BITS,
    REGION_SHIFT,
    SHARED_REGION,
    STEP_BITS,
    Clock,
    Region,
    State,
    Stop,
    Visit,
)
from bittrue.sim.microcode.microops import Flag, Row


class Part(NamedTuple):
    """The lanes of an access that fall in one region. Others are given its first byte."""

    region: Word
    lanes: Word
    addresses: Word
    offsets: Word
    hosts: Word
    shadow: Word


class Access:
    def __init__(self, core: Core, undefined: Undefined, races: Races) -> None:
        self.core, self.code, self.undefined, self.races = core, core.code, undefined, races
        self.turns, self.all_turns, self.first_micro_op = (core.code.variable() for _ in range(3))

    @contextmanager
    def _parts(self, limit: Region) -> Iterator[Part]:
        """Checks the addresses a + b, a region at a time."""
        core, code, pending = self.core, self.code, self.code.variable()
        for name in "ab":
            self.undefined.require(name, -1, core.active.get(), Stop.UNDEFINED_ADDRESS)
        with code.when(core.flag(Flag.ORDERED)):
            self.races.acquire()
        addresses, size = core.source("a") + core.source("b"), core.field("size")
        pending.set(core.active.get())
        with code.while_any(pending):
            first = pending.get().lowest_lane()
            address = core.in_lane("a", first) + core.in_lane("b", first)
            number = address >> REGION_SHIFT & (1 << REGION_BITS) - 1
            number = (number < core[State.REGION_COUNT]).choose(number, 0)
            region = {field: core.region(number, field).get() for field in Region}
            offsets = addresses - region[Region.ADDRESS]
            inside = offsets < (region[limit] >= size).choose(region[limit] - size + 1, 0)
            good = inside & (addresses & (core.field("align") - 1)).equals(0)
            lanes = good.as_bits() & pending.get()
            with code.when((lanes >> first & 1).equals(0)):
                core.stop(Stop.BAD_ACCESS, pending.get(), address)
            with code.when(region[Region.GAPS].differs(0)):
                marked = (region[Region.GAPS] + good.choose(offsets, 0)).gather() & 1
                stray = marked.differs(0).as_bits() & lanes
                with code.when(stray.differs(0)):
                    core.stop(Stop.BAD_ACCESS, stray, addresses.lane(stray.lowest_lane()))
            self.races.check_buffer_copies(lanes, addresses)
            hosts = code.variable(row=True)
            hosts.set(region[Region.HOST] + good.choose(offsets, 0))
            with code.when(region[Region.STRIDE].differs(0)):
                hosts.set(hosts.get() + core.row(Row.LANE).get() * region[Region.STRIDE])
            yield Part(number, lanes, addresses, offsets, hosts.get(), region[Region.SHADOW])
            marks = region[Region.MARKS]
            with code.when(marks.differs(0)):
                distance = marks * 2 if limit is Region.WRITABLE else marks
                self._scatter(hosts.get() + distance, code.row_of(-1), lanes)
            self._mark_footprint(region, limit, offsets, lanes)
            pending.set(pending.get() & ~lanes)

    def _mark_footprint(
        self, region: dict[Region, Word], limit: Region, offsets: Word, lanes: Word
    ) -> None:
        marks = region[Region.STORED if limit is Region.WRITABLE else Region.LOADED]
        with self.code.when(marks.differs(0)):
            self._scatter(marks + offsets, self.code.row_of(0x0101_0101_0101_0101), lanes)
            region[Region.STEPS].word(self.core.field("step")).set(1)

    def _scatter(self, hosts: Word, data: Word, lanes: Word) -> None:
        for size in (1, 2, 4, 8):
            with self.code.when(self.core.field("size").equals(size)):
                hosts.scatter(data, size, lanes)

    def load(self) -> None:
        """Reads eight bytes, for which regions are padded; write-back cuts them to size."""
        core, code, undefined = self.core, self.code, self.undefined
        core.result.set(0)
        undefined.clear()
        with self._parts(Region.READABLE) as part:
            chosen = part.lanes.as_lanes()
            core.result.set(chosen.choose(part.hosts.gather(), core.result.get()))
            with code.when(part.shadow.differs(0)):
                bits = (part.hosts + part.shadow).gather() & core.field("keep")
                lanes = bits.differs(0).as_bits() & part.lanes
                with code.when(lanes.differs(0)):
                    earlier = undefined.exact.get().differs(0).choose(undefined.bits.get(), 0)
                    undefined.set(chosen.choose(bits, earlier))
                    place = part.region << ORIGIN_REGION | part.offsets.lane(lanes.lowest_lane())
                    undefined.origin.set(
                        (core.field("step") + 1) << ORIGIN_STEP | place | FROM_MEMORY
                    )
                with code.when(part.region.equals(SHARED_REGION)):
                    self.races.check(part.lanes, part.offsets, None)
        with code.when(core.flag(Flag.ORDERED) & core.active.get().differs(0)):
            self._count_poll()
        code.jump(core.write_back)

    def _count_poll(self) -> None:
        """Notices a loop that keeps reading the same value from the same place."""
        core, lane = self.core, self.core.active.get().lowest_lane()
        with self.code.when(self.turns.get().equals(0)):  # of an atomic, only the last lane
            value = core.result.get().lane(lane) & core.field("keep")
            seen = core.in_lane("a", lane) + core.in_lane("b", lane) + value * 0x9E3779B97F4A7C15
            again = seen.equals(core[State.LAST_POLL])
            core.state(State.POLLS).set(again.choose(core[State.POLLS] + 1, 0))
            core.state(State.LAST_POLL).set(seen)

    def store(self) -> None:
        core, code, undefined = self.core, self.code, self.undefined
        undefined.require_guard()
        with code.when(core.flag(Flag.TAIL) & core.active.get().differs(0)):
            self._compare_barriers()
        with self._parts(Region.WRITABLE) as part:
            data = core.source("c")
            with code.when(part.shadow.equals(0)):
                undefined.require("c", core.field("keep"), part.lanes, Stop.UNDEFINED_DATA)
                core.region(part.region, Region.WRITTEN).set(1)
            with code.when(part.shadow.differs(0)):
                bits, shadows = undefined.of("c"), part.hosts + part.shadow
                with code.when(part.region.equals(SHARED_REGION)):
                    changed = (part.hosts.gather() ^ data) & ~bits | shadows.gather() ^ bits
                    self.races.check(part.lanes, part.offsets, changed)
                self._scatter(shadows, bits, part.lanes)
            self._scatter(part.hosts, data, part.lanes)
            with code.when(core.flag(Flag.COPY)):
                self.races.start_copies(
                    part.lanes, part.addresses, part.region.differs(SHARED_REGION)
                )
        with code.when(core.flag(Flag.ORDERED) & self.turns.get().equals(0)):
            self.races.release(Clock.ORDERED)
        code.jump(core.next)

    def _compare_barriers(self) -> None:
        """The threads that make this store must have passed equally many barriers."""
        core, lanes, passed = self.core, self.core.active.get(), self.core.row(Row.PASSED).get()
        visit = {field: entry(core[State.VISITS], core.field("step"), field) for field in Visit}
        with self.code.when(visit[Visit.BLOCK].get().differs(core[State.BLOCK] + 1)):
            visit[Visit.BLOCK].set(core[State.BLOCK] + 1)
            visit[Visit.THREAD].set(core.thread(lanes.lowest_lane()))
            visit[Visit.PASSED].set(passed.lane(lanes.lowest_lane()))
        first = visit[Visit.PASSED].get()
        others = ((passed ^ first) >> STEP_BITS).differs(0).as_bits() & lanes
        with self.code.when(others.differs(0)):
            core.state(State.MESSAGE).set(visit[Visit.THREAD].get())
            core.stop(Stop.SKIPPED_BARRIER, others, first)

    def first_lane(self) -> None:
        """The micro-ops up to NEXT_LANE run once for each active lane, lowest first."""
        self.all_turns.set(self.core.active.get())
        self.turns.set(self.core.active.get())
        self.first_micro_op.set(self.core.micro_op.get())
        self._take_turn()

    def next_lane(self) -> None:
        with self.code.when(self.turns.get().differs(0)):
            self.core.micro_op.set(self.first_micro_op.get())
            self._take_turn()
        self.core.active.set(self.all_turns.get())
        self.code.jump(self.core.next)

    def _take_turn(self) -> None:
        turns = self.turns.get()
        self.turns.set(turns & turns - 1)
        self.core.active.set(turns ^ self.turns.get())
        self.code.jump(self.core.next)
