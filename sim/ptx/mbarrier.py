"""PTX mbarrier objects: words of shared memory that count arrivals, and flip a phase."""

from functools import cache

from bittrue.isa.ptx.syntax import Instruction
from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import U32, U64, Value, constant, load, report, select, store
from bittrue.sim.ptx.control import check_modifiers
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.table import QUALIFIERS, instruction, state_space
from bittrue.sim.ptx.transfer import SHARED
from bittrue.sim.semantics.spaces import atomic
from bittrue.sim.semantics.sync import fence_step, wait_copies

QUALIFIERS["mbarrier"] = f"{SHARED}|release|acquire|relaxed|cta|cluster"
# Where the fields start: arrivals pending, arrivals in each phase, bytes pending, and the phase.
_PENDING, _EXPECTED, _BYTES, _PHASE = 0, 20, 40, 63


def _update(
    address: Value, arrivals: Value | int = 0, *, drop: bool = False, bytes: Value | int = 0
) -> Value:
    """Gives the word as it was. The phase ends when no arrivals and no bytes are pending."""
    count, more = (
        n.to(U64) if isinstance(n, Value) else constant(n, U64) for n in (arrivals, bytes)
    )

    def updated(old: Value) -> Value:
        pending, expected = old.field(_PENDING, 20) - count, old.field(_EXPECTED, 20)
        expected = (expected - count if drop else expected).field(0, 20)
        awaited = (old.field(_BYTES, 21) + more).field(0, 21)
        ends = (pending == 0) & (awaited == 0)
        phase = (old >> _PHASE ^ ends.to(U64)) << _PHASE
        pending = select(ends, expected, pending.field(0, 20))
        return phase | awaited << _BYTES | expected << _EXPECTED | pending

    return atomic(address, U64, updated)


@instruction("mbarrier.init.b64", "= address u32")
def initialise(address: Value, count: Value) -> None:
    report(count - 1 >= 2**20 - 1, "needs a count of arrivals from 1 to 2^20 - 1")
    arrivals = count.to(U64)
    store(address, arrivals << _EXPECTED | arrivals)


@instruction("mbarrier.inval.b64", "= address")
def invalidate(address: Value) -> None:
    store(address, constant(0, U64), ordered=True)  # as the arrivals before it are


_ARRIVALS = {"arrive": False, "arrive_drop": True}


@instruction("mbarrier.{drop}.b64", "b64 = address u32?", drop=_ARRIVALS)
def arrive(address: Value, count: Value | int = 1, *, drop: bool) -> Value:
    return _update(address, count, drop=drop)


@instruction("mbarrier.{drop}.noComplete.b64", "b64 = address u32", drop=_ARRIVALS)
def arrive_early(address: Value, count: Value, *, drop: bool) -> Value:
    state = _update(address, count, drop=drop)
    last = (state.field(_PENDING, 20) == count.to(U64)) & (state.field(_BYTES, 21) == 0)
    report(last, "completes a phase in spite of .noComplete")
    return state


@instruction("mbarrier.{drop}.expect_tx.b64", "b64 = address u32", drop=_ARRIVALS)
def arrive_expecting(address: Value, bytes: Value, *, drop: bool) -> Value:
    return _update(address, 1, drop=drop, bytes=bytes)


@instruction("mbarrier.{sign}.b64", "= address u32", sign={"expect_tx": 1, "complete_tx": -1})
def count_bytes(address: Value, bytes: Value, *, sign: int) -> None:
    _update(address, bytes=bytes * sign)


@instruction("mbarrier.test_wait.parity.b64", "pred = address u32")
@instruction("mbarrier.try_wait.parity.b64", "pred = address u32 u32?")
def phase_has_ended(address: Value, parity: Value, *patience: Value) -> Value:
    return load(address, U64, ordered=True) >> _PHASE != parity.to(U64) & 1


@instruction("mbarrier.test_wait.b64", "pred = address b64")
@instruction("mbarrier.try_wait.b64", "pred = address b64 u32?")
def state_has_ended(address: Value, state: Value, *patience: Value) -> Value:
    return phase_has_ended(address, state >> _PHASE)


@instruction("mbarrier.pending_count.b64", "u32 = b64")
def pending_count(state: Value) -> Value:
    return state.field(_PENDING, 20)


_FINISH_COPIES = Definition(lambda: wait_copies(constant(0, U32), constant(U32.max, U32)))


@cache
def _arrival(count: int) -> Definition:
    def arrival(address: Value) -> None:
        _update(address, count)

    return Definition(arrival, (U64,))


def after_copies(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    """cp.async.mbarrier.arrive. Without .noinc, it adds the arrival that it then makes."""
    modifiers = check_modifiers(scope, instruction, f"async|mbarrier|arrive|noinc|b64|{SHARED}")
    (operand,) = scope.operands(instruction, 1)
    address = scope.address(operand, state_space(instruction.opcode))
    scope.program.emit(_FINISH_COPIES, guard=guard)
    scope.program.emit(fence_step(Flag.RELEASE | Flag.NARROW), guard=guard)
    scope.program.emit(_arrival(int("noinc" in modifiers)), (), [address], guard)
