"""A model's edges: layouts, types, several tensors, the host's part and the real runtime."""

import re
from dataclasses import replace

import numpy as np
import pytest

import bittrue
from bittrue import InputError, Linear, Requant
from bittrue.backends.table import BACKENDS
from bittrue.check.runtimes import RuntimeRun
from bittrue.golden.graph import Graph, Node, Stored
from bittrue.golden.ops.conversions import Dequantize, Quantize
from bittrue.golden.ops.elementwise import CODES, Add, Lookup
from bittrue.golden.ops.movement import Reshape, Transpose
from bittrue.golden.ops.reductions import ArgMax
from bittrue.golden.ops.softmax import Softmax
from bittrue.golden.partition import split_at_edges
from bittrue.isa import fusion as gpu

IMAGE, FILE_IMAGE = (1, 2, 3, 4), (1, 4, 2, 3)
NEGATE = (-CODES).clip(max=127)


def nchw(key, unsigned=False):
    return Stored(key, FILE_IMAGE, (0, 3, 1, 2), unsigned)


def two_in_two_out():
    """Adds a float image and a uint8 one, for a uint8 image and its brightest channels."""
    add = Add([IMAGE, IMAGE], [CODES, CODES], Requant.from_scale(1.0))
    nodes = (
        Node(0, Quantize(IMAGE, 0.5, 0, "even"), (0,), 2),
        Node(1, add, (2, 1), 3),
        Node(1, ArgMax(IMAGE, 3, np.int64), (3,), 4),
    )
    shapes = dict.fromkeys(range(4), IMAGE) | {4: (1, 2, 3, 1)}
    stored = {0: nchw("a"), 1: nchw("b", True), 3: nchw("sum", True), 4: Stored("i", (1, 2, 3))}
    return Graph("two", shapes, nodes, (0, 1), (3, 4), stored)


RANDOM = np.random.default_rng(0)
A, B = RANDOM.integers(-40, 40, (2, 4, 2, 3)) / 2, RANDOM.integers(50, 200, (2, 4, 2, 3), np.uint8)
INPUTS = {"input_0": A, "input_1": B}
SUM = (2 * A + B).astype(np.uint8)
OUTPUTS = {"output_0": SUM, "output_1": SUM.argmax(axis=1)}


def test_several_tensors_in_their_own_layouts_and_types(tmp_path):
    report = bittrue.simulate(two_in_two_out(), input=INPUTS, expect=OUTPUTS, out=tmp_path)
    assert report.passed, str(report)
    for name in ("golden", *BACKENDS):
        for n, y in enumerate(OUTPUTS.values()):
            np.testing.assert_array_equal(report.outputs[f"{name}_{n}"], y, strict=True)
    assert {result.compared for result in report.backends.values()} == {2 * (24 + 6)}
    on_host = ["the layout of input_0", "the layout of input_1", "layer 0 (quantize)"]
    assert report.to_json()["backends"]["rtl"]["host"] == [*on_host, "the layout of output_0"]
    assert "the uint8 offset of input_1" in report.backends["ptx"].host
    assert str(report).count("\n  on the host, not checked: the layout of input_0") == 5
    assert {path.name for path in (tmp_path / "ptx").glob("layer*")} == {"layer1_0", "layer1_1"}


