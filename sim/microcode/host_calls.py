"""The functions of the driver's that Python stands in for while a kernel runs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol


class Thread(Protocol):
    """Memory as the calling thread sees it."""

    def read(self, address: int, size: int) -> bytes: ...

    def string(self, address: int, most: int | None = None) -> bytes: ...


class HostCall(NamedTuple):
    """`function` gives the text to print and a result. If `fatal`, the text is a hazard's."""

    function: Callable[[Thread, Sequence[int]], tuple[bytes, int]]
    arguments: tuple[int, ...]  # these are rows
    enabled: int
    result: int
    fatal: bool
    stack: int  # where the thread's own local memory starts, in a lane that runs two
