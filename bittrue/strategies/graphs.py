"""Whole examples: a first layer, a few that follow from its output, and how to generate them."""

from collections.abc import Sequence
from typing import Any

from hypothesis import strategies as st
from numpy.random import Generator

from bittrue.check.case import Example
from bittrue.golden.graph import Tensor
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.isa.targets import architectures
from bittrue.rtlgen.options import PRESETS
from bittrue.strategies.followers import FOLLOWERS, Growing, history, many_lookups, recurrence
from bittrue.strategies.operators import KINDS, RANDOMS
from bittrue.strategies.weighted import tuned_cases

# Half of all examples start with a convolution or a linear layer. A constant needs a reader.
_NAMES = [name for name in KINDS if name not in ("weighted", "constant")]
_OTHERS = st.sampled_from([*_NAMES, *["formula"] * 6]).flatmap(KINDS.__getitem__)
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
    if path and isinstance(layer, Conv2d | Linear) and draw(st.integers(0, 3)) == 3:
        layer = RawSums(layer)
    random = draw(RANDOMS)
    graph = Growing(random, layer, operands)
    for follow in draw(st.lists(st.sampled_from(FOLLOWERS), max_size=draw(_DEPTHS))):
        graph.extend(follow)
    if ending := draw(st.sampled_from(_ENDINGS)):
        graph.extend(ending)
    arch, seed = draw(st.sampled_from(list(architectures("rdna")))), draw(st.integers(0, 3))
    settings = draw(_OPTIONS), False, arch, path, seed, seed == 3
    later = _later_frames(random, operands) if graph.state else []
    return Example(graph.steps, operands, *settings, graph.state, later)


def _later_frames(random: Generator, first: Sequence[Tensor]) -> list[list[Tensor]]:
    """Return the first frame's values in other orders, which the scales still suit."""
    frames = range(random.integers(1, 4))
    return [[random.permutation(x.ravel()).reshape(x.shape) for x in first] for _ in frames]


_DEPTHS = st.sampled_from([0, 0, 0, 0, 2, 3])
_ENDINGS = [*[None] * 90, *[recurrence, history] * 4, many_lookups]
_PATHS = st.sampled_from([*[None] * 30, *["dot", "async"] * 4, "tiled", "tensor"])
_TUNED = {path: tuned_cases(path) for path in ("tiled", "tensor")}
_OPTIONS = rtl_options()
