"""onnxruntime's float32 arithmetic on x86-64 with FMA, from which the tables are filled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bittrue.golden.ops.elementwise import CODES
from bittrue.golden.quant import validate
from bittrue.golden.reference import floats

Floats = NDArray[np.float32]
Table = NDArray[np.int64]

ROUNDOFF = 2.0**-24  # the largest relative error of one float32 operation

# Both curves are x * P(x * x) / Q(x * x). These are P and Q, highest power first.
# fmt: off
SIGMOID = (
    (4.37031012579801e-11, 1.15627324459942e-07, 6.08574864600143e-05, 8.51377133304701e-03,
     2.48287947061529e-01),
    (6.10247389755681e-13, 5.76102136993427e-09, 6.29106785017040e-06, 1.70198817374094e-03,
     1.16817656904453e-01, 9.93151921023180e-01),
)
TANH = (
    (-2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-08,
     1.48572235717979e-05, 6.37261928875436e-04, 4.89352455891786e-03),
    (1.19825839466702e-06, 1.18534705686654e-04, 2.26843463243900e-03, 4.89352518554385e-03),
)
# fmt: on


@dataclass(frozen=True)
class Quantization:
    scale: np.float32
    zero_point: int  # as a signed value
    unsigned: bool
    bits: int = 8

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the graph's signed values."""
        return np.dtype(f"int{self.bits}")

    @property
    def bounds(self) -> tuple[int, int]:
        return validate.signed_range(self.bits)

    @property
    def offset(self) -> int:
        """The file's values minus the graph's."""
        return self.unsigned << self.bits - 1

    @property
    def codes(self) -> Table:
        return np.arange(self.bounds[0], self.bounds[1] + 1)

    @property
    def farthest(self) -> int:
        """The largest distance from the zero point to a quantized value."""
        return max(abs(end - self.zero_point) for end in self.bounds)

    @property
    def reals(self) -> Floats:
        """The real number that each quantized value stands for."""
        return (self.codes - self.zero_point).astype(np.float32) * self.scale

    def quantize(self, reals: ArrayLike) -> Table:
        """Quantize real numbers. As in onnxruntime, NaN becomes the lowest value."""
        steps = np.rint(np.asarray(reals, np.float32) / self.scale) + self.zero_point
        return np.asarray(np.minimum(np.fmax(steps, self.bounds[0]), self.bounds[1]), np.int64)


def fma(a: ArrayLike, b: ArrayLike, c: ArrayLike) -> Floats:
    return floats.fma(
        np.asarray(a, np.float32), np.asarray(b, np.float32), np.asarray(c, np.float32)
    )


def sigmoid(x: Floats) -> Floats:
    result: Floats = np.maximum(_rational(np.clip(x, -18, 18), *SIGMOID) + np.float32(0.5), 0)
    return result


def tanh(x: Floats) -> Floats:
    return _rational(np.clip(x, -9, 9), *TANH)


def fused_add(a: Quantization, b: Quantization, y: Quantization) -> Table:
    """Tabulate QLinearAdd. Its rounding depends on whether the file's values are signed."""
    ratio_a, ratio_b = a.scale / y.scale, b.scale / y.scale
    zero_a, zero_b, zero_y = (np.float32(q.zero_point + q.offset) for q in (a, b, y))
    start = zero_y - fma(zero_a, ratio_a, zero_b * ratio_b)
    codes = CODES + y.offset
    return _saturated(np.rint(fma(codes[:, None], ratio_a, fma(codes, ratio_b, start))) - y.offset)


def fused_mul(a: Quantization, b: Quantization, y: Quantization) -> Table:
    """Tabulate QLinearMul. It adds the zero point before the last rounding."""
    products = np.outer(CODES - a.zero_point, CODES - b.zero_point).astype(np.float32)
    reals = products * (a.scale * b.scale / y.scale) + np.float32(y.zero_point + y.offset)
    return _saturated(np.rint(reals) - y.offset)


def _rational(x: Floats, numerator: Sequence[float], denominator: Sequence[float]) -> Floats:
    above, below = (
        reduce(lambda total, term: fma(total, x * x, term), terms, np.zeros_like(x))
        for terms in (numerator, denominator)
    )
    return np.asarray(above * x / below, np.float32)


def _saturated(steps: NDArray[np.floating]) -> Table:
    return np.asarray(np.clip(steps, *validate.INT8), np.int64)
