"""What a simulation found, as an object, as text and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.compare import Mismatch
from bittrue.errors import BittrueError, ExecutionError

JSON_FORMAT = 1


@dataclass(frozen=True)
class BackendResult:
    seconds: float  # to generate, build and run
    compared: int = 0  # outputs, over all layers and samples
    cycles: int | None = None  # for one sample
    instructions: int | None = None  # for one sample
    mismatch: Mismatch | None = None
    error: BittrueError | None = None
    folder: Path | None = None
    replay: str | None = None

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
            "mismatch": self.mismatch and asdict(self.mismatch),
            "error": self.error and str(self.error),
            "folder": self.folder and str(self.folder),
            "replay": self.replay,
        }


@dataclass(frozen=True)
class Report:
    """It is true if it passed, so `assert simulate(...)` checks what it seems to."""

    target: str
    layers: int
    samples: int
    macs: int  # for one sample
    rounding: Sequence[str]
    backends: Mapping[str, BackendResult]
    expect: BackendResult | None  # the user's expected output, held to the golden model's
    warnings: Sequence[str]
    outputs: Mapping[str, NDArray[np.int8]] = field(repr=False)  # by backend, and "golden"

    @property
    def exit_code(self) -> int:
        """A failure outranks a backend that could not be tried."""
        return min(filter(None, (row.exit_code for row in self._rows.values())), default=0)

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
            "rounding": list(self.rounding),
            "backends": {name: result.to_json() for name, result in self.backends.items()},
            "expect": self.expect and self.expect.to_json(),
            "warnings": list(self.warnings),
        }

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        heading = (
            f"{self.target}: {counted(self.layers, 'layer')}, {counted(self.samples, 'sample')}, "
            f"{counted(self.macs, 'MAC')} a sample, rounding {' and '.join(self.rounding)}"
        )
        return "\n".join([heading, *self._table(), *self._failures()])

    @property
    def _rows(self) -> dict[str, BackendResult]:
        return {**self.backends, **({"expect": self.expect} if self.expect else {})}

    def _table(self) -> list[str]:
        if not self._rows:
            return ["only the golden model ran, so nothing was compared"]
        rows = [["backend", "verdict", "outputs", "work", "", "time", "files"]]
        for name, result in self._rows.items():
            work = [cell for unit, count in result.work.items() for cell in (f"{count:,}", unit)]
            outputs, time = f"{result.compared:,}", f"{result.seconds:.2f} s"
            folder = str(result.folder or "")
            rows.append([name, result.verdict, outputs, *(work or ("", "")), time, folder])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        layout = "{:<{}}  {:<{}}  {:>{}}  {:>{}} {:<{}}  {:>{}}  {:<{}}"
        cells = ([item for pair in zip(row, widths, strict=True) for item in pair] for row in rows)
        return [layout.format(*row).rstrip() for row in cells]

    def _failures(self) -> Iterator[str]:
        for name, result in self._rows.items():
            if result.verdict == "FAIL":
                yield f"\n{name}: {result.error or result.mismatch}"
                if result.replay:
                    yield f"  replay: {result.replay}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
