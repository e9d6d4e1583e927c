"""Drive the AXI4-Stream ports with cocotbext-axi, which sees only the cycles that matter to it."""

import functools
import logging
import random
from collections.abc import Sequence
from typing import Any

from cocotb.handle import Immediate
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

from bittrue.tb.bench.clock import Clock

_LONGEST_STALL = 4096  # cycles; enough to fill the output queue
_STALL_LAG = 3  # cycles that cocotbext-axi may add to a stall


@functools.cache
def _ends(harness: Any) -> tuple[Any, Any]:
    """Return the one source and sink that serve every job, as their cocotb tasks never end."""
    logging.getLogger(f"cocotb.{harness._name}").setLevel(logging.ERROR)  # or they log each packet
    source = AxiStreamSource(AxiStreamBus.from_prefix(harness, "s_axis"), harness.clk)
    return source, AxiStreamSink(AxiStreamBus.from_prefix(harness, "m_axis"), harness.clk)


class _Side:
    """Counts one interface's beats, and may stall it after each."""

    def __init__(self, counter: Any, goal: int, rng: random.Random | None) -> None:
        self._counter, self._rng, self.goal = counter, rng, goal
        self._before = int(counter.value)
        self._chance = 0.5
        self.beats = self.resumes = self.stalled = 0

    def update(self, now: int) -> None:
        earlier, self.beats = self.beats, int(self._counter.value) - self._before
        rng = self._rng
        if rng is None or self.beats == earlier or now < self.resumes:
            return
        if rng.random() < 1 / 32:
            self._chance = rng.choice((0, 0.1, 0.5, 0.9))
        if rng.random() < self._chance:
            length = rng.randint(1, _LONGEST_STALL if rng.random() < 1 / 16 else 3)
            self.resumes = now + length
            self.stalled += length + _STALL_LAG


class AxisDriver:
    def __init__(self, harness: Any, clock: Clock) -> None:
        self._harness, self._clock = harness, clock
        self._source, self._sink = _ends(harness)

    async def wait(self, cycles: int) -> None:
        self._source.pause = self._sink.pause = False
        for _ in range(cycles):
            await self._clock.step()

    async def reset(self) -> None:
        """Reset for a single cycle, dropping any data in flight."""
        for end in (self._source, self._sink):
            end.assert_reset(True)
            end.clear()
        self._harness.rst.value = Immediate(1)
        try:
            await self._clock.step()
        finally:
            self._harness.rst.value = Immediate(0)
            for end in (self._source, self._sink):
                end.assert_reset(False)

    async def exchange(
        self, packets: Sequence[bytes], beats: int, limit: int, stalls: random.Random | None = None
    ) -> tuple[int, str | None]:
        """Send `packets` and receive `beats`, within `limit` cycles besides the stalls.

        Under stalls the sink first waits for TVALID, as AXI4-Stream lets a receiver do.
        Returns the cycles since the first beat was offered, and how far it got if it did not end.
        """
        harness, now = self._harness, 0
        for packet in packets:
            self._source.send_nowait(packet)
        sent = _Side(harness.sent, sum(map(len, packets)), stalls)
        received = _Side(harness.received, beats, stalls)
        waiting = stalls is not None
        while sent.beats < sent.goal or received.beats < received.goal:
            waiting = waiting and not harness.m_axis_tvalid.value
            deadline = limit + sent.stalled + received.stalled
            if now >= deadline:
                return now, (
                    f"{sent.beats} of {sent.goal} input beats taken and "
                    f"{received.beats} of {received.goal} output beats sent"
                ) + (" while m_axis_tready waits for m_axis_tvalid" if waiting else "")
            self._source.pause = now < sent.resumes
            self._sink.pause = waiting or now < received.resumes
            harness.sending.value = Immediate(not self._source.pause and sent.beats < sent.goal)
            harness.receiving.value = Immediate(now >= received.resumes)
            next_change = min(t for t in (deadline, sent.resumes, received.resumes) if t > now)
            before = sent.beats + received.beats
            await self._clock.step()
            now += 1
            sent.update(now)
            received.update(now)
            if sent.beats + received.beats == before and not harness.busy.value:
                now += await self._clock.run(next_change - now, harness.busy)
        return now - 1, None  # the source spends a cycle before it offers anything

    def take_packets(self) -> tuple[list[bytes], bool]:
        """Return the packets that have ended since the last call, and whether another has begun."""
        packets = [bytes(self._sink.recv_nowait().tdata) for _ in range(self._sink.count())]
        return packets, bool(self._sink.active)
