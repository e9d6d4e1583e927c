"""The trained model in examples/shapes, in both formats, on all five backends."""

import numpy as np
import pytest

import bittrue
from bittrue.backends.table import BACKENDS


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", ["tflite", "onnx"])
def test_each_backend_recognises_the_held_out_shapes(examples, kind, backend):
    samples = examples / "shapes" / f"{kind}_samples.npz"
    report = bittrue.simulate(examples / "shapes" / f"shapes.{kind}", backend, input=samples)
    assert report.passed, str(report)
    scores = report.outputs[backend]
    assert scores.shape == (40, 5)
    # Chance gets 8 right; the real runtimes get 37 (TFLite) and 36 (ONNX).
    assert np.sum(scores.argmax(axis=1) == np.load(samples)["label"]) >= 36


def test_both_formats_are_given_the_same_images(examples):
    codes = np.load(examples / "shapes" / "tflite_samples.npz")
    floats = np.load(examples / "shapes" / "onnx_samples.npz")
    pixels = np.rint(floats["input"].transpose(0, 2, 3, 1) * 255)
    np.testing.assert_array_equal(codes["input"], pixels - 128)
    np.testing.assert_array_equal(codes["label"], floats["label"])
