"""A short path for loads of shared memory in which every four lanes read 16 adjacent bytes.

Matrix loads have that shape. Four cells of history then make one vector, with nothing to gather.
It records the load as `cell_check.py` would, or leaves it to that file and has no effect.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from operator import or_
from typing import NamedTuple

from bittrue.sim.machine.native.alu import cut
from bittrue.sim.machine.native.builder import HALF_WORD, WORD, Word
from bittrue.sim.machine.native.cell_check import IN_FLIGHT_FLAGS, READ_PLANES, WRITE_PLANES
from bittrue.sim.machine.native.core import entry, routine
from bittrue.sim.machine.native.events import EventTests, all_past, latest_time, settled
from bittrue.sim.machine.native.planes import Cells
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
from bittrue.sim.microcode.microops import LANES, Flag

_SIZE, _QUAD = 1 << WORD_GRAIN, 4
_QUADS, _QUAD_BYTES = LANES // _QUAD, _QUAD * _SIZE
_NEED_CHECKS = Flag.STRONG | Flag.UPDATE | Flag.COPY | Flag.TAIL | Flag.MAP_PROXY


class _Pair(NamedTuple):
    """Two quads of lanes, which the tests on events take at once."""

    lanes: Word
    cells: list[Word]  # the first of each quad

    def get(self, plane: Word) -> Word:
        low, high = (plane.vector(WORD, _QUAD, cell).get() for cell in self.cells)
        return low.pick(range(2 * _QUAD), high)

    def set(self, plane: Word, events: Word) -> None:
        for first, cell in zip((0, _QUAD), self.cells, strict=True):
            plane.vector(WORD, _QUAD, cell).set(events.pick(range(first, first + _QUAD)))


class TileLoads:
    def __init__(self, races: Races) -> None:
        self.core, self.code, self._races = races.core, races.code, races

    @routine
    def load(self, micro_op: Word, rows: Word, tags: Word) -> Word:
        """Perform a load from defined addresses in all lanes and return 1, or return 0."""
        core, code = self.core, self.code
        with core.at(micro_op, rows):
            region = {field: core.region(SHARED_REGION, field).get() for field in Region}
            starts = self._starts(region)
            offsets = [starts.word(quad).get() for quad in range(_QUADS)]

            def words(base: Word) -> list[Word]:
                return [(base + offset).vector(HALF_WORD, _QUAD, 0).get() for offset in offsets]

            def decline_if_marked(marks: Word) -> None:
                code.give_up_if(reduce(or_, words(marks)).any_bits())

            decline_if_marked(region[Region.HOST] + region[Region.SHADOW])
            with code.when(region[Region.GAPS].differs(0)):
                decline_if_marked(region[Region.GAPS])
            self._check_and_record(starts)
            keep, sign, result = core.field("keep"), core.field("sign"), core.address_of("dst")
            for quad, data in enumerate(words(region[Region.HOST])):
                result.vector(WORD, _QUAD, quad * _QUAD).set(cut(data.resized(64), keep, sign))
            entry(tags, core.field("dst"), Tag.LANES).set(0)
        return code.word(1)

    def _starts(self, region: dict[Region, Word]) -> Word:
        """Return the address of each quad's offset, if the load has the right shape."""
        core, code = self.core, self.code
        unusual = core.field("flags") & _NEED_CHECKS | core.field("size") ^ _SIZE
        unusual |= core.field("align") - 1 & -_SIZE | region[Region.ADDRESS] % _QUAD_BYTES
        unusual |= region[Region.GRAIN] ^ WORD_GRAIN
        code.give_up_if(unusual.differs(0))
        offsets = core.source("a") + core.source("b") - region[Region.ADDRESS]
        firsts = offsets.pick([lane & -_QUAD for lane in range(LANES)])
        code.give_up_if((offsets ^ firsts + code.lane_numbers() % _QUAD * _SIZE).any_bits())
        # The range that has a history is within the region.
        starts = offsets.pick(range(0, LANES, _QUAD))
        outside = starts | starts - region[Region.LOW] | region[Region.END] - _QUAD_BYTES - starts
        code.give_up_if((outside & 1 << 63 | starts % _QUAD_BYTES).any_bits())
        short = starts.resized(32)
        repeated = short.equals(short.pick([*range(1, _QUADS), 0]))
        for turn in range(2, _QUADS // 2 + 1):
            repeated |= short.equals(short.pick([*range(turn, _QUADS), *range(turn)]))
        code.give_up_if(repeated.as_bits().differs(0))
        address = code.array(_QUADS)
        address.vector(WORD, _QUADS, 0).set(starts)
        return address

    @contextmanager
    def _pairs(self, starts: Word) -> Iterator[_Pair]:
        code = self.code
        with code.count(0, code.word(_QUADS // 2)) as pair:
            lanes = code.lane_numbers().pick(range(2 * _QUAD)).resized(32) + pair * (2 * _QUAD)
            yield _Pair(lanes, [starts.word(pair * 2 + n).get() >> WORD_GRAIN for n in (0, 1)])

    def _check_and_record(self, starts: Word) -> None:
        core, code, races = self.core, self.code, self._races
        region, plain = code.word(SHARED_REGION), code.word(Strength.PLAIN)
        cells, event = Cells(races.planes, region), races.event(plain, plain.differs(plain))
        written, proxied = code.word(Plane.WRITE), core.flag(Flag.ASYNC_PROXY)
        with (
            code.when(proxied | ~all_past(races.order, written, region)),
            code.each(cells.used_among(WRITE_PLANES)) as plane,
        ):
            array = cells.existing(plane)
            firsts = (starts.word(quad).get() >> WORD_GRAIN for quad in range(_QUADS))
            latest = latest_time([array.vector(WORD, _QUAD, cell).get() for cell in firsts])
            unfenced = proxied & (core[State.SHARED_FENCED] < latest)
            code.give_up_if(unfenced | ~settled(races.order, written, region, latest))

        last, earlier = map(cells.needed, READ_PLANES)
        tests = EventTests(races.order, region, event, code.word(Plane.READ))
        with self._pairs(starts) as pair:
            displaced, lanes = pair.get(last), pair.lanes
            pair.set(last, lanes.resized(64) | event)
            risky = tests.matters(lanes, displaced)
            with code.when(risky.any_bits()):
                kept = pair.get(earlier)
                riskier = tests.risk(lanes, displaced) >= tests.risk(lanes, kept)
                pair.set(earlier, (risky & riskier).choose(displaced, kept))
        races.note_time(State.LAST_SHARED_READ, region, IN_FLIGHT_FLAGS)
