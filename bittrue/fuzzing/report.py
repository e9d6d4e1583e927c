"""What a campaign found and covered, as an object, as text, as JSON and as HTML."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from bittrue.base.text import counted, printable, table
from bittrue.check import replay
from bittrue.check.heat import HeatMap
from bittrue.check.verdict import INTERRUPTED, NO_REMARKS, BaseReport, Remarks, Verdict
from bittrue.errors import ExecutionError, ToolError
from bittrue.fuzzing.rtl_coverage import RtlCoverage
from bittrue.pages.render import render


@dataclass(frozen=True)
class FailureGroup:
    """The examples that failed on one backend for one cause, shown by the smallest."""

    backend: str
    cause: str
    count: int
    detail: str
    file: str | None
    heat: HeatMap | None = field(default=None, kw_only=True, repr=False)

    def __str__(self) -> str:
        heading = f"{self.backend}: {self.cause} ({counted(self.count, 'example')})"
        again = [f"replay: {command}"] if (command := self.command()) else []
        return "\n  ".join([heading, *self.detail.splitlines(), *again])

    def command(self) -> str | None:
        return self.file and replay.command("sim", self.file, {"backend": self.backend})


@dataclass(frozen=True)
class FuzzReport(BaseReport):
    seed: int
    seconds: float
    examples: Mapping[str, int]  # by backend
    replayed: int  # saved examples, tried first
    failures: Sequence[FailureGroup]
    coverage: Mapping[str, Mapping[str, int]]  # by backend, the examples in each bin
    interrupted: bool
    card: str | None  # the GPU that also ran every PTX and SASS example
    rtl_coverage: RtlCoverage | None = None
    error: str | None = None  # a tool or a worker failed, and that ended the campaign
    replay: str | None = field(default=None, kw_only=True)  # the whole campaign
    top: str | None = field(default=None, kw_only=True)  # of the user's design, if one was fuzzed
    notes: Sequence[str] = field(default=(), kw_only=True)
    remarks: Remarks = field(default=NO_REMARKS, kw_only=True)

    @property
    def passed(self) -> bool:
        return not (self.failures or self.error) and all(self.examples.values())

    @property
    def exit_code(self) -> int:
        if self.error and not self.failures:
            return ToolError.exit_code
        if self.interrupted and not self.failures:
            return INTERRUPTED
        return 0 if self.passed else ExecutionError.exit_code

    @property
    def empty_bins(self) -> dict[str, list[str]]:
        return {
            backend: [name for name, count in counts.items() if not count]
            for backend, counts in self.coverage.items()
        }

    @property
    def verdict(self) -> Verdict:
        ended = Verdict.ERROR if self.error else Verdict.PASS
        return Verdict.worst([ended, *map(self._verdict, self.examples)])

    def _fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = asdict(self) | {"empty_bins": self.empty_bins}
        del fields["remarks"]
        for failure in fields["failures"]:
            del failure["heat"]
        return fields

    def to_html(self) -> str:
        """One page that needs no other file, no script and no network."""
        verdicts = {backend: self._verdict(backend) for backend in self.examples}
        return render("fuzz", report=self, facts=self._facts(), verdicts=verdicts)

    def _facts(self) -> list[str]:
        facts = {
            f"{counted(self.replayed, 'saved example')} tried first": self.replayed,
            f"also on {self.card}": self.card,
            "interrupted": self.interrupted,
            "ended early": self.error,
        }
        return [
            f"seed {self.seed}",
            f"{self.seconds:.1f} s",
            *self.notes,
            *filter(facts.get, facts),
        ]

    def _summary(self) -> list[str]:
        rows = [["backend", "verdict", "examples", "bins hit"], *map(self._row, self.examples)]
        empty = (
            textwrap.fill(f"{backend} missed: {', '.join(names)}", 100, subsequent_indent="  ")
            for backend, names in self.empty_bins.items()
            if names
        )
        covered = [*empty, *([str(self.rtl_coverage)] if self.rtl_coverage else [])]
        heading = f"fuzz: {', '.join(self._facts())}"
        unchecked = (f"  {printable(line)}" for line in self.unchecked)
        return [heading, *table(rows, "<<>>"), *unchecked, *covered]

    def _details(self) -> list[str]:
        return [f"\n{failure}" for failure in self.failures]

    def _verdict(self, backend: str) -> Verdict:
        if any(failure.backend == backend for failure in self.failures):
            return Verdict.FAIL
        return Verdict.PASS if self.examples[backend] else Verdict.NOT_RUN

    def _row(self, backend: str) -> list[str]:
        total = len(self.coverage[backend])
        hit = total - len(self.empty_bins[backend])
        verdict = self._verdict(backend).upper()
        return [backend, verdict, f"{self.examples[backend]:,}", f"{hit} of {total}"]
