"""Fill in control fields: stalls for fixed latencies, scoreboard barriers for variable ones.

Instructions keep their order. Every path is covered, back edges included, and an instruction
under a guard is taken to run. Operands are never marked for reuse.
"""

from collections.abc import Sequence
from functools import cache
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
from bittrue.isa.sass.match import match, per_statement, refusal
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
_VARIABLE = Unit.VARIABLE

# A variable-latency instruction that may not have finished: its index, and whether it may still
# be reading its sources.
_InFlight = tuple[int, bool]


def schedule(function: Function) -> Function:
    """Return `function` with new control fields and addresses. Its branches must name labels."""
    function, uses = _with_room_for_stalls(function)
    successors = [_successors(function, index) for index in range(len(uses))]
    turns = cycle(range(READ_BARRIER))
    late = [use.unit is _VARIABLE for use in uses]
    writes = [next(turns) if late[n] and use.writes else None for n, use in enumerate(uses)]
    reads = [READ_BARRIER if late[n] and use.reads else None for n, use in enumerate(uses)]
    sets = [_mask(write) | _mask(read) for write, read in zip(writes, reads, strict=True)]
    waits = _waits(uses, successors, writes)
    stalls = [LEAST_STALL.get(instruction.opcode, 1) for instruction in function.instructions]
    for index, following in enumerate(successors):
        if sets[index] and any(sets[index] & waits[after] for after in following):
            stalls[index] = max(stalls[index], BARRIER_TO_WAIT)
    _lengthen(stalls, uses, successors)
    controls = map(_control, stalls, writes, reads, waits)
    instructions = [
        Instruction(opcode, modifiers, operands, guard, control, n * INSTRUCTION_BYTES, line, text)
        for n, ((opcode, modifiers, operands, guard, _, _, line, text), control) in enumerate(
            zip(function.instructions, controls, strict=True)
        )
    ]
    return Function(function.name, tuple(instructions), function.labels)


@cache
def _control(stall: int, write: int | None, read: int | None, wait: int) -> Control:
    return Control(stall, stall not in STALLS_WITHOUT_YIELD, write, read, wait)


@per_statement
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
    """Insert a NOP between neighbours that need a longer gap than one stall can give."""
    given = [_use(instruction) for instruction in function.instructions]
    if not any(use.unit is Unit.MMA for use in given):
        return function, given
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
    """Compute each instruction's wait mask, from what may be in flight on any path to it."""
    results = [_mask(barrier) for barrier in write_barriers]
    waits = [0] * len(uses)
    arriving: dict[int, frozenset[_InFlight]] = {0: frozenset()} if uses else {}
    stale = set(arriving)
    while stale:
        index = min(stale)
        stale.remove(index)
        use, in_flight, wait = uses[index], arriving[index], 0
        if in_flight:
            touched, overwrites = use.reads | use.writes, False
            for earlier, _ in in_flight:
                if not touched.isdisjoint(uses[earlier].writes):
                    wait |= results[earlier]
            if wait:  # a result that has arrived shows that its sources were read
                in_flight = frozenset(each for each in in_flight if not results[each[0]] & wait)
            for earlier, reading in in_flight:
                overwrites |= reading and not use.writes.isdisjoint(uses[earlier].reads)
            if overwrites:
                wait |= 1 << READ_BARRIER
                in_flight = frozenset((each, False) for each, _ in in_flight if results[each])
        waits[index] = wait
        if use.unit is _VARIABLE:
            in_flight |= {(index, bool(use.reads))}
        for after in successors[index]:
            if (known := arriving.get(after)) is None or not in_flight <= known:
                arriving[after] = in_flight if known is None else known | in_flight
                stale.add(after)
    return waits


def _lengthen(stalls: list[int], uses: Sequence[Use], successors: Sequence[list[int]]) -> None:
    """Lengthen stalls until dependent instructions are far enough apart on every path."""
    horizon = MMA_RESULT if any(use.unit is Unit.MMA for use in uses) else UNMEASURED
    predecessors: list[list[int]] = [[] for _ in uses]
    for index, following in enumerate(successors):
        for after in following:
            predecessors[after].append(index)
    used = [use.reads | use.writes | {use.guard} for use in uses]
    written = [use.writes for use in uses]
    for index, use in enumerate(uses):
        # Each path runs backwards from `index`, with its length before any later change.
        paths = [([before], stalls[before]) for before in predecessors[index]]
        while paths:
            path, distance = paths.pop()
            while distance < horizon:
                first = path[-1]
                if not (
                    used[index].isdisjoint(written[first]) and used[first].isdisjoint(use.writes)
                ):
                    needed = least_distance(uses[first], use)
                    if needed > distance:
                        _stretch(stalls, path, needed)
                        distance = needed
                if not (earlier := predecessors[first]):
                    break
                if len(earlier) > 1:
                    paths += [([*path, each], distance + stalls[each]) for each in earlier[:-1]]
                path.append(earlier[-1])
                distance += stalls[earlier[-1]]


def _stretch(stalls: list[int], path: Sequence[int], cycles: int) -> None:
    """Lengthen the stalls along `path` until they add up to at least `cycles`."""
    missing = cycles - sum([stalls[step] for step in path])
    for step in path:
        if missing <= 0:
            return
        added = min(missing, MAX_STALL - stalls[step])
        stalls[step] += added
        missing -= added
