"""The handshakes that start a run and say when it is done."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from bittrue.tb.interfaces.base import FOREVER, Binder, Interface, Keys, Sample, Signal
from bittrue.tb.interfaces.pace import EAGER, Pauses
from bittrue.tb.messages import DesignError

_START, _DONE = Signal("input", "start go"), Signal("output", "done finish finished")
_LAG = 4  # cycles by which a status output may follow what it reports


class Control(Interface):
    keys = Keys
    controls = repeats = True

    def __init__(self, keys: Keys, binder: Binder) -> None:
        self._pins = binder.pins(self.signals)
        self._start, self._done = self._pins["start"], self._pins["done"]
        for role, pin in self._pins.items():
            if self.signals[role].direction == "output":
                pin.watch()

    def reset(self) -> None:
        self._set_start(False)
        self._began: int | None = None  # the cycle of the start, until done

    def _set_start(self, level: bool) -> None:
        self._starting = level
        self._start.set(level)

    async def start(self, samples: Sequence[Sample]) -> None:
        self._began = self.bench.now
        self._set_start(True)

    def _end_run(self) -> None:
        if self._began is None:
            raise DesignError(f"raised {self._done.name} with no {self._start.name}")
        self._began = None
        self.bench.signal_done()

    async def finish(self) -> None:
        def missing() -> str:
            return f"no done {self.bench.now - (self._began or 0)} cycles after start"

        await self.bench.until(lambda: self._began is None, missing)


class Held(Control):
    """Start is held until done, which holds until start falls."""

    title = "a held start"
    signals: ClassVar[Mapping[str, Signal]] = {"start": _START, "done": _DONE}

    def reset(self) -> None:
        super().reset()
        self._was_done = False

    def edge(self) -> int:
        done = bool(self._done.read())
        if done and not self._was_done:
            self._end_run()
            self.bench.phase = "done"  # so a write in this very cycle is too late
        elif self._was_done and not done and self._starting:
            raise DesignError(f"dropped {self._done.name} while {self._start.name} was still high")
        self._was_done = done
        return FOREVER

    async def release(self) -> None:
        bench = self.bench
        await bench.wait(Pauses(bench.rng).next(bench.pace.idle))
        self._set_start(False)
        await bench.until(lambda: not self._was_done, lambda: "done still high after start fell")


class Pulsed(Control):
    """Start lasts one cycle. Done is a pulse, or a level that falls in the next run."""

    title = "a pulsed start"
    signals: ClassVar[Mapping[str, Signal]] = {
        "start": _START,
        "done": _DONE,
        "busy": Signal("output", "busy", optional=True),
    }

    def reset(self) -> None:
        super().reset()
        self._was_done = True  # done may be high while idle
        self._was_busy = False

    def edge(self) -> int:
        self._set_start(False)
        done, busy, began = bool(self._done.read()), self._pins["busy"], self._began
        self._was_busy = began is not None and (self._was_busy or not busy or bool(busy.read()))
        if done and not self._was_done:
            if began is not None and self.bench.now > began + _LAG and not self._was_busy:
                raise DesignError(f"left {busy.name} low for a whole run")
            self._end_run()
        self._was_done = done
        return FOREVER

    async def load(self, samples: Sequence[Sample]) -> None:
        busy, self._was_busy = self._pins["busy"], False
        await self.bench.until(lambda: not busy.read(), lambda: f"{busy.name} stayed high")


class ApCtrlHs(Control):
    """The block-level handshake of Vitis HLS: start is held until ready, and done is a pulse."""

    title = "ap_ctrl_hs"
    signals: ClassVar[Mapping[str, Signal]] = {
        "start": Signal("input", "ap_start"),
        "done": Signal("output", "ap_done"),
        "ready": Signal("output", "ap_ready"),
        "idle": Signal("output", "ap_idle", optional=True),
        "continue": Signal("input", "ap_continue", optional=True),
    }

    def reset(self) -> None:
        super().reset()
        self._pins["continue"].set(1)
        self._readies = self._dones = 0  # the pulses that are still to come

    async def load(self, samples: Sequence[Sample]) -> None:
        if (idle := self._pins["idle"]) and self.bench.pace is not EAGER:
            await self.bench.until(idle.read, lambda: f"{idle.name} stayed low after a run")

    async def start(self, samples: Sequence[Sample]) -> None:
        self._readies = self._dones = 1 + self.bench.pace.restarts
        await super().start(samples)

    def edge(self) -> int:
        bench, idle, ready = self.bench, self._pins["idle"], self._pins["ready"]
        done, was_starting = self._done.read(), self._starting
        under_way = self._began is not None and bench.now > self._began + 1
        if under_way and not done and idle.read():
            raise DesignError(f"raised {idle.name} in the middle of a run")
        if was_starting and ready.read():
            self._readies -= 1
            self._set_start(self._readies > 0)
        if self._starting and self._began is None:
            raise DesignError(f"raised {self._done.name} with no {ready.name}, so it started again")
        if done and self._dones > 1:
            self._dones, self._began = self._dones - 1, bench.now
            bench.renew()
        elif done:
            self._end_run()
        return 1 if done or (was_starting and (idle.read() or ready.read())) else FOREVER

    async def finish(self) -> None:
        await super().finish()
        await self.bench.until(lambda: not self._starting, lambda: "no ap_ready")
