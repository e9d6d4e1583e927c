"""The table of ALU instructions, mostly under their RDNA 3 names, and its vocabulary.

A definition's keyword-only parameters are the modifiers that its instruction accepts. One
named `mode` is given the float mode instead, and one named `upper` whether the lanes are the upper
half of a wave of 64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import BOOL, I16, I32, I64, U16, U32, U64, Type, Value

if TYPE_CHECKING:
    from bittrue.isa.rdna.syntax import Instruction
    from bittrue.sim.rdna.operands import Operands

Function = Callable[..., Value | Sequence[Value] | None]
Flags = tuple[int, ...]  # a modifier such as op_sel:[1,0,0]

TYPES = {"i16": I16, "u16": U16, "i32": I32, "u32": U32, "i64": I64, "u64": U64}


class UnsupportedError(Exception):
    """Something is wrong with the instruction at hand. The decoder adds its line and text."""


class Role(IntEnum):
    SCALAR = auto()  # an SGPR or, as a source, a constant
    VECTOR = auto()  # a VGPR
    ANY = auto()
    HALVES = auto()  # any source with two f16s, where a float constant is the low one
    TWIN_HALVES = auto()  # the same, but RDNA 3 and 4 put an inline constant in both
    TWIN_BFLOATS = auto()  # and so with two bf16s
    MIXED = auto()  # any source with an f32 or, as op_sel_hi says, an f16
    HIGH = auto()  # the high half of a VGPR
    BOTH = auto()  # a VGPR in a wave of 64: the lower half's word below the upper half's
    MASK = auto()  # an SGPR that has a bit for each lane
    SHORT = auto()  # a 16-bit constant, extended as the parameter's type says
    LABEL = auto()
    # The rest are not written in the listing.
    SCC = auto()
    VCC = auto()
    EXEC = auto()
    OLD = auto()  # what a destination holds: the first, then the second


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

    @cached_property
    def written(self) -> int:
        """How many operands the listing gives it."""
        return sum(each.role not in IMPLIED for each in self.dst + self.src)

    @cached_property
    def modifiers(self) -> dict[str, object]:
        """Those it accepts, with their defaults."""
        function = self.function.func if isinstance(self.function, partial) else self.function
        return getattr(function, "__kwdefaults__", None) or {}


@cache
def definition(entry: Entry, **modifiers: object) -> Definition:
    src, dst = (tuple(each.type for each in side) for side in (entry.src, entry.dst))
    return Definition(partial(entry.function, **modifiers), src, dst)


ALU: dict[str, Entry] = {}
# The instructions that read their own operands and emit their own steps.
SPECIAL: dict[str, Callable[[Operands, Instruction], None]] = {}
# The vector instructions among them that are called once for a wave of 64, and not for each half.
WHOLE_WAVE: set[str] = set()


def _with_role(parameters: Parameters, role: Role) -> tuple[Parameter, ...]:
    return tuple(Parameter(each, role) if isinstance(each, Type) else each for each in parameters)


def scalar(name: str, src: Parameters, dst: Parameters, function: Function) -> None:
    ALU[name] = Entry(function, _with_role(src, Role.SCALAR), _with_role(dst, Role.SCALAR), False)


def vector(name: str, src: Parameters, dst: Parameters, function: Function) -> None:
    ALU[name] = Entry(function, _with_role(src, Role.ANY), _with_role(dst, Role.VECTOR), True)
