import contextlib
import re
from dataclasses import replace

import numpy as np
import pytest
import tflite

import bittrue
from support.mlperf import CLASSIFIERS, CONVOLUTIONS, recorded_layer
from support.tflite_writer import Tensor, model


def golden(target, x, layer=None):
    return bittrue.simulate(target, "golden", input=x, layer=layer).outputs["golden"]


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_each_mlperf_layer_gives_its_recording(models, name):
    for index in (*CONVOLUTIONS[name], CLASSIFIERS[name]):
        graph, x, y = recorded_layer(models, name, index)
        np.testing.assert_array_equal(golden(graph, x), y, f"layer {index}", strict=True)


def test_tinyconv_gives_what_tflite_micro_did(examples):
    def pool(x):
        n, size, _, channels = x.shape
        half = size // 2
        return x[:, : 2 * half, : 2 * half].reshape(n, half, 2, half, 2, channels).max((2, 4))

    path, recorded = examples / "tinyconv.tflite", np.load(examples / "tinyconv.npz")
    features = pool(golden(path, pool(golden(path, recorded["input"], 0)), 2))
    scores = golden(path, features, 4)
    np.testing.assert_array_equal(scores, recorded["output_micro"], strict=True)


def test_all_unsupported_operators_are_named_at_once(models):
    message = "ADD (layers 3, 7, 11), AVERAGE_POOL_2D (layer 12), RESHAPE (layer 13), SOFTMAX"
    with pytest.raises(bittrue.InputError, match=re.escape(message)):
        bittrue.load(models / "resnet8.tflite")


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (None, "MAX_POOL_2D (layers 1, 3)"),
        (1, "MAX_POOL_2D (layer 1)"),
        (5, "no layer 5, only layers 0 to 4"),
        (-1, "no layer -1"),
    ],
)
def test_a_layer_that_cannot_be_picked(examples, layer, message):
    with pytest.raises(bittrue.InputError, match=re.escape(message)):
        bittrue.load(examples / "tinyconv.tflite", layer)


X = Tensor(np.zeros((1, 2, 5, 2), np.int8), (0.5,), (1,))
W = Tensor(np.int8([[[[1, 2, 3, 4], [5, 6, 7, 8]]]]), (2, 2, 2, 4), (0,) * 4, 3, constant=True)
B = Tensor(np.int32([10, 20, 30, 40]), (1, 1, 1, 2), (0,) * 4, 3, constant=True)  # a stray axis
Y = Tensor(np.zeros((1, 1, 3, 4), np.int8), (1.0,), (-3,))
OPTIONS = {"Padding": tflite.Padding.VALID, "StrideH": 2, "StrideW": 1, "DilationWFactor": 2}


def depthwise(x=X, w=W, b=B, y=Y, **options):
    return model("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", OPTIONS | options, [x, w, b], y)


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "model.tflite").write_bytes(content)
        return tmp_path / "model.tflite"

    return saved


def test_depthwise_with_a_multiplier(saved):
    x = np.ones((2, 5, 2), np.int8)
    x[0, 0], x[0, 2] = (2, 3), (1, 2)
    assert golden(saved(depthwise()), x)[0, 0, 0].tolist() == [8, 19, 40, 109]


def test_fully_connected_flattens_its_input(saved):
    x = Tensor(np.zeros((1, 2, 2, 1), np.int8))
    w = Tensor(np.int8([[2, 3], [1, -9]]), zero_point=(1,), constant=True)
    relu6 = {"FusedActivationFunction": tflite.ActivationFunctionType.RELU6}
    y = Tensor(np.zeros((2, 2), np.int8))
    path = saved(model("FULLY_CONNECTED", "FullyConnectedOptions", relu6, [x, w], y))
    assert golden(path, np.int8([1, 2, 3, 4]).reshape(2, 2, 1)).tolist() == [[5, 0], [6, 0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": Tensor(np.zeros((1, 2, 5, 2), np.float32))}, "float32 input, where int8 is"),
        ({"b": replace(B, content=np.int64([1] * 4))}, "int64 bias, where int32 is"),
        ({"w": replace(W, zero_point=(0, 0, 1, 0))}, "weight zero points"),
        ({"w": replace(W, axis=0)}, "weights with scales along axis 0"),
        ({"w": replace(W, constant=False)}, "weights not stored in the model"),
        ({"x": replace(X, scale=())}, "input without a scale"),
        ({"y": replace(Y, scale=(0,))}, "output_scale must be a positive float32"),
        ({"y": Tensor(np.zeros((1, 2, 3, 4), np.int8))}, "writes shape (1, 1, 3, 4), but tensor 3"),
        ({"FusedActivationFunction": tflite.ActivationFunctionType.TANH}, "activation TANH"),
    ],
)
def test_nothing_is_approximated(saved, change, message):
    with pytest.raises(bittrue.InputError, match=re.escape(message)):
        bittrue.load(saved(depthwise(**change)))


@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n\x1a\n" + bytes(100)])
def test_a_foreign_file_is_refused(saved, content):
    with pytest.raises(bittrue.InputError, match="is not a TFLite model"):
        bittrue.load(saved(content))


def test_a_truncated_file_is_refused(saved):
    whole = depthwise()
    for length in range(8, len(whole) - 20, 7):
        with pytest.raises(bittrue.InputError, match="truncated or damaged"):
            bittrue.load(saved(whole[:length]))


def test_a_damaged_byte_never_escapes_as_another_error(saved):
    whole, loaded = depthwise(), 0
    for at in range(len(whole)):
        with contextlib.suppress(bittrue.InputError):
            bittrue.load(saved(whole[:at] + b"\xff" + whole[at + 1 :]))
            loaded += 1
    assert 0 < loaded < len(whole) / 2
