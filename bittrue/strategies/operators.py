"""Strategies that give (layer, operands) for every kind of layer but the softmaxes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator
from numpy.typing import NDArray

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import CODES, Add, Lookup, Mul, PairLookup
from bittrue.golden.ops.movement import Concat, Constant, Pad, Reshape, Transpose
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, Pool, ScaledPool
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import exact_sums
from bittrue.strategies.weighted import CLAMPS, RULES, cases

Drawn = tuple[Layer, tuple[NDArray[Any], ...]]

RANDOMS = st.integers(0, 2**32 - 1).map(np.random.default_rng)
SIZES = st.sampled_from([3, 2, 1, 5, 4, 7])
SHAPES = st.builds(
    lambda outer, last: (*outer, last),
    st.lists(SIZES, max_size=3),
    st.sampled_from([9, 2, 1, 16, 3, 19]),
)
ZERO_POINTS = st.integers(-30, 30)
INPUT_ZERO_POINTS = ZERO_POINTS | st.sampled_from([-128, 127])
DTYPES = st.sampled_from([np.int8, np.int32, np.int64])


def codes(random: Generator, shape: int | Sequence[int], dtype: Any = np.int8) -> NDArray[Any]:
    limits = np.iinfo(dtype)
    return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def with_operands(random: Generator, layer: Layer) -> Drawn:
    return layer, tuple(codes(random, shape, layer.input_dtype) for shape in layer.input_shapes)


def fitted(draw: st.DrawFn, random: Generator, reach: Any) -> Requant:
    """Scales that keep sums up to `reach` inside int8. Powers of two make ties common."""
    scale = random.uniform(50, 110, np.shape(reach)) / np.maximum(reach, 1)
    if draw(st.booleans()):
        scale = np.exp2(np.floor(np.log2(scale)))
    return Requant.from_scale(scale, draw(RULES))


def broadcast_shapes(draw: st.DrawFn) -> Sequence[Sequence[int]]:
    shape = draw(SHAPES)
    if not draw(st.booleans()):
        return shape, shape
    first, second = ([draw(st.sampled_from([size, size, 1])) for size in shape] for _ in "ab")
    return draw(st.permutations([first, second[draw(st.integers(0, len(shape) - 1)) :]]))


def rescaled(draw: st.DrawFn, random: Generator, build: Callable[[Requant], Layer]) -> Drawn:
    """The layer that `build` makes from a scale that suits its operands."""
    unscaled, operands = with_operands(random, build(Requant(0, 0)))
    return build(fitted(draw, random, np.abs(exact_sums(unscaled, *operands)).max())), operands


def weighted_layers() -> st.SearchStrategy[Drawn]:
    return cases().map(lambda case: (case.layer, (case.input,)))


@st.composite
def lookups(draw: st.DrawFn) -> Drawn:
    random = draw(RANDOMS)
    return with_operands(random, Lookup(draw(SHAPES), codes(random, 256)))


@st.composite
def adds(draw: st.DrawFn) -> Drawn:
    random, shapes = draw(RANDOMS), broadcast_shapes(draw)
    unit = 2 ** draw(st.sampled_from([19, 0, 8, 21]))
    terms = [np.rint((CODES - draw(ZERO_POINTS)) * random.uniform(0.2, 2) * unit) for _ in "ab"]
    options = draw(ZERO_POINTS), draw(CLAMPS)
    return rescaled(
        draw, random, lambda scale: Add(shapes, np.array(terms, np.int64), scale, *options)
    )


@st.composite
def muls(draw: st.DrawFn) -> Drawn:
    shapes, zero_points = broadcast_shapes(draw), [draw(INPUT_ZERO_POINTS) for _ in "ab"]
    options = draw(ZERO_POINTS), draw(CLAMPS)
    return rescaled(draw, draw(RANDOMS), lambda scale: Mul(shapes, zero_points, scale, *options))


@st.composite
def pair_lookups(draw: st.DrawFn) -> Drawn:
    random = draw(RANDOMS)
    table = codes(random, (256, 256))
    if random.random() < 1 / 3:  # an addition, which the RTL separates and so needs no pair table
        first, second = random.uniform(0.2, 0.7, 2)
        table = np.rint(np.add.outer(first * CODES, second * CODES)).clip(-128, 127).astype(int)
    return with_operands(random, PairLookup(broadcast_shapes(draw), table))


@st.composite
def pools(draw: st.DrawFn, kind: type[Pool]) -> tuple[Pool, tuple[NDArray[Any], ...]]:
    def pair(largest: int) -> Any:
        return np.array([draw(st.integers(1, largest)) for _ in "hw"])

    kernel, stride, dilation = pair(4), pair(3), pair(2)
    image = (kernel - 1) * dilation + pair(6)
    sides = st.tuples(*(st.integers(0, int(size) - 1) for size in kernel.repeat(2)))
    layer = kind(
        (draw(st.integers(1, 2)), *image, draw(st.integers(1, 19))),
        kernel,
        stride=stride,
        dilation=dilation,
        padding=draw(st.sampled_from(["same", "valid"]) | sides),
        clamp=draw(CLAMPS),
    )
    return layer, with_operands(draw(RANDOMS), layer)[1]


@st.composite
def scaled_pools(draw: st.DrawFn) -> Drawn:
    (pool, operands), zero_point = draw(pools(AveragePool)), draw(INPUT_ZERO_POINTS)
    counts = np.arange(1, pool.taps + 1) if draw(st.booleans()) else pool.taps
    requant = fitted(draw, draw(RANDOMS), counts * (128 + abs(zero_point)))
    return ScaledPool(pool, requant, zero_point, draw(ZERO_POINTS)), operands


@st.composite
def means(draw: st.DrawFn) -> Drawn:
    shape = draw(SHAPES)
    axes = draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    zero_points = draw(INPUT_ZERO_POINTS), draw(ZERO_POINTS)
    return rescaled(draw, draw(RANDOMS), lambda scale: Mean(shape, axes, scale, *zero_points))


@st.composite
def arg_maxes(draw: st.DrawFn) -> Drawn:
    shape, dtype = draw(SHAPES), draw(st.sampled_from([np.int32, np.int64]))
    layer = ArgMax(shape, draw(st.integers(0, len(shape) - 1)), dtype)
    highest = draw(st.sampled_from([127, -126, -128]))  # few codes make ties
    return layer, (draw(RANDOMS).integers(-128, highest, shape, np.int8, endpoint=True),)


@st.composite
def constants(draw: st.DrawFn) -> Drawn:
    return Constant(codes(draw(RANDOMS), draw(SHAPES))), ()


@st.composite
def reshapes(draw: st.DrawFn) -> Drawn:
    shape = draw(SHAPES)
    return with_operands(draw(RANDOMS), Reshape(shape, shape[::-1], dtype=draw(DTYPES)))


@st.composite
def transposes(draw: st.DrawFn) -> Drawn:
    shape = draw(SHAPES)
    axes = draw(st.permutations(range(len(shape))))
    return with_operands(draw(RANDOMS), Transpose(shape, axes, draw(DTYPES)))


@st.composite
def pads(draw: st.DrawFn) -> Drawn:
    shape = draw(SHAPES)
    sizes = [[draw(st.integers(0, 2)) for _ in "ba"] for _ in shape]
    return with_operands(draw(RANDOMS), Pad(shape, sizes, draw(INPUT_ZERO_POINTS)))


@st.composite
def concats(draw: st.DrawFn) -> Drawn:
    random, shape = draw(RANDOMS), draw(SHAPES)
    axis, sizes = (
        draw(st.integers(0, len(shape) - 1)),
        draw(st.lists(SIZES, min_size=1, max_size=5)),
    )
    shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    tables = [codes(random, 256) if draw(st.booleans()) else None for _ in sizes]
    return with_operands(random, Concat(shapes, axis, tables))


KINDS: dict[str, st.SearchStrategy[Drawn]] = {
    "weighted": weighted_layers(),
    "lookup": lookups(),
    "add": adds(),
    "mul": muls(),
    "pair_lookup": pair_lookups(),
    "max_pool": pools(MaxPool),
    "average_pool": pools(AveragePool),
    "scaled_pool": scaled_pools(),
    "mean": means(),
    "arg_max": arg_maxes(),
    "constant": constants(),
    "reshape": reshapes(),
    "transpose": transposes(),
    "pad": pads(),
    "concat": concats(),
}


def any_layer() -> st.SearchStrategy[Drawn]:
    return st.one_of(*KINDS.values())
