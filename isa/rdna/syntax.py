"""The syntax tree of an RDNA listing."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Register:
    """`v3`, `s[4:7]` or `v1.h`."""

    file: str  # "v" or "s"
    index: int
    count: int = 1
    half: str | None = None  # "l" or "h"

    def __str__(self) -> str:
        if self.count > 1:
            return f"{self.file}[{self.index}:{self.index + self.count - 1}]"
        return f"{self.file}{self.index}" + (f".{self.half}" if self.half else "")


@dataclass(frozen=True, slots=True)
class Name:
    """A label, or a word such as `vcc_lo`, `exec_lo`, `null` or `off`."""

    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Relocation:
    """`table@rel32@lo+4`, or half of a long branch's `(target-origin)`."""

    symbol: str
    kind: str
    addend: int
    origin: str | None = None

    def __str__(self) -> str:
        return f"{self.symbol}@{self.kind}{self.addend:+}"


@dataclass(frozen=True, slots=True)
class Modified:
    """`-v1`, `|v1|`, `sext(v1)`, or `lit(1)` for a number that is not to be encoded inline."""

    modifier: str  # "neg", "abs", "sext" or "lit"
    operand: "Operand"

    def __str__(self) -> str:
        return f"{self.modifier}({self.operand})"


@dataclass(frozen=True, slots=True)
class Call:
    """`hwreg(HW_REG_MODE, 0, 4)` or `swizzle(SWAP, 16)`."""

    function: str
    arguments: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.function}({', '.join(map(str, self.arguments))})"


Operand = Register | Name | Relocation | Modified | Call | int | float

# `glc` is None, `offset:4` and `vmcnt(4)` are 4, `dst_sel:WORD_1` is text, `neg_lo:[1,0]` a tuple.
ModifierValue = int | str | tuple[int, ...] | Call | None


@dataclass(slots=True)  # never changed, but a frozen one takes four times as long to make
class Instruction:
    mnemonic: str
    operands: tuple[Operand, ...]
    modifiers: Mapping[str, ModifierValue]
    line: int
    text: str
    partner: "Instruction | None" = None  # what follows `::` in a dual-issue pair

    def on_line(self, line: int) -> "Instruction":
        partner = self.partner and self.partner.on_line(line)
        return Instruction(self.mnemonic, self.operands, self.modifiers, line, self.text, partner)


@dataclass(frozen=True)
class Argument:
    offset: int
    size: int
    kind: str  # the metadata's .value_kind, such as global_buffer or by_value


@dataclass(frozen=True)
class KernelSymbol:
    entry: int  # an index into the listing's instructions
    descriptor: Mapping[str, int]  # the .amdhsa_ directives, without that prefix
    arguments: tuple[Argument, ...]
    max_block_threads: int
    required_block: tuple[int, int, int] | None = None

    @property
    def wave_size(self) -> int:
        return 32 if self.descriptor.get("wavefront_size32", 1) else 64


@dataclass(frozen=True)
class Variable:
    writable: bool
    alignment: int = 1
    data: bytearray = field(default_factory=bytearray)
    pointers: dict[int, tuple[str, int]] = field(default_factory=dict)  # offset: symbol, addend


@dataclass(frozen=True)
class Listing:
    arch: str  # such as gfx1100
    instructions: tuple[Instruction, ...]
    labels: Mapping[str, int]  # the index of the instruction that each one precedes
    kernels: Mapping[str, KernelSymbol]
    variables: Mapping[str, Variable]
    functions: tuple[str, ...]  # the labels that .type declares as such
