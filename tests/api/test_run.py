import json

import numpy as np
import pytest

import bittrue
from support import silicon

# Copies one word from x to y.
COPY = """
.version 8.0
.target sm_90
.address_size 64
.visible .entry copy(.param .u64 from, .param .u64 to)
{
    .reg .b32 %r<2>;
    .reg .b64 %rd<3>;
    ld.param.u64 %rd1, [from];
    ld.param.u64 %rd2, [to];
    ld.global.u32 %r1, [%rd1+4];
    st.global.u32 [%rd2], %r1;
    ret;
}
"""
LAUNCH = {"kernel": "copy", "grid": 1, "block": 1, "args": [{"buffer": "x"}, {"buffer": "y"}]}


@pytest.fixture
def run(tmp_path):
    def run(x, expect, text=COPY, **launch):
        (tmp_path / "k.ptx").write_text(text)
        (tmp_path / "launch.json").write_text(json.dumps(LAUNCH | launch))
        inputs = {"x": x, "y": np.zeros(1, x.dtype.name)}
        return bittrue.run(tmp_path / "k.ptx", tmp_path / "launch.json", inputs, expect=expect)

    return run


def test_buffers_may_be_fortran_big_endian_or_expected_wider(run):
    x = np.asfortranarray([[1, 2], [3, 4]], ">i4")
    assert run(x, {"y": np.int64([2])}).passed
    (failure,) = run(x, {"y": np.int64([3])}).failures
    assert failure.startswith("y: 1 of 1 elements differ, first at [0]: got 2, expected 3;")


def test_floats_compare_as_bytes_unless_given_a_tolerance(run):
    assert run(np.float32([0, np.nan]), {"y": np.float32([np.nan])}).passed
    assert "expected -0.0 (0x80000000)" in str(run(np.float32([0, 0]), {"y": np.float32([-0.0])}))
    x, loose = np.float32([0, 1]), {"y": {"rtol": 0.01, "atol": 0}}
    assert run(x, {"y": np.float32([1.001])}, tolerance=loose).passed
    assert not run(x, {"y": np.float32([1.1])}, tolerance=loose).passed


def test_an_access_outside_a_buffer_fails(run):
    assert not run(np.int32([1]), None).passed


def test_with_nothing_to_compare_it_only_ran(run):
    report = run(np.int32([1, 2]), None)
    assert (bool(report), report.exit_code, report.to_json()["verdict"]) == (True, 0, "ran")
    assert str(report).startswith("copy: RAN, ")
    assert str(report).endswith("nothing compared")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"expect": {}}, "no expected buffers"),
        ({"expect": {"z": np.int32([2])}}, "no buffer named 'z'"),
        ({"expect": {"y": np.int32([2, 2])}}, "but is expected as int32"),
        ({"expect": {"y": np.int64([2**32 + 2])}}, "but is expected as int64"),
        ({"expect": {"y": np.array(["2"])}}, "must hold numbers"),
        ({"args": [{"buffer": "x"}, {"buffer": "w"}]}, "no buffer named 'w'"),
        ({"text": COPY.replace("ret;", "mystery;")}, r"k\.ptx: .*mystery"),
    ],
)
def test_bad_input_is_refused(run, change, message):
    with pytest.raises(bittrue.InputError, match=message):
        run(np.int32([1, 2]), **{"expect": None} | change)


def test_text_and_a_dict_do_for_files():
    launch = LAUNCH | {"grid": (np.int64(1), 1), "block": np.array([1, 1, 1])}
    inputs = {"x": np.int32([1, 2]), "y": np.int32([0])}
    assert bittrue.run(COPY, launch, inputs, isa="PTX").buffers["y"] == [2]
    assert inputs["y"] == [0]
    with pytest.raises(bittrue.InputError, match="given as text needs its isa"):
        bittrue.run(COPY, launch, inputs)
    with pytest.raises(bittrue.InputError, match="the launch: unknown key 'blocks'"):
        bittrue.run(COPY, launch | {"blocks": 1}, inputs, isa="ptx")


@pytest.mark.parametrize("case", ["kernel-token-search", "kernel-scan-sort"])
def test_a_check_that_lacks_its_figure_is_said_to_be_off(case):
    folder, launch = silicon.ROOT / case, silicon.read_fields(case)

    def run(sass):
        arrays = {"inputs": folder / "inputs.npz", "expect": folder / "expected.npz"}
        return bittrue.run(folder / "kernel.sass", launch | {"sass": sass}, **arrays)

    lost = run(launch["sass"]).checks_off
    assert "overruns from one shared variable into another" in lost[0]
    bare = run(None)
    assert (bare.failures, len(bare.to_json()["checks_off"])) == ((), 3 + len(lost))
    assert "check off: the register count, as the launch has no sass.registers" in str(bare)


@pytest.mark.parametrize(
    ("isa", "name"), [("ptx", "dp4a"), ("sass", "IMAD"), ("rdna", "v_mul_lo_u32"), ("air", "sext")]
)
def test_instructions_are_listed(cli, isa, name):
    code, out, _ = cli(f"list --instructions {isa}")
    assert (code, name in out) == (0, True)
    assert out.splitlines() == bittrue.list_instructions(isa)
