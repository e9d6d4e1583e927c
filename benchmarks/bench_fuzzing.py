"""Examples a second, generation included, with the RTL's writable designs already built."""

import random
from collections.abc import Iterator

from figure import Figure

import bittrue

SEED = random.getrandbits(32)  # or a second run would find its fixed designs in the cache


def rate(backend: str, examples: int, jobs: int = 1) -> float:
    report = bittrue.fuzz(backend, examples=examples, seed=SEED, jobs=jobs)
    if not report:
        raise SystemExit(str(report))
    return examples / report.seconds


def measure() -> Iterator[Figure]:
    bittrue.fuzz("rtl", examples=600)  # builds them, from other examples than are timed
    yield Figure("rtl, one core", rate("rtl", 1600), "a second", at_least=50)
    for isa in ("ptx", "sass", "rdna", "air"):
        yield Figure(f"{isa}, one core", rate(isa, 400), "a second", at_least=20)
    alone = rate("all", 1600)
    yield Figure("all five, one core", alone, "a second", at_least=5)
    yield Figure("two jobs are faster by", rate("all", 1600, jobs=2) / alone, "times", at_least=1.7)
