"""Convolutions and linear layers with an input, aimed at what breaks integer kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator
from numpy.typing import NDArray

from bittrue.golden import reference
from bittrue.golden.ops.weighted import WEIGHT_BITS, Conv2d, Linear
from bittrue.golden.quant import validate
from bittrue.golden.quant.rounding import FLOAT_RULES, FRACTION_BITS, SHIFTS, Requant

Integers = NDArray[np.int64]
Build = Callable[..., Any]
# A constructor that has been given its input's shape, and the weights' shape.
Geometry = tuple[Build, tuple[int, ...]]
Scaling = Callable[[Generator, Integers, str, bool], tuple[Requant, Integers]]

_ZERO_POINTS = st.just(0) | st.integers(-40, 40) | st.sampled_from(validate.INT8)
TEXTURES = ["uniform", "uniform", "small", "extremes", "lowest"]
_TEXTURES = st.sampled_from(TEXTURES)
_WEIGHT_ZERO_POINTS = st.just(0) | _ZERO_POINTS | st.none()  # None: one for each channel
_BITS = st.sampled_from(WEIGHT_BITS)
_SEEDS = st.integers(0, 2**32 - 1)
RULES = st.sampled_from(list(FRACTION_BITS))
CLAMPS = st.just(validate.INT8) | st.tuples(st.integers(-128, -50), st.integers(50, 127))
_CLAMPS: st.SearchStrategy[Any] = st.sampled_from([validate.INT8, "relu", "grazing"]) | CLAMPS
_OUTPUT_ZERO_POINTS = st.sampled_from([*range(-30, 31, 3), *validate.INT8])
_CHANNELS = (  # groups, and the inputs and outputs of each
    st.tuples(st.just(1), st.integers(1, 12), st.integers(1, 20))
    | st.tuples(st.integers(2, 19), st.just(1), st.integers(1, 2))
    | st.tuples(st.integers(2, 4), st.integers(2, 5), st.integers(1, 6))
)
_PADDINGS: st.SearchStrategy[Any] = st.sampled_from(["valid", "same"]) | st.tuples(
    *[st.integers(0, 3)] * 4
)


@dataclass(frozen=True)
class Case:
    layer: Conv2d | Linear
    input: NDArray[np.int8]  # one sample

    def __repr__(self) -> str:
        return f"Case({self.layer.kind} {vars(self.layer)}, input={self.input.tolist()})"


def cases() -> st.SearchStrategy[Case]:
    return _cases(st.one_of(linears(), convolutions()), _BITS)


def tuned_cases(path: str) -> st.SearchStrategy[Case]:
    """Layers just large and regular enough for the GPU kernel "tiled" or "tensor"."""
    return _cases(_tuned(path), st.just(8) if path == "tensor" else _BITS)


@st.composite
def _cases(
    draw: st.DrawFn, geometries: st.SearchStrategy[Geometry], widths: st.SearchStrategy[int]
) -> Case:
    build, weight_shape = draw(geometries)
    random = np.random.default_rng(draw(_SEEDS))
    bits, channels = draw(widths), weight_shape[0]
    weight_zero_point: Any = draw(_WEIGHT_ZERO_POINTS)
    if weight_zero_point is None:
        weight_zero_point = random.choice([0, 0, -128, 127, *random.integers(-40, 41, 4)], channels)
    build = partial(
        build,
        textured(random, draw(_TEXTURES), weight_shape, bits),
        weight_bits=bits,
        input_zero_point=draw(_ZERO_POINTS),
        weight_zero_point=weight_zero_point,
    )
    unscaled = build(Requant(0, 0))
    texture = draw(_TEXTURES)
    if texture == "uniform" and (unscaled.weights == -128).all():
        texture = "lowest"  # the largest sums there are, which chance alone seldom gives
    x = textured(random, texture, unscaled.input_shape, 8)
    sums = reference.exact_sums(unscaled, x).reshape(-1, channels)

    if draw(st.booleans()):  # one scale for the whole tensor
        sums = sums.reshape(-1, 1)
    has_bias = draw(st.booleans())
    scaling: Scaling = draw(_SCALINGS)
    requant, bias = scaling(random, sums, draw(RULES), has_bias)
    zero_point = draw(_OUTPUT_ZERO_POINTS)
    bias_codes = np.clip(bias, *validate.INT32) if has_bias else None
    build = partial(build, requant, bias=bias_codes, output_zero_point=zero_point)
    clamp = draw(_CLAMPS)
    if clamp == "relu":
        clamp = min(zero_point, 30), 127
    elif clamp == "grazing":
        clamp = _grazing(reference.evaluate(build(), x))
    return Case(build(clamp=clamp), x)


def _grazing(outputs: NDArray[np.int8]) -> tuple[int, int]:
    """A clamp that the lowest and the highest output each miss by one."""
    low, high = int(outputs.min()) + 1, int(outputs.max()) - 1
    return (low, high) if high - low > 8 else validate.INT8


def inputs(shape: tuple[int, ...]) -> st.SearchStrategy[NDArray[np.int8]]:
    """int8 tensors: uniform, tiny, only the two extremes, or -128 everywhere."""
    return st.builds(
        lambda seed, texture: textured(np.random.default_rng(seed), texture, shape, 8),
        _SEEDS,
        _TEXTURES,
    )


@st.composite
def linears(draw: st.DrawFn, kind: Build = Linear) -> Geometry:
    rows = draw(st.lists(st.integers(1, 3), min_size=1, max_size=2))
    inputs, outputs = draw(st.integers(1, 70)), draw(st.integers(1, 40))
    return partial(kind, (*rows, inputs)), (outputs, inputs)


@st.composite
def convolutions(draw: st.DrawFn, kind: Build = Conv2d) -> Geometry:
    def pair(largest: int) -> tuple[int, int]:
        return draw(st.integers(1, largest)), draw(st.integers(1, largest))

    groups, inputs, outputs = draw(_CHANNELS)
    kernel, stride, dilation, image = pair(4), pair(3), pair(3), list(pair(7))
    padding = draw(_PADDINGS)
    if padding != "same":
        for axis in (0, 1):
            padded = 0 if padding == "valid" else sum(padding[2 * axis : 2 * axis + 2])
            image[axis] += max((kernel[axis] - 1) * dilation[axis] - padded, 0)
    shape = (draw(st.integers(1, 2)), *image, groups * inputs)
    build = partial(kind, shape, stride=stride, dilation=dilation, padding=padding, groups=groups)
    return build, (groups * outputs, *kernel, inputs)


@st.composite
def _tuned(draw: st.DrawFn, path: str) -> Geometry:
    kernel = draw(st.sampled_from([(1, 1), (3, 3), (1, 2), (2, 1)]))
    if path == "tensor":  # 16 pixels, 17 outputs and 33 products at least
        image, outputs = (4, draw(st.integers(4, 5))), draw(st.integers(17, 34))
        inputs = 32 // (kernel[0] * kernel[1]) + draw(st.integers(1, 16))
    else:  # 128 pixels, and channels in fours
        image, outputs = (8, draw(st.integers(16, 17))), draw(st.sampled_from([4, 8, 16]))
        inputs = draw(st.sampled_from([4, 8] if kernel == (3, 3) else [4, 8, 16]))
    return partial(Conv2d, (1, *image, inputs), padding="same"), (outputs, *kernel, inputs)


def textured(
    random: Generator, texture: str, shape: tuple[int, ...], bits: int
) -> NDArray[np.int8]:
    low, high = validate.signed_range(bits)
    choices = {
        "uniform": range(low, high + 1),
        "small": [-1, 0, 1],
        "extremes": [low, high],
        "lowest": [low],
    }
    return random.choice(np.array(choices[texture], np.int8), shape)


def _centred(sums: Integers, has_bias: bool) -> tuple[Integers, Integers]:
    """The bias that centres each column of sums, and how far from zero they then reach."""
    bias = -np.median(sums, axis=0).astype(np.int64) * has_bias
    return bias, np.maximum(np.abs(sums + bias).max(axis=0), 1)


def _fitted(random: Generator, sums: Integers, rule: str, biased: bool) -> tuple[Requant, Integers]:
    """Scales, above 1 for small sums, that spread the outputs over most of int8."""
    bias, reach = _centred(sums, biased)
    scale = random.uniform(30, 110, reach.shape) / reach
    bias += random.integers(-reach // 2, reach // 2 + 1)
    if rule in FLOAT_RULES:  # one product of each column within a last place of a tie
        furthest = np.maximum(np.abs(sums + bias * biased).max(axis=0), 1)
        scale = (np.floor(furthest * scale) + 0.5) / furthest
    return Requant.from_scale(scale, rule), bias


def _ties(random: Generator, sums: Integers, rule: str, biased: bool) -> tuple[Requant, Integers]:
    """Scales of 2**-n, and biases that put one sum of each column on or beside a rounding tie."""
    if biased and rule == "float32" and random.random() < 0.5:
        return _conversion_ties(random, sums)
    _, reach = _centred(sums, biased)
    if biased and rule in FLOAT_RULES and random.random() < 0.5:
        return _rounded_ties(random, sums, reach, rule)
    shift = np.maximum(np.log2(reach).astype(np.int64) - 6, 0)
    tie = (2 * random.integers(-20, 20, reach.shape) + 1) << shift
    bias = tie + random.integers(-2, 2, reach.shape) - random.choice(sums)
    return Requant(1 << (FRACTION_BITS[rule] - 1), shift, rule), bias


def _rounded_ties(
    random: Generator, sums: Integers, reach: Integers, rule: str
) -> tuple[Requant, Integers]:
    """Products that are ties only once rounded to a float, so that no integer rule stands in."""
    half = reach // 100 + random.integers(0, 100, reach.shape) | 1
    tie = (2 * random.integers(-10, 10, reach.shape) + 1) * half
    return Requant.from_scale(0.5 / half, rule), tie - random.choice(sums)


def _conversion_ties(random: Generator, sums: Integers) -> tuple[Requant, Integers]:
    """Sums halfway between two float32s, of which the even one is itself a rounding tie."""
    shift = random.integers(21, 25, sums.shape[1])
    tie = (2 * random.integers(8, 50, shift.shape) + 1) << shift
    half_ulp = 1 << (np.log2(tie).astype(np.int64) - 24)
    # The tie goes to the even code, so only the neighbour on the other side gives another output.
    aimed = tie + np.where(tie >> (shift + 1) & 1, -half_ulp, half_ulp)
    bias = aimed * random.choice([-1, 1], shift.shape) - random.choice(sums)
    return Requant(1 << (FRACTION_BITS["float32"] - 1), shift, "float32"), bias


def _large(random: Generator, sums: Integers, rule: str, biased: bool) -> tuple[Requant, Integers]:
    """Biases of every magnitude up to the edge of int32, under scales small enough to show them."""
    magnitude = np.exp2(random.uniform(16, 32, sums.shape[1])).astype(np.int64)
    bias = np.clip(magnitude * random.choice([-1, 1], magnitude.shape), *validate.INT32) * biased
    _, reach = _centred(sums + bias, has_bias=False)
    return Requant.from_scale(random.uniform(30, 110, reach.shape) / reach, rule), bias


def _extreme(random: Generator, sums: Integers, rule: str, _: bool) -> tuple[Requant, Integers]:
    """Multipliers, shifts and biases at the ends of their ranges."""
    one, count = 1 << FRACTION_BITS[rule], sums.shape[1]
    multiplier = random.choice([0, 1, one // 2, one - 1], count)
    shift = random.choice([SHIFTS[0], -1, 0, 1, 24, SHIFTS[1] - 1, SHIFTS[1]], count)
    return Requant(multiplier, shift, rule), random.choice([0, *validate.INT32], count)


_SCALINGS = st.sampled_from([_fitted, _fitted, _ties, _ties, _large, _extreme])
