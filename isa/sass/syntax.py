"""The syntax tree of a SASS listing, and its printer. Operands are spelled as in cuobjdump."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

from bittrue.errors import InputError
from bittrue.isa.targets import GpuTarget, target_for

INSTRUCTION_BYTES = 16
BARRIERS = 6  # on the scoreboard
CONTROL_SHIFT = 105  # where the control field starts in an instruction's 128 bits
CONTROL_BITS = 17
JUMPS = frozenset({"BRA", "BRX", "BSSY", "CALL", "JMP", "JMX", "RET"})

# The last register of each file is a constant: zero, or true.
CONSTANT_INDEX = {"R": 255, "UR": 63, "P": 7, "UP": 7}
CONSTANT_NAME = {"R": "RZ", "UR": "URZ", "P": "PT", "UP": "UPT"}
_NO_BARRIER = 7


@dataclass(frozen=True, slots=True)
class Register:
    file: str  # R, UR, P or UP
    index: int
    prefix: str = ""  # "-", "~" or "!"
    absolute: bool = False
    reuse: bool = False
    suffixes: tuple[str, ...] = ()  # such as H0_H1, ROW, SIGN or, in an address, 64

    @property
    def is_constant(self) -> bool:
        return self.index == CONSTANT_INDEX[self.file]

    @property
    def is_predicate(self) -> bool:
        return self.file.endswith("P")

    @property
    def name(self) -> str:
        return CONSTANT_NAME[self.file] if self.is_constant else f"{self.file}{self.index}"

    def __str__(self) -> str:
        suffixes = ("reuse", *self.suffixes) if self.reuse else self.suffixes
        return _decorated(self.name, self.prefix, self.absolute, suffixes)

    def __hash__(self) -> int:
        return self.index  # quicker than hashing every field, and nearly as distinct


@dataclass(frozen=True, slots=True)
class Immediate:
    """An integer, which is always written in hexadecimal. It may be a branch's address."""

    value: int

    def __str__(self) -> str:
        return hex(self.value)


@dataclass(frozen=True, slots=True)
class Float:
    """A decimal number, INF or QNAN. The instruction decides its width."""

    text: str
    word: int | None = field(default=None, compare=False)  # a NaN's 32 bits in the encoding

    @property
    def value(self) -> float:
        return float(self.text.replace("QNAN", "NAN").replace("SNAN", "NAN"))

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Constant:
    """c[bank][base + offset]"""

    bank: int
    offset: int
    base: Register | None = None
    prefix: str = ""
    absolute: bool = False
    suffixes: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = f"c[{self.bank:#x}][{_sum(self.base, None, self.offset)}]"
        return _decorated(name, self.prefix, self.absolute, self.suffixes)


@dataclass(frozen=True, slots=True)
class Memory:
    """desc[descriptor][base + uniform + offset]"""

    base: Register | None
    offset: int = 0
    uniform: Register | None = None
    descriptor: Register | None = None

    def __str__(self) -> str:
        descriptor = f"desc[{self.descriptor}]" if self.descriptor else ""
        if descriptor and self == Memory(None, descriptor=self.descriptor):
            return descriptor  # a cache policy
        return f"{descriptor}[{_sum(self.base, self.uniform, self.offset)}]"


@dataclass(frozen=True, slots=True)
class MatrixDescriptors:
    """gdesc[first]: those of A and B, in four uniform registers."""

    first: Register
    suffixes: tuple[str, ...] = ()  # such as negA and tnspB

    def __str__(self) -> str:
        return ".".join((f"gdesc[{self.first}]", *self.suffixes))


