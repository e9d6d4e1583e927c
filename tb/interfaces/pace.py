"""Stall patterns: when the bench offers data, and when it accepts data."""

import random
from dataclasses import dataclass

LONGEST_PAUSE = 300  # cycles; enough to overflow an 8-bit timer


@dataclass(frozen=True)
class Pace:
    """A stall pattern.

    `source` and `sink` are the probability of a pause after a transfer. With None, that probability
    itself changes at random.
    """

    name: str
    source: float | None = 0
    sink: float | None = 0
    idle: float = 0  # between runs
    waits_for_valid: bool = False  # ready stays low until valid, as AXI allows
    stop: int = 0  # cycles for which sinks take nothing at first
    restarts: bool = False  # keep start high for a second run, where that is legal


EAGER = Pace("at full speed")
RANDOM = Pace("under random stalls", None, None, 0.5)
SLOW_SOURCE = Pace("with a gap after each input", source=1, idle=1)
SLOW_SINK = Pace("with a slow sink", sink=1, waits_for_valid=True)
RESTARTED = Pace("with the start held for a second run", restarts=True)


class Pauses:
    """The pauses of one channel."""

    def __init__(self, rng: random.Random) -> None:
        self._rng, self._drift = rng, 0.5

    def next(self, chance: float | None) -> int:
        if chance == 0:
            return 0
        rng = self._rng
        if chance is None:
            if rng.random() < 1 / 32:
                self._drift = rng.choice((0, 0.1, 0.5, 0.9))
            chance = self._drift
        if rng.random() >= chance:
            return 0
        return rng.randint(1, rng.choice((3,) * 28 + (20, 20, 70, LONGEST_PAUSE)))
