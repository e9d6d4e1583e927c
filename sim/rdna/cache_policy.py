"""The modifiers that steer the caches: glc, slc and dlc, or from RDNA 4 on a hint and a scope."""

from enum import IntEnum

from bittrue.isa.rdna.syntax import Instruction
from bittrue.isa.targets import Feature, GpuTarget
from bittrue.sim.rdna.table import UnsupportedError


class Scope(IntEnum):
    SCOPE_CU = 0  # the default, which says nothing
    SCOPE_SE = 1  # what compilers give the scope of a block
    SCOPE_DEV = 2
    SCOPE_SYS = 3  # volatile accesses have it too


def policy_modifiers(target: GpuTarget) -> tuple[str, ...]:
    return ("th", "scope") if target.has(Feature.MEMORY_SCOPES) else ("glc", "slc", "dlc")


def scope_of(instruction: Instruction) -> Scope:
    name = instruction.modifiers.get("scope", Scope.SCOPE_CU.name)
    if not isinstance(name, str) or name not in Scope.__members__:
        raise UnsupportedError(f"the scope must be one of {', '.join(Scope.__members__)}")
    return Scope[name]


def returns_old_value(atomic: Instruction) -> bool:
    return "glc" in atomic.modifiers or str(atomic.modifiers.get("th")).endswith("_RETURN")
