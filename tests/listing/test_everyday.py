"""Structs, variables, printf and assert, each in PTX and in the cubin that ptxas makes of it."""

import struct
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue import InputError
from support import fresh, judges

BY_STRUCT, AFFINE = "_Z9by_struct5Emptyc3Job5uint36float4", "_Z6affine6Affined"
X, Y = {"buffer": "x"}, {"buffer": "y"}


@pytest.fixture(scope="module", params=["ptx", "cubin"])
def listing(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("everyday") / f"kernel.{request.param}"
    text = fresh.nvcc(Path(__file__).with_name("everyday.cu"))
    path.write_bytes(text.encode() if request.param == "ptx" else judges.assemble_ptx(text))
    return path


def run(listing, kernel, args, inputs, expect=None, **launch):
    launch = {"kernel": kernel, "grid": 1, "block": 4, "args": args} | launch
    return bittrue.run(listing, launch, inputs, expect=expect)


def test_members_and_arguments_follow_c_layout(listing):
    inner = {"struct": [{"i8": -1}, {"f64": 0.5}]}
    job = {"struct": [X | {"offset": 8}, {"i16": -300}, inner, Y, {"bool": True}]}
    shift = {"bytes": struct.pack("<3I", 1, 2, 7).hex()}
    wide = {"struct": [{"f32": n} for n in (1, 2, 3, 1000)]}
    x = np.arange(6, dtype=np.float32)
    inputs, y = {"x": x, "y": np.zeros(4, np.float32)}, 1000 - (x[2:] - 300 - 1 + 5 + 7) / 2
    args = [{"struct": []}, {"bytes": "05"}, job, shift, wide]
    report = run(listing, BY_STRUCT, args, inputs, {"y": y})
    assert report, report


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "takes 2 arguments"),
        ([{"struct": [Y]}, {"f64": 1}], "has 16 bytes, but the launch gives a struct, which has 8"),
        ([{"struct": [Y, {"f32": 2}]}, Y], "argument 1 is the address of buffer y, .* a double"),
    ],
)
def test_a_wrong_argument_shows_the_signature(listing, args, message):
    with pytest.raises(InputError, match=rf"{message}.*signature is affine\(Affine, double\)"):
        run(listing, AFFINE, args, {"y": np.ones(4, np.float32)})


def test_a_kernel_with_a_plain_name_shows_its_parameters(listing):
    with pytest.raises(InputError, match=r"is chatty\((.64, .64|8 bytes, 8 bytes)\)"):
        run(listing, "chatty", [], {})


def with_variables(listing, inputs, expect=None, **variables):
    inputs = {"y": np.zeros(4, np.float32)} | inputs
    return run(listing, "with_variables", [], inputs, expect, variables={"target": Y} | variables)


def test_variables_take_values_from_the_launch_and_from_the_inputs(listing):
    inputs = {"taps": np.float32([10, 20]), "counts": np.int32([5, 6, 7])}
    expect = {"y": np.float32([110, 120, 103, 104]), "counts": np.int32([6, 7, 8])}
    report = with_variables(listing, inputs, expect, shift={"i32": 100})
    assert report, report
    assert report.compared == 7


def test_a_wrong_value_in_a_variable_names_its_store(listing):
    counts = {"counts": np.int32([0, 0, 0, 0])}
    (failure,) = with_variables(listing, counts, {"counts": np.int32([1, 1, 2, 1])}).failures
    assert "first at [2]: got 1, expected 2; stored by line" in failure


@pytest.mark.parametrize(
    ("inputs", "variables", "message"),
    [
        ({"filter::taps": np.zeros(4)}, {}, "filter::taps has 16 bytes, but is given 32"),
        ({}, {"shift": {"i64": 1}}, "shift has 4 bytes, but the launch gives it 8"),
        ({}, {"shifts": {"i32": 1}}, "no variable named 'shifts'; did you mean 'shift'"),
        ({"shift": np.int32([1])}, {"shift": {"i32": 1}}, "shift is given two values"),
    ],
)
def test_a_value_that_fits_no_variable_is_refused(listing, inputs, variables, message):
    with pytest.raises(InputError, match=message):
        with_variables(listing, inputs, **variables)


def chatty(listing, x, text=b"odd\0"):
    inputs = {"x": np.int32(x), "y": np.frombuffer(text, np.uint8)}
    return run(listing, "chatty", [X, Y], inputs, grid=2, block=2)


def test_printf_prints_in_the_order_of_the_threads_and_the_kernel_goes_on(listing):
    report = chatty(listing, [0, 3, 5, 7])
    lines = [f"{i}: odd {'abcd'[i]} {i}.5 {2**40}\n" for i in (1, 2, 3)]
    assert report.printed == "".join(lines) == report.to_json()["printed"]
    assert str(report).startswith(f"{report.printed}chatty: RAN")
    assert report.buffers["x"].tolist() == [0, 5, 5, 5]  # it returns how many arguments it took


def test_a_failed_assert_gives_its_message_after_what_was_printed(listing):
    report = chatty(listing, [1, 0, 0, -2])
    assert report.printed.startswith("0: odd a")
    assert "block (1, 0, 0), wave 0, lane 1 fails an assertion at " in report.hazard
    assert report.hazard.endswith(
        'everyday.cu:30, in void chatty(int *, const char *): x[i] >= 0 && "no negatives"'
    )


def test_a_string_that_runs_off_its_buffer_is_a_hazard(listing):
    hazard = chatty(listing, [0, 1, 0, 0], b"odd").hazard
    assert "lane 1 calls printf that reads offset 3 of buffer y, outside its 3 bytes" in hazard
