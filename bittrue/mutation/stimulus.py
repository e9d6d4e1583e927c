"""The campaign's examples, drawn once in each process."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from hypothesis import Phase

from bittrue.fuzzing.campaign import SHARD_SIZE
from bittrue.fuzzing.example import Example
from bittrue.fuzzing.shard import Shard, _draw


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
        _draw(Shard(stimulus.seed, number, size, ()), found.append, Phase.generate)
        examples += [(number, example) for example in found]
    return examples


def variety(example: Example) -> int:
    """How many different values the first layer gives."""
    return len(np.unique(example.golden[len(example.inputs)]))
