"""The golden model against onnxruntime, on every tensor."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from onnxruntime import quantization

from bittrue.check.runtimes import onnx as runtime
from bittrue.check.runtimes import saturation
from bittrue.golden.importers.onnx import floats, read_model
from support import onnx_cnn_steps, onnx_models
from support.onnx_cnn_steps import lowest
from support.onnx_writer import Writer, assert_agrees, described, differences
from support.slow import counts

FORMS = pytest.mark.parametrize("form", ["qdq", "qoperator"])
TYPES = pytest.mark.parametrize("dtype", [np.int8, np.uint8])


@pytest.mark.parametrize("step", onnx_models.STEPS)
@counts(4, 20)
def test_random_models(tmp_path, step, count):
    @settings(max_examples=count)
    @given(onnx_models.models(step))
    def check(writer):
        caveats = assert_agrees(writer.save(tmp_path))
        # int8 QDQ may stay in float.
        is_fused = writer.form == "qoperator" or writer.dtype == np.uint8
        if is_fused and set(writer.steps) <= set(onnx_cnn_steps.STEPS):
            assert all(re.search("averages floats|layout", caveat) for caveat in caveats)

    check()


@FORMS
@TYPES
@pytest.mark.parametrize("kind", ["Add", "Mul"])
@pytest.mark.parametrize("shapes", [[(256, 256)] * 2, [(256, 1), (256,)], [(256,), (256, 1)]])
def test_every_pair(tmp_path, form, dtype, kind, shapes):
    codes = np.arange(256).astype(dtype)
    grids = np.meshgrid(codes, codes)
    operands = [g if g.shape == s else codes.reshape(s) for g, s in zip(grids, shapes, strict=True)]
    for seed in range(4):
        w = Writer(form, dtype, seed)
        scales = (0.02, 0.03, 0.04) if seed % 2 else (None,) * 3  # round ones give many near-ties
        a, b = map(w.input, shapes, scales)
        w.output(w.operator(kind, [a, b], w.value((256, 256), scales[2])))
        assert not assert_agrees(w.save(tmp_path), operands)


@pytest.mark.parametrize(("kind", "curve"), [("Sigmoid", floats.sigmoid), ("Tanh", floats.tanh)])
def test_curves_match_to_the_last_bit(kind, curve):
    x, w = np.linspace(-20, 20, 40001, dtype=np.float32), Writer()
    w.inputs.append(described("x", np.float32, x.shape))
    w.outputs.append(described(w.node(kind, ["x"]), np.float32))
    (theirs,) = runtime._session(w.model().SerializeToString())({"x": x}).values()
    np.testing.assert_array_equal(curve(x), theirs)


@FORMS
@TYPES
@pytest.mark.parametrize(("opset", "shape"), [(19, (40000, 10)), (19, (9, 1)), (11, (99, 3, 2, 5))])
def test_softmax(tmp_path, form, dtype, opset, shape):
    for seed, scale in enumerate([0.004, 0.0074, 0.03, 0.9]):
        w = Writer(form, dtype, seed, opset=opset)
        y = w.value(shape, 1 / (255 + seed % 2 * 1000), lowest(w))
        w.output(w.operator("Softmax", [w.input(shape, scale)], y))
        assert not assert_agrees(w.save(tmp_path))


@pytest.mark.parametrize("kind", ["Conv", "Add", "Softmax"])
@pytest.mark.parametrize(("zero", "folds"), [(0, True), (131, False)])
def test_a_relu_has_a_caveat_unless_it_folds(tmp_path, kind, zero, folds):
    w = Writer(dtype=np.uint8)
    x = w.input((1, 8, 64, 64), 0.02)
    weights = w.stored(w.weights((8, 8, 1, 1)), 0.005, np.int8(0))
    operands = {"Conv": [x, weights], "Add": [x, w.stored(w.codes(x.shape), 0.03)]}.get(kind, [x])
    result = w.node("Relu", [w.node(kind, list(map(w.real, operands)))])
    w.output(
        w.quantize(result, w.value(x.shape, 1 / 255 if kind == "Softmax" else 0.04, np.uint8(zero)))
    )
    caveats = assert_agrees(w.save(tmp_path))
    assert not caveats if folds else caveats or kind == "Add"  # whose tables may all be equal


def test_a_mat_mul_takes_the_add_after_it_as_its_bias(tmp_path):
    w = Writer()
    x, weights = w.input((50, 9), 0.02), w.stored(w.weights((9, 4)), 0.005, np.int8(0))
    bias = w.stored(np.int32([900, -700, 5, 0]), x.scale * weights.scale, np.int32(0))
    total = w.node("Add", [w.node("MatMul", [w.real(x), w.real(weights)]), w.real(bias)])
    w.output(w.quantize(total, w.value((50, 4), 0.04)))
    assert_agrees(w.save(tmp_path))
    assert read_model(w.save(tmp_path)).nodes[0].layer.bias.tolist() == [900, -700, 5, 0]


def test_float_weights_behind_conversions(tmp_path):
    w = Writer()
    like = replace(w.value((4, 3, 2, 2), [0.01, 0.02, 0.03, 0.04], np.zeros(4, np.int8)), axis=0)
    reals = w.constant(w.rng.uniform(-0.6, 0.6, like.shape).astype(np.float32))
    weights = replace(like, name=w.node("QuantizeLinear", [reals, *like.parameters], axis=0))
    bias = w.constant(np.float32([1, -2, 0.5, 0]))
    x = w.input((1, 3, 50, 50), is_float=True)
    w.output(w.between("Conv", [x, weights], w.value((), 0.1), [bias]), is_float=True)
    assert not assert_agrees(w.save(tmp_path))


def float_network(folder):
    w = Writer(opset=17)

    def weights(*shape):
        return w.constant(w.rng.normal(0, 0.3, shape).astype(np.float32))

    w.inputs.append(described("x", np.float32, ["batch", 3, 8, 8]))
    x = w.node("Relu", [w.node("Conv", ["x", weights(4, 3, 3, 3), weights(4)], pads=[1] * 4)])
    y = w.node("Conv", [x, weights(4, 1, 3, 3)], group=4, auto_pad="SAME_UPPER")
    y = w.node("Clip", [y, w.constant(np.float32(0)), w.constant(np.float32(6))])
    gate = w.node("Sigmoid", [w.node("GlobalAveragePool", [y])])
    x = w.node(
        "Concat", [w.node("Add", [x, y]), w.node("Mul", [gate, w.node("Tanh", [x])])], axis=1
    )
    x = w.node("Pad", [x, w.constant([0, 0, 1, 1] * 2)])
    x = w.node("MaxPool", [x], kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    x = w.node("AveragePool", [x], kernel_shape=[2, 2])
    batch = w.node("Gather", [w.node("Shape", [x]), w.constant(0)])
    sizes = w.node(
        "Concat", [w.node("Unsqueeze", [batch, w.constant([0])]), w.constant([-1])], axis=0
    )
    y = w.node(
        "Add", [w.node("MatMul", [w.node("Reshape", [x, sizes]), weights(128, 6)]), weights(6)]
    )
    x = w.node("Gemm", [w.node("Flatten", [x]), weights(6, 128), weights(6)], transB=1)
    for name in (w.node("Softmax", [x]), w.node("Relu", [y])):
        w.outputs.append(described(name, np.float32, ["batch", 6]))
    return w.save(folder)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("types", ["QInt8 QInt8", "QUInt8 QInt8", "QUInt8 QUInt8"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_what_quantize_static_writes(tmp_path, form, types, per_channel):
    samples = iter(np.random.default_rng(1).normal(0, 2, (8, 1, 3, 8, 8)).astype(np.float32))
    activations, weights = (quantization.QuantType[name] for name in types.split())
    quantization.quantize_static(
        float_network(tmp_path),
        path := tmp_path / "quantized.onnx",
        SimpleNamespace(get_next=lambda: next(({"x": x} for x in samples), None)),
        quant_format=quantization.QuantFormat[form],
        per_channel=per_channel,
        reduce_range=runtime.saturates(),
        activation_type=activations,
        weight_type=weights,
    )
    assert_agrees(path)


def test_the_example(examples):
    cure = saturation.CURES[0] if runtime.saturates() else None
    (caveat,) = assert_agrees(examples / "shapes/shapes.onnx", option=cure)
    assert "in float" in caveat  # the Conv that shares its input with the Add


def test_a_wrong_rule_is_seen(tmp_path, monkeypatch):
    w = Writer()
    w.output(w.between("Tanh", [w.input((1, 256))], w.value((1, 256), 0.01, np.int8(0))))
    monkeypatch.setattr(floats, "TANH", floats.SIGMOID)
    assert differences(w.save(tmp_path))[0][1].any()


def test_ceil_mode_drops_a_window_that_starts_in_the_padding(tmp_path):
    w = Writer()
    window = {"kernel_shape": [2], "strides": [3], "pads": [1, 1], "ceil_mode": 1}
    w.output(w.move("MaxPool", w.input((1, 9, 5)), (1, 9, 2), **window))
    assert not assert_agrees(w.save(tmp_path))
