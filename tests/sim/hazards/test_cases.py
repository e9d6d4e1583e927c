"""Listings that were once misjudged. Each folder has its source, where a compiler made it."""

from pathlib import Path

import numpy as np
import pytest

import bittrue

ROOT = Path(__file__).with_name("cases")
ACCEPTED = [
    "alarm-early-return-rdna/kernel.s",
    "alarm-grid-barrier/kernel.ptx",
    "alarm-split-shuffle/kernel.ptx",
    "alarm-volatile-flag-sass/kernel.cubin",
    "barrier-mem-none/mended.ll",
    "global-readback/mended.ptx",
    "shuffle-outside-mask/mended.ptx",
    "warp-race/mended.ptx",
]
REPORTED = {
    "barrier-mem-none/faulty.ll": "its flags need mem_threadgroup",
    "buffer-race-blocks/k.ptx": "a race. Blocks run in no order",
    "global-readback/faulty.ptx": "reads offset 0 of buffer scratch",
    "miss-fence-for-barrier/kernel.ptx": "a fence makes no thread wait",
    "miss-idle-lane-shuffle/kernel.ptx": "outside the mask",
    "miss-split-k/kernel.ptx": "a race. Blocks run in no order",
    "miss-syncwarp/kernel.ptx": "a race. Put __syncwarp()",
    "miss-threadfence/kernel.ptx": "__threadfence()",
    "shuffle-outside-mask/faulty.ptx": "outside the mask",
    "warp-race/faulty.ptx": "a race. Put __syncwarp()",
}


def run(listing, expect="expected.npz", inputs=None, **options):
    folder = (ROOT / listing).parent
    return bittrue.run(
        ROOT / listing,
        folder / "launch.json",
        inputs or folder / "inputs.npz",
        expect=expect and folder / expect,
        **options,
    )


@pytest.mark.parametrize("listing", ACCEPTED)
def test_a_correct_kernel_passes_in_every_schedule(listing):
    report = run(listing, schedules=8)
    assert (report.failures, report.verdict, report.schedules) == ((), "pass", 8)


@pytest.mark.parametrize("listing", REPORTED)
def test_a_bug_is_reported_although_the_values_are_right(listing):
    assert REPORTED[listing] in run(listing).hazard


@pytest.mark.parametrize(
    ("listing", "check"),
    [(ACCEPTED[0], "barriers that threads skip"), (ACCEPTED[3], "races on flags")],
)
def test_a_check_that_the_listing_cannot_serve_is_listed_as_off(listing, check):
    assert f"check off: {check}" in str(run(listing))


def test_a_struct_is_copied_with_its_padding():
    report = run("alarm-struct-padding/kernel.ptx", expect=None)
    expected = np.load(ROOT / "alarm-struct-padding/expected.npz")["out"]
    got, wanted = (
        each.view("u1").reshape(32, 8)[:, :5] for each in (report.buffers["out"], expected)
    )
    np.testing.assert_array_equal(got, wanted)


def test_wmma_ignores_exec():
    report = run("wmma-ignores-exec/kernel.s", expect="masked.npz")
    assert "differ" in report.failures[0]
    assert report.buffers["y"].tolist() == [21] * 32


def test_an_endless_loop_is_soon_reported_however_large_the_buffers():
    inputs = {"x": np.ones(2**23, np.int32), "y": np.zeros(2**23, np.int32)}
    hazard = run("limit-endless-loop-large-buffer/k.ptx", None, inputs).hazard
    count = hazard.partition("still running after ")[2].partition(" ")[0]
    assert int(count.replace(",", "")) < 2**25
