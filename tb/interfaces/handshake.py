"""The two ends of a valid/ready channel. Streams and AXI's five channels are made of them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from bittrue.tb.interfaces.base import FOREVER, Bench
from bittrue.tb.interfaces.pace import Pauses
from bittrue.tb.interfaces.wires import Pin
from bittrue.tb.messages import DesignError

_AHEAD = 256  # beats


def beat(*values: tuple[Pin, int]) -> int:
    """Join the values of a channel's ports, each at its place among the inputs."""
    return sum((value & pin.ones) << pin.offset for pin, value in values)


class Sender:
    """Offers the beats in `queue`, and drives random payload bits between them."""

    def __init__(self, valid: Pin, ready: Pin, payload: Iterable[Pin], gap: int = 0) -> None:
        self.valid, self.ready, self._gap = valid, ready.watch(), gap
        self._payload = sum(pin.mask for pin in payload)
        self._others = ~(self._payload | valid.mask)
        self.queue: deque[tuple[int, bool]] = deque()  # each beat, and if a pause may follow it

    def reset(self, bench: Bench) -> None:
        self._bench, self._pauses = bench, Pauses(bench.rng)
        self.queue.clear()
        self._coming: Iterator[tuple[int, bool]] = iter(())
        self.sent = self._resumes = 0
        self._offering = False
        self._drive()

    def send(self, beats: Iterable[tuple[int, bool]]) -> None:
        """Start sending beats. They are generated lazily, since there may be millions."""
        self._coming, self.sent = iter(beats), 0
        self.queue.extend(islice(self._coming, _AHEAD))
        if not self._offering:
            self._drive()

    def hold_back(self) -> None:
        """Pause before the next beat, if the bench's pace chooses to."""
        self._pause(self._pauses.next(self._bench.pace.source))

    def is_moving(self) -> bool:
        """Tell whether a beat was transferred at this edge. Call this before `edge`."""
        return self._offering and bool(self.ready.read())

    def edge(self) -> int:
        if self._offering:
            if self.ready.bits and not self.ready.read():
                return FOREVER
            may_pause = self.queue.popleft()[1]
            self.sent += 1
            if not self.queue:
                self.queue.extend(islice(self._coming, _AHEAD))
            pause = self._pauses.next(self._bench.pace.source) if may_pause else 0
            if pause or self._gap:
                self._pause(pause + self._gap)
        return self._drive()

    def _pause(self, cycles: int) -> None:
        self._resumes = max(self._resumes, self._bench.now + cycles)
        self._bench.allow(cycles)

    def _drive(self) -> int:
        wires, left = self.valid.wires, self._resumes - self._bench.now
        self._offering = left <= 0 and bool(self.queue)
        if self._offering:
            wires.inputs = wires.inputs & self._others | self.valid.mask | self.queue[0][0]
            return 1
        noise = self._bench.rng.getrandbits(self._payload.bit_length()) & self._payload
        wires.inputs = wires.inputs & self._others | noise
        return left if self.queue else FOREVER


class Receiver:
    """Calls `take` in the cycle of each transfer, and checks that a stalled beat holds."""

    def __init__(
        self,
        valid: Pin,
        ready: Pin,
        payload: Iterable[Pin],
        unasked: str = "sent beats that no input asked for",
    ) -> None:
        self.valid, self.ready, self._unasked = valid.watch(), ready, unasked
        self._payload = [pin for pin in payload if pin]
        self._mask = sum(pin.mask for pin in self._payload)

    def reset(self, bench: Bench, take: Callable[[], None], is_due: Callable[[], object]) -> None:
        """Go idle. `is_due` says whether the design may offer a beat in the current cycle."""
        self._bench, self._take, self._is_due = bench, take, is_due
        self._pauses, self._resumes, self._fresh = Pauses(bench.rng), 0, True
        self._stalled: int | None = None
        self.needed = self._mask  # the payload bits that mean something in the next beat
        self.waiting = False  # for valid
        self.blocked = False  # by another channel
        self._set_ready(True)

    def begin(self, may_stop: bool = True) -> None:
        """Start a run at the bench's current pace."""
        pace = self._bench.pace
        stop = pace.stop if may_stop else 0
        if self.ready and self._stalled is None and (stop or pace.waits_for_valid or self.blocked):
            self.waiting, self._resumes = pace.waits_for_valid, self._bench.now + stop
            self._bench.allow(stop)
            self._set_ready(False)

    def edge(self) -> int:
        bench, wires, valid = self._bench, self.valid.wires, self.valid.read()
        if valid and self._fresh:
            raise DesignError(f"had {self.valid.name} high on the first cycle after a reset")
        if self._fresh and bench.in_reset & self.valid.mask:
            raise DesignError(f"had {self.valid.name} high during a reset")
        self._fresh = False
        if self._stalled is not None:
            self._check_held(valid, self._stalled)
            wires.watched &= ~self._mask
            self._stalled = None
        if valid:
            if not self._is_due():
                raise DesignError(f"{self._unasked}, on {self.valid.name}")
            if self._is_ready:
                self._take()
                if self.ready.bits and (pause := self._pauses.next(bench.pace.sink)):
                    self._resumes, self.waiting = bench.now + pause, bench.pace.waits_for_valid
                    bench.allow(pause + 1)
            else:
                self._stalled, self.waiting = wires.outputs, False
                wires.watched |= self._mask
        left = self._resumes - bench.now
        if (ready := left <= 0 and not (self.waiting or self.blocked)) != self._is_ready:
            self._set_ready(ready)
            return 1
        if ready:
            return 1 if valid else FOREVER
        return left if left > 0 else FOREVER

    def _set_ready(self, ready: bool) -> None:
        self._is_ready = ready
        self.ready.set(ready)

    def _check_held(self, valid: int, before: int) -> None:
        if not valid:
            raise DesignError(f"dropped {self.valid.name} before {self.ready.name}")
        if changed := (before ^ self.valid.wires.outputs) & self.needed:
            name = next(pin.name for pin in self._payload if pin.mask & changed)
            raise DesignError(f"changed {name} during a stall")
