"""A DUT's ports, packed into one integer of inputs and one of outputs.

These two integers are all that passes between the bench and a simulator.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, field

from bittrue.tb.messages import DesignError

WORD = 32  # each port starts on a multiple of this, so that the C++ loop needs no bit fields


@dataclass(eq=False)
class Wires:
    inputs: int = 0  # for the next rising edge
    outputs: int = 0  # just before the last one
    unknown: int = 0  # the bits of `outputs` that were X or Z
    watched: int = 0  # the outputs whose change wakes the bench
    seen: int | None = None  # while a run is recorded, the outputs that the bench has read
    input_bits: int = 0
    output_bits: int = 0
    input_pins: "list[Pin]" = field(default_factory=list)
    output_pins: "list[Pin]" = field(default_factory=list)
    read_ports: "list[ReadPort]" = field(default_factory=list)
    write_ports: "list[WritePort]" = field(default_factory=list)

    @property
    def steady(self) -> int:
        """The mask of the outputs that matter in every cycle. Read it before the first run."""
        return self.watched | sum(port.enable.mask for port in self.read_ports)


class Pin:
    """One port. An optional port that the design lacks has no bits, and is false."""

    def __init__(
        self, wires: Wires, name: str = "", offset: int = 0, bits: int = 0, element_bits: int = 0
    ) -> None:
        self.wires, self.name, self.offset, self.bits = wires, name, offset, bits
        self.element_bits = element_bits  # if it is an array
        self.ones = (1 << bits) - 1
        self.mask = self.ones << offset

    def __bool__(self) -> bool:
        return self.bits > 0

    def read(self, needed: int = -1) -> int:
        """Return an output's `needed` bits, none of which may be unknown."""
        wires = self.wires
        if wires.unknown and wires.unknown >> self.offset & self.ones & needed:
            raise DesignError(f"drove X or Z on {self.name}")
        if wires.seen is not None:
            wires.seen |= (self.ones & needed) << self.offset
        return wires.outputs >> self.offset & self.ones & needed

    def read_known(self, needed: int) -> tuple[int, int]:
        """Return an output's `needed` bits, and which of them are unknown."""
        unknown = self.wires.unknown >> self.offset & self.ones & needed
        return self.read(needed & ~unknown), unknown

    def set(self, value: int) -> None:
        self.wires.inputs = self.wires.inputs & ~self.mask | (value & self.ones) << self.offset

    def scramble(self, rng: random.Random) -> None:
        self.set(rng.getrandbits(self.bits))

    def watch(self) -> "Pin":
        self.wires.watched |= self.mask
        return self


@dataclass(eq=False)
class ReadPort:
    """A RAM's read side, which the simulator serves itself: a design may read on every cycle."""

    address: Pin
    enable: Pin
    data: Pin
    latency: int
    shift: int  # address bits below the word
    base: int  # the first word's address
    words: int
    contents: bytearray  # `stride` bytes a word
    loaded: bool = False  # if not, reads return random data, as they do out of range

    @property
    def stride(self) -> int:
        return whole_words(self.data.bits) // 8


@dataclass(eq=False)
class WritePort:
    """A RAM that the design only writes, so the bench need not wake for each write."""

    write: Pin
    enable: Pin
    take: Callable[[], object]  # stores the write that the outputs show
    deferred: bool = False  # the simulator logs its writes, for `Engine.take_log`


def whole_words(bits: int) -> int:
    return -(-bits // WORD) * WORD
