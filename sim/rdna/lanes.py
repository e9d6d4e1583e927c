"""Moving data between lanes: permlane, and the permutes of the LDS crossbar."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from bittrue.isa.rdna.syntax import Call, Instruction, ModifierValue
from bittrue.isa.targets import Feature
from bittrue.sim.microcode.functions import join
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import BOOL, U32, U64, Value, constant, lane_id, read_lane, select
from bittrue.sim.rdna import wave64
from bittrue.sim.rdna.dpp import lane_numbers
from bittrue.sim.rdna.operands import SGPR, VGPR, Operands
from bittrue.sim.rdna.table import (
    SPECIAL,
    WHOLE_WAVE,
    Flags,
    Parameter,
    Role,
    UnsupportedError,
    vector,
)
from bittrue.sim.semantics.floats import unpack


def define_permlane(name: str, crossing: int) -> None:
    def fetch(place: Value, a: Value, old: Value, exec: Value, op_sel: Flags) -> Value:
        """`op_sel` stands for DPP's fi and bound_ctrl."""
        lane = (lane_id() & 16 ^ crossing) | place
        if op_sel[0]:
            return read_lane(a, lane)
        return select((exec >> lane).to(BOOL), read_lane(a, lane), 0 if op_sel[1] else old)

    def by_table(a: Value, low: Value, high: Value, *rest: Value, op_sel: Flags = (0, 0)) -> Value:
        place = join(low, high).field((lane_id() & 15) * 4, 4).to(U32)
        return fetch(place, a, rest[0], rest[1], op_sel)

    def by_lane(a: Value, place: Value, *rest: Value, op_sel: Flags = (0, 0)) -> Value:
        return fetch(place & 15, a, rest[0], rest[1], op_sel)

    implied = (Parameter(U32, Role.OLD), Parameter(U32, Role.EXEC))
    vector(f"{name}_b32", (VGPR, SGPR, SGPR, *implied), (U32,), by_table)
    vector(f"{name}_var_b32", (VGPR, VGPR, *implied), (U32,), by_lane)


define_permlane("v_permlane16", 0)
define_permlane("v_permlanex16", 16)
vector("v_permlane64_b32", (VGPR, Parameter(U32, Role.OLD)), (U32,), lambda _, old: old)


def _fetch(lane: Value, data: Value, enabled: Value) -> Value:
    return select(read_lane(enabled, lane), read_lane(data, lane), 0)


class _Crossbar(NamedTuple):
    """The lanes that a permute reaches: one row of 32, or both halves of a wave of 64."""

    size: int
    data: Callable[[Value], Value]  # each of these is what a given lane has
    enabled: Callable[[Value], Value]
    target: Callable[[Value], Value]


Permute = Callable[[_Crossbar, Value, Value], Value]  # given a lane's own number and target


def _gather(wave: _Crossbar, _: Value, target: Value) -> Value:
    return select(wave.enabled(target), wave.data(target), 0)


def _gather_from_any(wave: _Crossbar, _: Value, target: Value) -> Value:
    return wave.data(target)


def _scatter(wave: _Crossbar, own: Value, _: Value) -> Value:
    """Of several lanes with one target, the highest wins."""
    result = constant(0, U32)
    for lane in (constant(number, U32) for number in range(wave.size)):
        result = select(wave.enabled(lane) & (wave.target(lane) == own), wave.data(lane), result)
    return result


@cache
def _within_32(permute: Permute) -> Definition:
    def function(address: Value, data: Value, offset: Value, enabled: Value) -> Value:
        target = (address + offset).field(2, 5)
        wave = _Crossbar(LANES, *(partial(read_lane, each) for each in (data, enabled, target)))
        return permute(wave, lane_id(), target)

    return Definition(function, (U32, U32, U32, BOOL), (U32,))


