"""Every port driven and recorded cycle by cycle, as when a counterexample is replayed."""

from collections.abc import Sequence

import numpy as np

from bittrue.tb.interfaces.base import Interface, Sample
from bittrue.tb.interfaces.wires import Pin, Wires


class Script(Interface):
    """A sample has each input's values in its cycles, as Python's integers."""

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
        for pin, level in self._resets:  # the inputs now stand still, which no protocol allows
            pin.set(level)

    async def collect(self) -> Sequence[Sample]:
        return [{name: np.array(values, object) for name, values in self._seen.items()}]
