"""A short path for an asynchronous copy's store: a whole wave writes 8 bytes each to shared memory.

It records the store as `cell_check.py` would, or leaves it to that file and has no effect.
"""

from functools import reduce
from operator import or_

from bittrue.sim.machine.native.builder import WORD, Cell, Word
from bittrue.sim.machine.native.cell_check import READ_PLANES, STRONG_PLANES
from bittrue.sim.machine.native.core import entry, routine
from bittrue.sim.machine.native.events import all_past, latest_time, oldest_event, settled
from bittrue.sim.machine.native.planes import Cells
from bittrue.sim.machine.native.progress import Progress
from bittrue.sim.machine.native.races import Races
from bittrue.sim.microcode.layout import (
    SHARED_REGION,
    WORD_GRAIN,
    Plane,
    Region,
    State,
    Strength,
    Tag,
)
from bittrue.sim.microcode.microops import LANES, Flag, Row

_CELLS = 2
_SIZE = _CELLS << WORD_GRAIN
_HARMLESS = Flag.FOLLOWS | Flag.FLOAT  # these only concern undefined data
_MUST_BE_EMPTY = (Plane.REPEAT, *STRONG_PLANES, Plane.RELEASED)


class QuickCopies:
    def __init__(self, races: Races) -> None:
        self.core, self.code, self._races = races.core, races.code, races

    @routine
    def store(self, micro_op: Word, rows: Word, tags: Word, offsets: Word) -> Word:
        """Perform a store in all lanes, fill in a row of `offsets` and return its event, or 0."""
        core, code, races = self.core, self.code, self._races
        with core.at(micro_op, rows):
            number, plain = code.word(SHARED_REGION), code.word(Strength.PLAIN)
            region = {field: core.region(number, field).get() for field in Region}
            self._locate(region, tags, offsets)
            event, saved = races.event(plain, plain.differs(plain)), code.array(_CELLS * LANES)
            cells = Cells(races.planes, number)
            self._check(cells, offsets, saved)
            self._record(cells.needed(Plane.WRITE), offsets, saved, event)
            races.note_time(State.LAST_SHARED_WRITE, number, Flag.ASYNC)
            changed, data = code.holding(0), core.address_of("c")
            with code.count(0, code.word(LANES)) as lane:
                place, new = region[Region.HOST] + offsets.word(lane).get(), data.word(lane).get()
                shadow = (place + region[Region.SHADOW]).word(0)
                changed.set(changed.get() | place.word(0).get() ^ new | shadow.get())
                place.word(0).set(new)
                shadow.set(0)
            with code.when(changed.get().differs(0)):
                Progress(core).change()
        return event

    def _locate(self, region: dict[Region, Word], tags: Word, offsets: Word) -> None:
        core, code = self.core, self.code
        unusual = core.field("flags") & ~int(_HARMLESS) ^ Flag.COPY | core.field("size") ^ _SIZE
        unusual |= region[Region.GRAIN] ^ WORD_GRAIN | region[Region.ADDRESS] % _SIZE
        for name in "abc":
            unusual |= entry(tags, core.field(name), Tag.LANES).get()
        code.give_up_if(unusual.differs(0))
        addresses = core.source("a") + core.source("b")
        own = addresses - region[Region.ADDRESS]
        # The range that has a history is within the region.
        outside = own | own - region[Region.LOW] | region[Region.END] - _SIZE - own
        misaligned = addresses.union().has(core.field("align") - 1 | _SIZE - 1)
        code.give_up_if(outside.union().has(1 << 63) | misaligned)
        with code.when(region[Region.GAPS].differs(0)):
            code.give_up_if((region[Region.GAPS].gather(own) & 1).any_bits())
        offsets.row(0).set(own)

    def _cells(self, plane: Word, offsets: Word, lane: Word | int) -> Cell:
        return plane.vector(WORD, _CELLS, offsets.word(lane).get() >> WORD_GRAIN)

    def _check(self, cells: Cells, offsets: Word, saved: Word) -> None:
        """Give up unless every earlier access is past. `saved` gets the last stores."""
        core, code, order = self.core, self.code, self._races.order
        number = code.word(SHARED_REGION)

        def save(plane: Word) -> list[Word]:
            array, pairs = cells.existing(plane), []
            for first in range(0, LANES, 2):
                low, high = (self._cells(array, offsets, first + n).get() for n in (0, 1))
                pairs.append(low.pick(range(2 * _CELLS), high))
                saved.vector(WORD, 2 * _CELLS, first * _CELLS).set(pairs[-1])
            return pairs

        code.give_up_if(~cells.used(Plane.WRITE))
        with code.each(cells.used_among(_MUST_BE_EMPTY)) as plane:
            code.give_up_if(reduce(or_, save(plane)).any_bits())
        reads = all_past(order, code.word(Plane.READ), number)
        with (
            code.each(reads.choose(0, cells.used_among(READ_PLANES))) as plane,
            code.when(~settled(order, plane, number, latest_time(save(plane)))),
        ):
            # The saved events are two to a lane, so all lanes must have waited alike.
            roots = core.row(Row.ACQUIRED)
            code.give_up_if((roots.get() ^ roots.first().get()).any_bits())
            with code.count(0, code.word(_CELLS)) as half:
                events = saved + half * (8 * LANES)
                counting = (events.row(0).get() >= oldest_event(core, number)).as_bits()
                code.give_up_if(order.unless_awaited(events, counting).differs(0))
        plane = code.word(Plane.WRITE)
        code.give_up_if(~settled(order, plane, number, latest_time(save(plane))))

    def _record(self, plane: Word, offsets: Word, saved: Word, event: Word) -> None:
        """Write the events. If two lanes turn out to share cells, put the `saved` ones back."""
        code, apart = self.code, self.code.holding(0)
        with code.count(0, code.word(LANES)) as lane:
            self._cells(plane, offsets, lane).set(event | lane)
        with code.count(0, code.word(LANES)) as lane:
            apart.set(apart.get() | self._cells(plane, offsets, lane).first().get() ^ event ^ lane)
        with code.rarely(apart.get().differs(0)):
            with code.count(0, code.word(LANES)) as lane:
                before = saved.vector(WORD, _CELLS, lane * _CELLS).get()
                self._cells(plane, offsets, lane).set(before)
            code.finish(0)
