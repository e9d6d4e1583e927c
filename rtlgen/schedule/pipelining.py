"""Overlap the iterations of a formula, so that the engine has an instruction for every cycle.

This is modulo scheduling with one resource: an instruction at time t takes slot t % slots of the
program, and works on the iteration that began t // slots rounds ago.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bittrue.rtlgen.descriptor import Gather, Opcode
from bittrue.rtlgen.schedule.microcode import (
    SMALL_NUMBERS,
    Carried,
    Instruction,
    Microcode,
    Read,
    Source,
)

LATENCY = 11  # of every instruction, as in bt_formula
_IDLE = Instruction(Opcode.MUL_ADD)


@dataclass(frozen=True, eq=False)
class Routine:
    words: NDArray[np.int64]  # [slot][field], with the fields of `field_bits`
    reads: tuple[Read, ...]  # in the order of their slots
    result_time: int
    interleave: int  # reductions that are under way at once
    gather: Gather
    bits: int
    factor_bits: int

    @property
    def slots(self) -> int:
        return len(self.words)

    @property
    def ring_bits(self) -> int:
        return max(int(self.words[:, 1:4].max()), LATENCY).bit_length()


def field_bits(width: int, ring_bits: int) -> list[int]:
    """bt_formula's instruction_t, least significant field first."""
    return [width, ring_bits, ring_bits, ring_bits, 6, 2, 1, 4]


def pipelined(code: Microcode, least_slots: int, interleave: int = 1) -> Routine:
    """`previous` is the result of `interleave` iterations ago."""
    result, slots = code.instructions[-1], max(len(code.instructions), least_slots)
    users = [x for x in code.instructions if Carried.PREVIOUS in x.sources]
    while True:
        times = _times(code.instructions, slots, interleave)
        recurrence = max((times[result] + LATENCY - times[x] for x in users), default=0)
        if recurrence <= slots * interleave:
            break
        slots += max((recurrence // interleave - slots) // 2, 1)

    def encoded(source: Source, time: int) -> int:
        if isinstance(source, Instruction):
            return time - times[source]
        if source is Carried.PREVIOUS:
            return time + slots * interleave - times[result]
        return SMALL_NUMBERS.index(source) if source in SMALL_NUMBERS else len(SMALL_NUMBERS)

    by_slot = {time % slots: instruction for instruction, time in times.items()}
    program = [by_slot.get(slot, _IDLE) for slot in range(slots)]
    words = [
        [
            (min(x.immediates, default=0) + 2**63) % 2**64 - 2**63,
            *(encoded(source, times.get(x, 0)) for source in reversed(x.sources)),
            *(x.places, x.size, x is result, x.opcode),
        ]
        for x in program
    ]
    reads = tuple(x.read for x in program if x.read)
    sizes = code.bits, code.factor_bits
    return Routine(np.array(words, np.int64), reads, times[result], interleave, code.gather, *sizes)


def _times(instructions: list[Instruction], slots: int, interleave: int) -> dict[Instruction, int]:
    """Give each instruction the first free slot after its sources are ready.

    Reads that follow the loops come first, as their pointers move with the latest iteration.
    The chain from `previous` comes last, so that it is as short as can be, and late enough that
    the engine has had the rounds to put the starting values in the ring.
    """
    carried: set[Source] = {Carried.PREVIOUS}
    for instruction in instructions:
        if carried.intersection(instruction.sources):
            carried.add(instruction)
    times: dict[Instruction, int] = {}
    taken: set[int] = set()

    def place(instruction: Instruction, earliest: int) -> None:
        ready = (times[x] + LATENCY for x in instruction.sources if isinstance(x, Instruction))
        time = max([earliest, *ready])
        while time % slots in taken:
            time += 1
        times[instruction] = time
        taken.add(time % slots)

    for instruction in sorted(instructions, key=lambda x: not (x.read and x.read.follows_loops)):
        if instruction not in carried:
            place(instruction, 0)
    chain_start = max([slots * interleave, *(time + LATENCY for time in times.values())])
    for instruction in (x for x in instructions if x in carried):
        place(instruction, chain_start)
    return times
