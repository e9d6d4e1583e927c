"""The tensor-core kernels, against the golden model and before ptxas."""

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import bittrue
from bittrue.errors import InputError
from bittrue.golden.ops.floats import HALVES, HalfLinear
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.rounding import FRACTION_BITS, Requant
from bittrue.golden.reference import accumulators, evaluate
from bittrue.golden.reference.floats import within_tolerance
from bittrue.isa.builder import Builder
from bittrue.isa.compile import compile_layer
from bittrue.isa.kernels import tensor
from bittrue.isa.kernels.tensor_product import TILES
from bittrue.isa.kernels.tensor_tiles import CHUNK, swizzled
from bittrue.isa.ptx.select import emit
from bittrue.isa.targets import target_for
from bittrue.sim.run import run
from support import silicon
from support.code_objects import assert_assembles_alike
from support.judges import run_tool
from support.programs import execute

every_isa = pytest.mark.parametrize("isa", ["ptx", "sass"])
every_wmma = pytest.mark.parametrize("arch", ["gfx1100", "gfx1201"])
every_tile = pytest.mark.parametrize("tile", TILES, ids=lambda t: f"{t.rows}x{t.columns}")


def build(kind, input_shape, weight_shape, rule="q0.31", number=0, skewed=True, **options):
    """A layer whose scales keep most outputs off the clamp, and an input for it."""
    rng = np.random.default_rng(number)
    outputs = weight_shape[0]
    weights = rng.integers(-128, 128, weight_shape)
    x = rng.integers(-128, 128, input_shape, np.int8)
    options["input_zero_point"] = int(rng.integers(-128, 128))
    options["weight_zero_point"] = rng.integers(-128, 128, outputs) if skewed else 0
    sums = accumulators(kind(input_shape, weights, Requant(1, 0), **options), x)
    sums = sums.reshape(-1, outputs)
    requant = Requant.from_scale(50 / np.maximum(sums.std(axis=0), 1), rule)
    bias = -sums.mean(axis=0).astype(int)
    return kind(input_shape, weights, requant, bias=bias, output_zero_point=7, **options), x


def check(layer, x, isa, *arch):
    expected = evaluate(layer, x)
    program = compile_layer(layer, isa, *arch, path="tensor")
    np.testing.assert_array_equal(execute(program, isa, expected, x=x), expected)
    return program


def assert_no_spills(program, folder):
    (folder / "kernel.ptx").write_text(program.text)
    flags = "-arch=sm_90", "--warn-on-spills", "--warning-as-error"
    run_tool("ptxas", *flags, folder / "kernel.ptx", "-o", folder / "kernel.cubin")


@every_isa
@seed(1)
@settings(max_examples=25, deadline=None, database=None)
@given(data=st.data())
def test_a_convolution_equals_the_golden_model(isa, data):
    def pair(lowest, highest):
        return data.draw(st.tuples(st.integers(lowest, highest), st.integers(lowest, highest)))

    channels = data.draw(st.sampled_from([33, 36, 48, 64]))
    layer, x = build(
        Conv2d,
        (data.draw(st.integers(1, 2)), *pair(11, 13), channels),
        (data.draw(st.integers(17, 70)), *pair(1, 3), channels),
        rule=data.draw(st.sampled_from(list(FRACTION_BITS))),
        number=data.draw(st.integers(0, 999)),
        skewed=data.draw(st.booleans()),
        stride=pair(1, 2),
        dilation=pair(1, 2),
        padding=pair(0, 2) + pair(0, 2),
    )
    check(layer, x, isa)


@every_isa
@every_tile
@pytest.mark.parametrize(
    ("kind", "input_shape", "weight_shape", "options"),
    [
        (Linear, (128, 320), (128, 320), {"skewed": False}),
        (Linear, (131, 77), (133, 77), {"rule": "float32"}),
        (Conv2d, (2, 9, 8, 16), (130, 3, 3, 16), {"padding": "same", "rule": "float64"}),
        (Conv2d, (1, 5, 4, 4), (19, 3, 3, 4), {"padding": "same"}),
    ],
)
def test_every_tile_is_exact_and_does_not_spill(
    kind, input_shape, weight_shape, options, tile, isa, monkeypatch, tmp_path
):
    monkeypatch.setattr(tensor, "tiles", lambda product: [tile])
    program = check(*build(kind, input_shape, weight_shape, **options), isa)
    if isa == "ptx":
        assert_no_spills(program, tmp_path)


