"""The ways in which a SASS operand's prefixes and suffixes make its registers read."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce

from bittrue.sim.microcode.layout import RANK_SHIFT
from bittrue.sim.microcode.operands import View
from bittrue.sim.microcode.values import (
    BOOL,
    F16,
    F32,
    I32,
    U16,
    U32,
    U64,
    Slot,
    Type,
    Value,
    constant,
    select,
)
from bittrue.sim.sass.table import Parameter, Role
from bittrue.sim.semantics.clusters import Shape, own_rank
from bittrue.sim.semantics.floats import Mode, Rounding, convert, pack
from bittrue.sim.semantics.spaces import cluster_shared, is_shared, peer_offset, shared

Modifier = Callable[[Value], Value]
_IN_BLOCK = (1 << RANK_SHIFT) - 1

_PREFIXES: dict[str, Modifier] = {
    "-": operator.neg,
    "~": operator.invert,
    "!": operator.invert,
    "|": operator.abs,
}
_OF_HALVES: dict[str, Modifier] = {"-": lambda a: a ^ 0x8000_8000, "|": lambda a: a & 0x7FFF_7FFF}
# An adder negates by inverting and carrying in, so that subtracting zero carries out.
_OF_ADDENDS: dict[str, Modifier] = {
    "": lambda value: value.to(U32).to(U64),
    "-": lambda value: (~value.to(U32)).to(U64) + 1,
}


def modifiers(role: Role, prefix: str, absolute: bool) -> list[Modifier]:
    if role is Role.SHIFTED:
        return []
    if role is Role.ADDEND:
        return [_OF_ADDENDS[prefix]]
    table = _OF_HALVES if role is Role.HALVES else _PREFIXES
    return [table[each] for each in ("|" if absolute else "") + prefix]


@dataclass(frozen=True)
class _Sign(View):
    def read(self, type: Type, *slots: Slot) -> Value:
        return super().read(I32, *slots) < 0


@dataclass(frozen=True)
class _Part(View):
    position: int

    def read(self, type: Type, *slots: Slot) -> Value:
        return (super().read(U32, *slots) >> self.position).view(type)


@dataclass(frozen=True)
class _Twice(_Part):
    def read(self, type: Type, *slots: Slot) -> Value:
        half = super().read(U16, *slots).to(U32)
        return half << 16 | half


@dataclass(frozen=True)
class _Narrowed(View):
    """A single, cut to a half and repeated."""

    def read(self, type: Type, *slots: Slot) -> Value:
        return pack([convert(super().read(F32, *slots), F16, Mode(Rounding.ZERO))] * 2)


@dataclass(frozen=True)
class Bits(View):
    """Predicates, as the bits of a number."""

    def read(self, type: Type, *slots: Slot) -> Value:
        bits = (slot.read(BOOL).to(type) << n for n, slot in enumerate(slots))
        return reduce(operator.or_, bits)


@dataclass(frozen=True)
class Address(View):
    """A sum of terms of up to two rows each. The first is scaled; a last row is a constant."""

    role: Role
    terms: tuple[int, ...]
    scale: int = 1

    def read(self, type: Type, *slots: Slot) -> Value:
        width, values = U64 if self.role is Role.GLOBAL else U32, []
        for rows in filter(None, self.terms):
            values.append(super().read(U64 if rows == 2 else U32, *slots[:rows]).to(width))
            slots = slots[rows:]
        if self.scale > 1 and self.terms[0]:
            values[0] *= self.scale
        values += [slot.read(width) for slot in slots]
        total = reduce(operator.add, values) if values else constant(0, width)
        return shared(total) if self.role in (Role.SHARED, Role.CLUSTER) else total.to(U64)


@dataclass(frozen=True)
class Described(View):
    """An address after the two rows of a descriptor, which only steers caches but must be set."""

    address: Address

    def read(self, type: Type, *slots: Slot) -> Value:
        low, high, *rest = slots
        both = low.read(U32) ^ high.read(U32)
        zero = both ^ both  # but with their undefined bits
        return self.address.read(type, *rest) ^ zero.to(U64)


@cache
def in_cluster(cluster: Shape) -> Modifier:
    """From an offset into shared memory whose top byte is a block's rank, to a generic address."""

    def address(offset: Value) -> Value:
        low, rank = offset.to(U32) & _IN_BLOCK, offset.to(U32) >> RANK_SHIFT
        is_peer = (rank != own_rank(cluster)) & (rank < math.prod(cluster))
        own = select(rank == own_rank(cluster), low, offset.to(U32))
        return cluster_shared(select(is_peer, peer_offset(low, rank), own))

    return address if math.prod(cluster) > 1 else shared


@cache
def generic_in_cluster(cluster: Shape) -> Modifier:
    return lambda address: select(is_shared(address), in_cluster(cluster)(address), address)


def in_block(offset: Value) -> Value:
    """Like `in_cluster`, for an instruction that reaches only its own block."""
    return shared(offset.to(U32) & _IN_BLOCK)


_OF_ROLES: dict[tuple[Role, str], View] = {
    (Role.CONDITION, "SIGN"): _Sign(),
    (Role.HALVES, "H0_H0"): _Twice(0),
    (Role.HALVES, "H1_H1"): _Twice(16),
    (Role.HALVES, "F32"): _Narrowed(),
    (Role.HALVES, "H1_H0"): View(),
    (Role.FRAGMENT, "ROW"): View(),
    (Role.FRAGMENT, "COL"): View(),
}
_OF_WIDTHS: dict[tuple[int, str], View] = {
    **{(8, f"B{n}"): _Part(8 * n) for n in range(4)},
    **{(16, name): _Part(16 * n) for n in range(2) for name in (f"H{n}", f"H{n}_H{n}")},
    (24, "24"): View(),
    (28, "28"): View(),
}


def selected(parameter: Parameter, suffixes: tuple[str, ...]) -> View | None:
    """None if the parameter takes no such suffix."""
    name = ".".join(suffixes)
    return _OF_ROLES.get((parameter.role, name)) or _OF_WIDTHS.get((parameter.type.bits, name))
