"""Conv, ConvTranspose, Gemm and MatMul with constant weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.analysis import ranges
from bittrue.golden.importers.decompose.weighted import transposed_convolution, wide_sums
from bittrue.golden.importers.onnx import matmul, wide, windows
from bittrue.golden.importers.onnx.builder import (
    Builder,
    Caveat,
    IntTensor,
    OperatorSteps,
    Sizes,
    channels_last,
    in_order,
)
from bittrue.golden.importers.onnx.file import Operator
from bittrue.golden.importers.onnx.floats import ROUNDOFF, Floats
from bittrue.golden.importers.onnx.matmul import CAVEAT, requant_of
from bittrue.golden.importers.onnx.values import (
    EIGHT_BITS,
    FIXED_POINT,
    Destination,
    Operands,
    Packed,
    Pending,
    Scaled,
    Value,
    along,
    rounded,
    rounded_bound,
    scaled,
)
from bittrue.golden.importers.onnx.wide import Wide
from bittrue.golden.ops.base import checked_axis
from bittrue.golden.ops.expression import Expression, Op
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.golden.quant import validate

REQUANTIZED = "onnxruntime may run this as MatMulNBits, which rounds its input to 8 bits in blocks"

Make = Callable[..., Conv2d | Linear]  # takes the keywords that all weighted layers share
Channels = NDArray[np.intp] | slice  # for each output of a layer, the operator's channel
Run = Callable[[Make, Expression, Channels], Expression]


def conv(build: Builder, op: Operator, operands: Operands) -> Value:
    x = scaled(op.index, operands[0])
    w = _weights(operands[1], len(x.shape), 0)
    if tuple(op.attributes.get("kernel_shape", w.shape[2:])) != w.shape[2:]:
        raise InputError(f"kernel_shape differs from the weights' shape {w.shape}")
    if "pads" in op.attributes and op.attributes.get("auto_pad", "NOTSET") != "NOTSET":
        raise InputError("it has both pads and auto_pad")
    window = windows.window_of(op, x.shape, w.shape[2:])
    shape = windows.output_shape(x.shape, w.shape[0], window)

    steps = build.steps(op)

    def apply(run: Run) -> tuple[Expression, IntTensor]:
        source = steps.arranged(x.codes, channels_last(len(shape)))
        make = partial(
            Conv2d,
            windows.image_shape(x.shape),
            np.moveaxis(build.signed(w.values), 1, -1).reshape(windows.image_shape(w.shape)),
            stride=window.stride,
            dilation=window.dilation,
            padding=window.sides,
            groups=op.attributes.get("group", 1),
        )
        return run(make, steps.operand(source), slice(None)), source

    return _Product(steps, op, x, w, operands[2], shape, 1, apply).pending()


def conv_transpose(build: Builder, op: Operator, operands: Operands) -> Value:
    x, groups = scaled(op.index, operands[0]), op.attributes.get("group", 1)
    w, steps = _weights(operands[1], len(x.shape), 1), build.steps(op)
    if w.shape[0] != x.shape[1] or groups < 1 or w.shape[0] % groups:
        raise InputError(f"weights of shape {w.shape} do not suit an input of shape {x.shape}")
    by_group = w.values.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2)
    scale, zero = (y if y.size == 1 else np.tile(y, groups) for y in (w.scale, w.zero_point))
    w = replace(w, values=np.concatenate(by_group), scale=scale, zero_point=zero, direct=False)
    geometry = windows.transposed(op, x.shape, w.shape[2:])
    shape = (x.shape[0], w.shape[0], *geometry["size"][4 - len(x.shape) :])

    def apply(run: Run) -> tuple[Expression, IntTensor]:
        source, image = (
            steps.arranged(x.codes, channels_last(len(shape))),
            windows.image_shape(x.shape),
        )

        def convolve(weights: NDArray[Any], channels: Channels, padding: list[int]) -> Expression:
            build.count_weights(weights.size)
            make = partial(Conv2d, image, weights, padding=padding, groups=groups)
            y = run(make, steps.operand(source), channels)
            return y if y.op is Op.OPERAND else steps.compute(y, op.kind)

        filters = np.moveaxis(build.signed(w.values), 1, -1).reshape(windows.image_shape(w.shape))
        return transposed_convolution(
            steps, image, filters, convolve, groups=groups, weight_zeros=_zeros(w), **geometry
        ), source

    return _Product(steps, op, x, w, operands[2], shape, 1, apply).pending()


def gemm(build: Builder, op: Operator, operands: Operands) -> Value:
    x = _rows(build, op, operands[0])
    if len(x.shape) != 2:
        raise InputError(f"its input must be a matrix, not of shape {x.shape}")
    if op.attributes.get("transA"):
        x = replace(x, codes=replace(x.codes, shape=x.shape[::-1], axes=x.codes.axes[::-1]))
    output_axis = 0 if op.attributes.get("transB") else 1
    return _linear(build, op, x, _weights(operands[1], 2, output_axis), operands[2])


def mat_mul(build: Builder, op: Operator, operands: Operands) -> Value:
    if not isinstance(operands[1], Packed | np.ndarray) or len(operands[1].shape) > 2:
        return matmul.of_activations(build, op, operands)
    x, w = _rows(build, op, operands[0]), _weights(operands[1], 2, 1)

    def with_bias(bias: Value) -> Pending | None:
        is_row = bias.shape[-1:] in ((), (1,), w.shape[1:]) and set(bias.shape[:-1]) <= {1}
        if not (_is_bias(bias) and is_row and len(bias.shape) <= len(x.shape)):
            return None
        return _linear(build, op, x, w, bias)

    return replace(_linear(build, op, x, w, None), with_bias=with_bias)


def _rows(build: Builder, op: Operator, x: Value | None) -> Scaled:
    """Return a product's left operand. It may be a constant, like an RNN's first state."""
    if isinstance(x, Packed):
        codes = build.constant(op.index, x.values, in_order(len(x.shape)))
        return Scaled(codes, x.quantization, direct=False)
    return scaled(op.index, x)


def _linear(build: Builder, op: Operator, x: Scaled, w: Packed, bias: Value | None) -> Pending:
    shape, steps = (*x.shape[:-1], w.shape[w.axis]), build.steps(op)
    w = replace(w, values=np.moveaxis(w.values, w.axis, 0))

    def apply(run: Run) -> tuple[Expression, IntTensor]:
        source = x.codes
        if source.axes[-1] != len(shape) - 1:
            source = steps.arranged(source, in_order(len(shape)))
        make = partial(Linear, source.expanded(max(2, len(shape))).inner, build.signed(w.values))
        return run(make, steps.operand(source), slice(None)), source

    return _Product(steps, op, x, w, bias, shape, -1, apply).pending()


def _weights(w: Value | None, rank: int, output_axis: int) -> Packed:
    if not isinstance(w, Packed) or w.values.dtype not in EIGHT_BITS:
        raise InputError("its weights are not dequantized constants of 4 or 8 bits")
    if len(w.shape) != rank:
        raise InputError(f"its weights must have {rank} axes, not shape {w.shape}")
    if max(w.scale.size, w.zero_point.size) > 1 and checked_axis(w.axis, w.shape) != output_axis:
        raise InputError(f"its weights have scales along axis {w.axis}, not per output channel")
    return replace(w, axis=output_axis)


@dataclass(frozen=True)
class _Product:
    """An operator with weights, before the quantization of its result is known.

    `w` has the outputs on its first axis. `apply` lays out the input and runs a layer on it.
    """

    steps: OperatorSteps
    op: Operator
    x: Scaled
    w: Packed
    bias: Value | None
    shape: Sizes
    channel_axis: int
    apply: Callable[[Run], tuple[Expression, IntTensor]]

    def pending(self) -> Pending:
        compute = cache(self._widened)

        def finish(target: Destination) -> IntTensor:
            if target.is_bytes(self.x):
                return self._quantized(target)
            requantizes = self._requantizes(target)
            return rounded(
                self.steps,
                compute(requantizes),
                target,
                REQUANTIZED if requantizes else FIXED_POINT,
            )

        return Pending(self.shape, finish, wide=lambda: compute(self._requantizes(None)))

    def _quantized(self, target: Destination) -> IntTensor:
        op, x, w, sum_scale = self.op, self.x, self.w, self._sum_scale
        stored, real = _bias(self.bias, sum_scale)
        may_fuse = op.type != "Conv" or _is_near(self.bias, sum_scale)
        may_fuse &= self.bias is None or _is_bias(self.bias)
        # Of the int8 operators between conversions, onnxruntime fuses only Gemm, with int8 weights.
        needs_unsigned = (
            w.unsigned or op.type == "Conv" or (op.type == "MatMul" and self.bias is None)
        )
        is_fused = may_fuse and target.fuses(x) and w.direct and (x.unsigned or not needs_unsigned)
        if op.type == "MatMul" and self.bias is not None:  # the session makes a Gemm of these
            is_fused &= len(x.shape) == 2 and self.bias.shape == self.shape[1:]
        added = stored if is_fused else np.rint(real).astype(np.int64)
        requant = requant_of(sum_scale / target.quantization.scale).per_channel(len(w.values))
        bias = validate.repeated("bias", added, len(w.values), validate.INT32)
        requantizes = not is_fused and self._requantizes(target)
        error = np.maximum(np.abs(real - added), may_fuse * np.abs(stored - added))
        error = (error + self._summing_error(real, requantizes)) * requant.scale
        caveat = Caveat(REQUANTIZED if requantizes else CAVEAT, rounded_bound(error.max()))

        def run(make: Make, source: Expression, channels: Channels) -> Expression:
            layer = make(
                requant=requant[channels],
                bias=None if self.bias is None else bias[channels],
                input_zero_point=x.quantization.zero_point,
                output_zero_point=target.quantization.zero_point,
                clamp=target.clamp,
                **self._weight_options(channels),
            )
            return self.steps.add(layer, source, caveat=None if is_fused else caveat)

        result, source = self.apply(run)
        return self.steps.codes(result, target.like(source, self.shape))

    def _widened(self, requantizes: bool) -> Wide:
        steps, y, sum_scale = self.steps, self.x.quantization, self._sum_scale
        sizes = self._sizes()

        def run(make: Make, source: Expression, channels: Channels) -> Expression:
            zero = y.zero_point if y.bits == 8 else 0
            layer = make(
                requant=requant_of(1), input_zero_point=zero, **self._weight_options(channels)
            )
            if y.bits == 16:
                return wide_sums(steps, source, layer, y.zero_point)
            if ranges.wraps(layer.sum_range()).any():
                raise InputError("it has so many weights that a sum can overflow 32 bits")
            return steps.add(RawSums(layer), source)

        result, source = self.apply(run)
        like = replace(source, shape=self.shape)
        if result.shape != like.inner:  # a layer needs more axes than the value has
            result = result if result.op is Op.OPERAND else steps.compute(result, steps.kind)
            result = result.reshape(*like.inner)
        sums = Wide(result, like, 1, int(sizes.max()) * y.farthest).narrowed()
        stored, real = _bias(self.bias, sum_scale)
        error = (np.abs(stored - real) + self._summing_error(real, requantizes)) * sum_scale
        per_channel = partial(along, axis=self.channel_axis, shape=self.shape)
        product = wide.multiply(steps, sums, per_channel(sum_scale))
        if real.any():
            product = wide.add(steps, product, per_channel(real * sum_scale))
        return product.erring(0, float(error.max()))

    @property
    def _sum_scale(self) -> Floats:
        alpha = np.float32(self.op.attributes.get("alpha", 1))
        return alpha * self.x.quantization.scale * self.w.scale

    def _weight_options(self, channels: Channels) -> dict[str, Any]:
        return {
            "weight_zero_point": _zeros(self.w)[channels],
            "weight_bits": 4 if self.w.is_int4 else 8,
        }

    def _requantizes(self, target: Destination | None) -> bool:
        """Whether a default session may turn it into MatMulNBits, when it is left in float."""
        if self.op.type not in ("MatMul", "Gemm") or self.op.attributes.get("transB"):
            return False
        is_enclosed = target and target.direct and target.is_bytes() and self.bias is None
        return self.x.quantization.bits > 8 or not (self.x.direct or is_enclosed)

    def _sizes(self) -> NDArray[np.int64]:
        """Return the sum of the magnitudes of each output's weights."""
        rows = self.w.values.reshape(len(self.w.values), -1).astype(np.int16)
        return np.asarray(
            np.abs(rows - 128 * self.w.unsigned - _zeros(self.w).astype(np.int16)[:, None]).sum(
                axis=1
            )
        )

    def _summing_error(self, bias: NDArray[np.float64], requantizes: bool) -> NDArray[np.float64]:
        """Bound the runtime's error in each output's sum.

        In any order, a float32 sum of n products errs by under n + 3 roundoffs of their magnitudes.
        MatMulNBits also moves each input by up to 1/254 of the largest.
        """
        largest, terms = self._sizes() * self.x.quantization.farthest, self.w.values[0].size
        return np.asarray(
            (terms + 3) * ROUNDOFF * (largest + np.abs(bias)) + requantizes * largest / 254
        )


