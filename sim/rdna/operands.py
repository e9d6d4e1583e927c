"""Turns the operands of a listing into the machine's, and holds them to their roles."""

import operator
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

from bittrue.errors import InputError
from bittrue.isa.rdna import syntax
from bittrue.isa.rdna.syntax import Instruction, KernelSymbol, Modified, Name, Register, Relocation
from bittrue.sim.microcode.operands import LANE_MASK, NOWHERE, UNIFORM, Operand, View, pair
from bittrue.sim.microcode.program import Program, move
from bittrue.sim.microcode.values import BOOL, F16, U32, U64, Slot, Type, Value
from bittrue.sim.rdna.constants import PAIRS, constant_bits
from bittrue.sim.rdna.linker import Linker
from bittrue.sim.rdna.mode import FloatMode
from bittrue.sim.rdna.table import Flags, Parameter, Role
from bittrue.sim.semantics.spaces import LOCAL, SHARED

SGPRS, VGPRS = 106, 256
SGPR, VGPR = Parameter(U32, Role.SCALAR), Parameter(U32, Role.VECTOR)
_SOURCES = (Role.ANY, Role.MIXED, *PAIRS)
_APERTURES = {
    "src_shared_base": SHARED,
    "src_shared_limit": SHARED + U32.max,
    "src_private_base": LOCAL,
    "src_private_limit": LOCAL + U32.max,
}
_NAMED = {
    **{name: (name,) for name in ("vcc_lo", "vcc_hi", "exec_lo", "exec_hi", "m0")},
    **{name: (f"{name}_lo", f"{name}_hi") for name in ("vcc", "exec")},
}
_WANTED = {
    Role.SCALAR: "a scalar operand",
    Role.VECTOR: "a vector register",
    **dict.fromkeys(_SOURCES, "an operand"),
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

    def __init__(self, program: Program, arch: str, kernel: KernelSymbol, linker: Linker) -> None:
        self.program, self.arch, self.linker = program, arch, linker
        self.mode = FloatMode.initial(kernel.descriptor)  # as of the instruction being decoded
        self.limits = {"v": min(kernel.descriptor.get("next_free_vgpr", 0), VGPRS), "s": SGPRS}
        self.scc, self.vcc = program.register("scc"), program.register("vcc_lo")
        self.exec = program.register("exec_lo").seen_as(UNIFORM)  # v_cmpx writes it under itself
        self.enabled = program.state("enabled")  # this lane's bit of exec, kept ready for speed
        self.implied = {
            Parameter(BOOL, Role.SCC): self.scc,
            Parameter(BOOL, Role.VCC): self.vcc.seen_as(LANE_MASK),
            Parameter(U32, Role.VCC): self.vcc,
            Parameter(BOOL, Role.EXEC): self.exec.seen_as(LANE_MASK),
            Parameter(U32, Role.EXEC): self.exec,
            Parameter(U64, Role.EXEC): pair(self.exec, program.register("exec_hi")),
        }
        self._known: dict[tuple[str, int, int, str | None, Type, Role], Operand] = {}

    def follow_exec(self) -> None:
        """Goes after whatever writes exec."""
        self.program.emit(move(BOOL), [self.enabled], [self.exec.seen_as(LANE_MASK)])

    @cached_property
    def zeros(self) -> Operand:
        """The address of what a buffer reads past its range."""
        return self.program.constant(self.program.read_only("zeros", bytes(4)))

    def within(self, name: str, value: object, allowed: range) -> int:
        if not (isinstance(value, int) and value in allowed):
            limits = f"{allowed[0]} to {allowed[-1]}"
            raise self.program.error(f"the {name} must be a number from {limits}, not {value}")
        return value

    def number(self, instruction: Instruction, name: str, allowed: range, default: int = 0) -> int:
        return self.within(name, instruction.modifiers.get(name, default), allowed)

    def flags(self, instruction: Instruction, name: str, fill: int = 0) -> Flags:
        """A modifier such as op_sel:[1,0], filled up to four flags."""
        given = instruction.modifiers.get(name, ())
        if not (isinstance(given, tuple) and len(given) <= 4 and set(given) <= {0, 1}):
            raise self.program.error(f"this value of {name} is not supported")
        return given + (fill,) * (4 - len(given))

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
        if first + count > self.limits[file]:
            raise self.program.error(
                f"{file}{first + count - 1} is beyond the kernel's {self.limits[file]} "
                f"{file.upper()}GPRs"
            )
        if file == "s" and first % min(count, 4):
            raise self.program.error(f"{register} must start at a multiple of {min(count, 4)}")
        return [self.program.register(f"{file}{n}") for n in range(first, first + count)]

    def destination(self, operand: syntax.Operand, parameter: Parameter) -> Operand:
        type, role = parameter
        if role is Role.HIGH:
            return self.register(operand, type, Role.VECTOR).seen_as(HALVES["h"])
        register = self.register(operand, type, role)
        narrow = type.bits == 16 and register.view not in HALVES.values()
        return register.seen_as(HALVES["l"]) if narrow else register

    def source(
        self,
        operand: syntax.Operand,
        parameter: Parameter,
        part: View | None = None,
        moved: Callable[[Operand], Operand] | None = None,
    ) -> Operand:
        """`part` is the field that SDWA or op_sel selects, and `moved` is what DPP does."""
        type, role = parameter
        match operand:
            case Register():
                vector = operand.file == "v" and role in _SOURCES
                value = self.register(operand, type, Role.VECTOR if vector else role)
            case int() | float() if role in (Role.SCALAR, Role.SHORT, *_SOURCES):
                value = self.program.constant(constant_bits(operand, parameter, self.arch))
            case Modified("sext", inner) if isinstance(part, Part) and type != F16:
                return self.source(inner, parameter, Part(part.position, part.width, signed=True))
            case Modified("neg" | "abs", inner) if type.floating:
                function = operator.neg if operand.modifier == "neg" else operator.abs
                return self.source(inner, parameter, part, moved).map(function)
            case Name(label) if role is Role.LABEL:
                return self.program.label(label)
            case Name(name) if name in _APERTURES and role in (Role.SCALAR, Role.ANY):
                value = self.program.constant(_APERTURES[name])
            case Name("scc" | "src_scc") if role in (Role.SCALAR, Role.ANY):
                value = self.scc.seen_as(Part(0, 1))
            case Relocation() if type.bits == 32 and role in (Role.SCALAR, Role.ANY) and not part:
                value = self.linker.relocated(operand)
            case _:
                value = self.register(operand, type, role)
        value = value.seen_as(part) if part else value
        return moved(value) if moved else value

    def register(self, operand: syntax.Operand, type: Type, role: Role) -> Operand:
        if not isinstance(operand, Register):
            return self._register(operand, type, role)
        key = (operand.file, operand.index, operand.count, operand.half, type, role)
        known = self._known.get(key)
        if known is None:
            known = self._known[key] = self._register(operand, type, role)
        return known

    def _register(self, operand: syntax.Operand, type: Type, role: Role) -> Operand:
        if role in (Role.SHORT, Role.LABEL):
            raise self._unfit(operand, role, None)
        halved = type.bits == 16 and role is Role.VECTOR and self.arch == "gfx1100"
        if halved and isinstance(operand, Register) and operand.half and operand.file == "v":
            return self._registers(operand)[0].seen_as(HALVES[operand.half])
        if type.bits == 64:
            return pair(*self.words(operand, role, 2))
        (register,) = self.words(operand, role, 1)
        return register.seen_as(LANE_MASK) if role is Role.MASK else register

    def _unfit(self, operand: syntax.Operand, role: Role, bits: int | None) -> InputError:
        size = f" of {bits} bits" if bits else ""
        return self.program.error(f"expected {_WANTED[role]}{size}, found {operand}")
