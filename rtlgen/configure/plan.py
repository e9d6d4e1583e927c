"""Choosing the hardware for a model."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bittrue.golden.graph import Graph
from bittrue.rtlgen.configure.hardware import Hardware, fitted, writable
from bittrue.rtlgen.descriptor import WORDS
from bittrue.rtlgen.options import PRESETS, Capacity, Options
from bittrue.rtlgen.schedule.passes import DONE, Pass
from bittrue.rtlgen.schedule.program import Schedule
from bittrue.rtlgen.split import general_split, splits


@dataclass(frozen=True)
class Plan:
    program: Schedule
    passes: Sequence[Pass]
    hardware: Hardware

    @property
    def cycles(self) -> int:
        """From start to done."""
        return sum(self.pass_cycles) + DONE

    @property
    def pass_cycles(self) -> list[int]:
        hardware = self.hardware
        fetch = WORDS if hardware.writable else 0  # a field a cycle
        return [fetch + run.cycles(hardware.arithmetic.float_bits > 0) for run in self.passes]

    @property
    def layer_cycles(self) -> dict[int | None, int]:
        """By the tensor that each layer writes. None has the passes that only load or send."""
        cycles: Counter[int | None] = Counter()
        for entry, own in zip(self.program.entries, self.pass_cycles, strict=True):
            cycles[entry.layer] += own
        return dict(cycles)


def plan(graph: Graph, options: Options, capacity: Capacity | None = None) -> Plan:
    program = Schedule(graph)
    passes = program.passes(general_split(options)) if capacity else _best(program, options)
    hardware = fitted(passes, program.activation_bytes, options)
    return Plan(program, passes, writable(hardware, capacity) if capacity else hardware)


def _best(program: Schedule, options: Options) -> list[Pass]:
    def cost(passes: Sequence[Pass]) -> float:
        cycles = sum(run.cycles(floats=False) for run in passes)
        return PRESETS[options.preset].haste * math.log(cycles) + math.log(passes[0].split.area)

    return min(map(program.passes, splits(options)), key=cost)
