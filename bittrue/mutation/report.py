"""What became of each mutant, as an object, as text and as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from bittrue.base.text import JSON_FORMAT, counted, table
from bittrue.mutation.edits import Edit

Fate = Literal["killed", "survived", "equivalent", "invalid"]
Method = Literal["symbolic", "optimiser", "verilator", "induction"]


@dataclass(frozen=True)
class Mutant:
    backend: str
    kind: str
    file: str  # a module's, or a kernel's kind and the digest of its listing
    line: int
    before: str
    after: str
    verdict: Fate = "survived"
    examples: int = 0  # that it met, the one that killed it included
    detail: str = ""
    shown_by: Method | None = None  # if it is equivalent

    @classmethod
    def of(cls, backend: str, edit: Edit) -> "Mutant":
        before, after = (" ".join(line.split()) for line in (edit.before, edit.after))
        return cls(backend, edit.kind, edit.file, edit.line, before, after)

    def equivalent(self, shown_by: Method, detail: str) -> "Mutant":
        return replace(self, verdict="equivalent", detail=detail, shown_by=shown_by)

    def __str__(self) -> str:
        heading = f"{self.verdict}: {self.backend}, {self.file}, line {self.line}, {self.kind}"
        lines = [heading, f"- {self.before}", self.after and f"+ {self.after}", self.detail]
        return "\n  ".join(filter(None, lines))


@dataclass(frozen=True)
class MutationReport:
    seed: int
    seconds: float
    mutants: Sequence[Mutant]
    interrupted: bool = False
    unmutated: Sequence[str] = ()  # RTL modules that no bench or design of the run has

    @property
    def survivors(self) -> list[Mutant]:
        return [mutant for mutant in self.mutants if mutant.verdict == "survived"]

    @property
    def killed(self) -> int:
        return sum(mutant.verdict == "killed" for mutant in self.mutants)

    @property
    def counted(self) -> int:
        """Neither invalid nor equivalent."""
        return self.killed + len(self.survivors)

    def to_json(self) -> dict[str, Any]:
        totals = {"killed": self.killed, "counted": self.counted}
        return {"format": JSON_FORMAT, **totals, **asdict(self)}

    def __str__(self) -> str:
        heading = f"mutate: seed {self.seed}, {self.seconds:.1f} s, {self.killed:,} killed of "
        heading += counted(self.counted, "counted mutant")
        heading += f" ({self.killed / self.counted:.1%})" if self.counted else ""
        heading += ", interrupted" if self.interrupted else ""
        columns = ["backend", "killed", "survived", "equivalent", "invalid", "at once", "slowest"]
        backends = dict.fromkeys(mutant.backend for mutant in self.mutants)
        rows = table([columns, *map(self._row, backends)], "<>>>>>>")
        equivalent = [mutant for mutant in self.mutants if mutant.verdict == "equivalent"]
        if equivalent:
            methods = Counter(mutant.shown_by for mutant in equivalent).most_common()
            rows.append("equivalent, shown by " + ", ".join(f"{way} {n:,}" for way, n in methods))
        if self.unmutated:
            rows.append("not mutated, as no bench or design has them: " + ", ".join(self.unmutated))
        return "\n".join([heading, *rows, *(f"\n{each}" for each in self.survivors + equivalent)])

    def _row(self, backend: str) -> list[str]:
        own = [mutant for mutant in self.mutants if mutant.backend == backend]
        verdicts = Counter(mutant.verdict for mutant in own)
        needed = [mutant.examples for mutant in own if mutant.verdict == "killed"]
        counts = [len(needed), verdicts["survived"], verdicts["equivalent"], verdicts["invalid"]]
        slowest = counted(max(needed), "example") if needed else "-"
        return [backend, *(f"{count:,}" for count in (*counts, needed.count(1))), slowest]
