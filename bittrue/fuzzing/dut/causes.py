"""Sorts the failures of a user's own design by cause, and shrinks an input within its cause."""

import contextlib
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bittrue.base import interrupts
from bittrue.check.compare import Mismatch
from bittrue.check.diagnosis import diagnose
from bittrue.check.dut import DutCheck
from bittrue.fuzzing.check import Failure
from bittrue.fuzzing.dut.inputs import NEARBY, Inputs
from bittrue.fuzzing.dut.stimuli import Codes, shrink
from bittrue.golden.graph import Tensors

SHRINK_SECONDS = 30
_WRONG = "wrong values"


@dataclass(frozen=True)
class _Outcome:
    golden: Tensors
    failure: Failure | None = None
    got: Tensors = field(default_factory=dict)
    mismatch: Mismatch | None = None

    @property
    def suspects(self) -> Sequence[str]:
        return (self.mismatch and self.mismatch.explained_by) or ()


def _check(check: DutCheck, golden: Tensors, stress: bool) -> _Outcome:
    result = check.run(golden, stress)
    if error := result.error:
        if interrupts.requested():  # a farm's signal reaches the simulator too
            return _Outcome(golden)
        what = re.split(r"[,:(]", str(error).removeprefix(f"{check.dut.top} "))[0]
        cause = re.sub(r"(?<![\w.])-?\d+\b", "N", what).strip()
        return _Outcome(golden, Failure("rtl", cause, str(error)))
    assert result.execution
    mismatch = result.mismatch
    failure = Failure("rtl", _WRONG, str(mismatch), mismatch.heat) if mismatch else None
    return _Outcome(golden, failure, result.execution.tensors, mismatch)


class Causes:
    """Groups wrong values by the usual faults: some fault explains every member of a group."""

    def __init__(self, check: DutCheck, inputs: Inputs) -> None:
        self._check, self._inputs = check, inputs
        self._suspects: dict[str, list[str]] = {}

    def _run(self, golden: Tensors, stress: bool) -> _Outcome:
        return _check(self._check, golden, stress)

    def _known(self, outcome: _Outcome) -> Failure | None:
        """The failure, under the cause of a group that it fits, if there is one."""
        for cause, suspects in self._suspects.items():
            if outcome.failure and set(suspects) & set(outcome.suspects):
                return replace(outcome.failure, cause=cause)
        return outcome.failure

    def record(self, golden: Tensors, stress: bool) -> Failure | None:
        """Runs an example, whose failure may narrow a group's suspects or start a group."""
        outcome = self._run(golden, stress)
        failure = self._known(outcome)
        if failure and (suspects := self._suspects.get(failure.cause)):
            suspects[:] = [name for name in suspects if name in outcome.suspects]
        elif outcome.suspects and (confirmed := self._confirmed(outcome)):
            self._suspects[f"{_WRONG} {len(self._suspects)}"] = confirmed
        return self._known(outcome)

    def shrunk(self, failure: Failure, codes: Codes, stress: bool) -> tuple[Failure, Codes]:
        deadline = time.monotonic() + SHRINK_SECONDS

        def fails(candidate: Codes) -> bool:
            nonlocal failure, codes
            if interrupts.requested() or time.monotonic() > deadline:
                raise TimeoutError
            found = self._known(self._run(self._inputs.golden(candidate), stress))
            if found is None or found.cause != failure.cause:
                return False
            failure, codes = found, candidate
            return True

        with contextlib.suppress(TimeoutError):
            shrink(codes, self._inputs.zeros, fails)
        return failure, codes

    def fails_alone(self, codes: Codes) -> bool:
        with DutCheck(self._check.graph, self._check.dut, self._check.seed) as fresh:
            return not fresh.run(self._inputs.golden(codes)).passed

    def title(self, cause: str) -> str:
        suspects = self._suspects.get(cause)
        return f"{_WRONG}: {' or '.join(suspects)}" if suspects else cause

    def _confirmed(self, outcome: _Outcome) -> list[str]:
        """A few outputs fit some fault by chance, so a suspect must predict nearby inputs too.

        That is all those that pass, but only most in all: a second bug may spoil the others.
        """
        assert outcome.mismatch
        node = next(n for n in self._check.hosted.core.nodes if n.index == outcome.mismatch.layer)
        suspects, fits = list(outcome.suspects), Counter[str]()
        for codes in self._inputs.nearby(outcome.golden):
            if interrupts.requested() or not suspects:
                return []
            near = self._run(self._inputs.golden(codes), stress=False)
            if not near.got:
                return []
            golden = {
                tensor: np.concatenate([outcome.golden[tensor], near.golden[tensor]])
                for tensor in (node.inputs[0], node.output)
            }
            got = np.concatenate([outcome.got[node.output], near.got[node.output]])
            explain_both = diagnose(node, golden, got) or ()
            fits.update(explain_both)
            suspects = [name for name in suspects if near.failure or name in explain_both]
        return [name for name in suspects if 3 * fits[name] >= 2 * len(NEARBY)]
