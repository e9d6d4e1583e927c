"""The table of ALU instructions, under their gfx1100 names, and the words it is written in.

A definition's keyword-only parameters are the modifiers that its instruction accepts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, partial
from typing import NamedTuple

from bittrue.sim.program import Definition
from bittrue.sim.values import BOOL, I16, I32, I64, U16, U32, U64, Type, Value

Function = Callable[..., Value | Sequence[Value] | None]

TYPES = {"i16": I16, "u16": U16, "i32": I32, "u32": U32, "i64": I64, "u64": U64}


class Role(Enum):
    SCALAR = auto()  # an SGPR or, as a source, a constant
    VECTOR = auto()  # a VGPR
    ANY = auto()
    MASK = auto()  # an SGPR that has a bit for each lane
    SHORT = auto()  # a 16-bit constant, extended as the parameter's type says
    LABEL = auto()
    # The rest are not written in the listing.
    SCC = auto()
    VCC = auto()
    EXEC = auto()
    OLD = auto()  # what the first destination holds


IMPLIED = frozenset({Role.SCC, Role.VCC, Role.EXEC, Role.OLD})


class Parameter(NamedTuple):
    type: Type
    role: Role


SCC = Parameter(BOOL, Role.SCC)
MASK = Parameter(BOOL, Role.MASK)
EXEC = Parameter(U32, Role.EXEC)

Parameters = tuple[Type | Parameter, ...]


@dataclass(frozen=True, eq=False)
class Entry:
    function: Function
    src: tuple[Parameter, ...]
    dst: tuple[Parameter, ...]
    masked: bool  # whether it acts only in the lanes that exec enables

    @property
    def modifiers(self) -> dict[str, object]:
        """Those it accepts, with their defaults."""
        return getattr(self.function, "__kwdefaults__", None) or {}


@cache
def definition(entry: Entry, **modifiers: object) -> Definition:
    src, dst = (tuple(each.type for each in side) for side in (entry.src, entry.dst))
    return Definition(partial(entry.function, **modifiers), src, dst)


ALU: dict[str, Entry] = {}


def _with_role(parameters: Parameters, role: Role) -> tuple[Parameter, ...]:
    return tuple(Parameter(each, role) if isinstance(each, Type) else each for each in parameters)


def scalar(name: str, src: Parameters, dst: Parameters, function: Function) -> None:
    ALU[name] = Entry(function, _with_role(src, Role.SCALAR), _with_role(dst, Role.SCALAR), False)


def vector(name: str, src: Parameters, dst: Parameters, function: Function) -> None:
    ALU[name] = Entry(function, _with_role(src, Role.ANY), _with_role(dst, Role.VECTOR), True)
