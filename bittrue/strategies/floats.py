"""Strategies for small float models, with values on which floating-point code goes wrong."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

from bittrue.check.case import Example, Step
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.floats import (
    HALVES,
    FloatAdd,
    FloatConv2d,
    FloatLinear,
    FloatMul,
    FloatRelu,
    HalfLinear,
)
from bittrue.isa.targets import architectures
from bittrue.strategies.operators import RANDOMS, SHAPES, Drawn, broadcast_shapes
from bittrue.strategies.weighted import convolutions, linears

_TEXTURES = ("normal", "normal", "tiny", "wide", "special")


def float_values(
    random: Generator, shape: Sequence[int], dtype: DTypeLike = np.float32, texture: str = ""
) -> NDArray[Any]:
    """Return normal values, or ones whose products are denormal, or of any size, or special."""
    kind, texture = np.dtype(dtype), texture or str(random.choice(_TEXTURES))
    limits: Any = ml_dtypes.finfo(kind)  # type: ignore[no-untyped-call]
    low, high = {"tiny": (limits.minexp // 2 - 4, limits.minexp // 2), "wide": (-14, 6)}.get(
        texture, (0, 1)
    )
    values = np.ldexp(random.normal(size=shape), random.integers(low, high, shape))
    if texture == "special":
        ends = limits.smallest_subnormal, limits.smallest_normal, limits.max
        special = random.choice([0, 0, 1, *map(float, ends), np.inf, np.nan], shape)
        chosen = random.random(shape) < random.choice([0.02, 0.5])
        values = np.where(chosen, np.copysign(special, values), values)
    return np.asarray(values).astype(kind)


@st.composite
def _weighted(draw: st.DrawFn, kind: type[Layer]) -> Drawn:
    random, options = draw(RANDOMS), {}
    build, weight_shape = draw(convolutions(kind) if kind is FloatConv2d else linears(kind))
    if kind is HalfLinear:
        options["dtype"] = draw(st.sampled_from(HALVES))
    dtype, texture = options.get("dtype", "float32"), draw(st.sampled_from(_TEXTURES))
    # A NaN among the weights would hide the rest of its channel.
    weights = float_values(random, weight_shape, dtype, texture.replace("special", "normal"))
    bias = float_values(random, weight_shape[:1], dtype, texture) if draw(st.booleans()) else None
    layer = build(weights, bias=bias, **options)
    return layer, (float_values(random, layer.input_shape, dtype, texture),)


@st.composite
def _elementwise(draw: st.DrawFn, kind: type[FloatAdd | FloatMul | FloatRelu]) -> Drawn:
    random, texture = draw(RANDOMS), draw(st.sampled_from(["special", *_TEXTURES]))
    shapes: Any = [draw(SHAPES)] if kind is FloatRelu else broadcast_shapes(draw)
    return kind(*shapes), tuple(float_values(random, each, texture=texture) for each in shapes)


FLOAT_KINDS: dict[str, st.SearchStrategy[Drawn]] = {
    "float_add": _elementwise(FloatAdd),
    "float_mul": _elementwise(FloatMul),
    "float_relu": _elementwise(FloatRelu),
    "float_linear": _weighted(FloatLinear),
    "float_conv2d": _weighted(FloatConv2d),
    "half_linear": _weighted(HalfLinear),
}
_FIRST = st.one_of(*FLOAT_KINDS.values())
_FOLLOWERS = st.lists(st.sampled_from([FloatRelu, FloatAdd, FloatMul]), max_size=3)


@st.composite
def float_examples(draw: st.DrawFn) -> Example:
    """Draw a float layer and, in float32, a few elementwise ones after it, which may fuse."""
    layer, operands = draw(_FIRST)
    steps: list[Step] = [(layer, tuple(range(len(operands))))]
    first = len(operands)
    for kind in () if isinstance(layer, HalfLinear) else draw(_FOLLOWERS):
        last = first + len(steps) - 1
        reads = (last,) if kind is FloatRelu else (last, draw(st.integers(first, last)))
        steps.append((kind(layer.output_shape), reads))
    return Example(steps, operands, arch=draw(st.sampled_from(list(architectures("rdna")))))
