"""PTX's instructions on mbarrier objects."""

from functools import cache

from bittrue.isa.ptx.syntax import Instruction
from bittrue.sim.microcode.mbarrier_word import PHASE
from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import I64, U64, Value
from bittrue.sim.ptx.control import check_modifiers
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.table import QUALIFIERS, instruction, state_space
from bittrue.sim.ptx.transfer import SHARED
from bittrue.sim.semantics import mbarrier
from bittrue.sim.semantics.sync import FINISH_COPIES, fence_step

QUALIFIERS["mbarrier"] = f"{SHARED}|release|acquire|relaxed|cta|cluster"
_ARRIVALS = {"arrive": False, "arrive_drop": True}


@instruction("mbarrier.init.b64", "= address u32")
def initialise(address: Value, count: Value) -> None:
    mbarrier.check_own(address)
    mbarrier.initialise(address, count)


@instruction("mbarrier.inval.b64", "= address")
def invalidate(address: Value) -> None:
    mbarrier.invalidate(address)


@instruction("mbarrier.{drop}.b64", "b64 = address u32?", drop=_ARRIVALS)
def arrive(address: Value, count: Value | int = 1, *, drop: bool) -> Value:
    mbarrier.check_place(address)
    return mbarrier.update(address, count, dropped=count if drop else 0)


@instruction("mbarrier.{drop}.noComplete.b64", "b64 = address u32", drop=_ARRIVALS)
def arrive_early(address: Value, count: Value, *, drop: bool) -> Value:
    state = arrive(address, count, drop=drop)
    mbarrier.check_incomplete(state, count)
    return state


@instruction("mbarrier.{drop}.expect_tx.b64", "b64 = address u32", drop=_ARRIVALS)
def arrive_expecting(address: Value, bytes: Value, *, drop: bool) -> Value:
    mbarrier.check_place(address)
    return mbarrier.update(address, 1, dropped=int(drop), bytes=bytes)


@instruction("mbarrier.{sign}.b64", "= address u32", sign={"expect_tx": 1, "complete_tx": -1})
def count_bytes(address: Value, bytes: Value, *, sign: int) -> None:
    mbarrier.check_place(address)
    mbarrier.update(address, bytes=bytes.to(I64) * sign)


@instruction("mbarrier.test_wait.parity.b64", "pred = address u32")
@instruction("mbarrier.try_wait.parity.b64", "pred = address u32 u32?")
def phase_has_ended(address: Value, parity: Value, *patience: Value) -> Value:
    mbarrier.check_own(address)
    return mbarrier.has_ended(address, parity)


@instruction("mbarrier.test_wait.b64", "pred = address b64")
@instruction("mbarrier.try_wait.b64", "pred = address b64 u32?")
def state_has_ended(address: Value, state: Value, *patience: Value) -> Value:
    return phase_has_ended(address, state >> PHASE)


@instruction("mbarrier.pending_count.b64", "u32 = b64")
def pending_count(state: Value) -> Value:
    return mbarrier.pending(state)


@cache
def _arrival(count: int) -> Definition:
    def arrival(address: Value) -> None:
        mbarrier.update(address, count)

    return Definition(arrival, (U64,))


def after_copies(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    """cp.async.mbarrier.arrive. Without .noinc, it adds the arrival that it then makes."""
    modifiers = check_modifiers(scope, instruction, f"async|mbarrier|arrive|noinc|b64|{SHARED}")
    (operand,) = scope.operands(instruction, 1)
    address = scope.address(operand, state_space(instruction.opcode))
    scope.program.emit(FINISH_COPIES, guard=guard)
    scope.program.emit(fence_step(Flag.RELEASE | Flag.NARROW), guard=guard)
    scope.program.emit(_arrival(int("noinc" in modifiers)), (), [address], guard)
