"""How the runtimes scale the accumulators of layers with 16-bit activations."""

from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.importers.decompose.weighted import wide_sums
from bittrue.golden.importers.tflite.delegation import add_reference_caveat, is_optimized
from bittrue.golden.importers.tflite.operators import Operator
from bittrue.golden.ops.expression import Expression, bit_length, maximum, select, term, wrap
from bittrue.golden.ops.fixed_point import scaled, shift_up
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import Requant

_LIMB = 18  # bits: a third of a float64's significand
_SUM_BITS = 44  # which leave room for a product with a limb


def scaled_sums(
    operator: Operator,
    options: Any,
    layer: Conv2d | Linear,
    bias: NDArray[Any] | None,
    scale: NDArray[Any],
) -> Expression:
    """Return the scaled accumulators. The bias's type decides their width and rounding."""
    x = operator.operands[0]
    if x.grid.zero_point or operator.result.grid.zero_point:
        raise InputError("int16 with a zero point")
    sums = wide_sums(operator.steps, x.values, layer) + (0 if bias is None else bias)
    if sums.bits > _SUM_BITS:
        raise InputError(f"a bias of over {_SUM_BITS} bits")
    stated = getattr(options, "QuantizedBiasType", int)() == tflite.TensorType.INT32
    is_narrow = stated if bias is None else bias.dtype == np.int32
    if is_narrow and not stated and not operator.is_micro:
        raise InputError("an int32 bias on int16 that quantized_bias_type does not state")
    sums = wrap(sums, 32) if is_narrow else sums
    if is_optimized(operator) and (is_narrow or bias is None):
        # Its two roundings and this one add up to 5/4, and a multiplier of 15 bits adds 1.
        add_reference_caveat(operator, bound=2)
    if isinstance(layer, Linear) and not operator.is_micro:
        return _as_float64(sums, scale)
    return scaled(sums, scale) if is_narrow else rounded_once(sums, scale)


def rounded_once(sums: Expression, scale: NDArray[Any]) -> Expression:
    """Scale by a multiplier cut to 15 bits, and round once with ties upward."""
    requant = Requant.from_scale(scale)
    multiplier = np.minimum((requant.multiplier + 2**15) >> 16, 2**15 - 1)
    return shift_up(sums * multiplier, 15 + requant.shift)


def _as_float64(sums: Expression, scale: NDArray[Any]) -> Expression:
    """Scale as a float64 product, rounded to 53 bits and then with ties away from zero.

    The first rounding matters only where it lifts a product onto a tie. So adding half of the last
    place that it keeps, and rounding once, gives the same result.
    """
    fraction, exponent = np.frexp(np.minimum(scale, 2.0**15))
    places = 53 - 2 * _LIMB - exponent.astype(np.int64)
    significand = np.where(places < 63, np.ldexp(fraction, 53), 0).astype(np.int64)
    size = abs(sums)
    low, middle, high = (size * (significand >> n * _LIMB & 2**_LIMB - 1) for n in range(3))

    def top(nudge: Expression) -> Expression:
        return term(high + ((middle + ((low + nudge) >> _LIMB)) >> _LIMB))

    dropped = maximum(bit_length(top(term(0))) + 2 * _LIMB - 53, 0)
    steps = shift_up(top(term(1) << dropped >> 1), np.minimum(places, 62))
    return select(sums < 0, -steps, steps)
