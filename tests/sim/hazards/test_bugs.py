"""Bugs in source, as nvcc and clang compile them, each beside its mended twin; and litmus tests."""

import re
from itertools import product

import numpy as np
import pytest

from bittrue.errors import ExecutionError
from bittrue.sim.machine import kernel, residents
from bittrue.sim.run import load
from support import bugs, fresh, hip

REPORTS = {
    "race": "a race",
    "lost": "a race.*an update is lost: use an atomic",
    "scope": "a race.*scope of the device",
    "fence": "a race.*needs a fence",
    "lanes": r"wave (\d), lane .* wave \1, lane .*a race.*__syncwarp",
    "copy": "before the wait for the asynchronous copy",
    "divergent": "only part of the block reaches",
    "shuffle": "outside the mask",
    "division": "divided by zero",
    "bounds": "the local array at byte .* of local_array_overrun_faulty, outside its 32 bytes",
    "undefined": "stores an undefined value",
    "endless": "loop forever",
}
SEEN_ON = {"all": bugs.TARGETS, "nvidia": bugs.NVIDIA, "ptx": ("ptx",)}
SEEDS = range(4)
FAULTY, MENDED = [], []
for path in sorted(bugs.ROOT.glob("*.cu")):
    targets = bugs.NVIDIA if path.stem == "nvidia" else bugs.TARGETS
    pattern = r"^(?:BUG|CORRECT)\((\w+)(?:, (\w+), (\w+))?\)"
    for name, kind, seen in re.findall(pattern, path.read_text(), re.MULTILINE):
        MENDED += [(path.stem, name, target) for target in targets]
        FAULTY += [(path.stem, name, target, kind) for target in SEEN_ON.get(seen, ())]


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(kernel, "BUDGET", 200_000)
    monkeypatch.setattr(kernel, "BUDGET_PER_BYTE", 0)
    monkeypatch.setattr(residents, "_IDLE_WORK", 100_000)


def test_there_are_enough_bugs():
    assert len({name for _, name, _, _ in FAULTY}) >= 60


@pytest.mark.parametrize(("file", "name", "target", "kind"), FAULTY)
def test_a_bug_is_reported(file, name, target, kind):
    loaded = bugs.kernel(file, f"{name}_faulty", target)
    with pytest.raises(ExecutionError, match=REPORTS[kind]):
        loaded.run(bugs.buffers())
    for seed in SEEDS[1:]:
        with pytest.raises(ExecutionError):
            loaded.run(bugs.buffers(), seed=seed)


@pytest.mark.parametrize(("file", "name", "target"), MENDED)
def test_its_twin_is_accepted_and_agrees_on_every_target_and_schedule(file, name, target):
    expected = bugs.kernel(file, f"{name}_mended", "ptx").run(bugs.buffers()).buffers
    assert any((expected[key] != array).any() for key, array in bugs.buffers().items())
    loaded = bugs.kernel(file, f"{name}_mended", target)
    for seed in SEEDS:
        got = loaded.run(bugs.buffers(), seed=seed).buffers
        if "padding" not in name:
            np.testing.assert_array_equal(got["y"], expected["y"])


@pytest.mark.parametrize("isa", ["ptx", "rdna"])
@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("buffers", "swap_loop_mended"),
        ("buffers", "look_before_a_maximum_mended"),
        ("buffers", "last_block_by_its_index_faulty"),
        ("buffers", "count_by_each_lane_faulty"),
        pytest.param("shared", "every_lane_stores_a_partial_sum_mended", marks=pytest.mark.long),
        pytest.param("shared", "lanes_add_their_total_once_mended", marks=pytest.mark.long),
        pytest.param("flags", "grid_barrier_used_twice_faulty", marks=pytest.mark.long),
    ],
)
def test_unoptimised_code_gets_the_same_verdict(file, name, isa):
    path = bugs.ROOT / f"{file}.cu"
    text = fresh.nvcc(path, "-G") if isa == "ptx" else hip.listing(path, "gfx1100", "-O0")
    loaded = load(text, isa, bugs.launch(name))
    if name.endswith("faulty"):
        with pytest.raises(ExecutionError, match="a race"):
            loaded.run(bugs.buffers())
    else:
        expected = bugs.kernel(file, name, "ptx").run(bugs.buffers()).buffers["y"]
        np.testing.assert_array_equal(loaded.run(bugs.buffers()).buffers["y"], expected)


