"""Turns the operands of a listing into the machine's, and holds them to their roles."""

import struct
from dataclasses import replace
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.isa.sass import syntax
from bittrue.isa.sass.syntax import (
    PT,
    Constant,
    Float,
    Immediate,
    Instruction,
    Memory,
    Register,
    Special,
)
from bittrue.sim.microcode.operands import (
    BLOCK_ID,
    LANE_ID,
    NOWHERE,
    THREAD_ID,
    WAVE_ID,
    Operand,
    pair,
)
from bittrue.sim.microcode.program import Definition, Program
from bittrue.sim.microcode.values import BF16, BOOL, F16, F32, F64, U32, Type, lane_id
from bittrue.sim.sass import views
from bittrue.sim.sass.abi import Abi
from bittrue.sim.sass.table import Parameter, Role
from bittrue.sim.semantics.clock import clock
from bittrue.sim.semantics.clusters import rank_operand
from bittrue.sim.semantics.spaces import SHARED, local, shared

_RESERVED_REGISTERS = 2  # an H100 faults on the last two of the declared count
_OFFSETS = range(-(1 << 23), 1 << 24)
_SCALES = {(): 1, ("X4",): 4, ("X8",): 8, ("X16",): 16}
_ADDRESSES = (Role.GLOBAL, Role.SHARED, Role.LOCAL, Role.CLUSTER)
_CLOCKS = ("CLOCK", "GLOBALTIMER")
_FORMATS = {F16: "<e", BF16: "<f", F32: "<f", F64: "<d"}

_SPECIAL = {
    **{f"SR_TID.{axis}": row for axis, row in zip("XYZ", THREAD_ID, strict=True)},
    **{f"SR_CTAID.{axis}": row for axis, row in zip("XYZ", BLOCK_ID, strict=True)},
    "SR_LANEID": LANE_ID,
    "SR_EQMASK": LANE_ID.map(lambda lane: 1 << lane),
    "SR_LTMASK": LANE_ID.map(lambda lane: (1 << lane) - 1),
    "SR_LEMASK": LANE_ID.map(lambda lane: (2 << lane) - 1),
    "SR_GTMASK": LANE_ID.map(lambda lane: -2 << lane),
    "SR_GEMASK": LANE_ID.map(lambda lane: -1 << lane),
    "SR_VIRTID": WAVE_ID.map(lambda wave: wave << 8 | lane_id()),
    "SR_VIRTUALSMID": NOWHERE,
    "SRZ": NOWHERE,
}


class IllegalRegisterError(Exception):
    """The card would raise ILLEGAL_INSTRUCTION on reaching this instruction."""


class Step(NamedTuple):
    definition: Definition
    dst: list[Operand]
    src: list[Operand]


