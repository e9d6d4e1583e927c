"""Fills in control fields: stalls for fixed latencies, scoreboard barriers for variable ones.

Instructions keep their order. Every path is covered, back edges included, and an instruction
under a guard is taken to run. Operands are never marked for reuse.
"""

from collections.abc import Sequence
from itertools import accumulate, cycle

from bittrue.isa.sass.encode import STALLS_WITHOUT_YIELD
from bittrue.isa.sass.forms import Unit
from bittrue.isa.sass.latency import (
    BARRIER_TO_WAIT,
    LEAST_STALL,
    MMA_RESULT,
    UNMEASURED,
    Use,
    least_distance,
)
from bittrue.isa.sass.match import match, refusal
from bittrue.isa.sass.syntax import (
    BARRIERS,
    INSTRUCTION_BYTES,
    Control,
    Function,
    Instruction,
    Label,
    Register,
)

MAX_STALL = 15
READ_BARRIER = BARRIERS - 1  # results take turns on the others

# A variable-latency instruction that may not have finished: its index, and whether it may still
# be reading its sources.
_InFlight = tuple[int, bool]


def schedule(function: Function) -> Function:
    """`function`, whose branches must name labels, with new control fields and addresses."""
    function, uses = _with_room_for_stalls(function)
    successors = [_successors(function, index) for index in range(len(uses))]
    turns = cycle(range(READ_BARRIER))
    late = [use.unit is Unit.VARIABLE for use in uses]
    writes = [next(turns) if late[n] and use.writes else None for n, use in enumerate(uses)]
    reads = [READ_BARRIER if late[n] and use.reads else None for n, use in enumerate(uses)]
    sets = [_mask(write) | _mask(read) for write, read in zip(writes, reads, strict=True)]
    waits = _waits(uses, successors, writes)
    stalls = [LEAST_STALL.get(instruction.opcode, 1) for instruction in function.instructions]
    for index, following in enumerate(successors):
        if any(sets[index] & waits[after] for after in following):
            stalls[index] = max(stalls[index], BARRIER_TO_WAIT)
    _lengthen(stalls, uses, successors)
    controls = (
        Control(stall, stall not in STALLS_WITHOUT_YIELD, write, read, wait)
        for stall, write, read, wait in zip(stalls, writes, reads, waits, strict=True)
    )
    instructions = tuple(
        instruction._replace(control=control, address=index * INSTRUCTION_BYTES)
        for index, (instruction, control) in enumerate(
            zip(function.instructions, controls, strict=True)
        )
    )
    return Function(function.name, instructions, function.labels)


def _use(instruction: Instruction) -> Use:
    found, guard = match(instruction), instruction.guard
    for slot, operand in found.operands:
        if isinstance(operand, Register) and operand.reuse:
            raise refusal(instruction, "the scheduler does not keep reuse flags valid")
        if slot.kinds == ("target",) and not isinstance(operand, Label):
            raise refusal(instruction, "the scheduler needs a label as the target")
    cell = (guard.file, guard.index) if guard else None
    return Use(found.form.unit, found.reads, found.writes, cell)


def _with_room_for_stalls(function: Function) -> tuple[Function, list[Use]]:
    """Puts a NOP between neighbours that must be further apart than one stall can hold them."""
    given = [_use(instruction) for instruction in function.instructions]
    nop = Instruction("NOP")
    instructions, uses, sizes = [], [], []
    for index, (instruction, use) in enumerate(zip(function.instructions, given, strict=True)):
        padded = use.unit is Unit.MMA and any(
            least_distance(use, after) > MAX_STALL for after in given[index + 1 : index + 2]
        )
        instructions += [instruction, nop] if padded else [instruction]
        uses += [use, _use(nop)] if padded else [use]
        sizes.append(1 + padded)
    moved = [0, *accumulate(sizes)]
    labels = {name: moved[index] for name, index in function.labels.items()}
    return Function(function.name, tuple(instructions), labels), uses


def _successors(function: Function, index: int) -> list[int]:
    instruction = function.instructions[index]
    targets = [function.target(instruction)] if instruction.opcode == "BRA" else []
    conditional = instruction.guard or len(instruction.operands) > 1
    goes_on = conditional or instruction.opcode not in ("BRA", "EXIT")
    if goes_on and index + 1 < len(function.instructions):
        targets.append(index + 1)
    return targets


def _mask(barrier: int | None) -> int:
    return 0 if barrier is None else 1 << barrier


def _waits(
    uses: Sequence[Use], successors: Sequence[list[int]], write_barriers: Sequence[int | None]
) -> list[int]:
    """Each instruction's wait mask, from what may be in flight on any path that reaches it."""
    results = [_mask(barrier) for barrier in write_barriers]
    waits = [0] * len(uses)
    arriving: dict[int, frozenset[_InFlight]] = {0: frozenset()} if uses else {}
    stale = set(arriving)
    while stale:
        index = min(stale)
        stale.remove(index)
        use, in_flight, wait = uses[index], arriving[index], 0
        touched = use.reads | use.writes
        for earlier, _ in in_flight:
            if uses[earlier].writes & touched:
                wait |= results[earlier]
        # A result that has arrived shows that its sources were read.
        in_flight = frozenset(each for each in in_flight if not results[each[0]] & wait)
        if any(reading and uses[earlier].reads & use.writes for earlier, reading in in_flight):
            wait |= 1 << READ_BARRIER
            in_flight = frozenset((earlier, False) for earlier, _ in in_flight if results[earlier])
        waits[index] = wait
        if use.unit is Unit.VARIABLE:
            in_flight |= {(index, bool(use.reads))}
        for after in successors[index]:
            if after not in arriving or not in_flight <= arriving[after]:
                arriving[after] = arriving.get(after, in_flight) | in_flight
                stale.add(after)
    return waits


def _lengthen(stalls: list[int], uses: Sequence[Use], successors: Sequence[list[int]]) -> None:
    """Raises stalls until every path keeps every distance. No raise can undo an earlier one."""
    horizon = MMA_RESULT if any(use.unit is Unit.MMA for use in uses) else UNMEASURED
    predecessors: list[list[int]] = [[] for _ in uses]
    for index, following in enumerate(successors):
        for after in following:
            predecessors[after].append(index)
    for index, use in enumerate(uses):
        touched = use.reads | use.writes | {use.guard}
        # Each path runs backwards from `index`, with its length before any later raise.
        paths = [([before], stalls[before]) for before in predecessors[index]]
        while paths:
            path, distance = paths.pop()
            if distance >= horizon:
                continue
            first = uses[path[-1]]
            if (
                not touched.isdisjoint(first.writes)
                or not use.writes.isdisjoint(first.reads)
                or first.guard in use.writes
            ):
                needed = least_distance(first, use)
                missing = needed - sum(stalls[step] for step in path) if needed > distance else 0
                for step in path if missing > 0 else ():
                    added = min(missing, MAX_STALL - stalls[step])
                    stalls[step] += added
                    missing -= added
                distance = max(distance, needed)
            for before in predecessors[path[-1]]:
                paths.append(([*path, before], distance + stalls[before]))
