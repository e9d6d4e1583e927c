"""The result of one check against the golden model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bittrue.base.text import printable
from bittrue.check.compare import Mismatch
from bittrue.check.layers import LayerVerdict, Timing
from bittrue.errors import BittrueError, ExecutionError
from bittrue.golden.graph import Graph


@dataclass(frozen=True)
class Difference:
    """How far a runtime is from the golden model where it defines no exact result."""

    layer: int
    kind: str
    differing: int
    outputs: int
    largest: float

    def __str__(self) -> str:
        amount = f", by at most {self.largest:g}" if self.differing else ""
        return (
            f"layer {self.layer} ({self.kind}), under its caveat: "
            f"{self.differing:,} of {self.outputs:,} outputs differ{amount}"
        )


@dataclass(frozen=True)
class BackendResult:
    seconds: float  # to generate, build and run
    compared: int = 0  # outputs, over all samples and all layers but the host's
    cycles: int | None = None  # for one sample
    instructions: int | None = None  # for one sample
    mismatch: Mismatch | None = None
    error: BittrueError | None = None
    folder: Path | None = None
    replay: str | None = None
    host: Sequence[str] = ()  # the work that the host did for it
    version: str | None = None  # a runtime's
    differences: Sequence[Difference] = ()
    notes: Sequence[str] = ()
    card: str | None = None  # the GPU that ran it
    by_layer: Sequence[LayerVerdict] = field(default=(), repr=False)  # empty if it did not finish
    timing: Timing | None = field(default=None, repr=False)

    @property
    def exit_code(self) -> int:
        if self.error:
            return self.error.exit_code
        return ExecutionError.exit_code if self.mismatch else 0

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def verdict(self) -> str:
        """ERROR means that the backend could not be tried, so nothing is known of it."""
        if self.passed and any(each.differing for each in self.differences):
            return "CAVEAT"
        return {0: "PASS", ExecutionError.exit_code: "FAIL"}.get(self.exit_code, "ERROR")

    @property
    def work(self) -> dict[str, int]:
        counts = {"cycles": self.cycles, "instructions": self.instructions}
        return {unit: count for unit, count in counts.items() if count is not None}

    def to_json(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "seconds": self.seconds,
            **self.work,
            "compared": self.compared,
            "mismatch": self.mismatch and self.mismatch.to_json(),
            "error": self.error and str(self.error),
            "folder": self.folder and str(self.folder),
            "replay": self.replay,
            "host": list(self.host),
            "version": self.version,
            "differences": [asdict(each) for each in self.differences],
            "notes": list(self.notes),
            "card": self.card,
        }

    def remarks(self) -> Iterator[str]:
        if self.card:
            yield f"on {self.card}"
        if self.host:
            yield f"on the host, not checked: {', '.join(self.host)}"
        if self.version:
            yield f"version {self.version}"
        yield from map(str, self.differences)
        yield from (f"note: {note}" for note in self.notes)


def caveats(graph: Graph) -> list[str]:
    return [printable(f"{node}: {node.caveat}") for node in graph.nodes if node.caveat]
