"""What happens at a model's inputs and outputs, and to its layers' numbers."""

import numpy as np
import pytest

import bittrue
from bittrue.errors import InputError
from bittrue.golden.ops.conversions import Quantize
from support.onnx_writer import Writer, described
from support.tflite_writer import Op, Tensor, constant, model


@pytest.mark.parametrize(("layer", "nearest"), [(0, "1"), (2, "1 or 4"), (9, "4")])
def test_a_missing_layer_names_its_neighbours(tmp_path, layer, nearest):
    w = Writer()
    x = w.between("Tanh", [w.input((1, 4))], w.value((1, 4)))
    w.output(w.between("Tanh", [x], w.value((1, 4))))
    with pytest.raises(InputError, match=f"no layer {layer}: try {nearest}, or see `bittrue info`"):
        bittrue.load(w.save(tmp_path), layer)


@pytest.mark.parametrize(("ties", "count"), [("away", 1), ("even", 0)])
def test_floats_that_overflow_the_runtimes_cast_are_warned_of(ties, count):
    x = np.float32([[0, 2**30 - 64, 2**30, -3e38, np.inf]])
    warnings = bittrue.simulate(Quantize(x.shape, 0.5, 0, ties), "golden", input=x).warnings
    assert sum("3 of 5 inputs leave int32" in warning for warning in warnings) == count


@pytest.mark.parametrize(("opset", "backends"), [(11, "ptx"), (19, "all")])
def test_a_final_float_softmax_runs_on_the_host(tmp_path, opset, backends):
    pytest.importorskip("onnxruntime")
    w, shape = Writer(opset=opset), (1, 2, 3, 4)
    x = w.between("Tanh", [w.input(shape)], w.value(shape))
    w.outputs.append(described(w.node("Softmax", [w.real(x)], axis=2), np.float32))
    report = bittrue.simulate(w.save(tmp_path), backends, against_runtime=True)
    assert report.passed, str(report)
    for result in report.backends.values():
        assert (result.compared, "layer 4 (softmax)" in result.host) == (24, True)
    assert "float64" in report.caveats[0]
    assert report.runtime.differences[0].largest < 1e-6


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (0, 3, 1, 2), (3, 2, 1, 0), (1, 0)])
@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_a_lone_transpose_runs_on_the_backend(tmp_path, form, order):
    w = Writer(form)
    x = w.codes((1, 2, 3, 4)[-len(order) :])
    w.output(w.move("Transpose", w.input(x.shape), (), perm=order))
    path = w.save(tmp_path)
    report = bittrue.simulate(path, "ptx", input=x, expect=x.transpose(order))
    assert (report.passed, report.backends["ptx"].host) == (True, ())
    layers = [(each.layer, each.kind) for each in bittrue.info(path).layers]
    assert layers == [(int(form == "qdq"), "transpose")]


def spare_edges_onnx(folder, dtype):
    w = Writer()
    x = w.input((1, 4))
    w.output(w.between("Tanh", [x], w.value((1, 4))))
    w.inputs += [described(name, dtype, (1, 2, 3, 4)) for name in ("unused", "passed")]
    w.outputs += [described(x.name, np.int8), described("passed", dtype)]
    return w.save(folder)


def spare_edges_tflite(folder, dtype):
    x, y = (Tensor(np.zeros((1, 4), np.int8)) for _ in range(2))
    spare = [Tensor(np.zeros((1, 2, 3, 4), dtype)) for _ in range(2)]
    path = folder / "model.tflite"
    path.write_bytes(model(Op("RELU", [x], y), unused=spare, passed=[x, spare[1]]))
    return path


@pytest.mark.parametrize(
    ("dtype", "backends"), [(np.int8, ["rtl", "ptx"]), (np.uint8, "ptx"), (np.float32, "ptx")]
)
@pytest.mark.parametrize(
    ("write", "match", "package"),
    [
        (spare_edges_onnx, "onnxruntime", "onnxruntime"),
        (spare_edges_tflite, "litert", "ai_edge_litert"),
        (spare_edges_tflite, "xnnpack", "ai_edge_litert"),
        (spare_edges_tflite, "tflite-micro", "tflite_micro"),
    ],
)
def test_inputs_that_are_unused_or_outputs(tmp_path, write, match, package, dtype, backends):
    pytest.importorskip(package)
    x, spare = np.int8([[1, -2, 3, 4]]), np.arange(24, dtype=dtype).reshape(1, 2, 3, 4)
    given = {"input_0": x, "input_1": spare + 1, "input_2": spare}
    path = write(tmp_path, dtype)
    report = bittrue.simulate(path, backends, input=given, match=match, against_runtime=True)
    assert report.passed, str(report)
    np.testing.assert_array_equal(report.outputs["ptx_1"], x, strict=True)
    np.testing.assert_array_equal(report.outputs["ptx_2"], spare, strict=True)


