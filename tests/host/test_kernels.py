"""One source, called from Python as CUDA, as a cubin and as HIP."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue import ExecutionError, InputError
from support import fresh, judges, ptx

SOURCE = Path(__file__).with_name("kernels.cu")
ONE = {"grid": 1, "block": 4}


@pytest.fixture(scope="module", params=["cu", "cubin", "hip"])
def kernels(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / f"kernels.{request.param}"
    if request.param == "cubin":
        text = fresh.nvcc(SOURCE, "-lineinfo")
        path.with_suffix(".ptx").write_text(text)
        judges.run_tool("ptxas", "-arch=sm_90", "-lineinfo", path.with_suffix(".ptx"), "-o", path)
    else:
        shutil.copy(SOURCE, path)
    return bittrue.load_kernels(path)


def floats(count=4):
    return np.arange(count, dtype=np.float32)


def test_a_kernel_changes_its_arrays_in_place(kernels):
    x, y = floats(), floats()
    report = kernels["scale<float>"](x, y, 2, 3, **ONE, shared_bytes=16)
    assert y.tolist() == [6, 4, 2, 3]
    assert report.instructions > 0
    shorts = np.int16([1, 2, 3, 4])
    kernels["scale<short>"](shorts, shorts, -3, np.int64(4), grid=(1, 1), block=[4], shared_bytes=8)
    assert shorts.tolist() == [-12, -9, -6, -3]


def test_structs_pointer_tables_and_variables(kernels):
    y, rows = floats(), floats(8).reshape(2, 4)
    kernels.write_variable("taps", np.float32([1, 10]))
    for _ in range(2):
        kernels.gather([rows[1], floats()], (y, True, np.float64(0.5)), **ONE)
    assert y.tolist() == [-4.5, -15.5, -26.5, -37.5]
    assert kernels.read_variable("calls", np.int32).tolist() == [18]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("taps", np.array([1.0]), "has elements of at most 4 bytes, but is given float64"),
        ("taps", np.array([1], ">f4"), "is given >f4, which a GPU cannot hold"),
        ("taps", np.array(["a"]), "is given <U1, which a GPU cannot hold"),
        ("calls", np.float32(1), r"is declared as \.u32, but is given float32"),
    ],
)
def test_a_variable_refuses_a_type_that_its_declaration_rules_out(tmp_path, name, value, message):
    (path := tmp_path / "variables.ptx").write_text(
        ".version 8.0\n.target sm_90\n.address_size 64\n.const .align 4 .b8 taps[16];\n"
        ".global .align 4 .u32 calls;\n.entry k() { ret; }"
    )
    kernels = bittrue.load_kernels(path)
    with pytest.raises(InputError, match=f"the variable {name} {message}"):
        kernels.write_variable(name, value)
    kernels.write_variable(name, value.view(np.uint8) if value.ndim else np.int32(1))


def test_views_of_one_array_alias_and_a_hazard_changes_nothing(kernels):
    data = floats(12)
    kernels.shift(data[:4], data[8:], 2.0, **ONE)
    assert data[8:].tolist() == [0, 2, 4, 6]
    before = data.copy()
    with pytest.raises(ExecutionError) as raised:
        kernels.shift(data, data[1:], 2.0, grid=2, block=4)
    assert re.search(r"from kernels\.\w+:29.* of buffer data, .*a race", str(raised.value))
    assert re.search(r"launched at .*test_kernels\.py:", str(raised.value))
    assert np.array_equal(data, before)


def test_printf_and_assert(kernels, capsys):
    kernels.chatty(4, **ONE)
    assert capsys.readouterr().out == "thread 1 0.50\n"
    with pytest.raises(ExecutionError, match=r"assertion.*kernels\.\w+:34.*x < limit"):
        kernels.chatty(3, **ONE)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((floats(), floats(), 1.0), " takes 4 arguments, but is given 3"),
        (
            (np.zeros(4), floats(), 1, 1),
            "0 is an array of float64, but the parameter is float const",
        ),
        ((floats(), 5, 1, 1), "1 is the int 5, but the parameter is float"),
        ((floats(), floats(), floats(), 1), "2 is an array of float32, but the parameter is float"),
        ((floats(), floats(), 1e60, 1), "2 is too large for float"),
        ((floats(), floats(), 1, 1.5), "3 is the float 1.5, but the parameter is unsigned char"),
        ((floats(), floats(), 1, 256), "3 is 256, which unsigned char cannot hold"),
        ((floats(), floats(), 1, "a"), "3 holds the str a, whose C type is not known"),
        ((floats(8)[::2], floats(), 1, 1), "0 is not contiguous"),
        (([1.0, 2.0], floats(), 1, 1), "0 is a list"),
    ],
)
def test_a_wrong_argument_shows_the_signature(kernels, args, message):
    signature = re.escape("scale<float>(float const*, float*, float, unsigned char)")
    with pytest.raises(InputError, match=f"{signature}.*{message}"):
        kernels["scale<float>"](*args, **ONE)


def test_the_types_of_a_c_kernel_are_inferred(kernels):
    with pytest.raises(InputError, match=r"is float64, but .* float32.* signature is shift\("):
        kernels.shift(np.ones(4), floats(), 1.0, **ONE)


def test_a_struct_needs_typed_members_of_the_right_size(kernels):
    with pytest.raises(InputError, match=r"Job\): argument 1 holds the float 0\.5, whose C type"):
        kernels.gather([floats()] * 2, (floats(), True, 0.5), **ONE)
    with pytest.raises(InputError, match="argument 1 has 16 bytes, but the parameter has 24"):
        kernels.gather([floats()] * 2, (floats(), True, np.float32(0.5)), **ONE)


def test_a_name_must_pick_one_kernel(kernels):
    assert kernels["ours::gather"] is kernels.gather
    with pytest.raises(InputError, match=r"'scale' could be void scale<.* or void scale<"):
        kernels["scale"]
    with pytest.raises(InputError, match="no kernel 'gater'; did you mean 'gather'"):
        kernels["gater"]


def test_a_read_only_array_is_never_changed(kernels):
    (frozen := floats()).flags.writeable = False
    kernels.shift(frozen, floats(), 2.0, **ONE)
    with pytest.raises(InputError, match="changes frozen, which is a read-only array"):
        kernels.shift(floats(), frozen, 2.0, **ONE)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("bad.hip", {}, r"(?s)cannot compile .*bad.hip:1:.*nonsense"),
        ("bad.hip", {"arch": "sm_80"}, "cannot be compiled for sm_80; try gfx1100"),
        ("bad.ptx", {"arch": "sm_80"}, "are for a .cu or a .hip"),
        ("bad.ptx", {}, "bad.ptx: line 1"),
        ("bad.cubin", {}, "this is not a cubin"),
        ("bad.txt", {}, r"must end in one of .ptx.* .cu, .hip"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, settings, message):
    (tmp_path / name).write_text("nonsense")
    with pytest.raises(InputError, match=message):
        bittrue.load_kernels(tmp_path / name, **settings)


@pytest.mark.parametrize(("options", "lanes"), [([], 32), (["-mwavefrontsize64"], 64)])
def test_hips_library_knows_the_size_of_a_wave(tmp_path, options, lanes):
    body = "y[threadIdx.x] = __shfl_xor(expf(threadIdx.x / 64.f), 5) + warpSize;"
    source = f"#include <hip/hip_runtime.h>\n__global__ void k(float* y) {{ {body} }}"
    (tmp_path / "k.hip").write_text(source)
    bittrue.load_kernels(tmp_path / "k.hip", options=options).k(y := floats(64), grid=1, block=64)
    np.testing.assert_allclose(y, np.exp((np.arange(64) ^ 5) / 64) + lanes, rtol=1e-6)


def test_a_variable_that_the_listing_points_elsewhere_is_linked_for_each_launch(tmp_path):
    module = ".global .u32 seven = 7; .global .u64 pointer = generic(seven);"
    body = "ld.global.u64 %d0, [pointer]; ld.u32 %r0, [%d0]; st.global.u32 [%y], %r0;"
    (tmp_path / "k.ptx").write_text(ptx.listing(body, module))
    kernels, y = bittrue.load_kernels(tmp_path / "k.ptx"), np.int32([0])
    for x in (y, np.int32([1])):  # one buffer, and then two
        y[0] = 0
        kernels.k(x, y, grid=1, block=1)
        assert y[0] == kernels.read_variable("seven", np.int32)[0] == 7


def test_large_integers_are_not_taken_for_pointers(tmp_path):
    """One of them is an address of the host's, and the kernel stores one of its own beside them."""
    (tmp_path / "k.ptx").write_text(ptx.listing("st.global.u64 [%y], %x;"))
    x, y = np.zeros(1, np.int64), np.int64([0, 0, 2**50])
    y[1] = x.ctypes.data
    bittrue.load_kernels(tmp_path / "k.ptx").k(x, y, grid=1, block=1)
    assert y[1:].tolist() == [x.ctypes.data, 2**50]
    assert y[0] != x.ctypes.data
    bittrue.load_kernels(tmp_path / "k.ptx").k(x, table := np.int64([0, -7]), grid=1, block=1)
    assert table.tolist() == [x.ctypes.data, -7]


