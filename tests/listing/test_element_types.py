"""Buffers and scalars whose types contradict the kernel are refused, and no others."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.errors import InputError
from support import fresh, hip, judges, scale, silicon
from support.air import air_module
from support.scale import X, copy

FORMS = ["ptx", "clang.ptx", "sass", "gfx1100.s", "gfx1030.s"]
VECTOR = (
    "ld.global.v4.f32 {%v0, %v1, %v2, %v3}, [%x]; "
    + "".join(f"mul.f32 %v{n}, %v{n}, %f; " for n in range(4))
    + "st.global.v4.f32 [%y], {%v0, %v1, %v2, %v3};"
)
AIR_SCALE = """
  %at = getelementptr float, ptr addrspace(1) %x, i32 %gid
  %value = load float, ptr addrspace(1) %at
  %by = load float, ptr addrspace(2) %factor
  %product = fmul float %value, %by
  store float %product, ptr addrspace(1) %at
  ret void
"""


def recorded(case, form, arrays=None, argument=None):
    launch, inputs = silicon.read_fields(case), silicon.read_arrays(case, "inputs")
    inputs |= {name: inputs[name].astype(dtype) for name, dtype in (arrays or {}).items()}
    if argument:
        launch["args"][argument[0]] = argument[1]
    return bittrue.run(silicon.ROOT / case / f"kernel.{form}", launch, inputs, max_steps=10**5)


@pytest.mark.parametrize("listing", silicon.LISTINGS)
def test_every_recording_passes(listing):
    folder = (silicon.ROOT / listing).parent
    files = {"launch": "launch.json", "inputs": "inputs.npz", "expect": "expected.npz"}
    report = bittrue.run(silicon.ROOT / listing, **{k: folder / v for k, v in files.items()})
    assert report, str(report)
    assert report.compared


@pytest.mark.parametrize("isa", ["ptx", "sass", "rdna", "air"])
@pytest.mark.parametrize("target", ["linear", "dot", "int4", "conv2d", "linear_f32", "fused"])
def test_generated_kernels_need_no_dtypes_and_refuse_numpys_defaults(tmp_path, isa, target):
    bittrue.generate(target, isa, tmp_path)
    for path in tmp_path.rglob("launch.json"):
        launch, inputs = json.loads(path.read_text()), dict(np.load(path.with_name("inputs.npz")))
        del launch["dtypes"]
        (listing,) = (
            p for p in path.parent.glob("kernel.*") if p.suffix not in (".cubin", ".hsaco")
        )
        assert bittrue.run(listing, launch, inputs, expect=path.with_name("expected.npz"))
        name = "x" if inputs["y"].dtype == np.float32 and "x" in inputs else "y"
        wide = inputs[name].astype(float if inputs[name].dtype == np.float32 else int)
        with pytest.raises(InputError, match=f"the buffer '{name}' is {wide.dtype}"):
            bittrue.run(listing, launch, inputs | {name: wide})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("case", "name", "dtype", "taken"),
    [
        ("kernel-gemm-f32", "a", "float64", "elements of 4 bytes"),
        ("kernel-gemm-f32", "c", "float64", "float32"),
        ("kernel-depthwise-pool", "scale", "float16", "float32"),
        ("kernel-conv-int8", "bias", "int64", "elements of 4 bytes"),
        ("kernel-conv-int8", "x", "int32", "elements of 1 byte"),
        ("kernel-linear-int4", "scale", "float32", "(float16|elements of 2 bytes)"),
    ],
)
def test_a_compilers_kernel_refuses_the_wrong_type(form, case, name, dtype, taken):
    message = f"the buffer '{name}' is {dtype}, but the kernel takes it as {taken} at line"
    with pytest.raises(InputError, match=message):
        recorded(case, form, {name: dtype})


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("case", "index", "argument", "taken"),
    [
        ("kernel-gemm-f32", 6, {"i32": 2}, "an f32"),
        ("kernel-gemm-f32", 7, {"i32": -1}, "an f32"),
        ("kernel-gemm-f32", 7, {"u32": 35}, "an f32"),
        ("kernel-gemm-f32", 3, {"f32": 35.0}, "an integer"),
        ("op-c-float", 6, {"i64": 2}, "an f64"),
    ],
)
def test_a_scalar_of_the_wrong_kind_is_refused(form, case, index, argument, taken):
    with pytest.raises(InputError, match=f"argument {index} is the .* takes it as {taken} at line"):
        recorded(case, form, argument=(index, argument))


def test_air_refuses_an_integer_for_a_float():
    def run(factor):
        launch = {"kernel": "k", "grid": 1, "block": 8, "args": [{"buffer": "x"}, factor]}
        text = air_module(AIR_SCALE, (("x", 1), ("factor", 2)))
        return bittrue.run(text, launch, {"x": X}, expect={"x": 3 * X}, isa="air")

    assert run({"f32": 3.0})
    with pytest.raises(InputError, match="argument 1 is the i32 3, but k takes it as an f32"):
        run({"i32": 3})


@pytest.mark.parametrize("use", ["", "neg.f32 %f, %f; "])
def test_a_float_parameter_with_no_arithmetic_is_known_by_its_load(use):
    with pytest.raises(InputError, match="argument 2 is the i32 3"):
        scale.run({"x": X, "y": X}, body=f"{use}st.global.f32 [%y], %f;", factor={"i32": 3})


def test_a_floats_bits_may_be_given_as_integers():
    inputs = {"x": X.view(np.int32), "y": np.zeros(8, np.int32)}
    assert scale.run(inputs, {"y": 3 * X}, factor={"u32": 0x4040_0000})
    assert scale.run(inputs | {"y": np.zeros(4)}, {"y": 3 * X})
    assert scale.run(inputs, {"y": 0 * X}, factor={"i32": 0})


def test_a_literal_is_not_mistaken_for_an_argument():
    text = scale.SCALE.format(
        stride=4, body="ld.global.f32 %v0, [%x]; add.f32 %v0, %v0, 0f00000001; st.f32 [%y], %v0;"
    ).replace("ld.param.f32 %f, [factor];", "")
    args = [{"buffer": "x"}, {"buffer": "y"}, {"i32": 1}]
    launch = {"kernel": "scale", "grid": 1, "block": 8, "args": args}
    assert bittrue.run(text, launch, {"x": X, "y": 0 * X}, expect={"y": X}, isa="ptx")


@pytest.mark.parametrize("dtype", ["float64", "int64", "int32"])
@pytest.mark.parametrize("form", ["scalar", "vector", "vector sass"])
def test_numbers_that_are_not_float32_are_refused(tmp_path, dtype, form):
    body, stride = (scale.PRODUCT, 4) if form == "scalar" else (VECTOR, 16)
    listing, text = tmp_path / "k.ptx", scale.SCALE.format(body=body, stride=stride)
    listing.write_text(text)
    if "sass" in form:
        listing = tmp_path / "k.cubin"
        listing.write_bytes(judges.assemble_ptx(text))
    args = [{"buffer": "x"}, {"buffer": "y"}, {"f32": 3.0}]
    launch = {"kernel": "scale", "grid": 1, "block": 32 // stride, "args": args}
    assert bittrue.run(listing, launch, {"x": X, "y": 0 * X}, expect={"y": 3 * X})
    with pytest.raises(InputError, match=f"'x' is {dtype}, but .* float32 .* 'y' is float64"):
        bittrue.run(listing, launch, {"x": X.astype(dtype), "y": np.zeros(8)})


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64", "float64"])
@pytest.mark.parametrize("bits", [16, 32, 64])
def test_any_type_may_be_copied_in_words_of_any_size(dtype, bits):
    x = X.astype(dtype)
    assert scale.run({"x": x, "y": 0 * x}, {"y": x}, block=8 * x.nbytes // bits, **copy(bits))


def test_the_low_words_of_int64_may_be_loaded_alone():
    x = np.arange(8)
    expected = np.where(x < 3, x, 0)
    assert scale.run({"x": x, "y": 0 * x}, {"y": expected}, copy(32)["body"], stride=8, block=3)


@cache
def by_words(form):
    """The kernels of by_words.cu, as a compiler's listing."""
    source = Path(__file__).with_name("by_words.cu")
    return hip.listing(source, form) if form.startswith("gfx") else fresh.nvcc(source)


