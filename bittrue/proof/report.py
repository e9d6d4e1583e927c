"""The report of `bittrue prove`, as an object, as text, as JSON, as HTML and as JUnit XML."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from bittrue.base.text import printable, table
from bittrue.check.verdict import BaseReport, Remarks, Verdict, worst_exit_code
from bittrue.pages.render import render
from bittrue.proof.result import Property, Standing
from bittrue.regression import junit
from bittrue.regression.results import Check, Result


@dataclass(frozen=True)
class ProofReport(BaseReport):
    target: str
    design: str  # the top module
    properties: Mapping[str, Property]
    tools: Mapping[str, str]  # each tool's version
    replay: str | None
    remarks: Remarks

    @property
    def exit_code(self) -> int:
        return worst_exit_code(each.exit_code for each in self.properties.values())

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(each.verdict for each in self.properties.values())

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in self.properties.values())

    @property
    def _tally(self) -> str:
        counts = Counter(each.standing for each in self.properties.values())
        return ", ".join(f"{counts[each]} {each}" for each in reversed(Standing) if counts[each])

    def _fields(self) -> dict[str, Any]:
        properties = {name: asdict(each) for name, each in self.properties.items()}
        names = {"target": self.target, "design": self.design}
        return names | {"properties": properties, "tools": self.tools, "replay": self.replay}

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        return render("prove", report=self, tally=self._tally)

    def to_junit(self) -> str:
        checks = tuple(
            Check(
                name,
                each.verdict,
                each.seconds,
                "\n".join([f"{each.standing}: {each.detail}", *each.files]),
                each.exit_code,
            )
            for name, each in self.properties.items()
        )
        result = Result(self.design, checks, replay=self.replay, remarks=self.remarks)
        return junit.to_xml(self.target, [result], None)

    def _summary(self) -> Iterator[str]:
        yield printable(f"{self.target}: {self.design}")
        rows = [
            [
                name,
                each.standing.upper(),
                f"{each.seconds:.2f} s",
                "" if each.exit_code else each.detail,
            ]
            for name, each in self.properties.items()
        ]
        yield from map(printable, table([["property", "result", "time", "for"], *rows], "<<><"))
        yield from (f"  {line}" for line in self.unchecked)

    def _details(self) -> Iterator[str]:
        for name, each in self.properties.items():
            if each.exit_code:
                yield ""
                yield from map(printable, f"{name}: {each.detail}".split("\n"))
                yield from (printable(f"  {path}") for path in each.files)
        yield f"{self._tally} in {self.seconds:.1f} s"
