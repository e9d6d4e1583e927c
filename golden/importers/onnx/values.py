"""The forms that a float value of the file takes between one quantized tensor and the next.

`Scaled` is a dequantized activation, and `Packed` a dequantized constant. `Pending` is the result
of float operators, which becomes layers once its `Destination` is known.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import wide
from bittrue.golden.importers.onnx.builder import Builder, Caveat, IntTensor, OperatorSteps, Sizes
from bittrue.golden.importers.onnx.floats import ROUNDOFF, Floats, Quantization, Table
from bittrue.golden.importers.onnx.wide import Wide
from bittrue.golden.ops.base import checked_axis
from bittrue.golden.ops.conversions import Adjustment, Dequantize, Quantize
from bittrue.golden.ops.elementwise import Lookup
from bittrue.golden.ops.expression import Expression, clip, operand
from bittrue.golden.ops.expression import constant as table_of
from bittrue.golden.ops.formula import Formula
from bittrue.golden.quant import scales

LEFT_IN_FLOAT = "onnxruntime may leave this operator in float"
FIXED_POINT = "onnxruntime computes this in float; here it is fixed point of 31 bits"
EIGHT_BITS = (np.int8, np.uint8)
CODE_TYPES = (*EIGHT_BITS, np.int16, np.uint16)
FOUR_BITS = {"int4": (-8, 7), "uint4": (0, 15)}


@dataclass(frozen=True)
class Destination:
    """The quantization that a float value is rounded to, and the operator that asks for it."""

    quantization: Quantization
    index: int
    kind: str = "quantize"
    limits: tuple[int, int] | None = None  # if narrower than the type
    direct: bool = True  # nothing in between keeps onnxruntime from fusing

    @property
    def clamp(self) -> tuple[int, int]:
        return self.limits or self.quantization.bounds

    def like(self, x: IntTensor, shape: Sizes | None = None) -> IntTensor:
        y = self.quantization
        return replace(x, shape=shape or x.shape, unsigned=y.unsigned, dtype=y.dtype)

    def is_bytes(self, *operands: "Scaled | Packed") -> bool:
        """Tell whether the result and the operands are 8-bit, as most kinds of layer need."""
        return all(x.quantization.bits == 8 for x in (self, *operands))

    def codes(self, reals: ArrayLike) -> Table:
        return np.clip(self.quantization.quantize(reals), *self.clamp)

    def is_adjacent(self, *operands: "Scaled | Packed") -> bool:
        """Tell whether conversions enclose the operator. If not, the session may move some in."""
        return self.direct and all(x.direct for x in operands)

    def fuses(self, *operands: "Scaled | Packed") -> bool:
        unsigned = self.quantization.unsigned
        return self.is_adjacent(*operands) and all(x.unsigned == unsigned for x in operands)


@dataclass(frozen=True)
class Scaled:
    """A dequantized activation."""

    codes: IntTensor
    quantization: Quantization
    direct: bool = True  # straight from a DequantizeLinear

    @property
    def shape(self) -> Sizes:
        return self.codes.shape

    @property
    def unsigned(self) -> bool:
        return self.quantization.unsigned


@dataclass(frozen=True)
class Packed:
    """A dequantized constant, with one scale, or one for each place along `axis`."""

    values: NDArray[Any]
    scale: Floats
    zero_point: NDArray[Any]  # of the values' own type
    axis: int
    direct: bool = True
    is_int4: bool = False  # in the file. Here it is int8

    @property
    def shape(self) -> Sizes:
        return self.values.shape

    @property
    def unsigned(self) -> bool:
        return self.values.dtype.kind == "u"

    @property
    def reals(self) -> Floats:
        scale, zero = (along(x, self.axis, self.shape) for x in (self.scale, self.zero_point))
        return np.asarray((self.values.astype(np.int64) - zero).astype(np.float32) * scale)

    @property
    def quantization(self) -> Quantization:
        return quantization(self.scale, self.zero_point)


class Recipe(NamedTuple):
    """A float result's function and operands, so that one table can cover several operators."""

    function: str
    operands: tuple["Value", ...]
    axes: frozenset[int] = frozenset()  # of a reduction


class FloatInput(NamedTuple):
    codes: IntTensor
    adjustments: tuple[Adjustment, ...] = ()  # in the layout of `codes`


