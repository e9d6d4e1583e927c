"""The address spaces as a definition sees them, and atomic access to any of them."""

from collections.abc import Callable, Sequence

from bittrue.sim.microcode.layout import (
    CONSTANT_TAG,
    FIRST_PEER,
    LOCAL_REGION,
    PEER_MARK,
    RANK_SHIFT,
    REGION_SHIFT,
    SHARED_REGION,
)
from bittrue.sim.microcode.microops import Flag, Op
from bittrue.sim.microcode.trace import current
from bittrue.sim.microcode.values import (
    U32,
    U64,
    Type,
    Value,
    access,
    apply,
    constant,
    micro_op,
    select,
)

SHARED, LOCAL = SHARED_REGION << REGION_SHIFT, LOCAL_REGION << REGION_SHIFT
_UPDATE = Flag.STRONG | Flag.UPDATE


def shared(offset: Value) -> Value:
    """The generic address of a 32-bit offset into shared memory."""
    return offset.to(U32).to(U64) + SHARED


def peer_offset(offset: Value, rank: Value) -> Value:
    """An offset into the cluster's shared memory. One without PEER_MARK is the block's own."""
    return offset | (rank | PEER_MARK) << RANK_SHIFT


def _is_peer(offset: Value) -> Value:
    return offset >> RANK_SHIFT + 4 == PEER_MARK >> 4


def rank_of(offset: Value, own: Value) -> Value:
    return select(_is_peer(offset), offset.field(RANK_SHIFT, 4), own)


def cluster_shared(offset: Value) -> Value:
    """Like `shared`, for an offset that may be another block's."""
    low = offset.to(U32)
    region = select(_is_peer(low), low.field(RANK_SHIFT, 4) + FIRST_PEER, SHARED_REGION)
    return region.to(U64) << REGION_SHIFT | low.to(U64)


def is_cluster_shared(address: Value) -> Value:
    return cluster_shared(address) == address.to(U64)


def same_region(a: Value, b: Value) -> Value:
    return (a ^ b) >> REGION_SHIFT == 0


def local(offset: Value) -> Value:
    return offset.to(U32).to(U64) + LOCAL


def is_shared(address: Value) -> Value:
    return address.to(U64) >> REGION_SHIFT == SHARED_REGION


def is_local(address: Value) -> Value:
    return address.to(U64) >> REGION_SHIFT == LOCAL_REGION


def is_constant(address: Value) -> Value:
    return address.to(U64) >= CONSTANT_TAG


def is_global(address: Value) -> Value:
    return ~(is_cluster_shared(address) | is_local(address) | is_constant(address))


def atomic(
    address: Value, type: Type, update: Callable[[Value], Value], offset: Value | int = 0
) -> Value:
    """Replaces a value in memory with `update` of it, a lane at a time, and gives the old one."""
    return atomic_words(address, type, 1, lambda old: [update(old[0])], offset)[0]


def atomic_words(
    address: Value,
    type: Type,
    count: int,
    update: Callable[[Sequence[Value]], Sequence[Value]],
    offset: Value | int = 0,
) -> list[Value]:
    """Like `atomic`, on adjacent values that are aligned and replaced as one."""
    trace, old = current(), [apply(Op.MOVE, type, constant(0, U64)) for _ in range(count)]
    places = [(offset, count * type.size)]
    places += [(offset + n * type.size, type.size) for n in range(1, count)]
    reads = [access(Op.LOAD, type, address, at, align=align, flags=_UPDATE) for at, align in places]
    trace.perform(micro_op(Op.FIRST_LANE, U32))
    for read, word in zip(reads, old, strict=True):
        trace.perform(read._replace(dst=word.slot))  # unforced, so each turn fills in its own lane
    for word, (at, _) in zip(update(old), places, strict=True):
        trace.perform(access(Op.STORE, type, address, at, word.view(type), flags=_UPDATE))
    trace.perform(micro_op(Op.NEXT_LANE, U32))
    return old
