"""Every module bench."""

from functools import cache

from bittrue.mutation.benches import (
    addressing,
    dma,
    formula,
    link,
    rounding,
    storage,
    streaming,
    units,
)
from bittrue.mutation.benches.bench import Bench


@cache
def all_benches() -> list[Bench]:
    return [
        *rounding.BENCHES,
        *units.BENCHES,
        *formula.BENCHES,
        *addressing.BENCHES,
        *storage.benches(),
        *streaming.BENCHES,
        *link.BENCHES,
        *dma.BENCHES,
    ]
