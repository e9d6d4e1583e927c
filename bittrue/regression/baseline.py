"""Cycle baselines: the recorded cycle counts that a suite's tests must not exceed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from bittrue.base import files, schema
from bittrue.check.verdict import Remarks, Verdict
from bittrue.errors import ExecutionError, InputError
from bittrue.regression.results import Check, Result, broken

FORMAT = 1


class _Baseline(schema.Table, frozen=True):
    format: int
    cycles: dict[str, Annotated[int, msgspec.Meta(gt=0)]]


def read(path: Path) -> dict[str, int]:
    return schema.read(path, _Baseline, FORMAT).cycles


def update(path: Path, cycles: Mapping[str, int]) -> None:
    """Save these counts, and keep the file's others, as a run may cover only part of a suite."""
    if not cycles:
        raise InputError(f"{path} was not written, as no test passed with a cycle count")
    merged = {**(read(path) if path.is_file() else {}), **cycles}
    document = {"format": FORMAT, "cycles": dict(sorted(merged.items()))}
    files.write(path, json.dumps(document, indent=2).encode() + b"\n")


def checked(baseline: Mapping[str, int], result: Result) -> Result:
    """Return the result with a check of its cycles against the baseline."""
    now, before = result.cycles, baseline.get(result.name)
    if now is None and (before is None or result.verdict != Verdict.PASS):
        return result
    if now is None or before is None:
        lacks = (
            "this run has no exact count" if before else "the baseline has no count for this test"
        )
        check = Check("baseline", Verdict.SKIPPED, detail=lacks)
        remarks = result.remarks | Remarks(unchecked=(f"cycles not checked: {check.detail}",))
        return result.having(checks=(*result.checks, check), remarks=remarks)
    if now > before:
        growth = f"the cycles grew from {before:,} to {now:,}, by {now / before - 1:.2%}"
        check = broken("baseline", ExecutionError(growth))
    else:
        fall = f"the cycles fell from {before:,} to {now:,}"
        check = Check("baseline", Verdict.PASS, detail=fall if now < before else "")
    notes = (*result.notes, check.detail) if check.detail and not check.exit_code else result.notes
    return result.having(checks=(*result.checks, check), notes=notes)
