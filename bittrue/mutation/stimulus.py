"""The campaign's examples, drawn once in each process."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bittrue.check.case import Example
from bittrue.fuzzing.campaign import SHARD_SIZE
from bittrue.fuzzing.shard import Draw, Shard, draw


@dataclass(frozen=True)
class Stimulus:
    seed: int
    examples: int


@cache
def drawn(stimulus: Stimulus) -> list[Draw]:
    """Return what `bittrue fuzz` draws with the same seed and count."""
    found: list[Draw] = []
    for number, start in enumerate(range(0, stimulus.examples, SHARD_SIZE)):
        size = min(stimulus.examples - start, SHARD_SIZE)
        draw(Shard(stimulus.seed, number, size, ()), found.append)
    return found


def variety(example: Example) -> int:
    """Count the different values that the first layer gives."""
    return len(np.unique(example.golden[len(example.inputs)]))
