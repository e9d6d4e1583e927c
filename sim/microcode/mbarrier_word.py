"""The fields of an mbarrier's 64-bit word, as the code that ptxas writes lays them out.

The two counts of arrivals are negated.
"""

from typing import NamedTuple

EXPECTED, BYTES, PENDING, PHASE = 1, 21, 43, 63  # where each starts
COUNT_BITS, BYTE_BITS = 20, 21
MAX_ARRIVALS = (1 << COUNT_BITS) - 1


class Outstanding(NamedTuple):
    """What the present phase waits for."""

    arrivals: int
    bytes: int  # negative if more have come than were expected


def initial_word(arrivals: int) -> int:
    return (-arrivals & MAX_ARRIVALS) * (1 << EXPECTED | 1 << PENDING)


def outstanding(word: int) -> Outstanding:
    half = 1 << BYTE_BITS - 1
    return Outstanding(
        -(word >> PENDING) & MAX_ARRIVALS, ((word >> BYTES) + half) % (2 * half) - half
    )
