"""Drive and record every port cycle by cycle, to replay a proof's counterexample."""

from collections.abc import Sequence

import numpy as np

from bittrue.tb.interfaces.base import Interface, Sample
from bittrue.tb.interfaces.wires import Pin, Wires


class Script(Interface):
    """Plays a sample that holds each input port's value for each cycle, as Python integers."""

    title = "a script"

    def __init__(self, wires: Wires, resets: Sequence[tuple[Pin, int]]) -> None:
        self._wires, self._resets = wires, resets

    async def start(self, samples: Sequence[Sample]) -> None:
        wires, (sample,) = self._wires, samples
        self._seen: dict[str, list[int]] = {pin.name: [] for pin in wires.output_pins}
        for row in zip(*(sample[pin.name] for pin in wires.input_pins), strict=True):
            for pin, value in zip(wires.input_pins, row, strict=True):
                pin.set(value)
            await self.bench.wait(1)
            for pin in wires.output_pins:
                self._seen[pin.name].append(pin.read())
        for pin, level in self._resets:  # hold the reset, as frozen inputs would break a protocol
            pin.set(level)

    async def collect(self) -> Sequence[Sample]:
        return [{name: np.array(values, object) for name, values in self._seen.items()}]
