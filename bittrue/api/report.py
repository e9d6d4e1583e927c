"""What a simulation found, as an object, as text, as JSON and as HTML."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from bittrue.base.text import JSON_FORMAT, counted, printable, table
from bittrue.check.layers import LayerRow
from bittrue.check.result import BackendResult
from bittrue.pages.render import render


@dataclass(frozen=True)
class Report:
    """It is true if it passed, so `assert simulate(...)` checks what it seems to."""

    target: str
    layers: int
    samples: int
    macs: int  # for one sample
    match: str | None
    rounding: Sequence[str]
    backends: Mapping[str, BackendResult]
    expect: BackendResult | None  # the user's expected output, held to the golden model's
    runtime: BackendResult | None  # likewise the real runtime's tensors
    caveats: Sequence[str]
    warnings: Sequence[str]
    outputs: Mapping[str, NDArray[Any]] = field(repr=False)  # by backend, and "golden"
    inapplicable: Mapping[str, str] = field(default_factory=dict)  # why each of these did not run
    model: Sequence[LayerRow] = field(default=(), repr=False)
    replay: str | None = None  # the whole run

    @property
    def exit_code(self) -> int:
        """A failure outranks a backend that could not be tried."""
        return min(filter(None, (row.exit_code for row in self.rows.values())), default=0)

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def to_json(self) -> dict[str, Any]:
        return {
            "format": JSON_FORMAT,
            "passed": self.passed,
            "target": self.target,
            "layers": self.layers,
            "samples": self.samples,
            "macs": self.macs,
            "match": self.match,
            "rounding": list(self.rounding),
            "backends": {name: result.to_json() for name, result in self.backends.items()},
            "inapplicable": dict(self.inapplicable),
            "expect": self.expect and self.expect.to_json(),
            "runtime": self.runtime and self.runtime.to_json(),
            "caveats": list(self.caveats),
            "warnings": list(self.warnings),
        }

    def to_html(self) -> str:
        """One page that needs no other file, no script and no network."""
        return render("sim", report=self, facts=self._facts())

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        heading = f"{printable(self.target)}: {', '.join(self._facts())}"
        noted = (f"caveat: {caveat}" for caveat in self.caveats)
        return "\n".join([heading, *self._table(), *noted, *self._failures()])

    def _facts(self) -> list[str]:
        return [
            counted(self.layers, "layer"),
            counted(self.samples, "sample"),
            f"{counted(self.macs, 'MAC')} a sample",
            *([f"rounding {' and '.join(self.rounding)}"] if self.rounding else []),
            *([f"matching {self.match}"] if self.match else []),
        ]

    @property
    def rows(self) -> dict[str, BackendResult]:
        others = {"expect": self.expect, str(self.match): self.runtime}
        return {**self.backends, **{name: row for name, row in others.items() if row}}

    def _table(self) -> Iterator[str]:
        if not self.rows:
            yield "only the golden model ran, so nothing was compared"
            return
        cells = [["backend", "verdict", "outputs", "work", "", "time", "files"]]
        for name, result in self.rows.items():
            work = [cell for unit, count in result.work.items() for cell in (f"{count:,}", unit)]
            outputs, time = f"{result.compared:,}", f"{result.seconds:.2f} s"
            folder = printable(result.folder or "")
            cells.append([name, result.verdict, outputs, *(work or ("", "")), time, folder])
        cells += [[name, "N/A", *[""] * 5] for name in self.inapplicable]
        remarks = [list(result.remarks()) for result in self.rows.values()]
        remarks += [[reason] for reason in self.inapplicable.values()]
        titles, *lines = table(cells, "<<>>+><")
        yield titles
        for line, said in zip(lines, remarks, strict=True):
            yield line
            yield from (f"  {printable(remark)}" for remark in said)

    def _failures(self) -> Iterator[str]:
        for name, result in self.rows.items():
            if result.verdict == "FAIL":
                yield f"\n{name}: {result.error or result.mismatch}"
                if result is self.runtime and result.notes:
                    yield f"  {name} has a fault that can cause this: see its note above"
                if result.replay:
                    yield f"  replay: {result.replay}"
