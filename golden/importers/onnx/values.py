"""What a float value of the file stands for, on the way from one set of codes to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.onnx.builder import Builder, Codes, Sizes
from bittrue.golden.importers.onnx.floats import Floats, Quantization, Table
from bittrue.golden.ops.conversions import Dequantize
from bittrue.golden.ops.elementwise import CODES, Lookup
from bittrue.golden.quant import scales, validate

LEFT_IN_FLOAT = "onnxruntime may leave this operator in float"
ROUNDOFF = 2.0**-24  # the largest relative error of one float32 operation
EIGHT_BITS = (np.int8, np.uint8)


@dataclass(frozen=True)
class Destination:
    """The codes that a float value is to become, and the operator that asks for them."""

    quantization: Quantization
    index: int
    kind: str = "quantize"
    clamp: tuple[int, int] = validate.INT8
    direct: bool = True  # nothing in between keeps onnxruntime from fusing

    def like(self, x: Codes, shape: Sizes | None = None) -> Codes:
        return replace(x, shape=shape or x.shape, unsigned=self.quantization.unsigned)

    def codes(self, reals: ArrayLike) -> Table:
        return np.clip(self.quantization.quantize(reals), *self.clamp)

    def is_adjacent(self, *operands: "Scaled | Packed") -> bool:
        """Whether conversions enclose the operator. If not, onnxruntime may move some there."""
        return self.direct and all(x.direct for x in operands)

    def fuses(self, *operands: "Scaled | Packed") -> bool:
        unsigned = self.quantization.unsigned
        return self.is_adjacent(*operands) and all(x.unsigned == unsigned for x in operands)


@dataclass(frozen=True)
class Scaled:
    """Dequantized codes."""

    codes: Codes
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

    @property
    def shape(self) -> Sizes:
        return self.values.shape

    @property
    def unsigned(self) -> bool:
        return bool(self.values.dtype == np.uint8)

    @property
    def quantization(self) -> Quantization:
        return quantization(self.scale, self.zero_point)


@dataclass(frozen=True)
class Pending:
    """A float result. It becomes layers once the codes that it is rounded to are known."""

    shape: Sizes
    finish: Callable[[Destination], Codes]
    lossless: Quantization | None = None  # holds it exactly, if any does
    with_bias: "Callable[[Value], Pending] | None" = None  # of a MatMul
    in_float: Callable[[], Codes] | None = None  # leaves it to the host, as a model's output


Value = Codes | Scaled | Packed | Pending | NDArray[Any]
Operands = Sequence[Value | None]


def rounded_bound(error: float) -> int:
    """How far apart two outputs can be, whose values before rounding are `error` steps apart.

    Eight more roundings, of values within the range of a byte, cover the scaling on both sides.
    """
    return 1 + int(min(error + 8 * 256 * ROUNDOFF, 254))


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
    if zero.dtype not in EIGHT_BITS:
        raise InputError(f"codes must be int8 or uint8, not {zero.dtype}")
    unsigned = bool(zero.dtype == np.uint8)
    return Quantization(step[0], zero.item() - 128 * unsigned, unsigned)


def dequantized(
    x: Value | None, scale: Value | None, zero_point: Value | None, axis: int = 0
) -> Scaled | Packed:
    if isinstance(x, np.ndarray) and x.dtype in (*EIGHT_BITS, np.int32):
        dtype = x.dtype
    elif isinstance(x, Codes):
        dtype = np.dtype(EIGHT_BITS[x.unsigned])
    else:
        raise InputError("a quantized operand must hold int8 or uint8 codes")
    zero = np.zeros((), dtype) if zero_point is None else constant("a zero point", zero_point)
    if zero.dtype != dtype:
        raise InputError(f"{dtype} codes have a zero point of type {zero.dtype}")
    if isinstance(x, Codes):
        return Scaled(x, quantization(scale, zero))
    return Packed(x, scale_of(scale), zero.ravel(), axis)


def scaled(index: int, x: Value | None) -> Scaled:
    """An operand of an operator that computes on codes."""
    if isinstance(x, Pending) and x.lossless:
        return Scaled(x.finish(Destination(x.lossless, index)), x.lossless, direct=False)
    if not isinstance(x, Scaled):
        raise InputError("its input is not a dequantized int8 or uint8 activation")
    return x


def as_floats(build: Builder, index: int, x: Scaled) -> Codes:
    layer = Dequantize(x.codes.inner, float(x.quantization.scale), x.quantization.zero_point)
    return build.add(index, layer, [x.codes], replace(x.codes, unsigned=False))


def pending(build: Builder, x: Value | None) -> Pending:
    if isinstance(x, Pending):
        return x
    if not isinstance(x, Scaled):
        raise InputError("its input is not a float activation")

    def finish(target: Destination) -> Codes:
        return looked_up(build, x.codes, target.codes(x.quantization.reals), target)

    return Pending(x.shape, finish, x.quantization)


def looked_up(build: Builder, x: Codes, table: Table, target: Destination) -> Codes:
    if np.array_equal(table, CODES):
        return target.like(x)
    return build.add(target.index, Lookup(x.inner, table, target.kind), [x], target.like(x))


def clamped(build: Builder, x: Codes, target: Destination) -> Codes:
    """For a layer that has no clamp of its own."""
    return looked_up(build, x, np.clip(CODES, *target.clamp), target)


def moved(build: Builder, x: Value | None, shape: Sizes, move: Callable[[Codes], Codes]) -> Value:
    """An operator that gives the same result before rounding as after it."""
    if isinstance(x, Codes):
        return move(x)
    source = pending(build, x)
    return Pending(shape, lambda t: move(source.finish(replace(t, direct=False))), source.lossless)


def shape_of(x: Value | None) -> Sizes:
    if x is None:
        raise InputError("an input is missing")
    return x.shape
