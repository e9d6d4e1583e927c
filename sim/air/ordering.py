"""Metal's barriers and fences, and the order and scope of its atomics.

An operand that is not a constant is taken to order all that it could.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from bittrue.isa.air.syntax import Constant, Instruction, Operand
from bittrue.sim.air.scope import Scope, expect
from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.model import MemoryModel, Words
from bittrue.sim.microcode.program import Definition
from bittrue.sim.semantics import sync

_FENCE = "atomic_thread_fence"
MODEL = MemoryModel(
    lockstep=True,
    words=Words("a threadgroup_barrier", "", _FENCE, _FENCE, "mem_threadgroup", "mem_device"),
)
_DEVICE, _THREADGROUP = 1, 2  # among mem_flags
_DEVICE_SCOPE, _SEQUENTIAL = 2, 5
_BOTH = Flag.ACQUIRE | Flag.RELEASE
_ORDERS = {0: 0, 1: Flag.ACQUIRE, 2: Flag.ACQUIRE, 3: Flag.RELEASE}  # the rest are both


def _value(operand: Operand, otherwise: int) -> int:
    return operand.value or 0 if isinstance(operand, Constant) else otherwise


def _order(operand: Operand) -> int:
    return _ORDERS.get(_value(operand, _SEQUENTIAL), _BOTH)


def _scope(operand: Operand) -> int:
    return 0 if _value(operand, _DEVICE_SCOPE) == _DEVICE_SCOPE else Flag.NARROW


@cache
def _barrier(memory: int) -> Definition:
    flags = Flag.ALIGNED | Flag.BLOCK_ALIGNED
    flags |= Flag.SKIPS_SHARED * (not memory & _THREADGROUP)
    flags |= Flag.SKIPS_BUFFERS * (not memory & _DEVICE)
    return Definition(lambda: sync.barrier(flags=flags))


def barrier(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    expect(call, "void (i32, i32)", "void (i32, i32, i32)")
    # The active lanes of a simdgroup run in step already.
    whole_group = stem == "air.wg.barrier"
    scope.program.emit(
        _barrier(_value(call.operands[0], -1)) if whole_group else sync.fence_step(0)
    )


def fence(scope: Scope, call: Instruction, stem: str, suffixes: list[str]) -> None:
    expect(call, "void (i32, i32, i32)")
    flags, order, reach = call.operands
    memory = _value(flags, -1)
    narrow = _scope(reach) if memory & _DEVICE else Flag.NARROW
    orders = _order(order) if memory & (_DEVICE | _THREADGROUP) else 0
    scope.program.emit(sync.fence_step(orders | narrow))


@contextmanager
def of_atomic(scope: Scope, operands: Sequence[Operand], *, swaps: bool) -> Iterator[None]:
    """`operands` start with the order; a compare-and-swap has a second, for when it fails."""
    program, order, reach = scope.program, _order(operands[0]), _scope(operands[1 + swaps])
    if order & Flag.RELEASE:
        program.emit(sync.fence_step(Flag.RELEASE | reach))
    first = program.step
    yield
    program.mark(first, loads=reach, stores=reach)
    if order & Flag.ACQUIRE:
        program.emit(sync.fence_step(Flag.ACQUIRE | reach))