@pytest.mark.parametrize(
    ("arch", "options"), [("gfx1030", []), ("gfx1100", ["-mwavefrontsize64"]), ("gfx1201", [])]
)
def test_every_wave_of_an_amd_kernel_can_print(tmp_path, capsys, arch, options):
    text = "a string that is too long for one packet, which holds seven words"
    body = f'int i = blockIdx.x * 96 + threadIdx.x; printf("%d %s %.1f\\n", -i, "{text}", i / 2.f);'
    (tmp_path / "k.hip").write_text(f"__global__ void k() {{ {body} }}")
    with bittrue.virtual_gpu(arch, schedules=3):
        bittrue.load_kernels(tmp_path / "k.hip", options=options).k(grid=2, block=96)
    printed = capsys.readouterr().out.splitlines()
    assert sorted(printed) == sorted(f"{-i} {text} {i / 2}" for i in range(192))


def test_hip_knows_the_size_of_a_wave_of_64(tmp_path):
    body = "int v = 1; for (int d = warpSize / 2; d; d /= 2) v += __shfl_xor(v, d);"
    (tmp_path / "k.hip").write_text(f"__global__ void k(int* y) {{ {body} y[threadIdx.x] = v; }}")
    kernels = bittrue.load_kernels(
        tmp_path / "k.hip", arch="gfx1201", options=["-mwavefrontsize64"]
    )
    kernels.k(y := np.zeros(128, np.int32), grid=1, block=128)
    assert (y == 64).all()
