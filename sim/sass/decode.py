"""Decodes a SASS listing into a program: operands, guards and labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

from bittrue.isa.launch import Launch
from bittrue.isa.sass import syntax
from bittrue.isa.sass.parse import parse_function
from bittrue.isa.sass.syntax import PT, RZ, Float, Function, Immediate, Instruction, Register
from bittrue.sim.hazards.watches import Watches
from bittrue.sim.microcode.model import Lost, MemoryModel
from bittrue.sim.microcode.operands import NOWHERE, Operand
from bittrue.sim.microcode.program import BRANCH, TRAP, Definition, Program
from bittrue.sim.microcode.values import BF16, BOOL, F16, U8, Value
from bittrue.sim.sass import arithmetic, atomics, bitwise, convert, floats, matrix, memory, warp  # noqa: F401 (they fill the table)
from bittrue.sim.sass.abi import SHARED_BASE, Abi
from bittrue.sim.sass.control import CONTROL, Control
from bittrue.sim.sass.hazards import find_hazards
from bittrue.sim.sass.operands import IllegalRegisterError, Operands, Step
from bittrue.sim.sass.table import (
    PREDICATE,
    UNIFORM_OPCODES,
    Entry,
    Parameter,
    Role,
    definition,
    forms,
    mnemonics,
)
from bittrue.sim.semantics.nvidia import active_lanes
from bittrue.sim.semantics.sync import order_lanes


def _group(_: Value) -> Value:
    """The lanes that execute an instruction together, and so have finished their loads."""
    order_lanes(stores=False)
    return active_lanes()


_ACTIVE_LANES = NOWHERE.map(_group)
_ON_HALVES = frozenset({"HADD2", "HMUL2", "HFMA2", "HMNMX2", "HSET2", "HSETP2"})
_MINUS_ZERO = (replace(RZ, prefix="-"), RZ)  # compilers add a constant to it, as a move
_NOT_VALUES = (Role.GROUP, Role.SHIFTED, Role.ZEROS, Role.LABEL, Role.TABLE)
_BIT = Definition(lambda byte, position: byte >> position, (U8, U8), (BOOL,))


def decode(text: str, launch: Launch, banks: Mapping[int, bytes]) -> Program:
    """An illegal register is reported where it is reached or, failing that, on leaving."""
    function = parse_function(text, launch.kernel)
    decoder = _Decoder(function, launch, banks, None)
    if decoder.illegal:
        decoder = _Decoder(function, launch, banks, decoder.illegal[0])
    decoder.program.lost |= set(_lost_checks(function))
    return decoder.program


def _lost_checks(function: Function) -> Iterator[Lost]:
    for opcode, modifiers in {(each.opcode, each.modifiers) for each in function.instructions}:
        if opcode in ("LDS", "STS"):
            yield Lost.SHARED_BOUNDS
        elif opcode in ("LDL", "STL"):
            yield Lost.LOCAL_BOUNDS
        elif opcode == "I2F" and "RP" in modifiers:  # the first step of a division
            yield Lost.DIVISION
        elif opcode in ("LD", "LDG") and "STRONG" in modifiers:
            yield Lost.VOLATILE


def instructions() -> list[str]:
    """Every mnemonic, leaving out the cache hints that memory instructions may also have."""
    names = [*mnemonics(), *CONTROL, *memory.CONSTANT_LOADS, "R2P"]
    twins = {plain: uniform for uniform, plain in UNIFORM_OPCODES.items()}
    parts = (name.partition(".") for name in names)
    return sorted(
        names + [twins[first] + dot + rest for first, dot, rest in parts if first in twins]
    )


@cache
def _name(opcode: str, modifiers: tuple[str, ...]) -> str:
    """What the tables call an instruction."""
    if opcode in memory.HINTED:
        modifiers = tuple(each for each in modifiers if each not in memory.CACHE_HINTS)
    return ".".join((UNIFORM_OPCODES.get(opcode, opcode), *modifiers))


def _is_number(halves: syntax.Operand) -> bool:
    """Whether it is an immediate with no NaN in it."""
    return isinstance(halves, Immediate) and all(
        halves.value >> n & 0x7FFF <= 0x7C00 for n in (0, 16)
    )


class _Decoder:
    def __init__(
        self, function: Function, launch: Launch, banks: Mapping[int, bytes], exit_to: int | None
    ) -> None:
        self.program = Program(
            launch, model=MemoryModel(implicit_acquire=True), shared_base=SHARED_BASE
        )
        self.illegal: list[int] = []
        operands = Operands(self.program, Abi(self.program, function, banks))
        self._function, self._operands, self._exit_to = function, operands, exit_to
        self._control = Control(function, operands)
        self._watches = Watches(self.program, find_hazards(function))
        self._resolved: dict[tuple[int, int, bool, bool], list[Operand]] = {}
        self._kept: list[syntax.Operand] = []  # so that no other operand takes their identity
        self._emit_all()

    def _emit_all(self) -> None:
        program = self.program
        for index, instruction in enumerate(self._function.instructions):
            program.place(index)
            program.at(instruction.line, instruction.text)
            for step in self._control.before(instruction):
                program.emit(*step)
            try:
                self._emit(index, instruction)
            except IllegalRegisterError as fault:
                self.illegal.append(index)
                program.report(f"has an illegal register: {fault}")
        program.emit(TRAP)
        self._control.finish()

    def _emit(self, index: int, instruction: Instruction) -> None:
        operands, guard = self._operands, None
        operands.uniform = instruction.opcode in UNIFORM_OPCODES
        if instruction.guard and instruction.guard != PT:
            (guard,) = self._resolve(instruction.guard, PREDICATE, False)
        if index in self._watches.watched:
            self._watches.emit(index, guard)
        first = self.program.step
        for step in self._steps(index, instruction):
            self.program.emit(*step, guard)
        if flags := memory.access_flags(instruction.opcode, instruction.modifiers):
            self.program.mark(first, loads=flags, stores=flags)

    def _steps(self, index: int, instruction: Instruction) -> list[Step]:
        name = _name(instruction.opcode, instruction.modifiers)
        if name == "EXIT" and self._exit_to is not None:
            return [Step(BRANCH, [], [self.program.label(self._exit_to)])]
        if instruction.opcode == "CALL" and forms(name):
            match instruction.operands:
                case (Register("R" | "UR"), _):
                    return self._control.call_pointer(instruction)
        if entries := forms(name):
            written = self._written(instruction)
            if name == "HFMA2.MMA" and written[1:-1] == _MINUS_ZERO and _is_number(written[-1]):
                return self._regular(forms("MOV")[2], instruction, (written[0], *written[3:]))
            if not (entry := entries.get(len(written))):
                counts = " or ".join(map(str, sorted(entries)))
                raise self.program.error(
                    f"{instruction.mnemonic} takes {counts} operands, not {len(written)}"
                )
            return self._regular(entry, instruction, written)
        if name in memory.CONSTANT_LOADS:
            return [memory.load_constant(memory.CONSTANT_LOADS[name], self._operands, instruction)]
        if name in CONTROL:
            return CONTROL[name](self._control, instruction)
        if name == "R2P":
            return self._to_predicates(instruction)
        raise self.program.error(f"unknown instruction {instruction.mnemonic}")

    def _written(self, instruction: Instruction) -> Sequence[syntax.Operand]:
        """The operands, with two 16-bit numbers as the one immediate that they are."""
        written = instruction.operands
        if instruction.opcode in _ON_HALVES:
            type, bits = (
                BF16 if "BF16_V2" in instruction.modifiers else F16,
                self._operands.float_bits,
            )
            for at, (high, low) in enumerate(pairwise(written)):
                if isinstance(high, Float) and isinstance(low, Float):
                    self._kept.append(Immediate(bits(high, type) << 16 | bits(low, type)))
                    return (*written[:at], self._kept[-1], *written[at + 2 :])
        return written

    def _resolve(
        self, operand: syntax.Operand, parameter: Parameter, writes: bool
    ) -> list[Operand]:
        """Equal operands are mostly one object, and identities are far quicker to hash."""
        operands = self._operands
        key = id(operand), id(parameter), writes, operands.uniform
        if (found := self._resolved.get(key)) is None:
            resolve = operands.destination if writes else operands.source
            found = self._resolved[key] = resolve(operand, parameter)
        return found

    def _regular(
        self, entry: Entry, instruction: Instruction, written: Sequence[syntax.Operand]
    ) -> list[Step]:
        program, rest = self.program, iter(written)
        dst: list[Operand] = []
        src: list[Operand] = []
        first: list[int] = []
        members = None
        for parameter in entry.dst:
            dst += self._resolve(next(rest), parameter, True)
        for parameter in entry.src:
            role = parameter.role
            if role not in _NOT_VALUES:
                src += self._resolve(next(rest), parameter, False)
            elif role is Role.GROUP:
                src.append(_ACTIVE_LANES)
                members = self._control.members
            elif role is Role.SHIFTED:
                operand = next(rest)
                src += self._resolve(operand, parameter, False)
                first.append(isinstance(operand, Register) and bool(operand.prefix))
            elif role is Role.ZEROS:
                src.append(program.constant(self._operands.abi.zeros()))
            elif role is Role.LABEL:
                src.append(program.label(self._function.target(instruction)))
            elif isinstance(table := next(rest), Immediate) and table.value in range(256):
                first.append(table.value)
            else:
                raise self._operands.unfit(table)
        step = Step(definition(entry, *first), dst, src)
        return self._control.exchange(members, step) if members else [step]

    def _to_predicates(self, instruction: Instruction) -> list[Step]:
        operands = self._operands
        predicates, source, mask = operands.expect(instruction, 3)
        if not isinstance(mask, Immediate) or not mask.value & 0x7F:
            raise operands.unfit(mask)
        byte = operands.source(source, Parameter(U8))
        return [
            Step(_BIT, [predicate], [*byte, self.program.constant(n)])
            for n, predicate in enumerate(operands.predicates(predicates))
            if mask.value >> n & 1
        ]
