"""Clusters, distributed shared memory, and a pipeline that uses every asynchronous feature."""

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from support import hopper
from support.hopper import ISAS, tensor_map

X = np.random.default_rng(0).integers(0, 1000, (12, 64), np.int32)


@pytest.mark.parametrize("isa", ISAS)
def test_a_block_knows_its_place(isa):
    y = np.zeros((2, 6, 4, 8), np.uint32)
    got = hopper.run(isa, "places", "y", {"y": y}, (4, 6, 2), 1, cluster=(2, 3, 1))["y"]
    for (_, y, x), row in zip(np.ndindex(2, 6, 4), got.reshape(-1, 8).tolist(), strict=True):
        assert row == [x % 2 + y % 3 * 2, 6, x % 2, y % 3, 3, x // 2, y // 3, 2]


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", [0, 1])
def test_atomics_reach_other_blocks(isa, seed):
    buffers = {"x": X, "y": np.zeros((3, 32), np.int32)}
    got = hopper.run(isa, "histogram", "xy", buffers, 12, seed=seed)["y"]
    values = X[:, :48].reshape(3, -1) & 31
    np.testing.assert_array_equal(got, [np.bincount(each, minlength=32) for each in values])


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", [0, 2])
def test_stores_and_copies_signal_another_block(isa, seed):
    got = hopper.run(isa, "ring", "xy", {"x": X, "y": np.zeros_like(X)}, 12, seed=seed)["y"]
    np.testing.assert_array_equal(got.reshape(4, 3, 64), np.roll(X.reshape(4, 3, 64), 1, axis=1))


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(
    ("grid", "cluster", "message"),
    [
        (4, None, r"not a multiple of the cluster \(3, 1, 1\)"),
        (6, (2, 1, 1), "requires the cluster"),
    ],
)
def test_a_launch_must_fit_the_cluster(isa, grid, cluster, message):
    with pytest.raises(InputError, match=message):
        hopper.run(isa, "ring", "xy", {"x": X, "y": X}, grid, cluster=cluster)


def pipeline(isa, seed, bug=0):
    rng, steps = np.random.default_rng(1), 7
    a, b = (rng.integers(-128, 128, (rows, 32 * steps), np.int8) for rows in (64, 32))
    maps = [
        tensor_map(name, "u8", tensor.shape[::-1], [32 * steps], [32, rows], swizzle=32)
        for name, tensor, rows in (("a", a, 32), ("b", b, 8))
    ]
    buffers = {"a": a, "b": b, "y": np.zeros((64, 32), np.int32)}
    got = hopper.run(isa, "pipeline", (*maps, "y", steps, bug), buffers, 4, 160, seed=seed)
    np.testing.assert_array_equal(got["y"], a.astype(int) @ b.T.astype(int))


@pytest.mark.parametrize("isa", ["ptx", "sass"])
@pytest.mark.parametrize("seed", range(3))
def test_a_pipeline_equals_numpy(isa, seed):
    pipeline(isa, seed)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("bug", "message"),
    [
        (1, "a race|more arrivals"),
        (2, "transaction count"),
        (3, "before the wait for the asynchronous product that reads it"),
        (4, "before the wait for the asynchronous copy that writes it|uninitialised"),
    ],
)
def test_a_fault_in_the_pipeline_is_reported(isa, seed, bug, message):
    with pytest.raises(ExecutionError, match=message):
        pipeline(isa, seed, bug)
