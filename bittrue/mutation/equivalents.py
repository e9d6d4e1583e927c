"""The survivors that a written reason shows to be equivalent."""

import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

from bittrue.mutation.report import Mutant


def explained(mutant: Mutant) -> Mutant:
    reason = reasons().get(f"{mutant.file}:{mutant.line} {mutant.after}".strip())
    if reason and mutant.verdict == "survived":
        return replace(mutant, verdict="equivalent", detail=reason)
    return mutant


@cache
def reasons() -> dict[str, str]:
    """By "FILE:LINE", and then the line as the mutant has it."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {site: each["reason"] for each in table["equivalent"] for site in each["mutants"]}
