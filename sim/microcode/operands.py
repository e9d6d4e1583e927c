"""Operands: some rows, and a view that says how they are read and written as one value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from bittrue.sim.microcode.functions import join
from bittrue.sim.microcode.microops import Op, Row
from bittrue.sim.microcode.values import (
    BOOL,
    U32,
    U64,
    Slot,
    Type,
    Value,
    apply,
    ballot,
    constant,
    lane_id,
)


@dataclass(frozen=True)
class View:
    """The plain view: one row holds the value, two hold its words, and none stands for zero.

    Equal views share their traces, so a subclass must be a frozen dataclass too.
    """

    def read(self, type: Type, *slots: Slot) -> Value:
        if not slots:
            return constant(0, type)
        if len(slots) == 1:
            return slots[0].read(type)
        low, high = slots
        return join(low.read(U32), high.read(U32)).view(type)

    def write(self, value: Value, *slots: Slot) -> None:
        for slot, part in _parts(value, slots):
            slot.write(part)


def _parts(value: Value, slots: tuple[Slot, ...]) -> list[tuple[Slot, Value]]:
    if len(slots) == 2:
        return [(slots[0], value.view(U32)), (slots[1], value.view(U64) >> 32)]
    return [(slot, value) for slot in slots]


@dataclass(frozen=True)
class _Uniform(View):
    """A register that the wave has one of: every lane is written, whatever the guard."""

    def write(self, value: Value, *slots: Slot) -> None:
        for slot, part in _parts(value, slots):
            slot.write(part, all_lanes=True)


@dataclass(frozen=True)
class _LaneMask(_Uniform):
    """A uniform register with one bit for each lane. A write clears the inactive lanes' bits."""

    def read(self, type: Type, *slots: Slot) -> Value:
        return apply(Op.SHIFT_RIGHT, BOOL, super().read(U32, *slots), lane_id()).to(type)

    def write(self, value: Value, *slots: Slot) -> None:
        super().write(ballot(value), *slots)


@dataclass(frozen=True)
class _Mapped(View):
    inner: View
    function: Callable[[Value], Value]

    def read(self, type: Type, *slots: Slot) -> Value:
        return self.function(self.inner.read(type, *slots))

    def write(self, value: Value, *slots: Slot) -> None:
        self.inner.write(value, *slots)


PLAIN, UNIFORM, LANE_MASK = View(), _Uniform(), _LaneMask()


class Operand(NamedTuple):
    rows: tuple[int, ...]
    view: View = PLAIN

    def seen_as(self, view: View) -> Operand:
        return Operand(self.rows, view)

    def map(self, function: Callable[[Value], Value]) -> Operand:
        """Applies a modifier on reading. Pass the same function object each time."""
        return Operand(self.rows, _Mapped(self.view, function))


def pair(low: Operand, high: Operand) -> Operand:
    """Two 32-bit operands as one of 64 bits."""
    return Operand(low.rows + high.rows, low.view)


NOWHERE = Operand(())
THREAD_ID = tuple(Operand((row,)) for row in (Row.THREAD_X, Row.THREAD_Y, Row.THREAD_Z))
BLOCK_ID = tuple(Operand((row,)) for row in (Row.BLOCK_X, Row.BLOCK_Y, Row.BLOCK_Z))
LANE_ID, WAVE_ID = Operand((Row.LANE,)), Operand((Row.WAVE,))
PRESENT = Operand((Row.PRESENT,))  # whether the lane has a thread