@every_wmma
@every_tile
@pytest.mark.parametrize("skewed", [False, True])
def test_wmma_is_exact_on_every_tile(arch, tile, skewed, monkeypatch):
    monkeypatch.setattr(tensor, "tiles", lambda product: [tile])
    shapes = ((2, 9, 8, 16), (70, 3, 3, 16)) if skewed else ((1, 5, 4, 4), (130, 3, 3, 4))
    program = check(*build(Conv2d, *shapes, skewed=skewed, padding="same"), "rdna", arch)
    assert "v_wmma_i32_16x16x16_iu8" in program.text
    assert_assembles_alike(program, arch)


def test_rdna2_has_no_tensor_path():
    (node,) = bittrue.load("tensor").nodes
    paths = [compile_layer(node.layer, "rdna", arch).path for arch in ("gfx1030", "gfx1151")]
    assert paths[0] != paths[1] == "tensor"


@every_isa
def test_sums_wrap_as_the_golden_models_do(isa):
    weights, x = np.full((32, 64), 127), np.arange(1024).reshape(16, 64).astype(np.int8)
    layer = Linear(x.shape, weights, Requant(2**30, 24), bias=2**31 - 1, input_zero_point=-3)
    assert len(np.unique(np.sign(evaluate(layer, x)))) == 2
    check(layer, x, isa)


@pytest.mark.parametrize(
    "layer",
    [
        Linear((1, 64), np.ones((64, 64), int), Requant(1, 0)),
        Linear((64, 64), np.ones((64, 64), int), Requant(1, 0), weight_bits=4),
        Conv2d((1, 8, 8, 64), np.ones((64, 1, 1, 32), int), Requant(1, 0), groups=2),
    ],
)
def test_a_layer_that_does_not_suit_is_refused(layer):
    with pytest.raises(InputError, match="the tensor path does not suit"):
        compile_layer(layer, "ptx", path="tensor")


def test_the_benchmark_layer_takes_a_quarter_of_the_compilers_instructions():
    layer, x = build(Conv2d, (1, 32, 32, 32), (32, 3, 3, 32), padding="same")
    program, expected = compile_layer(layer, "ptx"), evaluate(layer, x)
    buffers = {**program.constants, "x": x, "y": ~expected}
    outcome = run(program.text, "ptx", program.launch, buffers)
    np.testing.assert_array_equal(outcome.buffers["y"], expected)
    theirs = silicon.assert_reproduces("bench-conv/kernel.ptx")
    assert program.path == "tensor"
    assert 4 * outcome.instructions <= theirs.instructions


@every_isa
def test_the_built_in_target_takes_the_tensor_path(isa):
    (node,) = bittrue.load("tensor").nodes
    assert compile_layer(node.layer, isa).path == "tensor"


def check_half(dtype, rows, inputs, outputs):
    rng = np.random.default_rng([rows, inputs, outputs])
    weights, bias = rng.normal(size=(outputs, inputs)), rng.normal(size=outputs)
    layer = HalfLinear((rows, inputs), weights, dtype=dtype, bias=bias)
    x = rng.normal(size=(rows, inputs)).astype(layer.input_dtype)
    program = compile_layer(layer, "ptx")
    nans = np.full((rows, outputs), 0x7FFF, np.uint16)
    buffers = {**program.constants, "x": x.view(np.uint16), "y": nans}
    got = run(program.text, "ptx", program.launch, buffers).buffers["y"]
    assert within_tolerance(layer, x, got.view(layer.output_dtype)).all()
    return program


@seed(2)
@settings(max_examples=20, deadline=None, database=None)
@given(st.sampled_from(HALVES), st.integers(1, 70), st.integers(1, 140), st.integers(1, 70))
def test_a_half_linear_of_any_shape_is_within_tolerance(dtype, rows, inputs, outputs):
    check_half(dtype, rows, inputs, outputs)


@every_tile
@pytest.mark.parametrize(("dtype", "inputs"), [("float16", 136), ("bfloat16", 35)])
def test_every_half_tile_is_right_and_does_not_spill(dtype, inputs, tile, monkeypatch, tmp_path):
    monkeypatch.setattr(tensor, "tiles", lambda product: [tile])
    assert_no_spills(check_half(dtype, 130, inputs, 131), tmp_path)


def test_a_matrix_in_shared_memory_covers_every_bank():
    k = Builder("banks", 32)
    for top in range(0, 256, 8):
        for byte in range(0, 64, CHUNK):
            places = [swizzled(k.constant(top + n), k.constant(byte)).operand for n in range(8)]
            assert sorted(place % 128 for place in places) == list(range(0, 128, CHUNK))


def test_an_unknown_intrinsic_is_named():
    k = Builder("odd", 32)
    k.intrinsic("teleport")
    with pytest.raises(InputError, match="PTX has no instruction for the intrinsic teleport"):
        emit(k.finish(), target_for("ptx"))
