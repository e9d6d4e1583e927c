"""An AIR kernel as plain records. Sizes and alignments are those of Apple's data layout."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from bittrue.errors import InputError

DATA_LAYOUT = (
    "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-f32:32:32-f64:64:64"
    "-v16:16:16-v24:32:32-v32:32:32-v48:64:64-v64:64:64-v96:128:128-v128:128:128"
    "-v192:256:256-v256:256:256-v512:512:512-v1024:1024:1024-n8:16:32"
)


class Space(IntEnum):
    THREAD = 0
    DEVICE = 1
    CONSTANT = 2
    THREADGROUP = 3


class Type:
    """`size` is the distance in bytes between neighbours in an array."""

    @cached_property
    def size(self) -> int:
        raise NotImplementedError

    @cached_property
    def alignment(self) -> int:
        return self.size

    @cached_property
    def width(self) -> int:
        """How many numbers a value holds, counting an empty part as one so as to bound the work."""
        return 1

    @cached_property
    def members(self) -> "list[tuple[int, Type]]":
        """An aggregate's parts, each with its offset."""
        return []

    @cached_property
    def leaves(self) -> "list[tuple[int, Number]]":
        """The numbers that a value holds, each with its offset."""
        if isinstance(self, Number):
            return [(0, self)]
        return [(at + offset, leaf) for at, part in self.members for offset, leaf in part.leaves]


@dataclass(frozen=True)
class Void(Type):
    def __str__(self) -> str:
        return "void"


@dataclass(frozen=True)
class Number(Type):
    bits: int

    @cached_property
    def size(self) -> int:
        return _padded_bytes(self.bits)


@dataclass(frozen=True)
class Int(Number):
    def __str__(self) -> str:
        return f"i{self.bits}"


@dataclass(frozen=True)
class Float(Number):
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Pointer(Number):
    space: int

    def __str__(self) -> str:
        return f"ptr addrspace({self.space})" if self.space else "ptr"


@dataclass(frozen=True)
class Repeated(Type):
    count: int
    element: Type

    @cached_property
    def width(self) -> int:
        return max(1, self.count * self.element.width)

    @cached_property
    def members(self) -> list[tuple[int, Type]]:
        return [(index * self.element.size, self.element) for index in range(self.count)]


@dataclass(frozen=True)
class Vector(Repeated):
    element: Number

    @cached_property
    def size(self) -> int:
        return _padded_bytes(self.count * self.element.bits)

    def __str__(self) -> str:
        return f"<{self.count} x {self.element}>"


@dataclass(frozen=True)
class Array(Repeated):
    @cached_property
    def size(self) -> int:
        return self.count * self.element.size

    @cached_property
    def alignment(self) -> int:
        return self.element.alignment

    def __str__(self) -> str:
        return f"[{self.count} x {self.element}]"


@dataclass(frozen=True)
class Struct(Type):
    fields: tuple[Type, ...]
    packed: bool
    name: str = ""

    @cached_property
    def offsets(self) -> list[int]:
        """Where each field starts, then where the last one ends."""
        offsets, end = [], 0
        for field in self.fields:
            offsets.append(end if self.packed else _round_up(end, field.alignment))
            end = offsets[-1] + field.size
        return [*offsets, end]

    @cached_property
    def size(self) -> int:
        return _round_up(self.offsets[-1], self.alignment)

    @cached_property
    def alignment(self) -> int:
        return 1 if self.packed else max((field.alignment for field in self.fields), default=1)

    @cached_property
    def width(self) -> int:
        return max(1, sum(field.width for field in self.fields))

    @cached_property
    def members(self) -> list[tuple[int, Type]]:
        return list(zip(self.offsets, self.fields, strict=False))

    def __str__(self) -> str:
        fields = f"{{ {', '.join(map(str, self.fields))} }}"
        return self.name or (f"<{fields}>" if self.packed else fields)


class Local(NamedTuple):
    """An argument, or the result of an instruction."""

    type: Type
    name: str


class Constant(NamedTuple):
    type: Type
    value: int | None  # its bits, unsigned; None for undef and poison. An aggregate's is 0 or None


@dataclass(frozen=True)
class Aggregate:
    type: Type
    members: "tuple[Operand, ...]"


@dataclass(frozen=True)
class Global:
    """The address of a variable."""

    type: Type
    name: str


@dataclass(frozen=True)
class Expression:
    """An instruction on constants, written in place of an operand."""

    type: Type
    opcode: str
    operands: "tuple[Operand, ...]"
    indexed: Type | None = None


Operand = Local | Constant | Aggregate | Global | Expression


class Instruction(NamedTuple):
    line: int  # in the user's text
    text: str  # that line
    opcode: str
    result: str | None
    flags: tuple[str, ...]  # nsw, inbounds, volatile, a comparison's predicate...
    type: Type  # of the result
    operands: tuple[Operand, ...] = ()
    # br: true, false. switch: the default, then one per case. phi: one per operand.
    labels: tuple[str, ...] = ()
    callee: str = ""
    indexed: Type | None = None  # what a getelementptr steps over, or an alloca makes room for
    alignment: int = 1  # what a load or a store promises

    def error(self, message: str) -> InputError:
        return InputError(f"line {self.line} ({' '.join(self.text.split())}): {message}")


@dataclass(frozen=True)
class Block:
    label: str
    instructions: tuple[Instruction, ...]


@dataclass(frozen=True)
class BufferArgument:
    line: int  # of its metadata node
    value: Local
    space: Space
    binding: int
    writable: bool
    optional: bool  # a function constant decides whether the kernel uses it


@dataclass(frozen=True)
class BuiltinArgument:
    line: int
    value: Local
    name: str  # as in air.thread_position_in_grid


Argument = BufferArgument | BuiltinArgument


@dataclass(frozen=True)
class Function:
    parameters: tuple[Local, ...]
    copied: dict[str, Type]  # the byval parameters, with what they point to
    blocks: tuple[Block, ...]  # the entry comes first


@dataclass(frozen=True)
class Variable:
    line: int
    type: Type
    space: int
    alignment: int
    constant: bool
    initial: Operand | None  # None if another module defines it


@dataclass(frozen=True)
class FunctionConstant:
    variable: str  # which the host fills
    type_name: str  # in Metal, such as uint or float4
    name: str
    index: int
    required: bool


@dataclass(frozen=True)
class EntryPoint:
    name: str
    arguments: tuple[Argument, ...]
    max_threads: int | None  # in a threadgroup, where the kernel states a limit
    functions: dict[str, Function]  # itself, the constructors, and all that they call
    constructors: tuple[str, ...]
    variables: dict[str, Variable]  # those in use
    function_constants: tuple[FunctionConstant, ...]
    flushes_denormals: bool


def _padded_bytes(bits: int) -> int:
    return 1 << ((bits + 7) // 8 - 1).bit_length()


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
