"""The address spaces as a definition sees them, and atomic access to any of them."""

from collections.abc import Callable

from bittrue.sim.layout import CONSTANT_TAG, LOCAL_REGION, REGION_SHIFT, SHARED_REGION
from bittrue.sim.microops import Flag, Op
from bittrue.sim.trace import current
from bittrue.sim.values import U32, U64, Type, Value, access, apply, constant, micro_op, store

SHARED, LOCAL = SHARED_REGION << REGION_SHIFT, LOCAL_REGION << REGION_SHIFT


def shared(offset: Value) -> Value:
    """The generic address of a 32-bit offset into shared memory."""
    return offset.to(U32).to(U64) + SHARED


def local(offset: Value) -> Value:
    return offset.to(U32).to(U64) + LOCAL


def is_shared(address: Value) -> Value:
    return address.to(U64) >> REGION_SHIFT == SHARED_REGION


def is_local(address: Value) -> Value:
    return address.to(U64) >> REGION_SHIFT == LOCAL_REGION


def is_constant(address: Value) -> Value:
    return address.to(U64) >= CONSTANT_TAG


def is_global(address: Value) -> Value:
    return ~(is_shared(address) | is_local(address) | is_constant(address))


def atomic(
    address: Value, type: Type, update: Callable[[Value], Value], offset: Value | int = 0
) -> Value:
    """Replaces a value in memory with `update` of it, a lane at a time, and gives the old one."""
    trace, old = current(), apply(Op.MOVE, type, constant(0, U64))
    read = access(Op.LOAD, type, address, offset, flags=Flag.ORDERED)
    trace.perform(micro_op(Op.FIRST_LANE, U32))
    trace.perform(read._replace(dst=old.slot))  # unforced, so each turn fills in its own lane
    store(address, update(old).view(type), offset, ordered=True)
    trace.perform(micro_op(Op.NEXT_LANE, U32))
    return old
