"""Scalar loads, and the global, flat, scratch and buffer forms of vector memory access."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from bittrue.isa.rdna import syntax
from bittrue.isa.rdna.syntax import Instruction, Name
from bittrue.isa.targets import Feature
from bittrue.sim.microcode.functions import join
from bittrue.sim.microcode.operands import NOWHERE, Operand
from bittrue.sim.microcode.values import (
    BOOL,
    F32,
    I32,
    I64,
    U32,
    U64,
    Value,
    lane_id,
    report,
    select,
)
from bittrue.sim.rdna.access import LOADS, STORES, Addressing, Place, Size, loading, storing, words
from bittrue.sim.rdna.atomics import UPDATES, Update, add_in_cache, updating, values
from bittrue.sim.rdna.cache_policy import policy_modifiers, returns_old_value
from bittrue.sim.rdna.operands import SGPR, VGPR, Operands
from bittrue.sim.rdna.table import SPECIAL, Parameter, Role, UnsupportedError
from bittrue.sim.semantics.spaces import is_local, local

Written = Sequence[syntax.Operand]

SCRATCH_DESCRIPTOR = (0, 1 << 31, U32.max, 1 << 23)  # swizzled, and indexed by the lane
_SGPR_PAIR, _VGPR_PAIR = Parameter(U64, Role.SCALAR), Parameter(U64, Role.VECTOR)
_OFF = Name("off")


def _in_buffer(
    lanes: int,
    low: Value,
    high: Value,
    records: Value,
    flags: Value,
    index: Value,
    offset: Value,
    scalar_offset: Value,
    used: Value,
    immediate: Value,
    zeros: Value,
) -> list[Place]:
    """`used` is taken off a raw buffer's range.

    The stack interleaves its lanes' words, so its scalar offsets count for the whole wave.
    """
    offset += immediate
    is_stack = (high == SCRATCH_DESCRIPTOR[1]) & (flags == SCRATCH_DESCRIPTOR[3])
    swizzled = (high >> 30 != 0) | (flags >> 23).to(BOOL)
    report(swizzled & ~is_stack, "uses a swizzled buffer, which is unsupported")
    report(flags >> 30 != 0, "uses a resource whose descriptor is not a buffer's")
    stride, check, bound = high.field(16, 14), flags.field(28, 2), flags.field(12, 7) != 0
    address = join(low, high & 0xFFFF) + (index * stride + offset).to(U64) + scalar_offset.to(U64)
    raw = records.to(I64) - used.to(I64)
    room = select(check == 3, raw, select(check == 0, stride, U32.max).to(I64)) - offset.to(I64)
    room = select(bound & select(check < 2, index < records, records != 0), room, 0)
    stack = local(((low + scalar_offset) >> (lanes.bit_length() - 1)) + offset)
    return [Place(select(is_stack, stack, address), 0, select(is_stack, U32.max, room), zeros)]


def _in_scalar_buffer(low: Value, high: Value, records: Value, *rest: Value) -> list[Place]:
    offset, immediate, zeros = rest
    start, stride = (offset + immediate).to(U64), high.field(16, 14)
    length = records.to(I64) * select(stride == 0, 1, stride).to(I64)
    room = length - start.to(I64) + 3  # a word is in range if its first byte is
    return [Place(join(low, high & 0xFFFF), start, room, zeros)]


_POINTER = Addressing(lambda base, offset: [Place(base, offset)], (U64, U64))
_INDEXED = Addressing(lambda base, index, at: [Place(base + index.to(U64), at)], (U64, U32, U64))
_SCRATCH = Addressing(lambda a, b, offset: [Place(local(a + b + offset))], (U32,) * 3)
_BY_LANE = Addressing(lambda base, at: [Place(base + (lane_id() * 4).to(U64), at)], (U64, U64))
_BUFFER = {n: Addressing(partial(_in_buffer, n), (U32,) * 9 + (U64,)) for n in (32, 64)}
_SCALAR_BUFFER = Addressing(_in_scalar_buffer, (U32,) * 5 + (U64,))

Address = tuple[Addressing, list[Operand]]


@cache
def _in_own_stack(addressing: Addressing, first_moved: int, upper_start: int) -> Addressing:
    """In a wave of 64, a machine lane has two threads' stacks.

    The lower half's overruns move to the upper stack too, where they are still past the end.
    """

    def moved(place: Place) -> Place:
        address = place.base + place.offset
        beyond = is_local(address) & (address.to(I32) >= first_moved)
        return place._replace(base=select(beyond, address + upper_start, address), offset=0)

    return addressing._replace(places=lambda *given: [*map(moved, addressing.places(*given))])


def _offset(operands: Operands, instruction: Instruction, allowed: range) -> Operand:
    return operands.program.constant(operands.number(instruction, "offset", allowed))


def _global(operands: Operands, instruction: Instruction, written: Written) -> Address:
    index, base = written
    offset = _offset(operands, instruction, operands.target.generation.global_offsets)
    if base == _OFF:
        return _POINTER, [operands.source(index, _VGPR_PAIR), offset]
    return _INDEXED, [operands.register(base, *_SGPR_PAIR), operands.source(index, VGPR), offset]


def _flat(operands: Operands, instruction: Instruction, written: Written) -> Address:
    offset = _offset(operands, instruction, operands.target.generation.flat_offsets)
    return _POINTER, [operands.source(written[0], _VGPR_PAIR), offset]


def _scratch(operands: Operands, instruction: Instruction, written: Written) -> Address:
    parts = [
        NOWHERE if each == _OFF else operands.register(each, *kind)
        for each, kind in zip(written, (VGPR, SGPR), strict=True)
    ]
    offset = _offset(operands, instruction, operands.target.generation.global_offsets)
    return _SCRATCH, [*parts, offset]


def _by_lane(operands: Operands, instruction: Instruction, written: Written) -> Address:
    offset = operands.number(instruction, "offset", operands.target.generation.global_offsets)
    first = operands.program.constant(offset + 4 * operands.first_lane)
    return _BY_LANE, [operands.register(written[0], *_SGPR_PAIR), first]


def _buffer(operands: Operands, instruction: Instruction, written: Written) -> Address:
    vector, descriptor, scalar = written
    enabled = [name in instruction.modifiers for name in ("idxen", "offen")]
    if not any(enabled) and vector != _OFF:
        raise UnsupportedError(f"{vector} needs offen or idxen")
    registers = iter(operands.words(vector, Role.VECTOR, sum(enabled)) if any(enabled) else ())
    scalar_offset = operands.source(scalar, SGPR)
    return _BUFFER[operands.program.wave_size], [
        *operands.words(descriptor, Role.SCALAR, 4),
        *(next(registers) if each else NOWHERE for each in enabled),
        scalar_offset,
        scalar_offset if operands.target.has(Feature.SCALAR_OFFSET_IN_RANGE) else NOWHERE,
        _offset(operands, instruction, operands.target.generation.buffer_offsets),
        operands.zeros,
    ]


class _Segment(NamedTuple):
    read: Callable[[Operands, Instruction, Written], Address]
    arity: int  # the number of operands that make the address
    data_at: int = 1  # where a store's data is among them
    modifiers: tuple[str, ...] = ()

    def expect(self, operands: Operands, instruction: Instruction, more: int) -> Written:
        modifiers = ("offset", *self.modifiers, *policy_modifiers(operands.target))
        return operands.expect(instruction, self.arity + more, modifiers)

    def address(
        self, operands: Operands, instruction: Instruction, written: Written, size: int
    ) -> Address:
        addressing, sources = self.read(operands, instruction, written)
        stacks = operands.program.memory.local.variables
        if len(stacks) == 2 and self.read is not _global:
            first_moved = 0 if operands.half else stacks[0].size - size + 1
            addressing = _in_own_stack(addressing, first_moved, stacks[1].offset)
        return addressing, sources

    def split_data(self, written: Written) -> tuple[syntax.Operand, Written]:
        return written[self.data_at], [*written[: self.data_at], *written[self.data_at + 1 :]]


_SEGMENTS = {
    "global": _Segment(_global, 2),
    "flat": _Segment(_flat, 1),
    "scratch": _Segment(_scratch, 2),
    "buffer": _Segment(_buffer, 3, 0, ("offen", "idxen")),
}


def _load(segment: _Segment, size: Size, operands: Operands, instruction: Instruction) -> None:
    data, *written = segment.expect(operands, instruction, 1)
    addressing, address = segment.address(operands, instruction, written, size.bytes)
    definition = loading(addressing, size)
    operands.program.emit(definition, size.registers(operands, data), address, operands.enabled)


def _store(segment: _Segment, size: Size, operands: Operands, instruction: Instruction) -> None:
    data, rest = segment.split_data(segment.expect(operands, instruction, 1))
    addressing, address = segment.address(operands, instruction, rest, size.bytes)
    definition = storing(addressing, size)
    sources = address + size.registers(operands, data)
    operands.program.emit(definition, (), sources, operands.enabled)


def _atomic(
    segment: _Segment, update: Update, operands: Operands, instruction: Instruction
) -> None:
    """A buffer's old value is returned in place of its data."""
    returns = returns_old_value(instruction)
    own_result = returns and segment.read is not _buffer
    written = segment.expect(operands, instruction, 1 + own_result)
    data, rest = segment.split_data(written[own_result:])
    addressing, address = segment.address(operands, instruction, rest, update.type.size)
    sources = values(operands, data, update.type, update.data)
    result = values(operands, written[0], update.type) if own_result else sources[:returns]
    definition = updating(addressing, update, returns, operands.mode)
    operands.program.emit(definition, result, address + sources, operands.enabled)


