"""The report of `bittrue sim`, as an object, as text, as JSON and as HTML."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from bittrue.base.text import counted, printable, table
from bittrue.check.layers import LayerRow
from bittrue.check.result import BackendResult
from bittrue.check.verdict import BaseReport, Remarks, Verdict, worst_exit_code
from bittrue.golden.importers.load import KERNELS, matching
from bittrue.pages.render import render


@dataclass(frozen=True)
class Report(BaseReport):
    target: str
    layers: int
    samples: int
    quantized: bool  # real values were given for an 8-bit input
    macs: int  # for one sample
    match: str | None
    rounding: Sequence[str]
    backends: Mapping[str, BackendResult]
    expect: BackendResult | None  # the user's expected output, against the golden model's
    runtime: BackendResult | None  # the real runtime's tensors, against the golden model's
    remarks: Remarks
    outputs: Mapping[str, NDArray[Any]] = field(repr=False)  # by backend, and "golden"
    # Why each N/A backend did not run.
    inapplicable: Mapping[str, str] = field(default_factory=dict)
    model: Sequence[LayerRow] = field(default=(), repr=False)
    replay: str | None = None  # the command that repeats the whole run

    @property
    def exit_code(self) -> int:
        return worst_exit_code(row.exit_code for row in self.rows.values())

    @property
    def verdict(self) -> Verdict:
        return Verdict.worst(row.verdict for row in self.rows.values())

    def _fields(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "target": self.target,
            "layers": self.layers,
            "samples": self.samples,
            "macs": self.macs,
            "match": self.match,
            "kernels": self.match and KERNELS[self.match],
            "rounding": list(self.rounding),
            "backends": {name: result.to_json() for name, result in self.backends.items()},
            "inapplicable": dict(self.inapplicable),
            "expect": self.expect and self.expect.to_json(),
            "runtime": self.runtime and self.runtime.to_json(),
        }

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        return render("sim", report=self, facts=self._facts())

    def _summary(self) -> list[str]:
        return [f"{printable(self.target)}: {', '.join(self._facts())}", *self._table()]

    def _facts(self) -> list[str]:
        return [
            counted(self.layers, "layer"),
            counted(self.samples, "sample")
            + (" quantized from real values" if self.quantized else ""),
            f"{counted(self.macs, 'MAC')} a sample",
            *([f"rounding {' and '.join(self.rounding)}"] if self.rounding else []),
            *([matching(self.match)] if self.match else []),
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
            cells.append([name, result.verdict.upper(), outputs, *(work or ("", "")), time, folder])
        cells += [[name, "N/A", *[""] * 5] for name in self.inapplicable]
        remarks = [list(result.annotations()) for result in self.rows.values()]
        remarks += [[reason] for reason in self.inapplicable.values()]
        titles, *lines = table(cells, "<<>>+><")
        yield titles
        for line, said in zip(lines, remarks, strict=True):
            yield line
            yield from (f"  {printable(remark)}" for remark in said)

    def _details(self) -> Iterator[str]:
        for name, result in self.rows.items():
            if result.verdict is Verdict.FAIL:
                yield f"\n{name}: {result.mismatch or result.error}"
                if result.replay:
                    yield f"  replay: {result.replay}"
