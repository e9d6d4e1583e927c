import json
import signal
from dataclasses import replace

import pytest

import bittrue
from bittrue.cli import main
from bittrue.mutation.report import Mutant, MutationReport
from bittrue.mutation.stimulus import Stimulus
from bittrue.mutation.streams import faults, symbolic
from bittrue.mutation.streams import judge as streams

SMALL = Stimulus(seed=0, examples=30)
ISAS = ["ptx", "sass", "rdna", "air"]


def test_a_sample_of_stream_mutants_is_mostly_killed(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(symbolic, "SECONDS", 2)
    path = tmp_path / "report.json"
    options = ["--mutants", "12", "--examples", "30", "--json", str(path)]
    assert main(["mutate", "--backend", ",".join(ISAS), *options]) == 0
    report, text = json.loads(path.read_text()), capsys.readouterr().out
    mutants = report["mutants"]
    assert [each["backend"] for each in mutants] == [isa for isa in ISAS for _ in range(12)]
    assert {each["kind"] for each in mutants} == {"opcode", "operand", "immediate", "dropped"}
    assert report["killed"] >= 0.9 * report["counted"] >= 25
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
@pytest.mark.parametrize(("line", "verdict"), [("", "equivalent"), ("nonsense 1;", "invalid")])
def test_a_listing_that_still_works_or_does_not_parse_is_no_kill(isa, line, verdict, monkeypatch):
    def one_edit(_, file, text, original=faults.mechanical):
        edit = next(original(isa, file, text))
        return [replace(edit, after=f"{edit.before}\n{line}" if line else edit.before)]

    monkeypatch.setattr(faults, "mechanical", one_edit)
    assert streams.judge(SMALL, isa, 0).verdict == verdict


def test_a_kernel_that_fails_without_a_fault_is_no_kill(monkeypatch):
    evaluate = streams.reference.evaluate
    streams.judge(SMALL, "ptx", 0)  # draws the examples while the golden model is right
    monkeypatch.setattr(streams.reference, "evaluate", lambda *given: ~evaluate(*given))
    with pytest.raises(bittrue.ExecutionError, match="with no fault planted"):
        streams.judge(SMALL, "ptx", 0)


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
