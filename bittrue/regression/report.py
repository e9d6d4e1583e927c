"""The report of `bittrue regress`, as an object, as text, as JSON, as HTML and as JUnit XML."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from bittrue.base import files
from bittrue.base.text import counted, printable, table
from bittrue.bringup import dut, ladder
from bittrue.check.verdict import INTERRUPTED, BaseReport, Remarks, Verdict, worst_exit_code
from bittrue.errors import ToolError
from bittrue.pages.render import render
from bittrue.regression import baseline, junit
from bittrue.regression.results import Result, broken

RUNGS = (*ladder.RUNGS, *dut.DUT_RUNGS)

_NOT_IN_JSON = ("ladder", "model", "timing", "heat", "by_layer", "remarks")
_TALLIES: dict[Verdict, str] = {
    Verdict.PASS: "passed",
    Verdict.FAIL: "failed",
    Verdict.ERROR: "could not be tried",
    Verdict.SKIPPED: "skipped",
    Verdict.NOT_RUN: "not run",
}


@dataclass(frozen=True)
class RegressReport(BaseReport):
    suite: str
    on: str  # where the tests ran, in words
    seconds: float
    tests: Mapping[str, Result]
    interrupted: bool
    error: str | None  # what ended it early
    remarks: Remarks

    @property
    def exit_code(self) -> int:
        early = ToolError.exit_code if self.error else INTERRUPTED if self.interrupted else 0
        return worst_exit_code([early, *(result.exit_code for result in self.tests.values())])

    @property
    def verdict(self) -> Verdict:
        ended = [Verdict.ERROR] if self.error else []
        return Verdict.worst([*ended, *(result.verdict for result in self.tests.values())])

    def _fields(self) -> dict[str, Any]:
        return {
            "suite": self.suite,
            "on": self.on,
            "seconds": self.seconds,
            "interrupted": self.interrupted,
            "error": self.error,
            "tests": {name: _as_json(result) for name, result in self.tests.items()},
        }

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        summaries = {name: _checks_in_brief(result) for name, result in self.tests.items()}
        shown = {"tally": self._tally, "ending": self._ending, "summaries": summaries}
        return render("regress", report=self, rungs=RUNGS, **shown)

    def to_junit(self) -> str:
        ending = broken("the run", ToolError(self._ending)) if self._ending else None
        return junit.to_xml(self.suite, list(self.tests.values()), ending)

    def save_baseline(self, path: files.PathLike) -> None:
        """Records the cycles of the tests that passed, and keeps the file's other counts."""
        passing = [result for result in self.tests.values() if result.verdict == Verdict.PASS]
        baseline.update(Path(path), {each.name: each.cycles for each in passing if each.cycles})

    def _summary(self) -> Iterator[str]:
        yield printable(f"{self.suite}: {counted(len(self.tests), 'test')} on {self.on}")
        yield from map(printable, self._table())

    def _details(self) -> Iterator[str]:
        yield from map(printable, self._failures())
        ending = f"; {self._ending}, and --failed resumes it" if self._ending else ""
        yield printable(f"{self._tally} in {self.seconds:.1f} s{ending}")

    @property
    def _tally(self) -> str:
        verdicts = Counter(result.verdict for result in self.tests.values())
        return ", ".join(f"{verdicts[v]} {words}" for v, words in _TALLIES.items() if verdicts[v])

    @property
    def _ending(self) -> str | None:
        return self.error or ("the run was interrupted" if self.interrupted else None)

    def _table(self) -> Iterator[str]:
        rows = [["test", "verdict", "cycles", "time", "checks"]]
        for name, result in self.tests.items():
            ran = result.verdict not in (Verdict.SKIPPED, Verdict.NOT_RUN)
            time = "kept" if result.kept else (f"{result.seconds:.2f} s" if ran else "")
            cycles = "" if result.cycles is None else f"{result.cycles:,}"
            rows.append(
                [
                    printable(name),
                    result.verdict.upper(),
                    cycles,
                    time,
                    printable(_checks_in_brief(result)),
                ]
            )
        titles, *lines = table(rows, "<<>><")
        yield titles
        for line, result in zip(lines, self.tests.values(), strict=True):
            yield line
            yield from (f"  {line}" for line in result.remarks.unchecked)
            yield from (f"  note: {note}" for note in result.notes)

    def _failures(self) -> Iterator[str]:
        """Yield each failure. If only one test ran on a board, also yield its bring-up steps."""
        ran = [
            r for r in self.tests.values() if r.verdict not in (Verdict.SKIPPED, Verdict.NOT_RUN)
        ]
        tried = [each for each in ran if not each.kept]
        alone = len(tried) == 1 and tried[0].ladder
        shown = [each for each in ran if each.exit_code or (alone and each in tried)]
        for result in shown:
            yield ""
            if result.ladder:
                yield f"{result.name}:"
                yield from (f"  {line}" for line in result.ladder.split("\n"))
            for check in result.checks:
                if check.exit_code and check.name not in RUNGS:
                    yield from f"{printable(result.name)}, {check.name}: {check.detail}".split("\n")
            if result.exit_code:
                yield f"  replay: {result.replay}"
        if shown:
            yield ""


def _checks_in_brief(result: Result) -> str:
    if result.verdict in (Verdict.SKIPPED, Verdict.NOT_RUN):
        return result.checks[0].detail
    if failed := [check.name for check in result.checks if check.exit_code]:
        return f"failed: {', '.join(failed)}"
    passed = [check.name for check in result.checks if check.verdict == Verdict.PASS]
    words = [name for name in passed if name not in RUNGS]
    if rungs := len(passed) - len(words):
        words.append(counted(rungs, "bring-up step"))
    if result.retries:
        words.append(counted(result.retries, "repeated request"))
    return ", ".join(words)


def _as_json(result: Result) -> dict[str, Any]:
    checks = [_fields(check) for check in result.checks]
    derived = {"verdict": result.verdict, "seconds": result.seconds, **result.remarks.to_json()}
    return {**derived, **_fields(result), "notes": list(result.notes), "checks": checks}


def _fields(struct: msgspec.Struct) -> dict[str, Any]:
    return {k: v for k, v in msgspec.structs.asdict(struct).items() if k not in _NOT_IN_JSON}
