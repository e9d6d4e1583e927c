"""Planted faults killed by 600 examples, with more inputs and fixed designs than fuzz uses."""

from collections.abc import Iterator

from figure import Figure

import bittrue


def measure() -> Iterator[Figure]:
    reports = bittrue.mutate("rtl", mutants=74), bittrue.mutate("ptx,sass,rdna,air", mutants=80)
    for name, report in zip(("the RTL", "the four streams"), reports, strict=True):
        yield Figure(f"killed in {name}", 100 * report.killed / report.counted, "%")
    counted = sum(report.counted for report in reports)
    killed = [each for report in reports for each in report.mutants if each.verdict == "killed"]
    at_once = sum(each.examples == 1 for each in killed)
    yield Figure("killed by the first example", 100 * at_once / counted, "%")
    yield Figure("counted", counted, "mutants", at_least=300)
    yield Figure("killed", 100 * len(killed) / counted, "%", at_least=95)
