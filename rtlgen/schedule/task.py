"""What one pass must compute, before lanes and addresses are chosen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.analysis.equivalence import cheapest_rule
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant
from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.schedule.nest import Nest
from bittrue.rtlgen.split import Split

Integers = NDArray[np.int64]

UNSCALED = Requant.from_scale(1)


def unit_lanes(unit: Unit, split: Split) -> int:
    """How many neighbouring bytes the unit takes at once, each for an output of its own."""
    if unit in (Unit.MAC, Unit.MAX):
        return split.channel_lanes
    return 1 if unit in (Unit.PAIR, Unit.ARG_MAX) else split.requantisers


def _zero() -> Integers:
    return np.zeros(1, np.int64)


@dataclass(frozen=True, eq=False)
class Task:
    """Each output is clamp(requant(bias + the unit's value) + zero_point)."""

    unit: Unit
    nest: Callable[[Split], Nest]
    sources: tuple[int, ...]  # tensors; the innermost loop goes from the first to the second
    output: int
    offset: int = 0  # of the first result in the output
    skip: int = 0  # bytes of the output passed over after each pixel

    fill: int = 0  # what padding reads as, and the first operand's zero point
    second_zero: int = 0
    weights: Integers = field(default_factory=_zero)  # [channel][term], less their zero points
    weight_zeros: Integers = field(default_factory=_zero)
    table: Integers = field(default_factory=_zero)  # [operand][code], or [first][second] for pairs

    # Whether weights and scales differ by channel. If not, a pool's scale can still depend on
    # how many of its taps are padding.
    varies: Literal["never", "by channel", "by padding"] = "never"
    bias: Integers = field(default_factory=_zero)
    requant: Requant = UNSCALED
    zero_point: int = 0
    clamp: tuple[int, int] = validate.INT8

    @property
    def codes(self) -> Integers:
        """The weights as the layer has them."""
        return self.weights + self.weight_zeros[:, None]

    def values(self, fast_mac: bool) -> Integers:
        """The lowest and highest value that the unit can give, for each channel."""
        match self.unit:
            case Unit.MAC:
                offset = 0 if fast_mac else self.fill
                positive, negative = self._weight_sums
                low, high = (end - offset for end in validate.INT8)
                return np.stack(
                    [positive * low + negative * high, positive * high + negative * low]
                )
            case Unit.TABLE:
                return np.array([[self.table.min(axis=1).sum()], [self.table.max(axis=1).sum()]])
            case Unit.PRODUCT:
                return np.array([[-(255**2)], [255**2]])
        return np.array(validate.INT8)[:, None]

    def folded_bias(self, fast_mac: bool) -> Integers:
        """Padding reads as the input's zero point, so that can always be folded into the bias."""
        if not (fast_mac and self.unit is Unit.MAC):
            return self.bias
        positive, negative = self._weight_sums
        return self.bias - self.fill * (positive + negative)

    @cached_property
    def scale(self) -> Requant:
        """`requant`, or a cheaper rule that is proved equal to it."""
        lowest, highest = self.values(fast_mac=False) + self.bias
        low, high = (bound - self.zero_point for bound in self.clamp)
        return cheapest_rule(self.requant, (lowest, highest), (low, high))

    @cached_property
    def _weight_sums(self) -> tuple[Integers, Integers]:
        return np.maximum(self.weights, 0).sum(axis=1), np.minimum(self.weights, 0).sum(axis=1)
