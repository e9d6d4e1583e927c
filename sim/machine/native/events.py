"""Tests on whole vectors of events, which settle most comparisons of an access with history."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from bittrue.sim.machine.native.builder import HALF_WORD, WORD, Word
from bittrue.sim.machine.native.core import Core
from bittrue.sim.machine.native.order import Order
from bittrue.sim.microcode.layout import (
    IN_FLIGHT,
    SHARED_REGION,
    STRENGTH_SHIFT,
    THREAD_MASK,
    TIME_SHIFT,
    WAVE_MASK,
    Clock,
    Plane,
    State,
    Strength,
)


def strength_of(event: Word) -> Word:
    return event >> STRENGTH_SHIFT & 3


def is_strong(event: Word) -> Word:
    return strength_of(event) >= Strength.BLOCK


def weakness(event: Word) -> Word:
    """Rank an access by how many others can race with it. The two lowest bits are zero."""
    return (strength_of(event) ^ 3) << 2 | event & IN_FLIGHT


def clock_of(plane: Word, region: Word) -> Word:
    """Return the clock that orders a plane's events."""
    writes = region.equals(SHARED_REGION).choose(Clock.SHARED_WRITES, Clock.BUFFER_WRITES)
    return (plane >= Plane.READ).choose(Clock.READS, writes)


def oldest_event(core: Core, region: Word) -> Word:
    """Return the least event that counts: shared memory still has those of earlier blocks."""
    return region.equals(SHARED_REGION).choose(core[State.BLOCK_TIME], 1) << TIME_SHIFT


def latest_time(vectors: Sequence[Word]) -> Word:
    """Return the latest time in some vectors of events, or all ones if any is in flight."""
    halves = reduce(Word.at_least, (each.viewed(HALF_WORD) for each in vectors))
    in_flight = reduce(or_, vectors).union().has(IN_FLIGHT)
    return in_flight.choose(-1, (halves.viewed(WORD) >> TIME_SHIFT).largest())


def settled(order: Order, plane: Word, region: Word, latest: Word) -> Word:
    """Test whether a barrier has ordered a plane up to a time, in a block's own shared memory."""
    private = region.equals(SHARED_REGION) & order.core[State.CHOSEN_BLOCK].equals(0)
    return private & (order.floor(clock_of(plane, region)) >= latest)


def all_past(order: Order, plane: Word, region: Word) -> Word:
    """Test whether all of a plane is settled."""
    core = order.core
    written = core[State.COPY_COUNT].equals(0).choose(core[State.LAST_SHARED_WRITE], -1)
    latest = (plane >= Plane.READ).choose(core[State.LAST_SHARED_READ], written)
    return settled(order, plane, region, latest)


class _Halves(NamedTuple):
    """Events in two halves, which takes half as many vector registers to work on."""

    time: Word
    low: Word

    @staticmethod
    def of(events: Word) -> "_Halves":
        return _Halves((events >> TIME_SHIFT).resized(32), events.resized(32))

    def since(self, event: Word) -> Word:
        return self.time >= event >> TIME_SHIFT


class EventTests:
    """Compares the present access with one plane's events, each given with its lane's number."""

    def __init__(self, order: Order, region: Word, event: Word, plane: Word) -> None:
        core, kind = order.core, clock_of(plane, region)
        self._event, self._oldest = event, oldest_event(core, region)
        self._recent = core[State.RESUME_TIME] << TIME_SHIFT  # later events are this block's
        self._in_wave = order.clock(core[State.WAVE], kind).word(core[State.WAVE]).get()
        self._in_block = order.floor(kind)
        self._own = core[State.LOCKSTEP].differs(0).choose(WAVE_MASK, THREAD_MASK)

    def _is_past(self, others: _Halves, lanes: Word) -> Word:
        """Test whether events are the lanes' own, or behind a barrier."""
        apart = others.low ^ self._event ^ lanes
        known = apart.has(WAVE_MASK).choose(self._in_block, self._in_wave, HALF_WORD)
        past = ~apart.has(self._own) | (known >= others.time)
        return others.since(self._recent) & past & ~others.low.has(IN_FLIGHT)

    def in_doubt(self, lanes: Word, events: Word) -> Word:
        """Test whether events need a closer look before they are known not to race."""
        others = _Halves.of(events)
        atomic = strength_of(others.low & self._event).equals(Strength.DEVICE)
        return others.since(self._oldest) & ~atomic & ~self._is_past(others, lanes)

    def matters(self, lanes: Word, events: Word) -> Word:
        """Test whether a later access could race with these, yet not with the present one."""
        others = _Halves.of(events)
        as_strong = strength_of(others.low) >= strength_of(self._event)
        return others.since(self._oldest) & ~(self._is_past(others, lanes) & as_strong)

    def risk(self, lanes: Word, events: Word) -> Word:
        """Rank events by how likely a later access is to race with them alone."""
        others = _Halves.of(events)
        apart = (others.low ^ self._event).has(WAVE_MASK).choose(2, 1, HALF_WORD)
        likelihood = others.since(self._recent).choose(apart, 3) | weakness(others.low)
        return self.matters(lanes, events).choose(likelihood, 0)
