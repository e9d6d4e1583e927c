"""Jumps, and the instructions at which lanes or waves wait for each other.

Every lane has its own copy of each convergence barrier: the mask of the lanes it is to wait for.
"""

import struct
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial

from bittrue.isa.sass import syntax
from bittrue.isa.sass.syntax import (
    INSTRUCTION_BYTES,
    PT,
    Function,
    Immediate,
    Instruction,
    Label,
    Register,
    Special,
)
from bittrue.sim.microcode.microops import EXITED, Flag
from bittrue.sim.microcode.operands import UNIFORM, Operand
from bittrue.sim.microcode.program import BRANCH, Definition, move
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    U64,
    Value,
    ballot,
    ballot_everywhere,
    branch,
    constant,
    exit_lanes,
    lane_id,
    meet,
    report,
    select,
    trap,
)
from bittrue.sim.sass.operands import Operands, Step
from bittrue.sim.sass.table import LABEL, PREDICATE, Parameter, Role, define, invertible
from bittrue.sim.sass.warp import from_first_lane, has_lane, matching
from bittrue.sim.semantics import sync
from bittrue.sim.semantics.device_library import LIBRARY
from bittrue.sim.semantics.nvidia import active_lanes

_MASK = invertible(U32)
_JUMP_TABLES = 2  # the constant bank that holds them
_CONVERGENCE_BARRIERS = frozenset(Special(f"B{n}") for n in range(16))


def _is_converged() -> Value:
    return active_lanes() == ballot_everywhere(constant(1, BOOL))


for name in ("BRA", "CALL.REL.NOINC"):  # a caller has put the return address in place
    define(name, (LABEL,), (), branch)
    define(name, (PREDICATE, LABEL), (), lambda condition, target: branch(target, condition))
define("BRA.DIV", (_MASK, LABEL), (), lambda mask, to: branch(to, active_lanes() != mask))
define("BRA.CONV", (_MASK, LABEL), (), lambda mask, to: branch(to, active_lanes() == mask))
define("BRA.DIV", (LABEL,), (), lambda to: branch(to, ~_is_converged()))
define("BRA.CONV", (LABEL,), (), lambda to: branch(to, _is_converged()))
define("EXIT", (), (), exit_lanes)
define("EXIT", (PREDICATE,), (), lambda condition: branch(constant(EXITED, U64), condition))
define("BPT.TRAP", (U32,), (), lambda _: trap())
for name in ("NANOSLEEP", "NANOSLEEP.WARP", "NANOSLEEP.SYNCS", "USETMAXREG.DEALLOC.CTAPOOL"):
    define(name, (U32,), (), lambda _: None)
_GRANTED = Parameter(BOOL, Role.UNIFORM)
define("USETMAXREG.TRY_ALLOC.CTAPOOL", (U32,), (_GRANTED,), lambda _: constant(1, BOOL))
define("WARPSYNC", (_MASK,), (), sync.sync_lanes)
define("WARPSYNC.ALL", (), (), lambda: sync.sync_lanes(constant(-1, U32)))


def _awaited(members: Value) -> Value:
    """A lane that has left the barrier waits for nobody."""
    return select(has_lane(members, lane_id()), members, 0)


def _again_unless_agreed(again: Value, members: Value) -> None:
    """In recursive code, a member may have come to this BSYNC at another depth."""
    branch(again, _awaited(members) & active_lanes() & ~matching(active_lanes(), members) != 0)


def _lost(address: Value) -> None:
    report(constant(1, BOOL), _no_such_target, address)


def _no_such_target(address: int) -> str:
    return f"jumps to {address:#x}, which is not a place that this jump can lead to"


NOTHING = Step(Definition(lambda: None), [], [])
_JOIN = Definition(ballot, (BOOL,), (U32,))
_LEAVE = Definition(lambda members, leaves: members & ~ballot(leaves), (U32, BOOL), (U32,))
_ARRIVE = Definition(lambda members: members | active_lanes(), (U32,), (U32,))
_MEET = Definition(lambda members: meet(_awaited(members)), (U32,))
_RETRY = Definition(_again_unless_agreed, (U64, U32))
_SYNC = Definition(sync.sync_lanes, (U32,))
_STAND_ASIDE = Definition(lambda to, mask: branch(to, mask != from_first_lane(mask)), (U64, U32))
_BRANCH_IF_EQUAL = Definition(
    lambda target, a, b: branch(target, a == b, Flag.DISPATCH), (U64, U64, U64)
)
_LOST = Definition(_lost, (U64,))
_UNKNOWN_CALL = (
    "calls the driver, as a failed assert, a printf or a malloc does; "
    "the first two are understood in a .cubin"
)
_CALL_DRIVER = Definition(lambda calls: report(calls, _UNKNOWN_CALL), (BOOL,))
_CHOOSE = Definition(
    lambda left, a, b: (left & (a == b), left & (a != b)), (BOOL, U64, U64), (BOOL, BOOL)
)
_ARGUMENT_REGISTERS = ((4, U64), (6, U64), (8, U32), (10, U64), (12, U64))
_BOTH = Definition(lambda a, b: a & b, (U32, U32), (U32,))
_REDUCTIONS: dict[str, Callable[[Value, Value], Value]] = {
    "POPC": lambda ayes, _: ayes,
    "AND": lambda ayes, voters: ayes == voters,
    "OR": lambda ayes, _: ayes != 0,
}
_RESULT = Definition(lambda result: (result, result != 0), (U32,), (U32, BOOL))


