"""The golden model against tflite-micro and LiteRT themselves."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings

from bittrue.check.runtimes import tflite as runtime
from bittrue.errors import ToolError
from bittrue.golden.importers.tflite import MATCHES
from bittrue.golden.importers.tflite.readers import READERS
from support.slow import counts
from support.tflite_models import Maker, assert_agrees, build, models, operators, packed
from support.tflite_writer import Op, Tensor

pytest.importorskip("ai_edge_litert")
pytest.importorskip("tflite_micro")

TARGETS = [("tflite-micro", np.int8), *product(["litert", "xnnpack"], [np.int8, np.uint8])]
WIDE = [(match, np.int16) for match in MATCHES]
UNARY = [
    "QUANTIZE",
    "RELU",
    "RELU6",
    "RELU_N1_TO_1",
    "RELU_0_TO_1",
    "LOGISTIC",
    "TANH",
    "ABS",
    "ELU",
    "EXP",
    "GELU",
    "HARD_SWISH",
    "LEAKY_RELU",
    "LOG",
    "RSQRT",
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tflite") / "model.tflite"


def each(names=READERS, targets=TARGETS):
    return [(*target, name) for target in targets for name in operators(*target) if name in names]


def test_the_strategy_knows_every_operator():
    tested_in_whole_models = [
        "ASSIGN_VARIABLE",
        "CALL_ONCE",
        "FILL",
        "READ_VARIABLE",
        "SHAPE",
        "VAR_HANDLE",
    ]
    assert {*operators("litert"), *tested_in_whole_models} == set(READERS)


@pytest.mark.parametrize(("match", "dtype", "name"), each(targets=TARGETS + WIDE))
@counts(3, 12)
def test_each_operator_alone(path, match, dtype, name, count):
    for seed in range(min(count, 3) if "LSTM" in name else count):
        assert_agrees(path, build(match, [name], seed, dtype, float_input=seed % 8 == 0), match)


@pytest.mark.parametrize("match", MATCHES)
def test_random_models(path, match):
    @settings(max_examples=150)
    @given(models(match))
    def holds(model):
        assert_agrees(path, model, match)

    holds()


@pytest.mark.parametrize(("match", "dtype", "name"), each([*UNARY, "DEQUANTIZE"]))
def test_all_256_codes(path, match, dtype, name):
    maker, codes = Maker(0, match, dtype), np.arange(256).astype(dtype)
    ops = [maker.make(name, maker.tensor(256)) for _ in range(20 if name == "RSQRT" else 60)]
    for op in ops:
        op.inputs[0].content = codes
    assert_agrees(path, packed(ops), match)


@pytest.mark.parametrize(("match", "dtype", "name"), each([*UNARY, "SOFTMAX"], WIDE))
def test_all_65536_codes(path, match, dtype, name):
    maker = Maker(0, match, dtype)
    codes = maker.random.permutation(2**16).astype(dtype).reshape(-1, 4)
    ops = [maker.make(name, maker.tensor(codes.shape, s)) for s in (None, None, 2**-12, 2**-11)]
    for op in ops:
        op.inputs[0].content = codes & 2**15 - 1 if name == "RSQRT" else codes
    assert_agrees(path, packed(ops), match)


@pytest.mark.parametrize("match", MATCHES)
def test_a_softmax_from_int8_to_int16(path, match):
    maker = Maker(0, match, np.int8)
    ops = [maker.make("SOFTMAX", maker.tensor((500, size))) for size in (1, 2, 10, 100)]
    for op in ops:
        op.output = maker.tensor(op.output.shape, 2**-16, -(2**15), np.int16)
    assert_agrees(path, packed(ops), match)


@pytest.mark.parametrize("match", ["tflite-micro", "litert"])
@pytest.mark.parametrize(
    ("name", "shape", "count"),
    [
        ("SVDF", (1, 1, 2000, 3), 30),
        ("L2_NORMALIZATION", (3000, 2), 5),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", (1, 12, 12, 3), 4),
    ],
)
def test_enough_values_to_meet_ties(path, match, name, shape, count):
    maker = Maker(0, match, np.int8)
    assert_agrees(
        path, packed([maker.make(name, maker.tensor(shape)) for _ in range(count)]), match
    )


@pytest.mark.parametrize(
    ("match", "dtype", "name"), each(["ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"])
)
def test_all_65536_pairs(path, match, dtype, name):
    maker, grids = Maker(0, match, dtype), np.indices((256, 256)).astype(dtype)
    pairs = [[replace(maker.tensor(1), content=grid) for grid in grids] for _ in range(40)]
    assert_agrees(path, packed([maker.binary(name, *pair) for pair in pairs]), match)


@pytest.mark.parametrize(("match", "dtype", "name"), each(["LOGISTIC", "TANH", "SOFTMAX"]))
def test_scales_from_tiny_to_huge(path, match, dtype, name):
    maker = Maker(0, match, dtype)
    inputs = [maker.tensor((8, 100), scale) for scale in np.geomspace(1e-6, 15, 60)]
    assert_agrees(path, packed([maker.make(name, x) for x in inputs]), match)


@pytest.mark.parametrize(
    ("name", "dtype"), [("FULLY_CONNECTED", np.uint8), ("TANH", np.uint8), ("RELU_0_TO_1", np.int8)]
)
def test_what_micro_cannot_run_follows_litert_and_says_so(path, capfd, name, dtype):
    model = build("litert", [name], 1, dtype)
    graph = assert_agrees(path, model, "tflite-micro", runs_on="litert")
    assert f"tflite-micro cannot run {name}" in graph.nodes[-1].caveat
    with pytest.raises(ToolError, match=r"tflite-micro \S+ cannot run"):
        runtime.run(path, "tflite-micro", [model.inputs])
    assert capfd.readouterr() == ("", "")


def test_a_crash_is_an_error_and_the_next_run_works(path, capfd):
    x = Tensor(np.zeros((1, 4), np.int8), (1e-12,))  # a scale that fails one of its assertions
    y = Tensor(x.content, (1 / 256,), (-128,))
    model = packed([Op("SOFTMAX", [x], y, "SoftmaxOptions", {"Beta": 1})])
    path.write_bytes(model.content)
    with pytest.raises(ToolError, match="it crashed"):
        runtime.run(path, "litert", [model.inputs])
    assert capfd.readouterr() == ("", "")
    assert_agrees(path, build("litert", ["ADD"], 0), "litert")


def test_a_missing_runtime_gives_its_install_command(path, monkeypatch):
    monkeypatch.setitem(runtime.RUNNERS, "litert", ("absent-runtime", ""))
    with pytest.raises(ToolError, match=r"absent-runtime is not installed: .*bittrue\[runtimes\]"):
        runtime.run(path, "litert", [{}])
