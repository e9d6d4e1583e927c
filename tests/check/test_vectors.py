from dataclasses import replace

import numpy as np
import pytest

from bittrue.check import vectors
from bittrue.check.stimulus import Stimulus
from bittrue.check.warnings import exact_sums
from bittrue.golden.graph import Graph
from bittrue.golden.ops.weighted import Conv2d, Linear, RawSums
from bittrue.golden.quant.rounding import Requant
from support.bringup import small_model
from support.stateful import running_sum

RANDOM = np.random.default_rng(0)
COMMON = {"bias": RANDOM.integers(-9000, 9000, 6), "input_zero_point": 11, "weight_zero_point": -5}
WINDOW = {"stride": 2, "dilation": (2, 1), "padding": "same", "groups": 2}
SCALE = Requant.from_scale(0.001)


@pytest.mark.parametrize(
    "layer",
    [
        Conv2d((1, 9, 8, 4), RANDOM.integers(-128, 128, (6, 3, 2, 2)), SCALE, **COMMON, **WINDOW),
        Linear((3, 20), RANDOM.integers(-128, 128, (6, 20)), SCALE, **COMMON),
        RawSums(Linear((3, 20), RANDOM.integers(-128, 128, (6, 20)), SCALE, **COMMON)),
    ],
    ids=["conv2d", "linear", "raw sums"],
)
def test_directed_vectors_reach_the_worst_sums_that_any_input_can(layer):
    graph, (lowest, highest) = Graph.chain(layer), layer.sum_range()
    sums = [exact_sums(graph.nodes[0], each.golden, 0) for each in vectors.directed(graph)]
    assert (np.min(sums), np.max(sums)) == (lowest.min(), highest.max())


def test_impulses_stand_on_the_zero_point():
    inputs = {label: golden[0].ravel() for label, golden in vectors.directed(small_model())}
    assert set(inputs["the zero point"]) == {-3}
    assert inputs["an impulse at the end"].tolist() == [-3] * 71 + [127]


def test_random_vectors_differ_and_follow_the_seed():
    def inputs(seed):
        return [each.golden[0].tobytes() for each in vectors.random(small_model(), 3, seed)]

    assert inputs(1) == inputs(1)
    assert len({*inputs(1), *inputs(2)}) == 6


def test_each_given_sample_is_a_vector():
    graph = small_model()
    first, second = vectors.random(graph, 2, 0)
    both = {t: np.concatenate([first.golden[t], second.golden[t]]) for t in graph.shapes}
    _, (label, golden) = vectors.given(graph, [("a\nfile", Stimulus(graph, {"input": both[0]}, 0))])
    assert label == "a\\nfile, sample 1"
    assert np.array_equal(golden[3], second.golden[3])


def test_vectors_span_a_wider_input_or_the_valid_indices():
    def ends(graph, vectors):
        values = np.concatenate([each.golden[0] for each in vectors])
        return values.min(), values.max()

    graph = running_sum()
    assert ends(graph, vectors.directed(graph)) == (-(2**15), 2**15 - 1)
    assert np.abs(ends(graph, vectors.random(graph, 8, 0))).min() > 2**14
    graph = replace(graph, index_ranges={0: (0, 6)})
    assert (
        ends(graph, vectors.directed(graph)) == ends(graph, vectors.random(graph, 8, 0)) == (0, 6)
    )
