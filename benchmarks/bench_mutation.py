"""The share of planted faults that a campaign of 600 examples catches."""

from collections.abc import Iterator

from figure import Figure

import bittrue


def measure() -> Iterator[Figure]:
    reports = bittrue.mutate("rtl", mutants=50), bittrue.mutate("ptx,sass,rdna,air", mutants=80)
    for name, report in zip(("the RTL", "the four streams"), reports, strict=True):
        yield Figure(f"killed in {name}", 100 * report.killed / report.counted, "%")
    counted = sum(report.counted for report in reports)
    yield Figure("counted", counted, "mutants", at_least=300)
    yield Figure("killed", 100 * sum(each.killed for each in reports) / counted, "%", at_least=95)
