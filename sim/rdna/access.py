"""What loads and stores do, however their address is formed."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from bittrue.isa.rdna import syntax
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import (
    I8,
    I16,
    U8,
    U16,
    U32,
    Type,
    Value,
    load,
    only_if,
    select,
    store,
)
from bittrue.sim.rdna.operands import HALVES, Operands
from bittrue.sim.rdna.table import Role


class Size(NamedTuple):
    type: Type
    words: int = 1  # registers
    half: str | None = None  # which half of the register, if only one takes part

    @property
    def bytes(self) -> int:
        return self.type.size * self.words

    def registers(self, operands: Operands, operand: syntax.Operand) -> list[Operand]:
        words = operands.words(operand, Role.VECTOR, self.words)
        return [words[0].seen_as(HALVES[self.half])] if self.half else words


def words(*counts: int) -> dict[str, Size]:
    return {f"b{32 * count}": Size(U32, count) for count in counts}


def _halves(prefix: str, half: str, **types: Type) -> dict[str, Size]:
    return {f"{prefix}_{name}": Size(type, half=half) for name, type in types.items()}


LOADS = {
    "u8": Size(U8),
    "i8": Size(I8),
    "u16": Size(U16),
    "i16": Size(I16),
    **words(1, 2, 3, 4),
    **_halves("d16", "l", u8=U8, i8=I8, b16=U16),
    **_halves("d16_hi", "h", u8=U8, i8=I8, b16=U16),
}
STORES = {
    "b8": Size(U8),
    "b16": Size(U16),
    **words(1, 2, 3, 4),
    **_halves("d16_hi", "h", b8=U8, b16=U16),
}


class Place(NamedTuple):
    """Where an access starts. A buffer drops whatever lies past its range, and reads it as 0."""

    base: Value
    offset: Value | int = 0
    room: Value | None = None  # bytes left in the buffer
    zeros: Value | None = None  # the address of some

    def at(self, distance: int) -> Value | int:
        return self.offset + distance if distance else self.offset


class Addressing(NamedTuple):
    """Gives one place, or two for the LDS instructions that reach two."""

    places: Callable[..., Sequence[Place]]
    types: tuple[Type, ...]
    reach: int = 1
    align: int = 1  # under the HSA runtime, vector accesses may have any alignment


def _pieces(
    addressing: Addressing, size: Size, given: Sequence[Value]
) -> Iterator[tuple[Place, int]]:
    for place in addressing.places(*given[: len(addressing.types)]):
        for word in range(size.words // addressing.reach):
            yield place, 4 * word


@cache
def loading(addressing: Addressing, size: Size) -> Definition:
    def piece(place: Place, distance: int) -> Value:
        base, offset = place.base, place.at(distance)
        if place.room is not None and place.zeros is not None:
            inside = place.room >= distance + size.type.size
            base, offset = select(inside, base + offset, place.zeros), 0
        return load(base, size.type, offset, addressing.align)

    def function(*given: Value) -> list[Value]:
        return [piece(*each) for each in _pieces(addressing, size, given)]

    return Definition(function, addressing.types, (U32 if size.half else size.type,) * size.words)


@cache
def storing(addressing: Addressing, size: Size) -> Definition:
    def function(*given: Value) -> None:
        data = given[len(addressing.types) :]
        for (place, distance), value in zip(_pieces(addressing, size, given), data, strict=True):
            if place.room is not None:
                only_if(place.room >= distance + size.type.size)
            store(place.base, value, place.at(distance), addressing.align)

    return Definition(function, addressing.types + (size.type,) * size.words)
