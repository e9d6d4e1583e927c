import re

import numpy as np
import pytest

import bittrue
from bittrue import Linear, Requant

X = np.random.default_rng(0).integers(-128, 128, (3, 16, 16, 8), np.int8)


def golden(target, x):
    return bittrue.simulate(target, "golden", input=x)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, lambda x: x.astype(">i4"), lambda x: x[:, None], lambda x: x[0]],
    ids=["fortran", "wide big-endian", "extra axis", "no batch axis"],
)
def test_arrays_as_people_save_them(tmp_path, form):
    np.save(tmp_path / "x.npy", form(X))
    report = golden("conv2d", tmp_path / "x.npy")
    expected = golden("conv2d", X[: 1 if form(X).ndim == 3 else 3]).outputs["golden"]
    np.testing.assert_array_equal(report.outputs["golden"], expected, strict=True)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X > 0, "must hold integers, not bool values"),
        (np.ones_like(X, np.uint8), "must be int8, not uint8"),
        (X.astype(np.int16) * 2, "outside -128 to 127"),
        (X.transpose(0, 3, 1, 2), "shape (n, 16, 16, 8) for n samples, not (3, 8, 16, 16)"),
        (X.ravel(), "not (6144,)"),
        (X[:0], "is empty"),
        (np.int8(1), "not ()"),
        (np.array([{}], object), "is not a complete .npy or .npz file of numbers"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, x, message):
    np.savez(tmp_path / "x.npz", input=x)
    with pytest.raises(bittrue.InputError, match=r"x\.npz.*" + re.escape(message)):
        golden("conv2d", tmp_path / "x.npz")


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
@pytest.mark.parametrize("length", [0, 5, 40, 1000])
def test_a_truncated_file_is_refused(tmp_path, name, length):
    np.save(tmp_path / "x.npy", X)
    np.savez_compressed(tmp_path / "x.npz", input=X)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:length])
    with pytest.raises(bittrue.InputError, match="is not a complete"):
        golden("conv2d", tmp_path / name)


def test_samples_come_in_whole_batches():
    assert golden("ternary", np.ones((8, 101), int)).samples == 2
    with pytest.raises(bittrue.InputError, match=re.escape("shape (4n, 101)")):
        golden("ternary", np.ones((6, 101), int))


@pytest.mark.parametrize("target", bittrue.list_targets())
def test_the_built_ins_draw_no_warning(target):
    assert not any(bittrue.simulate(target, "golden", seed=seed).warnings for seed in range(10))


@pytest.mark.parametrize(
    ("scale", "options", "x", "warning"),
    [
        (1, {}, [1, 2, 127], None),
        (2, {}, [1, -100, 100], "67% of the outputs are saturated at -128 or 127"),
        (1, {"clamp": (0, 127)}, [-1, -2, -3, 4], None),
        (1, {"clamp": (0, 127)}, [-1, -2, -3], "100% of the outputs are saturated"),
        (99, {"clamp": (0, 127)}, [-2, -3, 2], "100% of the outputs are saturated"),
        (2**-20, {}, range(8), "every output is 0"),
        (2**-25, {"bias": 2**31 - 1}, [0, 1], "1 of 2 sums do not fit 32 bits"),
        (3, {"bias": 2**30}, [0], "1 of 1 sums leave int32 when scaled"),
    ],
)
def test_weak_or_unportable_stimulus_draws_a_warning(scale, options, x, warning):
    layer = Linear((1, 1), [[1]], Requant.from_scale(scale), **options)
    warnings = golden(layer, np.c_[x]).warnings
    assert warning in warnings[-1] if warning else not warnings
