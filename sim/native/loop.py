"""The interpreter loop: starting waves, choosing lanes, dispatch, memory and control flow.

Every lane has a program counter. The lanes with the lowest one run together while the rest are
parked, and they take in the parked ones on reaching them. That is all there is to divergence.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import signature

from bittrue.sim.microops import (
    ALL_LANES,
    EXITED,
    JUNK,
    LANES,
    REGION_SHIFT,
    WAVE_ROWS,
    MicroOp,
    Op,
    Region,
    Row,
    State,
    Stop,
)
from bittrue.sim.native.alu import ALU
from bittrue.sim.native.builder import Cell, Code, Word


class Loop:
    """Writes the function `name(state) -> Stop` into `self.code`."""

    def __init__(self, name: str) -> None:
        code = self.code = Code(name)
        self.rows = self.state(State.ROWS).get()
        self.micro_op = code.variable()  # its host address
        self.running = code.variable()  # the lanes at this step
        self.active = code.variable()  # those of them that its guard lets through
        self.first_parked = code.variable()  # the lowest program counter among the others
        self.result = code.variable(row=True)
        self.schedule, self.dispatch, self.write_back, self.next = (code.block() for _ in range(4))
        start_wave = code.block()
        code.jump(start_wave)

        handlers = {op: partial(self.compute, function) for op, function in ALU.items()}
        handlers |= {op: getattr(self, op.name.lower()) for op in Op if op not in ALU}
        blocks = {int(op): code.block() for op in handlers}
        for op, handler in handlers.items():
            code.start(blocks[op])
            handler()

        code.start(start_wave)
        self.start_wave()
        code.start(self.schedule)
        with code.when(self.pcs().get().smallest().equals(EXITED)):
            self.end_wave()
            code.jump(start_wave)
        self.choose_lanes()
        code.start(self.dispatch)
        code.switch(self.field("op"), blocks)
        code.start(self.write_back)
        self.write_result()
        code.start(self.next)
        self.micro_op.set(self.micro_op.get() + 8 * len(MicroOp._fields))
        code.jump(self.dispatch)

    def state(self, name: State) -> Cell:
        return self.code.argument.word(name)

    def field(self, name: str) -> Word:
        return self.micro_op.get().word(MicroOp._fields.index(name)).get()

    def source(self, name: str) -> Word:
        return self.rows.row(self.field(name)).get()

    def pcs(self) -> Cell:
        return self.rows.row(Row.PC)

    def true_lanes(self, name: str) -> Word:
        return (self.source(name) & 1).differs(0).as_bits() & self.active.get()

    def park(self, lanes: Word, step: Word) -> None:
        self.pcs().set(lanes.as_lanes().choose(step, self.pcs().get()))

    def produce(self, result: Word) -> None:
        self.result.set(result)
        self.code.jump(self.write_back)

    def stop(self, reason: Stop, lanes: Word) -> None:
        self.state(State.STOP_MICRO_OP).set(self.micro_op.get())
        self.state(State.STOP_LANE).set(lanes.lowest_lane())
        self.code.finish(reason)

    def start_wave(self) -> None:
        code, block = self.code, self.state(State.BLOCK).get()
        with code.when(block >= self.state(State.BLOCKS).get()):
            code.finish(Stop.DONE)
        with code.when(self.state(State.STARTED).get().equals(0)):
            table, wave = self.state(State.WAVE_TABLE).get(), self.state(State.WAVE).get()
            for row in range(WAVE_ROWS):
                self.rows.row(row).set(table.row(wave * WAVE_ROWS + row).get())
            width, height = self.state(State.GRID_X).get(), self.state(State.GRID_Y).get()
            self.rows.row(Row.BLOCK_X).set(block % width)
            self.rows.row(Row.BLOCK_Y).set(block // width % height)
            self.rows.row(Row.BLOCK_Z).set(block // width // height)
            with code.count(len(Row), self.state(State.ROW_COUNT).get()) as register:
                self.rows.row(register).set(JUNK)
            self.state(State.STARTED).set(1)
            self.state(State.WAVE_START).set(self.state(State.COUNT).get())
        code.jump(self.schedule)

    def end_wave(self) -> None:
        wave, block = self.state(State.WAVE), self.state(State.BLOCK)
        wave.set(wave.get() + 1)
        with self.code.when(wave.get() >= self.state(State.WAVES).get()):
            wave.set(0)
            block.set(block.get() + 1)
        self.state(State.STARTED).set(0)

    def choose_lanes(self) -> None:
        pcs = self.pcs().get()
        step = pcs.smallest()
        here = pcs.equals(step)
        self.running.set(here.as_bits())
        self.first_parked.set(here.choose(EXITED, pcs).smallest())
        entry = self.state(State.ENTRIES).get().word(step).get()
        self.micro_op.set(self.state(State.CODE).get() + entry * (8 * len(MicroOp._fields)))
        # Every loop comes through here, with all of the wave's state in its rows.
        with self.code.when(self.state(State.COUNT).get() >= self.state(State.PAUSE_AT).get()):
            self.stop(Stop.PAUSED, self.running.get())
        self.code.jump(self.dispatch)

    def write_result(self) -> None:
        sign, destination = self.field("sign"), self.rows.row(self.field("dst"))
        result = ((self.result.get() & self.field("keep")) ^ sign) - sign
        lanes = self.active.get() | self.field("force")
        with self.code.when(lanes.equals(ALL_LANES)):
            destination.set(result)
            self.code.jump(self.next)
        destination.set(lanes.as_lanes().choose(result, destination.get()))
        self.code.jump(self.next)

    def compute(self, function: Callable[..., Word]) -> None:
        names = "abc"[: len(signature(function).parameters)]
        self.produce(function(*map(self.source, names)))

    @contextmanager
    def access(self, limit: str) -> Iterator[tuple[Word, Word]]:
        """Checks the addresses a + b, a region at a time: yields its lanes and host addresses.

        The other lanes are given the region's first byte, which is always safe to read.
        """
        code, pending, head = self.code, self.code.variable(), self.code.block()
        addresses, size = self.source("a") + self.source("b"), self.field("size")
        pending.set(self.active.get())
        code.jump(head)
        code.start(head)
        with code.when(pending.get().differs(0)):
            first = pending.get().lowest_lane()
            number = addresses.lane(first) >> REGION_SHIFT
            number = (number < self.state(State.REGION_COUNT).get()).choose(number, 0)
            region = self.state(State.REGIONS).get() + number * (8 * len(Region._fields))
            base, host, length = (
                region.word(Region._fields.index(name)).get() for name in ("address", "host", limit)
            )
            offsets = addresses - base
            inside = offsets < (length >= size).choose(length - size + 1, 0)
            good = inside & (addresses & (self.field("align") - 1)).equals(0)
            lanes = good.as_bits() & pending.get()
            with code.when((lanes >> first & 1).equals(0)):
                self.state(State.STOP_ADDRESS).set(addresses.lane(first))
                self.stop(Stop.BAD_ACCESS, pending.get())
            yield lanes, host + good.choose(offsets, 0)
            pending.set(pending.get() & ~lanes)
            code.jump(head)

    # The micro-ops that are not in the ALU's table, each under its own name.

    def begin(self) -> None:
        with self.code.when(self.field("step") >= self.first_parked.get()):
            self.park(self.running.get(), self.field("step"))
            self.code.jump(self.schedule)
        self.state(State.COUNT).set(self.state(State.COUNT).get() + self.field("size"))
        self.active.set(self.running.get())
        self.code.jump(self.next)

    def guard(self) -> None:
        self.active.set(self.true_lanes("a"))
        self.code.jump(self.next)

    def ballot(self) -> None:
        self.produce(self.true_lanes("a"))

    def read_lane(self) -> None:
        words = self.field("a") * LANES + (self.source("b") & (LANES - 1))
        self.produce((self.rows + words * 8).gather())

    def load(self) -> None:
        """Reads eight bytes, for which regions are padded; write-back cuts them to size."""
        self.result.set(0)
        with self.access("readable") as (lanes, hosts):
            self.result.set(lanes.as_lanes().choose(hosts.gather(), self.result.get()))
        self.code.jump(self.write_back)

    def store(self) -> None:
        with self.access("writable") as (lanes, hosts):
            for size in (1, 2, 4, 8):
                with self.code.when(self.field("size").equals(size)):
                    hosts.scatter(self.source("c"), size, lanes)
        self.code.jump(self.next)

    def branch(self) -> None:
        """Sends the lanes in which b holds to step a. It is the last micro-op of its step."""
        targets, taken = self.source("a"), self.true_lanes("b")
        with self.code.when(taken.equals(0)):
            self.code.jump(self.next)
        lost = ((targets >= self.state(State.STEPS).get()) & targets.differs(EXITED)).as_bits()
        with self.code.when((lost & taken).differs(0)):
            self.stop(Stop.BAD_JUMP, lost & taken)
        self.park(self.running.get(), self.field("step") + 1)
        self.park(taken, targets)
        self.code.jump(self.schedule)

    def meet(self) -> None:
        """Stops if an active lane's mask a names a parked lane."""
        parked = self.pcs().get().differs(EXITED).as_bits() & ~self.running.get()
        waiting = (self.source("a") & parked).differs(0).as_bits() & self.active.get()
        with self.code.when(waiting.differs(0)):
            self.stop(Stop.DIVERGED, waiting)
        self.code.jump(self.next)

    def trap(self) -> None:
        with self.code.when(self.active.get().differs(0)):
            self.stop(Stop.TRAP, self.active.get())
        self.code.jump(self.next)
