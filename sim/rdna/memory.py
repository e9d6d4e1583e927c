"""Scalar loads, global loads and stores, and the permute that borrows the LDS crossbar."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from bittrue.isa.rdna.syntax import Instruction, Name
from bittrue.sim.operands import Operand
from bittrue.sim.program import Definition
from bittrue.sim.rdna.operands import HALVES, Operands
from bittrue.sim.rdna.table import Parameter, Role
from bittrue.sim.values import (
    BOOL,
    I8,
    I16,
    U8,
    U16,
    U32,
    U64,
    Type,
    Value,
    load,
    read_lane,
    select,
    store,
)


class Size(NamedTuple):
    type: Type
    words: int = 1  # registers
    half: str | None = None  # which half of the register, if only one takes part


def _words(*counts: int) -> dict[str, Size]:
    return {f"b{32 * count}": Size(U32, count) for count in counts}


def _halves(prefix: str, half: str, **types: Type) -> dict[str, Size]:
    return {f"{prefix}_{name}": Size(type, half=half) for name, type in types.items()}


SIZES = {
    "s_load": _words(1, 2, 4, 8, 16),
    "global_load": {
        "u8": Size(U8),
        "i8": Size(I8),
        "u16": Size(U16),
        "i16": Size(I16),
        **_words(1, 2, 3, 4),
        **_halves("d16", "l", u8=U8, i8=I8, b16=U16),
        **_halves("d16_hi", "h", u8=U8, i8=I8, b16=U16),
    },
    "global_store": {
        "b8": Size(U8),
        "b16": Size(U16),
        **_words(1, 2, 3, 4),
        **_halves("d16_hi", "h", b8=U8, b16=U16),
    },
}

_MODIFIERS = ("offset", "glc", "slc", "dlc")  # the last three only steer caches
_GLOBAL_OFFSETS = {"gfx1100": range(-4096, 4096), "gfx1030": range(-2048, 2048)}
_SCALAR_OFFSETS = range(-(1 << 20), 1 << 20)
_ADDRESS = (U64, U32, U64)  # a base, an unsigned index and the instruction's offset
_SGPR, _SGPR_PAIR = Parameter(U32, Role.SCALAR), Parameter(U64, Role.SCALAR)
_VGPR, _VGPR_PAIR = Parameter(U32, Role.VECTOR), Parameter(U64, Role.VECTOR)


@cache
def _load(size: Size, align: int) -> Definition:
    def function(base: Value, index: Value, offset: Value) -> list[Value]:
        start = base + index.to(U64)
        offsets = [offset, *(offset + 4 * word for word in range(1, size.words))]
        return [load(start, size.type, each, align) for each in offsets]

    return Definition(function, _ADDRESS, (U32,) * size.words)


@cache
def _store(size: Size) -> Definition:
    def function(base: Value, index: Value, offset: Value, *data: Value) -> None:
        start = base + index.to(U64)
        for word, value in enumerate(data):
            store(start, value, offset + 4 * word if word else offset, align=1)

    return Definition(function, (*_ADDRESS, *(size.type,) * size.words))


def _offset(operands: Operands, offset: object, allowed: range) -> Operand:
    if not (isinstance(offset, int) and offset in allowed):
        limits = f"{allowed[0]} to {allowed[-1]}"
        raise operands.program.error(f"the offset must be a number from {limits}, not {offset}")
    return operands.program.constant(offset)


def scalar_load(size: Size, operands: Operands, instruction: Instruction) -> None:
    data, base, index = operands.expect(instruction, 3, _MODIFIERS)
    offset: object = instruction.modifiers.get("offset", 0)
    if isinstance(index, int) and offset == 0:
        index, offset = Name("null"), index
    address = [
        operands.register(base, *_SGPR_PAIR),
        operands.register(index, *_SGPR),
        _offset(operands, offset, _SCALAR_OFFSETS),
    ]
    operands.program.emit(_load(size, 4), operands.words(data, Role.SCALAR, size.words), address)


def global_access(is_load: bool, size: Size, operands: Operands, instruction: Instruction) -> None:
    """Any alignment will do, as it does under the HSA runtime."""
    first, second, base = operands.expect(instruction, 3, _MODIFIERS)
    data, index = (first, second) if is_load else (second, first)
    if base == Name("off"):
        address = [operands.source(index, _VGPR_PAIR), operands.source(Name("null"), _SGPR)]
    else:
        address = [operands.register(base, *_SGPR_PAIR), operands.source(index, _VGPR)]
    offset = instruction.modifiers.get("offset", 0)
    address.append(_offset(operands, offset, _GLOBAL_OFFSETS[operands.arch]))
    words = operands.words(data, Role.VECTOR, size.words)
    if size.half:
        words = [words[0].seen_as(HALVES[size.half])]
    if is_load:
        operands.program.emit(_load(size, 1), words, address, operands.enabled)
    else:
        operands.program.emit(_store(size), (), [*address, *words], operands.enabled)


def _gather(address: Value, offset: Value, data: Value, enabled: Value) -> Value:
    lane = address + offset >> 2
    return select(read_lane(enabled, lane), read_lane(data, lane), 0)


_GATHER = Definition(_gather, (U32, U32, U32, BOOL), (U32,))


def backward_permute(operands: Operands, instruction: Instruction) -> None:
    registers = operands.expect(instruction, 3, ["offset"])
    result, address, data = (operands.source(each, _VGPR) for each in registers)
    offset = _offset(operands, instruction.modifiers.get("offset", 0), range(1 << 16))
    sources = [address, offset, data, operands.enabled]
    operands.program.emit(_GATHER, [result], sources, operands.enabled)


_HANDLERS: dict[str, Callable[[Size, Operands, Instruction], None]] = {
    "s_load": scalar_load,
    "global_load": partial(global_access, True),
    "global_store": partial(global_access, False),
}
MEMORY: dict[str, Callable[[Operands, Instruction], None]] = {
    f"{access}_{suffix}": partial(_HANDLERS[access], size)
    for access, sizes in SIZES.items()
    for suffix, size in sizes.items()
} | {"ds_bpermute_b32": backward_permute}