class Operands:
    """Each lane keeps its own copy of the uniform registers, which correct code cannot tell."""

    def __init__(self, program: Program, abi: Abi) -> None:
        self.program, self.abi = program, abi
        self.uniform = False  # whether the current instruction is on the uniform datapath
        self._declared = program.launch.sass.registers if program.launch.sass else None
        self.in_cluster, self.in_block = views.in_cluster(program.cluster), shared
        self._translations: dict[Role, views.Modifier] = {Role.LOCAL: local}
        if program.cluster != (1, 1, 1):
            self.in_block = views.in_block
            self._translations[Role.SHARED] = self.in_block
            self._translations[Role.CLUSTER] = self.in_cluster
            self._translations[Role.GLOBAL] = views.generic_in_cluster(program.cluster)
        self._special = _SPECIAL | {
            "SR_CgaCtaId": rank_operand(program.cluster),
            **{f"SR_{name}LO": clock(program) for name in _CLOCKS},
            **{f"SR_{name}HI": clock(program, high=True) for name in _CLOCKS},
            "SR_SWINHI": program.constant(SHARED >> 32),
            "SR_LMEMHIOFF": program.constant(abi.stack_bottom),
        }

    def allow_registers(self, count: int) -> None:
        self._declared = self._declared and max(self._declared, count)

    def expect(self, instruction: Instruction, count: int) -> tuple[syntax.Operand, ...]:
        if (found := len(instruction.operands)) != count:
            raise self.program.error(f"{instruction.mnemonic} takes {count} operands, not {found}")
        return instruction.operands

    def unfit(self, operand: syntax.Operand) -> InputError:
        return self.program.unsupported(f"the operand {operand} is not supported in this place")

    def words(self, operand: syntax.Operand, count: int, file: str = "R") -> list[Operand]:
        """The `count` registers from an unmodified one up."""
        match operand:
            case Register(prefix="", absolute=False, suffixes=()) if operand.file == file:
                return self._registers(operand, count)
        raise self.unfit(operand)

    def _registers(self, first: Register, count: int) -> list[Operand]:
        if first.is_constant:
            return [NOWHERE] * count
        file, end = first.file, first.index + count
        if first.index % min(count, 4) or end > syntax.CONSTANT_INDEX[file]:
            raise IllegalRegisterError(f"{first.name} cannot start a group of {count} registers")
        needed = end + _RESERVED_REGISTERS
        if file == "R" and needed > (self._declared or needed):
            raise IllegalRegisterError(
                f"{first.name} needs a register count of {needed}, not {self._declared}"
            )
        return [self.program.register(f"{file}{index}") for index in range(first.index, end)]

    def predicates(self, operand: syntax.Operand) -> list[Operand]:
        prefix = "U" if self.uniform else ""
        if operand != Special(f"{prefix}PR"):
            raise self.unfit(operand)
        return [self.program.register(f"{prefix}P{n}") for n in range(PT.index)]

    def destination(self, operand: syntax.Operand, parameter: Parameter) -> list[Operand]:
        uniform = self.uniform or parameter.role is Role.UNIFORM
        file = ("U" if uniform else "") + ("P" if parameter.type == BOOL else "R")
        return _joined(self.words(operand, parameter.words, file), parameter.type)

    def source(self, operand: syntax.Operand, parameter: Parameter) -> list[Operand]:
        """One for each value of the parameter."""
        role, program = parameter.role, self.program
        stored = parameter._replace(type=U32) if role is Role.ADDEND else parameter
        type, prefix, absolute = stored.type, "", False
        suffixes: tuple[str, ...] = ()
        match operand:
            case Memory() if role in _ADDRESSES:
                return [self._address(operand, role)]
            case Special(name) if role is Role.SPECIAL and name in self._special:
                if type.bits == 64 and name != "SRZ" and name[3:-2] not in _CLOCKS:
                    raise self.unfit(operand)
                return [self._special[name]]
            case _ if role is Role.PREDICATES:
                rows = tuple(each.rows[0] for each in self.predicates(operand))
                return [Operand(rows, views.Bits())]
            case _ if role is Role.SPECIAL or role in _ADDRESSES:
                raise self.unfit(operand)
            case Register(prefix=prefix, absolute=absolute, suffixes=suffixes):
                values = self._register(operand, stored)
            case _ if type == BOOL or parameter.length:
                raise self.unfit(operand)
            case Constant(bank, offset, None, prefix, absolute, suffixes):
                size = 4 if suffixes or type.size == 3 else type.size
                values = [program.constant(self.abi.read(bank, offset, size))]
            case Immediate(bits) if not type.floating and -(1 << 31) <= bits < 1 << 32:
                values = [program.constant(bits)]
            case Float() if role is Role.HIGH_WORD:
                values = [program.constant(self.float_bits(operand, F64) >> 32)]
            case Float() if type in _FORMATS:
                values = [program.constant(self.float_bits(operand, type))]
            case _:
                raise self.unfit(operand)
        if suffixes:
            if not (view := views.selected(parameter, suffixes)):
                raise self.unfit(operand)
            values = [value.seen_as(view) for value in values]
        if prefix not in parameter.prefixes or (absolute and "|" not in parameter.prefixes):
            raise self.unfit(operand)
        for modifier in views.modifiers(role, prefix, absolute and not parameter.keeps_sign):
            values = [value.map(modifier) for value in values]
        return values

    def _register(self, register: Register, parameter: Parameter) -> list[Operand]:
        file = "P" if parameter.type == BOOL and not register.suffixes else "R"
        if register.file != f"U{file}" and (self.uniform or register.file != file):
            raise self.unfit(register)
        if register.is_constant and file == "P":
            return [self.program.constant(1)]
        return _joined(self._registers(register, parameter.words), parameter.type)

    def _address(self, place: Memory, role: Role) -> Operand:
        base, uniform, wide = place.base or syntax.RZ, place.uniform, role is Role.GLOBAL
        allowed = [(), ("64",), ("U32",)] if wide else _SCALES
        stray = place.descriptor and not wide
        if base.suffixes not in allowed or place.offset not in _OFFSETS or stray:
            raise self.unfit(place)
        descriptor = self.words(place.descriptor, 2, "UR") if place.descriptor else []
        base_words = 2 if wide and base.suffixes != ("U32",) else 1
        terms = [
            self.words(replace(base, suffixes=()), base_words),
            self.words(uniform, 1 + wide, "UR") if uniform else [],
        ]
        rows = [tuple(row for word in term for row in word.rows) for term in terms]
        offset = place.offset - (self.abi.stack_bottom if role is Role.LOCAL else 0)
        view = views.Address(role, tuple(map(len, rows)), _SCALES.get(base.suffixes, 1))
        last = self.program.constant(offset).rows if offset else ()
        address = Operand(rows[0] + rows[1] + last, view)
        if steering := tuple(row for word in descriptor for row in word.rows):
            address = Operand(steering + address.rows, views.Described(view))
        return address.map(self._translations[role]) if role in self._translations else address

    def float_bits(self, number: Float, type: Type) -> int:
        """Only the encoding has a NaN's payload, which matters when FSEL picks half a double."""
        if number.word is not None and type.bits >= 32:
            return number.word << (type.bits - 32)
        try:
            bits = int.from_bytes(struct.pack(_FORMATS[type], number.value), "little")
        except OverflowError:
            raise self.unfit(number) from None
        return bits >> 16 if type == BF16 else bits


def _joined(words: list[Operand], type: Type) -> list[Operand]:
    return list(map(pair, words[::2], words[1::2])) if type.bits == 64 else words
