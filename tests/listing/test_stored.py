"""A match with the expected buffers counts only as far as the kernel stored them."""

import numpy as np
import pytest

import bittrue
from support import silicon
from support.scale import X, run

Y, ZEROS = 3 * X, np.zeros(8, np.float32)
LOAD_ONLY = "ld.global.f32 %v0, [%x];"
CLAMP = "ld.global.f32 %v0, [%x]; setp.gt.f32 %p, %v0, %f; @%p st.global.f32 [%y], %f;"


def test_a_buffer_that_the_kernel_is_not_given_cannot_be_expected():
    for expect in ({"reference": Y}, {"y": Y, "reference": Y}):
        with pytest.raises(
            bittrue.InputError, match=r"'reference' is expected, but .* never given"
        ):
            run({"x": X, "y": ZEROS, "reference": Y}, expect)


@pytest.mark.parametrize("x", [X, ZEROS + 1, ZEROS], ids=["ramp", "ones", "zeros"])
@pytest.mark.parametrize("threads", [1, 7])
def test_answers_that_came_with_the_inputs_are_no_pass(x, threads):
    data = {"x": x, "y": 3 * x}
    report = run(data, data, block=threads)
    (failure,) = report.failures
    assert f"y: {8 - threads} of 8 elements never stored, first at [{threads}]" in failure
    assert report.exit_code == 1


def test_answers_within_the_tolerance_count_as_given():
    report = run({"x": X, "y": Y + 0.001}, {"y": Y}, block=1, tolerance={"y": {"atol": 0.01}})
    assert "7 of 8 elements never stored" in report.failures[0]


@pytest.mark.parametrize("y", [Y, ZEROS])
def test_an_output_that_is_never_stored_is_no_pass(y):
    report = run({"x": X, "y": y}, {"y": y}, LOAD_ONLY)
    assert report.failures[0].startswith("y: never stored by any thread")


def test_expecting_only_an_input_is_no_pass():
    report = run({"x": X, "y": ZEROS}, {"x": X})
    assert report.failures == ("x: never stored by any thread; it stores to y",)


def test_one_file_serves_as_both_if_every_output_is_stored():
    report = run({"x": X, "y": Y}, {"x": X, "y": Y})
    assert (report.passed, report.compared) == (True, 8)
    assert "x: never stored by any thread, so checked only to be unchanged" in str(report)


@pytest.mark.parametrize("guard", [[0, 0], [np.nan, np.nan], [-1, -1], [17, -4]])
def test_padding_and_guards_may_stay_untouched(guard):
    before, after = (np.float32([*y, *guard]) for y in (ZEROS, Y))
    report = run({"x": X, "y": before}, {"y": after})
    assert (report.passed, report.compared) == (True, 8)
    (unchecked,) = report.to_json()["unchecked"]
    assert unchecked.startswith("y: 2 of 10 elements never stored, first at [8]")
    assert unchecked in str(report)
    assert run({"x": X, "y": after}, {"y": after}).passed == (guard != [17, -4])


@pytest.mark.parametrize(("limit", "stored"), [(3.0, 5), (8.0, 0)])
def test_a_kernel_that_works_in_place_may_store_little_or_nothing(limit, stored):
    report = run({"x": X}, {"x": X.clip(None, limit)}, CLAMP, args="xx", factor={"f32": limit})
    assert (report.passed, report.compared) == (True, stored)
    assert ("PASS" if stored else "RAN") in str(report)


def test_a_pass_names_the_outputs_that_it_did_not_compare():
    body = "st.global.f32 [%x], %f; st.global.f32 [%y], %f;"
    report = run({"x": X, "y": ZEROS}, {"y": ZEROS + 3}, body)
    assert (report.passed, report.unchecked) == (True, ["x: stored, but not expected"])


@pytest.mark.parametrize("suffix", ["ptx", "sass", "gfx1100.s"])
def test_stores_are_seen_on_every_core(suffix):
    folder = silicon.ROOT / "bench-conv"
    expected = silicon.read_arrays("bench-conv", "expected")
    inputs = silicon.read_arrays("bench-conv", "inputs") | expected
    listing, launch = folder / f"kernel.{suffix}", folder / "launch.json"
    report = bittrue.run(listing, launch, inputs, expect=expected, jobs=4)
    assert (report.passed, report.compared, report.unchecked) == (True, expected["y"].size, [])


def test_a_tolerance_does_not_stand_in_for_a_store():
    x = np.float32([100, *[0.001] * 7])
    report = run({"x": x, "y": ZEROS}, {"y": 3 * x}, block=1, tolerance={"y": {"atol": 0.01}})
    assert "7 of 8 elements never stored, first at [1]; they are expected to" in report.failures[0]
    assert run({"x": x, "y": ZEROS}, {"y": 3 * x}, tolerance={"y": {"atol": 0.01}})
