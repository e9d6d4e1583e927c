"""A short path for the commonest load: a whole wave reads one buffer that nothing writes.

It has no effect unless the load is certain to be free of hazards. It passes loads of shared memory
to `tile_loads.py`, and `access.py` handles the rest.
"""

from bittrue.sim.machine.native.alu import cut
from bittrue.sim.machine.native.builder import Word
from bittrue.sim.machine.native.core import Core, entry, routine
from bittrue.sim.machine.native.progress import Progress
from bittrue.sim.machine.native.tile_loads import TileLoads
from bittrue.sim.machine.native.undefined import Undefined
from bittrue.sim.microcode.layout import LOCAL_REGION, SHARED_REGION, Region, State, Tag
from bittrue.sim.microcode.microops import ALL_LANES, Flag

_NEED_CHECKS = (Region.CREDIT, Region.SHADOW, Region.GAPS, Region.LOADED)


class QuickLoads:
    def __init__(self, core: Core, undefined: Undefined, tiles: TileLoads) -> None:
        self.core, self.code, self._undefined, self._tiles = core, core.code, undefined, tiles

    def try_load(self) -> None:
        """Perform the present load and go on to the next micro-op, if the short path applies."""
        core, code = self.core, self.code
        with code.when((core.active.get() & ~self._undefined.doubtful.get()).equals(ALL_LANES)):
            done = self.load(core.micro_op.get(), core.rows.get(), core.tags.get())
            with code.when(done.differs(0)):
                code.jump(core.next)

    @routine
    def load(self, micro_op: Word, rows: Word, tags: Word) -> Word:
        """Perform a load in all lanes and return 1, or do nothing and return 0."""
        core, code = self.core, self.code
        with core.at(micro_op, rows):
            address = core.in_lane("a", code.word(0)) + core.in_lane("b", code.word(0))
            a, b = (entry(tags, core.field(name), Tag.LANES).get() for name in "ab")
            code.give_up_if((a | b | core[State.DEAD_LOADS]).differs(0))
            number = core.region_of(address)
            with code.when(number.equals(SHARED_REGION)):
                code.give_up_if(~core.is_warm())
                code.finish(self._tiles.load(micro_op, rows, tags))
            self._load_buffer(address, number, tags)
        return code.word(1)

    def _load_buffer(self, address: Word, number: Word, tags: Word) -> None:
        core, code, field = self.core, self.code, self.core.field
        region = {name: core.region(number, name).get() for name in Region}
        unusual = field("flags") & Flag.STRONG | region[Region.ADDRESS] & field("align") - 1
        for name in _NEED_CHECKS:
            unusual |= region[name]
        code.give_up_if(unusual.differs(0) | (number < LOCAL_REGION + 1))
        code.give_up_if(region[Region.READABLE] < field("size"))

        def note_access() -> None:
            Progress(core).reach(address, core.site_of_wave())
            core.region(number, Region.UNRECORDED).set(1)

        def write(result: Word) -> None:
            core.row(field("dst")).set(cut(result, field("keep"), field("sign")))
            entry(tags, field("dst"), Tag.LANES).set(0)

        # An offset that is too low is negative, and one that is too high makes `last - offset` so.
        host, first = region[Region.HOST], address - region[Region.ADDRESS]
        last, wrong_bits = region[Region.READABLE] - field("size"), field("align") - 1 | 1 << 63
        addresses = core.source("a") + core.source("b")
        with code.when(~(addresses ^ address).any_bits()):
            code.give_up_if(first.has(wrong_bits) | (last < first))
            note_access()
            write((host + first).word(0).get())
            code.finish(1)
        offsets = addresses - region[Region.ADDRESS]
        code.give_up_if(offsets.union().has(wrong_bits) | (last - offsets).union().has(1 << 63))
        (staged,) = code.staged(offsets)
        note_access()
        write(code.row_from(lambda lane: (host + staged.word(lane).get()).word(0).get()))