@cache
def _barrier(waits: bool, aligned: bool, packed: bool, votes: bool) -> Definition:
    def function(name: Value, threads: Value, vote: Value) -> None:
        count = threads >> 16 if packed else threads
        sync.barrier(
            name & 15, count, wait=waits, vote=vote if votes else None, flags=Flag.ALIGNED * aligned
        )

    return Definition(function, (U32, U32, BOOL))


@cache
def _reduction(name: str) -> Definition:
    return Definition(lambda: _REDUCTIONS[name](*sync.barrier_votes()), (), (U32,))


@cache
def _wait_for_copies(left: int) -> Step:
    return Step(Definition(partial(sync.wait_groups, left)), [], [])


class Control:
    """The instructions that become several steps, or that need to see the whole function."""

    def __init__(self, function: Function, operands: Operands, converges: bool) -> None:
        """Linked functions that recurse need not reconverge, and at mixed depths cannot."""
        self._converges = converges
        self._function, self._operands, self._program = function, operands, operands.program
        self._code = function.instructions
        self.members: Operand | None = None  # their mask, inside a WARPSYNC.COLLECTIVE
        self._asides: list[tuple[Instruction, int]] = []
        commits = [each.control.write for each in self._code if each.opcode == "LDGDEPBAR"]
        self._copy_scoreboards = sum(1 << n for n in set(commits) if n is not None)
        self._recurses = any(each.opcode == "BMOV" for each in self._code)

    def before(self, instruction: Instruction) -> list[Step]:
        """Waiting on the scoreboard that counts groups of copies completes them all."""
        return [_wait_for_copies(0)] if instruction.control.wait & self._copy_scoreboards else []

    def finish(self) -> None:
        """Lanes that stand aside come here, last in line, and go back once the others block."""
        for instruction, index in self._asides:
            self._program.at(instruction.line, instruction.text)
            self._program.place(("aside", index))
            self._program.emit(BRANCH, [], [self._program.label(("synced", index))])

    def _source(self, operand: syntax.Operand, parameter: Parameter) -> Operand:
        return self._operands.source(operand, parameter)[0]

    def _convergence(self, instruction: Instruction, count: int) -> tuple[Operand, Operand]:
        """The barrier, and the condition that may come before it."""
        written = instruction.operands
        conditional = len(written) == count + 1
        barrier = self._operands.expect(instruction, count + conditional)[conditional]
        return self._state(barrier), self._source(written[0] if conditional else PT, PREDICATE)

    def _state(self, barrier: syntax.Operand) -> Operand:
        if barrier not in _CONVERGENCE_BARRIERS:
            raise self._operands.unfit(barrier)
        return self._program.state(barrier)

    def open(self, instruction: Instruction) -> list[Step]:
        members, joins = self._convergence(instruction, 2)
        self._function.target(instruction)
        return [Step(_JOIN, [members], [joins])]

    def leave(self, instruction: Instruction) -> list[Step]:
        members, leaves = self._convergence(instruction, 1)
        return [Step(_LEAVE, [members.seen_as(UNIFORM)], [members, leaves])]

    def give_way(self, instruction: Instruction) -> list[Step]:
        """Lanes that may be spinning leave every barrier, so that the others can go on."""
        self._operands.expect(instruction, 0)
        always = self._program.constant(1)
        return [Step(_LEAVE, [each.seen_as(UNIFORM)], [each, always]) for each in self._opened]

    @cached_property
    def _opened(self) -> list[Operand]:
        named = {name for each in self._code if each.opcode == "BSSY" for name in each.operands}
        return [self._state(each) for each in sorted(named & _CONVERGENCE_BARRIERS, key=str)]

    def close(self, instruction: Instruction) -> list[Step]:
        members = self._state(self._operands.expect(instruction, 1)[0])
        if not self._converges:
            return [NOTHING]
        steps = [Step(_MEET, [], [members])]
        if self._recurses:
            again = self._program.label(self._function.index_at[instruction.address])
            steps.append(Step(_RETRY, [], [again, members]))
        return steps

    def move_barrier(self, instruction: Instruction) -> list[Step]:
        to, source = self._operands.expect(instruction, 2)
        if isinstance(to, Special):
            return [Step(move(U32), [self._state(to)], [self._source(source, Parameter(U32))])]
        members = self._state(source)
        steps = [Step(move(U32), self._operands.words(to, 1), [members])]
        if "CLEAR" in instruction.modifiers:
            steps.append(Step(move(U32), [members], [self._program.constant(0)]))
        return steps

    def exclusive(self, instruction: Instruction) -> list[Step]:
        """Lanes with different masks go on one group at a time."""
        mask, program = self._source(self._operands.expect(instruction, 1)[0], _MASK), self._program
        if instruction.guard:
            raise self._operands.unfit(instruction.guard)
        index = self._function.index_at[instruction.address]
        self._asides.append((instruction, index))
        program.emit(_SYNC, [], [mask])
        program.place(("synced", index))
        return [Step(_STAND_ASIDE, [], [program.label(("aside", index)), mask])]

    def collective(self, instruction: Instruction) -> list[Step]:
        """Up to ENDCOLLECTIVE, the members work together even from different instructions."""
        everyone = "ALL" in instruction.modifiers
        first = self._operands.expect(instruction, 2 - everyone)[0]
        self._function.target(instruction)
        mask = self._program.constant(-1) if everyone else self._source(first, _MASK)
        self.members = self._program.state("members")
        return [Step(move(U32), [self.members], [mask]), Step(_SYNC, [], [mask])]

    def end_collective(self, instruction: Instruction) -> list[Step]:
        self._operands.expect(instruction, 0)
        self.members = None
        return [NOTHING]

    def exchange(self, members: Operand, step: Step) -> list[Step]:
        """Each member posts its value, in a place that all copies of a collective share."""
        program, type = self._program, step.definition.src[1]
        posted, arrived, group = map(program.state, ("posted", "arrived", "group"))
        everywhere, wait = arrived.seen_as(UNIFORM), Step(_SYNC, [], [members])
        return [
            Step(move(type), [posted], [step.src[1]]),
            Step(_ARRIVE, [everywhere], [arrived]),
            wait,
            Step(_BOTH, [group], [members, arrived]),
            step._replace(src=[group, posted, *step.src[2:]]),
            wait,
            Step(_LEAVE, [everywhere], [arrived, program.constant(1)]),
        ]

    def barrier(self, instruction: Instruction) -> list[Step]:
        kind, written = instruction.modifiers[0], list(instruction.operands)
        votes = kind == "RED"
        if len(written) != votes + 1:
            self._operands.expect(instruction, votes + 2)
        vote = self._source(written.pop() if votes else PT, PREDICATE)
        name, threads = [*written, Immediate(0)][:2]
        packed = isinstance(name, Register) and name == threads
        definition = _barrier(kind != "ARV", self.members is None, packed, votes)
        sources = [self._source(each, Parameter(U32)) for each in (name, threads)]
        steps = [Step(definition, [], [*sources, vote])]
        if votes:
            result = self._program.state("barrier result")
            steps.append(Step(_reduction(instruction.modifiers[1]), [result], []))
        return steps

    def barrier_result(self, instruction: Instruction) -> list[Step]:
        operands = self._operands
        alone = len(instruction.operands) == 1
        count, holds = (*instruction.operands, PT) if alone else operands.expect(instruction, 2)
        dst = operands.words(count, 1) + operands.words(holds, 1, "P")
        return [Step(_RESULT, dst, [self._program.state("barrier result")])]

    def wait(self, instruction: Instruction) -> list[Step]:
        match instruction.operands:
            case (Special(name), Immediate(left), *_) if name[:2] == "SB" and left in range(64):
                counted = self._copy_scoreboards
                copies = not counted or counted >> int(name[2:]) & 1
                return [_wait_for_copies(left) if copies else NOTHING]
        raise self._program.error("DEPBAR.LE takes a scoreboard, such as SB0, and a count")

    def _dispatch(
        self, register: syntax.Operand, origin: int, targets: Iterable[int]
    ) -> list[Step]:
        """Goes to whichever of the target addresses is `origin` plus the register pair."""
        program, index_at = self._program, self._function.index_at
        address = self._source(register, Parameter(U64))
        sources = (
            [program.label(index_at[target]), address, program.constant(target - origin)]
            for target in sorted(set(targets) & index_at.keys())
        )
        return [*(Step(_BRANCH_IF_EQUAL, [], src) for src in sources), Step(_LOST, [], [address])]

    def _linked_targets(self, instruction: Instruction) -> list[int] | None:
        indices = self._function.jumps.get(self._function.index_at[instruction.address])
        return (
            None
            if indices is None
            else [self._code[n].address for n in indices if n < len(self._code)]
        )

    def _after(self, instruction: Instruction, *opcodes: str) -> list[Step]:
        register, origin = self._operands.expect(instruction, 2)
        if not isinstance(origin, Immediate) and origin != Label(self._function.name):
            raise self._operands.unfit(origin)
        start = origin.value if isinstance(origin, Immediate) else 0
        if (known := self._linked_targets(instruction)) is not None:
            return self._dispatch(register, start, known)
        ends = (each.address for each in self._code if each.opcode in opcodes)
        return self._dispatch(register, start, (address + INSTRUCTION_BYTES for address in ends))

    def back(self, instruction: Instruction) -> list[Step]:
        return self._after(instruction, "CALL")

    def call_pointer(self, instruction: Instruction) -> list[Step]:
        return self._after(instruction, "RET", "EXIT", "BRA", "NOP", "BPT")

    def own_address(self, instruction: Instruction) -> list[Step]:
        """Only compilers' calls into the driver take the return address from LEPC."""
        if not instruction.operands:
            self._operands.expect(instruction, 1)
        words = self._operands.words(instruction.operands[0], 2)
        return [
            Step(move(U32), [word], [self._program.constant(value)])
            for word, value in zip(words, (instruction.address, 0), strict=True)
        ]

    def call_driver(self, instruction: Instruction) -> list[Step]:
        """The function's address is in a register pair, and its arguments are from R4 on."""
        program, imports = self._program, self._operands.abi.imports
        known = [(name, count) for name, count in LIBRARY if name in imports]
        if functions := (self._linked_targets(instruction) or [])[:-1]:
            holds = self._source(instruction.guard or PT, PREDICATE)
            for step in self._dispatch(self._operands.expect(instruction, 1)[0], 0, functions)[:-1]:
                program.emit(*step, holds)
        if not known:
            return [Step(_CALL_DRIVER, [], [program.constant(1)])]
        target = self._source(self._operands.expect(instruction, 1)[0], Parameter(U64))
        guard = self._source(instruction.guard or PT, PREDICATE)
        others, chosen = program.state("calls another"), program.state("calls this")
        program.emit(move(BOOL), [others], [guard])
        for name, count in known:
            address = program.constant(imports[name])
            program.emit(_CHOOSE, [chosen, others], [others, target, address])
            arguments = [
                self._source(Register("R", number), Parameter(type))
                for number, type in _ARGUMENT_REGISTERS[:count]
            ]
            result = LIBRARY[name, count](program, arguments, chosen)
            program.emit(move(U32), [program.state("result")], [result], chosen)
        (returned,) = self._operands.words(Register("R", 4), 1)
        return [
            Step(_CALL_DRIVER, [], [others]),
            Step(move(U32), [returned], [program.state("result")]),
        ]

    def switch(self, instruction: Instruction) -> list[Step]:
        register, offset = self._operands.expect(instruction, 2)
        if not isinstance(offset, Immediate):
            raise self._operands.unfit(offset)
        origin = instruction.address + INSTRUCTION_BYTES + offset.value
        tables = self._operands.abi.bank(_JUMP_TABLES)
        entries = struct.unpack_from(f"<{len(tables) // 4}i", tables)
        return self._dispatch(register, origin, (origin + each for each in entries))


