"""PTX branches, and the instructions that stop a thread or do nothing to it."""

import re
from functools import partial

from bittrue.isa.ptx import syntax
from bittrue.isa.ptx.syntax import Instruction, Name
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import BRANCH, Definition
from bittrue.sim.microcode.values import U32, U64, Value, branch, exit_lanes, trap
from bittrue.sim.ptx.scope import Scope
from bittrue.sim.ptx.table import instruction as define

_case = partial(Definition, lambda index, case, label: branch(label, index == case))
CASE, _NARROW_CASE = _case((U64, U64, U64)), _case((U32, U32, U64))


@define("{op}", "=", op="trap brkpt")
def abort() -> None:
    trap()


@define("exit", "=")
def finish() -> None:
    exit_lanes()


@define("nanosleep.u32", "= u32")
@define("pmevent.{mask}", "= literal", mask="- mask")
@define("setmaxnreg.{change}.sync.aligned.u32", "= u32", change="inc dec")
@define("griddepcontrol.{action}", "=", action="launch_dependents wait")
def nothing(*operands: Value, literal: int = 0) -> None:
    """These affect only timing, or other launches."""


def check_modifiers(scope: Scope, instruction: Instruction, allowed: str) -> list[str]:
    name, *modifiers = instruction.opcode.split(".")
    for modifier in modifiers:
        if not re.fullmatch(allowed, modifier):
            raise scope.program.unsupported(f"unknown modifier .{modifier} on {name}")
    return modifiers


def count_operand(scope: Scope, instruction: Instruction) -> int:
    """Return the one operand of a wait."""
    (newest,) = scope.operands(instruction, 1)
    if not isinstance(newest, int) or not 0 <= newest < 1 << 16:
        raise scope.program.error("expected the number of groups that may stay pending")
    return newest


def _label_name(scope: Scope, operand: syntax.Operand) -> str:
    if not isinstance(operand, Name) or operand != Name(operand.text):
        raise scope.program.error("expected a label")
    return operand.text


def _code_label(scope: Scope, name: str) -> Operand:
    key, _ = scope.label(name)
    return scope.program.label(key)


def bra(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    check_modifiers(scope, instruction, "uni")
    (label,) = scope.operands(instruction, 1)
    scope.program.emit(BRANCH, (), [_code_label(scope, _label_name(scope, label))], guard)


def brx(scope: Scope, instruction: Instruction, guard: Operand | None) -> None:
    program = scope.program
    check_modifiers(scope, instruction, "idx|uni")
    index, table = scope.operands(instruction, 2)
    _, label = scope.label(_label_name(scope, table))
    if not label.targets:
        raise program.error(f"{label.name} is not a .branchtargets list")
    for case, name in enumerate(label.targets):
        sources = [scope.source(index, U32), program.constant(case), _code_label(scope, name)]
        program.emit(_NARROW_CASE, (), sources, guard)
    program.report(f"has an index past the end of {label.name}", guard=guard)
