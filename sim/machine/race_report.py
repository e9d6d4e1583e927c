"""Puts a race into words: the other access, and what would order the two."""

from typing import NamedTuple

from bittrue.sim.hazards.collisions import is_update
from bittrue.sim.machine.processor import Processor
from bittrue.sim.microcode import layout
from bittrue.sim.microcode.layout import Apart, Clock, State, Stop, Strength, Tolerance
from bittrue.sim.microcode.microops import LANES, Flag, Op
from bittrue.sim.microcode.program import Image

_FURTHER = 1 << 20  # instructions for which a launch runs on, in search of a wider race


class Access(NamedTuple):
    block: int
    wave: int
    lane: int
    step: int
    time: int
    strength: Strength
    in_flight: bool
    flags: int
    stores: bool


def step_of(image: Image, event: int) -> int:
    return int(image.sites[(event & layout.SITE_MASK) >> layout.SITE_SHIFT])


def _unpack(cpu: Processor, event: int) -> Access:
    time, step, flow = event >> layout.TIME_SHIFT, step_of(cpu.image, event), cpu.plan.analysis.flow
    return Access(
        cpu.block_at(time),
        *divmod(event & layout.THREAD_MASK, LANES),
        step,
        time,
        Strength(event >> layout.STRENGTH_SHIFT & 3),
        bool(event & layout.IN_FLIGHT),
        flow.flags(step),
        any(op.op == Op.STORE for op in flow.ops(step)),
    )


class Race:
    """The race that a processor has stopped at. `load` is the access that only loads, if any."""

    def __init__(self, cpu: Processor, stop: Stop) -> None:
        self._cpu, self._stop, self._words = cpu, stop, cpu.plan.program.model.words
        self.own, self.other = (
            _unpack(cpu, cpu[name]) for name in (State.EVENT, State.OTHER_EVENT)
        )
        self._was_read = stop is Stop.RACE_WITH_READ
        load, self.store = (self.other, self.own) if self._was_read else (self.own, self.other)
        self.load = None if load.stores else load
        self._in_shared = cpu[State.STOP_DETAIL] >> layout.REGION_SHIFT == layout.SHARED_REGION
        self._steps = {self.own.step, self.other.step}
        self._apart = Apart.LANES if self.own.wave == self.other.wave else Apart.WAVES
        if self.own.block != self.other.block:
            self._apart = Apart.BLOCKS

    @property
    def is_within_one_store(self) -> bool:
        own, other = self.own, self.other
        if own.flags & Flag.UPPER and other.step == own.step - 1:
            own = own._replace(step=other.step, flags=other.flags, strength=other.strength)
        return own._replace(lane=0) == other._replace(lane=0)

    def describe(self) -> str:
        """What follows "the thread reads this address"."""
        plan, other = self._cpu.plan, self.other
        lane = plan.program.lane_in_wave(other.step, other.lane)
        who = f"block {plan.coordinates(other.block)}, wave {other.wave}, lane {lane}"
        where = plan.program.source(other.step)
        if other.in_flight:
            return (
                f" before the wait for the asynchronous copy {'from' if self._was_read else 'to'} "
                f"there that {who} started at {where}: a race. "
                "That thread must wait for its copy first"
            )
        verb = "read" if self._was_read else "wrote"
        return f", which {who} {verb} at {where}: a race. {self._advice()}"

    def _advice(self) -> str:
        own, other, words = self.own, self.other, self._words
        if min(own.strength, other.strength) >= Strength.BLOCK:
            return "Both are atomic, but one only within its block: give it the scope of the device"
        if self._loses_an_update():
            advice = "Each updates the value that it loaded, so an update is lost: use an atomic"
            if self._stop is Stop.LOST_UPDATE:
                return f"{advice}, or let one thread do it"
            return (
                "Blocks run in no order. " * (self._apart is Apart.BLOCKS)
                + advice
                + self._about_flags()
            )
        if self.is_within_one_store:
            return (
                "Lanes of one instruction store different values: let one store, or use an atomic"
            )
        widest = self._widest()
        also = f"Other {widest.name.lower()} race here too. " * (widest > self._apart)
        if widest is Apart.BLOCKS:
            advice = "Blocks run in no order: make both atomic, or use two launches"
            return also + advice + self._about_flags()
        if self._cpu.clock(Clock.READS)[other.wave] >= other.time:
            if words.shared_flag:
                flag = words.shared_flag if self._in_shared else words.buffer_flag
                return f"The barrier between them does not order this memory: its flags need {flag}"
            if widest is Apart.LANES:
                return (
                    f"A shuffle or a vote orders no stores: put {words.wave_barrier} between them"
                )
        return also + self._about_barriers(
            words.wave_barrier if widest is Apart.LANES else words.barrier
        )

    def _about_barriers(self, barrier: str) -> str:
        advice = f"Put {barrier} between them"
        if (self.own.flags | self.other.flags) & Flag.VOLATILE:
            advice += ", for volatile makes no thread wait"
        elif self._cpu.plan.has_fences and not self._about_flags():
            advice += ", for a fence makes no thread wait"
        return advice + self._about_flags()

    def _about_flags(self) -> str:
        """Nothing, unless the kernel tests a flag or a ticket at some other address."""
        analysis, racing = self._cpu.plan.analysis, self._steps
        flags = analysis.flow.steps_with(Op.LOAD, Flag.TESTED | Flag.ACQUIRE)
        if all(step in racing or racing & analysis.places.stores_over(step) for step in flags):
            return ""
        scope, fence = "device", self._words.fence
        if self._apart < Apart.BLOCKS:
            scope, fence = "block", self._words.block_fence
        return (
            f". If a flag or a ticket is meant to order them, it needs a fence of the {scope}'s "
            f"scope ({fence}) both before it is set and after it is seen"
        )

    def _loses_an_update(self) -> bool:
        """Whether both threads are in the same read, modify and write of this address."""
        analysis, store = self._cpu.plan.analysis, self.store.step
        if self.load:
            same = store in analysis.places.stores_over(self.load.step)
            return same and is_update(analysis, store, self.load.step)
        same = self.own.step == self.other.step
        return self._stop is Stop.LOST_UPDATE or (same and is_update(analysis, store, None))

    def _widest(self) -> Apart:
        """How far apart the threads are that race at these instructions.

        The first race is often between neighbours, where a narrow barrier would only hide it. So
        the start of the launch is run again, with such races ignored.
        """
        cpu, apart = self._cpu, self._apart
        limit = Apart.WAVES if self._in_shared or cpu.plan.blocks == 1 else Apart.BLOCKS
        while apart < limit and not cpu.plan.clustered:
            again = cpu.rerun({State.IGNORED: apart, State.TOLERANCE: Tolerance.ALL})
            if (stop := again.advance(cpu.effort + _FURTHER)) not in layout.RACES:
                break
            race = Race(again, stop)
            if self._steps.isdisjoint(race._steps) or race._apart <= apart:
                break
            apart = race._apart
        return apart
