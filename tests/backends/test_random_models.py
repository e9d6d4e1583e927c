"""The importers' random models on all five backends."""

import pytest
from hypothesis import Phase, assume, given, settings

import bittrue
from bittrue.golden.partition import split_at_edges
from support import tflite_models
from support.slow import long


def model_files(match, folder):
    if match == "onnxruntime":
        pytest.importorskip("onnx")
        from support import onnx_models

        return onnx_models.models().map(lambda writer: writer.save(folder))

    def save(model):
        (folder / "model.tflite").write_bytes(model.content)
        return folder / "model.tflite"

    return tflite_models.models(match).map(save)


@pytest.mark.parametrize("match", ["tflite-micro", "litert", "xnnpack", "onnxruntime"])
@pytest.mark.parametrize(("backends", "count"), [("ptx,sass,rdna,air", 15), long("rtl", 3)])
def test_random_models(tmp_path, match, backends, count):
    @settings(max_examples=count, phases=[Phase.generate])  # a shrinking step could be a build
    @given(model_files(match, tmp_path))
    def check(path):
        graph = bittrue.load(path, match=match)
        assume(split_at_edges(graph).core)
        report = bittrue.simulate(graph, backends)
        assert report.passed, [str(report), *(row.error for row in report.rows.values())]

    check()
