"""PTX asynchronous copies from global to shared memory."""

import re
from functools import cache, partial

from bittrue.isa.ptx.syntax import Instruction, Name
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import (
    BOOL,
    U8,
    U32,
    U64,
    Type,
    Value,
    constant,
    only_if,
    report,
    select,
)
from bittrue.sim.ptx import mbarrier
from bittrue.sim.ptx.control import check_modifiers, count_operand
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.transfer import PREFETCH, SHARED
from bittrue.sim.semantics.sync import commit_copies, copy_load, copy_store, wait_groups

_COMMIT = Definition(commit_copies)


@cache
def _wait(newest: int) -> Definition:
    return Definition(lambda: wait_groups(newest))


def _unless_ignored(size: int, ignore: Value) -> Value:
    return select(ignore.to(BOOL), 0, size).to(U32)


_LENGTHS = {size: partial(_unless_ignored, size) for size in (4, 8, 16)}


def _copy_all(to: Value, source: Value, length: Value, size: int) -> None:
    report(length > size, f"gives a source size above the {size} bytes that it copies")
    only_if(length == size)
    word = Type(8 * min(size, 8))
    for offset in range(0, size, word.size):
        align = word.size if offset else size
        copy_store(to, copy_load(source, word, offset, align), offset, align)


def _copy_none(to: Value, source: Value, length: Value, size: int) -> None:
    only_if(length == 0)
    zero = constant(0, Type(8 * min(size, 8)))
    for offset in range(0, size, zero.type.size):
        copy_store(to, zero, offset, None if offset else size)


def _copy_some(to: Value, source: Value, length: Value, size: int) -> None:
    only_if(length - 1 < size - 1)
    for offset in range(size):
        align, wanted = None if offset else size, length > offset
        byte = copy_load(source, U8, select(wanted, offset, 0), align)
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
        program.emit(_wait(count_operand(scope, instruction)), guard=guard)
    elif opcode.startswith("cp.async.mbarrier"):
        mbarrier.after_copies(scope, instruction, guard)
    else:
        _start_copy(scope, instruction, guard)


def _start_copy(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program, opcode = scope.program, instruction.opcode
    check_modifiers(scope, instruction, f"async|c[ag]|{SHARED}|global|L2::cache_hint|{PREFETCH}")
    if not re.match(rf"cp\.async\.c[ag]\.{SHARED}\.global", opcode):
        raise program.unsupported(f"unknown combination of modifiers in {opcode}")
    to, source, size, *limit = scope.operands(instruction, 3, 4)
    if not isinstance(size, int) or size not in ((16,) if ".cg" in opcode else (4, 8, 16)):
        raise program.error("a copy has 16 bytes, or with .ca also 4 or 8")
    length = limit[0] if limit else size
    ignores = isinstance(length, Name) and scope.symbol(length.text).bits == 1
    sources = [scope.address(to, "shared"), scope.address(source, "global")]
    sources += [
        scope.source(length, BOOL).map(_LENGTHS[size]) if ignores else scope.source(length, U32)
    ]
    for definition in _copies(size)[: 3 if limit else 1]:
        program.emit(definition, (), sources, guard)
