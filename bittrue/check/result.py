"""The result of one check against the golden model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bittrue.backends.base import Execution
from bittrue.check.compare import Mismatch
from bittrue.check.layers import LayerStatus, Timing
from bittrue.check.verdict import NO_REMARKS, Outcome, Remarks, Verdict
from bittrue.errors import BittrueError, ExecutionError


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
class BackendResult(Outcome):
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
    by_layer: Sequence[LayerStatus] = field(default=(), repr=False)  # empty if it did not finish
    timing: Timing | None = field(default=None, repr=False)
    remarks: Remarks = NO_REMARKS
    execution: Execution | None = field(default=None, repr=False)

    @property
    def exit_code(self) -> int:
        if self.error:
            return self.error.exit_code
        return ExecutionError.exit_code if self.mismatch else 0

    @property
    def verdict(self) -> Verdict:
        if self.error:
            return Verdict.of(self.error)
        if self.mismatch:
            return Verdict.FAIL
        return Verdict.CAVEAT if any(each.differing for each in self.differences) else Verdict.PASS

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
            "verdict": self.verdict,
            **self.remarks.to_json(),
        }

    def annotations(self) -> Iterator[str]:
        """The lines under its row in a table."""
        if self.card:
            yield f"on {self.card}"
        yield from self.unchecked
        if self.version:
            yield f"version {self.version}"
        yield from map(str, self.differences)
        yield from (f"note: {note}" for note in self.notes)
