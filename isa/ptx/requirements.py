"""The oldest architecture and PTX version that a kernel needs.

A driver compiles PTX for any GPU from its `.target` on, and refuses a newer `.version` than it
knows. So the lower both are, the more machines run the kernel.
"""

from collections.abc import Iterable
from typing import NamedTuple

from bittrue.isa.targets import GpuTarget


class Requirement(NamedTuple):
    sm: int
    version: str
    name: str


_AMPERE = Requirement(80, "7.0", "sm_80")
# By how an opcode starts. Each row includes those with a lower architecture.
_NEWER = {
    "dp4a.": Requirement(61, "5.0", "sm_61"),
    "ldmatrix.": Requirement(75, "6.5", "sm_75"),
    "mma.": _AMPERE,  # in the shapes that the selector writes
    "cp.async.": _AMPERE,
    "cvt.rn.bf16.": _AMPERE,
}


def requirement(target: GpuTarget, opcodes: Iterable[str]) -> Requirement:
    needs = (need for each in opcodes for start, need in _NEWER.items() if each.startswith(start))
    return max([Requirement(target.sm, target.ptx_version, target.name), *needs])
