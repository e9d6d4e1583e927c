"""SYNCS and its kin, which work on mbarriers. Their meaning is read from ptxas's use of them."""

from functools import partial

from bittrue.sim.microcode.layout import Proxy
from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.values import BOOL, I64, U32, U64, Value, select, store
from bittrue.sim.sass.table import (
    CLUSTER,
    GLOBAL,
    SHARED,
    Entry,
    Parameter,
    Role,
    define,
    entry,
    family,
    flag,
)
from bittrue.sim.semantics import mbarrier, sync
from bittrue.sim.semantics.asynchronous import fence_proxies
from bittrue.sim.semantics.matrix import as_one_wave
from bittrue.sim.semantics.spaces import atomic

# The arrivals (A) and the bytes (T): none, one, or R for the register's number. X negates it.
_COUNTS = {"": "1R", **{f".A{a}T{t}": a + t for a, t in ("10", "R0", "0R", "0X", "01")}}


def _initialise(address: Value, word: Value) -> Value:
    with as_one_wave():
        store(address, word)
    sync.fence(Flag.RELEASE | Flag.NARROW)  # ptxas leaves nothing of fence.mbarrier_init
    return word


define("SYNCS.EXCH.64", (SHARED, U64), (Parameter(U64, Role.UNIFORM),), _initialise)
define("SYNCS.CCTL.IV", (SHARED,), (), mbarrier.invalidate)


@family("SYNCS.ARRIVE.TRANS64", flag(".RED"), flag(".TMASK"), flag(".OPTOUT"), _COUNTS)
def _arrival(anywhere: bool, early: bool, drops: bool, counts: str) -> Entry:
    def function(address: Value, number: Value) -> Value:
        meanings: dict[str, Value | int] = {"0": 0, "1": 1, "R": number, "X": -number.to(I64)}
        arrivals, bytes = (meanings[letter] for letter in counts)
        if counts[0] != "0":
            sync.fence(Flag.RELEASE | Flag.NARROW)
        old = mbarrier.update(address, arrivals, dropped=arrivals if drops else 0, bytes=bytes)
        if early:
            mbarrier.check_incomplete(old, number)
        return old

    return entry((CLUSTER if anywhere else SHARED, U32), (U64,), function)


@family("SYNCS.PHASECHK.TRANS64", flag(".TRYWAIT"))
def _test(_: bool) -> Entry:
    def function(address: Value, state: Value) -> Value:
        ended = mbarrier.has_ended(address, state >> 31)
        sync.fence(Flag.ACQUIRE | Flag.NARROW)
        return ended

    return entry((SHARED, U32), (BOOL,), function)


@family("ARRIVES.LDGSTSBAR.64", {".ARVCNT": (1, 0), ".TRANSCNT": (0, -1)})
def _after_copies(counts: tuple[int, int]) -> Entry:
    def function(address: Value) -> None:
        sync.wait_copies(0, U32.max)
        sync.fence(Flag.RELEASE | Flag.NARROW)
        mbarrier.update(address, counts[0], bytes=counts[1])

    return entry((SHARED,), (), function)


def _ampere_arrival(address: Value) -> Value:
    """Before sm_90 the word has no bytes, and ptxas reads and writes it with plain instructions.

    Its low half is 2^30 less the expected arrivals. Its high half is 2^31 less the pending ones,
    so that the last carries into the phase.
    """

    def arrived(old: Value) -> Value:
        new = old + (1 << 32)
        refill = (new.field(0, 32) + (1 << 30)).field(0, 31) << 32
        return select(new.field(32, 31) == 0, new | refill, new)

    return atomic(address, U64, arrived)


define("ATOMS.ARRIVE.64", (SHARED,), (U64,), _ampere_arrival)


def _ampere_after_copies(address: Value) -> None:
    sync.wait_copies(0, U32.max)
    sync.fence(Flag.RELEASE | Flag.NARROW)
    _ampere_arrival(address)


define("ARRIVES.LDGSTSBAR.64", (SHARED,), (), _ampere_after_copies)

# The first is all that is left of a fence of both spaces, after a MEMBAR.
define("FENCE.VIEW.ASYNC.S", (), (), partial(fence_proxies, Proxy.ASYNC_SHARED, Proxy.ASYNC_GLOBAL))
define("FENCE.VIEW.ASYNC.G", (), (), partial(fence_proxies, Proxy.ASYNC_GLOBAL))
define("UTMACCTL.IV", (GLOBAL,), (), lambda _: fence_proxies(Proxy.TENSOR_MAP))
define("UTMACCTL.PF", (GLOBAL,), (), lambda _: None)
