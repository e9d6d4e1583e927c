import re
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.listing.cubin import read_cubin
from support import judges, silicon

TWO_KERNELS = """
.version 8.0
.target sm_90
.address_size 64
.global .align 4 .u32 unused[2] = {1, 2};
.global .align 4 .u32 table[2] = {5, 6};
.visible .entry first(.param .u64 to)
{
    .reg .b32 %v;
    .reg .b64 %y;
    ld.param.u64 %y, [to];
    ld.global.u32 %v, [table+4];
    st.global.u32 [%y], %v;
    ret;
}
.visible .entry second(.param .u64 to, .param .u32 value)
{
    .reg .b32 %v;
    .reg .b64 %y;
    ld.param.u64 %y, [to];
    ld.param.u32 %v, [value];
    st.global.u32 [%y], %v;
    ret;
}
"""


@pytest.fixture(params=["ptx", "cubin"])
def two_kernels(request, tmp_path):
    path = tmp_path / f"-two kernels.{request.param}"
    is_text = request.param == "ptx"
    path.write_bytes(TWO_KERNELS.encode() if is_text else judges.assemble_ptx(TWO_KERNELS))
    return path


def run(path, kernel, *scalars):
    launch = {"kernel": kernel, "grid": 1, "block": 1, "args": [{"buffer": "y"}, *scalars]}
    return bittrue.run(path, launch, {"y": np.int32([0])})


def test_each_kernel_of_a_file_runs(two_kernels):
    assert run(two_kernels, "first").buffers["y"] == [6]
    assert run(two_kernels, "second", {"u32": 9}).buffers["y"] == [9]


def test_a_launch_that_does_not_match_says_how(two_kernels):
    with pytest.raises(bittrue.InputError, match=r"third, but .* (first, second|second, first)"):
        run(two_kernels, "third")
    with pytest.raises(bittrue.InputError, match="argument 1 of second has 4 bytes"):
        run(two_kernels, "second", {"u64": 9})


@pytest.mark.parametrize("case", ["kernel-local-constant", "kernel-token-search"])
def test_a_cubin_brings_its_sizes_and_banks(case, tmp_path):
    folder, cubin = silicon.ROOT / case, tmp_path / "k.cubin"
    cubin.write_bytes(judges.assemble_ptx((folder / "kernel.ptx").read_text()))
    launch = silicon.read_fields(case)
    recorded = launch.pop("sass")
    _, declared, banks = read_cubin(cubin, launch["kernel"])
    assert banks == silicon.read_banks(case)
    assert declared.static_shared_bytes == recorded["static_shared_bytes"]
    assert declared.stack_bytes == recorded["stack_bytes"]
    report = bittrue.run(cubin, launch, folder / "inputs.npz", expect=folder / "expected.npz")
    assert report.failures == ()
    assert not [check for check in report.checks_off if "the launch has no" in check]


def test_our_own_cubin_runs(cli):
    cli("gen linear --backend sass --out .")
    line = "run kernel.cubin --launch launch.json --inputs inputs.npz --expect expected.npz"
    assert cli(line)[::2] == (0, "")
    whole = Path("kernel.cubin").read_bytes()
    for damaged in (b"", b"text", whole[:900]):
        Path("kernel.cubin").write_bytes(damaged)
        code, _, errors = cli(line)
        assert code == 2
        assert re.fullmatch(r"bittrue: kernel.cubin: .*\n", errors)


def test_without_cuobjdump_the_install_command_is_given(tmp_path, monkeypatch):
    (tmp_path / "k.cubin").write_bytes(b"\x7fELF")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("importlib.metadata.distributions", lambda name: [])
    with pytest.raises(bittrue.ToolError, match="pip install nvidia-cuda-cuobjdump"):
        run(tmp_path / "k.cubin", "k")
