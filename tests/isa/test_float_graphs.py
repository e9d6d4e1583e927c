from dataclasses import replace

import numpy as np
import pytest

import bittrue
from bittrue import (
    FloatAdd,
    FloatConv2d,
    FloatLinear,
    FloatMul,
    FloatRelu,
    HalfLinear,
    InputError,
    build_graph,
    simulate,
)
from bittrue.backends.base import Execution
from bittrue.check import stimulus
from bittrue.check.compare import first_mismatch
from bittrue.isa.fusion import compile
from bittrue.isa.targets import ISAS
from support.programs import every_text_target, judge
from support.sass_tools import inspect

SHAPE = (3, 50)
ADD, MUL, RELU = FloatAdd(SHAPE), FloatMul(SHAPE), FloatRelu(SHAPE)
BUILT_INS = ["conv2d_f32", "linear_f32", "fused"]
SIGNALLING_NAN = 0x7F800001
SPECIAL = np.array(
    [0, 1, 0x7FFFFF, 0x800000, 0x3F7FFFFF, 0x7F7FFFFF, 0x7F800000, 0x7FC00000, SIGNALLING_NAN],
    np.uint32,
)


def awkward(rng, shape, scale=0, share=0.1):
    values = np.ldexp(rng.normal(size=shape), scale).astype(np.float32)
    special = rng.choice(SPECIAL, shape) | rng.integers(2, size=shape, dtype=np.uint32) << 31
    return np.where(rng.random(shape) < share, special.view(np.float32), values)


def passes(target, backends=ISAS, **options):
    report = simulate(target, backends, **options)
    assert report, str(report)
    return report


