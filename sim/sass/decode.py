"""Decodes a SASS listing into a program: operands, guards and labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.sass import syntax
from bittrue.isa.sass.parse import find_function, parse_listing
from bittrue.isa.sass.syntax import PT, RZ, Float, Function, Immediate, Instruction, Register
from bittrue.isa.targets import Feature
from bittrue.sim.hazards.watches import Watches
from bittrue.sim.microcode.model import Lost, MemoryModel
from bittrue.sim.microcode.operands import NOWHERE, Operand
from bittrue.sim.microcode.program import BRANCH, TRAP, Definition, Program, move
from bittrue.sim.microcode.unsupported import Refusals, UnsupportedError
from bittrue.sim.microcode.values import BF16, BOOL, F16, U8, Value
from bittrue.sim.sass import (  # noqa: F401 (they fill the table)
    arithmetic,
    atomics,
    bitwise,
    convert,
    floats,
    matrix,
    mbarrier,
    memory,
    warp,
)
from bittrue.sim.sass.abi import Abi
from bittrue.sim.sass.asynchronous import ASYNCHRONOUS, Asynchronous
from bittrue.sim.sass.control import CONTROL, Control
from bittrue.sim.sass.hazards import find_hazards
from bittrue.sim.sass.linker import Linker
from bittrue.sim.sass.operands import IllegalRegisterError, Operands, Step
from bittrue.sim.sass.spellings import table_name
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
    functions = parse_listing(text)
    if launch.sass and launch.sass.required_cluster:
        launch = launch.with_required_cluster(launch.sass.required_cluster)
    decoder = _Decoder(functions, launch, banks, None)
    if decoder.illegal:
        decoder = _Decoder(functions, launch, banks, decoder.illegal[0])
    return decoder.program


def _lost_checks(function: Function) -> Iterator[Lost]:
    if not function.gpu.has(Feature.MEASURED_LATENCIES):
        yield Lost.STALLS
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
    names = [*mnemonics(), *CONTROL, *ASYNCHRONOUS, *memory.CONSTANT_LOADS, "R2P"]
    twins = {plain: uniform for uniform, plain in UNIFORM_OPCODES.items()}
    parts = (name.partition(".") for name in names)
    return sorted(
        names + [twins[first] + dot + rest for first, dot, rest in parts if first in twins]
    )


def _is_number(halves: syntax.Operand) -> bool:
    """Whether it is an immediate with no NaN in it."""
    return isinstance(halves, Immediate) and all(
        halves.value >> n & 0x7FFF <= 0x7C00 for n in (0, 16)
    )


class _Decoder:
    def __init__(
        self,
        functions: Mapping[str, Function],
        launch: Launch,
        banks: Mapping[int, bytes],
        exit_to: int | None,
    ) -> None:
        gpu = find_function(functions, launch.kernel).gpu
        if launch.cluster and not gpu.has(Feature.CLUSTERS):
            raise InputError(f"the launch has a cluster, but {gpu.name} has none")
        self.program = Program(
            launch,
            model=MemoryModel(implicit_acquire=True),
            shared_base=gpu.abi.shared_base,
        )
        self.illegal: list[int] = []
        linker = Linker(self.program, functions)
        function, operands = (
            linker.function,
            Operands(self.program, Abi(self.program, linker, banks)),
        )
        self.program.lost |= set(_lost_checks(function))
        for each in function.instructions:
            if each.opcode == "USETMAXREG" and isinstance(
                count := (RZ, *each.operands)[-1], Immediate
            ):
                operands.allow_registers(count.value)
        self._asynchronous = Asynchronous(function, operands)
        self._function, self._operands, self._exit_to = function, operands, exit_to
        self._control = Control(function, operands, converges=not linker.recurses)
        self._watches = Watches(self.program, find_hazards(function))
        self._resolved: dict[tuple[int, int, bool, bool], list[Operand]] = {}
        self._kept: list[syntax.Operand] = []  # so that no other operand takes their identity
        with Refusals() as refusals:
            self._emit_all(refusals)

    def _emit_all(self, refusals: Refusals) -> None:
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
            except UnsupportedError as error:
                refusals.add(instruction.mnemonic, instruction.line, error)
        program.emit(TRAP)
        self._control.finish()

    def _emit(self, index: int, instruction: Instruction) -> None:
        operands, guard = self._operands, None
        operands.uniform = instruction.opcode in UNIFORM_OPCODES
        if instruction.guard and instruction.guard != PT:
            (guard,) = self._resolve(instruction.guard, PREDICATE, False)
        if index in self._watches.watched:
            self._watches.emit(index, guard)
        if self._asynchronous.is_used:
            self._asynchronous.before(instruction, guard)
        opcode = instruction.opcode
        if handler := ASYNCHRONOUS.get(instruction.mnemonic if opcode == "BRA" else opcode):
            handler(self._asynchronous, instruction, guard)
            return
        first = self.program.step
        steps, took_part = self._steps(index, instruction), None
        if opcode == "R2UR" and guard and steps[0].dst[-1].rows:
            took_part = self.program.state("takes part")
            self.program.emit(move(BOOL), [took_part], [guard])
        for step in steps:
            self.program.emit(*step, guard)
        if took_part:
            self.program.emit(warp.SPREAD, steps[0].dst[-1:], [took_part, steps[0].dst[-1]])
        if flags := memory.access_flags(instruction.opcode, instruction.modifiers):
            self.program.mark(first, loads=flags, stores=flags)

    def _steps(self, index: int, instruction: Instruction) -> list[Step]:
        name = table_name(instruction.opcode, instruction.modifiers)
        if name == "EXIT" and self._exit_to is not None:
            return [Step(BRANCH, [], [self.program.label(self._exit_to)])]
        if instruction.opcode == "CALL" and forms(name):
            match instruction.operands:
                case (Register("R" | "UR"), _):
                    return self._control.call_pointer(instruction)
        if entries := forms(name):
            written = self._written(instruction)
            if name == "R2UR.OR":  # its predicate is also a source
                written = (*written, *written[:1])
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
        raise self.program.unsupported(f"unknown instruction {instruction.mnemonic}")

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
