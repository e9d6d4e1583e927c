"""Place tensors at addresses, and track what a design has written to them."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from bittrue.base.text import counted
from bittrue.errors import InputError
from bittrue.tb.interfaces.base import Bench, Binder, Sample, listed
from bittrue.tb.interfaces.packing import Field
from bittrue.tb.interfaces.wires import Pin
from bittrue.tb.messages import DesignError

MAX_ADDRESS_BITS = 64

Carried = str | Sequence[str] | Mapping[str, int]
Placed = list[tuple[int, Field]]  # by the address of the first word, counted in words


def place(
    carries: Carried, binder: Binder, ports: Mapping[bool, tuple[Pin, Pin]], step: int
) -> Placed:
    """Give each tensor its address. Tensors with none stated follow each other from 0.

    A word spans `step` addresses. `ports` gives the address and data ports for the outputs (True)
    and for the inputs (False).
    """
    placed: Placed = []
    end = 0
    for name in listed(carries):
        address, data = ports[binder.is_output(name)]
        field = binder.field(name, data)
        at = carries[name] if isinstance(carries, Mapping) else end * step
        if at < 0 or at % step:
            raise InputError(f"{name} is at {at:#x}, which is not the start of a word")
        end = at // step + field.words
        if address.bits > MAX_ADDRESS_BITS:
            raise InputError(f"{address.name} has {address.bits} bits, too many")
        if end * step > 1 << address.bits:
            raise InputError(
                f"{address.name} has {address.bits} bits, too few for {name}, which would lie "
                f"from {at:#x} to {end * step - 1:#x}"
            )
        placed.append((at // step, field))
    for is_output in (False, True):
        own = sorted((p for p in placed if p[1].is_output == is_output), key=lambda p: p[0])
        for (at, field), (following, other) in pairwise(own):
            if at + field.words > following:
                raise InputError(f"{field.name} and {other.name} overlap")
    return placed


def byte_mask(strobes: int, count: int) -> int:
    return sum(255 << 8 * n for n in range(count) if strobes >> n & 1)


class Written:
    """The output words of one run. A word may be written again, and its last value counts."""

    def __init__(self, placed: Placed, label: str, step: int = 1) -> None:
        self._outputs = [(at, field) for at, field in placed if field.is_output]
        self._label, self._step = label, step
        self.needed = {at + n: m for at, f in self._outputs for n, m in enumerate(f.masks)}
        self.clear()

    def clear(self) -> None:
        self._words: dict[int, int] = {}
        self.missing = dict(self.needed)  # the bits of each word that are yet to be written

    def check(self, bench: Bench, word: int) -> int:
        """Check that the design may write this word now, and return the word's data bits."""
        if bench.phase != "running":
            when = "after done" if bench.phase == "done" else "with no run under way"
            raise DesignError(f"wrote {self._name(word)} {when}")
        if word not in self.needed:
            words = counted(len(self.needed), "output word")
            start = f" from {self._name(first)}" if (first := min(self.needed, default=0)) else ""
            raise DesignError(f"wrote {self._name(word)}, outside the {words}{start}")
        return self.needed[word]

    def store(self, word: int, value: int, mask: int) -> None:
        self._words[word] = self._words.get(word, 0) & ~mask | value & mask
        if left := self.missing.pop(word, 0) & ~mask:
            self.missing[word] = left

    def owed(self) -> str:
        count = f"{len(self.missing)} of {len(self.needed)} output words not written"
        return f"never wrote {self._name(min(self.missing))} ({count})"

    def sample(self) -> Sample:
        if self.missing:
            raise DesignError(self.owed())
        return {
            field.name: field.unpack([self._words[at + n] & m for n, m in enumerate(field.masks)])
            for at, field in self._outputs
        }

    def _name(self, word: int) -> str:
        return f"{self._label}[{word if self._step == 1 else hex(word * self._step)}]"
