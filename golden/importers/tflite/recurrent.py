"""The fused LSTM and SVDF, whose state carries over from one frame to the next."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

from bittrue.errors import InputError
from bittrue.golden.graph import State
from bittrue.golden.importers.decompose.movement import taken
from bittrue.golden.importers.tflite import gemmlowp, wide_tables
from bittrue.golden.importers.tflite.operators import Operator, Reading
from bittrue.golden.importers.tflite.pointwise import in_float32
from bittrue.golden.importers.tflite.tensors import Tensor
from bittrue.golden.ops.base import checked_shape
from bittrue.golden.ops.expression import Expression, clip, constant, wrap
from bittrue.golden.ops.fixed_point import saturated, scaled, shift_away, shift_up
from bittrue.golden.ops.formula import total
from bittrue.golden.ops.movement import Concat, view
from bittrue.golden.ops.weighted import Linear, RawSums
from bittrue.golden.quant import limits
from bittrue.golden.quant.rounding import Requant

_GATE_SCALE = 2.0**-12
# The positions of an LSTM's inputs. Gates go in the order input, forget, cell, output.
_FROM_INPUT, _FROM_HIDDEN, _BIASES = range(1, 5), range(5, 9), range(12, 16)
_HIDDEN, _CELL = 18, 19
_VARIANTS = {"peepholes": 10, "a projection": 16, "layer normalization": 21}


def lstm(operator: Operator) -> Reading:
    """Unroll an LSTM. The gates' input terms are computed at once, and the rest step by step."""
    x, _ = operator.codes(("int8",))
    options = operator.required_options(tflite.UnidirectionalSequenceLSTMOptions)
    if used := [name for name, position in _VARIANTS.items() if operator.has_input(position)]:
        raise InputError(" and ".join(used))
    if options.FusedActivationFunction() != tflite.ActivationFunctionType.TANH:
        raise InputError("an activation other than tanh")
    time = 0 if options.TimeMajor() else 1
    checked_shape("the input's shape", x.shape, ("batch", "time", "features"))
    operator.axes = [0, 1]  # the state has a fixed batch
    limits.check("steps in an LSTM", x.shape[time], limits.MAX_OPERATORS)
    cell = _Cell(operator, options.CellClip(), x.shape[1 - time])
    biases = np.concatenate([operator.parameter(n, "bias", "int32").constant() for n in _BIASES])
    layer, scale = _gates(operator, _FROM_INPUT, x, x.shape, biases)
    fed = operator.compute(saturated(scaled(operator.steps.add(layer, x.values), scale), 16))
    if fed.shape[-1] != 4 * cell.shape[1]:
        raise InputError("weights that do not suit the state")

    outputs = []
    for step in range(x.shape[time]):
        now = view(fed.shape, lambda whole: whole.swapaxes(0, time)[step], np.int16, "slice")  # noqa: B023
        outputs.append(cell.step(operator.steps.add(now, fed)))
    cell.keep_state()
    shape = np.insert(cell.shape, time, 1).tolist()
    return operator.steps.add(Concat([shape] * len(outputs), time), *outputs)


class _Cell:
    """An LSTM's cell. LiteRT uses gemmlowp's logistic and tanh, and tflite-micro 16-bit tables."""

    def __init__(self, operator: Operator, limit: float, batch: int) -> None:
        self.operator, self.is_micro = operator, operator.is_micro
        self.stored = hidden, cell = (
            _state(operator, _HIDDEN, "int8"),
            _state(operator, _CELL, "int16"),
        )
        self.shape = batch, math.prod(hidden.shape) // batch
        if not math.prod(hidden.shape) == math.prod(cell.shape) == math.prod(self.shape):
            raise InputError("a state that does not suit the batch")
        self.hidden, self.cell = (x.values.reshape(*self.shape) for x in self.stored)
        self.power = round(math.log2(cell.grid.scale))
        if abs(math.log2(cell.grid.scale) - self.power) >= 1e-3 or not -15 <= self.power <= -9:
            raise InputError("a cell state whose scale is not a power of two from 2**-15 to 2**-9")
        self.limit = int(min(in_float32(max(limit, 0), over=cell.grid.scale), 2**15 - 1))
        self.recurrent, self.scale = _gates(operator, _FROM_HIDDEN, hidden, self.shape)
        self.output = (
            hidden.grid if self.is_micro else operator.intermediate(4, "hidden scale").grid
        )

    def step(self, fed: Expression) -> Expression:
        operator, width = self.operator, self.shape[1]
        recurrent = scaled(operator.steps.add(self.recurrent, self.hidden), self.scale)
        recurrent = saturated(recurrent, 16) if self.is_micro else recurrent
        gates = operator.compute(saturated(recurrent + fed, 16)).reshape(-1, 4, width)
        admit, forget, update, emit = (taken(gates, 1, constant([n])) for n in range(4))

        kept = self._logistic(forget) * self.cell.reshape(-1, 1, width)
        added = self._logistic(admit) * self._tanh(update, -12)
        cell = saturated(self._product(kept, 15) + self._product(added, 30 + self.power), 16)
        cell = clip(cell, -self.limit, self.limit) if self.limit else cell
        self.cell = operator.steps.compute(cell, operator.kind, np.int16)

        scale = (
            2**-30 / self.output.scale
            if self.is_micro
            else in_float32(2**-30, over=self.output.scale)
        )
        steps = scaled(self._logistic(emit) * self._tanh(self.cell, self.power), scale)
        self.hidden = operator.steps.compute(
            saturated(steps + self.output.zero_point, 8), operator.kind, np.int8
        )
        return self.hidden

    def keep_state(self) -> None:
        for stored, last in zip(self.stored, (self.hidden, self.cell), strict=True):
            _carry(self.operator, stored, last)

    def _logistic(self, x: Expression) -> Expression:
        return wide_tables.logistic(3 * x) if self.is_micro else gemmlowp.logistic(x)

    def _tanh(self, x: Expression, power: int) -> Expression:
        if not self.is_micro:
            return gemmlowp.tanh(x, 15 + power)
        return wide_tables.tanh(shift_up(x * (3 << max(power + 12, 0)), max(-power - 12, 0)))

    def _product(self, product: Expression, places: int) -> Expression:
        if self.is_micro:
            return saturated(scaled(product, 2.0**-places), 16)
        return wrap(shift_away(product, places), 16)


