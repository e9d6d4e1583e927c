"""Which operators LiteRT's default interpreter gives to XNNPACK (measured on 2.4.1).

The others run on LiteRT's optimized built-in kernels. Only operators whose result depends on the
choice are listed. Each function here needs an operator whose reader has fetched its tensors.
"""

import math
from collections.abc import Callable

import numpy as np
import tflite

from bittrue.golden.importers.tflite.operators import Operator

NOT_DELEGATED = "XNNPACK leaves this to a LiteRT kernel that rounds some ties another way"
MAX_RANK = 6
MAX_SCALE = 256  # from an accumulator to the output


def is_delegated(operator: Operator) -> bool:
    if operator.match != "xnnpack" or operator.name not in _ACCEPTS:
        return False
    if any(x.type in ("int16", "int32") for x in (*operator.operands, operator.result)):
        return False
    # XNNPACK wants axis 0 even where there is one scale.
    tensors = [*operator.operands, operator.result, *(x for x in operator.constants if x.offset)]
    return not any(x.quantized_axis for x in tensors) and _ACCEPTS[operator.name](operator)


def is_optimized(operator: Operator) -> bool:
    """Tell whether the operator runs on LiteRT's optimized kernels, not on XNNPACK."""
    return operator.match == "xnnpack" and not is_delegated(operator)


def add_reference_caveat(operator: Operator, bound: int) -> None:
    """Note that an optimized kernel may be up to `bound` from the reference kernel used here."""
    operator.add_caveat(f"{NOT_DELEGATED}; this follows the reference kernel", bound)


def is_square(operator: Operator) -> bool:
    """Whether XNNPACK runs a MUL of a tensor by itself as a float32 square.

    It does not if it has already folded the MUL into the table of the operator before it.
    """
    return is_delegated(operator) and _reads_one_tensor(operator) and not _is_tabled(operator)


def _reads_one_tensor(operator: Operator) -> bool:
    return len({x.index for x in operator.operands}) == 1


def _is_tabled(operator: Operator | None) -> bool:
    """Whether its last step is a function of one 8-bit value, which a table can absorb."""
    while operator and is_delegated(operator):
        if operator.name in ("ADD", "SUB", "MUL"):
            if any(x.is_constant and math.prod(x.shape) == 1 for x in operator.operands):
                return True
            if not _reads_one_tensor(operator):
                return False
        elif operator.name in ("LOGISTIC", "TANH", "QUANTIZE"):
            is_dequantized = operator.feeder is not None and operator.feeder.name == "DEQUANTIZE"
            return operator.operands[0].type != "float32" or is_dequantized
        else:
            return False
        operator = operator.feeder
        if operator and _ends_in_clamp(operator):
            return True
    return False


def _ends_in_clamp(operator: Operator) -> bool:
    if not is_delegated(operator):
        return False
    if operator.name == "MAX_POOL_2D":
        pool = operator.options(tflite.Pool2DOptions)
        return bool(pool.FilterHeight() == pool.FilterWidth() == 1)
    if operator.name not in ("ADD", "SUB", "MUL"):
        return False
    options = operator.options(getattr(tflite, f"{operator.name.title()}Options"))
    return bool(options and options.FusedActivationFunction())


def _has_few_axes(operator: Operator) -> bool:
    return all(len(x.shape) <= MAX_RANK for x in operator.operands)


def _ratio(operator: Operator, *positions: int) -> float:
    """Return the product of some operands' scales, divided by the output's, in float32."""
    scales = np.array([operator.operands[n].grid.scale for n in positions], np.float32)
    with np.errstate(over="ignore", under="ignore"):
        return float(np.prod(scales) / np.float32(operator.result.grid.scale))


def _sum(operator: Operator) -> bool:
    return _has_few_axes(operator) and all(2**-10 <= _ratio(operator, n) < 256 for n in (0, 1))


def _mul(operator: Operator) -> bool:
    return _has_few_axes(operator) and 2**-16 <= _ratio(operator, 0, -1) < 256


def _quantize(operator: Operator) -> bool:
    source = operator.operands[0].type
    if source != "float32" and source != operator.result.type:
        return False
    return _has_few_axes(operator) and (source == "float32" or 2**-8 <= _ratio(operator, 0) <= 128)


def _has_scaled_bias(operator: Operator) -> bool:
    return all(bias.first_scale > 0 and not bias.quantized_axis for bias in operator.constants[1:])


def _conv(operator: Operator) -> bool:
    weights, *bias = operator.constants
    is_row = [len(x.stored.shape) for x in bias] == [1]
    return weights.type != "int4" and is_row and _has_scaled_bias(operator)


def _depthwise(operator: Operator) -> bool:
    multiplier = operator.options(tflite.DepthwiseConv2DOptions).DepthMultiplier()
    return _conv(operator) and multiplier > 0 and operator.constants[0].shape[-1] % multiplier == 0


def _dense(operator: Operator) -> bool:
    weights = operator.constants[0]
    if weights.type == "int8" and weights.per_channel(axis=0)[1].any():
        return False
    return _has_scaled_bias(operator) and (weights.type != "int4" or weights.shape[1] % 2 == 0)


def _max_pool(operator: Operator) -> bool:
    pool = operator.options(tflite.Pool2DOptions)
    return bool(pool.StrideH() <= pool.FilterHeight() and pool.StrideW() <= pool.FilterWidth())


def _mean(operator: Operator) -> bool:
    axes = operator.constants[0]
    return len(axes.shape) == 1 and axes.shape[0] <= MAX_RANK


def _leaky_relu(operator: Operator) -> bool:
    above = _ratio(operator, 0)
    below = np.float32(above) * np.float32(operator.options(tflite.LeakyReluOptions).Alpha())
    return bool(2**-8 <= above <= 128 and 2**-8 - 128 <= below <= 128 and abs(below) >= 2**-8)


def _resize(operator: Operator) -> bool:
    return not operator.constants[0].is_folded


def _transposed(operator: Operator) -> bool:
    is_stored = not operator.input(0, "output shape").is_folded
    return is_stored and operator.constants[0].type != "int4" and _has_scaled_bias(operator)


def _matmul(operator: Operator) -> bool:
    return not operator.operands[1].grid.zero_point


_ACCEPTS: dict[str, Callable[[Operator], bool]] = {
    "ADD": _sum,
    "BATCH_MATMUL": _matmul,
    "CONV_2D": _conv,
    "DEPTHWISE_CONV_2D": _depthwise,
    "ELU": _has_few_axes,
    "FULLY_CONNECTED": _dense,
    "LEAKY_RELU": _leaky_relu,
    "LOGISTIC": _has_few_axes,
    "MAX_POOL_2D": _max_pool,
    "MEAN": _mean,
    "MUL": _mul,
    "PAD": lambda operator: _has_few_axes(operator) and operator.constants[0].type == "int32",
    "QUANTIZE": _quantize,
    "RESIZE_BILINEAR": _resize,
    "SUB": _sum,
    "SUM": _mean,
    "TANH": _has_few_axes,
    "TRANSPOSE": _has_few_axes,
    "TRANSPOSE_CONV": _transposed,
}


def failure(operator: Operator) -> str | None:
    """Describe an operator that XNNPACK accepts but cannot run, so the interpreter cannot start."""
    if not is_delegated(operator):
        return None
    x, y = operator.operands[0], operator.result
    if not _has_few_axes(operator):
        return f"{operator.name} on {len(x.shape)} axes"
    if operator.name in ("MAX_POOL_2D", "PAD", "TRANSPOSE") and x.type != "float32":
        return f"{operator.name} onto another scale or zero point" if x.grid != y.grid else None
    return None
