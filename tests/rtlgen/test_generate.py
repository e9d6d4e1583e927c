import numpy as np
import pytest

from bittrue import InputError, Linear, Requant
from bittrue.rtlgen import hdl
from bittrue.rtlgen.generate import generate
from bittrue.rtlgen.options import Options
from bittrue.tb.verilator.lint import lint


def test_images_hold_one_word_a_line_with_lane_0_in_the_lowest_bits():
    weights = [[1, 0], [-1, 1], [-2, -1]]
    requant = Requant([0x4000, 0x4001, 0x7FFF], [0, 3, -2], "q0.15")
    layer = Linear((1, 2), weights, requant, bias=[1, -1, 2], weight_bits=2, name="fc")
    images = generate(layer, Options(3, requantisers=1)).images
    assert images["weights/fc_w.mem"] == "2d\n34\n"
    assert images["weights/fc_b.mem"] == "00001\n1ffff\n00002\n"
    assert images["weights/fc_m0.mem"] == "4000\n4001\n7fff\n"
    assert images["weights/fc_sh.mem"] == "0e\n51\n0c\n"


@pytest.mark.parametrize(
    ("name", "top"),
    [
        ("", "layer_kernel"),
        ("3x3", "layer_3x3_kernel"),
        ('a/b"; $finish //\né', "a_b_finish_kernel"),
        ("verilator", "verilator_kernel"),
        ("bt_core", "bt_core_kernel"),
    ],
)
def test_any_name_gives_a_legal_module(name, top):
    design = generate(Linear((1, 1), np.ones((1, 1), int), Requant(1, 0), name=name), Options(2))
    assert design.top == top
    assert lint(design) == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lanes": 0}, "lanes is 0, outside 1 to 256"),
        ({"lanes": 129}, "more than 128 lanes must be an even number"),
        ({"lanes": 130, "in_lanes": 1}, "with in_lanes at least 2"),
        ({"lanes": 4, "lut_lanes": 5}, "lut_lanes is 5, outside 0 to 4"),
        ({"in_lanes": 3}, "in_lanes must be a power of two"),
        ({"lanes": 6, "in_lanes": 4}, r"in_lanes \(4\) must divide lanes \(6\)"),
        ({"lanes": 2, "requantisers": 4}, "more than the 2 output lanes can feed"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Options(**options)


def test_no_two_modules_have_one_name():
    """The generator finds a module by its name alone, whichever folder holds it."""
    root = hdl.PATHS["bt_core"].parents[1]
    assert sorted(hdl.PATHS.values()) == sorted(root.glob("**/modules/*.sv"))
