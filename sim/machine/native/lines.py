"""A short form of a buffer's history, for the evenly spaced accesses of whole waves.

A line is 32 cells, one for each lane, at the stride of the buffer's first such access. One event
stands for all of them, for as long as no check is needed beyond "the same wave, or only loads".
The other accesses have a range of the buffer with an event in every cell, which grows over lines.
"""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.core import Core, routine
from bittrue.sim.machine.native.planes import Cells, Planes
from bittrue.sim.microcode.layout import TIME_SHIFT, WAVE_MASK, Plane, Region, State, Stop
from bittrue.sim.microcode.microops import ALL_LANES, LANES

_WIDEST = 1 << 32  # of strides


class Lines:
    """The offset of lane l's cell is (group * 32 + l) * stride + column * size - phase."""

    def __init__(self, core: Core, planes: Planes) -> None:
        self.core, self.code, self._planes = core, core.code, planes

    def _field(self, region: Word, field: Region) -> Cell:
        return self.core.region(region, field)

    def _shape(self, region: Word) -> tuple[Word, Word, Word]:
        fields = Region.LINE_STRIDE, Region.LINE_SIZE, Region.LINE_PHASE
        stride, size, phase = (self._field(region, field).get() for field in fields)
        return stride, size, phase

    def _choose_shape(self, region: Word, first: Word, stride: Word, size: Word) -> None:
        with self.code.rarely(self._field(region, Region.LINE_STRIDE).get().equals(0)):
            self.code.give_up_if(
                (stride < size) | (stride >= _WIDEST) | (stride | first).has(size - 1)
            )
            with self.code.when(size < self._field(region, Region.GRAIN).get().bit()):
                self.code.give_up_if(self._planes.split(region, size.lowest_lane()).equals(0))
            group = stride * LANES
            self._field(region, Region.LINE_STRIDE).set(stride)
            self._field(region, Region.LINE_SIZE).set(size)
            self._field(region, Region.LINE_PHASE).set(group - first // stride * stride % group)

    def _find(self, region: Word, first: Word, stride: Word, size: Word) -> Word:
        """The number of the line that an access is to."""
        self._choose_shape(region, first, stride, size)
        own_stride, own_size, phase = self._shape(region)
        self.code.give_up_if(stride.differs(own_stride) | size.differs(own_size))
        group, within = (first + phase) // (stride * LANES), (first + phase) % (stride * LANES)
        self.code.give_up_if((within >= stride) | within.has(size - 1))
        low, end = (self._field(region, field).get() for field in (Region.LOW, Region.END))
        start = first - within
        self.code.give_up_if((start < end) & (low < start + stride * LANES))
        return group * stride + within >> size.lowest_lane()

    def _is_recent(self, event: Word) -> Word:
        return event >> TIME_SHIFT >= self.core[State.RESUME_TIME]

    def _is_foreign(self, other: Word, event: Word) -> Word:
        return other.differs(0) & ((other ^ event).has(WAVE_MASK) | ~self._is_recent(other))

    @routine
    def read(self, region: Word, first: Word, stride: Word, size: Word, event: Word) -> Word:
        """Records a load, and gives 1, if a line can hold it."""
        line, cells = self._find(region, first, stride, size), Cells(self._planes, region)
        self.code.give_up_if(self._is_foreign(cells.get(Plane.LINE_WRITE, line), event))
        last = cells.get(Plane.LINE_READ, line)
        with self.code.when(self._is_foreign(last, event)):
            # Another block's load is the likeliest to race. Among waves, it depends on barriers.
            kept = cells.get(Plane.LINE_OTHER_READ, line)
            self.code.give_up_if(self._is_recent(kept))
            with self.code.when(kept.equals(0) | ~self._is_recent(last)):
                cells.set(Plane.LINE_OTHER_READ, line, last)
        cells.set(Plane.LINE_READ, line, event)
        return self.code.word(1)

    @routine
    def write(
        self, region: Word, first: Word, stride: Word, size: Word, event: Word, changing: Word
    ) -> Word:
        """Records a store, and gives 1, if a line can hold it."""
        line, cells = self._find(region, first, stride, size), Cells(self._planes, region)
        for plane in Plane.LINE_WRITE, Plane.LINE_READ, Plane.LINE_OTHER_READ:
            self.code.give_up_if(self._is_foreign(cells.get(plane, line), event))
        repeating = changing ^ ALL_LANES
        self.code.give_up_if(repeating.differs(0) & cells.get(Plane.LINE_WRITE, line).differs(0))
        with self.code.when(repeating.differs(cells.get(Plane.LINE_REPEATS, line))):
            cells.set(Plane.LINE_REPEATS, line, repeating)
        cells.set(Plane.LINE_WRITE, line, event)
        return self.code.word(1)

    def cover(self, region: Word, offsets: Word, lanes: Word, size: Word) -> None:
        """Widens the range that has an event in every cell, until it holds an access."""
        low, end = (self._field(region, field).get() for field in (Region.LOW, Region.END))
        with self.code.rarely((offsets - low | end - size - offsets).union().has(1 << 63)):
            least = lanes.as_lanes().choose(offsets, -1).smallest()
            most = lanes.as_lanes().choose(offsets, 0).largest() + size
            self.core.stop_unless(Stop.NO_MEMORY, self._widen(region, least, most))

    @routine
    def _widen(self, region: Word, least: Word, most: Word) -> Word:
        code = self.code
        low, end = (self._field(region, field) for field in (Region.LOW, Region.END))
        was_empty = end.get().equals(0)
        old_low, old_end = was_empty.choose(most, low.get()), was_empty.choose(most, end.get())
        low.set(least.at_most(old_low))
        end.set(most.at_least(old_end))
        with code.when(self._field(region, Region.LINE_STRIDE).get().differs(0)):
            for start, stop in ((low.get(), old_low), (old_end, end.get())):
                with code.when(start < stop):
                    self.code.give_up_if(self._expand(region, start, stop).equals(0))
        return code.word(1)

    @routine
    def _expand(self, region: Word, start: Word, stop: Word) -> Word:
        """Moves the lines that a range reaches into their cells."""
        code, cells = self.code, Cells(self._planes, region)
        stride, size, phase = self._shape(region)
        low, end = (self._field(region, field) for field in (Region.LOW, Region.END))
        group_bytes, columns = stride * LANES, stride // size
        with code.count(
            (start + phase) // group_bytes, (stop - 1 + phase) // group_bytes + 1
        ) as group:
            origin = group * group_bytes - phase
            with code.count(0, columns) as column:
                self._expand_line(region, cells, group * columns + column, origin + column * size)
            # The range ends between groups, so that each is looked at once.
            low.set(origin.signed_less(0).choose(0, origin).at_most(low.get()))
            readable = self._field(region, Region.READABLE).get()
            end.set((origin + group_bytes).at_most(readable).at_least(end.get()))
        return code.word(1)

    def _expand_line(self, region: Word, cells: Cells, line: Word, first: Word) -> None:
        code, grain = self.code, self._field(region, Region.GRAIN).get()
        stride, size, _ = self._shape(region)
        repeating = cells.get(Plane.LINE_REPEATS, line)
        for source, target, lanes in (
            (Plane.LINE_WRITE, Plane.WRITE, repeating ^ ALL_LANES),
            (Plane.LINE_WRITE, Plane.REPEAT, repeating),
            (Plane.LINE_READ, Plane.READ, code.word(ALL_LANES)),
            (Plane.LINE_OTHER_READ, Plane.OTHER_READ, code.word(ALL_LANES)),
        ):
            event = cells.get(source, line)
            with code.when(event.differs(0) & lanes.differs(0)):
                numbers = first + code.lane_numbers() * stride >> grain
                with code.count(0, size >> grain) as index:
                    events = event | code.lane_numbers()
                    cells.needed(target).scatter((numbers + index) * 8, events, 8, lanes)
        for plane in Plane.LINE_WRITE, Plane.LINE_READ, Plane.LINE_OTHER_READ:
            with code.when(cells.get(plane, line).differs(0)):
                cells.existing(plane).word(line).set(0)
