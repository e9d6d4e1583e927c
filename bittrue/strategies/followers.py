"""The layers that follow a first one, each fitted to the values that reach it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from bittrue.check.case import Step
from bittrue.golden import reference
from bittrue.golden.graph import State, Tensor
from bittrue.golden.ops import fixed_point
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import CODES, Add, Lookup, Mul
from bittrue.golden.ops.expression import Expression, clip, operand
from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.formula import Formula
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Concat, Constant, Reshape, View
from bittrue.golden.ops.reductions import MaxPool
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.ops.weighted import Linear, RawSums
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import FLOAT_RULES, Requant
from bittrue.strategies.formulas import INTEGER_TYPES, random_formula, typed_values
from bittrue.strategies.operators import codes, random_softmax, random_view

# So that an example fits the RTL's writable designs:
_LARGEST = 3000  # elements of a tensor that anything follows
_CONSTANT_BYTES = 800  # of all the states and constants
_ATTENDED_ROWS = 30


class Growing:
    """A graph, and the values that its first frame gives each tensor."""

    def __init__(self, random: Generator, first: Layer, operands: tuple[Any, ...]) -> None:
        self.random, self.values = random, list(operands)
        self.steps: list[Step] = []
        self.state: list[State] = []
        self._spare_bytes = _CONSTANT_BYTES
        # One RTL design has at most one float rule.
        self._rule = first.requant.rule if first.requant else random.choice(["q0.31", *FLOAT_RULES])
        self.add(first, *range(len(operands)))

    @property
    def last(self) -> int:
        return len(self.values) - 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values[-1].shape)

    def extend(self, follower: Callable[["Growing"], None]) -> None:
        if self.values[-1].size <= _LARGEST:
            follower(self)

    def constant(self, shape: Sequence[int], dtype: DTypeLike) -> Tensor | None:
        """Return random values to store, if there is room for them."""
        if (size := math.prod(shape) * np.dtype(dtype).itemsize) > self._spare_bytes:
            return None
        self._spare_bytes -= size
        return typed_values(self.random, shape, dtype)

    def narrow(self) -> int:
        """Bring the last tensor to int8, for a layer that reads no other type, and return it."""
        if (wide := self.values[-1]).dtype != np.int8:
            x, spare = self.operand(self.last), max(validate.signed_bits(wide) - 8, 0)
            if x.bits <= 32:
                x = fixed_point.rescale(x, Requant.from_scale(0.9 / 2**spare))
            else:
                x = x >> spare
            self.compute(Formula(clip(x, *validate.INT8), np.int8))
        return self.last

    def remember(self, initial: Tensor, after: int) -> int:
        """Return a new state, which the layer `after` places on updates."""
        self.state.append(State(-1 - len(self.state), self.last + after, initial))
        return self.state[-1].tensor

    def operand(self, tensor: int) -> Expression:
        """Return a tensor of the last one's size, in its shape."""
        return operand(tensor, self.shape, self._value(tensor).dtype)

    def compute(self, layer: Formula) -> None:
        self.add(layer, *layer.tensors)

    def add(self, layer: Layer, *reads: int) -> None:
        self.steps.append((layer, reads))
        self.values.append(reference.evaluate(layer, *self._operands(layer, reads)))

    def add_scaled(self, build: Callable[[Requant], Layer], *reads: int) -> None:
        unscaled = build(Requant(0, 0))
        reach = np.abs(reference.exact_sums(unscaled, *self._operands(unscaled, reads))).max()
        self.add(build(Requant.from_scale(100 / max(reach, 1), str(self._rule))), *reads)

    def earliest_like_last(self) -> int:
        """Where a skip connection can come from."""
        like = self.values[-1]
        return next(
            n for n, x in enumerate(self.values) if (x.size, x.dtype) == (like.size, like.dtype)
        )

    def _operands(self, layer: Layer, reads: tuple[int, ...]) -> list[Any]:
        return [self._value(n).reshape(s) for n, s in zip(reads, layer.input_shapes, strict=True)]

    def _value(self, tensor: int) -> Any:
        return self.values[tensor] if tensor >= 0 else self.state[-1 - tensor].initial


def _lookup(graph: Growing) -> None:
    graph.add(Lookup(graph.shape, graph.random.permutation(CODES)), graph.narrow())


def many_lookups(graph: Growing) -> None:
    """Enough tables to reach the upper half of a writable design's pages."""
    for _ in range(17):
        _lookup(graph)


def _linear(graph: Growing) -> None:
    *_, inputs = graph.shape
    shape = graph.values[-1].size // inputs, inputs
    weights = codes(graph.random, (int(graph.random.integers(1, 12)), inputs))
    graph.add_scaled(
        lambda scale: Linear(shape, weights, scale, input_zero_point=3), graph.narrow()
    )


