"""Turns the operands of a listing into the machine's, and holds them to their roles."""

import operator
import struct
from collections.abc import Collection
from dataclasses import dataclass

from bittrue.errors import InputError
from bittrue.isa.rdna import syntax
from bittrue.isa.rdna.syntax import Instruction, Modified, Name, Register
from bittrue.sim.operands import LANE_MASK, NOWHERE, UNIFORM, Operand, View, pair
from bittrue.sim.program import Program
from bittrue.sim.rdna.table import Parameter, Role
from bittrue.sim.values import I16, I32, U16, U32, Slot, Type, Value

SGPRS = 106
_INLINE_INTEGERS = range(-16, 65)
_NAMED = {
    **{name: (name,) for name in ("vcc_lo", "vcc_hi", "exec_lo", "exec_hi", "m0")},
    **{name: (f"{name}_lo", f"{name}_hi") for name in ("vcc", "exec")},
}
_WANTED = {
    Role.SCALAR: "a scalar operand",
    Role.VECTOR: "a vector register",
    Role.ANY: "an operand",
    Role.MASK: "a lane mask",
    Role.SHORT: "a constant",
    Role.LABEL: "a label",
}


@dataclass(frozen=True)
class Part(View):
    """Some of a register's bits. A write keeps the others, or extends itself over those above."""

    position: int
    width: int
    signed: bool = False
    preserve: bool = True

    def read(self, type: Type, *slots: Slot) -> Value:
        word = super().read(U32, *slots)
        return word.field(self.position, self.width, self.signed).view(type)

    def write(self, value: Value, *slots: Slot) -> None:
        part = Type(self.width, self.signed)
        word = value.view(value.type.unsigned).to(part).to(U32) << self.position
        if self.preserve:
            word |= super().read(U32, *slots) & ~(part.mask << self.position)
        super().write(word, *slots)


HALVES = {"l": Part(0, 16), "h": Part(16, 16)}


class Operands:
    """Every lane holds a copy of each scalar register, and all 32 always run."""

    def __init__(self, program: Program, arch: str, vgprs: int) -> None:
        self.program, self.arch = program, arch
        self._limits = {"v": vgprs, "s": SGPRS}
        self.scc, self.vcc = program.register("scc"), program.register("vcc_lo")
        self.exec = program.register("exec_lo").seen_as(UNIFORM)  # v_cmpx writes it under itself
        self.enabled = self.exec.seen_as(LANE_MASK)

    def expect(
        self, instruction: Instruction, count: int, modifiers: Collection[str] = ()
    ) -> tuple[syntax.Operand, ...]:
        """Its operands, once their number and its modifiers' names are known to be right."""
        for name in instruction.modifiers:
            if name not in modifiers:
                raise self.program.error(f"{instruction.mnemonic} has no modifier {name} here")
        if (found := len(instruction.operands)) != count:
            raise self.program.error(f"{instruction.mnemonic} takes {count} operands, not {found}")
        return instruction.operands

    def words(self, operand: syntax.Operand, role: Role, count: int) -> list[Operand]:
        """The `count` registers that it names."""
        file = "v" if role is Role.VECTOR else "s"
        match operand:
            case Register(half=None) if operand.count == count and operand.file == file:
                return self._registers(operand)
            case Name("null") if file == "s":
                return [NOWHERE] * count
            case Name(name) if file == "s" and len(_NAMED.get(name, ())) == count:
                return [self.program.register(part) for part in _NAMED[name]]
        raise self._unfit(operand, role, 32 * count)

    def _registers(self, register: Register) -> list[Operand]:
        file, first, count = register.file, register.index, register.count
        if first + count > self._limits[file]:
            raise self.program.error(
                f"{file}{first + count - 1} is beyond the kernel's {self._limits[file]} "
                f"{file.upper()}GPRs"
            )
        if file == "s" and first % min(count, 4):
            raise self.program.error(f"{register} must start at a multiple of {min(count, 4)}")
        return [self.program.register(f"{file}{n}") for n in range(first, first + count)]

    def destination(self, operand: syntax.Operand, parameter: Parameter) -> Operand:
        register = self.register(operand, *parameter)
        narrow = parameter.type.bits == 16 and register.view not in HALVES.values()
        return register.seen_as(HALVES["l"]) if narrow else register

    def source(
        self, operand: syntax.Operand, parameter: Parameter, part: Part | None = None
    ) -> Operand:
        """`part` is the field that SDWA selects."""
        type, role = parameter
        match operand:
            case Modified("sext", inner) if part and not type.floating:
                return self.source(inner, parameter, Part(part.position, part.width, signed=True))
            case Modified("neg" | "abs", inner) if type.floating:
                function = operator.neg if operand.modifier == "neg" else operator.abs
                return self.source(inner, parameter, part).map(function)
            case Name(label) if role is Role.LABEL:
                return self.program.label(label)
            case int() | float() if role in (Role.SCALAR, Role.ANY, Role.SHORT):
                value = self.program.constant(self._bits(operand, type, role))
            case _:
                if role is Role.ANY and isinstance(operand, Register) and operand.file == "v":
                    role = Role.VECTOR
                value = self.register(operand, type, role)
        return value.seen_as(part) if part else value

    def register(self, operand: syntax.Operand, type: Type, role: Role) -> Operand:
        if role in (Role.SHORT, Role.LABEL):
            raise self._unfit(operand, role, None)
        halved = type.bits == 16 and role is Role.VECTOR and self.arch == "gfx1100"
        if halved and isinstance(operand, Register) and operand.half and operand.file == "v":
            return self._registers(operand)[0].seen_as(HALVES[operand.half])
        if type.bits == 64:
            return pair(*self.words(operand, role, 2))
        (register,) = self.words(operand, role, 1)
        return register.seen_as(LANE_MASK) if role is Role.MASK else register

    def _bits(self, number: float, type: Type, role: Role) -> int:
        if isinstance(number, float):
            if type.bits in (24, 32) and role is not Role.SHORT and abs(number) < 3.4028235e38:
                return int.from_bytes(struct.pack("<f", number), "little")
            raise self.program.error(f"the constant {number} is not supported in this place")
        if number >> 63 == 1:
            number -= 1 << 64
        if number in _INLINE_INTEGERS and role is not Role.SHORT:
            return number
        # A literal has at most 32 bits. A wider operand extends it by its own type's sign.
        signed, unsigned = (I16, U16) if role is Role.SHORT or type.bits == 16 else (I32, U32)
        if not signed.min <= number <= unsigned.max:
            raise self.program.error(f"the constant {number:#x} needs over {signed.bits} bits")
        sign = signed.sign if type.signed else 0
        return (number & unsigned.mask ^ sign) - sign

    def _unfit(self, operand: syntax.Operand, role: Role, bits: int | None) -> InputError:
        size = f" of {bits} bits" if bits else ""
        return self.program.error(f"expected {_WANTED[role]}{size}, found {operand}")
