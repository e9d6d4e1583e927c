"""Turns the operands of a listing into the machine's, and holds them to their roles."""

import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.isa.sass import syntax
from bittrue.isa.sass.syntax import PT, Constant, Float, Immediate, Instruction, Register, Special
from bittrue.sim.floats import from_half
from bittrue.sim.operands import BLOCK_ID, LANE_ID, NOWHERE, THREAD_ID, Operand, View, pair
from bittrue.sim.program import Definition, Program
from bittrue.sim.sass.abi import Banks
from bittrue.sim.sass.table import Parameter, Role
from bittrue.sim.values import BOOL, I32, U32, U64, Slot, Type, Value

Modifier = Callable[[Value], Value]

_RESERVED_REGISTERS = 2  # an H100 faults on the last two of the declared count

_SPECIAL = {
    **{f"SR_TID.{axis}": row for axis, row in zip("XYZ", THREAD_ID, strict=True)},
    **{f"SR_CTAID.{axis}": row for axis, row in zip("XYZ", BLOCK_ID, strict=True)},
    "SR_LANEID": LANE_ID,
    "SR_CgaCtaId": NOWHERE,  # there are no clusters
    "SRZ": NOWHERE,
}
_PREFIXES: dict[str, Modifier] = {"-": operator.neg, "~": operator.invert, "!": operator.invert}
# An adder negates by inverting and carrying in, so that subtracting zero carries out.
_ADDENDS: dict[str, Modifier] = {
    "": lambda value: value.to(U32).to(U64),
    "-": lambda value: (~value.to(U32)).to(U64) + 1,
}


@dataclass(frozen=True)
class _Sign(View):
    def read(self, type: Type, *slots: Slot) -> Value:
        return super().read(I32, *slots) < 0


@dataclass(frozen=True)
class _Half(View):
    position: int

    def read(self, type: Type, *slots: Slot) -> Value:
        return from_half(super().read(U32, *slots) >> self.position)


@dataclass(frozen=True)
class _Bits(View):
    def read(self, type: Type, *slots: Slot) -> Value:
        bits = (slot.read(BOOL).to(type) << n for n, slot in enumerate(slots))
        return reduce(operator.or_, bits)


# The suffixes that a role allows, and how each makes a register read.
_VIEWS: dict[tuple[Role, tuple[str, ...]], View] = {
    (Role.CONDITION, ("SIGN",)): _Sign(),
    (Role.HALF, ("H0_H0",)): _Half(0),
    (Role.HALF, ("H1_H1",)): _Half(16),
}


class Step(NamedTuple):
    definition: Definition
    dst: list[Operand]
    src: list[Operand]


class Operands:
    """Each lane keeps its own copy of the uniform registers, which correct code cannot tell."""

    def __init__(self, program: Program, banks: Banks) -> None:
        self.program, self.banks = program, banks
        self.uniform = False  # whether the current instruction is on the uniform datapath

    def expect(self, instruction: Instruction, count: int) -> tuple[syntax.Operand, ...]:
        if (found := len(instruction.operands)) != count:
            raise self.program.error(f"{instruction.mnemonic} takes {count} operands, not {found}")
        return instruction.operands

    def unfit(self, operand: syntax.Operand) -> InputError:
        return self.program.error(f"the operand {operand} is not supported in this place")

    def words(self, operand: syntax.Operand, count: int, file: str = "R") -> list[Operand]:
        """The `count` registers from an unmodified one up."""
        match operand:
            case Register(prefix="", absolute=False, suffixes=()) if operand.file == file:
                return self._registers(operand, count)
        raise self.unfit(operand)

    def _registers(self, first: Register, count: int) -> list[Operand]:
        if first.is_constant:
            return [NOWHERE] * count
        if first.index % count or first.index + count > syntax.CONSTANT_INDEX[first.file]:
            raise self.program.error(f"{first.name} cannot start a group of {count} registers")
        declared = self.program.launch.sass
        needed = first.index + count + _RESERVED_REGISTERS
        if first.file == "R" and declared and needed > (declared.registers or needed):
            raise self.program.error(
                f"{first.name} needs a register count of {needed}, not {declared.registers}"
            )
        return [self.program.register((first.file, first.index + n)) for n in range(count)]

    def destination(self, operand: syntax.Operand, parameter: Parameter) -> Operand:
        uniform = self.uniform or parameter.role is Role.UNIFORM
        file = "U" * uniform + ("P" if parameter.type == BOOL else "R")
        return _joined(self.words(operand, _word_count(parameter.type), file))

    def source(self, operand: syntax.Operand, parameter: Parameter) -> Operand:
        type, role, prefixes = parameter
        stored = U32 if role is Role.ADDEND else type
        prefix, absolute = "", False
        match operand:
            case Special(name) if role is Role.SPECIAL and name in _SPECIAL:
                if type.bits == 64 and name != "SRZ":
                    raise self.unfit(operand)
                return _SPECIAL[name]
            case Special("PR") if role is Role.PREDICATES:
                predicates = (self.program.register(("P", n)) for n in range(PT.index))
                return Operand(tuple(each.rows[0] for each in predicates), _Bits())
            case _ if role in (Role.SPECIAL, Role.PREDICATES):
                raise self.unfit(operand)
            case Register(prefix=prefix, absolute=absolute):
                value = self._register(operand, stored, role)
            case _ if stored.bits < 32 or role is Role.HALF:
                raise self.unfit(operand)
            case Constant(bank, offset, None, prefix, absolute, ()):
                value = self.program.constant(self.banks.read(bank, offset, stored.size))
            case Immediate(bits) if stored in (I32, U32) and I32.min <= bits <= U32.max:
                value = self.program.constant(bits)
            case Float() if stored.floating:
                value = self.program.constant(self.float_bits(operand, "f"))
            case _:
                raise self.unfit(operand)
        if prefix not in prefixes or (absolute and "|" not in prefixes):
            raise self.unfit(operand)
        if role is Role.ADDEND:
            return value.map(_ADDENDS[prefix])
        value = value.map(operator.abs) if absolute else value
        return value.map(_PREFIXES[prefix]) if prefix else value

    def _register(self, register: Register, type: Type, role: Role) -> Operand:
        view = _VIEWS.get((role, register.suffixes))
        file = "P" if type == BOOL and not view else "R"
        needs_view = register.suffixes or (role is Role.HALF and not register.is_constant)
        files = (f"U{file}",) if self.uniform else (file, f"U{file}")
        if register.file not in files or (needs_view and not view):
            raise self.unfit(register)
        if register.is_constant and file == "P":
            return self.program.constant(1)
        value = _joined(self._registers(register, _word_count(type)))
        return value.seen_as(view) if view else value

    def float_bits(self, number: Float, format: str) -> int:
        try:
            return int.from_bytes(struct.pack(f"<{format}", number.value), "little")
        except OverflowError:
            raise self.unfit(number) from None


def _word_count(type: Type) -> int:
    return 2 if type.bits == 64 else 1


def _joined(words: list[Operand]) -> Operand:
    return pair(*words) if len(words) == 2 else words[0]
