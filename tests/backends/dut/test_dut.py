import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.check.dut_inputs import CLAMP, STEP, TIE, WORST, Inputs
from bittrue.cli import main
from bittrue.fuzzing.dut.shrink import shrink
from bittrue.golden import reference
from bittrue.golden.quant.rounding import rescale
from bittrue.testing import write_images

COPY = f"""kind = "linear"
input_shape = [4]
weights = {np.eye(4, dtype=int).tolist()}
multiplier = {2**30}
shift = -1
input_zero_point = 5
output_zero_point = 5
[ports]
"""
SOURCE = "my rtl/copy.sv"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("my rtl", "data"):
        Path(folder).mkdir()
    shutil.copy(Path(__file__).with_name("copy.sv"), SOURCE)
    Path("my rtl/size.svh").write_text("`define SIZE 4\n")
    Path("data/mask.mem").write_text("00\n")


def target(mode=0, ports=""):
    Path("copy.toml").write_text(f"{COPY}tied = {{ mode = {mode} }}\n{ports}")
    return "copy.toml"


def test_a_design_is_held_to_the_protocol_alone_and_its_warnings_are_shown():
    report = bittrue.simulate(target(), dut=SOURCE, top="by_memory")
    assert report, report
    assert (list(report.backends), report.backends["rtl"].compared) == (["rtl"], 4 * report.samples)
    assert any(w.startswith(f"{SOURCE}:8: ") and "spare" in w for w in report.warnings)
    assert list(bittrue.simulate(target(), "ptx", dut=SOURCE, top="by_memory").rows) == [
        "rtl",
        "ptx",
    ]


def test_the_users_own_image_is_read_and_left_in_place():
    Path("data/mask.mem").write_text("01\n")
    assert bittrue.simulate(target(), dut=SOURCE, top="by_memory").backends["rtl"].mismatch
    Path("data/mask.mem").unlink()
    assert "could not load" in str(bittrue.simulate(target(), dut=SOURCE, top="by_memory"))
    report = bittrue.fuzz_design(target(), SOURCE, "by_memory")
    assert (report.passed, report.examples) == (False, {"rtl": 10})


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        (1, "by_memory hung: no done 500 cycles after start"),
        (2, "by_memory wrote y[2147483648], outside the 4 output words"),
        (3, "by_memory never wrote y[3]"),
    ],
)
def test_a_broken_protocol_fails(mode, message):
    report = bittrue.simulate(target(mode), dut=SOURCE, top="by_memory", max_cycles=500)
    assert report.exit_code == 1
    assert message in str(report)


def test_a_stream_needs_no_frame_error_and_no_input_tlast():
    mapped, x = 's_axis_tdata = "in__data"', np.arange(12).reshape(3, 4)
    report = bittrue.simulate(target(0, mapped), dut=SOURCE, top="by_stream", input=x)
    assert report, report


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        (1, "gave no TLAST"),
        (2, "m_axis_tready waits for m_axis_tvalid"),
        (3, "sent a beat with m_axis_tkeep low"),
        (4, "had m_axis_tvalid high on the first cycle after a reset"),
    ],
)
def test_a_stream_that_breaks_the_protocol_fails(mode, message):
    broken = target(mode, 's_axis_tdata = "in__data"')
    report = bittrue.simulate(broken, dut=SOURCE, top="by_stream", max_cycles=500)
    assert (report.exit_code, message in str(report)) == (1, True), report


def test_the_users_python_warnings_do_not_reach_the_bench(monkeypatch):
    """cocotbext-axi calls what cocotb 2 deprecates."""
    monkeypatch.setenv("PYTHONWARNINGS", "error")
    report = bittrue.simulate(target(0, 's_axis_tdata = "in__data"'), dut=SOURCE, top="by_stream")
    assert report, report


def test_the_top_is_named_as_the_first_file_by_default():
    assert bittrue.simulate(target(), dut=shutil.copy(SOURCE, "my rtl/by_memory.sv"))


def test_a_folder_that_cannot_be_written_loses_no_report():
    report = bittrue.fuzz_design(target(4), SOURCE, "by_memory", out="data/mask.mem/below")
    assert (report.exit_code, [failure.file for failure in report.failures]) == (1, [None])
    assert "cannot write" in report.error


