"""How an ISA's memory model departs from the common one, and what its listings cannot show."""

from collections.abc import Hashable
from enum import StrEnum
from typing import NamedTuple


class Lost(StrEnum):
    """The checks that a listing may have lost too much for."""

    SHARED_BOUNDS = (
        "overruns from one shared variable into another, as the listing has only their total"
    )
    LOCAL_BOUNDS = "overruns from one local array into another, as the listing has only their total"
    REGISTER_ARRAYS = "overruns of local arrays that the compiler has put in registers"
    DIVISION = "integer division by zero, as the compiler has expanded each division"
    VOLATILE = "volatile in place of a barrier, as the listing spells volatile and atomic alike"
    FLAGS = "races on flags, as the listing does not mark every volatile or atomic access"
    SCOPES = "the scope of atomics and releases, as the listing does not give it"
    STALLS = "stall counts, as they were measured only on sm_90, and not on this architecture"
    PEER_EXIT = "blocks that exit before others have used them, as a cluster barrier is relaxed"
    ATOMIC_STORES = "races between stores that may be atomic, as the listing spells both alike"
    EARLY_RETURN = "barriers that threads skip on their way out, as an early return looks the same"
    PADDING = "unset members of a struct that is copied, as its padding looks the same"


class Words(NamedTuple):
    """What a report tells the kernel's author to write."""

    barrier: str = "__syncthreads()"
    wave_barrier: str = "__syncwarp()"
    block_fence: str = "__threadfence_block()"
    fence: str = "__threadfence()"
    shared_flag: str = ""  # where a barrier's flags choose the memory that it orders
    buffer_flag: str = ""


class MemoryModel(NamedTuple):
    lockstep: bool = False  # the lanes of a wave cannot run apart
    implicit_acquire: bool = False  # within a block, acquiring takes no instruction
    implicit_release: bool = False  # nor does releasing, unless stores to buffers are unfinished
    words: Words = Words()
    lane_masks: tuple[str, ...] = ()  # the registers that switch lanes off, in place of branches
    wave_guards: tuple[Hashable, ...] = ()  # those that guard most instructions, and mostly hold
