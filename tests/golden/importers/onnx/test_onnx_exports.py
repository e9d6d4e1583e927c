"""What exporters and quantizers write."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import bittrue
from bittrue.golden.importers.onnx import read_model, weighted
from support.onnx_cnn_steps import lowest
from support.onnx_steps import reals
from support.onnx_writer import Writer, assert_agrees, described, differences

# From PyTorch 2.13: through quantize_static, through Brevitas, and by its own quantizer.
EXPORTED = sorted((Path(__file__).parent / "exported").glob("*.onnx"))


@pytest.mark.parametrize("path", EXPORTED, ids=lambda path: path.stem)
def test_exported_models(path):
    report = bittrue.simulate(path, "golden", against_runtime=True)
    assert report.passed, str(report)
    assert max(node.bound for node in read_model(path).nodes) <= 1


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("kind", ["Conv", "MatMul"])
@pytest.mark.parametrize("stored_as_float", [False, True])
def test_4_bit_weights(tmp_path, dtype, kind, stored_as_float):
    w, (shape, axis) = Writer(opset=21), ((5, 6, 3), 0) if kind == "Conv" else ((9, 5), 1)
    codes = (w.rng.integers(0, 16, shape) + ml_dtypes.iinfo(dtype).min).astype(dtype)
    weights = w.stored(codes, w.rng.uniform(0.05, 0.1, 5), codes.ravel()[:5], axis)
    if stored_as_float:
        name = w.node("QuantizeLinear", [reals(w, shape), *weights.parameters], axis=axis)
        weights = w.named(weights, name)
    w.output(w.between(kind, [w.input((30, 6, 9), 0.02), weights], w.value((), 0.1)))
    assert_agrees(w.save(tmp_path))
    (node,) = (node for node in read_model(w.save(tmp_path)).nodes if node.layer.macs)
    assert (node.layer.weight_bits, node.bound) == (4, 1)


def test_a_multiplier_of_a_million(tmp_path):
    w = Writer("qoperator")
    x, weights = w.input((256, 1), 1), w.stored(np.int8([[1, -1, 0]]), 1, np.int8(0))
    w.output(w.operator("MatMul", [x, weights], w.value((256, 3), 1e-6)))
    assert not assert_agrees(w.save(tmp_path), [np.arange(256).astype(np.int8)[:, None]])


def test_the_host_normalizes_a_float_input(tmp_path):
    w = Writer()
    w.inputs.append(described("x", np.float32, (1, 30, 30, 3)))
    x = w.node("Transpose", [w.node("Div", ["x", reals(w, 3, 200, 255)])], perm=[0, 3, 1, 2])
    x = w.node("Mul", [reals(w, (), 50, 90), w.node("Sub", [reals(w, (3, 1, 1), 0, 0.01), x])])
    x = w.quantize(x, w.value((1, 3, 30, 30), 0.02, np.int8(0)))
    w.output(w.move("MaxPool", x, (), kernel_shape=[1, 1]))
    assert not assert_agrees(w.save(tmp_path))
    report = bittrue.simulate(w.save(tmp_path), "ptx")
    assert "(normalize_and_quantize)" in str(report)
    assert len(np.unique(report.outputs["ptx"])) > 250  # the random input suits the normalization


def test_pixels_that_are_cast_and_scaled(tmp_path):
    w = Writer(dtype=np.uint8)
    pixels = w.node("Cast", [w.input((1, 3, 20, 20)).name], to=TensorProto.FLOAT)
    x = w.node(
        "Sub", [w.node("Div", [pixels, w.constant(np.float32(255))]), reals(w, (3, 1, 1), 0, 1)]
    )
    w.output(w.quantize(x, w.value((), 0.01, np.uint8(128))))
    assert not assert_agrees(w.save(tmp_path))


def test_computed_shapes_and_a_computed_mask(tmp_path):
    w, ints = Writer(), lambda *values: w.constant(values)
    x = w.real(w.input((1, 6, 6)))
    size = w.node("Div", [w.node("Size", [x]), w.node("Neg", [w.constant(7)])])  # -5, not -6
    sizes = w.node("Range", [w.constant(1), w.node("Sub", [w.constant(7), size]), w.constant(5)])
    sizes = w.node(
        "Where", [w.node("Equal", [sizes, ints(11)]), w.node("Mod", [ints(-1), ints(7)]), sizes]
    )
    lots = numpy_helper.from_array(np.float32([-100]))
    mask = w.node("Trilu", [w.node("ConstantOfShape", [sizes], value=lots), w.constant(1)])
    flat = w.node("Reshape", [w.node("Add", [x, mask]), w.node("ReduceProd", [sizes])])
    w.output(w.quantize(w.node("Dropout", [flat]), w.value(())))
    assert not assert_agrees(w.save(tmp_path))
    assert len(read_model(w.save(tmp_path)).nodes) == 3  # the mask's rows, the table, the reshape


@pytest.mark.parametrize("last", ["Gemm", "Sigmoid", "Softmax", "LogSoftmax"])
def test_a_result_that_stays_in_float(tmp_path, last):
    w = Writer()
    weights = w.stored(w.weights((10, 40)), 0.003, np.int8(0))
    y = w.node(
        "Gemm", [w.real(w.input((50, 40), 0.02, True)), w.real(weights), reals(w, 10)], transB=1
    )
    w.float_output(y if last == "Gemm" else w.node(last, [y]))
    *_, (_, gaps, caveat) = differences(w.save(tmp_path))
    assert gaps.max() <= caveat.bound < 1e-3


def test_a_mat_mul_whose_input_the_session_rounds_again(tmp_path):
    w = Writer(dtype=np.int16, opset=21)
    weights = w.stored(w.weights((64, 8)), 0.002, np.int8(0))
    w.output(w.between("MatMul", [w.input((9, 64), 0.02), weights], w.value((), 0.1, np.int16(0))))
    ((_, gaps, caveat),) = differences(w.save(tmp_path))
    assert caveat.caveat == weighted.REQUANTIZED
    assert caveat.bound / 30 < gaps.max() <= caveat.bound


@pytest.mark.parametrize("kind", ["Layer", "Instance", "RMS"])
@pytest.mark.parametrize("count", [7, 300])
def test_normalizing_rows_that_hardly_vary(tmp_path, kind, count):
    """Here the runtime's mean errs most."""
    w = Writer(opset=23)
    codes = np.arange(-128, 126)[:, None] + (w.rng.random((254, count)) < 2 / count)
    gains = w.constant(np.ones(254 if kind == "Instance" else count, np.float32))
    x, extra = w.input((1, 254, count), 0.03), [gains] * (1 if kind == "RMS" else 2)
    w.output(w.between(f"{kind}Normalization", [x], w.value((), 0.03, np.int8(0)), extra))
    ((_, gaps, caveat),) = differences(w.save(tmp_path), [np.int8(codes[None])])
    assert gaps.max() <= caveat.bound <= 1 + count // 30


