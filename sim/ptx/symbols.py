"""What a PTX name stands for, and the special registers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import floordiv, mod
from typing import NamedTuple

from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.operands import BLOCK_ID, LANE_ID, THREAD_ID, WAVE_ID, Operand, View
from bittrue.sim.microcode.program import Program
from bittrue.sim.microcode.values import U64, Slot, Type, Value
from bittrue.sim.semantics.clock import MULTIPROCESSORS, clock
from bittrue.sim.semantics.clusters import rank_operand
from bittrue.sim.semantics.spaces import cluster_shared, local, shared

# The spaces whose addresses are offsets, each with the function that makes them generic.
WINDOWS = {"shared": shared, "shared::cluster": cluster_shared, "local": local}
_LANE_MASKS: dict[str, Callable[[Value], Value]] = {
    "eq": lambda lane: 1 << lane,
    "lt": lambda lane: (1 << lane) - 1,
    "le": lambda lane: (2 << lane) - 1,
    "gt": lambda lane: -2 << lane,
    "ge": lambda lane: -1 << lane,
}
# One multiprocessor of an H100.
_FIXED = {"WARP_SZ": LANES, "%nwarpid": 64, "%smid": 0, "%nsmid": MULTIPROCESSORS, "%gridid": 1}


class Symbol(NamedTuple):
    """A register, or a variable at `offset` from the address in `operand`."""

    operand: Operand
    bits: int
    space: str = "reg"  # or sreg, func, or a state space
    offset: int = 0
    window: str = ""  # which of WINDOWS the address is an offset into, if any
    size: int = 0


@dataclass(frozen=True)
class Sum(View):
    """A base of so many bits plus an offset, made generic if it is in a window."""

    bits: int = 64
    window: str = ""

    def read(self, type: Type, *slots: Slot) -> Value:
        total = slots[0].read(Type(self.bits)).to(U64) + slots[1].read(U64)
        return (WINDOWS[self.window](total) if self.window else total).view(type)


@dataclass(frozen=True)
class Indexed(Sum):
    """A Sum, plus an index of so many bits times the size of an element."""

    index_bits: int = 32
    stride: int = 1

    def read(self, type: Type, *slots: Slot) -> Value:
        index = slots[2].read(Type(self.index_bits)).to(U64)
        total = Sum(self.bits).read(U64, *slots) + index * self.stride
        return (WINDOWS[self.window](total) if self.window else total).view(type)


@cache
def _by(divide: Callable[[Value, int], Value], size: int) -> Callable[[Value], Value]:
    return lambda block: divide(block, size)


def special_registers(program: Program) -> dict[str, Symbol]:
    launch, constant = program.launch, program.constant
    operands = {name: constant(value) for name, value in _FIXED.items()}
    operands |= {"%laneid": LANE_ID, "%warpid": WAVE_ID}
    operands["%cluster_ctarank"] = rank_operand(program.cluster)
    operands["%cluster_nctarank"] = constant(math.prod(program.cluster))
    operands["%is_explicit_cluster"] = constant(launch.cluster is not None)
    operands["%dynamic_smem_size"] = constant(launch.shared_bytes)
    operands |= {f"%lanemask_{name}": LANE_ID.map(mask) for name, mask in _LANE_MASKS.items()}
    for axis, letter in enumerate("xyz"):
        operands[f"%tid.{letter}"] = THREAD_ID[axis]
        operands[f"%ntid.{letter}"] = constant(launch.block[axis])
        operands[f"%ctaid.{letter}"], size = BLOCK_ID[axis], program.cluster[axis]
        operands[f"%clusterid.{letter}"] = BLOCK_ID[axis].map(_by(floordiv, size))
        operands[f"%nctaid.{letter}"] = constant(launch.grid[axis])
        operands[f"%nclusterid.{letter}"] = constant(launch.grid[axis] // size)
        operands[f"%cluster_ctaid.{letter}"] = BLOCK_ID[axis].map(_by(mod, size))
        operands[f"%cluster_nctaid.{letter}"] = constant(size)
    operands |= {f"%{name}.w": constant(0) for name in ("tid", "ntid", "ctaid", "nctaid")}
    for name in ("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"):
        operands[name] = clock(program)
    for name in ("%clock_hi", "%globaltimer_hi"):
        operands[name] = clock(program, high=True)
    wide = ("%clock64", "%globaltimer", "%gridid")
    return {
        name: Symbol(operand, 64 if name in wide else 32, "sreg")
        for name, operand in operands.items()
    }
