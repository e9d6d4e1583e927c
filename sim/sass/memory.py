"""Loads from the constant banks, and global loads and stores."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from bittrue.isa.sass import syntax
from bittrue.isa.sass.syntax import Constant, Instruction, Memory, Register
from bittrue.sim.operands import Operand, pair
from bittrue.sim.program import Definition
from bittrue.sim.sass.operands import Operands, Step
from bittrue.sim.values import I8, I16, I32, U8, U16, U32, U64, Type, Value, load, store


class Size(NamedTuple):
    type: Type
    words: int = 1  # registers

    @property
    def bytes(self) -> int:
        return self.type.size * self.words


SIZES = {
    ".U8": Size(U8),
    ".S8": Size(I8),
    ".U16": Size(U16),
    ".S16": Size(I16),
    "": Size(U32),
    ".64": Size(U32, 2),
    ".128": Size(U32, 4),
}
_OFFSETS = range(-(1 << 23), 1 << 23)


def _places(size: Size, offset: Value) -> list[tuple[Value, int]]:
    """Each word's offset and alignment. The first must have that of the whole access."""
    return [(offset, size.bytes), *((offset + 4 * word, 4) for word in range(1, size.words))]


@cache
def _load(size: Size, offset_type: Type) -> Definition:
    def function(base: Value, offset: Value) -> list[Value]:
        return [load(base, size.type, *place) for place in _places(size, offset)]

    return Definition(function, (U64, offset_type), (U32,) * size.words)


@cache
def _store(size: Size) -> Definition:
    def function(base: Value, offset: Value, *data: Value) -> None:
        for value, place in zip(data, _places(size, offset), strict=True):
            store(base, value, *place)

    return Definition(function, (U64, U64, *(size.type,) * size.words))


@cache
def _move(size: Size) -> Definition:
    return Definition(lambda *words: words, (size.type,) * size.words, (U32,) * size.words)


def _global_address(operands: Operands, operand: syntax.Operand) -> list[Operand]:
    match operand:
        case Memory(Register(suffixes=("64",)) as base, offset, None, Register() as descriptor):
            operands.words(descriptor, 2, "UR")  # it only steers caches
            if offset in _OFFSETS:
                words = operands.words(replace(base, suffixes=()), 2)
                return [pair(*words), operands.program.constant(offset)]
    raise operands.unfit(operand)


def load_global(size: Size, operands: Operands, instruction: Instruction) -> Step:
    data, address = operands.expect(instruction, 2)
    words = operands.words(data, size.words)
    return Step(_load(size, U64), words, _global_address(operands, address))


def store_global(size: Size, operands: Operands, instruction: Instruction) -> Step:
    address, data = operands.expect(instruction, 2)
    words = operands.words(data, size.words)
    return Step(_store(size), [], _global_address(operands, address) + words)


def load_constant(size: Size, operands: Operands, instruction: Instruction) -> Step:
    data, place = operands.expect(instruction, 2)
    file, constant = "UR" if operands.uniform else "R", operands.program.constant
    words = operands.words(data, size.words, file)
    match place:
        case Constant(bank, offset, base, "", False, ()) if base and not base.is_constant:
            start = constant(operands.banks.address(bank) + offset)
            return Step(_load(size, I32), words, [start, *operands.words(base, 1, file)])
        case Constant(bank, offset, _, "", False, ()):
            bits = operands.banks.read(bank, offset, size.bytes)
            return Step(_move(size), words, [constant(bits >> 32 * n) for n in range(size.words)])
    raise operands.unfit(place)


# Waves run one at a time on one memory, so scopes and cache hints change nothing.
_SCOPES = ("", ".STRONG.SM", ".STRONG.GPU", ".STRONG.SYS")
MEMORY: dict[str, Callable[[Operands, Instruction], Step]] = {
    **{f"LDC{name}": partial(load_constant, SIZES[name]) for name in SIZES if name != ".128"},
    **{
        f"LDG.E{name}{scope}": partial(load_global, SIZES[name])
        for name, scope in product(SIZES, (*_SCOPES, ".CONSTANT"))
    },
    **{
        f"STG.E{name}{scope}": partial(store_global, SIZES[name])
        for name, scope in product(SIZES, _SCOPES)
    },
}
