"""A DUT's ports as two integers, which is all that passes between the bench and a simulator."""

import random
from dataclasses import dataclass, field

from bittrue.tb.messages import DesignError

WORD = 32  # each port starts on a multiple of this, so that the C++ loop needs no bit fields


@dataclass(eq=False)
class Wires:
    inputs: int = 0  # for the next rising edge
    outputs: int = 0  # just before the last one
    unknown: int = 0  # the bits of `outputs` that were X or Z
    watched: int = 0  # the outputs whose change wakes the bench
    input_bits: int = 0
    output_bits: int = 0
    read_ports: "list[ReadPort]" = field(default_factory=list)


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
        return wires.outputs >> self.offset & self.ones & needed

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
    loaded: bool = False  # or else it gives noise, as it does outside its words

    @property
    def stride(self) -> int:
        return whole_words(self.data.bits) // 8


def whole_words(bits: int) -> int:
    return -(-bits // WORD) * WORD
