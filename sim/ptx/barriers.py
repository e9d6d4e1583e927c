"""PTX barriers and fences."""

import re
from collections.abc import Callable
from functools import cache

from bittrue.isa.ptx.syntax import Instruction
from bittrue.sim.microcode.layout import Proxy
from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import BOOL, U32, Type, Value
from bittrue.sim.ptx.control import check_modifiers
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.table import instruction
from bittrue.sim.ptx.warp import check_member
from bittrue.sim.semantics.asynchronous import fence_proxies
from bittrue.sim.semantics.sync import barrier, barrier_votes, sync_lanes

_SCOPES = "cta cluster gpu sys"
_ASYNC_PROXIES = {
    "async": (Proxy.ASYNC_SHARED, Proxy.ASYNC_GLOBAL),
    "async.global": (Proxy.ASYNC_GLOBAL,),
    **dict.fromkeys(
        (
            *("async.shared::cta", "async.shared::cluster"),
            "async::generic.acquire.sync_restrict::shared::cluster.cluster",
            "async::generic.release.sync_restrict::shared::cta.cluster",
        ),
        (Proxy.ASYNC_SHARED,),
    ),
}
_BARRIER = re.compile(
    r"bar(?:rier)?(?:\.cta)?\.(?:(sync|arrive)(?:\.aligned)?"
    r"|red\.(?:(popc)(?:\.aligned)?\.u32|(and|or)(?:\.aligned)?\.pred))"
)
_VERDICTS: dict[str, tuple[Type, Callable[[Value, Value], Value]]] = {
    "popc": (U32, lambda yes, voters: yes),
    "or": (BOOL, lambda yes, voters: yes != 0),
    "and": (BOOL, lambda yes, voters: yes == voters),
}


def _sync_members(members: Value) -> None:
    check_member(members)
    sync_lanes(members)


_SYNC_LANES = Definition(_sync_members, (U32,))


@instruction("membar.{level}", "=", level="cta gl sys proxy.alias")
@instruction("fence.{order}.{scope}", "=", order="- sc acq_rel acquire release", scope=_SCOPES)
@instruction("fence.proxy.alias", "=")
@instruction("fence.proxy.tensormap::generic.release.{scope}", "=", scope=_SCOPES)
@instruction("fence.acquire.sync_restrict::shared::cluster.cluster", "=")
@instruction("fence.release.sync_restrict::shared::cta.cluster", "=")
@instruction("fence.mbarrier_init.release.cluster", "=")
def memory_fence() -> None:
    """What each orders is in its modifiers, which `ordering.py` reads."""


@instruction("membar.proxy.{proxies}", "=", proxies={"async": _ASYNC_PROXIES["async"]})
@instruction("fence.proxy.{proxies}", "=", proxies=_ASYNC_PROXIES)
def proxy_fence(*, proxies: tuple[Proxy, ...]) -> None:
    fence_proxies(*proxies)


@cache
def _barrier(*, wait: bool, flags: int, votes: bool) -> Definition:
    def arrive(name: Value, threads: Value, vote: Value | None = None) -> None:
        barrier(name, threads, wait=wait, vote=vote, flags=flags)

    return Definition(arrive, (U32, U32) + ((BOOL,) if votes else ()))


@cache
def _verdict(reduction: str) -> Definition:
    type, function = _VERDICTS[reduction]
    return Definition(lambda: function(*barrier_votes()), (), (type,))


def bar(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program, opcode = scope.program, instruction.opcode
    if opcode == "bar.warp.sync":
        (members,) = scope.operands(instruction, 1)
        program.emit(_SYNC_LANES, (), [scope.source(members, U32)], guard)
        return
    check_modifiers(scope, instruction, "cta|sync|arrive|red|popc|and|or|aligned|u32|pred")
    if not (match := _BARRIER.fullmatch(opcode)):
        raise program.unsupported(f"unknown combination of modifiers in {opcode}")
    action, reduction = match[1], match[2] or match[3]
    if reduction:
        dst, *numbers, vote = scope.operands(instruction, 3, 4)
        votes = [scope.source(vote, BOOL)]
    else:
        numbers = [*scope.operands(instruction, *((1, 2) if action == "sync" else (2,)))]
        votes = []
    sources = [scope.source(number, U32) for number in (*numbers, 0)[:2]] + votes
    aligned = opcode.startswith("bar.") or ".aligned" in opcode
    flags = Flag.ALIGNED | Flag.BLOCK_ALIGNED * (len(numbers) == 1) if aligned else 0
    definition = _barrier(wait=action != "arrive", flags=flags, votes=bool(votes))
    program.emit(definition, (), sources, guard)
    if reduction:
        verdict = _verdict(reduction)
        program.emit(verdict, [scope.target(dst, verdict.dst[0])], (), guard)
