"""An mbarrier: a word of shared memory that counts arrivals and bytes, and then flips its phase."""

from bittrue.sim.microcode.layout import REGION_SHIFT, SHARED_REGION
from bittrue.sim.microcode.mbarrier_word import (
    BYTE_BITS,
    BYTES,
    COUNT_BITS,
    EXPECTED,
    MAX_ARRIVALS,
    PENDING,
    PHASE,
)
from bittrue.sim.microcode.microops import Flag, Op
from bittrue.sim.microcode.trace import current
from bittrue.sim.microcode.values import (
    U64,
    Value,
    apply,
    constant,
    micro_op,
    report,
    select,
    store,
)
from bittrue.sim.semantics.asynchronous import each_lane, flagged_load, flagged_store, perform
from bittrue.sim.semantics.spaces import is_cluster_shared

_WAIT = Flag.STRONG | Flag.OPAQUE
_UPDATE = _WAIT | Flag.UPDATE


def _number(value: Value | int) -> Value:
    return constant(value, U64) if isinstance(value, int) else value.to(U64)


def _negated(count: Value) -> Value:
    return (-count).field(0, COUNT_BITS)


def pending(word: Value) -> Value:
    return _negated(word >> PENDING)


def awaited_bytes(word: Value) -> Value:
    return word.field(BYTES, BYTE_BITS)


def check_place(address: Value) -> None:
    report(~is_cluster_shared(address), "uses an mbarrier that is not in shared memory")


def initialise(address: Value, count: Value) -> None:
    report(count - 1 >= MAX_ARRIVALS, "needs a count of arrivals from 1 to 2^20 - 1")
    store(address, _negated(count.to(U64)) * (1 << EXPECTED | 1 << PENDING))


def invalidate(address: Value) -> None:
    flagged_store(address, constant(0, U64), _WAIT)  # strong, as the arrivals before it are


def update_in_turn(
    address: Value,
    arrivals: Value | int = 0,
    *,
    dropped: Value | int = 0,
    bytes: Value | int = 0,
    operation: Value | int = 0,
) -> Value:
    """Within `each_lane`, update the word for a thread or a named operation. Return the old word.

    `bytes` more are expected, or with a negative number fewer.
    """
    old, count = flagged_load(address, U64, _UPDATE), _number(arrivals)
    report(count > pending(old), _too_many, pending(old))
    left, expected = pending(old) - count, _negated(old >> EXPECTED) - _number(dropped)
    awaited = (awaited_bytes(old) + _number(bytes)).field(0, BYTE_BITS)
    ends = (left == 0) & (awaited == 0)
    new = (old >> PHASE ^ ends.to(U64)) << PHASE | awaited << BYTES
    new |= _negated(select(ends, expected, left)) << PENDING | _negated(expected) << EXPECTED
    flagged_store(address, new, _UPDATE)
    perform(Op.ARRIVE_ON, address, ends, _number(operation))
    return old


def _too_many(left: int) -> str:
    return (
        f"makes more arrivals than the {left} that its mbarrier's phase still expects: "
        "the count given to mbarrier.init, or the transaction count, is wrong"
    )


def update(
    address: Value, arrivals: Value | int = 0, *, dropped: Value | int = 0, bytes: Value | int = 0
) -> Value:
    """Update the word a lane at a time, and return the one that each lane found."""
    found = apply(Op.MOVE, U64, constant(0, U64))
    with each_lane():
        old = update_in_turn(address, arrivals, dropped=dropped, bytes=bytes)
        current().perform(micro_op(Op.MOVE, U64, old)._replace(dst=found.slot))  # in one lane
    return found


def check_incomplete(old: Value, arrivals: Value) -> None:
    last = (pending(old) == arrivals.to(U64)) & (awaited_bytes(old) == 0)
    report(last, "completes a phase in spite of .noComplete")


def phase(address: Value) -> Value:
    return flagged_load(address, U64, _WAIT) >> PHASE


def has_ended(address: Value, parity: Value) -> Value:
    """Whether the phase of this parity is over. If so, an acquire gains what it released."""
    ended = phase(address) != parity.to(U64) & 1
    perform(Op.TEST_PHASE, address, ended)
    return ended


def check_own(address: Value) -> None:
    elsewhere = address >> REGION_SHIFT != SHARED_REGION
    report(elsewhere, "needs an mbarrier in its own block's shared memory")
