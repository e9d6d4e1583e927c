"""What a default onnxruntime session rewrites, against the real one."""

from dataclasses import replace

import numpy as np
import pytest
from onnx import helper, numpy_helper

from bittrue.errors import InputError
from bittrue.golden.importers.onnx import read_model, session
from support.onnx_writer import Writer, assert_agrees, described

SHAPE = (1, 8, 30, 30)


def conv(w, x, bias_scale=None):
    operands = [x, w.stored(w.weights((8, 8, 1, 1)), 0.005, np.int8(0))]
    if bias_scale:
        scale = x.scale * 0.005 * bias_scale
        operands.append(w.stored(np.int32(np.arange(8) * 2000), scale, np.int32(0)))
    return w.between("Conv", operands, w.value(SHAPE, 0.05))


def requantized(w, x, scale=0.03):
    return w.quantize(w.real(x), w.value(SHAPE, scale))


def add(w, a, b):
    return w.between("Add", [a, b], w.value(SHAPE, 0.04))


def constant_nodes(w):
    w.nodes[:0] = [helper.make_node("Constant", [], [c.name], value=c) for c in w.constants]
    w.constants.clear()


def overridable(w):
    w.inputs += [described(c.name, numpy_helper.to_array(c).dtype, c.dims) for c in w.constants]


def microsoft(w):
    for node in w.nodes:
        node.domain = "com.microsoft"


def no_zero_points(w):
    for node in w.nodes:
        del node.input[2:]


@pytest.mark.parametrize("pairs", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("edit", "merges"),
    [
        (id, True),
        (constant_nodes, True),
        (microsoft, True),
        (overridable, False),
        (no_zero_points, False),
    ],
)
def test_pairs_in_a_row_become_one(tmp_path, pairs, edit, merges):
    for seed, dtype in enumerate([np.int8, np.uint8] * 3):
        w = Writer(dtype=dtype, seed=seed)
        x = w.input(SHAPE, is_float=True)
        for _ in range(pairs - 1):
            x = requantized(w, x, scale=None)
        w.output(x, is_float=True)
        edit(w)
        assert not assert_agrees(w.save(tmp_path))
        assert (len(read_model(w.save(tmp_path)).nodes) == 2) == merges


@pytest.mark.parametrize("back", [[0, 3, 1, 2], [0, 2, 3, 1]])
@pytest.mark.parametrize("converts", [False, True])
def test_pairs_merge_across_transposes_that_cancel(tmp_path, back, converts):
    w = Writer()
    real = w.node("Transpose", [w.real(w.input(SHAPE, 0.02, is_float=True))], perm=[0, 2, 3, 1])
    real = w.real(w.quantize(real, w.value((), 0.025))) if converts else real
    w.output(w.quantize(w.node("Transpose", [real], perm=back), w.value((), 0.03)), is_float=True)
    assert not assert_agrees(w.save(tmp_path))


def test_a_pair_with_another_reader_stays(tmp_path):
    w = Writer()
    real = w.real(w.input(SHAPE, 0.02, is_float=True))
    w.output(w.quantize(real, w.value(SHAPE, 0.03)), is_float=True)
    w.outputs.append(described(real, np.float32))
    assert not assert_agrees(w.save(tmp_path))


def test_pairs_that_share_no_range_are_refused(tmp_path):
    w = Writer()
    x = w.quantize(w.real(w.input(SHAPE)), w.value(SHAPE, 0.1, np.int8(127)))
    w.output(w.quantize(w.real(x), w.value(SHAPE, 0.1, np.int8(-128))), is_float=True)
    with pytest.raises(InputError, match="share no range"):
        read_model(w.save(tmp_path))


