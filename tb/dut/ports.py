"""A design's ports, whichever language declares them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from bittrue.base.text import counted


@dataclass(frozen=True)
class Port:
    direction: str  # "either" for a member of an interface with no modport
    bits: int  # of one element of an unpacked array; 0 if the bench cannot carry its type
    element_bits: int = 0  # if it is an array, packed or not
    indices: tuple[range, ...] = ()  # of each unpacked dimension
    signed: bool = False
    declared: str = ""  # in VHDL its subtype; in an interface, "port" if the instance takes it

    @property
    def width(self) -> int:
        return self.bits * math.prod(map(len, self.indices))

    def __str__(self) -> str:
        way = "a signal" if self.direction == "either" else f"an {self.direction}"
        return f"{way} of {counted(self.width, 'bit')}"


@dataclass(frozen=True)
class Elaborated:
    """A design's ports, text and lint warnings, as Verilator or GHDL found them."""

    ports: Mapping[str, Port]  # an interface's members are named as in "bus.valid"
    text: str  # all the sources, with includes and macros expanded if they are Verilog
    sources: tuple[str, ...]  # with the library files that were needed
    warnings: tuple[str, ...] = ()
    instances: Mapping[str, str] = field(default_factory=dict)  # each interface port's type
    preamble: tuple[str, str] = ("", "")  # VHDL: the top's context clause, and its generics


def listing(ports: Mapping[str, Port]) -> str:
    names = (name + (f"[{p.width}]" if p.width > 1 else "") for name, p in ports.items())
    return f"Its ports are: {', '.join(names) or 'none'}"
