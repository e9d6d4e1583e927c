"""Models as converters write them. Those in converted/ come with LiteRT's reference outputs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.cli import main
from bittrue.golden import reference
from bittrue.golden.importers.tflite import MATCHES, islands
from support.tflite_models import Maker, assert_agrees, packed
from support.tflite_writer import Op, Tensor, constant, model, tensors_of

FOLDER = Path(__file__).with_name("converted")
NAMES = sorted(path.stem for path in FOLDER.glob("*.tflite"))
STREAMING = FOLDER / "seq-streaming.tflite"
NOT_FOR_MICRO = {
    "cnn-dilated": "fixed batch",
    "seq-tcn": "fixed batch",
    "cnn-unet-upsample": "TILE",
}
PUBLIC = ["conv_int16", "dtln", "mnist_lstm", "svdf", "wake_word"]


def checked(name, backend, **more):
    vectors = FOLDER / f"{name}.npz"
    return bittrue.simulate(FOLDER / f"{name}.tflite", backend, input=vectors, **more)


@pytest.mark.parametrize("name", NAMES)
def test_the_recorded_outputs(name):
    assert checked(name, "golden", match="litert", expect=FOLDER / f"{name}.npz").passed


@pytest.mark.parametrize("match", MATCHES)
@pytest.mark.parametrize("name", NAMES)
def test_every_tensor_is_the_runtimes(name, match):
    report = checked(name, "golden", match=match, against_runtime=True)
    if match == "tflite-micro" and name in NOT_FOR_MICRO:
        assert NOT_FOR_MICRO[name] in str(report.runtime.error)
    else:
        assert report.passed


@pytest.mark.parametrize("match", MATCHES)
@pytest.mark.parametrize("name", PUBLIC)
def test_public_models(models, name, match):
    path = models / f"public/{name}.tflite"
    assert bittrue.simulate(path, "golden", match=match, against_runtime=True).passed


def test_a_reset_makes_each_sequence_start_afresh():
    frames = np.load(STREAMING.with_suffix(".npz"))["input"]

    def outputs(given, **more):
        return bittrue.simulate(STREAMING, "golden", input=given, **more).outputs["golden"]

    halves = np.concatenate([outputs(frames[:6]), outputs(frames[6:])])
    assert np.array_equal(outputs(frames, reset_every=6), halves)
    assert not np.array_equal(outputs(frames), halves)
    with pytest.raises(bittrue.InputError, match="this one has none"):
        bittrue.simulate("conv2d", "golden", reset_every=1)


def test_state_lasts_past_a_chunk_of_samples():
    frames = np.load(STREAMING.with_suffix(".npz"))["input"].repeat(10, axis=0)
    assert bittrue.simulate(STREAMING, "golden", input=frames, against_runtime=True).passed


def test_a_refusal_gives_the_cut_that_works(tmp_path, capsys):
    maker, path = Maker(0, "litert", np.int8), tmp_path / "model.tflite"
    first = maker.make("CONV_2D", x := maker.tensor((1, 4, 4, 2)))
    second = maker.make("HARD_SWISH", x)
    ops = [first, Op("NON_MAX_SUPPRESSION_V4", [first.output], replace(x)), second]
    path.write_bytes(model(*ops))
    cut = [
        word
        for op in (first, second)
        for word in ("--until", str(tensors_of(ops).index(op.output)))
    ]
    command = ["sim", str(path), "--backend", "ptx", "--out", str(tmp_path / "out")]
    assert main(command) == 2
    assert " ".join(cut) in capsys.readouterr().err
    for match in MATCHES:
        assert main([*command, *cut, "--against-runtime", "--match", match]) == 0
    assert main([*command, "--until", "99"]) == 2
    assert "no operator writes a tensor with that index" in capsys.readouterr().err


def test_a_cut_keeps_the_variables_that_it_reads():
    whole = bittrue.load(STREAMING)
    first = next(node for node in whole.nodes if node.layer.kind == "conv2d")
    cut = bittrue.Cut(STREAMING, first.output)
    assert 0 < len(bittrue.load(cut).state) < len(whole.state)
    assert bittrue.simulate(cut, "golden", against_runtime=True).passed


def test_constants_and_arithmetic_on_shapes_are_folded(tmp_path):
    maker = Maker(0, "litert", np.int8)
    x, code = maker.tensor((2, 3, 4)), replace(maker.tensor(()), constant=True)
    shape, halved = (Tensor(np.zeros(3, np.int32), (), ()) for _ in range(2))
    filled, swapped = maker.like(code, (2, 3, 1)), maker.like(code, (1, 3, 2))
    ops = [
        Op("SHAPE", [x], shape, "ShapeOptions", {"OutType": 2}),
        Op("FLOOR_DIV", [shape, constant([1, 1, 4])], halved),
        Op("FILL", [halved, code], filled),
        Op("TRANSPOSE", [filled, constant([2, 1, 0])], swapped),
        Op("ADD", [maker.tensor((1, 3, 2)), swapped], maker.tensor((1, 3, 2)), "AddOptions"),
    ]
    graph = assert_agrees(tmp_path / "model.tflite", packed(ops), "litert")
    assert [node.layer.kind for node in graph.nodes] == ["constant", "add"]


def test_one_layer_runs_alone_after_a_computed_shape():
    alone = bittrue.load(FOLDER / "keras-flatten.tflite", layer=4)
    assert [node.layer.kind for node in alone.nodes] == ["reshape"]


def test_an_index_input_stays_within_its_table(tmp_path):
    maker, path = Maker(0, "litert", np.int8), tmp_path / "model.tflite"
    table, tokens = (
        replace(maker.tensor((10, 4)), constant=True),
        Tensor(np.zeros((1, 3), np.int32), (), ()),
    )
    path.write_bytes(
        model(Op("GATHER", [table, tokens], maker.like(table, (1, 3, 4)), "GatherOptions"))
    )
    assert bittrue.simulate(path, "golden", against_runtime=True).passed
    with pytest.raises(bittrue.InputError, match="is 10, outside 0 to 9"):
        bittrue.simulate(path, "golden", input=[[1, 10, 2]])


@pytest.mark.parametrize("match", ["tflite-micro", "litert"])
def test_a_scale_past_a_requants_limit(tmp_path, match):
    x = Tensor(np.arange(-128, 128, dtype=np.int8).reshape(-1, 1))
    weights = Tensor(np.int8([[1], [-3]]), constant=True)
    y = Tensor(np.zeros((256, 2), np.int8), (2.0**-20,), (5,))
    op = Op("FULLY_CONNECTED", [x, weights, None], y, "FullyConnectedOptions")
    graph = assert_agrees(tmp_path / "model.tflite", packed([op]), match)
    outputs = reference.evaluate_graph(graph, {0: x.content[None]})[graph.outputs[0]]
    assert set(outputs.flat) == {-128, 5, 127}
    assert match != "litert" or "overflow on a sum past 1024" in graph.nodes[-1].caveat


@pytest.mark.parametrize("match", ["tflite-micro", "litert"])
@pytest.mark.parametrize("name", ["MUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
def test_a_huge_scale_wraps_as_in_the_runtime(tmp_path, name, match):
    maker = Maker(0, match, np.int8)
    ops = [maker.make(name, maker.tensor((1, 6, 6, 4))) for _ in range(6)]
    for op in ops:
        op.output.scale = (1e-10,)
        op.options["FusedActivationFunction"] = 0
    graph = assert_agrees(tmp_path / "model.tflite", packed(ops), match)
    assert not any(node.caveat for node in graph.nodes)


@pytest.mark.parametrize("match", MATCHES)
def test_the_tiny_scale_of_a_mean_of_centred_values(tmp_path, match):
    maker = Maker(0, match, np.int8)
    x = Tensor(maker.random.integers(-1, 2, (200, 64), np.int8) + np.int8(7), (0.03,), (7,))
    outputs = (maker.tensor((200, 1), scale, -3) for scale in np.geomspace(1e-5, 1e-8, 20))
    ops = [Op("MEAN", [x, constant([1])], y, "ReducerOptions", {"KeepDims": True}) for y in outputs]
    graph = assert_agrees(tmp_path / "model.tflite", packed(ops), match)
    assert match == "xnnpack" or not any(node.caveat for node in graph.nodes)


def test_real_values_are_quantized_for_an_int16_input():
    graph = bittrue.load(path := FOLDER / "int16-mask-mlp.tflite")
    codes = np.load(path.with_suffix(".npz"))["input"]
    reals = codes * graph.scales[graph.inputs[0]][0]
    by_codes, by_reals = (
        bittrue.simulate(graph, "golden", input=x).outputs for x in (codes, reals)
    )
    assert np.array_equal(by_codes["golden"], by_reals["golden"])
    dequantized = by_codes["golden"] * graph.scales[graph.outputs[0]][0]
    assert bittrue.simulate(graph, "golden", input=codes, expect=dequantized).passed


def island(maker, *names):
    x = replace(maker.tensor(256), content=np.arange(256).astype(np.int8))
    ops = [maker.make("DEQUANTIZE", x)]
    for name in names:
        ops.append(Op(name, [ops[-1].output], replace(ops[-1].output)))
    return [*ops, Op("QUANTIZE", [ops[-1].output], maker.tensor(256))]


@pytest.mark.parametrize("match", MATCHES)
@pytest.mark.parametrize("name", islands.FUNCTIONS)
def test_a_float_function_between_codes_is_one_table(tmp_path, name, match):
    maker = Maker(0, match, np.int8)
    ops = [op for _ in range(30) for op in island(maker, "NEG", name)]
    for op in ops[::4]:
        op.inputs[0].scale = (op.inputs[0].scale[0] / 4,)  # keeps EXP within int32
    for runs_on in {match, "default" if match == "xnnpack" else match}:
        graph = assert_agrees(tmp_path / "model.tflite", packed(ops), match, runs_on)
    assert [node.layer.kind for node in graph.nodes] == ["float_function"] * 30


def test_a_float_function_at_the_end_is_refused(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(
        model(*island(Maker(0, "litert", np.int8), "NEG")[:-1])
    )
    with pytest.raises(
        bittrue.InputError, match=r"NEG \(layer 1: float32 output that is not quantized"
    ):
        bittrue.load(path)


@pytest.mark.parametrize("match", MATCHES)
def test_floats_may_be_split_before_they_are_quantized_again(tmp_path, match):
    maker = Maker(0, match, np.int8)
    first = maker.make("DEQUANTIZE", maker.tensor((2, 12)))
    y, *more = (Tensor(np.zeros((2, 4), np.float32), (), ()) for _ in range(3))
    split = Op("SPLIT", [constant(1), first.output], y, "SplitOptions", {"NumSplits": 3}, more)
    last = [Op("QUANTIZE", [part], maker.tensor((2, 4))) for part in split.outputs]
    assert_agrees(tmp_path / "model.tflite", packed([first, split, *last]), match)


def test_the_cut_before_a_refused_float_operator(tmp_path):
    maker, path = Maker(0, "litert", np.int8), tmp_path / "model.tflite"
    first = maker.make("HARD_SWISH", maker.tensor(4))
    reals = maker.make("DEQUANTIZE", first.output)
    path.write_bytes(model(first, reals, Op("CUMSUM", [reals.output], replace(reals.output))))
    with pytest.raises(bittrue.InputError, match="runs with --until 1;"):
        bittrue.load(path)


def test_the_guard_that_keras_puts_before_an_embedding(tmp_path):
    maker, path = Maker(0, "litert", np.int8), tmp_path / "model.tflite"
    tokens, wrapped, chosen = (Tensor(np.zeros((1, 30), np.int32), (), ()) for _ in range(3))
    table, negative = (
        replace(maker.tensor((10, 4)), constant=True),
        Tensor(np.zeros((1, 30), bool), (), ()),
    )
    ops = [
        Op("LESS", [tokens, constant(0)], negative),
        Op("ADD", [tokens, constant(10)], wrapped, "AddOptions"),
        Op("SELECT_V2", [negative, wrapped, tokens], chosen),
        Op("GATHER", [table, chosen], maker.like(table, (1, 30, 4)), "GatherOptions"),
    ]
    path.write_bytes(model(*ops))
    assert bittrue.simulate(path, "golden", match="litert", against_runtime=True).passed
