"""The variables and records that every part of the loop works on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import partial
from typing import Any

from bittrue.sim.machine.native.builder import Cell, Code, Word
from bittrue.sim.microcode.layout import REGION_BITS, REGION_SHIFT, Note, Region, State, Stop, Wave
from bittrue.sim.microcode.microops import EXITED, LANES, MicroOp, Row, column

MICRO_OP_BYTES = 8 * len(MicroOp._fields)


def entry(table: Word, index: Word | int, field: IntEnum) -> Cell:
    """One word of a record in a table."""
    return table.word(index * len(type(field)) + field)


def routine(method: Callable[..., Word | None]) -> Callable[..., Word]:
    """Compiles a method once, as a function of its own, which cannot use `Core`'s variables."""

    def call(self: Any, *arguments: Word | int) -> Word:
        code: Code = self.code
        return code.routine(method.__qualname__, partial(method, self), *arguments)

    return call


class Core:
    def __init__(self, name: str) -> None:
        code = self.code = Code(name)
        self.rows, self.tags = code.variable(), code.variable()  # the present wave's
        self.micro_op = code.variable()  # its host address
        self.running = code.variable()  # the lanes at this step
        self.active = code.variable()  # those of them that its guard lets through
        self.first_parked = code.variable()  # the lowest program counter among the others
        self.result = code.variable(row=True)
        self.schedule, self.dispatch, self.write_back, self.next = (code.block() for _ in range(4))

    @contextmanager
    def at(self, micro_op: Word, rows: Word) -> Iterator[None]:
        """Let a routine use the fields and the sources of a micro-op that it has been given."""
        outer = self.micro_op, self.rows
        self.micro_op, self.rows = self.code.holding(micro_op), self.code.holding(rows)
        yield
        self.micro_op, self.rows = outer

    def __getitem__(self, name: State) -> Word:
        return self.state(name).get()

    def state(self, name: State) -> Cell:
        return self.code.argument.word(name)

    def wave(self, field: Wave, number: Word | None = None) -> Cell:
        return entry(
            self[State.WAVE_RECORDS], self[State.WAVE] if number is None else number, field
        )

    def wave_bit(self) -> Word:
        return self[State.WAVE].bit()

    def thread(self, lane: Word) -> Word:
        return self[State.WAVE] * LANES + lane

    def region(self, number: Word | int, field: Region) -> Cell:
        return entry(self[State.REGIONS], number, field)

    def region_of(self, address: Word) -> Word:
        """Return the number of an address's region. Wild addresses get region 0, which is empty."""
        number = address >> REGION_SHIFT & (1 << REGION_BITS) - 1
        return (number < self[State.REGION_COUNT]).choose(number, 0)

    def field(self, name: str, micro_op: Word | None = None) -> Word:
        return (micro_op or self.micro_op.get()).word(column(name)).get()

    def flag(self, flag: int) -> Word:
        return (self.field("flags") & flag).differs(0)

    def row(self, index: Word | int) -> Cell:
        return self.rows.get().row(index)

    def source(self, name: str) -> Word:
        return self.row(self.field(name)).get()

    def address_of(self, name: str) -> Word:
        """Return the host address of a source's row."""
        return self.rows.get() + self.field(name) * (8 * LANES)

    def point_at(self, step: Word) -> None:
        """Make a step's first micro-op the present one."""
        self.micro_op.set(self[State.CODE] + self[State.ENTRIES].word(step).get() * MICRO_OP_BYTES)

    def in_lane(self, name: str, lane: Word) -> Word:
        return self.rows.get().word(self.field(name) * LANES + lane).get()

    def pcs(self) -> Cell:
        return self.row(Row.PC)

    def exited(self) -> Word:
        return self.pcs().get().equals(EXITED).as_bits()

    def junk(self) -> Callable[[Word], Word]:
        """Gives the function from any number to a row of what undefined bits hold."""
        stride = self[State.JUNK_STRIDE]
        first = (self.code.lane_numbers() + self[State.WAVE] * LANES) * stride + self[State.JUNK]
        return lambda number: first + number * stride * (LANES * LANES + 1)

    def work(self) -> Word:
        return self[State.COUNT] + self[State.OVERHEAD]

    def is_warm(self) -> Word:
        """Test whether the present step is on its way to being optimised.

        The short paths to shared memory wait for that, so one limit turns every fast tier off.
        """
        return self[State.HOT] >> 8 < self[State.HEAT].word(self.field("step")).get()

    def site_of_wave(self) -> Word:
        """The present access's index in a table with an entry for each site and wave."""
        return self.field("width") * self[State.WAVES] + self[State.WAVE]

    def true_lanes(self, name: str) -> Word:
        return (self.source(name) & 1).differs(0).as_bits() & self.active.get()

    def park(self, lanes: Word, step: Word) -> None:
        self.pcs().set(lanes.as_lanes().choose(step, self.pcs().get()))

    def note(self, note: Note) -> None:
        self[State.NOTES].word(note).set(1)

    def stop(self, reason: Stop | Word, lanes: Word, detail: Word | int = 0) -> None:
        self.state(State.STOP_MICRO_OP).set(self.micro_op.get())
        self.state(State.STOP_LANES).set(lanes)
        self.state(State.STOP_DETAIL).set(detail)
        self.code.finish(reason)

    def stop_unless(self, reason: Stop, succeeded: Word) -> None:
        """Stops for a reason that is no lane's fault. A routine gives 0 to its caller instead."""
        with self.code.rarely(succeeded.equals(0)):
            self.code.finish(0 if self.code.in_routine else reason)

    def stop_if_any(self, reason: Stop, lanes: Word) -> None:
        with self.code.when(lanes.differs(0)):
            self.stop(reason, lanes)