@pytest.mark.parametrize("seed", range(12))
def test_random_weighted_layers(seed):
    rng = np.random.default_rng(seed)
    scale = -66 * (seed % 2)  # whose products are denormal
    groups, depth, each, rows, columns = rng.integers(1, [3, 20, 4, 4, 4]).tolist()
    bias = awkward(rng, groups * each, 2 * scale) if seed % 4 < 2 else None
    weights = awkward(rng, (groups * each, rows, columns, depth), scale, 0.01)
    if seed % 3:
        stride, dilation, pad = rng.integers([1, 1, 0], 3).tolist()
        options = {"stride": stride, "dilation": dilation, "padding": pad, "groups": groups}
        layer = FloatConv2d((2, 5, 6, groups * depth), weights, bias=bias, **options)
    else:
        layer = FloatLinear((9, depth), weights[:, 0, 0], bias=bias)
    x = awkward(rng, layer.input_shape, scale, 0.01)
    passes(layer, input=x, arch=("gfx1100", "gfx1030")[seed // 6])


@pytest.mark.parametrize("layer", [ADD, MUL, RELU], ids=lambda layer: layer.kind)
def test_each_instruction_on_special_values(layer):
    rng = np.random.default_rng(0)
    given = {key: awkward(rng, (12, 50), share=0.8) for key in ("input", "input_0", "input_1")}
    passes(layer, input=given)


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_in_any_order(seed):
    rng = np.random.default_rng(seed)
    layers = {"t0": (FloatAdd(SHAPE, SHAPE[1:]), "a", "row")}
    choices = [ADD, ADD, MUL, MUL, RELU, FloatLinear(SHAPE, rng.normal(size=(50, 50)))]
    for n in range(1, 9):
        layer = choices[rng.integers(5 + seed % 2)]
        others = [str(rng.choice(["a", *layers])) for _ in layer.other_shapes]
        layers[f"t{n}"] = (layer, f"t{n - 1}", *others)
    shuffled = {str(name): layers[name] for name in rng.permutation(list(layers))}
    graph = build_graph(shuffled, ["a", "row"], ["t8", f"t{seed}"])
    share = 0.003 if seed % 2 else 0.2
    given = {"input_0": awkward(rng, SHAPE, 0, share), "input_1": awkward(rng, 50, 0, share)}
    passes(graph, input=given)


def test_air_alone_flushes_denormals():
    x = np.full((1, 4), 1e-40, np.float32)
    outputs = passes(FloatRelu((1, 4)), input=x).outputs
    assert [outputs[isa].any() for isa in ISAS] == [True, True, True, False]


def test_a_chain_is_one_kernel_and_only_its_result_counts():
    (stage,) = compile(bittrue.load("fused"), "sass")
    assert [stage.program.text.count(op) for op in ("FMUL", "FADD", "FMNMX", "STG")] == [1] * 4
    assert {row.compared for row in passes("fused").backends.values()} == {1000}


def test_a_chain_splits_at_the_buffer_limit():
    layers = {f"t{n + 1}": (ADD, f"t{n}", f"x{n}") for n in range(40)}
    graph = build_graph(layers, ["t0", *(f"x{n}" for n in range(40))], ["t40"])
    assert [len(compile(graph, isa)) for isa in ("ptx", "air")] == [1, 2]
    passes(graph, "air")


@pytest.mark.parametrize("isa", ["sass", "rdna"])
def test_a_chain_splits_when_registers_run_out(isa):
    """The values of the way up are all live at the top."""
    layers = {f"t{n + 1}": (ADD, f"t{n}", "t0") for n in range(270)}
    layers |= {f"t{n + 1}": (ADD, f"t{n}", f"t{540 - n}") for n in range(270, 540)}
    graph = build_graph(layers, ["t0"], ["t540"])
    assert len(compile(graph, isa)) > 1
    passes(graph, isa)


@pytest.mark.parametrize(
    ("golden", "got", "equal"), [(0.0, -0.0, False), (np.nan, -np.nan, True), (np.nan, 1, False)]
)
def test_nans_are_a_class_and_zeros_are_not(golden, got, equal):
    graph = bittrue.load(RELU)
    tensors = ({1: np.full((1, *SHAPE), value, np.float32)} for value in (golden, got))
    assert (first_mismatch(graph, next(tensors), Execution(next(tensors))) is None) == equal


def test_a_wrong_instruction_is_caught_and_traced(monkeypatch):
    from bittrue.isa.kernels import floats

    monkeypatch.setitem(floats._INSTRUCTIONS, FloatMul, lambda a, b: a + b)
    mismatch = simulate("fused", "ptx").backends["ptx"].mismatch
    assert (mismatch.layer, "st.global" in mismatch.stored_by) == (2, True)


@every_text_target
@pytest.mark.parametrize("name", BUILT_INS)
def test_the_judge_accepts_a_kernel(name, target):
    (stage,) = compile(name, *target)
    judge(stage.program.text, *target)


@pytest.mark.parametrize(("name", "mnemonic"), [("conv2d_f32", "FFMA"), ("fused", "FMNMX")])
def test_nvdisasm_reads_a_kernel(name, mnemonic):
    (stage,) = compile(name, "sass")
    assert mnemonic in inspect(stage.program.files()["kernel.cubin"], "nvdisasm")


def test_backends_that_do_not_apply(tmp_path):
    report = passes("linear_f16", "all")
    assert list(report.backends) == ["ptx"]
    assert list(report.to_json()["inapplicable"]) == ["rtl", "sass", "rdna", "air"]
    assert str(report).count("N/A") == 4
    for refused in (
        lambda: simulate("fused", "rtl,ptx"),
        lambda: bittrue.generate("fused", "rtl", tmp_path),
        lambda: bittrue.synthesize("fused"),
    ):
        with pytest.raises(InputError, match="the RTL is integer-only"):
            refused()
    with pytest.raises(InputError, match="only ptx has"):
        simulate("linear_bf16", "sass")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_chain_of_half_layers(dtype):
    rng = np.random.default_rng(0)
    first, second = (HalfLinear(SHAPE, rng.normal(size=(50, 50)), dtype=dtype) for _ in range(2))
    graph = build_graph({"h": (first, "x"), "y": (second, "h")}, ["x"], ["y"])
    passes(graph, "ptx", input=awkward(rng, (30, 50), share=0.01))
    golden = stimulus.golden_tensors(graph, None, 0)
    right = Execution(golden)
    assert first_mismatch(graph, golden, right) is None
    assert (
        first_mismatch(graph, golden, replace(right, tensors={**golden, 2: -golden[2]})).layer == 1
    )


@pytest.mark.parametrize("isa", ISAS)
def test_generated_files_run_again_with_nans(isa, tmp_path):
    x = np.array([[np.nan, 1], [1e-40, 0]], np.float32)
    listing, *_ = bittrue.generate(FloatLinear((2, 2), [[1, 2]]), isa, tmp_path, input=x)
    launch, inputs, expected = (tmp_path / n for n in ("launch.json", "inputs.npz", "expected.npz"))
    assert bittrue.run(listing, launch, inputs, expect=expected)