@pytest.mark.parametrize(
    ("ports", "message"),
    [
        ('start = "go"', "by_memory has no port go. Its ports are: clk, "),
        ('start = "a); b"', "ports.start must be a Verilog identifier"),
        ('strat = "go"', "did you mean 'start'"),
        ('start = "done"', "done is an output of 1 bit, but start must be an input of 1 bit"),
        ('start = "clk"', "cannot be both the clock and start"),
        ('rst = "a"\nrst_n = "b"', "not both"),
        ('done = "a"\nm_axis_tlast = "b"', "mixes the two protocols"),
        ("", "nothing drives by_memory's input mode"),
        ("tied = { mode = 8 }", "cannot be tied to 8"),
        ("tied = { spare = 0 }", "no spare input spare"),
    ],
)
def test_bad_ports_are_named(ports, message):
    Path("copy.toml").write_text(COPY + ports)
    with pytest.raises(bittrue.InputError) as error:
        bittrue.simulate("copy.toml", dut=SOURCE, top="by_memory")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sim linear --dut bad.sv --top bad", "bad.sv:3: syntax error"),
        ("sim linear --dut gone.sv --top bad", "cannot read gone.sv"),
        ("sim linear --dut bad.txt --top bad", "is not a source"),
        (f"sim linear --dut '{SOURCE}' --top other", "'other' was not found"),
        ("sim linear --dut bad.sv --top 'a b'", "must be a Verilog identifier"),
        ("sim linear --top bad", "add --dut"),
        (f"sim linear --dut '{SOURCE}'", "'copy' was not found"),
        ("sim linear --dut bad.sv --top bad --lanes 4", "do not apply to --dut"),
        ("fuzz linear", "needs a TARGET"),
        ("fuzz linear --dut bad.sv --top bad --backend ptx", "--backend does not apply"),
    ],
)
def test_bad_arguments_exit_with_2(line, message, capsys):
    Path("bad.sv").write_text("module bad;\n\n  assign = 1;\nendmodule\n")
    assert main(shlex.split(line)) == 2
    assert message in capsys.readouterr().err


def test_a_failing_input_shrinks_to_its_cause_and_replays():
    report = bittrue.fuzz_design(target(4), SOURCE, "by_memory", examples=30, out="found")
    (failure,) = report.failures
    assert 0 < failure.count < 30
    assert np.load(failure.file)["input"].ravel().tolist() == [5, 5, 41, 5]
    assert main(shlex.split(failure.replay)[1:]) == 1
    again = bittrue.fuzz_design(target(0), SOURCE, "by_memory", examples=30, out="found")
    assert (again.passed, again.replayed, again.examples) == (True, 1, {"rtl": 30})


@pytest.mark.parametrize(
    ("bugs", "found"),
    [
        (1, {"wrong values: a missing ReLU": -1}),
        (
            3,
            {
                "wrong values: a missing ReLU": -86,  # wrap-around explains -1 to -85 as well
                "wrong values: wrap-around in place of saturation": 85,
            },
        ),
        (4, {"wrong values": 0}),
    ],
)
def test_each_bug_is_one_finding(bugs, found):
    Path("scale.toml").write_text(
        f'kind = "linear"\ninput_shape = [1]\nweights = [[3]]\nmultiplier = {2**30}\nshift = 0\n'
        f"clamp = [0, 127]\n[ports]\ntied = {{ bugs = {bugs} }}\n"
    )
    source = Path(__file__).with_name("scale.sv")
    for replayed in (0, len(found)):
        report = bittrue.fuzz_design("scale.toml", source, "scale", examples=100, out="found")
        assert {each.cause: np.load(each.file)["input"].item() for each in report.failures} == found
        assert report.replayed == replayed


def test_shrinking_keeps_only_the_values_that_matter():
    codes, zeros = np.full(300, -100, np.int8), np.full(300, 127, np.int8)
    best = shrink(codes, zeros, lambda x: x[7] < -20 and x[211] < 0)
    assert {n: best[n] for n in np.flatnonzero(best != 127)} == {7: -21, 211: -1}


def test_aimed_inputs_reach_the_sums_that_they_aim_at():
    weights = np.random.default_rng(0).integers(-128, 128, (1, 2, 3, 2))
    requant = bittrue.Requant(3 << 29, 7)
    conv = bittrue.Conv2d((1, 7, 9, 2), weights, requant, dilation=2, padding=1, bias=77)
    inputs, sums = Inputs(bittrue.load(conv)), {}
    for kind, codes in inputs.directed(0):
        image = reference.exact_sums(conv, codes.reshape(conv.input_shape))
        sums.setdefault(kind, []).append(image[0, image.shape[1] // 2, image.shape[2] // 2])
    assert {each.item() for each in sums[WORST]} == {end.item() for end in conv.sum_range()}
    assert {rescale(each, requant).item() for each in sums[CLAMP]} >= {-129, -128, 127, 128}
    for each in sums[STEP] + sums[TIE]:
        assert rescale(each - 1, requant) < rescale(each + 1, requant)
    ties = [each.item() for each in sums[TIE] if each * 3 % 4 == 2]
    assert min(ties) < 0 < max(ties)


def test_images_are_plain_hex():
    requant = bittrue.Requant(0x4001, -2, "q0.15")
    layer = bittrue.Linear((1, 3), [[1, -2, 3]], requant, bias=-2, weight_bits=4, name="a/b")
    assert {path.name: path.read_text().split() for path in write_images(layer, ".")} == {
        "a_b_w.mem": ["e1", "03"],
        "a_b_b.mem": ["fffffffe"],
        "a_b_m0.mem": ["4001"],
        "a_b_sh.mem": ["fe"],
    }
