"""NVIDIA's clocks, on one multiprocessor of an H100."""

from dataclasses import dataclass

from bittrue.sim.microcode.operands import Operand, View
from bittrue.sim.microcode.program import Program
from bittrue.sim.microcode.values import U64, Slot, Type, Value

MULTIPROCESSORS = 132
_TICKS = 1024  # by which a clock advances each time that it is read


@dataclass(frozen=True)
class _Clock(View):
    shift: int

    def read(self, type: Type, *slots: Slot) -> Value:
        now = slots[0].read(U64) + _TICKS
        slots[0].write(now, all_lanes=True)
        return (now >> self.shift).view(type)


def clock(program: Program, *, high: bool = False) -> Operand:
    return program.state("clock").seen_as(_Clock(32 * high))