@cache
def _within_64(permute: Permute) -> Definition:
    def function(address: Value, data: Value, offset: Value, exec: Value, old: Value) -> Value:
        targets = [(each + offset).field(2, 6) for each in unpack(address, U32)]
        wave = _Crossbar(
            2 * LANES,
            partial(wave64.word_of_lane, data),
            lambda lane: (exec >> lane).to(BOOL),
            partial(wave64.word_of_lane, join(*targets)),
        )
        new = [permute(wave, lane_id() + LANES * half, each) for half, each in enumerate(targets)]
        return wave64.where(exec, new, old)

    return Definition(function, (U64, U64, U32, U64, U64), (U64,))


def _permute(permute: Permute, operands: Operands, instruction: Instruction) -> None:
    registers, program = operands.expect(instruction, 3, ["offset"]), operands.program
    offset = program.constant(operands.number(instruction, "offset", range(1 << 16)))
    if operands.wave64 and operands.target.has(Feature.WHOLE_WAVE_PERMUTE):
        result, address, data = (operands.register(each, *wave64.BOTH) for each in registers)
        sources = [address, data, offset, operands.implied[wave64.EXEC], result]
        program.emit(_within_64(permute), [result], sources)
        return
    for _ in operands.halves():
        result, address, data = (operands.source(each, VGPR) for each in registers)
        sources = [address, data, offset, operands.enabled]
        program.emit(_within_32(permute), [result], sources, operands.enabled)


_PERMUTES = {"bpermute": _gather, "bpermute_fi": _gather_from_any, "permute": _scatter}
for name, permute in _PERMUTES.items():
    SPECIAL[f"ds_{name}_b32"] = partial(_permute, permute)
    WHOLE_WAVE.add(f"ds_{name}_b32")


def _swizzle_offset(offset: ModifierValue) -> int:
    """What the assembler makes of its swizzle() shorthands."""
    match offset.arguments if isinstance(offset, Call) else offset:
        case int(number) if 0 <= number < 1 << 16:
            return number
        case "QUAD_PERM", int(a), int(b), int(c), int(d) if {a, b, c, d} <= {0, 1, 2, 3}:
            return 0x8000 | a | b << 2 | c << 4 | d << 6
        case "BITMASK_PERM", str(bits) if len(bits) == 5 and set(bits) <= set("01pi"):
            effects = {"0": 0, "1": 1 << 5, "p": 1, "i": 1 | 1 << 10}
            return sum(effects[bit] << (4 - index) for index, bit in enumerate(bits))
        case "BROADCAST", (2 | 4 | 8 | 16 | 32) as size, int(lane) if 0 <= lane < size:
            return 32 - size | lane << 5
        case "SWAP", (1 | 2 | 4 | 8 | 16) as size:
            return 31 | size << 10
        case "REVERSE", (2 | 4 | 8 | 16 | 32) as size:
            return 31 | (size - 1) << 10
        case "FFT", int(mask) if 0 <= mask < 32:
            return 0xE000 | mask
        case "ROTATE", (0 | 1) as direction, int(count) if 0 <= count < 32:
            return 0xC000 | direction << 10 | count << 5
    raise UnsupportedError(f"{offset} is not a swizzle")


def _swizzled_lane(offset: int, lane: int) -> int:
    mask, middle = offset & 31, offset >> 5 & 31
    if offset >= 0xE000:
        return int(f"{lane:05b}"[::-1], 2) >> mask.bit_count() | lane & mask
    if offset >= 0xC000:
        return lane & mask | (lane + (-middle if offset & 1 << 10 else middle)) & 31 & ~mask
    if offset >= 0x8000:
        return lane & ~3 | offset >> (2 * (lane & 3)) & 3
    return (lane & mask | middle) ^ offset >> 10


@cache
def _swizzling(offset: int) -> Definition:
    sources = [_swizzled_lane(offset, lane) for lane in range(LANES)]
    return Definition(lambda *given: _fetch(lane_numbers(sources), *given), (U32, BOOL), (U32,))


def _swizzle(operands: Operands, instruction: Instruction) -> None:
    registers = operands.expect(instruction, 2, ["offset"])
    result, data = (operands.source(each, VGPR) for each in registers)
    definition = _swizzling(_swizzle_offset(instruction.modifiers.get("offset", 0)))
    operands.program.emit(definition, [result], [data, operands.enabled], operands.enabled)


SPECIAL["ds_swizzle_b32"] = _swizzle
