"""What the bench tries beyond the samples' values, and the commands that take a DUT."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.cli import main

ADD = "        sum   <= $bits(sum)"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("features"), tmp_path / "design"))


def changed(added="", old="", new=""):
    text = Path("dut.sv").read_text()
    assert old in text
    text = text.replace(old, new).replace("  assign x_addr", f"{added}\n  assign x_addr")
    Path("dut.sv").write_text(text)
    return {"target": "layer.toml", "dut": "dut.sv"}


UNRESET = (
    "logic [1:0] skip;\nalways @(posedge clk) if (state == Add) skip <= '0;",
    ADD,
    f"if (skip != 2'b10) {ADD}",
)


@pytest.mark.long
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (UNRESET, "after a power-up with random values"),
        (['final assert (o == 1) else $error("unbalanced");'], "unbalanced, at the end"),
        (['initial assert (N == 1) else $error("bad size");'], "bad size, at power-up"),
        (['initial #20 $error("bad attribute");'], "bad attribute, in the first reset"),
        (['initial #3000 $fatal(1, "watchdog");'], "watchdog, on sample 0"),
        (["always @(posedge done) $finish;"], "called $finish"),
        (["", "assign y_din ", "assign #12 y_din "], "differ from the golden model"),
    ],
)
def test_what_no_sample_shows_still_fails(change, message):
    report = bittrue.simulate(**changed(*change), seed=1)
    assert (report.exit_code, message in str(report)) == (1, True), report


def test_checks_that_hold_once_it_is_reset_raise_no_alarm():
    design = changed(
        """int writes = 0, runs = 0;
        logic busy;
        initial #1000000000 $fatal(1, "watchdog");
        always_comb assert (state <= Done);
        always_comb unique case (state) Idle, Done: busy = 0; Fetch, Add, Write: busy = 1; endcase
        always @(posedge clk) if (!rst) writes <= #1 writes + int'(y_we);
        always @(posedge clk) if (!rst) runs <= runs + int'(state == Idle && start);
        final assert (writes == M * runs);"""
    )
    for seed in range(3):
        assert (report := bittrue.simulate(**design, seed=seed)), report


def test_the_reset_is_long_unless_the_design_file_says_otherwise():
    assert bittrue.simulate("dense.toml", dut="long_reset.sv")
    Path("design.toml").write_text('sources = ["long_reset.sv"]\nreset_cycles = 1')
    assert bittrue.simulate("dense.toml", dut="design.toml").exit_code == 1


def test_an_array_input_that_nothing_drives_is_named():
    with pytest.raises(bittrue.InputError, match="nothing drives dut's input offsets"):
        bittrue.simulate(**changed("", "rst, start,", "rst, start, input logic [7:0] offsets[2],"))


def test_icarus_fails_an_unknown_output_and_a_final_assertion():
    x = np.arange(64, dtype=np.int8)
    report = bittrue.simulate(**changed(), input=x, simulator="icarus", waves=True, out="out")
    assert report, report
    assert (
        report.backends["rtl"].cycles
        == bittrue.simulate(**changed(), input=x).backends["rtl"].cycles
    )
    assert Path("out/dut/waves.fst").stat().st_size
    design = changed('final if (N > 1) $error("unbalanced");')
    assert "unbalanced" in str(bittrue.simulate(**design, input=x, simulator="icarus"))
    changed("", "if (N > 1)", "if (N < 1)")
    design = changed("logic [7:0] never_set;", "y_din  = ", "y_din = never_set ^ ")
    assert "drove X or Z on y_din" in str(bittrue.simulate(**design, input=x, simulator="icarus"))


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("dense.toml", {}),
        ("dense.toml", {"interface": "axis"}),
        *(pytest.param(t, {}, marks=pytest.mark.long) for t in ("linear", "ternary")),
    ],
)
def test_generated_rtl_passes_in_icarus(target, options):
    report = bittrue.simulate(target, "rtl", lanes=4, options=options, simulator="icarus")
    assert report, report
    assert "this ran in icarus" in str(report)


def test_regress_writes_junit_and_reruns_a_design_that_was_edited():
    line = shlex.split("regress layer.toml --dut dut.sv --junit results.xml --failed")
    assert main(line) == 0
    assert "<testcase" in Path("results.xml").read_text()
    changed("", "code > 127", "code > 128")
    assert main(line) == 1
    assert "a clamp's edge" in Path("results.xml").read_text()


def test_a_suite_may_hold_designs():
    Path("tests").mkdir()
    Path("tests/suite.toml").write_text('[[test]]\ntarget = "../layer.toml"\ndut = "../dut.sv"')
    assert (report := bittrue.regress("tests/suite.toml", jobs=2)), report


@pytest.mark.long
def test_coverage_names_the_line_that_nothing_reaches():
    design = changed("always @(posedge clk) if (o > M && !rst && state == Add) $display();")
    line = next(
        n for n, text in enumerate(Path("dut.sv").read_text().splitlines(), 1) if "> M" in text
    )
    report = bittrue.fuzz_design(**design, examples=30, coverage="line", jobs=2)
    assert (report.passed, report.examples) == (True, {"rtl": 30})
    assert list(report.rtl_coverage.uncovered_lines) == [f"dut.sv:{line}"]


@pytest.mark.long
def test_waves_are_kept_of_a_pass_and_of_a_failure():
    sizes = []
    for change in ((), ["always @(posedge done) $error;"]):
        bittrue.simulate(**changed(*change), waves=True, out="out")
        sizes.append(Path("out/dut/waves.fst").stat().st_size)
    assert sizes[0] > sizes[1] > 0


@pytest.mark.long
def test_mutate_kills_faults_in_logic_and_lists_those_in_dead_code():
    Path("design.toml").write_text(
        'sources = ["tiny.sv"]\nclock = []\nreset = []\n[[interface]]\nprotocol = "parallel"\n'
        'carries = { input = "x", output = "y" }\nlatency = 0'
    )
    Path("tiny.sv").write_text(
        "module tiny (input logic [7:0] x, output logic [7:0] y);\n  // x + y\n"
        "  assign y = x == 8'h80 ? 8'h7f : 8'h00 - x;\n  wire dead = x == y;\nendmodule\n"
    )
    report = bittrue.mutate_design("negate.toml", "design.toml", examples=10)
    fates = {(each.file, each.line, each.verdict) for each in report.mutants}
    assert fates == {("tiny.sv", 3, "killed"), ("tiny.sv", 4, "survived")}


@pytest.mark.long
def test_the_netlist_is_checked_and_the_design_is_synthesized():
    design = {"target": "dense.toml", "dut": "long_reset.sv"}
    assert (report := bittrue.simulate(**design, netlist=True)), report
    sized = bittrue.synthesize(**design, part="ecp5-12k", route=False)
    assert (sized.ff > 0, sized.cycles) == (True, report.backends["rtl"].cycles)
    text = Path("long_reset.sv").read_text()
    differing = "\n`ifdef SYNTHESIS\n129\n`else\n128\n`endif\n) >>>"
    Path("long_reset.sv").write_text(text.replace("128) >>>", differing))
    assert bittrue.simulate(**design, netlist=True).exit_code == 1
