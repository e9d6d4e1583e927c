"""Checks whether undefined bits really change a kernel's results, by trying other values for them.

Following undefined bits is cautious. A library that works on a partial tile computes on the rest
too, branches on it, and may add it to a sum and take it off again, all without harm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.machine.processor import Processor, Settings
from bittrue.sim.microcode.layout import ORDER_WINDOW, Plane, Region, State, Tolerance
from bittrue.sim.microcode.microops import JUNK, Flag, Op, column

TOLERANT: Settings = {State.TOLERANCE: Tolerance.COMPUTED}
# As integers and as floats: zero, -1 and NaN, nearly the greatest, and a different one everywhere.
_OTHER_JUNK = (
    (0, 0),
    (0xFFFF_FFFF_FFFF_FFFF, 0),
    (0x7F7F_7F7F_7F7F_7F7F, 0),
    (0x3F81_4127_3F81_4127, 0x9E37_79B9_7F4A_7C15),
)


Contents = dict[int, NDArray[np.uint8]]  # by region


class Start(NamedTuple):
    """A part of a launch: the settings that choose its blocks, and memory before them."""

    blocks: Settings
    contents: Contents


WHOLE = Start({}, {})


def written_contents(processor: Processor) -> Contents:
    written = np.flatnonzero(processor.regions[:, Region.WRITTEN]).tolist()
    return {region: processor.memory.contents[region].copy() for region in written}


def first_use(result: Processor, before_last: Contents | None) -> Start:
    """The part that has to run again, if it is small. Often only the last tile is partial."""
    plan, window = result.plan, ORDER_WINDOW if result[State.SEED] else 1
    first = (plan.blocks - result[State.JUNK_FROM_END]) // window * window
    end = min(result[State.JUNK_END] + -result[State.JUNK_END] % window, plan.blocks)
    blocks: Settings = {State.NEXT_BLOCK: first, State.END_BLOCK: end}
    if not plan.ordered:  # the run has shown that its blocks are independent
        return Start(blocks, {}) if 2 * (end - first) <= plan.blocks else WHOLE
    is_last = before_last is not None and first == plan.blocks - 1 and window == 1
    return Start(blocks, before_last or {}) if is_last else WHOLE


def is_harmless(result: Processor, rerun: Callable[[Settings], Processor | None]) -> bool:
    """`result` has finished a TOLERANT run. `rerun` gives nothing if the kernel then faults."""
    for junk, stride in _OTHER_JUNK:
        other = rerun({State.TOLERANCE: Tolerance.ALL, State.JUNK: junk, State.JUNK_STRIDE: stride})
        if other is None:
            return False
        for region, (ours, theirs) in enumerate(
            zip(result.memory.contents, other.memory.contents, strict=True)
        ):
            if not (differs := ours != theirs).any():
                continue
            differs &= ours != JUNK & 0xFF  # junk that arrives as it was is padding
            if result.plan.polls:
                sites = _message_sites(result)
                for span, messages in result.history(region).touched([Plane.STRONG], 0, sites):
                    differs[span] &= ~messages
            if differs.any():
                return False
    return True


def _message_sites(processor: Processor) -> NDArray[np.int64]:
    """The atomic stores. What the last tile of a look-back publishes with one, no block reads."""
    ops, flags, sites = (processor.image.code[:, column(name)] for name in ("op", "flags", "width"))
    atomic = flags & (Flag.STRONG | Flag.UPDATE) == Flag.STRONG
    return sites.compress((ops == Op.STORE) & atomic)