@pytest.mark.parametrize("form", ["ptx", "sass", "gfx1100"])
@pytest.mark.parametrize(
    ("kernel", "x", "y"),
    [
        ("at_least", "float64", "float64"),
        ("flip_odd", "float64", "float64"),
        ("sign_of", "float64", "int32"),
        ("sign_of", "int64", "int32"),
        ("low_word", "int64", "int32"),
    ],
)
def test_compilers_may_handle_wide_elements_by_their_words(tmp_path, form, kernel, x, y):
    listing = tmp_path / {"ptx": "k.ptx", "sass": "k.cubin", "gfx1100": "k.s"}[form]
    text = by_words(form.replace("sass", "ptx"))
    listing.write_bytes(judges.assemble_ptx(text) if form == "sass" else text.encode())
    launch = {"kernel": kernel, "grid": 1, "block": 32, "args": [{"buffer": "x"}, {"buffer": "y"}]}
    report = bittrue.run(listing, launch, {"x": np.arange(-9, 91, dtype=x), "y": np.zeros(100, y)})
    assert report.buffers["y"].any()


def test_a_stated_type_is_believed():
    inputs = {"x": np.arange(8), "y": np.zeros(8, int)}
    with pytest.raises(InputError, match='"x": TYPE'):
        scale.run(inputs, **copy(32))
    assert scale.run(inputs, **copy(32), dtypes=dict.fromkeys("xy", "int64"))


def test_float64_is_refused_where_loads_only_fill_a_tile(tmp_path):
    bittrue.generate("linear_f16", "ptx", tmp_path)
    launch = json.loads((tmp_path / "launch.json").read_text()) | {"dtypes": {}}
    inputs = dict(np.load(tmp_path / "inputs.npz"))
    assert bittrue.run(tmp_path / "kernel.ptx", launch, inputs)
    with pytest.raises(bittrue.InputError, match="'x' is float64, but the kernel has no float64"):
        bittrue.run(tmp_path / "kernel.ptx", launch, inputs | {"x": inputs["x"].astype(float)})
