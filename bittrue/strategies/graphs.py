"""Whole examples: a first layer, a few that follow from its output, and how to generate them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from bittrue.check.case import Example, Step
from bittrue.golden import reference
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import CODES, Add, Lookup, Mul
from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.movement import Concat, Constant
from bittrue.golden.ops.reductions import MaxPool
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.ops.weighted import Linear
from bittrue.golden.quant.rounding import FLOAT_RULES, Requant
from bittrue.isa.targets import architectures
from bittrue.rtlgen.options import PRESETS
from bittrue.strategies.operators import KINDS, RANDOMS, codes
from bittrue.strategies.weighted import tuned_cases

# Half of all examples start with a convolution or a linear layer. A constant needs a reader.
_OTHERS = st.one_of(*(kind for name, kind in KINDS.items() if name not in ("weighted", "constant")))
_FIRST = st.booleans().flatmap(lambda other: _OTHERS if other else KINDS["weighted"])
# Only what every model allows: a saving may be declined, but not demanded.
_DECLINED = {
    "interface": "axis",
    "fast_mac": False,
    "ternary_fast_path": False,
    "shared_requant": False,
    "fuses_relu": True,
    "requant_precision": "q0.31",
    "weight_bits": 8,
    "accumulator_bits": 32,
}


def rtl_options() -> st.SearchStrategy[dict[str, object]]:
    """Values for the API's `options` that any model accepts."""
    lanes = st.sampled_from([4, 1, 2, 3, 6, 8, 12, 16, 32])
    return st.builds(
        lambda count, preset, names: (
            {"lanes": count, "preset": preset} | {name: _DECLINED[name] for name in sorted(names)}
        ),
        lanes,
        st.sampled_from(list(PRESETS)),
        st.sets(st.sampled_from(list(_DECLINED)), max_size=3),
    )


@st.composite
def examples(draw: st.DrawFn) -> Example:
    layer: Layer
    operands: tuple[Any, ...]
    path = draw(_PATHS)
    if path in _TUNED:
        case = draw(_TUNED[path])
        layer, operands = case.layer, (case.input,)
    else:
        layer, operands = draw(_FIRST)
    growing = _Growing(draw(RANDOMS), layer, operands)
    if layer.output_dtype == np.int8:
        for follow in draw(st.lists(st.sampled_from(_FOLLOWERS), max_size=draw(_DEPTHS))):
            follow(growing)
        if ending := draw(st.sampled_from(_ENDINGS)):
            ending(growing)
    arch, seed = draw(st.sampled_from(list(architectures("rdna")))), draw(st.integers(0, 3))
    return Example(growing.steps, operands, draw(_OPTIONS), False, arch, path, seed, seed == 3)


class _Growing:
    """A graph, and the values that its sample gives each tensor."""

    def __init__(self, random: Generator, first: Layer, operands: tuple[Any, ...]) -> None:
        self.random, self.values = random, list(operands)
        self.steps: list[Step] = []
        # One RTL design has at most one float rule.
        self._rule = first.requant.rule if first.requant else random.choice(["q0.31", *FLOAT_RULES])
        self.add(first, *range(len(operands)))

    @property
    def last(self) -> int:
        return len(self.values) - 1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values[-1].shape)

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
        return [self.values[n].reshape(s) for n, s in zip(reads, layer.input_shapes, strict=True)]


def _lookup(graph: _Growing) -> None:
    graph.add(Lookup(graph.shape, graph.random.permutation(CODES)), graph.last)


def _many_lookups(graph: _Growing) -> None:
    """Enough tables to reach the upper half of a writable design's pages."""
    for _ in range(17):
        _lookup(graph)


def _linear(graph: _Growing) -> None:
    *_, inputs = graph.shape
    shape = graph.values[-1].size // inputs, inputs
    weights = codes(graph.random, (int(graph.random.integers(1, 12)), inputs))
    graph.add_scaled(lambda scale: Linear(shape, weights, scale, input_zero_point=3), graph.last)


def _residual(graph: _Growing) -> None:
    skipped = graph.earliest_like_last()
    _lookup(graph)
    terms = [CODES * int(graph.random.integers(1, 2**18)) for _ in "ab"]
    graph.add_scaled(lambda scale: Add([graph.shape] * 2, terms, scale), graph.last, skipped)


def _times_constant(graph: _Growing) -> None:
    x, shapes = graph.last, [graph.shape, graph.shape[-1:]]
    graph.add(Constant(codes(graph.random, shapes[1])))
    graph.add_scaled(lambda scale: Mul(shapes, (-2, 7), scale), x, graph.last)


def _concat(graph: _Growing) -> None:
    axis = int(graph.random.integers(len(graph.shape)))
    graph.add(Concat([graph.shape] * 2, axis), graph.earliest_like_last(), graph.last)


def _pool(graph: _Growing) -> None:
    if len(graph.shape) == 4:
        graph.add(MaxPool(graph.shape, 2, stride=2, padding="same"), graph.last)


def _softmax(graph: _Growing) -> None:
    graph.add(Softmax(graph.shape, 2 ** graph.random.uniform(-7, -2)), graph.last)


def _float_softmax(graph: _Growing) -> None:
    graph.add(
        FloatSoftmax(graph.shape, 2 ** graph.random.uniform(-7, -2), 1 / 256, -128), graph.last
    )


def _reciprocal_softmax(graph: _Growing) -> None:
    graph.add(
        ReciprocalSoftmax(graph.shape, 2 ** graph.random.uniform(-7, -2), 1 / 256), graph.last
    )


_FOLLOWERS = [_lookup, _linear, _residual, _times_constant, _concat, _pool]
_DEPTHS = st.sampled_from([0, 0, 0, 0, 0, 2])
_ENDINGS = [*[None] * 94, _softmax, _float_softmax, _softmax, _reciprocal_softmax, _many_lookups]
_PATHS = st.sampled_from([*[None] * 30, *["dot", "async"] * 4, "tiled", "tensor"])
_TUNED = {path: tuned_cases(path) for path in ("tiled", "tensor")}
_OPTIONS = rtl_options()