def test_a_variance_that_is_quantized_to_zero_saturates_the_quotient(tmp_path):
    w = Writer()
    x, variance = w.real(w.input((1, 256), 0.02)), w.value((), 0.1, lowest(w), "v")
    w.inputs.append(described("v", np.int8, (4, 1)))
    centered = w.node("Sub", [x, w.node("ReduceMean", [x])])
    w.output(w.quantize(w.node("Div", [centered, w.node("Sqrt", [w.real(variance)])]), w.value(())))
    given = [np.int8([range(-128, 128)]), np.int8([[-128], [-127], [0], [127]])]
    assert assert_agrees(w.save(tmp_path), given)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (4, 2), (2, 3), (2, 1)])
def test_a_conv_transpose_that_pads_itself(tmp_path, mode, kernel, stride):
    w = Writer()
    operands = [w.input((1, 3, 5, 4), 0.02), w.stored(w.codes((3, 2, kernel, kernel)), 0.005)]
    w.output(
        w.between("ConvTranspose", operands, w.value((), 0.05), strides=[stride] * 2, auto_pad=mode)
    )
    assert_agrees(w.save(tmp_path))


@pytest.mark.parametrize(("opset", "kind"), [(9, "Upsample"), (10, "Resize")])
@pytest.mark.parametrize("scale", [2, 2.6, 0.7])
def test_resizing_in_old_opsets(tmp_path, opset, kind, scale):
    w = Writer("qoperator", np.uint8, opset=opset)
    scales = np.float32([1, 1, 3, max(scale, 1) if kind == "Upsample" else scale])
    w.output(w.move(kind, w.input((1, 2, 5, 9)), (), [w.constant(scales)]))
    assert not assert_agrees(w.save(tmp_path))


def test_a_product_of_two_constants_starts_a_recurrence(tmp_path):
    w = Writer()
    first, weights = (
        w.stored(w.rng.integers(-99, 99, (4, 4), np.int8), 0.01, np.int8(0)) for _ in "xw"
    )
    hidden = w.between("Gemm", [first, weights], w.value((4, 4), 0.02))
    w.output(w.between("Add", [w.input((4, 4), 0.02), hidden], w.value((4, 4), 0.04)))
    assert_agrees(w.save(tmp_path))


def test_expected_floats_may_be_off_by_a_caveats_bound(tmp_path):
    w = Writer()
    reals = w.node("Sigmoid", [w.real(w.input((1, 64), 0.05))])
    w.float_output(reals)
    graph = read_model(w.save(tmp_path))
    golden, bound = bittrue.simulate(graph, "golden").outputs["golden"], graph.nodes[-1].bound
    near, far = (bittrue.simulate(graph, "golden", expect=golden + n * bound) for n in (0.5, 4))
    assert (near.expect.verdict, far.expect.verdict) == ("caveat", "fail")