def _residual(graph: Growing) -> None:
    graph.narrow()
    skipped = graph.earliest_like_last()
    _lookup(graph)
    terms = [CODES * int(graph.random.integers(1, 2**18)) for _ in "ab"]
    graph.add_scaled(lambda scale: Add([graph.shape] * 2, terms, scale), graph.last, skipped)


def _times_constant(graph: Growing) -> None:
    x, shapes = graph.narrow(), [graph.shape, graph.shape[-1:]]
    if (values := graph.constant(shapes[1], np.int8)) is not None:
        graph.add(Constant(values))
        graph.add_scaled(lambda scale: Mul(shapes, (-2, 7), scale), x, graph.last)


def _concat(graph: Growing) -> None:
    axis = int(graph.random.integers(len(graph.shape)))
    layer = Concat([graph.shape] * 2, axis, dtype=graph.values[-1].dtype)
    graph.add(layer, graph.earliest_like_last(), graph.last)


def _pool(graph: Growing) -> None:
    if len(graph.shape) == 4:
        graph.add(MaxPool(graph.shape, 2, stride=2, padding="same"), graph.narrow())


def _softmax(graph: Growing) -> None:
    kind = (Softmax, FloatSoftmax, ReciprocalSoftmax)[graph.random.integers(3)]
    graph.add(random_softmax(graph.random, graph.shape, kind), graph.narrow())


def _view(graph: Growing) -> None:
    graph.add(random_view(graph.random, graph.shape, graph.values[-1].dtype), graph.last)


def _reshape(graph: Growing) -> None:
    graph.add(Reshape(graph.shape, graph.shape[::-1], dtype=graph.values[-1].dtype), graph.last)


def _formula(graph: Growing) -> None:
    random, x = graph.random, graph.last
    operands = [graph.operand(graph.earliest_like_last()), graph.operand(x)]
    dtype = INTEGER_TYPES[random.integers(4)]
    if random.random() < 0.3 and (values := graph.constant(graph.shape, dtype)) is not None:
        graph.add(Constant(values, dtype))
        operands.append(graph.operand(graph.last))
    graph.compute(
        random_formula(random, operands, int(random.integers(1, 8)), random.random() < 0.3)
    )


def _raw_sums(graph: Growing) -> None:
    shape = math.prod(graph.shape[:-1]), graph.shape[-1]
    layer = Linear(shape, codes(graph.random, (4, shape[1])), Requant(0, 0), input_zero_point=-5)
    graph.add(RawSums(layer), graph.narrow())


def _attention(graph: Growing) -> None:
    """Multiply a tensor by its own transpose, and the softmax of that by the tensor."""
    x, (*_, terms) = graph.narrow(), graph.shape
    rows = graph.values[x].size // terms
    if rows <= _ATTENDED_ROWS and terms <= _ATTENDED_ROWS:
        shapes = [(rows, terms)] * 2
        graph.add_scaled(lambda scale: MatMul(shapes, (3, 3), scale, transposed=True), x, x)
        _softmax(graph)
        shapes[0] = rows, rows
        graph.add_scaled(lambda scale: MatMul(shapes, (-128, 3), scale), graph.last, x)


def recurrence(graph: Growing) -> None:
    """Add a state that a formula updates from itself, as in an LSTM's cell."""
    random, x = graph.random, graph.operand(graph.last)
    dtype = INTEGER_TYPES[random.integers(4)]
    if (initial := graph.constant(graph.shape, dtype)) is None:
        return
    state = graph.operand(graph.remember(initial, after=1))
    graph.compute(random_formula(random, [x, state], int(random.integers(4)), dtype=dtype))
    if random.random() < 0.5:  # the old state is still read after the new one is written
        graph.compute(Formula(graph.operand(graph.last) - state, dtype))


def history(graph: Growing) -> None:
    """Add a state that holds the last few frames, as in a streaming convolution."""
    x, size, dtype = graph.last, graph.values[-1].size, graph.values[-1].dtype
    kept = int(graph.random.integers(1, 3)), size
    if (initial := graph.constant(kept, dtype)) is not None:
        state = graph.remember(initial, after=2)
        graph.add(Concat([kept, (1, size)], 0, dtype=dtype), state, x)
        whole, shape = graph.last, graph.shape
        graph.add(View(shape, kept, (size, 1), size, dtype), whole)
        graph.add(Reshape(shape, shape, dtype=dtype), whole)


FOLLOWERS = [
    *(_lookup, _linear, _residual, _times_constant, _concat, _pool, _softmax, _view, _reshape),
    *(_formula, _raw_sums, _attention, recurrence, history),
]
