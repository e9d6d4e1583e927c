"""How far a board climbed."""

from collections.abc import Sequence
from dataclasses import dataclass

from bittrue.base.text import counted
from bittrue.check.compare import Mismatch
from bittrue.check.verdict import Verdict
from bittrue.errors import BittrueError


@dataclass(frozen=True)
class Rung:
    name: str
    verdict: Verdict = Verdict.NOT_RUN
    seconds: float = 0.0
    detail: str = ""
    advice: str = ""  # what to check next


@dataclass(frozen=True)
class Climb:
    rungs: Sequence[Rung]
    error: BittrueError | None = None
    mismatch: Mismatch | None = None
    cycles: int | None = None  # of the board's first whole run
    vectors: int = 0  # runs that gave the right output
    retries: int = 0
    unchecked: Sequence[str] = ()  # the layers that the host runs

    @property
    def passed(self) -> bool:
        return self.error is None

    @property
    def exit_code(self) -> int:
        return self.error.exit_code if self.error else 0

    @property
    def failed(self) -> Rung | None:
        return next((rung for rung in self.rungs if rung.verdict == Verdict.FAIL), None)

    def __str__(self) -> str:
        width, lines = max(len(rung.name) for rung in self.rungs), []
        for rung in self.rungs:
            first, *more = rung.detail.split("\n")
            verdict = rung.verdict if rung.verdict == Verdict.NOT_RUN else rung.verdict.upper()
            lines.append(f"{rung.name:<{width}}  {verdict}  {first}".rstrip())
            more += [f"Next: {rung.advice}"] if rung.advice else []
            lines += [f"  {line}" for line in more]
        if self.retries:
            lines.append(f"The link had to repeat {counted(self.retries, 'request')}.")
        return "\n".join(lines)
