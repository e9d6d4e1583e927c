"""Moving data between lanes: DPP, DPP8, permlane, and the permutes of the LDS crossbar."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from bittrue.isa.rdna.syntax import Call, Instruction, ModifierValue
from bittrue.sim.functions import join
from bittrue.sim.microops import LANES
from bittrue.sim.operands import LANE_MASK, Operand, View
from bittrue.sim.program import Definition
from bittrue.sim.rdna.operands import SGPR, VGPR, Operands
from bittrue.sim.rdna.table import SPECIAL, Flags, Parameter, Role, UnsupportedError, vector
from bittrue.sim.values import BOOL, U32, Slot, Type, Value, constant, lane_id, read_lane, select

Pattern = Callable[[int], int | None]  # the lane that each one reads, if there is one


def _by_lane(flags: Sequence[object]) -> Value:
    mask = sum(1 << lane for lane, flag in enumerate(flags) if flag)
    return (constant(mask, U32) >> lane_id()).to(BOOL)


def _lane_numbers(sources: Sequence[int | None]) -> Value:
    number = constant(0, U32)
    for bit in range(5):
        number |= _by_lane([(source or 0) >> bit & 1 for source in sources]).to(U32) << bit
    return number


@dataclass(frozen=True)
class Dpp:
    sources: tuple[int | None, ...]
    written: tuple[bool, ...]
    reads_inactive: bool
    zero_fills: bool  # a lane with nothing to read takes 0, where otherwise it is left alone

    def valid(self, exec: Slot) -> Value:
        exists = _by_lane([source is not None for source in self.sources])
        if self.reads_inactive:
            return exists
        return exists & (exec.read(U32) >> _lane_numbers(self.sources)).to(BOOL)

    def source(self, operands: Operands, operand: Operand) -> Operand:
        return Operand(operands.exec.rows + operand.rows, _Moved(self, operand.view))

    def guard(self, operands: Operands) -> Operand:
        return operands.exec.seen_as(_Written(self))


@dataclass(frozen=True)
class _Moved(View):
    dpp: Dpp
    inner: View

    def read(self, type: Type, *slots: Slot) -> Value:
        value = read_lane(self.inner.read(type, *slots[1:]), _lane_numbers(self.dpp.sources))
        return select(self.dpp.valid(slots[0]), value, 0)


@dataclass(frozen=True)
class _Written(View):
    dpp: Dpp

    def read(self, type: Type, *slots: Slot) -> Value:
        written = LANE_MASK.read(BOOL, *slots) & _by_lane(self.dpp.written)
        return written if self.dpp.zero_fills else written & self.dpp.valid(slots[0])


# Within a row of 16 lanes: the place that place i reads, given the control's number n.
_ROW_CONTROLS: dict[str, Callable[[int, int], int]] = {
    "row_shl": lambda i, n: i + n,
    "row_shr": lambda i, n: i - n,
    "row_ror": lambda i, n: (i - n) % 16,
    "row_share": lambda i, n: n,
    "row_xmask": lambda i, n: i ^ n,
    "row_mirror": lambda i, n: 15 - i,
    "row_half_mirror": lambda i, n: i ^ 7,
}
_GROUP_CONTROLS = {"quad_perm": 4, "dpp8": 8}
DPP_CONTROLS = frozenset({*_ROW_CONTROLS, *_GROUP_CONTROLS})
DPP_MODIFIERS = (*DPP_CONTROLS, "row_mask", "bank_mask", "bound_ctrl", "fi")


def _in_groups(size: int, places: object) -> Pattern:
    if not (isinstance(places, tuple) and len(places) == size and set(places) <= set(range(size))):
        raise UnsupportedError(f"expected {size} lane numbers below {size}")
    return lambda lane: lane - lane % size + places[lane % size]


def _in_rows(control: Callable[[int, int], int], n: int, lane: int) -> int | None:
    place = control(lane % 16, n)
    return lane & 16 | place if 0 <= place < 16 else None


def read_dpp(operands: Operands, instruction: Instruction) -> Dpp:
    modifiers, number = instruction.modifiers, partial(operands.number, instruction)
    controls = DPP_CONTROLS.intersection(modifiers)
    if len(controls) != 1:
        raise UnsupportedError("DPP takes one control, such as row_shr:1 or quad_perm:[1,0,3,2]")
    (name,) = controls
    if name in _GROUP_CONTROLS:
        pattern = _in_groups(_GROUP_CONTROLS[name], modifiers[name])
    else:
        n = 0 if name.endswith("mirror") else number(name, range(16))
        pattern = partial(_in_rows, _ROW_CONTROLS[name], n)
    rows, banks = number("row_mask", range(16), 15), number("bank_mask", range(16), 15)
    return Dpp(
        tuple(map(pattern, range(LANES))),
        tuple(bool(rows >> lane // 16 & banks >> lane // 4 % 4 & 1) for lane in range(LANES)),
        reads_inactive=bool(number("fi", range(2))),
        zero_fills=name == "dpp8" or "bound_ctrl" in modifiers,  # spelt with either 0 or 1
    )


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
    return _fetch(address + offset >> 2, data, enabled)


def _scatter(address: Value, data: Value, offset: Value, enabled: Value) -> Value:
    """Of several lanes with one target, the highest wins."""
    target, result = select(enabled, address + offset >> 2 & 31, LANES), constant(0, U32)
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
            return sum(effects[bit] << 4 - index for index, bit in enumerate(bits))
        case "BROADCAST", (2 | 4 | 8 | 16 | 32) as size, int(lane) if 0 <= lane < size:
            return 32 - size | lane << 5
        case "SWAP", (1 | 2 | 4 | 8 | 16) as size:
            return 31 | size << 10
        case "REVERSE", (2 | 4 | 8 | 16 | 32) as size:
            return 31 | size - 1 << 10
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
        return lane & ~3 | offset >> 2 * (lane & 3) & 3
    return (lane & mask | middle) ^ offset >> 10


@cache
def _swizzling(offset: int) -> Definition:
    sources = [_swizzled_lane(offset, lane) for lane in range(LANES)]
    return Definition(lambda *given: _fetch(_lane_numbers(sources), *given), (U32, BOOL), (U32,))


def _swizzle(operands: Operands, instruction: Instruction) -> None:
    registers = operands.expect(instruction, 2, ["offset"])
    result, data = (operands.source(each, VGPR) for each in registers)
    definition = _swizzling(_swizzle_offset(instruction.modifiers.get("offset", 0)))
    operands.program.emit(definition, [result], [data, operands.enabled], operands.enabled)


SPECIAL["ds_swizzle_b32"] = _swizzle
