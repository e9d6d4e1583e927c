"""The campaign's examples, drawn once in each process."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bittrue.check.case import Example
from bittrue.fuzzing.campaign import SHARD_SIZE
from bittrue.fuzzing.shard import Shard, draw


@dataclass(frozen=True)
class Stimulus:
    seed: int
    examples: int


@cache
def drawn(stimulus: Stimulus) -> list[tuple[int, Example]]:
    """Those of `bittrue fuzz` with the same seed and count, each after its shard's number."""
    examples: list[tuple[int, Example]] = []
    for number, start in enumerate(range(0, stimulus.examples, SHARD_SIZE)):
        found: list[Example] = []
        size = min(stimulus.examples - start, SHARD_SIZE)
        draw(Shard(stimulus.seed, number, size, ()), lambda each: found.append(each.integer))  # noqa: B023
        examples += [(number, example) for example in found]
    return examples


def variety(example: Example) -> int:
    """How many different values the first layer gives."""
    return len(np.unique(example.golden[len(example.inputs)]))
