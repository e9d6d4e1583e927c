"""Turns the operands of a listing into the machine's, and holds them to their roles."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from bittrue.errors import InputError
from bittrue.isa.rdna import syntax
from bittrue.isa.rdna.syntax import Instruction, KernelSymbol, Modified, Name, Register, Relocation
from bittrue.isa.targets import Feature, GpuTarget
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.operands import LANE_MASK, NOWHERE, PLAIN, UNIFORM, Operand, View, pair
from bittrue.sim.microcode.program import Program, move
from bittrue.sim.microcode.values import BOOL, F16, U32, U64, Slot, Type, Value
from bittrue.sim.rdna.constants import PAIRS, constant_bits, literal_bits
from bittrue.sim.rdna.linker import Linker
from bittrue.sim.rdna.mode import FloatMode
from bittrue.sim.rdna.table import EXEC, Flags, Parameter, Role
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
    **{name: (name,) for name in ("ttmp7", "ttmp8", "ttmp9")},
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


class Upper(NamedTuple):
    """Names the row that holds a VGPR's lanes 32 to 63."""

    name: str

    def __str__(self) -> str:
        return self.name


class Operands:
    """Every lane holds a copy of each scalar register, and all 32 always run.

    In a wave of 64, vector registers and lane masks are those of the present `half`.
    """

    def __init__(
        self, program: Program, target: GpuTarget, kernel: KernelSymbol, linker: Linker
    ) -> None:
        self.program, self.target, self.linker = program, target, linker
        self.wave64 = program.wave_size > LANES
        self.mode = FloatMode.initial(kernel.descriptor, target)  # as of the present instruction
        self.limits = {"v": min(kernel.descriptor.get("next_free_vgpr", 0), VGPRS), "s": SGPRS}
        self.scc = program.register("scc")
        self._implied = [self._implied_in(half) for half in ("lo", "hi")]
        self._known: dict[tuple[str, int, int, str | None, Type, Role, int], Operand] = {}
        self.enter(0)

    def _implied_in(self, half: str) -> dict[Parameter, Operand]:
        implied = {Parameter(BOOL, Role.SCC): self.scc}
        # v_cmpx writes exec under itself.
        for name, role, view in (("vcc", Role.VCC, PLAIN), ("exec", Role.EXEC, UNIFORM)):
            low, high, own = (self.program.register(f"{name}_{at}") for at in ("lo", "hi", half))
            implied[Parameter(BOOL, role)] = own.seen_as(LANE_MASK)
            implied[Parameter(U32, role)] = own.seen_as(view)
            implied[Parameter(U64, role)] = pair(low.seen_as(view), high)
        return implied

    def enter(self, half: int) -> None:
        self.half, self.first_lane, self.implied = half, half * LANES, self._implied[half]
        self.exec = self.implied[EXEC]
        # This lane's bit of exec, kept ready for speed.
        self.enabled = self.program.state(("enabled", half))

    def halves(self) -> Iterable[int]:
        """Makes each half of the wave the present one in turn. A wave of 32 has only the first."""
        return self._both_halves() if self.wave64 else (0,)

    def _both_halves(self) -> Iterator[int]:
        for half in (0, 1):
            first = self.program.step
            self.enter(half)
            yield half
            self.program.mark_half(first, half)
        self.enter(0)

    def vgpr(self, number: int, half: int) -> Operand:
        return self.program.register(Upper(f"v{number}") if half else f"v{number}")

    def follow_exec(self) -> None:
        """Goes after whatever writes exec."""
        for _ in self.halves():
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
        if file == "v":
            return [self.vgpr(n, self.half) for n in range(first, first + count)]
        if first % (alignment := count if count < 3 else 4):
            raise self.program.error(f"{register} must start at a multiple of {alignment}")
        return [self.program.register(f"s{n}") for n in range(first, first + count)]

    def destination(self, operand: syntax.Operand, parameter: Parameter) -> Operand:
        type, role = parameter
        if role is Role.HIGH:
            return self.register(operand, type, Role.VECTOR).seen_as(HALVES["h"])
        register = self.register(operand, type, role)
        narrow = type.bits == 16 and role is Role.VECTOR and register.view not in HALVES.values()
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
                value = self.program.constant(constant_bits(operand, parameter, self.target))
            case Modified("lit", int(number) | float(number)) if role in (Role.SCALAR, *_SOURCES):
                value = self.program.constant(literal_bits(number, parameter))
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
        key = (operand.file, operand.index, operand.count, operand.half, type, role, self.half)
        known = self._known.get(key)
        if known is None:
            known = self._known[key] = self._register(operand, type, role)
        return known

    def _register(self, operand: syntax.Operand, type: Type, role: Role) -> Operand:
        if role in (Role.SHORT, Role.LABEL):
            raise self._unfit(operand, role, None)
        halved = type.bits == 16 and role is Role.VECTOR and self.target.has(Feature.HALF_REGISTERS)
        if halved and isinstance(operand, Register) and operand.half and operand.file == "v":
            return self._registers(operand)[0].seen_as(HALVES[operand.half])
        if role is Role.BOTH:
            (lower,) = self.words(operand, Role.VECTOR, 1)
            assert isinstance(operand, Register)
            return pair(lower, self.vgpr(operand.index, 1))
        if role is Role.MASK:
            return self.words(operand, role, 1 + self.wave64)[self.half].seen_as(LANE_MASK)
        if type.bits == 64:
            return pair(*self.words(operand, role, 2))
        return self.words(operand, role, 1)[0]

    def _unfit(self, operand: syntax.Operand, role: Role, bits: int | None) -> InputError:
        size = f" of {bits} bits" if bits else ""
        return self.program.error(f"expected {_WANTED[role]}{size}, found {operand}")
