"""The survivors that a written reason shows to be equivalent."""

import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

from bittrue.mutation.report import Mutant

Site = tuple[str, str, str]


def explained(mutant: Mutant) -> Mutant:
    reason = reasons().get(site(mutant))
    if reason and mutant.verdict == "survived":
        return replace(mutant, verdict="equivalent", detail=reason, shown_by="reason")
    return mutant


def site(mutant: Mutant) -> Site:
    """Leave out the line, because a module's lines move as it is edited."""
    return mutant.file, mutant.before, mutant.after


@cache
def reasons() -> dict[Site, str]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {tuple(site): each["reason"] for each in table["equivalent"] for site in each["mutants"]}
