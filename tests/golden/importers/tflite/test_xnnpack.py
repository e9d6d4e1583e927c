"""Each rule of LiteRT's default interpreter against the real one, on values near its ties."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest

import bittrue
from bittrue.check.runtimes import tflite as runtime
from bittrue.errors import ToolError
from bittrue.golden.importers.tflite import read_model
from bittrue.golden.quant import libm
from support.tflite_models import Maker, assert_agrees, packed
from support.tflite_writer import Op, Tensor, constant

pytest.importorskip("ai_edge_litert")

TYPES = pytest.mark.parametrize("dtype", [np.int8, np.uint8])
WEIGHTED = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"]
MAKER = Maker(0, "xnnpack", np.int8)
X = MAKER.tensor((1, 2, 2, 2), 0.1, 0)
WINDOW = {"StrideH": 1, "StrideW": 1}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def assert_exact(path, ops):
    """Also that the model tells the default interpreter from the reference kernels."""
    graph = assert_agrees(path, packed(ops), "xnnpack")
    assert [node.caveat for node in graph.nodes if node.caveat] == []
    with pytest.raises(AssertionError, match="differ"):
        assert_agrees(path, packed(ops), "litert", runs_on="xnnpack")
    return graph


def small_sums(maker, name):
    """A layer with a large scale, at which one sum in a few is at a tie of some rule."""
    x = maker.tensor((1, 12, 12, maker.pick(3, 8, 19, 32)), zero_point=maker.low + 128)
    x.content[:] = x.zero_point[0] + maker.random.integers(-1, 2, x.shape)
    op = maker.make(name, x)
    for bias in filter(None, op.inputs[2:]):
        bias.content[:] //= 200
    op.output.scale = (x.scale[0] * op.inputs[1].scale[0] * maker.pick(2, 6, 7.3),)
    return op


@TYPES
@pytest.mark.parametrize("name", WEIGHTED)
def test_weighted_layers(path, name, dtype):
    maker = Maker(1, "xnnpack", dtype)
    ops = [small_sums(maker, name) for _ in range(60)]
    graph = assert_agrees(path, packed(ops), "xnnpack")
    assert {node.layer.requant.rule for node in graph.nodes} >= {"float32"}
    assert_exact(path, [op for op, node in zip(ops, graph.nodes, strict=True) if not node.caveat])


@TYPES
@pytest.mark.parametrize("name", [*WEIGHTED, "ADD", "MUL", "MAX_POOL_2D"])
def test_an_activation_bound_at_a_tie(path, name, dtype):
    maker, ops = Maker(2, "xnnpack", dtype), []
    for steps in np.arange(20) + 0.5:
        activation, bound = maker.pick((2, 1), (3, 6))
        op = maker.make(name, maker.tensor((1, 6, 6, 4), bound / steps))
        op.options["FusedActivationFunction"], op.output.scale = activation, (bound / steps,)
        ops.append(op)
    assert_agrees(path, packed(ops), "xnnpack")


@TYPES
def test_quantizing_floats(path, dtype):
    maker = Maker(3, "xnnpack", dtype)
    ops = [maker.from_float(maker.tensor((4, 251))) for _ in range(40)]
    ops[0].inputs[0].content[0, :6] = np.inf, -np.inf, 3e9, -3e9, 4e4, -4e4
    assert_exact(path, ops)


def before_a_square(maker, name, x):
    """Operators that XNNPACK folds into one table with the square after them, and others."""
    y, plain = maker.tensor(x.shape, 0.05), {"FusedActivationFunction": 0}
    one = replace(maker.tensor((1,), 0.01), constant=True)
    floats = Tensor(np.zeros(x.shape, np.float32), (), ())
    window = WINDOW | {"FilterHeight": 1, "FilterWidth": 1}
    return {
        "nothing": [],
        "TANH": [maker.make("TANH", x)],
        "QUANTIZE": [Op("QUANTIZE", [x], y)],
        "floats": [maker.from_float(y)],
        "conversions": [Op("DEQUANTIZE", [x], floats), Op("QUANTIZE", [floats], y)],
        "RELU": [Op("RELU", [x], y)],
        "ADD": [Op("ADD", [x, maker.tensor(x.shape)], y, "AddOptions", plain)],
        "clamped ADD": [
            Op("ADD", [x, maker.tensor(x.shape)], y, "AddOptions", {"FusedActivationFunction": 1})
        ],
        "ADD of one": [Op("ADD", [one, x], y, "AddOptions", plain)],
        "ADD to itself": [Op("ADD", [x, x], y, "AddOptions", plain)],
        "TANH, ADD to itself": [
            t := maker.make("TANH", x),
            Op("ADD", [t.output] * 2, y, "AddOptions", plain),
        ],
        "two readers": [Op("QUANTIZE", [x], y), Op("TANH", [y], maker.tensor(x.shape))],
        "MAX_POOL_2D": [Op("MAX_POOL_2D", [x], maker.like(x, x.shape), "Pool2DOptions", window)],
    }[name]


@TYPES
@pytest.mark.parametrize(
    "name",
    [
        *("nothing", "TANH", "QUANTIZE", "floats", "conversions", "RELU", "MAX_POOL_2D"),
        *(
            "ADD",
            "clamped ADD",
            "ADD of one",
            "ADD to itself",
            "TANH, ADD to itself",
            "two readers",
        ),
    ],
)
def test_a_tensor_times_itself(path, name, dtype):
    maker, ops = Maker(10, "xnnpack", dtype), []
    for _ in range(30):
        x = maker.tensor((1, 16, 16, 4), 0.05)
        ops += (before := before_a_square(maker, name, x))
        x = before[0 if name == "two readers" else -1].output if before else x
        y = maker.tensor(x.shape, x.scale[0] ** 2 * maker.pick(2, 8, 10, 50))
        ops.append(Op("MUL", [x, x], y, "MulOptions", maker.activation()))
    assert_agrees(path, packed(ops), "xnnpack")


@pytest.mark.parametrize(("name", "value"), [("ADD", 0), ("SUB", 0), ("MUL", 0), ("MUL", 1)])
def test_a_constant_that_changes_nothing_but_the_scale(path, name, value):
    x, one = MAKER.tensor((16, 16), 0.05), Tensor(np.int8([value]), constant=True)
    ops = [Op(name, pair, MAKER.tensor(x.shape, 0.1)) for pair in ([x, one], [one, x])]
    assert_agrees(path, packed(ops), "xnnpack")


def every_sum(maker, count):
    """A MEAN whose rows have each possible sum."""
    sums = np.arange(255 * count + 1)[:, None]
    rows = ((sums + np.arange(count)) // count + maker.low).astype(maker.dtype)
    x = replace(maker.tensor(1, zero_point=maker.between(0, 255) + maker.low), content=rows)
    ratio = maker.pick(1, 1, 0.5, 2 / 3, 0.4, 3, maker.random.uniform(0.05, 2))
    y = maker.tensor(len(rows), x.scale[0] * ratio, maker.between(0, 255) + maker.low)
    return Op("MEAN", [x, constant([1])], y, "ReducerOptions")


@TYPES
def test_a_mean_at_every_sum(path, dtype):
    maker = Maker(4, "xnnpack", dtype)
    ops = [every_sum(maker, count) for count in (1, 2, 3, 6, 10, 36, 49, 64, 100) for _ in range(8)]
    graph = assert_exact(path, ops)
    assert len(ops) < len(graph.nodes) < 3 * len(ops)  # some need two means, and some do not


@pytest.mark.parametrize("backends", ["ptx,sass,rdna,air", "rtl"])
def test_a_mean_at_every_sum_on_the_backends(path, backends):
    maker = Maker(5, "xnnpack", np.int8)
    model = packed([every_sum(maker, count) for count in (2, 4, 6, 6)])
    graph = assert_agrees(path, model, "xnnpack")
    assert len(graph.nodes) > 4
    assert any(getattr(node.layer, "bias", 0) for node in graph.nodes)
    inputs = {f"input_{n}": x for n, x in enumerate(model.inputs.values())}
    report = bittrue.simulate(path, backends, match="xnnpack", input=inputs)
    assert report.passed, str(report)


def test_a_mean_of_millions_has_a_bounded_caveat(path):
    x = MAKER.tensor((2, 2**21 + 6), 0.1, 100)
    op = Op("MEAN", [x, constant([1])], MAKER.tensor(2, 0.1, 90), "ReducerOptions")
    (node,) = assert_agrees(path, packed([op]), "xnnpack").nodes
    assert node.bound == 1


@TYPES
def test_softmax(path, dtype):
    maker = Maker(6, "xnnpack", dtype)
    shapes = [(30_000, 10)] * 6 + [(50, 1), (50, 512), (50, 2000)]
    ops = [maker.make("SOFTMAX", maker.tensor(shape)) for shape in shapes]
    ops[0].output.scale = (1.0005 / 256,)
    assert_exact(path, ops)


@TYPES
def test_a_softmax_share_just_below_a_half(path, dtype):
    """Adding 1/2 in float32, as only the uint8 kernel does, takes that share up to 1."""
    maker, ops = Maker(7, "xnnpack", dtype), []
    for nudge in range(1, 30):
        x = maker.tensor((1, 512), nudge * 2.0**-25)
        x.content[:], x.content[0, -1] = 1, 0
        ops.append(maker.make("SOFTMAX", x))
    assert_agrees(path, model := packed(ops), "xnnpack")
    inputs = {f"input_{n}": x for n, x in enumerate(model.inputs.values())}
    assert bittrue.simulate(path, "ptx", match="xnnpack", input=inputs).passed


def test_expf_is_the_c_librarys():
    expf = ctypes.CDLL("libm.so.6").expf
    expf.restype, expf.argtypes = ctypes.c_float, [ctypes.c_float]
    x = np.random.default_rng(0).uniform(-110, 95, 100_000).astype(np.float32)
    theirs = np.float32([expf(value) for value in x])
    np.testing.assert_array_equal(libm.expf(x), theirs)
    assert (np.exp(x[x < 0].astype(np.float64)).astype(np.float32) != theirs[x < 0]).any()


@TYPES
@pytest.mark.parametrize(
    "name", [*WEIGHTED, "ADD", "SUB", "MUL", "MEAN", "QUANTIZE", "LOGISTIC", "TANH", "MAX_POOL_2D"]
)
def test_what_xnnpack_leaves_to_the_built_in_kernels(path, name, dtype):
    maker, ops = Maker(8, "xnnpack", dtype), []
    for _ in range(40):
        x = maker.tensor((1, maker.pick(1, 9), maker.pick(1, 8), maker.pick(3, 16, 35)))
        ops.append(small_sums(maker, name) if name in WEIGHTED else maker.make(name, x))
        (ops[-1].inputs[0] if name in WEIGHTED else x).axis = 3  # which XNNPACK does not take
    graph = assert_agrees(path, packed(ops), "xnnpack")
    assert not any(
        node.layer.requant.rule == "float32" for node in graph.nodes if node.layer.requant
    )


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "QUANTIZE"])
def test_scale_ratios_at_the_ends_of_what_xnnpack_takes(path, name):
    maker, ops = Maker(9, "xnnpack", np.int8), []
    for power in -17, -16, -11, -10, -9, -8, 7, 8, 9:
        for nudge in 0.999, 1, 1.001:
            a, b = maker.tensor((64, 64), 2.0**power * nudge), maker.tensor((64, 64), 1.0)
            if power > 0:  # so that no result leaves 16 bits
                for x in a, b:
                    x.content[:], x.zero_point = x.content % 15 - 7, (0,)
            operands = [a] if name == "QUANTIZE" else [a, b]
            ops.append(Op(name, operands, maker.tensor(a.shape, 1.0)))
    graph = assert_agrees(path, packed(ops), "xnnpack")
    assert ("overflows 16 bits" in (graph.nodes[-1].caveat or "")) == (name in ("ADD", "MUL"))


def convolution(name, weight_scales=(0.1,), bias_scales=(0.01,), scale=1.0, **options):
    shape, axis = ((2, 1, 1, 2), 0) if name == "CONV_2D" else ((1, 1, 1, 2), 3)
    weights = Tensor(np.ones(shape, np.int8), weight_scales, (0,) * len(weight_scales), axis, True)
    bias = Tensor(np.int32([1, 2]), bias_scales, (0,) * len(bias_scales), constant=True)
    return Op(
        name,
        [X, weights, bias][: 3 if bias_scales else 2],
        MAKER.tensor(X.shape, scale),
        f"{'Depthwise' * bool(axis)}Conv2DOptions",
        WINDOW | options,
    )


@pytest.mark.parametrize(
    ("op", "what"),
    [
        (convolution("CONV_2D", scale=1e-5), "a scale of 256 or more"),
        (convolution("CONV_2D", weight_scales=(0.1, 0.2)), "a bias and weights of which"),
        (convolution("CONV_2D", bias_scales=()), "CONV_2D without a bias"),
        (convolution("DEPTHWISE_CONV_2D", bias_scales=(), DepthMultiplier=1), "DEPTHWISE"),
        (convolution("DEPTHWISE_CONV_2D", DepthMultiplier=2), "a depth_multiplier"),
        (
            Op("TRANSPOSE", [X, constant([0, 2, 1, 3])], MAKER.tensor(X.shape, 0.2)),
            "TRANSPOSE onto",
        ),
        (
            Op("MEAN", [MAKER.tensor([2] * 7), constant([6])], MAKER.tensor([2] * 6)),
            "MEAN on 7 axes",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_default_interpreter_cannot_run_has_a_caveat(path, op, what):
    path.write_bytes((model := packed([op])).content)
    assert f"xnnpack cannot run {what}" in read_model(path, match="xnnpack").nodes[-1].caveat
    with pytest.raises(ToolError, match="cannot run"):
        runtime.run(path, "xnnpack", [model.inputs])


@pytest.mark.long
@pytest.mark.parametrize("name", ["kws", "resnet8", "vww", "ad", "tinyconv"])
def test_real_models_equal_it_in_every_tensor_on_every_backend(request, name):
    folder = request.getfixturevalue("examples" if name == "tinyconv" else "models")
    model, x = folder / f"{name}.tflite", np.load(folder / f"{name}.npz")["input"][:2]
    report = bittrue.simulate(model, match="xnnpack", input=x, against_runtime=True)
    assert (report.passed, list(report.caveats), len(report.backends)) == (True, [], 5), str(report)
    assert report.runtime.compared == report.backends["ptx"].compared
