import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings

import bittrue
from bittrue.check.case import Example, read, to_text
from bittrue.fuzzing import bins
from bittrue.golden.graph import State
from bittrue.golden.ops.expression import operand
from bittrue.golden.ops.formula import Formula
from bittrue.strategies import examples, float_examples

# Format 1, as it was first written. It must always open.
SAVED = {
    "format": 1,
    "layers": [
        {
            "kind": "linear",
            "reads": [0],
            "arguments": {
                "input_shape": [1, 2],
                "weights": [[1, 2], [3, -4]],
                "requant": {"multiplier": [2**30], "shift": [1], "rule": "q0.31"},
                "bias": [5, 0],
            },
        },
        {
            "kind": "pad",
            "reads": [1],
            "arguments": {"input_shape": [2], "sizes": [[1, 0]], "fill": 7},
        },
    ],
    "inputs": [{"dtype": "int8", "values": [[10, 20]]}],
    "options": {"lanes": 1},
    "writable": True,
}


@settings(max_examples=300)
@given(examples())
def test_a_saved_example_is_the_same_example(tmp_path_factory, example):
    (path := tmp_path_factory.getbasetemp() / "saved.case.json").write_text(to_text(example))
    again = read(path)
    assert to_text(again) == to_text(example)
    assert again.settings == example.settings
    for tensor, values in example.golden.items():
        np.testing.assert_array_equal(again.golden[tensor], values)


def test_float_examples_reach_their_bins_and_are_saved_bit_for_bit(tmp_path):
    hit, path = set(), tmp_path / "saved.case.json"

    @settings(max_examples=300)
    @given(float_examples())
    def draw(example):
        hit.update(bins.hit_by(example))
        path.write_text(to_text(example))
        again = read(path)
        assert to_text(again) == to_text(example)
        for tensor, values in example.golden.items():
            assert again.golden[tensor].tobytes() == values.tobytes()

    draw()
    assert set(bins.model_bins("ptx")) - set(bins.model_bins("rtl")) == hit


def test_format_1_opens_as_people_save_it(tmp_path):
    text = json.dumps(SAVED, indent=1).replace("\n", "\r\n")
    (tmp_path / "case.json").write_text(text, encoding="utf-8-sig")
    assert bittrue.simulate(tmp_path / "case.json", "ptx").outputs["ptx"].tolist() == [7, 14, -13]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "this release reads format 1, not 2"),
        ('"pad"', '"pads"', "did you mean 'pad'"),
        ('"fill"', '"full"', "a pad layer has the wrong arguments"),
        ('"reads": [1]', '"reads": [5]', "reads tensor 5, which nothing before it writes"),
        ("[[10, 20]]", "[[10, 200]]", "is 200, outside -128 to 127"),
        ('"int8"', '"int32"', "reads a tensor that is not int8"),
        ('"lanes": 1', '"lanes": 0', "lanes is 0"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, old, new, message):
    (tmp_path / "case.json").write_text(json.dumps(SAVED).replace(old, new))
    with pytest.raises(bittrue.InputError, match=rf"case\.json: .*{message}"):
        bittrue.simulate(tmp_path / "case.json", "ptx")


@pytest.mark.long
def test_the_examples_reach_every_bin_and_are_mostly_unsaturated():
    hit, shares = Counter(), []

    @settings(max_examples=2000)
    @given(examples())
    def draw(example):
        hit.update(bins.hit_by(example))
        shares.append(np.isin(example.golden[example.graph.outputs[0]], (-128, 127)).mean())

    draw()
    assert [name for name in bins.integer_bins() if not hit[name]] == []
    assert np.mean(shares) < 0.25


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"op": "add"', '"op": "div"', "step 2 of a formula is malformed"),
        ('"args": [0, 1]', '"args": [0, 7]', "step 2 of a formula is malformed"),
        ('"op": "add"', '"op": "shift_left"', "a shift can be -32768 to 32767"),
        ('"update": 1', '"update": 0', "no layer writes tensor 0, the model's next state"),
        ('"update": 1', '"update": 9', "no layer writes tensor 9"),
        ("[5, 6]", "[5, 6, 7]", "every frame's inputs must have the first frame's shapes"),
        ('"int16", "kind"', '"int32", "kind"', "another size or type than its state"),
    ],
)
def test_a_damaged_formula_or_state_is_refused(tmp_path, old, new, message):
    layer = Formula(operand(0, (2,), np.int16) + operand(-1, (2,), np.int16), np.int16)
    first, initial, second = np.int16([[1, 2], [3, 4], [5, 6]])
    example = Example([(layer, (0, -1))], [first], state=[State(-1, 1, initial)], later=[[second]])
    (path := tmp_path / "case.json").write_text(to_text(example))
    assert bittrue.simulate(path, "ptx").outputs["ptx"].tolist() == [4, 6, 9, 12]
    path.write_text(to_text(example).replace(old, new))
    with pytest.raises(bittrue.InputError, match=message):
        read(path)