def _gates(
    operator: Operator,
    positions: Sequence[int],
    x: Tensor,
    shape: Sequence[int],
    bias: NDArray[Any] | None = None,
) -> tuple[RawSums, NDArray[np.float64]]:
    """Return the four gates as one layer, and each channel's scale."""
    if not operator.has_input(positions[0]):
        raise InputError("a forget gate that is coupled to the input gate")
    weights = [operator.parameter(n, "weights", "int8") for n in positions]
    if len({each.shape for each in weights}) > 1 or any(each.grid.zero_point for each in weights):
        raise InputError("gates whose weights differ in shape, or have zero points")
    sizes = [each.grid.scale * x.grid.scale for each in weights]
    scale = (
        np.array(sizes, np.float64 if operator.is_micro else np.float32).astype(np.float64)
        / _GATE_SCALE
    )
    rows = np.concatenate([each.constant() for each in weights])
    layer = Linear(shape, rows, Requant(0, 0), bias=bias, input_zero_point=x.grid.zero_point)
    return RawSums(layer), scale.repeat(len(rows) // 4)


def svdf(operator: Operator) -> Reading:
    """Read SVDF: each filter keeps its latest responses, and weights them over time.

    No runtime applies the fused activation.
    """
    x, y = operator.codes(("int8",))
    operator.axes = [0]  # the state has a fixed batch
    features = operator.parameter(1, "feature weights", "int8")
    times = operator.parameter(2, "time weights", "int16", *["int8"] * operator.is_micro)
    state, rank = (
        _state(operator, 4, times.type),
        operator.required_options(tflite.SVDFOptions).Rank(),
    )
    filters, memory = checked_shape("the time weights' shape", times.shape, ("filters", "memory"))
    sums = RawSums(
        Linear(x.shape, features.constant(), Requant(0, 0), input_zero_point=x.grid.zero_point)
    )
    batch = x.shape[0]
    if (
        rank < 1
        or filters % rank
        or sums.output_shape != (batch, filters)
        or math.prod(state.shape) != batch * filters * memory
    ):
        raise InputError("weights, a rank and a state that do not suit each other")
    zero_point = state.grid.zero_point if operator.is_micro else 0

    scale = x.grid.scale * features.grid.scale / state.grid.scale
    newest = clip(scaled(operator.steps.add(sums, x.values), scale), *state.range) + zero_point
    history = operator.steps.compute(newest, operator.kind, state.dtype)
    if memory > 1:
        older = view((batch * filters, memory), lambda whole: whole[:, 1:], state.dtype, "slice")
        joined = Concat([older.output_shape, (batch * filters, 1)], 1, dtype=state.dtype)
        history = operator.steps.add(joined, operator.steps.add(older, state.values), history)
    _carry(operator, state, history)

    weights = constant(times.constant().reshape(filters // rank, -1))
    terms = (history.reshape(batch, *weights.shape) - zero_point) * weights
    mixed = operator.steps.add(total(terms, [-1], np.int32, operator.kind)).reshape(batch, -1)
    if operator.has_input(3):
        mixed = wrap(mixed + constant(operator.parameter(3, "bias", "int32").constant()), 32)
    return operator.quantized(scaled(mixed, state.grid.scale * times.grid.scale / y.grid.scale))


def _state(operator: Operator, position: int, dtype: str) -> Tensor:
    return operator.input(position, "state").of_type(dtype, variable=True)


def _carry(operator: Operator, state: Tensor, update: Expression) -> None:
    """Register a state tensor. A reset fills an int8 one with its zero point, and others with 0."""
    if any(each.tensor == state.index for each in operator.subgraph.state):
        raise InputError("a state that another operator uses too")
    fill = state.grid.zero_point if state.type == "int8" else 0
    initial = np.full(state.shape, fill, state.dtype)
    operator.subgraph.state.append(State(state.index, update.value, initial))