_BARRIERS = ("SYNC", "ARV", *(f"RED.{name}" for name in _REDUCTIONS))
CONTROL: dict[str, Callable[[Control, Instruction], list[Step]]] = {
    "BSSY": Control.open,
    "BREAK": Control.leave,
    "YIELD": Control.give_way,
    "BSYNC": Control.close,
    "BMOV.32": Control.move_barrier,
    "BMOV.32.CLEAR": Control.move_barrier,
    "WARPSYNC.EXCLUSIVE": Control.exclusive,
    "WARPSYNC.COLLECTIVE": Control.collective,
    "WARPSYNC.COLLECTIVE.ALL": Control.collective,
    "ENDCOLLECTIVE": Control.end_collective,
    **{
        f"BAR.{kind}{rest}": Control.barrier
        for kind in _BARRIERS
        for rest in ("", ".DEFER_BLOCKING")
    },
    "B2R.RESULT": Control.barrier_result,
    "DEPBAR.LE": Control.wait,
    "DEPBAR": lambda control, instruction: [NOTHING],  # only the scoreboards notice
    "RET.REL.NODEC": Control.back,
    "RET.ABS.NODEC": Control.back,
    "LEPC": Control.own_address,
    "CALL.ABS.NOINC": Control.call_driver,
    "BRX": Control.switch,
    "BRXU": Control.switch,
}
