"""The rarer fields of the schema, and the edges of what each runtime's kernels accept."""

import re
from dataclasses import replace

import numpy as np
import pytest
import tflite

from bittrue.check.runtimes import tflite as runtime
from bittrue.errors import InputError, ToolError
from bittrue.golden.importers.tflite import MATCHES, read_model
from support.tflite_models import Maker, assert_agrees, packed
from support.tflite_writer import Op, Tensor, constant, model

pytest.importorskip("ai_edge_litert")
pytest.importorskip("tflite_micro")

MAKER = Maker(0, "litert", np.int8)
INT32, INT64 = tflite.TensorType.INT32, tflite.TensorType.INT64


def codes(*shape, scale=0.1, zero_point=3):
    return MAKER.tensor(shape, scale, zero_point)


def weights(*shape):
    return replace(codes(*shape, scale=0.002, zero_point=0), constant=True)


def arg_max(axis_type, dtype, option):
    y = Tensor(np.zeros((1, 4, 2), dtype), (), ())
    return Op("ARG_MAX", [X, constant([1], axis_type)], y, "ArgMaxOptions", {"OutputType": option})


def dense(x=None, bias=None, y=None, options=None, **fields):
    inputs = [x or codes(2, 8), replace(weights(3, 8), fields=fields), bias]
    return Op("FULLY_CONNECTED", inputs, y or codes(2, 3), "FullyConnectedOptions", options or {})


def pool(name, y):
    options = {"FilterHeight": 2, "FilterWidth": 2, "StrideH": 2, "StrideW": 2}
    return Op(name, [X], y, "Pool2DOptions", options)


X = codes(1, 4, 4, 2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


@pytest.mark.parametrize("match", MATCHES)
@pytest.mark.parametrize("field", ["old", "new"])
def test_either_field_of_an_operator_code_is_enough(path, match, field):
    ops = [Op("MUL", [X, codes(*X.shape)], codes(*X.shape, scale=1), "MulOptions")]
    content = model(*ops, code_fields=[field])
    assert assert_agrees(path, replace(packed(ops), content=content), match).nodes[0].caveat is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (model(dense(), version=2), "its schema is version 2"),
        (model(dense(), metadata=["other", "COMPRESSION_METADATA"]), "compressed weights"),
        (model(dense(IsVariable=True)), "variable weights"),
        (model(dense(replace(codes(2, 8), fields={"IsVariable": True}))), "variable input"),
        (model(dense(replace(codes(2, 8), fields={10: 1}))), "input in an external buffer"),
        (model(dense(Type=19)), "int2 weights"),
        (model(dense(options={5: b"spec"})), "a quant_spec"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_field_that_is_not_followed_is_named(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_model(path, layer=0)


@pytest.mark.parametrize("match", MATCHES)
def test_options_that_int8_kernels_do_not_read(path, match):
    options = {"QuantizedBiasType": INT64, "AsymmetricQuantizeInputs": True, 5: b""}
    assert_agrees(path, packed([dense(options=options)]), match)


@pytest.mark.parametrize(
    "op",
    [
        pool("MAX_POOL_2D", codes(1, 2, 2, 2, scale=0.2)),
        pool("AVERAGE_POOL_2D", codes(1, 2, 2, 2, zero_point=9)),
        Op("PAD", [X, constant([[0, 0], [1, 2], [0, 1], [0, 0]], np.int64)], codes(1, 7, 5, 2)),
        arg_max(np.int32, np.int64, INT64),
        arg_max(np.int64, np.int32, INT32),
        Op("CONCATENATION", [X] * 11, codes(11, 4, 4, 2), "ConcatenationOptions"),
        Op("TRANSPOSE", [X, constant([0, -1, 1, 2])], codes(1, 2, 4, 4)),
        Op("TRANSPOSE", [codes(*[2] * 6), constant([5, 4, 3, 2, 1, 0])], codes(*[2] * 6)),
        Op("EXPAND_DIMS", [X, constant([0], np.int64)], codes(1, *X.shape)),
        Op(
            "SOFTMAX",
            [X],
            codes(*X.shape, scale=1.0005 / 256, zero_point=-128),
            "SoftmaxOptions",
            {"Beta": 1},
        ),
    ],
    ids=lambda op: op.name,
)
def test_what_only_litert_runs_has_a_caveat_under_micro(path, op):
    graph = assert_agrees(path, packed([op]), "tflite-micro", runs_on="litert")
    assert f"tflite-micro cannot run {op.name}" in graph.nodes[-1].caveat
    assert read_model(path, match="litert").nodes[-1].caveat is None


@pytest.mark.parametrize(
    ("op", "what"),
    [
        (dense(bias=Tensor(np.int32([1, 2, 3]), constant=True)), "a bias on another scale"),
        (Op("PAD", [codes(*[1] * 6), constant([[1, 0]] * 6)], codes(*[2] * 6)), "PAD on 6 axes"),
        (
            Op(
                "CONV_2D",
                [X, weights(2, 1, 1, 2)],
                codes(*X.shape),
                "Conv2DOptions",
                {"StrideH": 1, "StrideW": 1},
            ),
            "CONV_2D without a bias",
        ),
    ],
)
def test_what_litert_cannot_run_has_a_caveat(path, op, what):
    path.write_bytes(model(op))
    assert f"litert cannot run {what}" in read_model(path, match="litert").nodes[-1].caveat
    with pytest.raises(ToolError, match="failed to prepare"):
        runtime.run(path, "litert", [packed([op]).inputs])


@pytest.mark.parametrize(
    "op",
    [
        Op("RESHAPE", [X, constant([2, -1])], codes(16, 2)),
        Op("RESHAPE", [X], codes(16, 2), "ReshapeOptions", {"NewShape": np.int32([2, 16])}),
        Op("SQUEEZE", [codes(1, 4, 1)], codes(4, 1), "SqueezeOptions"),
        Op("EXPAND_DIMS", [X, constant([-1])], codes(1, *X.shape)),
        Op("MEAN", [X, constant([1])], codes(1, 4, 2), "ReducerOptions", {"KeepDims": True}),
        Op("MEAN", [X, constant([1])], codes(1, 1, 4, 2), "ReducerOptions"),
        dense(codes(1, 2, 8), y=codes(1, 2, 3)),
        dense(codes(1, 2, 8), options={"KeepNumDims": True}),
    ],
    ids=lambda op: op.name,
)
def test_a_declared_shape_that_litert_would_replace(path, op):
    path.write_bytes(model(op))
    *_, theirs = runtime.run(path, "litert", [packed([op]).inputs])[0].tensors.values()
    with pytest.raises(InputError, match=re.escape(f"it computes shape {theirs.shape}, but")):
        read_model(path, match="litert")


def test_an_output_type_that_litert_would_replace(path):
    ops = [arg_max(np.int32, np.int32, INT64)]
    assert_agrees(path, packed(ops), "tflite-micro")
    with pytest.raises(InputError, match="output_type int64, but an int32 output"):
        read_model(path, match="litert")
