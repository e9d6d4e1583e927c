"""Strategies that give (layer, operands) for every kind of layer."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator
from numpy.typing import NDArray

from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.elementwise import CODES, Add, Lookup, Mul, PairLookup
from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.float_softmax import FloatSoftmax, ReciprocalSoftmax
from bittrue.golden.ops.matmul import MatMul
from bittrue.golden.ops.movement import Concat, Constant, Pad, Reshape, Transpose, View
from bittrue.golden.ops.reductions import ArgMax, AveragePool, MaxPool, Mean, Pool, ScaledPool
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.ops.weighted import RawSums
from bittrue.golden.quant.rounding import Requant
from bittrue.golden.reference import exact_sums
from bittrue.strategies.formulas import INTEGER_TYPES, formula_values, random_formula, typed_values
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
# Eight bytes an element must still fit the RTL's writable designs.
_SMALL_SHAPES = SHAPES.map(lambda shape: shape if math.prod(shape) <= 100 else shape[-2:])
_TENSORS = st.tuples(SHAPES, st.just(np.int8)) | st.tuples(
    _SMALL_SHAPES, st.sampled_from(INTEGER_TYPES)
)


def codes(random: Generator, shape: int | Sequence[int], dtype: Any = np.int8) -> NDArray[Any]:
    limits = np.iinfo(dtype)
    return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def with_operands(random: Generator, layer: Layer) -> Drawn:
    operands = zip(layer.input_shapes, layer.input_dtypes, strict=True)
    return layer, tuple(codes(random, shape, dtype) for shape, dtype in operands)


def fitted(draw: st.DrawFn, random: Generator, reach: Any) -> Requant:
    """Scales that keep sums up to `reach` inside int8. Powers of two make ties common."""
    scale = random.uniform(50, 110, np.shape(reach)) / np.maximum(reach, 1)
    if draw(st.booleans()):
        scale = np.exp2(np.floor(np.log2(scale)))
    return Requant.from_scale(scale, draw(RULES))


def broadcast_shapes(
    draw: st.DrawFn, shapes: st.SearchStrategy[tuple[int, ...]] = SHAPES
) -> Sequence[Sequence[int]]:
    shape = draw(shapes)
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
    shape = draw(SHAPES | st.just((2, 300)))  # an index of two bytes
    dtype = draw(st.sampled_from([np.int32, np.int64]))
    layer = ArgMax(shape, draw(st.integers(0, len(shape) - 1)), dtype)
    highest = draw(st.sampled_from([127, -126, -128]))  # few codes make ties
    return layer, (draw(RANDOMS).integers(-128, highest, shape, np.int8, endpoint=True),)


@st.composite
def constants(draw: st.DrawFn) -> Drawn:
    shape, dtype = draw(_TENSORS)
    return Constant(codes(draw(RANDOMS), shape, dtype), dtype), ()


@st.composite
def reshapes(draw: st.DrawFn) -> Drawn:
    shape, dtype = draw(_TENSORS)
    return with_operands(draw(RANDOMS), Reshape(shape, shape[::-1], dtype=dtype))


@st.composite
def transposes(draw: st.DrawFn) -> Drawn:
    shape, dtype = draw(_TENSORS)
    axes = draw(st.permutations(range(len(shape))))
    return with_operands(draw(RANDOMS), Transpose(shape, axes, dtype))


@st.composite
def pads(draw: st.DrawFn) -> Drawn:
    random, (shape, dtype) = draw(RANDOMS), draw(_TENSORS)
    sizes = [[draw(st.integers(0, 2)) for _ in "ba"] for _ in shape]
    fill = int(typed_values(random, (1,), dtype)[0])
    return with_operands(random, Pad(shape, sizes, fill, dtype))


@st.composite
def concats(draw: st.DrawFn) -> Drawn:
    random, (shape, dtype) = draw(RANDOMS), draw(_TENSORS)
    axis, sizes = (
        draw(st.integers(0, len(shape) - 1)),
        draw(st.lists(SIZES, min_size=1, max_size=5)),
    )
    shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
    tables = [
        codes(random, 256) if dtype == np.int8 and draw(st.booleans()) else None for _ in sizes
    ]
    return with_operands(random, Concat(shapes, axis, tables, dtype))


def random_view(random: Generator, shape: Sequence[int], dtype: Any) -> View:
    """Return slices, reversals, repeats and overlapping windows, in any order of axes."""
    sizes, strides, offset = [], [], 0
    for axis, size in enumerate(shape):
        pitch, step = math.prod(shape[axis + 1 :]), int(random.choice([1, 1, 1, 2, -1, -3]))
        first, last = (
            sorted(random.integers(size, size=2)) if random.random() < 0.5 else (0, size - 1)
        )
        kept = range(first, last + 1)[::step]
        sizes.append(len(kept))
        strides.append(step * pitch)
        offset += kept[0] * pitch
    if len(sizes) < 4 and random.random() < 0.4:
        overlaps = sizes[-1] > 2 and random.random() < 0.5
        sizes[-1:] = sizes[-1] - overlaps, 2
        strides.append(strides[-1] * overlaps)
    order = random.permutation(len(sizes)) if random.random() < 0.5 else slice(None)
    return View(
        shape, np.array(sizes)[order].tolist(), np.array(strides)[order].tolist(), offset, dtype
    )


@st.composite
def views(draw: st.DrawFn) -> Drawn:
    random = draw(RANDOMS)
    return with_operands(random, random_view(random, *draw(_TENSORS)))


@st.composite
def formulas(draw: st.DrawFn) -> Drawn:
    random, shapes = draw(RANDOMS), broadcast_shapes(draw, _SMALL_SHAPES)
    shapes = [*shapes, shapes[0]][: draw(st.integers(1, 3))]
    dtypes = [draw(st.sampled_from(INTEGER_TYPES)) for _ in shapes]
    operands = [operand(n, *each) for n, each in enumerate(zip(shapes, dtypes, strict=True))]
    operations, reduces = draw(st.integers(1, 16)), draw(st.integers(0, 2)) == 2
    layer = random_formula(random, operands, operations, reduces)
    return layer, tuple(formula_values(random, layer))


@st.composite
def matmuls(draw: st.DrawFn) -> Drawn:
    rows, columns, terms = draw(SIZES), draw(SIZES), draw(st.sampled_from([3, 1, 4, 8, 11, 32, 19]))
    batch, transposed = draw(st.lists(st.integers(1, 3), max_size=2)), draw(st.booleans())
    a, b = ([draw(st.sampled_from([size, size, 1])) for size in batch] for _ in "ab")
    shapes = (
        (*a, rows, terms),
        (*b[draw(st.integers(0, 1)) :], *(terms, columns)[:: -1 if transposed else 1]),
    )
    zero_points = [draw(st.just(0) | INPUT_ZERO_POINTS) for _ in "ab"]
    options = draw(ZERO_POINTS), draw(CLAMPS), transposed
    return rescaled(draw, draw(RANDOMS), lambda scale: MatMul(shapes, zero_points, scale, *options))


def random_softmax(random: Generator, shape: Sequence[int], kind: type[Layer]) -> Layer:
    scale = 2 ** random.uniform(-7, 0)
    if kind is ReciprocalSoftmax:
        return ReciprocalSoftmax(shape, scale, 1 / 256, adds_half=random.random() < 0.5)
    if kind is FloatSoftmax:
        return FloatSoftmax(shape, scale, 1 / random.choice([256, 255, 300]), -128)
    return Softmax(shape, scale)


def softmaxes(kind: type[Layer]) -> st.SearchStrategy[Drawn]:
    return st.builds(
        lambda random, shape: with_operands(random, random_softmax(random, shape, kind)),
        RANDOMS,
        SHAPES,
    )


KINDS: dict[str, st.SearchStrategy[Drawn]] = {
    "weighted": weighted_layers(),
    "lookup": lookups(),
    "raw_sums": cases().map(lambda case: (RawSums(case.layer), (case.input,))),
    "matmul": matmuls(),
    "formula": formulas(),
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
    "view": views(),
    "pad": pads(),
    "concat": concats(),
    "softmax": softmaxes(Softmax),
    "float_softmax": softmaxes(FloatSoftmax),
    "reciprocal_softmax": softmaxes(ReciprocalSoftmax),
}


def any_layer() -> st.SearchStrategy[Drawn]:
    return st.one_of(*KINDS.values())
