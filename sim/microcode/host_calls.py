"""The functions of the driver's that Python stands in for while a kernel runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol


class UnservedError(Exception):
    """A call that ends the run. Its text goes on from the thread's name."""


@dataclass
class HostState:
    """What the host keeps during one run."""

    printed: bytearray = field(default_factory=bytearray)
    messages: dict[int, bytearray] = field(default_factory=dict)  # ROCm's unfinished ones
    started: int = 0  # how many of those there have been
    complaint: str = ""  # the first that was for stderr
    failure: str = ""  # why the last call was not served


class Thread(Protocol):
    """Memory as the calling thread sees it."""

    state: HostState

    def write(self, address: int, data: bytes) -> None: ...

    def read(self, address: int, size: int) -> bytes: ...

    def string(self, address: int, most: int | None = None) -> bytes: ...


class HostCall(NamedTuple):
    """`function` gives the text to print and a result. If `fatal`, the text is a hazard's."""

    function: Callable[[Thread, Sequence[int]], tuple[bytes, int]]
    arguments: tuple[int, ...]  # these are rows
    enabled: int
    result: int
    fatal: bool