@pytest.mark.long
@pytest.mark.parametrize(
    ("file", "name", "kind"), [(f, name, kind) for f, name, on, kind in FAULTY if on == "gfx1100"]
)
def test_a_bug_is_reported_on_rdna4_in_wave64(file, name, kind):
    with pytest.raises(ExecutionError, match=REPORTS[kind]):
        bugs.kernel(file, f"{name}_faulty", bugs.UPPER_HALF).run(bugs.buffers())


@pytest.mark.long
@pytest.mark.parametrize(("file", "name"), [each[:2] for each in MENDED if each[2] == "gfx1100"])
def test_its_twin_is_accepted_on_rdna4_in_wave64(file, name):
    got = bugs.kernel(file, f"{name}_mended", bugs.UPPER_HALF).run(bugs.buffers()).buffers
    assert any((got[key] != array).any() for key, array in bugs.buffers().items())


LITMUS = product(
    ("message_passing", "store_buffering"),
    ("BLOCK", "DEVICE", "SYSTEM"),
    ("PLAIN", "FENCES", "ORDERS"),
    ("near", "far"),
    bugs.TARGETS,
)


@pytest.mark.parametrize(("test", "scope", "form", "place", "target"), list(LITMUS))
def test_litmus(test, scope, form, place, target):
    loaded = bugs.kernel("litmus", f"{test}_{scope}_{form}_{place}", target)
    races = form == "PLAIN" or (scope, place) == ("BLOCK", "far")
    # An RDNA listing has no scope for an access, and needs nothing to order the waves of a block.
    hidden = ("message_passing", "near") if form == "PLAIN" else ("store_buffering", "far")
    lost = races and target not in bugs.NVIDIA and (test, place) == hidden
    for seed in SEEDS:
        if races and not lost:
            with pytest.raises(ExecutionError, match="a race"):
                loaded.run(bugs.buffers(), seed=seed)
        else:
            y = loaded.run(bugs.buffers(), seed=seed).buffers["y"]
            assert y[0] == bugs.buffers()["x"][0] if test == "message_passing" else y[:2].any()
    assert not lost or any("races on flags" in check for check in loaded.checks_off)


@pytest.mark.parametrize(
    ("file", "name", "target", "check"),
    [
        ("shared", "threads_return_as_a_reduction_narrows", "ptx", "barriers that threads skip"),
        ("values", "struct_with_padding", "sass", "unset members"),
        ("buffers", "any_finder_is_named", "gfx1100", "stores that may be atomic"),
    ],
)
def test_a_check_is_listed_as_off_only_once_a_run_has_done_without_it(file, name, target, check):
    for each, listed in ((name, True), ("in_place_elementwise", False)):
        loaded = bugs.kernel(file if listed else "buffers", f"{each}_mended", target)
        loaded.run(bugs.buffers())
        assert (check in str(loaded.checks_off)) == listed


def test_only_a_debug_build_keeps_every_local_array():
    path, launch = bugs.ROOT / "buffers.cu", bugs.launch("in_place_elementwise_mended")
    assert "put in registers" in str(load(fresh.nvcc(path), "ptx", launch).checks_off)
    assert not load(fresh.nvcc(path, "-G"), "ptx", launch).checks_off


@pytest.mark.parametrize(
    ("file", "name", "advice"),
    [
        ("buffers", "stencil_in_place", "Other blocks race here too. .* two launches"),
        ("buffers", "histogram", "an update is lost: use an atomic"),
        ("buffers", "clear_before_own_waves_add", r"Put __syncthreads\(\) between them"),
        (
            "shared",
            "scan_in_place",
            r"Other waves race here too. Put __syncthreads\(\) between them",
        ),
        ("lanes", "mirror", r"Put __syncwarp\(\) between them"),
    ],
)
def test_the_advice_is_what_would_mend_the_kernel(file, name, advice):
    with pytest.raises(ExecutionError, match=f"{advice}$"):
        bugs.kernel(file, f"{name}_faulty", "ptx").run(bugs.buffers())
