"""Orders waves with vector clocks, and checks each byte of shared memory against its history."""

from bittrue.sim.machine.native.builder import Cell, Word
from bittrue.sim.machine.native.core import Core, entry
from bittrue.sim.microcode.layout import (
    MAX_COPIES,
    REGION_SHIFT,
    SHARED_REGION,
    STEP_BITS,
    Clock,
    Copy,
    History,
    Region,
    State,
    Stop,
)
from bittrue.sim.microcode.microops import LANES, Flag

# An event is one word: two flags, then the wave, the step and the time.
_ORDERED, _PENDING, _WAVE, _STEP, _TIME = 1, 2, 2, 7, 7 + STEP_BITS


def _wave_of(event: Word) -> Word:
    return event >> _WAVE & LANES - 1


class Races:
    def __init__(self, core: Core) -> None:
        self.core, self.code = core, core.code

    def clock(self, index: Word | int) -> Cell:
        return self.core[State.CLOCKS].row(index)

    def _known(self, clock: Word, wave: Word) -> Cell:
        return self.core[State.CLOCKS].word(clock * LANES + wave)

    def join(self, into: Word | int, other: Word | int) -> None:
        a, b = self.clock(into).get(), self.clock(other).get()
        self.clock(into).set((a < b).choose(b, a))

    def _tick(self) -> None:
        core = self.core
        core.state(State.TIME).add(1)
        self._known(core[State.WAVE], core[State.WAVE]).set(core[State.TIME])

    def start_wave(self) -> None:
        """Time runs on from block to block, so that old history need not be cleared."""
        for first in (Clock.WAVES, Clock.BY_BARRIERS):
            self.clock(self.core[State.WAVE] + first).set(self.core[State.BLOCK_TIME])
        self._tick()

    def release(self, clock: Word | int) -> None:
        self.join(clock, self.core[State.WAVE])
        self._tick()

    def acquire(self) -> None:
        self.join(self.core[State.WAVE], Clock.ORDERED)

    def _event(self, step: Word) -> Word:
        wave = self.core[State.WAVE]
        return self._known(wave, wave).get() << _TIME | step << _STEP | wave << _WAVE

    def _history(self, offset: Word, field: History) -> Cell:
        return entry(self.core[State.HISTORY], offset, field)

    def _stop(self, reason: Stop, event: Word, lane: Word, offset: Word) -> None:
        core = self.core
        core.state(State.OTHER_STEP).set(event >> _STEP & (1 << STEP_BITS) - 1)
        core.state(State.OTHER_WAVE).set(_wave_of(event))
        core.stop(reason, lane.bit(), core.region(SHARED_REGION, Region.ADDRESS).get() + offset)

    def check(self, lanes: Word, offsets: Word, changed: Word | None) -> None:
        """Checks and records an access. A store gives the bits that it changes."""
        core, code = self.core, self.code
        ordered, copy = core.flag(Flag.ORDERED), core.flag(Flag.COPY)
        wave, bit, block_time = core[State.WAVE], core.wave_bit(), core[State.BLOCK_TIME]
        now = self._event(core.field("step")) | (ordered | core.flag(Flag.GUESS)).choose(
            _ORDERED, 0
        )
        # Atomics cannot vouch for the plain accesses that prepare or collect their own bytes.
        clock = wave + ordered.choose(Clock.BY_BARRIERS, Clock.WAVES)
        offset_row, changed_row = code.spill(offsets), code.spill(changed or offsets)

        def against(field: History, reason: Stop) -> None:
            event = self._history(offset, field).get()
            unordered = self._known(clock, _wave_of(event)).get() < event >> _TIME
            unordered &= _wave_of(event).differs(wave) & (event & now & _ORDERED).equals(0)
            with code.when(unordered):
                self._stop(reason, event, lane, offset)

        with code.each(lanes) as lane, code.count(0, core.field("size")) as byte:
            offset = offset_row.word(lane).get() + byte
            write, writers = (self._history(offset, f) for f in (History.WRITE, History.WRITERS))
            pending = (write.get() & _PENDING).differs(0) & (block_time < write.get() >> _TIME)
            if changed is None:
                with code.when(pending):
                    self._stop(Stop.PENDING_COPY, write.get(), lane, offset)
                with code.when((writers.get() & bit).equals(0)):
                    against(History.WRITE, Stop.RACE_WITH_WRITE)
                against(History.ORDERED_WRITE, Stop.RACE_WITH_WRITE)
                read = self._history(offset, History.READ)
                with code.when(_wave_of(read.get()).differs(wave)):
                    self._history(offset, History.OTHER_READ).set(read.get())
                read.set(now)
                return
            differs = (changed_row.word(lane).get() >> (byte * 8) & 0xFF).differs(0)
            with code.when(pending & (differs | ~copy)):
                self._stop(Stop.PENDING_COPY, write.get(), lane, offset)
            with code.when(differs):
                for field in (History.WRITE, History.ORDERED_WRITE):
                    against(field, Stop.RACE_WITH_WRITE)
                for field in (History.READ, History.OTHER_READ):
                    against(field, Stop.RACE_WITH_READ)
                with code.when(ordered):
                    self._history(offset, History.ORDERED_WRITE).set(now)
                with code.when(~ordered):
                    write.set(now)
                    writers.set(0)
            with code.when(~ordered):
                writers.set(writers.get() | bit)
            with code.when(copy):
                write.set(now | _PENDING)

    def _copy(self, index: Word, field: Copy) -> Cell:
        return entry(self.core[State.COPIES], index, field)

    def start_copies(self, lanes: Word, addresses: Word, to_buffer: Word) -> None:
        core, address_row = self.core, self.code.spill(addresses)
        with self.code.each(lanes) as lane:
            index = core[State.COPY_COUNT]
            with self.code.when(index >= MAX_COPIES):
                core.stop(Stop.TOO_MANY_COPIES, lane.bit())
            self._copy(index, Copy.ADDRESS).set(address_row.word(lane).get())
            self._copy(index, Copy.SIZE).set(core.field("size"))
            self._copy(index, Copy.THREAD).set(core.thread(lane))
            self._copy(index, Copy.GROUP).set(core.in_lane("dst", lane))
            self._copy(index, Copy.STEP).set(core.field("step"))
            core.state(State.COPY_COUNT).add(1)
            core.state(State.BUFFER_COPIES).add(to_buffer.choose(1, 0))

    def check_buffer_copies(self, lanes: Word, addresses: Word) -> None:
        """Buffers have no history, so the few copies on their way to one are searched."""
        core, code = self.core, self.code
        wanted = core[State.BUFFER_COPIES].differs(0) & ~core.flag(Flag.COPY)
        with code.when(wanted), code.count(0, core[State.COPY_COUNT]) as index:
            start, size = (self._copy(index, f).get() for f in (Copy.ADDRESS, Copy.SIZE))
            hit = ((addresses < start + size) & (start < addresses + core.field("size"))).as_bits()
            with code.when((hit & lanes).differs(0)):
                core.state(State.OTHER_STEP).set(self._copy(index, Copy.STEP).get())
                core.state(State.OTHER_WAVE).set(self._copy(index, Copy.THREAD).get() // LANES)
                core.stop(Stop.PENDING_COPY, hit & lanes, start)

    def wait_copies(self) -> None:
        """Completes each active lane's copies in the groups from a up to, but not including, b."""
        core, code, kept = self.core, self.code, self.code.variable()
        kept.set(0)
        with code.count(0, core[State.COPY_COUNT]) as index:
            copy = {field: self._copy(index, field).get() for field in Copy}
            lane, group = copy[Copy.THREAD] % LANES, copy[Copy.GROUP]
            done = copy[Copy.THREAD].equals(core.thread(lane))
            done &= (core.active.get() & lane.bit()).differs(0)
            done &= (group >= core.in_lane("a", lane)) & (group < core.in_lane("b", lane))
            shared = (copy[Copy.ADDRESS] >> REGION_SHIFT).equals(SHARED_REGION)
            with code.when(~done):
                for field, word in copy.items():
                    self._copy(kept.get(), field).set(word)
                kept.add(1)
            with code.when(done & ~shared):
                core.state(State.BUFFER_COPIES).add(-1)
            with code.when(done & shared), code.count(0, copy[Copy.SIZE]) as byte:
                base = core.region(SHARED_REGION, Region.ADDRESS).get()
                write = self._history(copy[Copy.ADDRESS] - base + byte, History.WRITE)
                write.set(self._event(copy[Copy.STEP]))
        core.state(State.COPY_COUNT).set(kept.get())
        code.jump(core.next)

    def fence(self) -> None:
        self.acquire()
        self.release(Clock.ORDERED)
        self.code.jump(self.core.next)
