"""PTX barriers, fences and asynchronous copies."""

import re
from collections.abc import Callable
from functools import cache, partial

from bittrue.isa.ptx.syntax import Instruction, Name
from bittrue.sim.operands import Operand
from bittrue.sim.program import Definition
from bittrue.sim.ptx import mbarrier
from bittrue.sim.ptx.control import check_modifiers
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.table import instruction
from bittrue.sim.ptx.transfer import PREFETCH, SHARED
from bittrue.sim.sync import (
    barrier,
    barrier_votes,
    commit_copies,
    copy_store,
    fence,
    sync_lanes,
    wait_groups,
)
from bittrue.sim.values import BOOL, U8, U32, U64, Type, Value, constant, load, only_if, select

_SCOPES = "cta cluster gpu sys"
_BARRIER = re.compile(
    r"bar(?:rier)?(?:\.cta)?\.(?:(sync|arrive)(?:\.aligned)?"
    r"|red\.(?:(popc)(?:\.aligned)?\.u32|(and|or)(?:\.aligned)?\.pred))"
)
_VERDICTS: dict[str, tuple[Type, Callable[[Value, Value], Value]]] = {
    "popc": (U32, lambda yes, voters: yes),
    "or": (BOOL, lambda yes, voters: yes != 0),
    "and": (BOOL, lambda yes, voters: yes == voters),
}
_SYNC_LANES = Definition(sync_lanes, (U32,))
_COMMIT = Definition(commit_copies)


@instruction("membar.{level}", "=", level="cta gl sys proxy.alias")
@instruction("fence.{order}.{scope}", "=", order="- sc acq_rel acquire release", scope=_SCOPES)
@instruction("fence.proxy.{proxy}", "=", proxy="alias async async.global async.shared::cta")
@instruction("fence.mbarrier_init.release.cluster", "=")
def memory_fence() -> None:
    fence()


@cache
def _barrier(*, wait: bool, aligned: bool, votes: bool) -> Definition:
    def arrive(name: Value, threads: Value, vote: Value | None = None) -> None:
        barrier(name, threads, wait=wait, vote=vote, aligned=aligned)

    return Definition(arrive, (U32, U32) + (BOOL,) * votes)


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
        raise program.error(f"unknown combination of modifiers in {opcode}")
    action, reduction = match[1], match[2] or match[3]
    if reduction:
        dst, *numbers, vote = scope.operands(instruction, 3, 4)
        votes = [scope.source(vote, BOOL)]
    else:
        numbers = [*scope.operands(instruction, *((1, 2) if action == "sync" else (2,)))]
        votes = []
    sources = [scope.source(number, U32) for number in (*numbers, 0)[:2]] + votes
    aligned = opcode.startswith("bar.") or ".aligned" in opcode
    definition = _barrier(wait=action != "arrive", aligned=aligned, votes=bool(votes))
    program.emit(definition, (), sources, guard)
    if reduction:
        verdict = _verdict(reduction)
        program.emit(verdict, [scope.target(dst, verdict.dst[0])], (), guard)


@cache
def _wait(newest: int) -> Definition:
    return Definition(lambda: wait_groups(newest))


def _ignored(ignore: Value) -> Value:
    return select(ignore.to(BOOL), 0, -1).to(U32)


def _copy_all(to: Value, source: Value, length: Value, size: int) -> None:
    only_if(length >= size)
    word = Type(8 * min(size, 8))
    for offset in range(0, size, word.size):
        align = word.size if offset else size
        copy_store(to, load(source, word, offset, align), offset, align)


def _copy_none(to: Value, source: Value, length: Value, size: int) -> None:
    only_if(length == 0)
    zero = constant(0, Type(8 * min(size, 8)))
    for offset in range(0, size, zero.type.size):
        copy_store(to, zero, offset, None if offset else size)


def _copy_some(to: Value, source: Value, length: Value, size: int) -> None:
    only_if(length - 1 < size - 1)
    for offset in range(size):
        align, wanted = None if offset else size, length > offset
        byte = load(source, U8, select(wanted, offset, 0), align)
        copy_store(to, select(wanted, byte, 0), offset, align)


@cache
def _copies(size: int) -> list[Definition]:
    """Each lane takes one of these, by how many bytes it reads. The rest become zeros."""
    cases = (_copy_all, _copy_none, _copy_some)
    return [Definition(partial(case, size=size), (U64, U64, U32)) for case in cases]


def cp(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program, opcode = scope.program, instruction.opcode
    if opcode in ("cp.async.commit_group", "cp.async.wait_all"):
        scope.operands(instruction, 0)
        program.emit(_COMMIT, guard=guard)
        if opcode.endswith("wait_all"):
            program.emit(_wait(0), guard=guard)
    elif opcode == "cp.async.wait_group":
        (newest,) = scope.operands(instruction, 1)
        if not isinstance(newest, int) or not 0 <= newest < 1 << 16:
            raise program.error("expected the number of groups that may stay pending")
        program.emit(_wait(newest), guard=guard)
    elif opcode.startswith("cp.async.mbarrier"):
        mbarrier.after_copies(scope, instruction, guard)
    else:
        _start_copy(scope, instruction, guard)


def _start_copy(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program, opcode = scope.program, instruction.opcode
    check_modifiers(scope, instruction, f"async|c[ag]|{SHARED}|global|L2::cache_hint|{PREFETCH}")
    if not re.match(rf"cp\.async\.c[ag]\.{SHARED}\.global", opcode):
        raise program.error(f"unknown combination of modifiers in {opcode}")
    to, source, size, *limit = scope.operands(instruction, 3, 4)
    if not isinstance(size, int) or size not in ((16,) if ".cg" in opcode else (4, 8, 16)):
        raise program.error("a copy has 16 bytes, or with .ca also 4 or 8")
    length = limit[0] if limit else size
    ignores = isinstance(length, Name) and scope.symbol(length.text).bits == 1
    sources = [scope.address(to, "shared"), scope.address(source, "global")]
    sources += [scope.source(length, BOOL).map(_ignored) if ignores else scope.source(length, U32)]
    for definition in _copies(size)[: 3 if limit else 1]:
        program.emit(definition, (), sources, guard)
