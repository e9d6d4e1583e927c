"""What the importer refuses, and how it says so."""

import numpy as np
import onnx
import pytest

import bittrue
from bittrue.check.runtimes import onnx as runtime
from bittrue.errors import InputError, ToolError
from bittrue.golden.importers.onnx import read_model
from bittrue.golden.quant import limits
from support.onnx_writer import Writer, assert_agrees, described, differences


def one_mat_mul(dtype=np.int8):
    w = Writer(dtype=dtype)
    weights = w.stored(w.weights((8, 4)), 0.005, np.int8(0))
    w.output(w.operator("MatMul", [w.input((2, 8)), weights], w.value((2, 4))))
    return w


def test_everything_unsupported_is_listed_at_once(tmp_path):
    w = one_mat_mul()
    w.node("LSTM", ["x"])
    w.node("Odd\nname", ["x"], domain="my")
    w.node("Pad", ["x"], mode="mirror")
    w.node("Relu", ["x"], slope=2)
    w.constant(np.float16(1))
    with pytest.raises(InputError) as error:
        read_model(w.save(tmp_path))
    assert str(error.value).endswith(
        "these are not supported: the operator LSTM (ONNX has no statically quantized form of it), "
        "the operator my.Odd\\nname, Pad with mode='mirror', Relu with the attribute slope, "
        "the type float16; what comes before runs with --until t3"
    )


def test_faults_in_separate_branches_are_listed_together(tmp_path):
    w = Writer()
    x = w.input((4, 4))
    w.float_output(w.node("MatMul", [w.real(x), w.constant(np.eye(4, dtype=np.float32))]))
    w.float_output(w.node("Exp", [w.node("ReduceSum", [w.real(x)])]))
    with pytest.raises(
        InputError, match=r"\(MatMul\): its weights are not.*\(Exp\): its exp needs"
    ):
        read_model(w.save(tmp_path))


@pytest.mark.parametrize("kind", ["a float model", "a hybrid model", "dynamically quantized"])
def test_a_model_that_must_be_converted_again(tmp_path, kind):
    w = Writer()
    w.inputs.append(described("x", np.float32, (1, 4)))
    if kind == "dynamically quantized":
        w.node("DynamicQuantizeLinear", ["x"])
    weights = [w.real(w.stored(w.codes((4, 4))))] if "hybrid" in kind else ["x"]
    w.float_output(w.node("Add", ["x", *weights]))
    with pytest.raises(InputError, match=f"is {kind}.*quantization.quantize_static"):
        read_model(w.save(tmp_path))


def test_the_cut_that_a_refusal_suggests_works(tmp_path):
    w = Writer()
    weights = w.stored(w.weights((8, 8)), 0.005, np.int8(0))
    x = w.operator("MatMul", [w.input((9, 8), is_float=True), weights], w.value((9, 8)))
    heads = [w.between(kind, [x], w.value(x.shape)) for kind in ("Tanh", "Abs")]
    others = [w.real(w.input((2,))), w.constant(np.float16(1))]
    w.float_output(w.node("Decode", [*map(w.real, heads), *others], domain="my"))
    with pytest.raises(InputError, match=f"with --until {heads[0].name} --until {heads[1].name}$"):
        read_model(w.save(tmp_path))
    cut = bittrue.Cut(w.save(tmp_path), *(head.name for head in heads))
    graph = bittrue.load(cut)
    assert (len(graph.inputs), [graph.stored_dtype(t) for t in graph.outputs]) == (1, [np.int8] * 2)
    assert [node.index for node in graph.nodes] == [0, 3, 6, 9]
    assert [caveat is None for *_, caveat in differences(cut)] == [True, False, True, True]
    assert_agrees(cut)
    assert bittrue.simulate(cut, "golden", against_runtime=True).passed
    with pytest.raises(InputError, match="--until nothing: no operator writes that"):
        read_model(w.save(tmp_path), until=["nothing"])


def test_a_result_that_float32_rounding_decides(tmp_path):
    w = Writer()
    total = w.node("ReduceMean", [w.real(w.input((4, 4), 1))])
    w.output(w.quantize(w.node("Sub", [total, total]), w.value((), 1e-9)))
    with pytest.raises(InputError, match="by more than the result's range"):
        read_model(w.save(tmp_path))


def test_truncated_and_foreign_files(tmp_path, examples):
    content, path = (examples / "shapes/shapes.onnx").read_bytes(), tmp_path / "bad.onnx"
    cuts = [content[:size] for size in range(0, len(content) - 200, 499)]
    for damaged in (*cuts, (examples / "tinyconv.tflite").read_bytes(), b"some text"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="is not a complete ONNX model"):
            read_model(path)


def test_a_changed_byte_never_gives_a_traceback(tmp_path):
    content, path = one_mat_mul().model().SerializeToString(), tmp_path / "bad.onnx"
    refused = 0
    for place in range(len(content)):
        for flip in (0x01, 0x08, 0x80):
            path.write_bytes(
                content[:place] + bytes([content[place] ^ flip]) + content[place + 1 :]
            )
            try:
                read_model(path)
            except InputError:
                refused += 1
    assert refused > len(content)


@pytest.mark.parametrize(
    "limit", ["MODEL_BYTES", "WEIGHTS", "MODEL_MACS", "ACTIVATIONS", "OPERATORS"]
)
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, f"MAX_{limit}", 0)
    with pytest.raises(InputError, match="over the limit of 0"):
        read_model(one_mat_mul().save(tmp_path))


@pytest.mark.parametrize("location", ["../data", "link", "absolute"])
def test_external_data_stays_in_the_models_folder(tmp_path, location):
    (folder := tmp_path / "model").mkdir()
    path = folder / "model.onnx"
    model = one_mat_mul().model()
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    assert_agrees(path)
    (folder / "link").symlink_to((folder / "data").rename(tmp_path / "data"))
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location.replace("absolute", str(tmp_path / "data"))
    path.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside the model's folder"):
        read_model(path)


def test_one_layer_alone(examples):
    graph = read_model(examples / "shapes/shapes.onnx", 24)
    assert [str(node) for node in graph.nodes] == ["layer 24 (add)"]
    assert len(graph.inputs) == 2


def test_missing_packages_name_their_install_command(tmp_path, monkeypatch):
    for module in ("bittrue.golden.importers.onnx", "bittrue.check.runtimes.onnx"):
        monkeypatch.setattr(f"{module}.find_spec", lambda name: None)
    with pytest.raises(ToolError, match=r"pip install 'bittrue\[onnx\]'"):
        read_model(tmp_path)
    with pytest.raises(ToolError, match=r"pip install 'bittrue\[runtimes\]'"):
        runtime.run(tmp_path, "onnxruntime", {})


def test_a_pool_that_onnxruntime_crops(tmp_path):
    w = Writer()
    window = {"kernel_shape": [1], "strides": [3], "auto_pad": "SAME_UPPER"}
    w.output(w.move("MaxPool", w.input((1, 1, 6)), (1, 1, 2), **window))
    with pytest.raises(InputError, match="onnxruntime may crop the input"):
        read_model(w.save(tmp_path))


def test_constants_that_double_are_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WEIGHTS", 1000)
    w = one_mat_mul()
    name = w.constant([1])
    for _ in range(20):
        name = w.node("Concat", [name, name], axis=0)
    with pytest.raises(InputError, match="weights, over the limit of 1,000"):
        read_model(w.save(tmp_path))
