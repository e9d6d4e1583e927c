"""Choosing the hardware for a model."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bittrue.errors import InputError
from bittrue.golden.graph import Graph
from bittrue.rtlgen.configure.constants import Constants
from bittrue.rtlgen.configure.hardware import Hardware, fitted, general
from bittrue.rtlgen.configure.widths import narrowest, retrainable, widest
from bittrue.rtlgen.descriptor import WORDS
from bittrue.rtlgen.options import PRESETS, Capacity, Options
from bittrue.rtlgen.schedule.passes import DONE, Pass
from bittrue.rtlgen.schedule.program import Schedule
from bittrue.rtlgen.split import Split, general_split, splits


@dataclass(frozen=True)
class Plan:
    program: Schedule
    passes: Sequence[Pass]
    hardware: Hardware
    constants: Constants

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
        """By the tensor that each layer writes. None has the passes that are no layer's."""
        cycles: Counter[int | None] = Counter()
        for entry, own in zip(self.program.entries, self.pass_cycles, strict=True):
            cycles[entry.layer] += own
        return dict(cycles)


def plan(graph: Graph, options: Options, capacity: Capacity | None = None) -> Plan:
    program = Schedule(graph)
    passes = program.passes(general_split(options)) if capacity else best_passes(program, options)
    arithmetic = (retrainable if options.writable else narrowest)([p.task for p in passes], options)
    if capacity:
        floats, arithmetic = arithmetic.float_bits, widest(capacity.float_rule)
        if floats not in (0, arithmetic.float_bits):
            raise InputError("the model rounds by a float rule that the writable design lacks")
    stored = Constants(passes, arithmetic.fast_mac, arithmetic.multiplier_bits, options.writable)
    hardware = fitted(passes, stored, arithmetic, program.activation_bytes, options.writable)
    return Plan(program, passes, general(hardware, capacity) if capacity else hardware, stored)


def best_passes(
    program: Schedule, options: Options, allowed: Callable[[Split], bool] | None = None
) -> list[Pass]:
    """Return the passes for the array shape that the preset prefers."""

    def cost(passes: Sequence[Pass]) -> float:
        cycles = sum(run.cycles(floats=False) for run in passes)
        return PRESETS[options.preset].haste * math.log(cycles) + math.log(passes[0].split.area)

    return min(map(program.passes, filter(allowed, splits(options))), key=cost)