def _zeros(w: Packed) -> NDArray[np.int64]:
    zeros = w.zero_point.astype(np.int64) - 128 * w.unsigned
    return validate.repeated("weight_zero_point", zeros, len(w.values), validate.INT8)


def _is_bias(x: Value) -> bool:
    """Tell whether a fused kernel can take this value as its bias."""
    if isinstance(x, Packed):
        return x.values.dtype == np.int32 and not x.zero_point.any()
    return isinstance(x, np.ndarray) and x.dtype in (np.int32, np.float32)


def _bias(bias: Value | None, sum_scale: Floats) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Return the integers that a fused kernel adds, and the exact bias on the same scale."""
    scale, bias = sum_scale, np.zeros(1, np.int32) if bias is None else bias
    if isinstance(bias, Packed):
        scale, bias = (bias.scale, bias.values) if _is_bias(bias) else (scale, bias.reals)
    if not (isinstance(bias, np.ndarray) and _is_bias(bias)):
        raise InputError("its bias is not a constant")
    if bias.ndim > 1 and bias.size != bias.shape[-1]:
        raise InputError(f"a bias of shape {bias.shape} has more than one row")
    row = bias.ravel()
    if row.dtype == np.float32:  # the session quantizes it
        return np.rint(row / sum_scale).astype(np.int64), row.astype(np.float64) / sum_scale
    return row, row * (scale.astype(np.float64) / sum_scale)


def _is_near(bias: Value | None, sum_scale: Floats) -> bool:
    """Whether onnxruntime takes a Conv's bias to be on the scale of its sums."""
    return not isinstance(bias, Packed) or np.allclose(bias.scale, sum_scale, rtol=0.02, atol=1e-6)
