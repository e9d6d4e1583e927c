"""The table of SASS instructions, and the words it is written in.

An entry is found by its whole mnemonic, so no modifier can pass unnoticed, and by its number of
operands, because cuobjdump leaves out the predicates that an instruction does not write.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple

from bittrue.sim.program import Definition
from bittrue.sim.values import BOOL, F32, U8, U32, U64, Type, Value

Function = Callable[..., Value | Sequence[Value] | None]


class Role(Enum):
    VALUE = auto()  # a register or, as a source, an immediate or a constant
    UNIFORM = auto()  # a uniform register, in an instruction that is not itself uniform
    ADDEND = auto()  # 32 bits, widened so that negating them can carry
    CONDITION = auto()  # a predicate, or the sign of a register
    PREDICATES = auto()  # PR: all of them, as the bits of a number
    HALF = auto()  # one half of a register, as a float
    SPECIAL = auto()  # SR_TID.X and its kin
    LABEL = auto()
    TABLE = auto()  # a truth table, which the function is given first, as a Python integer


class Parameter(NamedTuple):
    type: Type
    role: Role = Role.VALUE
    prefixes: str = ""  # those that it may have


def negatable(type: Type) -> Parameter:
    return Parameter(type, prefixes="-")


def invertible(type: Type) -> Parameter:
    return Parameter(type, prefixes="~")


PREDICATE = Parameter(BOOL, prefixes="!")
FLOAT = Parameter(F32, prefixes="-|")
ADDEND = Parameter(U64, Role.ADDEND, "-")
TABLE = Parameter(U8, Role.TABLE)
LABEL = Parameter(U64, Role.LABEL)
UNIFORM = Parameter(U32, Role.UNIFORM)

Parameters = tuple[Type | Parameter, ...]


@dataclass(frozen=True, eq=False)
class Entry:
    function: Function
    src: tuple[Parameter, ...]
    dst: tuple[Parameter, ...]


@cache
def definition(entry: Entry, *tables: int) -> Definition:
    src = tuple(each.type for each in entry.src if each.role is not Role.TABLE)
    return Definition(partial(entry.function, *tables), src, tuple(each.type for each in entry.dst))


ALU: dict[str, dict[int, Entry]] = defaultdict(dict)

# With a U in front, these do the same on the uniform registers and predicates.
UNIFORM_OPCODES = frozenset(
    {"BMSK", "BREV", "FLO", "IADD3", "IMAD", "ISETP", "LDC", "LEA", "LOP3", "MOV", "PLOP3"}
    | {"POPC", "PRMT", "SEL", "SGXT", "SHF"}
)


def define(mnemonic: str, src: Parameters, dst: Parameters, function: Function) -> None:
    sources, destinations = (
        tuple(Parameter(each) if isinstance(each, Type) else each for each in side)
        for side in (src, dst)
    )
    ALU[mnemonic][len(src) + len(dst)] = Entry(function, sources, destinations)
