"""The oldest architecture and PTX version that a kernel needs.

A driver compiles PTX for any GPU from its `.target` on, and refuses a newer `.version` than it
knows. So the lower both are, the more machines run the kernel.
"""

from collections.abc import Iterable
from typing import NamedTuple


class Requirement(NamedTuple):
    sm: int
    version: str


_BASE = Requirement(50, "4.0")  # CUDA 12's drivers support nothing older
_AMPERE = Requirement(80, "7.0")
# By how an opcode starts. Each row includes those with a lower architecture.
_NEWER = {
    "dp4a.": Requirement(61, "5.0"),
    "ldmatrix.": Requirement(75, "6.5"),
    "mma.": _AMPERE,  # in the shapes that the selector writes
    "cp.async.": _AMPERE,
    "cvt.rn.bf16.": _AMPERE,
}


def oldest_target(opcodes: Iterable[str]) -> Requirement:
    needs = (need for each in opcodes for start, need in _NEWER.items() if each.startswith(start))
    return max(needs, default=_BASE)
