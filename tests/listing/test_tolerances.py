import ml_dtypes
import numpy as np
import pytest

import bittrue
from bittrue.base import files
from support.scale import X, copy, run

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]


def copied(x, expected, rtol, **launch):
    inputs, tolerance = {"x": x, "y": np.zeros_like(x)}, {"y": {"rtol": rtol}}
    return run(inputs, {"y": expected}, tolerance=tolerance, **copy(8 * x.itemsize), **launch)


@pytest.mark.parametrize("reference", FLOATS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_tolerance_applies_between_any_two_float_types(dtype, reference):
    x, expected = X.astype(dtype), (X * 1.03125).astype(reference)
    assert copied(x, expected, 0.04).compared == 8
    assert copied(x, expected, 0.04)
    assert "8 of 8 elements differ" in copied(x, expected, 0.02).failures[0]


def test_a_wider_reference_is_not_rounded_first():
    reference = np.arange(1, 9) / 10
    x = reference.astype(np.float16)
    assert copied(x, reference, 1e-3)
    assert not copied(x, reference, 1e-6)
    assert not copied(np.full(8, np.inf, np.float16), np.full(8, 1e6), 0.1)


def test_a_float64_reference_needs_a_tolerance_unless_it_is_exact():
    inputs, dtypes = {"x": np.arange(1, 9) / 10, "y": np.zeros(8)}, dict.fromkeys("xy", "float32")
    expect = {"y": 3 * inputs["x"]}
    assert run(inputs, expect, dtypes=dtypes, tolerance={"y": {"rtol": 1e-5}})
    with pytest.raises(bittrue.InputError, match="give the buffer a tolerance"):
        run(inputs, expect, dtypes=dtypes)
    assert run(inputs | {"x": X}, {"y": 3 * X.astype(np.float64)}, dtypes=dtypes)


@pytest.mark.parametrize("saved_as", ["u2", ">i2", "V2"])
def test_bfloat16_comes_from_files_as_its_bits(saved_as):
    def bits(values):
        words = values.astype(ml_dtypes.bfloat16).view(np.uint16)
        return words.view(saved_as) if saved_as == "V2" else words.astype(saved_as)

    dtypes = dict.fromkeys("xy", "bfloat16")
    for expected in (bits(-X * 1.03125), -X * 1.03125):
        assert copied(bits(-X), expected, 0.04, dtypes=dtypes)
        assert not copied(bits(-X), expected, 0.02, dtypes=dtypes)


def test_bfloat16_goes_to_files_as_its_bits(tmp_path):
    x = X.astype(ml_dtypes.bfloat16)
    (tmp_path / "out.npz").write_bytes(files.npz(copied(x, x, 0).buffers))
    assert np.load(tmp_path / "out.npz")["y"].tolist() == x.view(np.uint16).tolist()


def test_a_tolerance_on_integers_is_said_not_to_apply():
    x = np.arange(100, 108, dtype=np.uint16)
    assert "a tolerance does not apply to uint16" in copied(x, x + 1, 0.5).failures[0]
