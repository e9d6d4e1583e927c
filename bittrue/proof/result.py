"""The result of trying to prove one property."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from bittrue.check.verdict import Verdict
from bittrue.errors import ExecutionError, ToolError
from bittrue.proof.logic import words
from bittrue.proof.logic.circuit import Frame, SymbolicFrame
from bittrue.proof.logic.values import Model, Values

Explain = Callable[[Sequence[Frame]], str | None]  # says what is wrong with a run, if anything


class Standing(StrEnum):
    """How far a property was proved. The members are in order, worst first."""

    FAILED = "failed"
    UNDECIDED = "undecided"
    BOUNDED = "bounded"  # it holds for some cycles after a reset, and no more is known
    PROVED = "proved"


@dataclass(frozen=True)
class Counterexample:
    inputs: Sequence[Mapping[str, int]]  # in each cycle
    explain: Explain

    @staticmethod
    def of(frames: Sequence[SymbolicFrame], model: Model, explain: Explain) -> "Counterexample":
        """Read the inputs from a model. A variable that it omits takes its lowest value, or 0."""
        order = words.cone(word for frame in frames for word in frame.inputs.values())
        variables = (node for node in order if node.op == "variable")
        lowest = {n: (n.span[0] % (1 << n.width) if n.span else 0, 0) for n in variables}
        values = Values(order, lowest | model)
        rows = [{name: values[word] or 0 for name, word in each.inputs.items()} for each in frames]
        return Counterexample(rows, explain)


@dataclass(frozen=True)
class Finding:
    """A prover's result. Its counterexample, if any, has not been replayed in simulation yet."""

    standing: Standing
    detail: str = ""
    depth: int | None = None  # in cycles, if it is bounded
    counterexample: Counterexample | None = None
    files: Sequence[str] = ()

    @staticmethod
    def refuted(counterexample: Counterexample) -> "Finding":
        return Finding(Standing.FAILED, counterexample=counterexample)


@dataclass(frozen=True)
class Property:
    standing: Standing
    detail: str
    seconds: float
    depth: int | None
    files: Sequence[str]  # the counterexample's inputs and waves

    @property
    def verdict(self) -> Verdict:
        known = {Standing.PROVED: Verdict.PASS, Standing.FAILED: Verdict.FAIL}
        return known.get(self.standing, Verdict.ERROR)

    @property
    def exit_code(self) -> int:
        codes = {Verdict.PASS: 0, Verdict.FAIL: ExecutionError.exit_code}
        return codes.get(self.verdict, ToolError.exit_code)
