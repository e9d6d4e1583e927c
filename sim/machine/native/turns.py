"""Chooses which block and which of its waves run, in order or as the seed has it."""

from bittrue.sim.machine.native.builder import Word
from bittrue.sim.machine.native.core import Core, entry
from bittrue.sim.machine.native.order import Order
from bittrue.sim.machine.native.progress import MIX, Progress
from bittrue.sim.microcode.layout import (
    BARRIERS,
    HIDDEN_BARRIERS,
    LOCAL_REGION,
    ORDER_WINDOW,
    SHARED_REGION,
    WORD_GRAIN,
    Barrier,
    Region,
    State,
    Stop,
    Tag,
    Wave,
)
from bittrue.sim.microcode.microops import LANES, WAVE_ROWS, Row

FIRST_TURN = 1 << 14  # later ones grow, so that one wave reaches the budget long before all do
SEEDED_TURN = 256  # the longest of the early turns, with a seed
EARLY_WORK, LONG_WORK = 1 << 17, 1 << 20
_STRIDES = (67, 71, 73, 79, 83, 89, 97, 127)  # primes above ORDER_WINDOW, so each permutes it


class Turns:
    def __init__(self, core: Core, order: Order) -> None:
        self.core, self.code, self.order, self.progress = core, core.code, order, Progress(core)
        self.enter, self.switch = core.code.block(), core.code.block()

    def write(self) -> None:
        for block, body in ((self.enter, self._enter), (self.switch, self._switch)):
            self.code.start(block)
            body()

    def _random(self, first: Word, second: Word | int) -> Word:
        """A hash, so that a block's schedule does not depend on the core that runs it."""
        mixed = self.core[State.SEED] * MIX
        for word in (first, second):
            mixed = (mixed ^ mixed >> 31 ^ word) * MIX
        return (mixed ^ mixed >> 29) * MIX >> 32

    def _enter(self) -> None:
        core, code = self.core, self.code
        with code.when(core[State.LIVE].equals(0)):
            with code.when(core[State.NEXT_BLOCK] >= core[State.END_BLOCK]):
                code.finish(Stop.DONE)
            pause = core[State.PAUSE_BEFORE]
            with code.rarely(pause.differs(0) & pause.equals(core[State.NEXT_BLOCK])):
                core.state(State.PAUSE_BEFORE).set(0)
                code.finish(Stop.PAUSED)
            self._start_block()
        with code.when(core[State.RESUME_TIME].equals(0)):
            self.order.resume_block()
        core.rows.set(core.wave(Wave.ROWS).get())
        core.tags.set(core.wave(Wave.TAGS).get())
        core.region(LOCAL_REGION, Region.HOST).set(core.wave(Wave.LOCAL).get())
        with code.when((core[State.STARTED] & core.wave_bit()).equals(0)):
            self._start_wave()
        with code.when(core[State.TURN_END].equals(0)):
            core.state(State.TURN_START).set(core.work())
            core.state(State.TURN_END).set(core.work() + self._turn_length() + 1)
            self.order.tick()
        code.jump(core.schedule)

    def _turn_length(self) -> Word:
        core, done = self.core, self.core.wave(Wave.WORK).get()
        budget, length = core[State.BUDGET], self.code.holding(done * 8 + FIRST_TURN)
        with self.code.when(core[State.SEED].differs(0) & (done < EARLY_WORK)):
            length.set(self._random(core[State.BLOCK], done) % SEEDED_TURN)
        left = (done < budget).choose(budget - done, LONG_WORK)
        # A wave that polls nothing waits for nobody, so it need not let the others run.
        takes_turns = core[State.POLLS].differs(0) | (done < EARLY_WORK)
        return (takes_turns & (length.get() < left)).choose(length.get(), left)

    def _switch(self) -> None:
        core, code, ready = self.core, self.code, self.core[State.READY]
        core.wave(Wave.WORK).set(self.progress.spent())
        core.state(State.TURN_END).set(0)
        with code.when(core[State.LIVE].equals(0)):
            core.state(State.CHANGES).add(1)
            code.jump(self.enter)
        with code.when(ready.equals(0)):
            core.state(State.WAVE).set(core[State.LIVE].lowest_lane())
            core.rows.set(core.wave(Wave.ROWS).get())
            core.micro_op.set(core.wave(Wave.MICRO_OP).get())
            core.stop(Stop.STUCK_WAVES, ~core.exited())
        with code.when(core[State.INTERLEAVED].differs(0) | ~ready.has(core.wave_bit())):
            self._choose_wave(core[State.WAVE] + 1)
        with code.when(core[State.YIELDING].differs(0)):
            core.state(State.YIELDING).set(0)
            code.finish(Stop.WAITING)
        code.jump(self.enter)

    def _choose_wave(self, following: Word | int) -> None:
        core, first, ready = self.core, self.code.holding(following), self.core[State.READY]
        with self.code.when(core[State.SEED].differs(0)):
            core.state(State.TURNS).add(1)
            first.set(self._random(core[State.BLOCK], core[State.TURNS]) % core[State.WAVES])
        later = ready & ~(first.get().bit() - 1)
        core.state(State.WAVE).set(later.differs(0).choose(later, ready).lowest_lane())

    def _choose_block(self) -> None:
        """Only neighbours change places: kernels rely on a GPU starting blocks roughly in order."""
        core, index = self.core, self.core[State.NEXT_BLOCK]
        core.state(State.NEXT_BLOCK).add(1)
        core.state(State.BLOCK).set(index)
        with self.code.when(core[State.SEED].differs(0)):
            first = index & -ORDER_WINDOW
            left = core[State.BLOCKS] - first
            count, draw = (left < ORDER_WINDOW).choose(left, ORDER_WINDOW), self._random(first, 0)
            stride = self.code.word(int.from_bytes(bytes(_STRIDES), "little")) >> (draw & 56) & 0xFF
            core.state(State.BLOCK).set(first + ((index - first) * stride + (draw >> 6)) % count)
        with self.code.when(core[State.CHOSEN_BLOCK].differs(0)):
            core.state(State.BLOCK).set(core[State.CHOSEN_BLOCK] - 1)

    def _forget(self, number: int, rows: Word) -> None:
        """Makes a region's contents undefined."""
        host, shadow = (self.core.region(number, f).get() for f in (Region.HOST, Region.SHADOW))
        junk = self.core.junk()
        with self.code.count(0, rows) as index:
            host.row(index).set(junk(index))
            (host + shadow).row(index).set(-1)
        self.core.state(State.PAUSE_AT).add(~(rows >> 2) + 1)

    def _start_block(self) -> None:
        core = self.core
        for mask in (State.LIVE, State.READY):
            core.state(mask).set(core[State.WAVES].bit() - 1)
        for name in (
            State.STARTED,
            State.TURNS,
            State.COPY_COUNT,
            State.COPY_LANES,
            State.LAST_SHARED_READ,
            State.LAST_SHARED_WRITE,
            State.LEAVER,
            State.STAYERS,
            State.POLLS_BUFFER,
            State.YIELDING,
        ):
            core.state(name).set(0)
        core.state(State.LAST_REACH).set(self.progress.effort())
        self.progress.forget_spins()
        self._choose_block()
        self._choose_wave(0)
        self.order.start_block()
        self._coarsen_shared_history()
        words = (BARRIERS + HIDDEN_BARRIERS) * len(Barrier)
        with self.code.count(0, core[State.INTERLEAVED] * words) as index:
            core[State.BARRIER_RECORDS].word(index).set(0)
        self._forget(SHARED_REGION, core.region(SHARED_REGION, Region.SHADOW).get() // (8 * LANES))

    def _coarsen_shared_history(self) -> None:
        """Undo the last block's split of the cells, whose events no longer count."""
        core = self.core
        with self.code.when(core[State.COARSEN].differs(0)):
            core.region(SHARED_REGION, Region.GRAIN).set(WORD_GRAIN)
        core.state(State.COARSEN).set(0)
        core.state(State.BLOCK_START).set(core[State.COUNT])

    def _start_wave(self) -> None:
        core, block = self.core, self.core[State.BLOCK]
        for row in range(WAVE_ROWS):
            core.row(row).set(core[State.WAVE_TABLE].row(core[State.WAVE] * WAVE_ROWS + row).get())
        width, height = core[State.GRID_X], core[State.GRID_Y]
        core.row(Row.BLOCK_X).set(block % width)
        core.row(Row.BLOCK_Y).set(block // width % height)
        core.row(Row.BLOCK_Z).set(block // width // height)
        junk = core.junk()
        with self.code.count(Row.BLOCK_Z + 1, core[State.ROW_COUNT]) as index:
            tag = core[State.FIRST_TAGS].word(index).get()
            core.row(index).set(tag.differs(0).choose(junk(index), 0))
            entry(core.tags.get(), index, Tag.LANES).set(tag)
            entry(core.tags.get(), index, Tag.ORIGIN).set(0)
        core.state(State.PAUSE_AT).add(~(core[State.ROW_COUNT] >> 2) + 1)
        self._forget(LOCAL_REGION, core.region(LOCAL_REGION, Region.STRIDE).get() // 8)
        core.state(State.STARTED).set(core[State.STARTED] | core.wave_bit())
        for field in (
            Wave.WORK,
            Wave.VOTES,
            Wave.POLL,
            Wave.MARKED_POLL,
            Wave.ITERATIONS,
            Wave.STORING,
            Wave.AWAITED,
        ):
            core.wave(field).set(0)