def check_batch(path, kind, mixes):
    x = np.arange(24, dtype=np.int8).reshape(3, 2, 4)
    assert bittrue.simulate(path, "golden", input=x[:1]).samples == 1
    assert bittrue.simulate(path, "golden", input=x[:, None]).samples == 3
    if mixes:
        with pytest.raises(InputError, match=rf"across its dynamic batch in layer . \({kind}\)"):
            bittrue.simulate(path, "golden", input=x)
    else:
        assert bittrue.simulate(path, "golden", input=x).samples == 3


@pytest.mark.parametrize("mixes", [True, False])
@pytest.mark.parametrize(
    ("kind", "attribute", "across", "within"),
    [
        ("Softmax", "axis", 0, 1),
        ("Softmax", "axis", -3, -1),
        ("ArgMax", "axis", 0, 2),
        ("Concat", "axis", 0, 1),
        ("Flatten", "axis", 0, 2),
        ("Transpose", "perm", [1, 0, 2], [0, 2, 1]),
        ("ReduceMean", None, [0], [1]),
        ("Pad", None, [1, 0, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0]),
        ("Reshape", None, [1, -1], [-1, 4]),
        ("Reshape", None, [2, -1], [0, -1]),
        ("Unsqueeze", None, [0], [1]),
    ],
)
def test_an_onnx_operator_across_the_batch(tmp_path, kind, attribute, across, within, mixes):
    w, value = Writer(), across if mixes else within
    x = w.real(w.input((1, 2, 4), dynamic=True))
    operands = [x] * (1 + (kind == "Concat")) if attribute else [x, w.constant(value)]
    y = w.node(kind, operands, **({attribute: value} if attribute else {}))
    if kind == "ArgMax":
        w.outputs.append(described(y, np.int64))
    else:
        w.output(w.quantize(y, w.value(())))
    check_batch(w.save(tmp_path), kind, mixes)


@pytest.mark.parametrize("mixes", [True, False])
def test_a_reshape_to_a_computed_batch(tmp_path, mixes):
    w = Writer("qoperator")
    x = w.input((1, 2, 4), dynamic=True)
    sizes = [w.node("Shape", [x.name], end=1), w.constant([-1])]
    w.output(w.move("Reshape", x, (), [w.node("Concat", sizes[:: -1 if mixes else 1], axis=0)]))
    check_batch(w.save(tmp_path), "Reshape", mixes)


@pytest.mark.parametrize("dynamic", [True, False])
@pytest.mark.parametrize(
    ("kind", "parameter", "shape", "mixes"),
    [
        ("MEAN", [0], (2, 4), True),
        ("MEAN", [1], (1, 4), False),
        ("PAD", [[0, 1], [0, 0], [0, 0]], (2, 2, 4), True),
        ("PAD", [[0, 0], [0, 1], [0, 0]], (1, 3, 4), False),
        ("TRANSPOSE", [1, 0, 2], (2, 1, 4), True),
        ("TRANSPOSE", [0, 2, 1], (1, 4, 2), False),
        ("RESHAPE", [1, -1], (1, 8), True),
        ("RESHAPE", [-1, 8], (1, 8), False),
        ("EXPAND_DIMS", [0], (1, 1, 2, 4), True),
        ("EXPAND_DIMS", [1], (1, 1, 2, 4), False),
        ("CONCATENATION", None, (2, 2, 4), True),
    ],
)
def test_a_tflite_operator_across_the_batch(tmp_path, kind, parameter, shape, mixes, dynamic):
    x, path = Tensor(np.zeros((1, 2, 4), np.int8), dynamic=dynamic), tmp_path / "model.tflite"
    operands = [x, constant(parameter) if parameter else x]
    path.write_bytes(model(Op(kind, operands, Tensor(np.zeros(shape, np.int8)))))
    check_batch(path, kind, mixes and dynamic)
