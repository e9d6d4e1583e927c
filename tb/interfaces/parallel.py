"""Whole tensors on wide or array ports, held for a run."""

from collections.abc import Sequence

from bittrue.errors import InputError
from bittrue.tb.interfaces.base import FOREVER, Binder, Interface, Keys, Sample


class ParallelKeys(Keys, frozen=True, kw_only=True):
    carries: dict[str, str]  # each tensor's port
    latency: int | None = None  # cycles from the inputs to the outputs, if nothing says done
    captured: bool = False  # the design needs its inputs only in the cycle of the start


class Parallel(Interface):
    title = "parallel ports"
    keys = ParallelKeys

    def __init__(self, keys: ParallelKeys, binder: Binder) -> None:
        binder.pins(self.signals)
        pins = {name: binder.port(port, name) for name, port in keys.carries.items()}
        self.fields = fields = [(binder.field(name, pin), pin) for name, pin in pins.items()]
        for field, pin in fields:
            if field.words > 1:
                raise InputError(
                    f"{pin.name} has {pin.bits} bits, too few for the {field.count} "
                    f"{field.bits}-bit elements of {field.name}"
                )
        if (keys.latency or 0) < 0:
            raise InputError("latency cannot be negative")
        self._inputs = [(field, pin) for field, pin in fields if not field.is_output]
        self._outputs = [(field, pin) for field, pin in fields if field.is_output]
        self.settings, self.controls = keys, keys.latency is not None
        self.needs_control, self.repeats = bool(self._outputs), not keys.captured

    def reset(self) -> None:
        self._result: Sample = {}
        self._began: int | None = None
        self._scramble()

    def _scramble(self) -> None:
        for _, pin in self._inputs:
            pin.scramble(self.bench.rng)

    async def load(self, samples: Sequence[Sample]) -> None:
        for field, pin in self._inputs:
            pin.set(field.pack(samples[0][field.name])[0])

    async def start(self, samples: Sequence[Sample]) -> None:
        self._began = self.bench.now

    def edge(self) -> int:
        if self._began is None:
            return FOREVER
        if self.settings.captured:
            self._scramble()
        if self.settings.latency is None:
            return FOREVER
        if left := self._began + self.settings.latency + 1 - self.bench.now:
            return left
        self._began = None
        self.bench.signal_done()
        return FOREVER

    def on_done(self) -> None:
        self._result = {f.name: f.unpack([pin.read(f.masks[0])]) for f, pin in self._outputs}

    async def finish(self) -> None:
        if self.controls:
            await self.bench.until(lambda: self._began is None, lambda: "its latency is too long")

    async def collect(self) -> Sequence[Sample]:
        return [self._result]

    async def release(self) -> None:
        self.reset()
