import re

import numpy as np
import pytest

from bittrue import Conv2d, InputError, Linear, Requant, load
from bittrue.golden.graph import Graph, Node

GOOD = {
    "input_shape": (1, 4, 4, 2),
    "weights": np.ones((6, 3, 3, 2), int),
    "requant": Requant.from_scale(0.1),
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input_shape": (1, 2, 4, 2)}, "the kernel spans 3x3, more than the padded input's 2x4"),
        ({"input_shape": (4, 4, 2)}, "input_shape must be (batch, height, width, channels)"),
        ({"input_shape": (1, 0, 4, 2)}, "input_shape[1] is 0, outside 1 to"),
        ({"input_shape": (1, 9999, 9999, 2)}, "over the limit of 67,108,864 elements"),
        ({"input_shape": (1, 4, 4, 3)}, "take 2 channels per group, but the input has 3"),
        ({"groups": 4}, "4 groups do not divide 2 input and 6 output channels"),
        ({"weights": np.full((6, 3, 3, 2), 8), "weight_bits": 4}, "is 8, outside -8 to 7"),
        ({"weights": np.ones((6, 3, 3, 2))}, "must hold integers, not float64 values"),
        ({"weights": [[1], [1, 2]]}, "rectangular"),
        ({"weight_bits": 3}, "weight_bits must be 8, 4 or 2, not 3"),
        ({"bias": [1, 2]}, "bias must have 1 or 6 values"),
        ({"bias": []}, "bias is empty"),
        ({"bias": 2**70}, "bias must be within"),
        ({"requant": Requant([1, 2], 0)}, "2 scales for 6 output channels"),
        ({"requant": 0.1}, "requant must be a Requant, not float"),
        ({"stride": 0}, "stride is 0"),
        ({"padding": "full"}, "not 'full'"),
        ({"padding": (1, 1, 1)}, "1, 2 or 4 sizes"),
        ({"clamp": (5, 4)}, "clamp must be (lowest, highest)"),
        ({"input_zero_point": 128}, "input_zero_point is 128, outside -128 to 127"),
    ],
)
def test_an_impossible_layer_is_refused(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Conv2d(**GOOD | change)


@pytest.mark.parametrize("scale", [-0.1, float("nan"), 2.0**14, "small"])
def test_an_impossible_scale_is_refused(scale):
    with pytest.raises(InputError, match="a scale must be"):
        Requant.from_scale(scale)


def linear(inputs, outputs):
    return Linear((1, inputs), np.ones((outputs, inputs), int), GOOD["requant"])


def test_one_layer_of_a_chain_keeps_its_number():
    graph = load(Graph.chain(Conv2d(**GOOD), linear(24, 3)), layer=1)
    assert ([node.index for node in graph.nodes], graph.macs) == ([1], 72)
    assert graph.shapes[graph.inputs[0]] == (1, 2, 2, 6)


def test_layers_that_do_not_join_are_refused():
    with pytest.raises(InputError, match=re.escape("layer 1 (linear) reads shape (1, 4), but")):
        Graph.chain(linear(2, 3), linear(4, 2))


@pytest.mark.parametrize(
    ("source", "result", "message"),
    [(2, 1, "nothing before it writes"), (0, 0, "a second time"), (0, 2, "no layer writes")],
)
def test_a_miswired_graph_is_refused(source, result, message):
    node = Node(0, linear(2, 2), (source,), result)
    with pytest.raises(InputError, match=message):
        Graph("miswired", dict.fromkeys(range(3), (1, 2)), (node,), (0,), (1,))
