"""Serves printf and a failed assert on entry to their functions, whose arguments start in v0."""

from bittrue.isa.rdna.syntax import Register
from bittrue.sim.microcode.values import U32, U64
from bittrue.sim.rdna.linker import FAILED_ASSERT
from bittrue.sim.rdna.operands import Operands
from bittrue.sim.rdna.table import Parameter, Role
from bittrue.sim.semantics.device_library import LIBRARY

_ARGUMENTS = ((0, U64), (2, U64), (4, U32), (5, U64), (7, U64))  # each one's first VGPR
_COUNTS = dict(LIBRARY.keys())


def enter(operands: Operands, label: str, line: int) -> None:
    if label != FAILED_ASSERT and label not in _COUNTS:
        return
    operands.program.at(line, f"{label}:")
    stacks = operands.program.memory.local.variables
    for half in operands.halves():
        if label == FAILED_ASSERT:  # the compiler may have dropped any of its arguments
            operands.program.report("fails an assertion", operands.enabled)
            continue
        arguments = [
            operands.source(Register("v", first, type.size // 4), Parameter(type, Role.VECTOR))
            for first, type in _ARGUMENTS[: _COUNTS[label]]
        ]
        stack = stacks[half].offset if stacks else 0
        LIBRARY[label, len(arguments)](operands.program, arguments, operands.enabled, stack)
