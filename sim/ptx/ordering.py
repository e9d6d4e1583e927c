"""Reads a PTX instruction's place in the memory model from its modifiers."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Program, move
from bittrue.sim.microcode.values import BOOL
from bittrue.sim.semantics.sync import fence_step

MNEMONICS = frozenset({"ld", "st", "atom", "red", "mbarrier", "fence", "membar"})
_BOTH = Flag.ACQUIRE | Flag.RELEASE
_ORDERS = {"relaxed": 0, "acquire": Flag.ACQUIRE, "release": Flag.RELEASE}
_ORDERS |= {"acq_rel": _BOTH, "sc": _BOTH}
_MBARRIER_ORDERS = dict.fromkeys(("arrive", "arrive_drop"), Flag.RELEASE)
_MBARRIER_ORDERS |= dict.fromkeys(("test_wait", "try_wait"), Flag.ACQUIRE)
_UNCACHED = {"volatile", "cg", "cv", "wt"}  # ptxas compiles them all as it does relaxed accesses


class _Ordering(NamedTuple):
    before: int = 0  # the flags of a fence, if there is one
    loads: int = 0
    stores: int = 0
    after: int = 0


@lru_cache(maxsize=4096)
def _ordering(opcode: str, clustered: bool) -> _Ordering:
    name, *modifiers = opcode.split(".")
    order = next((_ORDERS[word] for word in modifiers if word in _ORDERS), None)
    # A cluster of several blocks is given the scope of the device.
    narrow = "cta" in modifiers or ("cluster" in modifiers and not clustered)
    scope = Flag.NARROW if name == "mbarrier" or narrow else 0
    if name in ("fence", "membar"):
        if "proxy" in modifiers:
            return _Ordering()
        return _Ordering(before=(order or _BOTH) | scope)
    if order is None and name in ("ld", "st"):
        uncached = bool(_UNCACHED & {*modifiers}) and "nc" not in modifiers
        return _Ordering(0, Flag.VOLATILE, Flag.VOLATILE | Flag.STRONG) if uncached else _Ordering()
    if order is None:
        order = sum(_MBARRIER_ORDERS.get(word, 0) for word in modifiers)
    access = 0 if name == "mbarrier" else scope | Flag.STRONG
    before, after = (order & side and side | scope for side in (Flag.RELEASE, Flag.ACQUIRE))
    return _Ordering(before, access, access, after)


def applies(opcode: str) -> bool:
    return any(_ordering(opcode, False))


@contextmanager
def as_spelt(program: Program, opcode: str, guard: Operand | None) -> Iterator[None]:
    """Marks the accesses that are emitted within. A release or an acquire adds a fence."""
    before, loads, stores, after = _ordering(opcode, program.cluster != (1, 1, 1))
    if before:
        program.emit(fence_step(before), guard=guard)
    if after and guard:  # the result may replace the guard
        program.emit(move(BOOL), [program.state("takes part")], [guard])
        guard = program.state("takes part")
    first = program.step
    yield
    if loads:
        program.mark(first, loads=loads, stores=stores)
    if after:
        program.emit(fence_step(after), guard=guard)
