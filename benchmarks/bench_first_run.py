"""From a bare clone of HEAD and empty caches to a verdict."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from figure import ROOT, Figure, seconds


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        clone, cache = Path(folder, "clone"), str(Path(folder, "cache"))
        seconds("git", "clone", ROOT, clone)
        env = os.environ | dict.fromkeys(
            ("BITTRUE_CACHE", "PIP_CACHE_DIR", "XDG_CACHE_HOME"), cache
        )

        def sim(*settings: str) -> float:
            return seconds("make", "sim", "ARGS=", *settings, cwd=clone, env=env)

        yield Figure("make sim TARGET=conv2d, first run", sim("TARGET=conv2d"), "s", at_most=180)
        yield Figure("make sim TARGET=conv2d, again", sim("TARGET=conv2d"), "s", at_most=5)
        new_shape = sim("TARGET=linear", "BACKEND=rtl")
        yield Figure("a new RTL shape (linear), built and run", new_shape, "s", at_most=5)
