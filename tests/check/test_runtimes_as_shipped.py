"""Verdicts against each runtime's plain call.

recorded/ holds small models with a default session's outputs; avx2.npz is from a CPU without VNNI.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.check import stimulus
from bittrue.check.runtimes import onnx as onnx_runtime
from bittrue.golden.importers.onnx import session
from support import tflite_models
from support.onnx_writer import Writer, described

RECORDED = Path(__file__).parent / "recorded"
REFERENCE = "matching litert (LiteRT's reference kernels)"
USE_XNNPACK = "every expected value is that of LiteRT's default interpreter: use --match xnnpack"


def replayed(name, **options):
    vectors = (RECORDED / name).with_suffix(".npz")
    return bittrue.simulate(
        RECORDED / name, "ptx", **{"input": vectors, "expect": vectors} | options
    )


@pytest.mark.parametrize(
    ("name", "match", "configuration"),
    [
        ("xnnpack.tflite", "xnnpack", "LiteRT's default interpreter (XNNPACK)"),
        ("xnnpack_conv.tflite", "xnnpack", "LiteRT's default interpreter (XNNPACK)"),
        ("two_pairs.onnx", None, "a default session"),
    ],
)
def test_a_default_sessions_outputs_pass(name, match, configuration):
    report = replayed(name, match=match, against_runtime=True)
    assert [row.verdict for row in report.rows.values()] == ["pass"] * 3
    assert f"version {report.runtime.version}, {configuration}" in str(report)


@pytest.mark.parametrize("match", ["litert", None])
def test_a_miss_names_the_runtime_that_fits(match):
    report = replayed("xnnpack_conv.tflite", match=match)
    assert (report.exit_code, report.expect.notes) == (1, [USE_XNNPACK])
    assert USE_XNNPACK in str(report)


def test_a_miss_that_no_runtime_fits():
    y = np.load(RECORDED / "xnnpack_conv.npz")["output"]
    y.flat[0] ^= 64
    report = replayed("xnnpack_conv.tflite", expect=y)
    assert report.expect.notes == ["nor are they what --match litert or xnnpack gives"]


def test_a_miss_in_one_layer_or_a_layer_file(tmp_path, examples):
    (layer_file := tmp_path / "dense.toml").write_text(
        'kind = "linear"\ninput_shape = [64, 1]\nweights = [[1]]\n'
        "input_scale = 0.5\nweight_scale = 0.5\noutput_scale = 1\n"
    )
    for target, layer in (layer_file, None), (examples / "tinyconv.tflite", 0):
        y = bittrue.simulate(target, "golden", layer=layer, match="xnnpack").outputs["golden"]
        assert USE_XNNPACK in bittrue.simulate(target, "golden", layer=layer, expect=y).expect.notes


def test_regress_names_the_runtime_that_fits(cli):
    for suffix in ".tflite", ".npz":
        shutil.copy(RECORDED / f"xnnpack_conv{suffix}", f"m{suffix}")
    Path("suite.toml").write_text(
        '[[test]]\ntarget = "m.tflite"\nmatch = "litert"\nbackends = ["ptx"]\n'
        'vectors = [{ input = "m.npz", expect = "m.npz" }]\n'
    )
    code, out, _ = cli("regress suite.toml")
    assert (code, USE_XNNPACK in out, REFERENCE in out) == (1, True, True), out


def test_a_runtime_must_fit_in_every_chunk(monkeypatch):
    monkeypatch.setattr(stimulus, "_CHUNK_SAMPLES", 1)
    assert replayed("xnnpack_conv.tflite").expect.notes == [USE_XNNPACK]
    y = np.load(RECORDED / "xnnpack_conv.npz")["output"]
    y[:5] = replayed("xnnpack_conv.tflite").outputs["golden"][:5]  # the two differ in sample 4
    assert replayed("xnnpack_conv.tflite", expect=y).expect.notes[0].startswith("nor are they")


def test_litert_is_called_the_reference_kernels_and_its_default_is_measured(examples, monkeypatch):
    monkeypatch.setattr(stimulus, "_CHUNK_SAMPLES", 16)
    model, x = examples / "shapes/shapes.tflite", examples / "shapes/tflite_samples.npz"
    report = bittrue.simulate(model, "golden", match="litert", input=x, against_runtime=True)
    default = bittrue.simulate(model, "golden", match="xnnpack", input=x).outputs["golden"]
    gaps = np.abs(default.astype(int) - report.outputs["golden"])
    said = f"(XNNPACK) differs in {np.count_nonzero(gaps)} of 200 outputs, by up to {gaps.max()}"
    assert (report.runtime.verdict, gaps.any(), said in str(report)) == ("pass", True, True)
    for each in report, bittrue.info(model, match="litert"):
        assert REFERENCE in str(each)
        assert each.to_json()["kernels"] == "LiteRT's reference kernels"
    assert "reference kernels" in report.to_html()


def test_gen_calls_litert_the_reference_kernels(cli):
    assert (
        REFERENCE in cli(f"gen {RECORDED}/xnnpack.tflite --match litert --backend ptx --out k")[1]
    )


def test_a_default_interpreter_that_crashes_is_a_note_under_litert(tmp_path):
    maker = tflite_models.Maker(0, "litert", np.int8)
    op = maker.make("DEPTHWISE_CONV_2D", maker.tensor((1, 4, 4, 2)))
    del op.inputs[2:]
    (path := tmp_path / "m.tflite").write_bytes(tflite_models.packed([op]).content)
    row = bittrue.simulate(path, "golden", match="litert", against_runtime=True).runtime
    assert (row.verdict, "it crashed" in row.notes[0]) == ("pass", True)


def test_a_rewrite_that_the_importer_misses_is_a_failure(monkeypatch):
    """Reading the inner tensors would stop the rewrite, so only the plain call can show it."""
    monkeypatch.setattr(session, "_merge_pairs", lambda *_: False)
    onnx_runtime._sessions.cache_clear()
    row = replayed("two_pairs.onnx", against_runtime=True).runtime
    onnx_runtime._sessions.cache_clear()
    assert (row.verdict, row.notes[0]) == ("fail", onnx_runtime.UNSTEADY)


def test_outputs_recorded_without_vnni_are_recognised():
    report = replayed("avx2.onnx", against_runtime=True)
    assert (report.exit_code, report.runtime.passed) == (1, True)
    assert re.match("every expected value .* VNNI.*x64quantprecision=1", report.expect.notes[0])
    y = np.load(RECORDED / "avx2.npz")["output"]
    y.flat[0] += 1
    assert replayed("avx2.onnx", expect=y).expect.notes[0].startswith("they may come from")
    assert replayed("avx2.onnx", expect=y + 1).expect.notes == []


@pytest.mark.long
def test_on_a_cpu_without_vnni(tmp_path):
    if not shutil.which("qemu-x86_64"):
        pytest.skip("qemu-x86_64 is not installed")
    # Either option also makes the session fuse this Add, which then rounds differently.
    w = Writer()
    weights = w.stored(w.codes((8, 8, 3, 3)), 0.005, np.int8(0))
    x = w.operator("Conv", [w.input((1, 8, 40, 40), 0.02, True), weights], w.value((), 0.05))
    w.output(w.operator("Add", [x, w.stored(w.codes((8, 38, 38)), 0.03)], w.value((), 0.1)), True)
    (tmp_path / "add").mkdir()
    with_add = w.save(tmp_path / "add")
    # Nothing cures a product of two activations.
    w = Writer("qoperator", np.uint8)
    w.inputs.append(described("b", np.int8, (64, 9)))
    b = w.value((64, 9), 0.01, np.int8(0), "b")
    w.output(w.operator("MatMul", [w.input((9, 64), 0.02), b], w.value((), 0.2, np.uint8(128))))
    script = (
        "import bittrue as b, json, sys\n"
        "rows = (b.simulate(m, 'golden', against_runtime=True).runtime for m in sys.argv[1:])\n"
        "print(json.dumps([row.to_json() for row in rows]))"
    )
    models = [RECORDED / "avx2.onnx", with_add, w.save(tmp_path), RECORDED / "two_pairs.onnx"]
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", script, *models]
    cured, converted, uncured, sound = json.loads(
        subprocess.run(command, capture_output=True, check=True).stdout
    )
    assert [row["verdict"] for row in (cured, uncured, sound)] == ["caveat", "fail", "pass"]
    assert cured["configuration"] == "a session with session.x64quantprecision=1"
    assert (converted["verdict"], converted["configuration"]) == (
        "caveat",
        "a session with uint8 weights",
    )
    assert cured["default_gap"]["differing"] > 0
    assert "no session option removes" in uncured["notes"][-1]
