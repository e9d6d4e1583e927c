"""The output of an ISA's code generator: a kernel's text and its binaries."""

from dataclasses import dataclass, field

from bittrue.isa.launch import SassResources


@dataclass(frozen=True)
class Listing:
    filename: str
    text: str
    binaries: dict[str, bytes] = field(default_factory=dict)  # further files, by name
    sass: SassResources | None = None
