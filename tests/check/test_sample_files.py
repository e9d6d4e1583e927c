"""Samples as people have them: real values, tables, raw bytes, and very many."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue import InputError
from bittrue.check import stimulus
from bittrue.testing import Scoreboard

pytestmark = pytest.mark.usefixtures("in_empty_folder")

X = np.array([[10, -20], [3, 4]], np.int8)


@pytest.fixture
def identity():
    keys = "input_scale = 0.5\nweight_scale = 1.0\noutput_scale = 0.5\n"
    keys += "input_zero_point = 3\noutput_zero_point = 3\nweights = [[1, 0], [0, 1]]"
    Path("identity.toml").write_text(f'kind = "linear"\ninput_shape = [1, 2]\n{keys}')
    return "identity.toml"


def golden(target, given):
    return bittrue.simulate(target, "golden", input=given).outputs["golden"]


def test_real_values_are_quantized(identity):
    report = bittrue.simulate(identity, "ptx", input=[[3.5, -11.5], [0.25, -0.25]])
    assert (report.outputs["ptx"].tolist(), report.warnings) == ([[10, -20], [4, 2]], [])
    assert "2 samples quantized from real values" in str(report)
    assert bittrue.simulate(identity, "golden", input=X, expect=(X - 3) * 0.5)
    with pytest.raises(InputError, match=r"dequantized values: multiples of the scale 0\.5"):
        bittrue.simulate(identity, "golden", input=X, expect=(X - 3) * 0.5 + 0.1)


def test_floats_that_may_be_quantized_already_draw_a_warning(identity):
    (warning,) = bittrue.simulate(identity, "golden", input=X.astype(float)).warnings
    assert "save them as integers" in warning


def test_a_layer_with_no_scale_takes_no_real_values():
    layer = bittrue.Linear((1, 2), [[1, 2]], bittrue.Requant(1 << 30, 0))
    with pytest.raises(InputError, match="gives no scale"):
        golden(layer, [[0.5, 1.5]])


def test_a_tflite_input_is_quantized_by_its_own_scale(examples):
    from ai_edge_litert.interpreter import Interpreter

    model = examples / "tinyconv.tflite"
    scale, zero_point = Interpreter(str(model)).get_input_details()[0]["quantization"]
    x = np.load(examples / "tinyconv.npz")["input"]
    assert np.array_equal(golden(model, (x.astype(float) - zero_point) * scale), golden(model, x))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_an_onnx_input_is_quantized_by_its_first_reader(dtype):
    from onnx import helper, numpy_helper, save

    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    constants = {"s": np.float32(0.25), "z": dtype(100), "s2": np.float32(0.5)}
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "s", "z"], ["f"]),
        helper.make_node("Relu", ["f"], ["r"]),
        helper.make_node("QuantizeLinear", ["r", "s2", "z"], ["y"]),
    ]
    ports = ([helper.make_tensor_value_info(name, kind, [1, 3])] for name in "xy")
    values = [numpy_helper.from_array(np.array(v), k) for k, v in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "g", *ports, values), opset_imports=[helper.make_opsetid("", 17)]
    )
    save(model, "m.onnx")
    report = bittrue.simulate("m.onnx", "golden", input=[[-1.5, 0.5, 3]], expect=[[0, 0.5, 3]])
    assert report
    assert report.outputs["golden"].tolist() == [[100, 101, 106]]


@pytest.mark.parametrize("model", ["shapes/shapes.onnx", "shapes/shapes.tflite", "tinyconv.tflite"])
def test_pixels_that_were_not_normalized_are_reported(examples, model):
    shape = bittrue.info(examples / model).ports["input"].shape
    pixels = np.random.default_rng(0).uniform(0, 255, shape)
    for x, clipped in ((pixels, True), (pixels / 255, False), (None, False)):
        warnings = bittrue.simulate(examples / model, "golden", input=x).warnings
        assert any("are clipped" in each for each in warnings) == clipped


@pytest.mark.parametrize(
    "text",
    [
        "10,-20\n3,4",
        '\ufeffleft,right\r\n"10", -20,\r\n\r\n3,4\r\n,\r\n',
        "# samples\n10;-20\n3;4\n",
        "10\t-20\n3\t4\n",
        "1.0e+01  -2.0e+01\n3.0 4.0\n",
        "10\n-20\n3\n4\n",
        "3.5,-11.5\n0,0.5\n",
        "3,5;-11,5\n0;0,5\n",
    ],
)
def test_a_table_is_read(identity, text):
    Path("x.csv").write_bytes(text.encode())
    assert np.array_equal(golden(identity, "x.csv"), X)


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("x.csv", b"1,2\n3,x\n", "line 2: 'x' is not a number"),
        ("x.csv", b"#DIV/0!,2\n3,4\n", "line 1: '#DIV/0!' is not a number"),
        ("x.csv", b"0x10,0x20\n3,4\n", "line 1: '0x10' is not a number"),
        ("x.csv", b"1,2\n,4\n", "line 2: '' is not a number"),
        ("x.csv", b"1,2\n3\n4\n", "line 2: it has 1 values, not 2"),
        ("x.csv", b"0,1,2\n", "it has 3 values, and a sample has 2"),
        ("x.csv", b"a,b\n", "has 0 values"),
        ("x.csv", b"1,200\n", "outside -128 to 127"),
        ("x.csv", b"\xff\xfe1\0", "not UTF-8"),
        ("x.bin", b"abc", "has 3 bytes, and a sample of int8"),
    ],
)
def test_a_bad_file_is_refused(identity, name, content, complaint):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=complaint):
        golden(identity, name)


def test_raw_bytes_and_an_unnamed_array_are_read(identity):
    X.tofile("x.bin")
    np.savez("x.npz", X)
    for name in ("x.bin", "x.npz"):
        assert np.array_equal(golden(identity, name), X)
        assert bittrue.simulate(identity, "golden", input=X, expect=name).expect.compared == 4


def test_chunks_change_no_result(identity, monkeypatch, wrong_weight):
    x = np.random.default_rng(0).integers(-128, 128, (11, 2), np.int8)
    x[:7] = 3  # the zero point, which hides the wrong weight
    expect = {"output": x ^ (np.arange(11) == 9)[:, None].astype(np.int8), "tensor_1": x[:4]}
    wrong_weight()

    def run():
        report = bittrue.simulate(identity, "rtl,ptx", input=x, expect=expect)
        rows = {name: row.to_json() | {"seconds": 0} for name, row in report.rows.items()}
        return rows, {name: y.tolist() for name, y in report.outputs.items()}

    rows, _ = whole = run()
    assert [rows[name]["mismatch"]["sample"] for name in ("ptx", "expect")] == [7, 9]
    monkeypatch.setattr(stimulus, "_CHUNK_SAMPLES", 3)
    monkeypatch.setattr("bittrue.check.outputs._IN_MEMORY", 8)
    assert run() == whole
    with pytest.raises(AssertionError, match="first in sample 9"):
        Scoreboard(identity).check(x, expect)
    bittrue.generate(identity, "rtl", "rtl", input=x)
    assert bytes.fromhex(Path("rtl/vectors/expected.mem").read_text()) == x.tobytes()


def test_a_bad_value_in_a_late_chunk_is_refused_before_any_work(identity):
    x = np.zeros((250, 2), int)
    x[203, 1] = 999
    with pytest.raises(InputError, match=r"in samples 200 to 249: .*\[3, 1\] is 999"):
        bittrue.simulate(identity, "ptx", input=x, out="out")
    assert not Path("out").exists()


def peak_bytes(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("save", [np.save, np.savez_compressed, lambda to, x: x.tofile(to)])
def test_memory_does_not_follow_the_number_of_samples(save):
    layer = bittrue.Linear((1, 3072), np.ones((1, 3072), int), bittrue.Requant.from_scale(0.01))
    name = {np.save: "x.npy", np.savez_compressed: "x.npz"}.get(save, "x.bin")
    peaks = []
    for count in (200, 200, 3000):  # the first run imports
        save(name, np.ones((count, 3072), np.int8))
        peaks.append(peak_bytes(lambda: golden(layer, name)))
    assert peaks[2] < 1.2 * peaks[1]


def test_a_long_filter_needs_memory_in_proportion_to_its_tensors():
    weights = np.ones((1, 1, 500, 1), int)
    layer = bittrue.Conv2d((1, 1, 20_000, 1), weights, bittrue.Requant(1 << 30, 4), padding="same")
    golden("linear", None)
    assert peak_bytes(lambda: golden(layer, None)) < 200 * 20_000
