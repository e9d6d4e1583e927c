"""What one pass must compute, before lanes and addresses are chosen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bittrue.golden.analysis.equivalence import cheapest_rule
from bittrue.golden.ops.elementwise import ScaledBinary
from bittrue.golden.ops.expression import Expression
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.reductions import Mean, ScaledPool
from bittrue.golden.ops.weighted import Conv2d
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import Requant
from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.schedule.nest import Loop, Nest, strided_nest
from bittrue.rtlgen.schedule.pipelining import Routine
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
class FormulaWork:
    layer: Formula
    routine: Callable[[Split], Routine]
    offsets: tuple[int, ...]  # of each operand's first element in its source, in bytes
    walks: Mapping[Expression, Sequence[Loop]]  # of the arrays that follow the loops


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

    is_initial: bool = False  # it gives state its first value, so stores only after a reset
    is_raw: bool = False  # each output is the int32 sum with its bias
    is_softmax: bool = False
    # It fills bt_matrix in place of `output`, or takes its weights from there. Those are
    # unknown, so `weights` then has a row for each extreme.
    matrix: Literal["writes", "reads"] | None = None
    formula: FormulaWork | None = None  # in place of all the arithmetic above

    @property
    def can_send(self) -> bool:
        """Whether its results are the whole output, at a pace that suits the output queue."""
        return not (self.offset or self.skip or self.is_raw or self.is_softmax)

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
                sums = np.stack(
                    [positive * low + negative * high, positive * high + negative * low]
                )
                return np.array([[sums.min()], [sums.max()]]) if self.matrix else sums
            case Unit.TABLE:
                return np.array([[self.table.min(axis=1).sum()], [self.table.max(axis=1).sum()]])
            case Unit.PRODUCT:
                return np.array([[-(255**2)], [255**2]])
        return np.array(validate.INT8)[:, None]

    def folded_bias(self, fast_mac: bool) -> Integers:
        """Padding reads as the input's zero point, so that can always be folded into the bias."""
        if not (fast_mac and self.unit is Unit.MAC and self.fill):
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


def strided(unit: Unit, axes: Sequence[Loop], **rest: Any) -> Callable[[Split], Nest]:
    strided_nest(axes, 1, **rest)  # refuses too many axes now, while the layer can be named
    return lambda split: strided_nest(axes, unit_lanes(unit, split), **rest)


def summed(nest: Callable[[Split], Nest], terms: int, sources: tuple[int, ...], to: int) -> Task:
    return Task(Unit.MAC, nest, sources, to, weights=np.ones((1, terms), np.int64))


def looked_up(axes: Sequence[Loop], table: Any, source: int, output: int, **nest: Any) -> Task:
    entries = table.astype(np.int64)[None]
    return Task(Unit.TABLE, strided(Unit.TABLE, axes, **nest), (source,), output, table=entries)


def output_stage(layer: Conv2d | MatMul | ScaledBinary | ScaledPool | Mean) -> dict[str, Any]:
    return {"requant": layer.requant, "zero_point": layer.output_zero_point, "clamp": layer.clamp}
