"""A damaged asynchronous instruction is refused, reported or run, and crashes nothing."""

import random
import re

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from support import hopper
from support.hopper import tensor_map

TRIALS = 10
CHOSEN = re.compile(r"bulk|wgmma|cluster|mbarrier|async|SYNCS|UTMA|UBLK|GMMA|CGABAR|WARPGROUP|STAS")
WORD = re.compile(r"[\w%:]+")
X = np.arange(768, dtype=np.int32)
MAP = (
    tensor_map("x", "u8", [64, 48], [64], [32, 32]),
    tensor_map("x", "u8", [64, 48], [64], [32, 8]),
)
LAUNCHES = {"pipeline": ((*MAP, "y", 2, 0), 2, 160), "ring": ("xy", 3, 64)}


def damaged(text, name, rng):
    start = re.search(rf"(entry|Function :) {name}\b", text).end()
    own = re.split(r"\.entry|Function :", text[start:])[0]
    lines = [line for line in re.findall(r"[^\n;]+;", own) if CHOSEN.search(line)]
    line, words = rng.choice(lines), WORD.findall(" ".join(lines))
    word = rng.choice(list(WORD.finditer(line)))
    new = rng.choice(["", "0", "0xffffffff", "URZ", rng.choice(words), rng.choice(words)])
    edited = line[: word.start() - (not new)] + new + line[word.end() :]
    return text[:start] + text[start:].replace(line, edited, 1)


@pytest.mark.parametrize("isa", hopper.ISAS)
@pytest.mark.parametrize("name", LAUNCHES)
def test_damage_gets_a_clear_error_or_none(isa, name, monkeypatch):
    rng, (args, grid, block), refused = random.Random(0), LAUNCHES[name], 0
    load = hopper.load
    monkeypatch.setattr(hopper, "load", lambda text, *rest: load(damaged(text, name, rng), *rest))
    for _ in range(TRIALS):
        try:
            hopper.run(isa, name, args, {"x": X, "y": np.zeros(1024, np.int32)}, grid, block)
        except (InputError, ExecutionError):
            refused += 1
    assert refused
