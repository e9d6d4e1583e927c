import json
import signal
from dataclasses import replace
from random import Random

import pytest

import bittrue
from bittrue.base.cache import cache_root
from bittrue.cli import main
from bittrue.mutation import edits, rtl, rtl_faults, stream_faults, streams
from bittrue.mutation.report import Mutant, MutationReport
from bittrue.mutation.stimulus import Stimulus
from bittrue.rtlgen import hdl

SMALL = Stimulus(seed=0, examples=30)
ISAS = ["ptx", "sass", "rdna", "air"]


def edit_of(module, old, new):
    (edit,) = edits.find(f"{module}.sv", hdl.module(module), "$^", {"test": [(old, new)]})
    return edit


def test_a_sample_of_stream_mutants_is_mostly_killed(tmp_path, capsys):
    path = tmp_path / "report.json"
    options = ["--mutants", "12", "--examples", "30", "--json", str(path)]
    assert main(["mutate", "--backend", ",".join(ISAS), *options]) == 0
    report, text = json.loads(path.read_text()), capsys.readouterr().out
    mutants = report["mutants"]
    assert [each["backend"] for each in mutants] == [isa for isa in ISAS for _ in range(12)]
    assert {each["kind"] for each in mutants} == {"opcode", "operand", "immediate", "dropped"}
    assert report["killed"] >= 0.7 * report["counted"] >= 25
    assert text.count("survived: ") == report["counted"] - report["killed"]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reports_the_mutants_judged_so_far(sent, tmp_path, capsys, monkeypatch):
    def two_then_a_signal(stimulus, isa, number, judge=streams.judge):
        if number == 2:
            signal.raise_signal(sent)
        return judge(stimulus, isa, number)

    monkeypatch.setattr(streams, "judge", two_then_a_signal)
    path = tmp_path / "report.json"
    assert main(["mutate", "--backend", "ptx", "--examples", "30", "--json", str(path)]) == 130
    report = json.loads(path.read_text())
    assert (report["interrupted"], len(report["mutants"])) == (True, 2)
    assert ", interrupted" in capsys.readouterr().out


def test_the_report_is_printed_though_it_cannot_be_saved(monkeypatch, capsys):
    def full_disk(*_):
        raise OSError("no space")

    monkeypatch.setattr("bittrue.base.files.write", full_disk)
    assert (
        main(
            ["mutate", "--backend", "ptx", "--mutants", "1", "--examples", "30", "--json", "r.json"]
        )
        == 3
    )
    assert "mutate: seed 0" in capsys.readouterr().out


def test_jobs_do_not_change_the_verdicts():
    one, two = (bittrue.mutate("ptx", mutants=6, examples=10, jobs=jobs) for jobs in (1, 2))
    assert one.mutants == two.mutants


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize(("line", "verdict"), [("", "survived"), ("nonsense 1;", "invalid")])
def test_a_listing_that_still_works_or_does_not_parse_is_no_kill(isa, line, verdict, monkeypatch):
    def one_edit(_, file, text, original=stream_faults.mechanical):
        edit = next(original(isa, file, text))
        return [replace(edit, after=f"{edit.before}\n{line}")]

    monkeypatch.setattr(stream_faults, "mechanical", one_edit)
    monkeypatch.setattr(streams, "optimised", lambda text, _: text)
    monkeypatch.setattr(streams, "every_input", lambda *_: None)
    assert streams.judge(SMALL, isa, 0).verdict == verdict


def test_a_kernel_that_fails_without_a_fault_is_no_kill(monkeypatch):
    evaluate = streams.reference.evaluate
    streams.judge(SMALL, "ptx", 0)  # draws the examples while the golden model is right
    monkeypatch.setattr(streams.reference, "evaluate", lambda *given: ~evaluate(*given))
    with pytest.raises(bittrue.ExecutionError, match="with no fault planted"):
        streams.judge(SMALL, "ptx", 0)


def test_the_three_known_faults_are_planted_first():
    assert rtl.plant(SMALL, 5)[:3] == rtl_faults.known()
    assert len({edit.kind for edit in rtl_faults.known()}) == 3


def test_the_unsigned_relu_is_killed_and_leaves_no_build():
    (fault,) = (edit for edit in rtl_faults.known() if "ReLU" in edit.kind)
    fault = replace(fault, after=f"{fault.after}  // left behind")
    assert rtl.judge(SMALL, fault).verdict == "killed"
    built = cache_root().glob("rtl/*/bt_requant.sv")
    assert not any("// left behind" in path.read_text() for path in built)


def test_an_identical_simulator_is_not_run_and_not_excused(monkeypatch):
    monkeypatch.setattr(rtl, "MOST_DESIGNS", 1)
    same = edit_of("bt_requant", r"sum_i \+ bias_i", "(sum_i + bias_i)")
    mutant = rtl.judge(SMALL, same)
    assert (mutant.verdict, mutant.examples) == ("survived", 0)
    assert mutant.detail == "built into 1 design, and 1 came out identical"


def test_rtl_that_does_not_build_is_invalid():
    broken = edit_of("bt_requant", r"sum_i \+ bias_i", "sum_i +")
    assert rtl.judge(SMALL, broken).verdict == "invalid"


def test_a_line_is_tried_only_where_it_is_elaborated():
    writable = rtl._benches(SMALL)[0].elaborated
    assert ("bt_rom.sv", edit_of("bt_rom", "<= host_i.data", "").line) in writable
    assert ("bt_rom.sv", edit_of("bt_rom", "readmemh", "").line) not in writable


def test_comments_and_assertions_are_left_alone():
    lines = hdl.module("bt_output_queue").split("\n")
    found = list(rtl_faults.mechanical(["bt_output_queue.sv", "bt_core_checks.sv"]))
    assert {edit.file for edit in found} == {"bt_output_queue.sv"}
    assert max(edit.line for edit in found) <= lines.index("`ifndef SYNTHESIS")
    assert not any(edit.before.strip().startswith("//") for edit in found)
    order = list(edits.shuffled(found, Random(0)))
    assert len(order) == len(set(found)) == len(set(order))


def test_invalid_and_equivalent_mutants_are_not_counted():
    verdicts = ["killed", "killed", "killed", "survived", "invalid", "equivalent"]
    mutants = [Mutant("rtl", "width", "a.sv", 1, "x", "y", verdict, 1) for verdict in verdicts]
    assert "3 killed of 4 counted mutants (75.0%)" in str(MutationReport(0, 1.0, mutants))


@pytest.mark.parametrize(
    "options", [{"mutants": 0}, {"examples": 10**9}, {"jobs": 0}, {"backend": "golden"}]
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(bittrue.InputError):
        bittrue.mutate(**options)