GRAPHS = {
    "one reader": (lambda w, x: conv(w, x), 0),
    "two readers": (lambda w, x: add(w, conv(w, x), x), 1),
    "merged, with two readers": (lambda w, x: add(w, conv(w, y := requantized(w, x)), y), 1),
    "quantized twice": (
        lambda w, x: add(w, conv(w, x), conv(w, w.quantize(w.inputs[0].name, x))),
        2,
    ),
    "a constant": (lambda w, x: add(w, x, w.stored(w.codes(SHAPE), 0.03)), 0),
    "a float constant": (
        lambda w, x: add(
            w, x, w.quantize(w.constant(np.float32(w.codes(SHAPE) * 0.03)), w.value(SHAPE, 0.03))
        ),
        0,
    ),
    "a bias on nearly its scale": (lambda w, x: conv(w, x, bias_scale=1.019), 0),
    "a bias on another scale": (lambda w, x: conv(w, x, bias_scale=1.04), 1),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_which_int8_operators_stay_in_float(tmp_path, name):
    graph, in_float = GRAPHS[name]
    w = Writer()
    w.output(graph(w, w.input(SHAPE, 0.02, is_float=True)), is_float=True)
    assert len(assert_agrees(w.save(tmp_path))) == in_float


def test_an_int8_add_rounds_as_a_uint8_one(tmp_path, monkeypatch):
    w = Writer()
    a, b = (w.input((1, 100_000), scale, is_float=True) for scale in (0.02, 0.03))
    w.output(w.between("Add", [a, b], w.value(a.shape, 0.1)), is_float=True)
    assert not assert_agrees(w.save(tmp_path))
    right = read_model(w.save(tmp_path)).nodes[2].layer.table
    monkeypatch.setattr(session, "_make_unsigned", lambda *_: False)
    assert (read_model(w.save(tmp_path)).nodes[2].layer.table != right).any()


def transposed(w, x, order):
    return w.move("Transpose", x, [x.shape[n] for n in order], perm=order)


def channels_last_norm(w, x):
    """The session moves the first Transpose down, so the Conv's pair gets two readers."""
    real = w.real(transposed(w, conv(w, x), [0, 2, 3, 1]))
    centered = w.node("Sub", [real, w.node("ReduceMax", [real, w.constant([-1])])])
    return transposed(w, w.quantize(centered, w.value((1, 300, 300, 8))), [0, 3, 1, 2])


def add_between_transposes(w, x):
    """The constant is transposed instead, and gets a uint8 pair."""
    y = w.between(
        "Add",
        [transposed(w, x, [0, 2, 3, 1]), w.stored(w.codes((300, 300, 8)), 0.03)],
        w.value((1, 300, 300, 8), 0.1),
    )
    return transposed(w, y, [0, 3, 1, 2])


def measured(w, x):
    y = conv(w, x)
    return w.between("Reshape", [y], y, [w.node("Shape", [w.real(y)])])


@pytest.mark.parametrize("graph", [channels_last_norm, add_between_transposes, measured])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_fusion_that_cannot_be_foreseen_has_a_caveat(tmp_path, graph, dynamic):
    w = Writer()
    w.output(graph(w, w.input((1, 8, 300, 300), 0.02, True, dynamic)), is_float=True)
    assert len(assert_agrees(w.save(tmp_path))) == (dynamic or graph is not measured)


def test_a_cycle_of_identities_is_refused(tmp_path):
    w = Writer()
    w.output(w.quantize("loop", w.input((4,))))
    w.nodes.insert(0, helper.make_node("Identity", ["loop"], ["loop"]))
    with pytest.raises(InputError, match="nothing before it writes 'loop'"):
        read_model(w.save(tmp_path))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_equal_pairs_after_transposes_that_cancel_merge_with_the_pair_before(tmp_path, dtype):
    w = Writer(dtype=dtype)
    x = requantized(w, w.between("Tanh", [w.input(SHAPE)], w.value(SHAPE, 0.008)), 0.009)
    there = w.node("Transpose", [w.real(x)], perm=[0, 1, 3, 2])
    middle = w.quantize(there, w.value(SHAPE, 0.011))
    back = w.node("Transpose", [w.real(middle)], perm=[0, 1, 3, 2])
    twins = [w.quantize(back, replace(middle, name=f"twin{n}")) for n in range(2)]
    w.outputs.append(described(w.real(add(w, *twins)), np.float32))
    assert_agrees(w.save(tmp_path))
