"""Bulk and tensor copies, against numpy and the swizzles that the PTX manual tabulates."""

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.isa.tensor_map import encode_tiled
from support import hopper
from support.hopper import ISAS, tensor_map

DTYPES = {"u8": np.uint8, "f16": np.float16, "f32": np.float32, "s64": np.int64}
# For each 128-byte line in turn, the 16-byte chunk that each place holds.
SWIZZLES = {
    0: ["01234567"],
    32: ["01234567", "10325476"],
    64: ["01234567", "10325476", "23016745", "32107654"],
    128: [
        *("01234567", "10325476", "23016745", "32107654"),
        *("45670123", "54761032", "67452301", "76543210"),
    ],
}
ROOM = 4096


def laid_out(box, swizzle):
    rows = box.reshape(-1, box.shape[-1]).view(np.uint8)
    padded = np.pad(rows, ((0, 0), (0, max(swizzle - rows.shape[1], 0))), constant_values=0x55)
    lines = np.pad(padded.ravel(), (0, ROOM - padded.size), constant_values=0x55).reshape(-1, 8, 16)
    table = SWIZZLES[swizzle]
    return np.concatenate(
        [line[[*map(int, table[n % len(table)])]] for n, line in enumerate(lines)]
    )


def copy_box(isa, element, sizes, box, start, to, steps=None, **options):
    """Returns the box that numpy cuts and the buffers."""
    dtype, steps = np.dtype(DTYPES[element]), steps or [1] * len(sizes)
    shape = [*sizes[:0:-1], sizes[0] + -sizes[0] % 16]
    x = np.random.default_rng(0).integers(1, 100, shape).astype(dtype)
    fill = np.nan if options.get("nan_fill") else 0
    whole = np.pad(x[..., : sizes[0]], 16 if len(sizes) > 2 else 300, constant_values=fill)
    margin = (whole.shape[-1] - sizes[0]) // 2
    axes = list(zip(start, box, steps, strict=True))[::-1]
    cut = whole[tuple(slice(margin + at, margin + at + size, step) for at, size, step in axes)]
    maps = (
        tensor_map(name, element, sizes, x.strides[-2::-1], box, element_strides=steps, **options)
        for name in "xy"
    )
    c = np.zeros((2, 5), np.int32)
    c[:, : len(sizes)] = start, to
    buffers = {"x": x, "y": np.zeros_like(x), "c": c, "raw": np.zeros(ROOM, np.uint8)}
    args = *maps, "c", "raw", cut.nbytes, ROOM
    got = hopper.run(isa, f"box{len(sizes)}", args, buffers, shared_bytes=ROOM)
    return np.ascontiguousarray(cut), got


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("element", "sizes", "box", "start", "to", "steps", "swizzle"),
    [
        ("u8", [103], [64], [48], [64], None, 0),
        ("f16", [43, 20], [16, 24], [32, -3], [32, 5], None, 32),
        ("f16", [43, 20], [32, 24], [-8, 2], [16, 0], None, 64),
        ("f32", [43, 20], [32, 24], [12, 2], [40, 19], None, 128),
        ("f32", [43, 20], [8, 9], [12, 2], [4, 1], None, 128),
        ("s64", [5, 9, 4], [6, 7, 3], [2, -1, 2], [0, 4, 0], [1, 2, 1], 0),
        ("u8", [16, 3, 2, 4, 2], [16, 2, 2, 3, 2], [0, 2, 0, -1, 1], [0, 0, 1, 2, 0], None, 0),
    ],
)
def test_a_box_is_cut_swizzled_and_clipped(isa, element, sizes, box, start, to, steps, swizzle):
    cut, got = copy_box(isa, element, sizes, box, start, to, steps, swizzle=swizzle)
    np.testing.assert_array_equal(got["raw"], laid_out(cut, swizzle).ravel())
    expected = np.zeros_like(got["y"])
    axes = list(zip(to, box, steps or [1] * len(to), strict=True))[::-1]
    part = expected[..., : sizes[0]][tuple(slice(at, at + n, step) for at, n, step in axes)]
    part[...] = cut[tuple(map(slice, part.shape))]
    np.testing.assert_array_equal(got["y"], expected)


def test_floats_outside_the_tensor_can_be_nan():
    cut, got = copy_box("ptx", "f32", [5, 3], [8, 4], [0, 0], [0, 0], nan_fill=True)
    np.testing.assert_array_equal(got["raw"][: cut.nbytes].view(np.float32), cut.ravel())


@pytest.mark.parametrize(
    ("start", "to", "message"),
    [([2, 0], [0, 0], "column that is not aligned"), ([0, 0], [0, -1], "negative coordinate")],
)
def test_coordinates_that_a_card_faults_on_are_reported(start, to, message):
    with pytest.raises(ExecutionError, match=f"lane (3|8) .*{message}"):
        copy_box("ptx", "f32", [8, 8], [8, 4], start, to)


def test_a_map_that_is_larger_than_its_buffer_is_reported():
    maps = [tensor_map(name, "u8", [64], [], [64]) for name in "xy"]
    buffers = {"c": np.zeros(10, np.int32)} | {n: np.zeros(48, np.uint8) for n in ("x", "y", "raw")}
    with pytest.raises(ExecutionError, match="lane 3 reads 8 bytes at offset 48 of buffer x"):
        hopper.run("ptx", "box1", (*maps, "c", "raw", 64, 0), buffers, shared_bytes=64)


@pytest.mark.parametrize("isa", ["ptx", "sass"])
def test_the_encoder_agrees_with_the_code_that_ptxas_writes_for_tensormap_replace(isa):
    got = hopper.run(isa, "build_map", ["map"], {"map": np.zeros(128, np.uint8)}, block=1)["map"]
    sizes, strides = [1000, 70000, 3, 9, 11], [2000, 0xA000000010, 48, 0xFFFFFFFFF0]
    options = {"swizzle": 64, "element_strides": [1, 8, 3, 2, 5], "nan_fill": True}
    assert got[8:].tobytes() == encode_tiled("bf16", sizes, strides, [32, 256, 2, 7, 5], **options)


@pytest.mark.parametrize("isa", ISAS)
def test_reductions_from_several_blocks_are_atomic(isa):
    x = np.random.default_rng(0).integers(-50, 50, (3, 64)).astype(np.float32)
    y, z, w = np.ones(64, np.float32), np.zeros(64, np.int32), np.ones(64, np.float32)
    args = "x", "y", "z", tensor_map("w", "f32", [61], [], [64])
    got = hopper.run(isa, "reduce", args, {"x": x, "y": y, "z": z, "w": w}, grid=3)
    np.testing.assert_array_equal(got["y"], x.sum(0) + 1)
    np.testing.assert_array_equal(got["z"], x.view(np.int32).max(0, initial=0))
    np.testing.assert_array_equal(got["w"], np.where(np.arange(64) < 61, x.sum(0) + 1, 1))


@pytest.mark.parametrize("isa", ISAS)
def test_every_lane_can_start_a_copy(isa):
    x = np.arange(256, dtype=np.int32).reshape(32, 8)
    got = hopper.run(isa, "reverse_rows", "xy", {"x": x, "y": np.zeros_like(x)}, block=32)
    np.testing.assert_array_equal(got["y"], x[::-1] + (np.arange(8) == 0))
