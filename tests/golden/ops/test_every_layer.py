"""Each kind of layer is in every table that docs/extending/layer.md lists."""

import re
from importlib import import_module
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bittrue.check import case
from bittrue.golden import ops, reference
from bittrue.golden.ops.base import Layer
from bittrue.golden.ops.blocks import Block
from bittrue.golden.ops.conversions import Conversion, HostSoftmax
from bittrue.golden.ops.floats import FloatLayer, HalfLinear
from bittrue.golden.ops.movement import Reshape, View
from bittrue.golden.ops.weighted import WeightedLayer
from bittrue.isa import compile as gpu
from bittrue.rtlgen.schedule.lowering import lower
from bittrue.strategies import floats, operators

GUIDE = Path(__file__).parents[3] / "docs/extending/layer.md"
ON_HOST = (Conversion, HostSoftmax)


def kinds():
    """The classes that nothing derives from, or that name a kind of their own."""
    for module in Path(ops.__file__).parent.glob("[a-z]*.py"):
        import_module(f"bittrue.golden.ops.{module.stem}")
    found = [Layer]
    for kind in found:
        found += [child for child in kind.__subclasses__() if child not in found]
    ours = [kind for kind in found if kind.__module__.startswith("bittrue.")]
    ours.remove(Block)  # only a DUT is one, so no backend has it
    return [
        kind for kind in ours if "kind" in vars(kind) or kind is View or not kind.__subclasses__()
    ]


def registered(function):
    return lambda kind: function.dispatch(kind) is not function.dispatch(object)


def has_strategy(kind):
    return kind in case.KINDS and case.KINDS[kind] in operators.KINDS | floats.FLOAT_KINDS


# Each place: whether it has a kind, what to do if not, and the kinds that need no entry.
PLACES = {
    "golden/reference/": (registered(reference.evaluate), "register it with `evaluate`", ()),
    "rtlgen/schedule/lowering.py": (
        registered(lower),
        "register it with `lower`",
        (*ON_HOST, FloatLayer, Reshape, View),  # the last two share their input's memory
    ),
    "isa/kernels/": (
        registered(gpu.plain),
        "register its kernel with `plain`",
        (*ON_HOST, HalfLinear),  # which runs only on tensor cores
    ),
    "bittrue/check/case.py": (
        case.KINDS.__contains__,
        "add its saved name to KINDS",
        ON_HOST,
    ),
    "bittrue/strategies/operators.py": (
        has_strategy,
        "add a strategy to KINDS, under its saved name",
        (*ON_HOST, WeightedLayer),  # the last has its own
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_no_kind_is_missing(place):
    has, remedy, exempt = PLACES[place]
    needed = [kind for kind in kinds() if not issubclass(kind, exempt)]
    assert needed
    if missing := [kind.__name__ for kind in needed if not has(kind)]:
        message = f"{place} lacks {', '.join(missing)}: {remedy} (docs/extending/layer.md)"
        pytest.fail(message, pytrace=False)


def test_the_guide_names_each_place_and_only_files_that_exist():
    named = set(re.findall(r"`(\w+/[\w/]+(?:\.\w+)?)`", GUIDE.read_text()))
    assert named >= set(PLACES)
    assert [name for name in named if not (GUIDE.parents[2] / name).exists()] == []


@pytest.mark.parametrize("kind", ["add", "mul", "mean", "matmul", "weighted", "raw_sums"])
@settings(max_examples=10)
@given(data=st.data())
def test_sums_stay_within_the_range_that_the_layer_states(kind, data):
    layer, operands = data.draw(operators.KINDS[kind])
    lowest, highest = layer.sum_range()
    for ends in product([None, -128, 127], repeat=len(operands)):
        xs = (
            x if end is None else np.full_like(x, end)
            for x, end in zip(operands, ends, strict=True)
        )
        sums = reference.exact_sums(layer, *xs)
        assert ((lowest <= sums) & (sums <= highest)).all()


def test_a_layer_must_state_its_sums():
    class Sort(Layer):
        kind = "sort"

    with pytest.raises(TypeError, match="sum_range"):
        Sort()
