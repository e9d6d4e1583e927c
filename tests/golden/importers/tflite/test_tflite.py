import contextlib
import re
from dataclasses import replace

import numpy as np
import pytest
import tflite

import bittrue
from bittrue.golden.importers.tflite import read_model
from bittrue.golden.quant import limits
from bittrue.golden.reference import evaluate_graph
from support.tflite_writer import Op, Tensor, constant, model, tensors_of


def golden(path, x):
    graph, tensors = every_tensor(path, x, "tflite-micro")
    return tensors[graph.outputs[0]][0]


def every_tensor(path, x, match):
    graph = read_model(path, match=match)
    (first,) = graph.inputs
    return graph, evaluate_graph(graph, {first: x.reshape(-1, *graph.shapes[first])})


def check_recording(folder, name):
    recorded = dict(np.load(folder / f"{name}.npz"))
    for match, key in ("tflite-micro", "output_micro"), ("litert", "output"):
        graph, tensors = every_tensor(folder / f"{name}.tflite", recorded["input"], match)
        np.testing.assert_array_equal(tensors[graph.outputs[0]][:, 0], recorded[key], strict=True)
    return recorded, tensors


@pytest.mark.parametrize("name", ["kws", "resnet8", "vww", "ad"])
def test_each_mlperf_model_gives_its_recording(models, name):
    recorded, tensors = check_recording(models, name)
    assert {f"tensor_{n}" for n in tensors} == {key for key in recorded if "tensor_" in key}
    for n, samples in tensors.items():
        np.testing.assert_array_equal(samples[0], recorded[f"tensor_{n}"], f"{n}", strict=True)


def test_tinyconv_gives_its_recording(examples):
    check_recording(examples, "tinyconv")


@pytest.mark.parametrize(
    ("layer", "message"), [(5, "no layer 5, only layers 0 to 4"), (-1, "no layer -1")]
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
    return model(Op("DEPTHWISE_CONV_2D", [x, w, b], y, "DepthwiseConv2DOptions", OPTIONS | options))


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
    path = saved(model(Op("FULLY_CONNECTED", [x, w], y, "FullyConnectedOptions", relu6)))
    assert golden(path, np.int8([1, 2, 3, 4]).reshape(2, 2, 1)).tolist() == [[5, 0], [6, 0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"x": Tensor(np.zeros((1, 2, 5, 2), np.float32))},
            "float32 input, where int8, uint8 or int16 is",
        ),
        ({"b": replace(B, content=np.int64([1] * 4))}, "int64 bias, where int32 is"),
        ({"w": replace(W, zero_point=(0, 0, 1, 0))}, "weight zero points"),
        ({"b": replace(B, content=np.int32([1]))}, "1 biases for 4 output channels"),
        ({"x": replace(X, zero_point=(128,))}, "zero point of the input[0] is 128"),
        ({"w": replace(W, content=W.content.view(np.uint8))}, "uint8 weights, where int8 or"),
        ({"w": replace(W, axis=0)}, "weights with 4 scales along axis 0"),
        ({"w": replace(W, constant=False)}, "weights not stored in the model"),
        ({"x": replace(X, scale=())}, "input without a scale"),
        ({"y": replace(Y, scale=(0,))}, "scale of the output must be a positive float32"),
        ({"y": Tensor(np.zeros((1, 2, 3, 4), np.int8))}, "computes shape (1, 1, 3, 4), but its"),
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


def test_everything_unsupported_is_named_at_once_and_the_rest_runs_alone(saved):
    wide, real = (Tensor(np.zeros(X.shape, dtype)) for dtype in (np.int32, np.float32))
    ops = [
        Op("LSTM", [X], replace(X)),
        Op("TANH", [wide], replace(wide)),
        Op("LSTM", [X], replace(X)),
        Op("FULLY_CONNECTED", [real, W], replace(real)),
        Op("ADD", [X, replace(X, constant=True)], replace(X)),
        Op("CONCATENATION", [X, replace(X, scale=(2,))], replace(X)),
        Op("RESHAPE", [X, replace(constant([20]), constant=False)], replace(X)),
    ]
    path = saved(model(*ops))
    with pytest.raises(bittrue.InputError) as refusal:
        read_model(path)
    for part in (
        "LSTM (layers 0, 2)",
        "TANH (layer 1: int32 input",
        "FULLY_CONNECTED (layer 3: float32 input",
        "CONCATENATION (layer 5: int8 inputs on another scale",
        "RESHAPE (layer 6: a shape that is computed",
        "--layer 4",
        f"--until {tensors_of(ops).index(ops[4].output)};",
        "representative_dataset",
    ):
        assert part in str(refusal.value)
    alone = read_model(path, 4)
    assert ([node.layer.kind for node in alone.nodes], alone.inputs) == (["constant", "add"], (0,))


def test_tensor_names_go_unread(saved):
    x, y = (replace(tensor, name=b'leak"\n\xff/*') for tensor in (X, Y))
    graph = read_model(saved(depthwise(x=x, y=y)))
    assert "leak" not in repr([graph, vars(graph.nodes[0].layer)])


def test_a_softmax_row_past_the_runtimes_range_has_a_caveat(saved):
    x = Tensor(np.zeros((1, 5000), np.int8))
    y = replace(x, scale=(1 / 256,), zero_point=(-128,))
    path = saved(model(Op("SOFTMAX", [x], y, "SoftmaxOptions", {"Beta": 1})))
    assert "512 or more" in read_model(path).nodes[0].caveat
    assert (golden(path, x.content) == -128).all()


def blank(*shape):
    return Tensor(np.broadcast_to(np.int8(0), shape))


def test_a_model_past_a_limit_is_refused(saved):
    weights = replace(blank(1024, 1024), constant=True)

    def dense(rows):
        return Op("FULLY_CONNECTED", [blank(rows, 1024), weights], blank(rows, 1024))

    for what, ops in {
        "operators": [Op("RELU", [X], X)] * (limits.MAX_OPERATORS + 1),
        "operands": [Op("CONCATENATION", [X] * 256, X)] * 33,
        "weights": [dense(1) for _ in range(65)],
        "MACs": [dense(8192) for _ in range(3)],
        "activations": [Op("RELU", [blank(2**26)], blank(2**26)) for _ in range(5)],
    }.items():
        with pytest.raises(bittrue.InputError, match=f"{what}, over the limit"):
            read_model(saved(model(*ops)))
    with (path := saved(depthwise())).open("r+b") as stream:
        stream.truncate(limits.MAX_MODEL_BYTES + 1)
    with pytest.raises(bittrue.InputError, match="is over the limit of"):
        read_model(path)
