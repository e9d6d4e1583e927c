"""Where a region's history is kept: arrays that the C library zeroes as they are first touched."""

import mmap
from collections.abc import Iterable

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.core import Core, routine
from bittrue.sim.microcode.layout import SHARED_REGION, Plane, Region, State, Stop
from bittrue.sim.microcode.microops import LANES

_HUGE = 4 << 20  # bytes


class Planes:
    def __init__(self, core: Core) -> None:
        self.core, self.code = core, core.code

    def _cells(self, region: Word, grain: Word) -> Word:
        return (self.core.region(region, Region.READABLE).get() >> grain) + LANES

    def _address(self, region: Word, plane: Word) -> Cell:
        return self.core.region(region, Region.HISTORY).get().word(plane)

    @routine
    def allocate(self, region: Word, plane: Word) -> Word:
        cells = self.code.holding(self._cells(region, self.core.region(region, Region.GRAIN).get()))
        with self.code.when(plane >= Plane.LINE_WRITE):
            cells.set(self._lines(region))
        return self._allocate(region, plane, cells.get())

    def _lines(self, region: Word) -> Word:
        fields = Region.READABLE, Region.LINE_STRIDE, Region.LINE_SIZE
        readable, stride, size = (self.core.region(region, field).get() for field in fields)
        return (readable // (stride * LANES) + 2) * (stride // size)

    def _allocate(self, region: Word, plane: Word, cells: Word) -> Word:
        address = self.code.library("calloc", cells, 8)
        self._address(region, plane).set(address)
        if hasattr(mmap, "MADV_HUGEPAGE"):  # or page faults take as long as the kernel
            with self.code.when(address.differs(0) & (cells * 8 >= _HUGE)):
                page = address & -mmap.PAGESIZE
                self.code.library("madvise", page, cells * 8, mmap.MADV_HUGEPAGE)
        return address

    def fit(self, region: Word, offsets: Word, size: Word) -> Word:
        """Splits the cells until the access covers whole ones, and gives their grain."""
        grain = self.core.region(region, Region.GRAIN)
        ends = offsets.union() | size
        with self.code.rarely(ends.has(grain.get().bit() - 1)):
            finer = ends.has(1).choose(0, 1)
            self.core.stop_unless(Stop.NO_MEMORY, self.split(region, finer))
            self._note_late_split(region)
        return grain.get()

    def _note_late_split(self, region: Word) -> None:
        """Have each block split its own shared history, if its work until then repays that.

        Many kernels make narrow accesses only at their end. Blocks of a cluster share histories.
        """
        core = self.core
        work = core[State.COUNT] - core[State.BLOCK_START]
        late = work >= core.region(region, Region.READABLE).get() // 16
        with self.code.when(region.equals(SHARED_REGION) & core[State.CHOSEN_BLOCK].equals(0)):
            core.state(State.COARSEN).set(late.choose(1, 0))

    @routine
    def split(self, region: Word, finer: Word) -> Word:
        code, grain = self.code, self.core.region(region, Region.GRAIN)
        low, end = (self.core.region(region, f).get() for f in (Region.LOW, Region.END))
        coarser = grain.get()
        grain.set(finer)
        with code.count(0, code.word(Plane.LINE_WRITE)) as plane:
            old = self._address(region, plane).get()
            with code.when(old.differs(0)):
                new = self.allocate(region, plane)
                with code.when(new.equals(0)):
                    code.finish(0)
                with code.count(low >> finer, end >> finer) as cell:
                    word = old.word(cell >> (coarser - finer)).get()
                    with code.when(word.differs(0)):
                        new.word(cell).set(word)
                code.library("free", old)
        return code.word(1)


class Cells:
    """The planes of one region. A plane that was never needed reads as zeros."""

    def __init__(self, planes: Planes, region: Word) -> None:
        self._planes, self._code, self._region = planes, planes.code, region
        self._table = planes.core.region(region, Region.HISTORY).get()

    def used(self, plane: Plane | Word) -> Word:
        return self._table.word(plane).get().differs(0)

    def used_among(self, planes: Iterable[Plane]) -> Word:
        """Return a mask of the planes that are in use."""
        return sum((self.used(each).choose(1 << each, 0) for each in planes), self._code.word(0))

    def existing(self, plane: Plane | Word) -> Word:
        return self._table.word(plane).get()

    def needed(self, plane: Plane) -> Word:
        with self._code.rarely(~self.used(plane)):
            made = self._planes.allocate(self._region, plane)
            self._planes.core.stop_unless(Stop.NO_MEMORY, made)
        return self.existing(plane)

    def get(self, plane: Plane, cell: Word) -> Word:
        word = self._code.holding(0)
        with self._code.when(self.used(plane)):
            word.set(self.existing(plane).word(cell).get())
        return word.get()

    def set(self, plane: Plane, cell: Word, word: Word) -> None:
        self.needed(plane).word(cell).set(word)


class CellRow:
    """A cell for each of some lanes. Adjacent ones are read and written as a row, for speed."""

    def __init__(self, cells: Cells, numbers: Word, lanes: Word) -> None:
        self._cells, self._code, self._first = (
            cells,
            numbers.code,
            numbers.lane(numbers.code.word(0)),
        )
        self.numbers = numbers
        apart = numbers ^ self._first + self._code.lane_numbers()
        self._adjacent = lanes.has(1) & ~lanes.merge(apart, lambda: self._code.row_of(0)).any_bits()

    def get(self, plane: Plane | Word) -> Word:
        code, array = self._code, self._cells.existing(plane)

        def read() -> Word:
            row = (array + self._first * 8).row(0)
            return code.either(self._adjacent, row.get, lambda: array.gather(self.numbers * 8))

        return code.either(array.differs(0), read, lambda: code.row_of(0))

    def set(self, plane: Plane, words: Word, lanes: Word) -> None:
        """Of several lanes with one cell, the highest wins."""
        code = self._code
        with code.when(lanes.differs(0)):
            array = self._cells.needed(plane)
            with code.when(self._adjacent):
                row = (array + self._first * 8).row(0)
                row.set(lanes.merge(words, row.get))
            with code.when(~self._adjacent):
                array.scatter(self.numbers * 8, words, 8, lanes)
