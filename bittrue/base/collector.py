"""Tune Python's garbage collector for work that makes many small objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 50_000  # between collections; Python's default is 700


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Collect less often within this block. Compiling and decoding leave few cycles to collect."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], _ALLOCATIONS), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
