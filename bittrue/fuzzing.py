"""Seeded random layers through the backends, until one fails."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bittrue import backends
from bittrue.device.card import open_card
from bittrue.errors import InputError
from bittrue.golden import validate
from bittrue.progress import showing
from bittrue.report import Report
from bittrue.simulation import simulate
from bittrue.text import JSON_FORMAT, counted

if TYPE_CHECKING:
    from bittrue.strategies import Case

MAX_EXAMPLES = 100_000


@dataclass(frozen=True)
class FuzzReport:
    """It is true if every layer passed."""

    seed: int
    examples: Mapping[str, int]  # the layers that each row passed
    card: str | None = None
    failure: Report | None = None
    case: str | None = None  # the layer that failed, and its input

    @property
    def exit_code(self) -> int:
        return 0 if self.failure is None else self.failure.exit_code

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    def to_json(self) -> dict[str, Any]:
        return {
            "format": JSON_FORMAT,
            "passed": self.passed,
            "seed": self.seed,
            "examples": dict(self.examples),
            "card": self.card,
            "failure": None if self.failure is None else self.failure.to_json(),
            "case": self.case,
        }

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        lines = [f"seed {self.seed}" + (f", with {self.card}" if self.card else "")]
        lines += [f"  {name}: {counted(n, 'layer')} passed" for name, n in self.examples.items()]
        if self.failure is None:
            return "\n".join([*lines, "PASS"])
        errors = (f"{n}: {r.error}" for n, r in self.failure.rows.items() if r.verdict == "ERROR")
        return "\n".join([*lines, "", str(self.failure), *errors, str(self.case)])


def fuzz(
    backend: str | Sequence[str] = "all",
    *,
    examples: int = 100,
    seed: int = 0,
    device: bool = False,
    progress: bool = False,
) -> FuzzReport:
    """Checks `examples` random layers as `simulate` does, and stops at the first that fails."""
    names = backends.select(backend)
    if not names:
        raise InputError("fuzzing needs a backend besides the golden model")
    examples = validate.integer("examples", examples, (1, MAX_EXAMPLES))
    seed = validate.integer("seed", seed, (0, 2**63 - 1))
    card = open_card(names).name if device else None
    passes = Counter[str]()
    with showing(progress) as status:
        status("drawing layers")
        for number, case in enumerate(_draw(examples, seed), 1):
            status(f"layer {number} of {examples}")
            report = simulate(case.layer, names, input=case.input, seed=seed, device=device)
            passes.update({name: int(row.passed) for name, row in report.rows.items()})
            if not report:
                return FuzzReport(seed, dict(passes), card, report, repr(case))
    return FuzzReport(seed, dict(passes), card)


def _draw(examples: int, seed: int) -> list["Case"]:
    import hypothesis

    from bittrue import strategies

    drawn: list[Case] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.cases())
    def collect(case: strategies.Case) -> None:
        drawn.append(case)

    collect()
    return drawn
