"""Checks whether undefined bits really change a kernel's results, by trying other values for them.

Following undefined bits is cautious. A library that works on a partial tile computes on the rest
too, branches on it, and may add it to a sum and take it off again, all without harm.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from bittrue.sim.machine.processor import Processor, Settings
from bittrue.sim.microcode.layout import Plane, State, Tolerance
from bittrue.sim.microcode.memory import Memory
from bittrue.sim.microcode.microops import JUNK, Flag, Op, column

TOLERANT: Settings = {State.TOLERANCE: Tolerance.COMPUTED}
# As integers and as floats: zero, -1 and NaN, nearly the greatest, and a different one everywhere.
_OTHER_JUNK = (
    (0, 0),
    (0xFFFF_FFFF_FFFF_FFFF, 0),
    (0x7F7F_7F7F_7F7F_7F7F, 0),
    (0x3F81_4127_3F81_4127, 0x9E37_79B9_7F4A_7C15),
)


def is_harmless(result: Processor, rerun: Callable[[Settings], Memory | None]) -> bool:
    """`result` has finished a TOLERANT run. `rerun` gives nothing if the kernel then faults."""
    for junk, stride in _OTHER_JUNK:
        other = rerun({State.TOLERANCE: Tolerance.ALL, State.JUNK: junk, State.JUNK_STRIDE: stride})
        if other is None:
            return False
        for region, (ours, theirs) in enumerate(
            zip(result.memory.contents, other.contents, strict=True)
        ):
            # Junk that reached a buffer as it was has been accepted as padding.
            differs = (ours != theirs) & (ours != JUNK & 0xFF)
            if differs.any() and result.plan.polls:
                span, messages = result.touched(region, [Plane.STRONG], 0, _message_sites(result))
                differs[span] &= ~messages
            if differs.any():
                return False
    return True


def _message_sites(processor: Processor) -> NDArray[np.int64]:
    """The atomic stores. What the last tile of a look-back publishes with one, no block reads."""
    ops, flags, sites = (processor.image.code[:, column(name)] for name in ("op", "flags", "width"))
    atomic = flags & (Flag.STRONG | Flag.UPDATE) == Flag.STRONG
    return sites.compress((ops == Op.STORE) & atomic)
