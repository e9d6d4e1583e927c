"""Blocks: the part of a weighted layer that a DUT computes, with some constants as inputs."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.ops.base import Layer, Sums
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import SHIFTS, Requant

Array = NDArray[Any]
_BIASES = (-(2**15), 2**15 - 1)
_SCALING = ("multiplier", "shift", "output_zero_point")


@dataclass(frozen=True)
class Operand:
    role: str  # "input", "multiplier", "shift", or the attribute of the layer that it replaces
    shape: tuple[int, ...]
    range: tuple[int, int]  # of the values to try
    limits: tuple[int, int]  # of those that the arithmetic is defined for
    bits: int  # the default width of an element on a port
    constant: Array | None = None  # the target's own value, if it has one
    transposed: bool = False

    def narrowed(self, name: str, wanted: tuple[int, int] | None, shared: bool) -> Self:
        low, high = validate.pair(f"the range of {name}", wanted or self.range, self.limits)
        if low > high:
            raise InputError(f"the range of {name} must be [lowest, highest], not {[low, high]}")
        if shared and len(self.shape) > 1:
            raise InputError(f"{name} is not one value for each channel, so it cannot be shared")
        constant = None if self.constant is None else self.constant.clip(low, high)
        if shared and constant is not None:
            constant = constant[:1]
        return replace(
            self, shape=(1,) if shared else self.shape, range=(low, high), constant=constant
        )


class Block(Layer):
    """A layer with some of its constants as operands. If `raw`, it outputs exact accumulators."""

    input_dtype = np.dtype(np.int64)

    def __init__(
        self,
        kind: str,
        layer: Conv2d | Linear,
        operands: Mapping[str, Operand],
        output: str,
        raw: bool,
        is_layer: bool = False,
    ) -> None:
        # Whether `layer` is the user's target. Otherwise it only defines the block's arithmetic.
        self.is_layer = is_layer
        self.kind, self.given_name, self.layer = kind, layer.given_name, layer
        self.operands, self.output, self.raw = operands, output, raw
        self.input_shape, *others = (operand.shape for operand in operands.values())
        self.other_shapes, self.output_shape = tuple(others), layer.output_shape
        self.output_dtype = np.dtype(np.int64 if raw else np.int8)

    @property
    def macs(self) -> int:
        return self.layer.macs

    def sum_range(self) -> Sums | None:
        """Return None: the sums follow the operands, and the DUT's ports bound them."""
        return None

    @property
    def roles(self) -> set[str]:
        return {operand.role for operand in self.operands.values()}

    @property
    def has_signed_sums(self) -> bool:
        return self.is_layer or any(each.range[0] < 0 for each in self.operands.values())

    def taking(self, operands: Mapping[str, Operand]) -> "Block":
        """Return the block with only these operands. The others keep the target's values."""
        return Block(self.kind, self.layer, operands, self.output, self.raw, self.is_layer)

    def bound(self, values: Sequence[Array]) -> tuple[Conv2d | Linear, Array]:
        """Return the layer that these operand values make, and its input.

        The layer is not validated, so it may hold values that a constructor would refuse.
        """
        given = {
            operand.role: value.T if operand.transposed else value
            for operand, value in zip(self.operands.values(), values, strict=True)
        }
        layer = copy.copy(self.layer)
        x = given.pop("input", np.zeros(layer.input_shape, np.int64))
        if given.keys() & {"multiplier", "shift"}:
            own = layer.requant
            scale = given.pop("multiplier", own.multiplier), given.pop("shift", own.shift)
            layer.requant = Requant(*scale, own.rule).per_channel(len(layer.weights))
        if "bias" in given:
            layer.bias = np.broadcast_to(given.pop("bias"), len(layer.weights))
        for role, value in given.items():
            setattr(layer, role, int(value[0]) if value.shape == (1,) else value)
        return layer, x


def of_layer(layer: Conv2d | Linear, raw: bool) -> Block:
    """Return the block in which any of a layer's constants may arrive at run time."""
    requant, channels, int8 = layer.requant, layer.bias.shape, validate.INT8
    one, weights = 1 << requant.fraction_bits, validate.signed_range(layer.weight_bits)

    def around(values: Array, low: int, high: int) -> tuple[int, int]:
        return min(low, int(values.min())), max(high, int(values.max()))

    def zero_point(role: str) -> Operand:
        return Operand(role, (1,), int8, int8, 8, np.array([getattr(layer, role)]))

    # A design need not shift by less than its layer does: many cannot shift by 0.
    shifts = int(requant.shift.min()), min(int(requant.shift.max()) + 2, SHIFTS[1])
    operands = {
        "input": Operand("input", layer.input_shape, int8, int8, 8),
        "weights": Operand(
            "weights", layer.weights.shape, weights, weights, layer.weight_bits, layer.weights
        ),
        "bias": Operand(
            "bias", channels, around(layer.bias, *_BIASES), validate.INT32, 32, layer.bias
        ),
        "multiplier": Operand(
            "multiplier",
            channels,
            around(requant.multiplier, one // 2, one - 1),
            (0, one - 1),
            multiplier_bits(requant),
            requant.multiplier,
        ),
        "shift": Operand("shift", channels, shifts, SHIFTS, 8, requant.shift),
        "input_zero_point": zero_point("input_zero_point"),
        "output_zero_point": zero_point("output_zero_point"),
    }
    kept = {name: each for name, each in operands.items() if not (raw and name in _SCALING)}
    return Block(layer.kind, layer, kept, "sums" if raw else "output", raw, is_layer=True)


def multiplier_bits(requant: Requant) -> int:
    return 1 << requant.fraction_bits.bit_length()
