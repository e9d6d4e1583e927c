"""Decide whether matching the expected buffers is a real pass, given what the kernel stored.

An element that is never stored matches if its initial value is the expected one. That is correct
for an input, for padding, for a guard and for the rest of a partly updated table. It proves nothing
if the output buffer already held the answers.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.base.files import Arrays
from bittrue.base.text import counted
from bittrue.golden.ops.floats import is_float
from bittrue.sim.microcode.footprint import Footprint


@dataclass
class Coverage:
    compared: int = 0  # expected elements that the kernel stored
    failures: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


class _Expected:
    """An expected buffer's elements, by what the kernel did with each."""

    def __init__(self, array: NDArray[Any], footprint: Footprint) -> None:
        self.shape, self.values = array.shape, array.ravel()
        self.stored = _by_element(footprint.stored, array.size)
        loaded = _by_element(footprint.loaded, array.size)
        self.is_input = bool(loaded.any() and not self.stored.any())
        self.skipped = ~(self.stored | loaded | self.is_input)

    def skips_only_filler(self) -> bool:
        """Tells whether the skipped elements are zeros, NaNs, or a value that no result has."""
        skipped = self.values[self.skipped]
        if not skipped.any() or (skipped != skipped).all():
            return True
        repeated = len(skipped) > 1 and (skipped == skipped[0]).all()
        return bool(repeated and not (self.values[self.stored] == skipped[0]).any())

    def has_results(self) -> bool:
        """Tells whether something was stored that differs from the filler."""
        stored, filler = self.values[self.stored], self.values[self.skipped][:1]
        return bool(stored.size and (not filler.size or (stored != filler).any()))

    def differs_from(self, initial: NDArray[Any]) -> NDArray[np.bool_]:
        """Mark the elements whose initial value is not exactly the expected one."""
        if initial.size != self.values.size or not (
            is_float(initial.dtype) and is_float(self.values.dtype)
        ):
            return np.zeros(self.values.size, bool)
        with np.errstate(all="ignore"):
            began, wanted = initial.ravel(), self.values.astype(initial.dtype)
            return np.asarray((began != wanted) & (began == began))

    def never_stored(self, which: NDArray[np.bool_]) -> str:
        if which.all():
            return "never stored by any thread"
        first = list(map(int, np.unravel_index(which.argmax(), self.shape)))
        return f"{which.sum():,} of {counted(which.size, 'element')} never stored, first at {first}"


def coverage(
    expected: Arrays,
    footprints: Mapping[str, Footprint],
    preloaded: Collection[str],
    initial: Arrays,
) -> Coverage:
    """Check what was stored in buffers that match. `preloaded` ones matched before the run."""
    buffers = {name: _Expected(array, footprints[name]) for name, array in expected.items()}
    others = [n for n, each in footprints.items() if n not in expected and each.stored.any()]
    shown = any(name not in preloaded or each.has_results() for name, each in buffers.items())
    # A kernel that works in place may rightly store nothing, but then it has read its data.
    idle = not others and all(each.is_input for each in buffers.values())
    found = Coverage(sum(int(each.stored.sum()) for each in buffers.values()))
    for name, each in buffers.items():
        answers = name in preloaded and not (shown and each.skips_only_filler())
        missed = each.skipped & each.differs_from(initial[name])
        if not answers and missed.any():
            found.failures.append(
                f"{name}: {each.never_stored(missed)}; "
                "they are expected to change, and match only within the tolerance"
            )
        elif answers and each.skipped.any():
            found.failures.append(
                f"{name}: {each.never_stored(each.skipped)}; "
                "it matches only because the inputs already hold the expected values"
                + (" (if it is an unread input, do not expect it)" if each.skipped.all() else "")
            )
        elif not each.stored.all():
            found.unchecked.append(
                f"{name}: {each.never_stored(~each.stored)}, so checked only to be unchanged"
            )
    if expected and not (found.compared or found.failures or idle):
        stores = f"; it stores to {', '.join(others)}" if others else ""
        found.failures.append(f"{', '.join(expected)}: never stored by any thread{stores}")
    if expected:
        found.unchecked += [f"{name}: stored, but not expected" for name in others]
    return found


def _by_element(marks: NDArray[np.bool_], count: int) -> NDArray[np.bool_]:
    size = len(marks) // max(count, 1)
    if size in (1, 2, 4, 8):  # far quicker than reducing a short axis
        return marks.view(f"u{size}").astype(bool)
    return np.asarray(marks.reshape(count, size).any(axis=1))
