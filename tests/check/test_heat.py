import numpy as np
import pytest

import bittrue
from bittrue.check.heat import MAX_CHANNELS, Axis, heat_map

pytestmark = pytest.mark.usefixtures("in_empty_folder")

NHWC = ("batch", "y", "x", "channel")


def mapped(got, axes=(), expected=None):
    expected = np.zeros_like(got) if expected is None else expected
    wrong = got != expected
    return heat_map(got, expected, wrong, axes, np.argwhere(wrong)[0].tolist())


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_an_image_is_mapped_by_channel_in_either_layout(order):
    got = np.zeros((2, 1, 2, 3, 4), np.int8)
    got[0, 0, 1, 2, 3], got[1, 0, 1, 2, 3], got[1, 0, 0, 1, 0] = 1, -20, 3
    heat = mapped(got.transpose(0, *np.add(order, 1)), [NHWC[axis] for axis in order])
    assert (heat.whole.cells, heat.whole.first) == (("020", "004"), (1, 2))
    assert (heat.by_channel.cells, heat.by_channel.first) == (("2004",), (0, 3))
    assert [(g.title, g.cells, g.wrong, g.outputs, g.first) for g in heat.channels] == [
        ("channel 0", ("020", "000"), 1, 12, None),
        ("channel 3", ("000", "004"), 2, 12, (1, 2)),
    ]


def test_each_error_has_its_level_and_none_wraps():
    got = np.array([[[0, 1, -2, 3, 4, 15, 16, 63, 64, 127]]], np.int8)
    expected = np.array([[[0] * 9 + [-128]]], np.int8)
    assert mapped(got, ("batch", "channel"), expected).whole.cells == ("0122334455",)


def test_floats_are_measured_in_the_last_place():
    expected = np.array([[1, 1, 1, 1, np.inf, 0]], np.float32)
    got = np.array([[1, 1 + 2**-23, 1 + 2**-21, np.nan, 1, -0.0]], np.float32)
    heat = heat_map(got, expected, got.view(np.int32) != expected.view(np.int32), (), (0, 1))
    assert (heat.whole.cells, heat.unit) == (("013551",), "units in the last place")


@pytest.mark.parametrize(
    ("shape", "axes", "rows", "columns", "first"),
    [
        ((), (), ("sample", 2), ("axis 0", 1), (1, 0)),
        ((1, 5), ("batch", "channel"), ("sample", 2), ("channel", 5), (1, 4)),
        ((1, 1, 1, 5), NHWC, ("sample", 2), ("channel", 5), (1, 4)),
        ((1, 3, 4, 1), NHWC, ("y", 3), ("x", 4), (2, 3)),
        ((2, 3, 4), (), ("axis 0 and axis 1", 6), ("axis 2", 4), (5, 3)),
    ],
)
def test_other_tensors_are_one_matrix(shape, axes, rows, columns, first):
    got = np.zeros((2, *shape), np.int8)
    got.flat[-1] = 1
    grid = mapped(got, axes).whole
    assert (grid.rows, grid.columns, grid.first) == (Axis(*rows, 1), Axis(*columns, 1), first)
    assert grid.cells[first[0]][first[1]] == "1"


def test_one_wrong_value_survives_the_reduction():
    got = np.zeros((1, 1, 301, 500, 3), np.int8)
    got[0, 0, 300, 499, 2] = 1
    grid = mapped(got, NHWC).whole
    assert (grid.rows.step, grid.columns.step, grid.first) == (10, 16, (30, 31))
    assert "".join(grid.cells) == "0" * (31 * 32 - 1) + "1"


def test_the_first_wrong_channel_is_always_drawn():
    got = np.zeros((1, 1, 2, 2, 40), np.int8)
    got[0, 0, 0, 0, 39] = got[0, 0, 1, 1] = 1
    heat = mapped(got, NHWC)
    assert (heat.channels[-1].title, heat.more_channels) == ("channel 39", 40 - MAX_CHANNELS)


def test_noise_in_a_large_tensor_makes_a_small_page():
    shape, random = (1, 96, 96, 100), np.random.default_rng(0)
    layer = bittrue.Conv2d((1, 96, 96, 1), np.ones((100, 1, 1, 1), int), bittrue.Requant(0, 0))
    noise = (random.integers(0, 100, shape) * (random.random(shape) < 0.2)).astype(np.int8)
    page = bittrue.simulate(layer, "golden", expect=noise).to_html()
    assert "84 more channels" in page
    assert len(page) < 300_000
