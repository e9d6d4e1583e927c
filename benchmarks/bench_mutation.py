"""Injected faults that are killed, on three seeds that the tests were not tuned on."""

from collections.abc import Iterator

from figure import Figure

import bittrue

SEEDS = (1798758186, 1798758187, 1798758188)
SAMPLES = {"the RTL": ("rtl", 120), "the four streams": ("ptx,sass,rdna,air", 100)}


def measure() -> Iterator[Figure]:
    for name, (backend, count) in SAMPLES.items():
        for seed in SEEDS:
            report = bittrue.mutate(backend, mutants=count, seed=seed)
            share = 100 * report.killed / report.counted
            yield Figure(f"killed of {report.counted} in {name}, seed {seed}", share, "%", 97)
