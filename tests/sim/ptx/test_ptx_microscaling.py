"""Blackwell's small floats against ml_dtypes, and its scaled products against numpy."""

import ml_dtypes
import numpy as np
import pytest

from bittrue.sim.run import run
from support import sass_probes as probes

DTYPES = {
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
}
LANE = np.arange(probes.THREADS) % 32


def results(statement, *columns, arch="sm_120a"):
    """Runs a statement on these values of %a0 and up, and gives %r0 and up."""
    buffers = probes.buffers()
    for n, column in enumerate(columns):
        buffers["in"][:, n] = np.ascontiguousarray(column).view(np.uint32).ravel()
    return run(probes.module([statement], arch), "ptx", probes.launch(0), buffers).buffers["out"]


@pytest.mark.parametrize("name", ["e2m1", "e2m3", "e3m2"])
def test_every_tie_and_its_neighbours_round_as_ml_dtypes_does(name):
    dtype, width = DTYPES[name], 8 if name == "e2m1" else 16
    values = np.arange(2 ** (ml_dtypes.finfo(dtype).bits - 1), dtype=np.uint8).view(dtype)
    ties = np.float32(np.convolve(values.astype(float), [0.5, 0.5]))
    near = [ties, np.nextafter(ties, 0), np.nextafter(ties, 99), np.float32([1e-40, 1e9, np.inf])]
    x = np.resize(np.concatenate(near), probes.THREADS)
    statement = (
        f".reg .b{width} %c; cvt.rn.satfinite.{name}x2.f32 %c, %a0, %a1; "
        f"cvt.rn.f16x2.{name}x2 %r0, %c"
    )
    got = results(statement, x, -x)[:, :1].copy().view(np.float16)
    expected = np.minimum(x, float(values[-1])).astype(dtype).astype(np.float16)
    np.testing.assert_array_equal(got, np.stack([-expected, expected], 1))


@pytest.mark.parametrize(("mode", "whole"), [("rz", np.floor), ("rp", np.ceil)])
def test_a_scale_is_a_power_of_two(mode, whole):
    x = np.resize(np.float32([1, 1.5, 0.3, 2.0**-127, 1.1 * 2.0**-127, 1e38, 2.0**-126]), 128)
    statement = f"cvt.{mode}.satfinite.ue8m0x2.f32 %g, %a0, %a0; cvt.rn.bf16x2.ue8m0x2 %r0, %g"
    got = results(statement, x)[:, 0] & 0xFFFF_0000
    np.testing.assert_array_equal(got.view(np.float32), 2.0 ** whole(np.log2(x.astype(float))))


@pytest.mark.parametrize(
    ("kind", "name", "blocks", "scale"),
    [
        ("mxf8f6f4", "e2m1", 1, "ue8m0"),
        ("mxf4", "e2m1", 2, "ue8m0"),
        ("mxf4nvf4", "e2m1", 4, "ue4m3"),
    ],
)
def test_a_scaled_product_equals_numpy(kind, name, blocks, scale):
    rng, depth = np.random.default_rng(0), 32 if blocks == 1 else 64
    a, b = (rng.integers(0, 16, (rows, depth), np.uint8) for rows in (16, 8))
    powers = rng.integers(-2, 3, (2, 32, 4))
    codes = np.uint8(powers + 127 if scale == "ue8m0" else powers + 7 << 3)

    def words(matrix):
        packed = matrix << 2 if blocks == 1 else matrix[:, ::2] | matrix[:, 1::2] << 4
        tiles = np.ascontiguousarray(packed).view(np.uint32).reshape(-1, 8, 2, 4)
        return tiles.transpose(2, 0, 1, 3).reshape(-1, 32)[:, LANE]

    byte = {1: 3, 2: 2, 4: 0}[blocks]
    statement = (
        f"mma.sync.aligned.m16n8k{depth}.row.col.kind::{kind}.block_scale.scale_vec::{blocks}X"
        f".f32.{name}.{name}.f32.{scale} {{%r0, %r1, %r2, %r3}}, {{%a0, %a1, %a2, %a3}}, "
        f"{{%a4, %a5}}, {{1.0, 1.0, 1.0, 1.0}}, %a6, {{{byte}, 1}}, %a7, {{{byte}, 2}}"
    )
    got = results(statement, *words(a), *words(b), *codes[:, LANE])[:32, :4].copy()
    row = np.arange(16)
    owners = powers[0, row % 8 * 4 + 2 + row // 8], powers[1, 2::4]
    left, right = (
        m.view(DTYPES[name]).astype(float)
        * 2.0 ** p[:, byte:][:, :blocks].repeat(depth // blocks, 1)
        for m, p in zip((a, b), owners, strict=True)
    )
    expected = (left @ right.T + 1).reshape(2, 8, 4, 2).transpose(1, 2, 0, 3).reshape(32, 4)
    np.testing.assert_array_equal(got.view(np.float32), expected)


def test_a_float_reduction_passes_over_nan_unless_asked():
    x = np.where(LANE == 5, np.nan, LANE - 20).astype(np.float32)
    statement = "redux.sync.max.abs.f32 %r0, %a0, -1; redux.sync.min.NaN.f32 %r1, %a0, -1"
    got = results(statement, x, arch="sm_100a")[:, :2].copy().view(np.float32)
    np.testing.assert_array_equal(got, np.tile([20, np.nan], (probes.THREADS, 1)))


def test_votes_and_shuffles_need_no_sync_before_sm_70():
    statement = "setp.lt.u32 %p, %a0, 3; vote.ballot.b32 %r0, %p; shfl.bfly.b32 %r1, %a0, 1, 31"
    got = results(statement, np.uint32(LANE), arch="sm_60")
    np.testing.assert_array_equal(got[:, :2], np.stack([LANE * 0 + 7, LANE ^ 1], 1))
