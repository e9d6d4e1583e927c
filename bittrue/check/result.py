"""The result of one check against the golden model."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bittrue.backends.base import Execution
from bittrue.check.compare import Mismatch
from bittrue.check.layers import LayerStatus, Timing
from bittrue.check.verdict import NO_REMARKS, Outcome, Remarks, Verdict
from bittrue.errors import BittrueError, ExecutionError
from bittrue.golden.graph import Node, Tensor


def measured(gaps: Tensor) -> tuple[int, int, float]:
    """Return how many gaps are not zero, how many there are, and the largest."""
    return int(np.count_nonzero(gaps)), gaps.size, float(gaps.max())


@dataclass(frozen=True)
class Difference:
    """How far a runtime is from the golden model where it defines no exact result."""

    layer: int
    kind: str
    differing: int
    outputs: int
    largest: float

    @classmethod
    def of(cls, node: Node, gaps: Tensor) -> Self:
        return cls(node.index, node.layer.kind, *measured(gaps))

    def __str__(self) -> str:
        amount = f", by at most {self.largest:g}" if self.differing else ""
        return (
            f"layer {self.layer} ({self.kind}), under its caveat: "
            f"{self.differing:,} of {self.outputs:,} outputs differ{amount}"
        )


@dataclass(frozen=True)
class DefaultGap:
    """How far a runtime's default outputs are from the golden ones, when a check needs options."""

    runtime: str
    differing: int
    outputs: int
    largest: float
    remedy: str
    size: int  # outputs in one sample
    is_fault: bool = False  # the runtime's, on this CPU

    def followed_by(self, later: "DefaultGap | None") -> "DefaultGap":
        if not later:
            return self
        largest = max(self.largest, later.largest)
        return replace(self, differing=self.differing + later.differing, largest=largest)

    def __str__(self) -> str:
        if not self.differing:
            why = f", but not every inner tensor: {self.remedy}" if self.is_fault else ""
            return f"{self.runtime} gives the same {self.outputs:,} outputs{why}"
        return (
            f"{self.runtime} differs in {self.differing:,} of {self.outputs:,} outputs, "
            f"by up to {self.largest:g}: {self.remedy}"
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
    configuration: str | None = None  # how the runtime was called
    default_gap: DefaultGap | None = None
    differences: Sequence[Difference] = ()
    notes: Sequence[str] = ()
    card: str | None = None  # the GPU that ran it
    by_layer: Sequence[LayerStatus] = field(default=(), repr=False)  # empty if it did not finish
    timing: Timing | None = field(default=None, repr=False)
    remarks: Remarks = NO_REMARKS
    is_vacuous: bool = False  # a design that computes nothing would match too
    execution: Execution | None = field(default=None, repr=False)

    @property
    def exit_code(self) -> int:
        if self.mismatch:
            return ExecutionError.exit_code
        return self.error.exit_code if self.error else 0

    @property
    def verdict(self) -> Verdict:
        if self.mismatch:
            return Verdict.FAIL
        if self.error:
            return Verdict.of(self.error)
        if self.is_vacuous:
            return Verdict.RAN
        if self.default_gap and self.default_gap.is_fault:
            return Verdict.CAVEAT
        return Verdict.CAVEAT if any(each.differing for each in self.differences) else Verdict.PASS

    @property
    def work(self) -> dict[str, int]:
        counts = {"cycles": self.cycles, "instructions": self.instructions}
        return {unit: count for unit, count in counts.items() if count is not None}

    def followed_by(self, later: "BackendResult", start: int) -> "BackendResult":
        """Add the result of a later chunk, whose first sample is number `start`."""
        mismatch = later.mismatch and replace(later.mismatch, sample=later.mismatch.sample + start)
        first = self
        if self.mismatch and mismatch and self.mismatch.tensor == mismatch.tensor:
            mismatch = self.mismatch.followed_by(mismatch)
        elif mismatch and (not self.mismatch or mismatch.position < self.mismatch.position):
            first = later
        else:
            mismatch = self.mismatch
        gap = (
            self.default_gap.followed_by(later.default_gap)
            if self.default_gap
            else later.default_gap
        )
        return replace(
            self,
            seconds=self.seconds + later.seconds,
            compared=self.compared + later.compared,
            cycles=self.cycles and max(self.cycles, later.cycles or 0),
            mismatch=mismatch,
            error=self.error or later.error,
            configuration=(later if later.default_gap else self).configuration,
            default_gap=gap,
            differences=_summed([*self.differences, *later.differences]),
            notes=tuple(dict.fromkeys([*self.notes, *later.notes])),
            by_layer=() if later.error else first.by_layer,
            remarks=self.remarks | later.remarks,
        )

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
            "configuration": self.configuration,
            "default_gap": self.default_gap and asdict(self.default_gap),
            "differences": [asdict(each) for each in self.differences],
            "notes": list(self.notes),
            "card": self.card,
            "verdict": self.verdict,
            **self.remarks.to_json(),
        }

    def annotations(self) -> Iterator[str]:
        """Yield the lines to print under this result's row in a table."""
        if self.card:
            yield f"on {self.card}"
        yield from self.unchecked
        if self.version:
            yield f"version {self.version}, {self.configuration}"
        if self.default_gap:
            yield str(self.default_gap)
        yield from map(str, self.differences)
        yield from (f"note: {note}" for note in self.notes)


def _summed(differences: Sequence[Difference]) -> list[Difference]:
    totals: dict[tuple[int, str], Difference] = {}
    for each in differences:
        if before := totals.get(key := (each.layer, each.kind)):
            each = replace(
                before,
                differing=before.differing + each.differing,
                outputs=before.outputs + each.outputs,
                largest=max(before.largest, each.largest),
            )
        totals[key] = each
    return list(totals.values())