@dataclass(frozen=True, eq=False)
class Pending:
    """A float result. It becomes layers once the quantization of its destination is known."""

    shape: Sizes
    finish: Callable[[Destination], IntTensor]
    lossless: Quantization | None = None  # holds it exactly, if any does
    with_bias: "Callable[[Value], Pending | None] | None" = None  # of a MatMul
    in_float: Callable[[], IntTensor] | None = None  # leaves it to the host, as a model's output
    wide: Callable[[], Wide] | None = None  # computes it in fixed point, for a float reader
    recipe: Recipe | None = None
    source: FloatInput | None = None  # if the host still holds it


Value = IntTensor | Scaled | Packed | Pending | NDArray[Any]
Operands = Sequence[Value | None]


def rounded_bound(error: float, bits: int = 8) -> int:
    """Bound the gap between two outputs whose values before rounding are `error` steps apart.

    Eight more roundings, of values within the type's range, cover the scaling on both sides.
    """
    return 1 + int(min(error + 8 * 2**bits * ROUNDOFF, 2**bits - 2))


def along(values: NDArray[Any], axis: int, shape: Sizes) -> NDArray[Any]:
    """Shape one value, or one for each place along `axis`, to broadcast against `shape`."""
    if values.size == 1:
        return values.reshape(())
    if values.size != shape[axis := checked_axis(axis, shape)]:
        raise InputError(f"there are {values.size} values for axis {axis} of shape {shape}")
    return values.reshape(-1, *[1] * (len(shape) - 1 - axis))


def reals_of(what: str, value: Value | None) -> NDArray[Any]:
    return value.reals if isinstance(value, Packed) else constant(what, value)


def constant(what: str, value: Value | None) -> NDArray[Any]:
    if not isinstance(value, np.ndarray):
        raise InputError(f"{what} must be a constant")
    return value


def scale_of(value: Value | None) -> Floats:
    scale = constant("a scale", value)
    if scale.dtype != np.float32:
        raise InputError(f"a scale must be float32, not {scale.dtype}")
    return scales.as_stored("a scale", scale).astype(np.float32).ravel()


def quantization(scale: Value | None, zero_point: Value | None) -> Quantization:
    step, zero = scale_of(scale), constant("a zero point", zero_point)
    if step.size != 1 or zero.size != 1:
        raise InputError("only weights and biases may be quantized per channel")
    if zero.dtype not in CODE_TYPES:
        raise InputError(f"activations must be 8-bit or 16-bit integers, not {zero.dtype}")
    y = Quantization(step[0], zero.item(), zero.dtype.kind == "u", 8 * zero.itemsize)
    return replace(y, zero_point=y.zero_point - y.offset)


def dequantized(
    x: Value | None, scale: Value | None, zero_point: Value | None, axis: int = 0
) -> Scaled | Packed:
    if isinstance(x, np.ndarray) and (
        x.dtype in (*CODE_TYPES, np.int32) or x.dtype.name in FOUR_BITS
    ):
        dtype = x.dtype
    elif isinstance(x, IntTensor):
        dtype = x.file_dtype
    else:
        raise InputError("a quantized operand must hold integers")
    zero = np.zeros((), dtype) if zero_point is None else constant("a zero point", zero_point)
    if zero.dtype != dtype:
        raise InputError(f"{dtype} values have a zero point of type {zero.dtype}")
    if isinstance(x, IntTensor):
        return Scaled(x, quantization(scale, zero))
    if dtype.name in FOUR_BITS:
        x, zero = (y.astype(np.int8) - (FOUR_BITS[dtype.name][0] + 8) for y in (x, zero.ravel()))
        return Packed(np.asarray(x), scale_of(scale), zero, axis, direct=False, is_int4=True)
    return Packed(x, scale_of(scale), zero.ravel(), axis)


def is_quantized(x: Value | None) -> bool:
    """Tell whether a quantized tensor holds this float activation exactly."""
    return isinstance(x, Scaled) or (isinstance(x, Pending) and x.lossless is not None)


def scaled(index: int, x: Value | None) -> Scaled:
    """Return an operand as a dequantized activation, for an operator that needs one."""
    if isinstance(x, Pending) and x.lossless:
        return Scaled(x.finish(Destination(x.lossless, index)), x.lossless, direct=False)
    if not isinstance(x, Scaled):
        raise InputError("its input is not quantized: no DequantizeLinear comes before it")
    return x


def widened(steps: OperatorSteps, x: Value | None) -> Wide:
    if isinstance(x, Pending) and x.wide and not x.lossless:
        return x.wide()
    real = scaled(steps.index, x)
    y = real.quantization
    value = steps.operand(real.codes) - y.zero_point
    return Wide(value, real.codes, float(y.scale), y.farthest).erring()


