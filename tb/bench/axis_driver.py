"""Drive the AXI4-Stream ports with cocotbext-axi, which sees only the cycles that matter to it."""

import functools
import logging
import random
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from cocotb.handle import Immediate
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource

from bittrue.tb.bench.clock import Clock

Packet = Sequence[int | None]  # None is a null byte, whose TKEEP is low

_JUNK = 0xA5  # in a null byte
_LONGEST_STALL = 4096  # cycles; enough to fill the output queue
_STALL_LAG = 3  # cycles that cocotbext-axi may add to a stall


@functools.cache
def _end(kind: Any, harness: Any, prefix: str) -> Any:
    """Return the one source or sink that serves every job, as its cocotb tasks never end."""
    logging.getLogger(f"cocotb.{harness._name}").setLevel(logging.ERROR)  # or they log each packet
    return kind(AxiStreamBus.from_prefix(harness, prefix), harness.clk)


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


class _Sender(_Side):
    """Queues packets on a source. `wanted` tells the harness that a beat may be offered."""

    def __init__(
        self,
        source: Any,
        counter: Any,
        wanted: Any,
        packets: Sequence[Packet],
        rng: random.Random | None,
    ) -> None:
        self._source, self._wanted = source, wanted
        for packet in packets:
            data = bytes(_JUNK if byte is None else byte for byte in packet)
            source.send_nowait(AxiStreamFrame(data, tkeep=[int(b is not None) for b in packet]))
        super().__init__(counter, count_beats(map(len, packets), source.byte_lanes), rng)

    def offer(self, now: int) -> None:
        self._source.pause = now < self.resumes
        self._wanted.value = Immediate(now >= self.resumes and self.beats < self.goal)


def count_beats(sizes: Iterable[int], lanes: int) -> int:
    return sum(-(-size // lanes) for size in sizes)


class AxisDriver:
    def __init__(self, harness: Any, clock: Clock, writable: bool) -> None:
        self._harness, self._clock = harness, clock
        self._source = _end(AxiStreamSource, harness, "s_axis")
        self._sink = _end(AxiStreamSink, harness, "m_axis")
        self._uploader = _end(AxiStreamSource, harness, "s_cfg") if writable else None
        self._ends = [end for end in (self._source, self._sink, self._uploader) if end is not None]

    async def wait(self, cycles: int) -> None:
        for end in self._ends:
            end.pause = False
        for _ in range(cycles):
            await self._clock.step()

    async def reset(self) -> None:
        """Reset for a single cycle, dropping any data in flight."""
        for end in self._ends:
            end.assert_reset(True)
            end.clear()
        self._harness.rst.value = Immediate(1)
        try:
            await self._clock.step()
        finally:
            self._harness.rst.value = Immediate(0)
            for end in self._ends:
                end.assert_reset(False)

    async def exchange(
        self,
        packets: Sequence[Packet],
        beats: int,
        limit: int,
        stalls: random.Random | None = None,
        upload: Packet = (),
        upload_delay: int = 0,
    ) -> tuple[int, str | None]:
        """Send `packets` and any `upload`, and receive `beats`, in `limit` cycles plus stalls.

        Under stalls the sink first waits for TVALID, as AXI4-Stream lets a receiver do.
        Returns the cycles since the first beat was offered, and how far it got if it did not end.
        """
        harness, now = self._harness, 0
        senders = {"input": _Sender(self._source, harness.sent, harness.sending, packets, stalls)}
        if upload:
            senders["upload"] = _Sender(
                self._uploader, harness.uploaded, harness.uploading, [upload], stalls
            )
            senders["upload"].resumes = upload_delay
        received = _Side(harness.received, beats, stalls)
        sides = [*senders.values(), received]
        waiting = stalls is not None
        while any(side.beats < side.goal for side in sides):
            waiting = waiting and not harness.m_axis_tvalid.value
            deadline = limit + sum(side.stalled for side in sides)
            if now >= deadline:
                taken = ", ".join(
                    f"{s.beats} of {s.goal} {name} beats" for name, s in senders.items()
                )
                return now, (
                    f"{taken} taken and {received.beats} of {received.goal} output beats sent"
                ) + (" while m_axis_tready waits for m_axis_tvalid" if waiting else "")
            for sender in senders.values():
                sender.offer(now)
            self._sink.pause = waiting or now < received.resumes
            harness.receiving.value = Immediate(now >= received.resumes)
            next_change = min(t for t in (deadline, *(s.resumes for s in sides)) if t > now)
            before = [side.beats for side in sides]
            await self._clock.step()
            now += 1
            for side in sides:
                side.update(now)
            if [side.beats for side in sides] == before and not harness.busy.value:
                now += await self._clock.run(next_change - now, harness.busy)
        return now - 1, None  # the source spends a cycle before it offers anything

    def take_packets(self) -> tuple[list[Packet], bool]:
        """Return the packets that have ended since the last call, and whether another has begun."""
        frames = [self._sink.recv_nowait(compact=False) for _ in range(self._sink.count())]
        packets: list[Packet] = [
            [
                byte if kept else None
                for byte, kept in zip(f.tdata, f.tkeep or repeat(1), strict=False)
            ]
            for f in frames
        ]
        return packets, bool(self._sink.active)
