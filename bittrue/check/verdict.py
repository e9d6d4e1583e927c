"""The outcome of every check: a verdict, and the remarks that qualify it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from bittrue.base.text import JSON_FORMAT, printable
from bittrue.errors import BittrueError, ExecutionError

INTERRUPTED = 130  # the exit code, as a shell reports SIGINT


class Verdict(StrEnum):
    """How a check ended, worst first. A report takes the worst verdict of its rows."""

    FAIL = "fail"
    ERROR = "error"  # it could not be tried, so nothing is known
    NOT_RUN = "not run"  # the run ended first, or the board holds another bitstream
    CAVEAT = "caveat"  # it differs only where the runtime defines no exact result
    PASS = "pass"
    RAN = "ran"  # nothing went wrong, and nothing was compared
    SKIPPED = "skipped"

    @classmethod
    def of(cls, error: BittrueError) -> "Verdict":
        return cls.FAIL if error.exit_code == ExecutionError.exit_code else cls.ERROR

    @classmethod
    def worst(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        return min(verdicts, key=list(cls).index, default=cls.RAN)


def worst_exit_code(codes: Iterable[int]) -> int:
    """Combine exit codes. A failed check outranks one that could not be run."""
    return min(filter(None, codes), default=0)


@dataclass(frozen=True)
class Remarks:
    warnings: tuple[str, ...] = ()  # of weak test data, of overflow and from lint
    caveats: tuple[str, ...] = ()  # where the runtime defines no exact result
    unchecked: tuple[str, ...] = ()

    def __or__(self, other: "Remarks") -> "Remarks":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Remarks(*(tuple(dict.fromkeys(ours + theirs)) for ours, theirs in pairs))

    @classmethod
    def of(cls, parts: Iterable[tuple[str, "Remarks"]]) -> "Remarks":
        """Join the remarks of named parts, with each name before its own."""
        joined: dict[str, list[str]] = defaultdict(list)
        for name, remarks in parts:
            for kind, lines in vars(remarks).items():
                joined[kind] += (f"{name}: {line}" for line in lines)
        return cls(**{kind: tuple(lines) for kind, lines in joined.items()})

    def lines(self) -> Iterator[str]:
        yield from self.unchecked
        yield from (f"caveat: {caveat}" for caveat in self.caveats)
        yield from (f"warning: {warning}" for warning in self.warnings)

    def to_json(self) -> dict[str, list[str]]:
        return {kind: list(lines) for kind, lines in vars(self).items()}


NO_REMARKS = Remarks()


class Outcome:
    """The base of results and reports."""

    remarks: Remarks

    @property
    def exit_code(self) -> int:
        raise NotImplementedError

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def warnings(self) -> list[str]:
        return list(self.remarks.warnings)

    @property
    def caveats(self) -> list[str]:
        return list(self.remarks.caveats)

    @property
    def unchecked(self) -> list[str]:
        return list(self.remarks.unchecked)


class BaseReport(Outcome):
    """Adds the remarks to a report's text and JSON, so that neither can leave them out."""

    def __bool__(self) -> bool:
        """Tell whether it passed, so that `assert simulate(...)` is a real check."""
        return self.passed

    def _fields(self) -> dict[str, Any]:
        raise NotImplementedError

    def _summary(self) -> Iterable[str]:
        raise NotImplementedError

    def _details(self) -> Iterable[str]:
        return ()

    def to_json(self) -> dict[str, Any]:
        head = {"format": JSON_FORMAT, "passed": self.passed}
        return head | self._fields() | self.remarks.to_json()

    def text(self) -> str:
        """Return the report without its warnings, which the commands send to standard error."""
        caveats = (f"caveat: {printable(caveat)}" for caveat in self.caveats)
        return "\n".join([*self._summary(), *caveats, *self._details()])

    def __str__(self) -> str:
        return "\n".join([self.text(), *(f"warning: {printable(each)}" for each in self.warnings)])
