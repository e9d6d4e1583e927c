"""Moving data between lanes: permlane, and the permutes of the LDS crossbar."""

from functools import cache, partial

from bittrue.isa.rdna.syntax import Call, Instruction, ModifierValue
from bittrue.sim.microcode.functions import join
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.program import Definition
from bittrue.sim.microcode.values import BOOL, U32, Value, constant, lane_id, read_lane, select
from bittrue.sim.rdna.dpp import lane_numbers
from bittrue.sim.rdna.operands import SGPR, VGPR, Operands
from bittrue.sim.rdna.table import SPECIAL, Flags, Parameter, Role, UnsupportedError, vector


def define_permlane(name: str, crossing: int) -> None:
    def function(
        a: Value, low: Value, high: Value, old: Value, exec: Value, *, op_sel: Flags = (0, 0)
    ) -> Value:
        """`op_sel` stands for DPP's fi and bound_ctrl."""
        place = join(low, high).field((lane_id() & 15) * 4, 4).to(U32)
        lane = (lane_id() & 16 ^ crossing) | place
        if op_sel[0]:
            return read_lane(a, lane)
        return select((exec >> lane).to(BOOL), read_lane(a, lane), 0 if op_sel[1] else old)

    implied = (Parameter(U32, Role.OLD), Parameter(U32, Role.EXEC))
    vector(name, (VGPR, SGPR, SGPR, *implied), (U32,), function)


define_permlane("v_permlane16_b32", 0)
define_permlane("v_permlanex16_b32", 16)
vector("v_permlane64_b32", (VGPR, Parameter(U32, Role.OLD)), (U32,), lambda _, old: old)


def _fetch(lane: Value, data: Value, enabled: Value) -> Value:
    return select(read_lane(enabled, lane), read_lane(data, lane), 0)


def _gather(address: Value, data: Value, offset: Value, enabled: Value) -> Value:
    return _fetch((address + offset) >> 2, data, enabled)


def _scatter(address: Value, data: Value, offset: Value, enabled: Value) -> Value:
    """Of several lanes with one target, the highest wins."""
    target, result = select(enabled, (address + offset) >> 2 & 31, LANES), constant(0, U32)
    for lane in range(LANES):
        result = select(read_lane(target, lane) == lane_id(), read_lane(data, lane), result)
    return result


def _permute(definition: Definition, operands: Operands, instruction: Instruction) -> None:
    registers = operands.expect(instruction, 3, ["offset"])
    result, address, data = (operands.source(each, VGPR) for each in registers)
    offset = operands.program.constant(operands.number(instruction, "offset", range(1 << 16)))
    sources = [address, data, offset, operands.enabled]
    operands.program.emit(definition, [result], sources, operands.enabled)


for name, permute in (("ds_bpermute_b32", _gather), ("ds_permute_b32", _scatter)):
    SPECIAL[name] = partial(_permute, Definition(permute, (U32, U32, U32, BOOL), (U32,)))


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
