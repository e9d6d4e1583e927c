"""Loads, stores and atomics, each checked against the region that it falls in."""

from collections.abc import Iterator
from contextlib import contextmanager

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.cell_check import Part
from bittrue.sim.machine.native.copies import Copies
from bittrue.sim.machine.native.core import Core, entry, routine
from bittrue.sim.machine.native.progress import Progress
from bittrue.sim.machine.native.quick_copies import QuickCopies
from bittrue.sim.machine.native.quick_loads import QuickLoads
from bittrue.sim.machine.native.races import Races
from bittrue.sim.machine.native.tile_loads import TileLoads
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.microcode.layout import (
    ALWAYS,
    FROM_MEMORY,
    LOCAL_REGION,
    ORIGIN_REGION,
    ORIGIN_STEP,
    SHARED_REGION,
    STEP_BITS,
    Region,
    State,
    Stop,
    Visit,
)
from bittrue.sim.microcode.microops import ALL_LANES, LANES, Flag, Row

_SIZES = (1, 2, 4, 8)
_FOOTPRINT = 0x0101_0101_0101_0101


class Access:
    def __init__(self, core: Core, undefined: Undefined, races: Races, copies: Copies) -> None:
        self.core, self.code, self.undefined = core, core.code, undefined
        self.races, self.copies, self.progress = races, copies, Progress(core)
        self.quick = QuickLoads(core, undefined, TileLoads(races))
        self._quick_copies = QuickCopies(races)
        self.turns, self.all_turns, self.first_micro_op = (core.code.variable() for _ in range(3))

    @contextmanager
    def _parts(self, limit: Region, wanted: Word) -> Iterator[Part]:
        """Checks the addresses a + b, a region at a time."""
        core, code, pending = self.core, self.code, self.code.variable()
        for name in "ab":
            self.undefined.require(name, -1, core.active.get(), Stop.UNDEFINED_ADDRESS)
        addresses, size = core.source("a") + core.source("b"), core.field("size")
        pending.set(wanted)
        with code.while_any(pending):
            first = pending.get().lowest_lane()
            address = core.in_lane("a", first) + core.in_lane("b", first)
            number = core.region_of(address)
            region = {field: core.region(number, field).get() for field in Region}
            own, lanes = address - region[Region.ADDRESS], code.holding(pending.get())
            # The last good offset, or -1. Any past it makes `last - offset` negative.
            last = (region[limit] >= size).choose(region[limit] - size, -1)
            found = code.holding(addresses - region[Region.ADDRESS])
            below_align, outside = core.field("align") - 1, found.get() | last - found.get()
            some_wrong = addresses.union().has(below_align) | outside.union().has(1 << 63)
            with code.when(pending.get().differs(ALL_LANES) | some_wrong):
                wrong = addresses & below_align | outside & 1 << 63
                lanes.set(wrong.equals(0).as_bits() & pending.get())
                with code.when((lanes.get() >> first & 1).equals(0)):
                    core.stop(Stop.BAD_ACCESS, pending.get(), address)
                found.set(lanes.get().as_lanes().choose(found.get(), own))
            offsets = found.get()
            with code.when(region[Region.GAPS].differs(0)):
                marked = region[Region.GAPS].gather(offsets) & 1
                with code.rarely(marked.any_bits()):
                    stray = marked.differs(0).as_bits() & lanes.get()
                    wrong = offsets.lane(stray.lowest_lane()) + region[Region.ADDRESS]
                    core.stop(Stop.BAD_ACCESS, stray, wrong)
            with code.when(number >= LOCAL_REGION + 1):
                self.progress.reach(address, core.site_of_wave())
            in_order = (code.lane_numbers() << size.lowest_lane()) + own
            run = lanes.get().equals(ALL_LANES) & ~(offsets ^ in_order).any_bits()
            run &= region[Region.STRIDE].equals(0)
            part = Part(number, lanes.get(), offsets, region[Region.SHADOW], run)
            yield part
            marks = region[Region.STORED if limit is Region.WRITABLE else Region.LOADED]
            with code.when(marks.differs(0)):
                self._write(part, marks - region[Region.HOST], code.row_of(_FOOTPRINT), part.lanes)
                region[Region.STEPS].word(core.field("step")).set(1)
            pending.set(pending.get() & ~part.lanes)

    def _read(self, part: Part, distance: Word | int = 0) -> Word:
        """Read what lies this far from each lane's data. Bytes past the size are arbitrary."""
        (row,), size = self.code.staged(part.offsets), self.core.field("size")
        self._read_lanes(row, part.region, distance, part.run.choose(size, 0))
        return row.row(0).get()

    def _write(self, part: Part, distance: Word | int, data: Word, lanes: Word) -> None:
        run = (part.run & lanes.equals(ALL_LANES)).choose(1, 0)
        rows = self.code.staged(part.offsets, data)
        self._write_lanes(*rows, part.region, distance, self.core.field("size"), lanes, run)

    def _add_stride(self, offsets: Word, region: Word) -> None:
        """In local memory, move each lane's offset to its own copy."""
        stride = self.core.region(region, Region.STRIDE).get()
        with self.code.when(stride.differs(0)):
            offsets.row(0).add(self.code.lane_numbers() * stride)

    @routine
    def _read_lanes(self, row: Word, region: Word, distance: Word, run_size: Word) -> None:
        """Replace a row of offsets by the data. With a `run_size`, they are adjacent."""
        base = self.core.region(region, Region.HOST).get() + distance
        for size in _SIZES:
            with self.code.when(run_size.equals(size)):
                row.row(0).set((base + row.word(0).get()).read_run(size))
                self.code.finish(0)
        self._add_stride(row, region)
        base.gather_in_place(row)

    @routine
    def _write_lanes(
        self, at: Word, data: Word, region: Word, distance: Word, size: Word, lanes: Word, run: Word
    ) -> None:
        base = self.core.region(region, Region.HOST).get() + distance
        self._add_stride(at, region)
        for each in _SIZES:
            with self.code.when(size.equals(each)):
                with self.code.when(run.differs(0)):
                    (base + at.word(0).get()).write_run(data.row(0).get(), each)
                    self.code.finish(0)
                base.scatter_rows(at, data, each, lanes)

    def load(self) -> None:
        """May read eight bytes, for which regions are padded; write-back cuts them to size."""
        core, code, undefined = self.core, self.code, self.undefined
        self.quick.try_load()
        core.result.set(0)
        undefined.clear()
        with self._parts(Region.READABLE, core.active.get()) as part:
            core.result.set(part.lanes.merge(self._read(part), core.result.get))
            dead = code.holding(0)
            with code.when(core[State.DEAD_LOADS].differs(0)):
                dead.set(core[State.DEAD_LOADS].word(core.site_of_wave()).get() & part.lanes)
            with code.when((part.shadow | dead.get()).differs(0)):
                self._load_undefined_bits(part, dead.get())
            with code.when(core.flag(Flag.TAIL) & part.region.equals(SHARED_REGION)):
                self._compare_barriers()
            credit = core.region(part.region, Region.CREDIT)
            core.region(part.region, Region.UNRECORDED).set(credit.get().equals(0).choose(1, 0))
            live = part._replace(lanes=part.lanes & ~dead.get())
            recorded = credit.get().differs(0) & live.lanes.differs(0)
            with code.when(recorded & ~core.flag(Flag.UPDATE)):
                credit.add(-1)
                event = self.races.read(live)
                self.copies.start(live.region, live.lanes, live.offsets, event, reads=True)
        polls = core.flag(Flag.STRONG) & (core.flag(Flag.TESTED) | ~core.flag(Flag.UPDATE))
        polls &= core.active.get().differs(0)
        with code.when(polls & self.turns.get().equals(0)):  # of an atomic, only the last lane
            lane = core.active.get().lowest_lane()
            value = core.result.get().lane(lane) & core.field("keep")
            self.progress.poll(core.in_lane("a", lane) + core.in_lane("b", lane), value)
        code.jump(core.write_back)

    def _load_undefined_bits(self, part: Part, dead: Word) -> None:
        core, code, undefined = self.core, self.code, self.undefined
        kept = self._read(part, part.shadow) & part.shadow.differs(0).choose(core.field("keep"), 0)
        with code.when(kept.any_bits() | dead.differs(0)):
            bits = dead.as_lanes().choose(core.field("keep"), kept)
            lanes = bits.differs(0).as_bits() & part.lanes
            with code.when(lanes.differs(0)):
                earlier = undefined.exact.get().differs(0).choose(undefined.bits.get(), 0)
                undefined.set(part.lanes.as_lanes().choose(bits, earlier))
                place = part.region << ORIGIN_REGION | part.offsets.lane(lanes.lowest_lane())
                place = dead.differs(0).choose(0, place)  # an offset in a buffer would not fit
                undefined.origin.set((core.field("step") + 1) << ORIGIN_STEP | place | FROM_MEMORY)

    def _agree_on_sums(self, part: Part, data: Cell, stored: Word) -> None:
        """Where lanes store just two values to one place, both count as the one that is kept."""
        with self.code.distinct(part.offsets, part.lanes) as (_, lanes):
            values = data.get() & stored
            kept = values.lane(lanes.as_lanes().choose(self.code.lane_numbers(), 0).largest())
            others = values.differs(kept).as_bits() & lanes
            with self.code.when(others.differs(0)):
                agree = ~values.differs(values.lane(others.lowest_lane())).as_bits().has(others)
                data.set(agree.choose(others, 0).as_lanes().choose(kept, values))

    def store(self) -> None:
        core, code, undefined = self.core, self.code, self.undefined
        undefined.require_guard()
        self._try_quick_copy()
        with code.when(core.flag(Flag.TAIL) & core.active.get().differs(0)):
            self._compare_barriers()
        # An atomic update is checked once, for all of its lanes, in the last one's turn.
        active, checks = core.active.get(), ~core.flag(Flag.UPDATE) | self.turns.get().equals(0)
        checked = (core.flag(Flag.UPDATE) & checks).choose(self.all_turns.get(), active)
        with self._parts(Region.WRITABLE, checked) as part:
            lanes = part.lanes & active
            with code.when(part.shadow.equals(0)):
                undefined.require_data(lanes, part.offsets)
                with code.when(core.region(part.region, Region.UNRECORDED).get().differs(0)):
                    core.stop(Stop.UNRECORDED, part.lanes, part.region)
                core.region(part.region, Region.WRITTEN).set(1)
                core.region(part.region, Region.CREDIT).set(ALWAYS)
            with code.when(part.region.differs(LOCAL_REGION)):
                self._check_store(part, lanes, checks)
            with code.when(part.shadow.differs(0)):
                self._write(part, part.shadow, undefined.of("c"), lanes)
            self._write(part, 0, core.source("c"), lanes)
        code.jump(core.next)

    def _try_quick_copy(self) -> None:
        core, code, offsets = self.core, self.code, self.code.array(LANES)
        with code.when(core.flag(Flag.COPY) & core.active.get().equals(ALL_LANES) & core.is_warm()):
            where = core.micro_op.get(), core.rows.get(), core.tags.get()
            event = self._quick_copies.store(*where, offsets)
            with code.when(event.differs(0)):
                region, lanes = code.word(SHARED_REGION), core.active.get()
                self.copies.start(region, lanes, offsets.row(0).get(), event, reads=False)
                code.jump(core.next)

    def _check_store(self, part: Part, lanes: Word, checks: Word) -> None:
        core, code = self.core, self.code
        stored = code.word(-1) >> (code.word(64) - core.field("size") * 8)
        with code.when(core.flag(Flag.UPDATE) & lanes.differs(0)):
            lane = lanes.lowest_lane()
            old = (
                (core.region(part.region, Region.HOST).get() + part.offsets.lane(lane))
                .word(0)
                .get()
            )
            with code.when((old ^ core.in_lane("c", lane)).has(stored)):
                self.progress.change()
        with code.when(checks):
            data, changed = code.variable(row=True), code.variable(row=True)
            data.set(core.source("c"))
            with code.when(core.flag(Flag.WAVE_SUM)):
                self._agree_on_sums(part, data, stored)
            changed.set(self._read(part) ^ data.get())
            first = code.holding(0)  # the lanes that define what was undefined
            with code.when(part.shadow.differs(0)):
                bits, before = self.undefined.of("c"), self._read(part, part.shadow)
                changed.set(changed.get() & ~bits | before ^ bits)
                with code.when((before & stored).any_bits()):
                    first.set((before & ~bits).has(stored).as_bits() & lanes)
                data.set(data.get() | bits)
            changing = changed.get().has(stored).as_bits() & lanes
            with code.when(changing.differs(0)):
                self.progress.change()
            event = self.races.write(part, data.get() & stored, changing, first.get().differs(0))
            self.copies.start(part.region, part.lanes, part.offsets, event, reads=False)
            with code.when(core[State.HANDS_OVER].differs(0)):
                flag = core.flag(Flag.UNMARKED) & part.is_uniform() | core.flag(Flag.STRONG)
                with code.when(flag & changing.differs(0)):
                    self.progress.let_others_see()

    def _compare_barriers(self) -> None:
        """The threads that make this access must have passed equally many barriers."""
        core, lanes, passed = self.core, self.core.active.get(), self.core.row(Row.PASSED).get()
        slot = core.field("width") * core[State.WAVES] + core.flag(Flag.MERGED).choose(
            core[State.WAVE], 0
        )
        visit = {field: entry(core[State.VISITS], slot, field) for field in Visit}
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
        self.progress.charge(self.core.active.get().population() * 2)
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