@dataclass(frozen=True, slots=True)
class Special:
    """A name that is no ordinary register: SR_TID.X, SRZ, PR, B0, SB0 or a set such as {1,0}."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Label:
    name: str

    def __str__(self) -> str:
        return f"`({self.name})"


Operand = Register | Immediate | Float | Constant | Memory | MatrixDescriptors | Special | Label

RZ = Register("R", 255)
PT = Register("P", 7)
NOT_PT = Register("P", 7, "!")


@dataclass(frozen=True)
class Control:
    """When the next instruction may issue, and which scoreboard barriers this one uses."""

    stall: int = 0
    yields: bool = True  # bit 109 is clear
    write: int | None = None  # the barrier held until the result is written
    read: int | None = None  # the barrier held until the sources have been read
    wait: int = 0  # a mask of the barriers that must be free before this instruction issues

    @classmethod
    def from_bits(cls, bits: int) -> Self:
        write, read = (None if n == _NO_BARRIER else n for n in (bits >> 5 & 7, bits >> 8 & 7))
        return cls(bits & 15, not bits & 16, write, read, bits >> 11 & 63)

    @cached_property
    def bits(self) -> int:
        write, read = (_NO_BARRIER if n is None else n for n in (self.write, self.read))
        return self.stall | (not self.yields) << 4 | write << 5 | read << 8 | self.wait << 11

    def __str__(self) -> str:
        return self._prefix

    @cached_property
    def _prefix(self) -> str:
        words = [f"stall={self.stall}"]
        if self.yields:
            words.append("yield")
        if self.write is not None:
            words.append(f"write={self.write}")
        if self.read is not None:
            words.append(f"read={self.read}")
        if self.wait:
            words.append("wait=" + ",".join(str(n) for n in range(BARRIERS) if self.wait >> n & 1))
        return f"[{' '.join(words)}]"


class Instruction(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...] = ()
    operands: tuple[Operand, ...] = ()
    guard: Register | None = None
    control: Control = Control()
    address: int = 0
    line: int = 0  # in the listing, from 1
    text: str = ""  # as it stood in the listing, from the guard to the last operand

    @property
    def mnemonic(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    def __str__(self) -> str:
        return _statement_text(*self[:4])


@lru_cache(maxsize=1 << 14)
def _statement_text(
    opcode: str, modifiers: tuple[str, ...], operands: tuple[Operand, ...], guard: Register | None
) -> str:
    head = (f"@{guard} " if guard else "") + ".".join((opcode, *modifiers))
    separator = " " if opcode in ("RET", "BRX", "JMX") else ", "
    return f"{head} {separator.join(map(str, operands))}".rstrip()


@dataclass(frozen=True)
class Function:
    name: str
    instructions: tuple[Instruction, ...]
    labels: Mapping[str, int] = field(default_factory=dict)  # to indices of instructions
    gpu: GpuTarget = field(default_factory=lambda: target_for("sass"))
    # Where a linker knows that a call or a return can lead, by its index.
    jumps: Mapping[int, Sequence[int]] = field(default_factory=dict)

    @cached_property
    def index_at(self) -> dict[int, int]:
        """From an address to the index of the instruction there."""
        return {each.address: index for index, each in enumerate(self.instructions)}

    def target(self, jump: Instruction) -> int:
        """Return the index of the instruction that the last operand of `jump` names."""
        match jump.operands:
            case (*_, Label(name)) if self.labels.get(name, -1) in range(len(self.instructions)):
                return self.labels[name]
            case (*_, Immediate(address)) if address in self.index_at:
                return self.index_at[address]
        raise InputError(f"line {jump.line}: `{jump}` does not lead to an instruction")

    def __str__(self) -> str:
        """Print the listing with control prefixes, and with addresses only if they are needed."""
        addressed = any(
            each.address != index * INSTRUCTION_BYTES
            or (each.opcode in JUMPS and any(isinstance(o, Immediate) for o in each.operands))
            for index, each in enumerate(self.instructions)
        )
        controls = [str(each.control) for each in self.instructions]
        width = max(map(len, controls), default=0)
        heads = [""] * (len(controls) + 1)
        for name, index in self.labels.items():
            heads[index] += f"{name}:\n"
        lines = [f".target {self.gpu.name}\nFunction : {self.name}\n"]
        for head, control, each in zip(heads, controls, self.instructions, strict=False):
            address = f"/*{each.address:04x}*/" if addressed else ""
            lines.append(f"{head}{address}  {control:{width}} {each} ;\n")
        return "".join(lines) + heads[-1]


def _decorated(name: str, prefix: str, absolute: bool, suffixes: tuple[str, ...]) -> str:
    return prefix + ".".join((f"|{name}|" if absolute else name, *suffixes))


def _sum(base: Register | None, uniform: Register | None, offset: int) -> str:
    terms = [str(register) for register in (base, uniform) if register]
    return "+".join([*terms, hex(offset)] if offset or not terms else terms)
