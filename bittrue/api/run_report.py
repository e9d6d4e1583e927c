"""The report of `bittrue run`, as an object, as text and as JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any

from bittrue.base.demangle import demangle
from bittrue.base.files import Arrays
from bittrue.base.text import counted, printable
from bittrue.check.verdict import NO_REMARKS, BaseReport, Remarks, Verdict
from bittrue.errors import ExecutionError
from bittrue.listing.stats import Stats


@dataclass(frozen=True)
class RunReport(BaseReport):
    """The result of one launch. It is true if there was no hazard and every buffer matched."""

    kernel: str
    buffers: Arrays = field(default_factory=dict, repr=False)
    instructions: int = 0
    seconds: float = 0.0  # spent executing, without decoding
    compared: int = 0  # expected elements that the kernel stored
    failures: tuple[str, ...] = ()  # the hazard, or else each buffer that differs or was not stored
    hazard: str | None = None
    checks_off: tuple[str, ...] = ()
    stats: Stats | None = field(default=None, repr=False)
    card: str | None = None  # the GPU that ran it too
    remarks: Remarks = NO_REMARKS
    seed: int = 0  # of the last schedule that was run, which the other fields describe
    schedules: int = 1  # how many schedules were run
    printed: str = field(default="", repr=False)  # by the kernel, with printf

    @property
    def exit_code(self) -> int:
        return ExecutionError.exit_code if self.failures else 0

    @property
    def verdict(self) -> Verdict:
        if self.failures:
            return Verdict.FAIL
        return Verdict.PASS if self.compared else Verdict.RAN

    def _fields(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict.value,
            "kernel": self.kernel,
            "demangled": demangle(self.kernel),
            "seed": self.seed,
            "schedules": self.schedules,
            "seconds": self.seconds,
            "instructions": self.instructions,
            "compared": self.compared,
            "failures": list(self.failures),
            "hazard": self.hazard,
            "checks_off": list(self.checks_off),
            "stats": self.stats and asdict(self.stats),
            "card": self.card,
            "printed": self.printed,
        }

    def _summary(self) -> list[str]:
        off = (f"check off: {check}" for check in self.checks_off)
        card = [f"also run on {self.card}, and compared with the interpreter"] if self.card else []
        lines = [
            f"{demangle(self.kernel)}: {self._headline()}",
            *card,
            *(self.failures or self.unchecked),
            *self._schedule(),
            *off,
        ]
        return [
            *("\t".join(map(printable, line.split("\t"))) for line in self.printed.splitlines()),
            "\n  ".join(map(printable, lines)),
            *([f"\n{self.stats}"] if self.stats else []),
        ]

    def _schedule(self) -> list[str]:
        if self.failures:
            return [f"repeat this schedule with --seed {self.seed}"] if self.seed else []
        seeds = f"seeds {self.seed - self.schedules + 1} to {self.seed}"
        return [f"in each of {self.schedules:,} schedules, {seeds}"] if self.schedules > 1 else []

    def _headline(self) -> str:
        if self.failures:
            return self.verdict.name
        work = f"{counted(self.instructions, 'instruction')} in {self.seconds * 1000:,.1f} ms"
        compared = counted(self.compared, "element") if self.compared else "nothing"
        return f"{self.verdict.name}, {work}, {compared} compared"
