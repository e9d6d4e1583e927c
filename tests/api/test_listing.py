import json

import numpy as np
import pytest

import bittrue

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
    assert run(x, {"y": np.int64([3])}).failures == (
        "y: 1 of 1 elements differ, first at [0]: got 2, expected 3",
    )


def test_floats_compare_as_bytes_unless_given_a_tolerance(run):
    assert run(np.float32([0, np.nan]), {"y": np.float32([np.nan])}).passed
    assert "expected -0.0 (0x80000000)" in str(run(np.float32([0, 0]), {"y": np.float32([-0.0])}))
    x, loose = np.float32([0, 1]), {"y": {"rtol": 0.01, "atol": 0}}
    assert run(x, {"y": np.float32([1.001])}, tolerance=loose).passed
    assert not run(x, {"y": np.float32([1.1])}, tolerance=loose).passed


def test_an_access_outside_a_buffer_fails(run):
    assert not run(np.int32([1]), None).passed


def test_no_verdict_is_given_without_an_expectation(run):
    assert str(run(np.int32([1, 2]), None)).endswith("nothing compared")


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
