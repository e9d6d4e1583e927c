"""Sorts the failures of a user's own design by cause, and shrinks an input within its cause."""

import contextlib
import re
import time
from dataclasses import replace

from bittrue.base import interrupts
from bittrue.check.compare import Mismatch
from bittrue.check.dut import DutCheck
from bittrue.check.dut_inputs import Codes, Inputs
from bittrue.check.result import BackendResult
from bittrue.fuzzing.check import Failure
from bittrue.fuzzing.dut.shrink import shrink
from bittrue.golden.graph import Tensors

SHRINK_SECONDS = 30
_WRONG = "wrong values"


class Causes:
    """Groups wrong values by bug pattern: some pattern explains every member of a group."""

    def __init__(self, check: DutCheck, inputs: Inputs) -> None:
        self._check, self._inputs = check, inputs
        self._suspects: dict[str, list[str]] = {}

    def failure(self, result: BackendResult) -> Failure | None:
        """Under the cause of a group that it fits, if there is one."""
        if result.error:
            if interrupts.requested():  # a farm's signal reaches the simulator too
                return None
            what = re.split(r"[,:(]", str(result.error).removeprefix(f"{self._check.dut.top} "))[0]
            cause = re.sub(r"(?<![\w.])(0x\w+|-?\d+\b)", "N", what).strip()
            return Failure("rtl", cause, str(result.error))
        if not (mismatch := result.mismatch):
            return None
        cause, named = self._group(mismatch)
        shown = replace(mismatch, explained_by=mismatch.explained_by and tuple(named))
        return Failure("rtl", cause, str(shown), mismatch.heat)

    def _group(self, mismatch: Mismatch) -> tuple[str, list[str]]:
        for cause, suspects in self._suspects.items():
            if fitting := [name for name in suspects if name in (mismatch.explained_by or ())]:
                return cause, fitting
        return _WRONG, []

    def record(self, golden: Tensors, effort: float) -> Failure | None:
        """Runs an example, whose failure may narrow a group's suspects or start a group."""
        result = self._check.run(golden, effort)
        if (mismatch := result.mismatch) and mismatch.explained_by:
            cause, fitting = self._group(mismatch)
            cause = cause if fitting else f"{_WRONG} {len(self._suspects)}"
            self._suspects[cause] = fitting or list(mismatch.explained_by)
        return self.failure(result)

    def shrunk(self, failure: Failure, codes: Codes, effort: float) -> tuple[Failure, Codes]:
        deadline = time.monotonic() + SHRINK_SECONDS

        def fails(candidate: Codes) -> bool:
            nonlocal failure, codes
            if interrupts.requested() or time.monotonic() > deadline:
                raise TimeoutError
            golden = self._inputs.golden([candidate])
            found = self.failure(self._check.run(golden, effort, confirm=False))
            if found is None or found.cause != failure.cause:
                return False
            failure, codes = found, candidate
            return True

        with contextlib.suppress(TimeoutError):
            shrink(codes, self._inputs.zeros, fails)
        return failure, codes

    def title(self, cause: str) -> str:
        suspects = self._suspects.get(cause)
        return f"{_WRONG}: {' or '.join(suspects)}" if suspects else cause
