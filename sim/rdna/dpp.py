"""DPP and DPP8: an ALU instruction's first source comes from another lane."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from bittrue.isa.rdna.syntax import Instruction
from bittrue.isa.targets import Feature
from bittrue.sim.microcode.microops import LANES
from bittrue.sim.microcode.operands import LANE_MASK, Operand, View
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    Slot,
    Type,
    Value,
    constant,
    lane_id,
    read_lane,
    select,
)
from bittrue.sim.rdna.operands import Operands
from bittrue.sim.rdna.table import UnsupportedError

Pattern = Callable[[int], int | None]  # the lane that each one reads, if there is one


def _by_lane(flags: Sequence[object]) -> Value:
    mask = sum(1 << lane for lane, flag in enumerate(flags) if flag)
    return (constant(mask, U32) >> lane_id()).to(BOOL)


def lane_numbers(sources: Sequence[int | None]) -> Value:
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
        return exists & (exec.read(U32) >> lane_numbers(self.sources)).to(BOOL)

    def source(self, operands: Operands, operand: Operand) -> Operand:
        return Operand(operands.exec.rows + operand.rows, _Moved(self, operand.view))

    def guard(self, operands: Operands) -> Operand:
        return operands.exec.seen_as(_Written(self))


@dataclass(frozen=True)
class _Moved(View):
    dpp: Dpp
    inner: View

    def read(self, type: Type, *slots: Slot) -> Value:
        value = read_lane(self.inner.read(type, *slots[1:]), lane_numbers(self.dpp.sources))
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
    rows >>= 2 * operands.half
    bound = number("bound_ctrl", range(2))
    if operands.target.has(Feature.BOUND_CTRL_BY_PRESENCE):
        bound = "bound_ctrl" in modifiers
    return Dpp(
        tuple(map(pattern, range(LANES))),
        tuple(bool(rows >> (lane // 16) & banks >> (lane // 4 % 4) & 1) for lane in range(LANES)),
        reads_inactive=bool(number("fi", range(2))),
        zero_fills=name == "dpp8" or bool(bound),
    )