def rounded(
    steps: OperatorSteps, x: Wide, target: Destination, why: str = FIXED_POINT
) -> IntTensor:
    value, bound = in_steps(x, target)
    layer = Formula(value, target.quantization.dtype, steps.kind)
    return steps.codes(steps.add(layer, caveat=Caveat(why, bound)), target.like(x.like))


def in_steps(x: Wide, target: Destination) -> tuple[Expression, int]:
    """Quantize a fixed-point value. Also return how far onnxruntime's result can be from it."""
    y, scale = target.quantization, float(target.quantization.scale)
    if x.error > scale * 2**y.bits or x.reach > scale * 2**60:
        raise InputError("float32 rounding can change its result by more than the result's range")
    result = x.on_scale(scale)
    error = max(result.error / scale - 0.5, x.error / scale)  # the last rounding is counted below
    return clip(result.value + y.zero_point, *target.clamp), rounded_bound(error, y.bits)


def computed(steps: OperatorSteps, shape: Sizes, compute: Callable[[], Wide]) -> Pending:
    """Return a float result that can be computed only in fixed point."""
    compute = cache(compute)
    return Pending(shape, lambda target: rounded(steps, compute(), target), wide=compute)


def as_floats(steps: OperatorSteps, x: Value) -> tuple[IntTensor, float]:
    """Have the host convert a float result. Also returns how far onnxruntime's can be from that."""
    if is_quantized(x):
        real = scaled(steps.index, x)
        codes, y, caveat = real.codes, real.quantization, None
        layer = Dequantize(codes.inner, float(y.scale), y.zero_point, codes.dtype)
    else:
        fixed = widened(steps, x)
        codes, caveat = (
            wide.stored(steps, fixed, np.int32),
            Caveat(FIXED_POINT, fixed.erring(3).error),
        )
        layer = Dequantize(codes.inner, fixed.scale, 0, np.int32)
    reals = steps.build.add(steps.index, layer, [codes], replace(codes, unsigned=False), caveat)
    return reals, caveat.bound if caveat else 0


def float_input(build: Builder, source: FloatInput) -> Pending:
    def finish(target: Destination) -> IntTensor:
        x, y = source.codes, target.quantization
        layer = Quantize(
            x.inner,
            float(y.scale),
            y.zero_point,
            "even",
            dtype=y.dtype,
            adjustments=source.adjustments,
        )
        return clamped(build, build.add(target.index, layer, [x], target.like(x)), target)

    return Pending(source.codes.shape, finish, source=source)


def pending(build: Builder, x: Value | None) -> Pending:
    if isinstance(x, Pending):
        return x
    if not isinstance(x, Scaled):
        raise InputError("its input is not a float activation")

    def finish(target: Destination) -> IntTensor:
        return looked_up(build, x.codes, target.codes(x.quantization.reals), target)

    return Pending(x.shape, finish, x.quantization)


def looked_up(
    build: Builder, x: IntTensor, table: Table, target: Destination, caveat: Caveat | None = None
) -> IntTensor:
    """Apply a table with an entry for each value of `x`, unless it changes nothing."""
    y, codes = target.like(x), np.arange(len(table)) - len(table) // 2
    if y.dtype == x.dtype and np.array_equal(table, codes) and not caveat:
        return y
    if y.dtype == x.dtype == np.int8:
        return build.add(target.index, Lookup(x.inner, table, target.kind), [x], y, caveat)
    source, ends = operand(x.tensor, x.inner, x.dtype), (table[0], table[-1])
    is_clamp = np.array_equal(table, np.clip(codes, *ends))
    value = clip(source, *ends) if is_clamp else table_of(table).take(source - codes[0])
    return build.add(target.index, Formula(value, y.dtype, target.kind), [x], y, caveat)


def clamped(build: Builder, x: IntTensor, target: Destination) -> IntTensor:
    """Apply the target's clamp, after a layer that has none of its own."""
    return looked_up(build, x, np.clip(target.quantization.codes, *target.clamp), target)


def moved(
    steps: OperatorSteps, x: Value | None, shape: Sizes, move: Callable[[IntTensor], IntTensor]
) -> Value:
    """Apply an operator that commutes with rounding, such as a reshape or a max pool."""
    if isinstance(x, IntTensor):
        return move(x)
    source = pending(steps.build, x)
    return Pending(
        shape,
        lambda target: move(source.finish(replace(target, direct=False))),
        source.lossless,
        wide=lambda: wide.moved(steps, widened(steps, source), move),
    )


def shape_of(x: Value | None) -> Sizes:
    if x is None:
        raise InputError("an input is missing")
    return x.shape
