"""Each table against onnxruntime, over every input."""

import numpy as np
import pytest

from bittrue.golden.importers.onnx import functions, read_model, tables
from support.onnx_steps import CURVES, reals
from support.onnx_writer import Writer, assert_agrees, differences


def every_code(dtype, rows=1):
    bounds = np.iinfo(dtype)
    return np.tile(np.arange(bounds.min, bounds.max + 1).astype(dtype), (1, rows, 1))


def check(folder, dtype, make, rows=1, seed=0):
    """`make` turns a float value into another. Returns the caveats."""
    w, codes = Writer(dtype=dtype, seed=seed, opset=20), every_code(dtype, rows)
    y = make(w, w.real(w.input(codes.shape)))
    w.output(w.quantize(y, w.value(codes.shape)))
    caveats = assert_agrees(w.save(folder), [codes])
    assert set(caveats) <= {tables.CAVEAT}
    assert max(node.bound for node in read_model(w.save(folder)).nodes) <= 1
    return caveats


def number(w, value):
    return w.constant(np.float32(value))


def erf_gelu(w, x):
    curve = w.node("Add", [w.node("Erf", [w.node("Div", [x, number(w, 2**0.5)])]), number(w, 1)])
    return w.node("Mul", [w.node("Mul", [x, curve]), number(w, 0.5)])


def relu6_swish(w, x):
    gate = w.node("Clip", [w.node("Add", [x, number(w, 3)]), number(w, 0), number(w, 6)])
    return w.node("Div", [w.node("Mul", [x, gate]), number(w, 6)])


def without_nans(w, x):
    root = w.node("Sqrt", [x])
    return w.node("Where", [w.node("IsNaN", [root]), number(w, 1), root])


RUNS = {
    **{kind: lambda w, x, kind=kind: w.node(kind, [x]) for kind in [*CURVES, "Sigmoid", "Tanh"]},
    "tanh GELU": lambda w, x: w.node("Gelu", [x], approximate="tanh"),
    "Microsoft's Gelu": lambda w, x: w.node("Gelu", [x], "com.microsoft"),
    "QuickGelu": lambda w, x: w.node("QuickGelu", [x], "com.microsoft"),
    "GELU spelled out": erf_gelu,
    "hard swish spelled out": relu6_swish,
    "SiLU": lambda w, x: w.node("Mul", [x, w.node("Sigmoid", [x])]),
    "a power": lambda w, x: w.node("Pow", [x, number(w, 1.5)]),
    "a cube": lambda w, x: w.node("Pow", [x, w.constant(3)]),
    "RSQRT": lambda w, x: w.node("Div", [number(w, 1), w.node("Sqrt", [x])]),
    "a condition": lambda w, x: w.node(
        "Where", [w.node("Less", [x, number(w, 1)]), x, number(w, 0)]
    ),
    "no NaNs": without_nans,
}


@pytest.mark.parametrize("name", RUNS)
def test_unary(tmp_path, name):
    check(tmp_path, np.int16, RUNS[name])
    found = [
        check(tmp_path, dtype, RUNS[name], seed=n) for n, dtype in enumerate([np.int8, np.uint8])
    ]
    assert [] in found  # a caveat is rare at 8 bits


PER_CHANNEL = {
    "BatchNormalization": lambda w, n: [reals(w, n, low) for low in (-2, -2, -2, 0.1)],
    **dict.fromkeys(["PRelu", "Sub", "Div", "Max", "Add"], lambda w, n: [reals(w, (n, 1))]),
}


@pytest.mark.parametrize("kind", PER_CHANNEL)
@pytest.mark.parametrize("channels", [5, 300])
def test_a_constant_for_each_channel(tmp_path, kind, channels):
    def make(w, x):
        return w.node(kind, [x, *PER_CHANNEL[kind](w, channels)])

    assert not check(tmp_path, np.int8, make, channels)


@pytest.mark.parametrize("kind", ["Sub", "Div", "Max", "Min", "PRelu", "Sum"])
def test_every_pair(tmp_path, kind):
    w, codes = Writer(), every_code(np.int8, 256)
    a, b = (w.input(codes.shape) for _ in range(2))
    w.output(w.between(kind, [a, b], w.value(codes.shape)))
    assert not assert_agrees(w.save(tmp_path), [codes, codes.swapaxes(1, 2).copy()])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_the_fused_forms(tmp_path, dtype):
    w, codes = Writer("qoperator", dtype), every_code(dtype, 2)
    x = w.operator("LeakyRelu", [w.input(codes.shape)], w.value(codes.shape), alpha=0.3)
    other, y = w.stored(w.codes(codes.shape)), w.value(codes.shape)
    names = [w.constant([[True], [False]]), x.name, *x.parameters, other.name, *other.parameters]
    w.output(w.named(y, w.node("QLinearWhere", [*names, *y.parameters], "com.microsoft")))
    assert not assert_agrees(w.save(tmp_path), [codes])


def test_a_wrong_function_is_seen(tmp_path, monkeypatch):
    w, codes = Writer(opset=20), every_code(np.int8)
    w.output(
        w.between("Gelu", [w.input(codes.shape, 0.03)], w.value(codes.shape, 0.01, np.int8(0)))
    )
    monkeypatch.setitem(functions.FUNCTIONS, "erf", functions.FUNCTIONS["tanh"])
    assert differences(w.save(tmp_path), [codes])[0][1].max() > 1
