"""Real models on all five backends."""

import shutil

import numpy as np
import pytest

import bittrue
from bittrue.backends.table import BACKENDS

MACS = {"kws": 2_656_768, "resnet8": 12_501_632, "vww": 7_489_664, "ad": 264_192}


def check_outputs(report, expected):
    assert report.passed, str(report)
    assert set(report.outputs) == {"golden", *BACKENDS}
    for name, y in report.outputs.items():
        np.testing.assert_array_equal(y, expected, name, strict=True)


@pytest.mark.parametrize("name", [*MACS, "tinyconv"])
@pytest.mark.parametrize(("match", "key"), [(None, "output_micro"), ("litert", "output")])
@pytest.mark.long
def test_every_backend_gives_what_the_runtime_did(request, name, match, key):
    folder = request.getfixturevalue("models" if name in MACS else "examples")
    recorded = dict(np.load(folder / f"{name}.npz"))
    expect = recorded if match else recorded[key]
    report = bittrue.simulate(folder / f"{name}.tflite", match=match, input=recorded, expect=expect)
    check_outputs(report, recorded[key])
    assert report.macs == MACS.get(name, 192_064)
    if match and name in MACS:  # the recordings hold every tensor of the first sample
        one = report.backends["ptx"].compared // report.samples
        assert (report.expect.compared, report.expect.unchecked) == (
            one + recorded[key][1:].size,
            [],
        )


def test_recorded_tensors_show_the_wrong_runtime_where_it_starts(models):
    recorded = models / "ad.npz"
    report = bittrue.simulate(models / "ad.tflite", "golden", input=recorded, expect=recorded)
    assert (report.exit_code, report.expect.mismatch.layer) == (1, 1)


def test_a_model_layer_as_its_own_rtl_kernel(models):
    graph, recorded = bittrue.load(models / "kws.tflite", 1), np.load(models / "kws.npz")
    x, y = (recorded[f"tensor_{graph.stored[t].key}"] for t in (*graph.inputs, *graph.outputs))
    report = bittrue.simulate(models / "kws.tflite", "rtl", layer=1, input=x, expect=y)
    assert report.passed, str(report)


@pytest.mark.parametrize(
    ("name", "weight_bytes", "bits"),
    [("kws", 22_016, 21), ("resnet8", 77_360, 23), ("vww", 208_112, 32), ("ad", 264_192, 22)],
)
def test_info(models, name, weight_bytes, bits):
    info = bittrue.info(models / f"{name}.tflite")
    widest = max(layer.accumulator_bits for layer in info.layers if layer.macs)
    assert (info.macs, info.weight_bytes, widest) == (MACS[name], weight_bytes, bits)


@pytest.mark.parametrize(
    ("suffix", "match", "package"),
    [
        ("tflite", "tflite-micro", "tflite_micro"),
        ("tflite", "litert", "ai_edge_litert"),
        ("tflite", "xnnpack", "ai_edge_litert"),
        ("onnx", "onnxruntime", "onnxruntime"),
    ],
)
def test_the_trained_example_against_its_runtimes(examples, suffix, match, package):
    pytest.importorskip(package)
    x = np.load(examples / f"shapes/{suffix}_samples.npz")["input"][:3]
    model = examples / f"shapes/shapes.{suffix}"
    report = bittrue.simulate(model, match=match, input=x, against_runtime=True)
    assert report.passed, str(report)
    assert report.runtime.compared >= report.outputs["golden"].size


def test_hostile_names_reach_neither_the_code_nor_the_terminal(examples, tmp_path):
    onnx = pytest.importorskip("onnx")
    hostile = 'evil/../"\n\x1b[2J*/ endmodule é'
    model = onnx.load(examples / "shapes/shapes.onnx")
    graph = model.graph
    for named in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        named.name = hostile + named.name
    graph.ClearField("value_info")
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and hostile + name for name in names]
    onnx.save(model, tmp_path / "model.onnx")
    path = shutil.move(tmp_path / "model.onnx", tmp_path / 'module "\n\x1b é.onnx')

    report = bittrue.simulate(path, out=tmp_path / "out")
    check_outputs(
        report, bittrue.simulate(examples / "shapes/shapes.onnx", "golden").outputs["golden"]
    )
    for printed in (report, bittrue.info(path)):
        heading, *lines = str(printed).split("\n")
        assert "MACs a sample" in heading
        assert all(line.isprintable() for line in (heading, *lines))
    written = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert len(written) > 5 * report.layers
    for file in written:
        assert str(file.relative_to(tmp_path)).isascii()
        assert b"evil" not in file.read_bytes()
        assert file.suffix in (".npz", ".cubin", ".hsaco") or file.read_bytes().isascii()
