"""Reads synchronisation back from the sequences that LLVM's AMDGPU memory model compiles it to.

An atomic load has glc, but an atomic store is an ordinary one, and LDS accesses have no marks at
all. RDNA 4 gives a scope to both, outside LDS. A release waits for earlier stores, and an acquire
invalidates the caches of its scope.
"""

from bittrue.isa.rdna.syntax import Instruction
from bittrue.isa.targets import GpuTarget
from bittrue.sim.microcode.microops import Flag
from bittrue.sim.microcode.model import Lost, MemoryModel
from bittrue.sim.microcode.program import Definition, Program
from bittrue.sim.rdna.cache_policy import Scope, scope_of
from bittrue.sim.rdna.counters import allowed_in_flight
from bittrue.sim.semantics.sync import fence_step

MODEL = MemoryModel(
    lockstep=True,
    implicit_acquire=True,
    implicit_release=True,
    lane_masks=("exec_lo", "exec_hi"),
    wave_guards=(("enabled", 0), ("enabled", 1)),
)
_ACQUIRES = {"buffer_gl0_inv": Flag.ACQUIRE | Flag.NARROW, "buffer_gl1_inv": Flag.ACQUIRE}


def mark(program: Program, first_step: int, name: str, instruction: Instruction) -> None:
    """Marks the accesses that an instruction has just emitted."""
    segment, _, operation = name.partition("_")
    scope = scope_of(instruction)
    narrow = Flag.NARROW if scope is Scope.SCOPE_SE else 0
    if operation.startswith("load"):
        if scope in (Scope.SCOPE_SE, Scope.SCOPE_DEV):
            program.mark(first_step, loads=Flag.STRONG | (narrow or Flag.VOLATILE))
        elif scope or "glc" in instruction.modifiers:
            program.mark(first_step, loads=Flag.STRONG | Flag.VOLATILE)
            program.lost.add(Lost.VOLATILE)
        elif segment == "ds":
            program.mark(first_step, loads=Flag.UNMARKED)
    elif operation.startswith("store_"):
        strong = Flag.STRONG | (Flag.VOLATILE if scope is Scope.SCOPE_SYS else narrow)
        program.mark(first_step, stores=strong if scope else Flag.UNMARKED)
    elif operation.startswith("atomic"):
        program.mark(first_step, loads=narrow, stores=narrow)
        program.lost.add(Lost.SCOPES)


def fence(name: str, instruction: Instruction, target: GpuTarget) -> Definition | None:
    """What an instruction that only waits, or invalidates a cache, does to the order."""
    if allowed_in_flight(instruction, target).get("stores") == 0:
        return fence_step(Flag.RELEASE)
    if name in ("global_inv", "global_wbinv"):
        return fence_step(Flag.ACQUIRE | Flag.NARROW * (scope_of(instruction) < Scope.SCOPE_DEV))
    return fence_step(_ACQUIRES[name]) if name in _ACQUIRES else None
