"""The syntax tree of a PTX module."""

from __future__ import annotations

from typing import NamedTuple

TYPE_BITS = {f"{kind}{bits}": bits for kind in "bsu" for bits in (8, 16, 32, 64)}
TYPE_BITS |= {"pred": 1, "f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "f32": 32, "f64": 64}
TYPE_BITS |= {"b128": 128}


class Name(NamedTuple):
    """A register, a variable or a label; `_` is the sink."""

    text: str
    negated: bool = False  # !p
    offset: int = 0  # table+4
    minus: bool = False  # -a, which only vmad takes


class Float(NamedTuple):
    """A literal's IEEE bytes, least significant first: four for 0f..., otherwise eight."""

    data: bytes


class Address(NamedTuple):
    base: str | None
    offset: int


class Element(NamedTuple):
    """`array[index]`, which is an address. The index counts elements, not bytes."""

    array: str
    place: Address


class Group(NamedTuple):
    kind: str  # "{" a vector, "(" a call's list, "|" two destinations, "[" a texture's place
    items: tuple[Operand, ...]


class Pointer(NamedTuple):
    """An initial value that is an address, or the byte of one that `mask` picks."""

    name: Name
    generic: bool
    mask: int | None


Operand = Name | int | Float | Address | Element | Group


class Instruction(NamedTuple):
    line: int
    text: str
    guard: Name | None
    opcode: str  # with its modifiers: mad.lo.s32
    operands: tuple[Operand, ...]


class Label(NamedTuple):
    name: str
    targets: tuple[str, ...] = ()  # if it names a .branchtargets list


class Variable(NamedTuple):
    line: int
    space: str  # reg, param, const, global, shared or local
    type: str
    name: str
    numbered: int | None  # %r<5> declares %r0 to %r4
    elements: int  # over all its dimensions, a vector's included
    initial: tuple[Operand | Pointer, ...]
    align: int
    external: bool = False  # and of no stated size, if it is dynamic shared memory

    @property
    def size(self) -> int:
        return self.elements * TYPE_BITS[self.type] // 8

    @property
    def spelt_type(self) -> str:
        return self.type if self.elements == 1 else f"{self.type}[{self.elements}]"


class Block(NamedTuple):
    statements: tuple[Instruction | Label | Variable | Block, ...]


class Function(NamedTuple):
    name: str
    is_kernel: bool
    results: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    tuning: dict[str, tuple[int, ...]]  # maxntid and the like
    body: Block | None  # None if it is only declared


class Module(NamedTuple):
    address_size: int
    variables: tuple[Variable, ...]
    functions: tuple[Function, ...]
    aliases: dict[str, str]
    target: str = ""  # such as sm_90a
