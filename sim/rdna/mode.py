"""The MODE register: how floats round, and what happens to subnormals and NaNs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from bittrue.isa.targets import Feature, GpuTarget
from bittrue.sim.microcode.values import F32, Type, Value
from bittrue.sim.semantics import floats
from bittrue.sim.semantics.floats import Mode, Nan, Rounding

_ROUNDINGS = (Rounding.NEAREST, Rounding.UP, Rounding.DOWN, Rounding.ZERO)
# The descriptor's fields, each with its place in the register and its default.
_FIELDS = {
    "float_round_mode_32": (0, 0),
    "float_round_mode_16_64": (2, 0),
    "float_denorm_mode_32": (4, 0),
    "float_denorm_mode_16_64": (6, 3),
    "dx10_clamp": (8, 1),
    "ieee_mode": (9, 1),
    "fp16_overflow": (23, 0),
}
_WITHOUT_IEEE_MODE = {"dx10_clamp": 1, "ieee_mode": 0}


def mode_mask(target: GpuTarget) -> int:
    """Return the bits of the register that are modelled."""
    return 1 << 23 | (0x3FF if target.has(Feature.IEEE_MODE) else 0xFF)


class FloatMode(NamedTuple):
    bits: int

    @staticmethod
    def initial(descriptor: Mapping[str, int], target: GpuTarget) -> FloatMode:
        if not target.has(Feature.IEEE_MODE):
            descriptor = {**descriptor, **_WITHOUT_IEEE_MODE}
        fields = (
            (descriptor.get(name, default) & 3) << at for name, (at, default) in _FIELDS.items()
        )
        return FloatMode(sum(fields))

    def with_field(self, position: int, width: int, value: int) -> FloatMode:
        mask = ((1 << width) - 1) << position
        return FloatMode(self.bits & ~mask | value << position & mask)

    @property
    def clamps_nan(self) -> bool:
        return bool(self.bits >> 8 & 1)

    @property
    def ieee(self) -> bool:
        return bool(self.bits >> 9 & 1)

    @property
    def saturates(self) -> bool:
        """Whether an f16 or an 8-bit float that overflows becomes the largest finite one."""
        return bool(self.bits >> 23 & 1)

    def _of(self, type: Type) -> int:
        """Its rounding in bits 0 and 1, and whether it keeps subnormals in bits 4 and 5."""
        return self.bits if type == F32 else self.bits >> 2

    def arithmetic(self, type: Type) -> Mode:
        return Mode(_ROUNDINGS[self._of(type) & 3], nan=Nan.PROPAGATE)

    def flushes_results(self, type: Type) -> bool:
        return not self._of(type) & 0x20

    def operand(self, value: Value) -> Value:
        flushed = value.type.floating and not self._of(value.type) & 0x10
        return floats.flush(value) if flushed else value

    def result(self, value: Value) -> Value:
        return floats.flush(value) if self.flushes_results(value.type) else value
