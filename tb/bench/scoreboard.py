"""Check how a run wrote its outputs. The host checks their values against the golden model."""

from typing import Any

from bittrue.tb.bench import native
from bittrue.tb.messages import DesignError, Run


class OutputMemory:
    def __init__(self, memory: Any, size: int) -> None:
        self._memory = memory
        self._size = size

    def clear(self) -> None:
        native.write(self._memory.writes, bytes(self._size))
        native.take_recorded()

    def output(self) -> bytes:
        """Return the output tensor. Raise unless each element was written once since `clear`."""
        writes = native.read(self._memory.writes, self._size)
        if wrong := self._size - writes.count(1):
            index, count = next((i, count) for i, count in enumerate(writes) if count != 1)
            what = f"wrote y[{index}] more than once" if count else f"never wrote y[{index}]"
            raise DesignError(f"{what} ({wrong} of {self._size} outputs not written exactly once)")
        return native.read(self._memory.data, self._size)


def check_repeat(first: Run, again: Run, timed: bool = True) -> None:
    """Check that a repeated sample gave the same bytes and, if `timed`, took as many cycles."""
    if again.output != first.output:
        before, after = (memoryview(run.output).cast("b") for run in (first, again))
        index = next(i for i in range(len(before)) if before[i] != after[i])
        raise DesignError(
            f"gave y[{index}] = {after[index]} for a sample that first gave {before[index]}"
        )
    if again.probed != first.probed:
        raise DesignError("computed other intermediate tensors for a sample than it first did")
    if timed and again.cycles != first.cycles:
        raise DesignError(f"took {again.cycles} cycles for a sample that first took {first.cycles}")