@pytest.mark.parametrize("key", ["output_0", "tensor_sum"])
def test_a_mismatch_is_in_the_models_own_terms(key):
    wrong = SUM.copy()
    wrong[1, 3, 0, 2] ^= 1
    expect = OUTPUTS | {key: wrong, "tensor_gone": SUM}
    report = bittrue.simulate(two_in_two_out(), "golden", input=INPUTS, expect=expect)
    right = int(SUM[1, 3, 0, 2])
    assert not report.passed
    assert "not checked, as no layer writes them: 1 array, such as 'tensor_gone'" in str(report)
    assert str(report).endswith(
        "first in sample 1 at [batch=0, channel=3, y=0, x=2]: "
        f"got {right ^ 1}, golden {right} (accumulator {right - 128})"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input": A}, "no array named 'input_0', only ['input']"),
        ({"input": INPUTS | {"input_0": A * np.nan}}, "input_0 is NaN at [0, 0, 0, 0]"),
        ({"input": INPUTS | {"input_0": B}}, "must hold floats, not uint8"),
        ({"input": INPUTS | {"input_1": B.view(np.int8)}}, "must be uint8, not int8"),
        ({"input": INPUTS | {"input_1": B[:1]}}, "as many samples, not [2, 1]"),
        ({"input": INPUTS, "expect": {"output_0": SUM}}, "no array named 'output_1'"),
        ({"input": INPUTS, "expect": {"tensor_b": B}}, "no array named 'output_0'"),
        ({"input": INPUTS, "expect": OUTPUTS | {"tensor_b": B + 1}}, "for another input"),
        ({"match": "litert"}, "rounding is already fixed"),
        ({"against_runtime": True}, "only a whole .tflite or .onnx file"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        bittrue.simulate(two_in_two_out(), "golden", **arguments)


def test_seeded_floats_cover_the_codes_and_no_more():
    graph = Graph.chain(Quantize((1, 9000), 37.0, -100, "away"))
    first, again, other = (bittrue.simulate(graph, "golden", seed=n).outputs for n in (1, 1, 2))
    counts = np.unique(first["golden"], return_counts=True)[1]
    assert (len(counts), counts.max() < 80) == (256, True)
    assert (first["golden"] == again["golden"]).all()
    assert (first["golden"] != other["golden"]).any()


def test_a_model_of_host_layers_alone_is_not_a_pass():
    report = bittrue.simulate(Graph.chain(Quantize(IMAGE, 1, 0, "away"), Dequantize(IMAGE, 1, 0)))
    assert {result.verdict for result in report.backends.values()} == {"error"}
    assert (report.exit_code, "nothing to check" in str(report.backends["rtl"].error)) == (2, True)


def test_the_host_finishes_the_backends_own_result(monkeypatch):
    real = gpu.compile_layer
    monkeypatch.setattr(
        gpu,
        "compile_layer",
        lambda _, *rest, **options: real(Lookup((1, 2), CODES), *rest, **options),
    )
    graph = Graph.chain(Lookup((1, 2), NEGATE), Dequantize((1, 2), 0.5, 0))
    report = bittrue.simulate(graph, "ptx", input=[[2, 6]])
    assert report.backends["ptx"].mismatch.layer == 0
    assert [y.tolist() for y in report.outputs.values()] == [[[-1, -3]], [[1, 3]]]


@pytest.mark.parametrize(("host_softmax", "core"), [(True, [2, 3, 4]), (False, [2, 3, 4, 5, 6])])
def test_only_what_must_leave_the_core_does(host_softmax, core):
    shape = (2, 2)
    graph = Graph.chain(
        Transpose(shape, (1, 0), np.float32),
        Quantize(shape, 1, 0, "away"),
        Transpose(shape, (1, 0)),
        Softmax(shape, 0.1),
        Lookup(shape, CODES),
        Softmax(shape, 0.1),
        Reshape(shape, (4,)),
        Dequantize((4,), 1, 0),
    )
    parts = split_at_edges(graph, host_softmax)
    assert [node.index for node in parts.core.nodes] == core
    assert (*parts.before, *parts.core.nodes, *parts.after) == graph.nodes
    assert (parts.core.inputs, parts.core.outputs) == ((2,), (core[-1] + 1,))


@pytest.mark.parametrize(
    ("middle", "last", "verdict", "said"),
    [
        ([-1, -2], [1, 2], "PASS", "layer 0 (lookup), under its caveat: 0 of 2 outputs differ"),
        ([-1, -5], [1, 5], "CAVEAT", "1 of 2 outputs differ, by at most 3"),
        ([-1, -5], [1, 2], "FAIL", "litert: layer 1 (lookup): 1 of 2 outputs differ"),
        ([-1, -6], [1, 6], "FAIL", "layer 0 (lookup) is past its caveat's bound of 3"),
        (None, [1, 6], "FAIL", "layer 0 (lookup) is past its caveat's bound of 3"),
        (None, [1, 4], "CAVEAT", "layer 0 (lookup), under its caveat: 1 of 2"),
    ],
)
def test_a_caveat_excuses_its_own_layer_alone(cli, monkeypatch, middle, last, verdict, said):
    graph = Graph.chain(Lookup((1, 2), NEGATE), Lookup((1, 2), NEGATE))
    graph = replace(
        graph,
        nodes=(replace(graph.nodes[0], caveat="left in float", bound=3), graph.nodes[1]),
        stored={tensor: Stored(tensor, (1, 2)) for tensor in range(3)},
        match="litert",
    )
    tensors = {key: np.array([y], np.int8) for key, y in {1: middle, 2: last}.items() if y}
    monkeypatch.setattr("bittrue.api.simulate.load", lambda *_: graph)
    monkeypatch.setattr(
        "bittrue.check.runtimes.tflite.run", lambda *_: [RuntimeRun(tensors, "9", "plain", ["odd"])]
    )
    np.save("x.npy", [[1, 2]])
    code, out, _ = cli("sim m.tflite --backend golden --input x.npy --against-runtime")
    assert (code, out.splitlines()[2].split()[:2]) == (verdict == "FAIL", ["litert", verdict])
    assert all(
        text in out for text in (said, "caveat: layer 0 (lookup): left in float", "note: odd")
    )


@pytest.mark.parametrize(
    ("bias", "scale", "bits", "warning"),
    [
        (2**31 - 1 - 383, 2**-24, 32, None),  # the largest sum of products is 127 + 2 * 128
        (2**31 - 383, 2**-24, 33, "can need 33 bits, and wrap at 32"),
        (2**29, 3, 31, "can leave int32 when scaled"),
        (-130, 0.5, 10, None),  # and the smallest is -128 - 2 * 127
        (-131, 0.5, 11, None),
    ],
)
def test_info_finds_the_worst_sum(bias, scale, bits, warning):
    info = bittrue.info(Linear((1, 2), [[1, -2]], Requant.from_scale(scale), bias=bias))
    assert info.layers[0].accumulator_bits == bits
    assert warning in info.warnings[0] if warning else not info.warnings


@pytest.mark.parametrize(
    ("match", "rule", "y"),
    [
        (None, "q0.31", [2, -1, 3]),
        ("tflite-micro", "q0.31", [2, -1, 3]),
        ("litert", "float64", [1, -1, 3]),
        ("xnnpack", "float32", [1, 0, 2]),
        ("onnxruntime", "float32", [1, 0, 2]),
    ],
)
def test_match_picks_a_layer_files_rule(tmp_path, match, rule, y):
    (tmp_path / "l.toml").write_text(
        'kind = "linear"\ninput_shape = [1]\nweights = [[1]]\n'
        "input_scale = 1.0\nweight_scale = 1.0\noutput_scale = 4.0"
    )
    report = bittrue.simulate(tmp_path / "l.toml", "ptx", match=match, input=[[5], [-2], [10]])
    assert (report.rounding, report.outputs["ptx"].ravel().tolist()) == ([rule], y)
