"""Whole models placed and routed on an ECP5 85k, speed grade 6: over 30 minutes, until cached."""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from figure import ROOT, Figure

import bittrue


class Goal(NamedTuple):
    model: str
    lanes: int
    cycles: int | None = None
    mhz: float | None = None
    dsps: int | None = None
    luts: int | None = None
    microseconds: float | None = None


GOALS = [
    Goal("tinyconv", 16, cycles=20_000, mhz=100, dsps=24, luts=6_000),
    Goal("resnet8", 64, cycles=280_000, mhz=80),
    Goal("kws", 64, cycles=120_000, mhz=80),
    Goal("vww", 64, cycles=350_000),
    Goal("resnet8", 128),
    Goal("resnet8", 256, microseconds=800),
    Goal("ad", 64),
]


def figures(goal: Goal) -> list[Figure]:
    folder = ROOT / "examples" if goal.model == "tinyconv" else Path(os.environ["BITTRUE_MODELS"])
    model, name = folder / f"{goal.model}.tflite", f"{goal.model}, {goal.lanes} lanes:"
    report = bittrue.simulate(model, "rtl", lanes=goal.lanes)
    if not (report.passed and (cycles := report.backends["rtl"].cycles)):
        raise SystemExit(str(report))
    built = bittrue.synthesize(model, lanes=goal.lanes)  # which raises if it does not fit
    return [
        Figure(f"{name} simulated", cycles, "cycles", at_most=goal.cycles),
        Figure("  multipliers busy", 100 * report.macs / (cycles * goal.lanes), "%"),
        Figure("  routed clock", built.fmax_mhz, "MHz", at_least=goal.mhz),
        Figure("  one inference", cycles / built.fmax_mhz, "us", at_most=goal.microseconds),
        Figure("  LUT4s, with carry", built.lut, "", at_most=goal.luts),
        Figure("  DSPs", built.dsp, "", at_most=goal.dsps),
        Figure("  block RAMs", built.bram, ""),
    ]


def measure() -> Iterator[Figure]:
    goals = GOALS
    if not os.environ.get("BITTRUE_MODELS"):
        print("  only tinyconv: BITTRUE_MODELS does not name a folder with the MLPerf Tiny models")
        goals = GOALS[:1]
    with ProcessPoolExecutor() as pool:
        for measured in pool.map(figures, goals):
            yield from measured
