"""Injected faults that are killed, on three seeds that the tests were not tuned on."""

from collections.abc import Iterator

from figure import Figure

import bittrue

SEEDS = (7101, 7102, 7103)
SAMPLES = {"the RTL": ("rtl", 106), "the four streams": ("ptx,sass,rdna,air", 100)}


def measure() -> Iterator[Figure]:
    for name, (backend, count) in SAMPLES.items():
        for seed in SEEDS:
            report = bittrue.mutate(backend, mutants=count, seed=seed)
            share = 100 * report.killed / report.counted
            yield Figure(f"killed of {report.counted} in {name}, seed {seed}", share, "%", 97)