def _scalar_load(buffered: bool, size: Size, operands: Operands, instruction: Instruction) -> None:
    data, base, index = operands.expect(
        instruction, 3, ("offset", *policy_modifiers(operands.target))
    )
    allowed = operands.target.generation.scalar_offsets
    allowed = range(allowed.stop) if buffered else allowed
    if isinstance(index, int) and "offset" not in instruction.modifiers:
        offset = operands.program.constant(operands.within("offset", index, allowed))
        address = [NOWHERE, offset]
    else:
        address = [operands.register(index, *SGPR), _offset(operands, instruction, allowed)]
    if buffered:
        address = [*operands.words(base, Role.SCALAR, 4)[:3], *address, operands.zeros]
    else:
        address = [operands.register(base, *_SGPR_PAIR), *address]
    addressing = _SCALAR_BUFFER if buffered else _INDEXED
    definition = loading(addressing._replace(align=size.type.size), size)
    operands.program.emit(definition, operands.words(data, Role.SCALAR, size.words), address)


_ATOMICS = {name: update for name, update in UPDATES.items() if not name.endswith("num_f64")}
_ATOMICS["add_f32"] = Update(add_in_cache, F32)
_NARROW = {name: LOADS[name] for name in ("u8", "i8", "u16", "i16")}

SPECIAL["global_load_addtid_b32"] = partial(_load, _Segment(_by_lane, 1), Size(U32))
SPECIAL["global_store_addtid_b32"] = partial(_store, _Segment(_by_lane, 1, 0), Size(U32))
for suffix, size in (_NARROW | words(1, 2, 3, 4, 8, 16)).items():
    SPECIAL[f"s_load_{suffix}"] = partial(_scalar_load, False, size)
    SPECIAL[f"s_buffer_load_{suffix}"] = partial(_scalar_load, True, size)
for name, segment in _SEGMENTS.items():
    for suffix, size in LOADS.items():
        SPECIAL[f"{name}_load_{suffix}"] = partial(_load, segment, size)
    for suffix, size in STORES.items():
        SPECIAL[f"{name}_store_{suffix}"] = partial(_store, segment, size)
for name in ("global", "buffer", "flat"):
    for suffix, update in _ATOMICS.items():
        SPECIAL[f"{name}_atomic_{suffix}"] = partial(_atomic, _SEGMENTS[name], update)
