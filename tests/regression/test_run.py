import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import bittrue
from bittrue.backends.base import Execution, Netlist
from bittrue.backends.hosted import Hosted
from bittrue.regression import run
from bittrue.regression.results import _source_digest

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def results(cli, line):
    code, _, _ = cli(f"{line} --json r.json")
    tests = json.loads(Path("r.json").read_text())["tests"]
    return code, {name: "kept" if t["kept"] else t["verdict"] for name, t in tests.items()}


def spoil_expectation():
    np.save("suite/y.npy", np.array([[50, -51]], np.int8))


def test_a_suite_passes_with_paths_relative_to_itself(cli, suite):
    code, out, err = cli(str(suite))
    assert (code, err) == (0, "")
    assert re.sub(r"\d+\.\d+ s", "0.00 s", out) == (
        "suite/suite.toml: 2 tests on the simulated backends\n"
        "test    verdict  cycles    time  checks\n"
        "layer   PASS             0.00 s  expect y.npy, ptx\n"
        "linear  PASS             0.00 s  sass\n"
        "2 passed in 0.00 s\n"
    )


def test_a_failure_is_replayed_by_its_command(cli, suite):
    spoil_expectation()
    code, out, _ = cli(str(suite))
    assert code == 1
    assert "got -51, golden -50" in out
    replay = shlex.split(re.search(r"replay: (.*)", out)[1])
    assert results(cli, shlex.join(replay[2:])) == (1, {"layer": "fail"})


def test_a_wrong_output_names_its_vector(cli, suite, monkeypatch):
    def wrong_in_the_last_sample(self, golden, run=Hosted.run):
        execution = run(self, golden)
        tensors = {tensor: values.copy() for tensor, values in execution.tensors.items()}
        tensors[self.core.outputs[0]][-1] ^= 1
        return replace(execution, tensors=tensors)

    monkeypatch.setattr(Hosted, "run", wrong_in_the_last_sample)
    code, out, _ = cli(f"{suite} --only layer")
    assert code == 1
    assert re.search(
        r"layer, ptx: layer 0 .*\n(.*\n)+  sample \d+ is random vector 7 of seed 0\n", out
    )


def test_only_what_failed_or_changed_runs_again(cli, suite):
    spoil_expectation()
    again = f"{suite} --failed"
    assert results(cli, again) == (1, {"layer": "fail", "linear": "pass"})
    assert results(cli, again) == (1, {"layer": "fail", "linear": "kept"})
    np.save("suite/y.npy", np.array([[50, -50]], np.int8))
    assert results(cli, again) == (0, {"layer": "pass", "linear": "kept"})
    assert results(cli, again) == (0, {"layer": "kept", "linear": "kept"})
    np.save("suite/w.npy", np.array([[1, 2], [3, -3]], np.int8))  # which only layer.toml names
    suite.write_text(suite.read_text() + "lanes = 3\n")
    assert results(cli, again) == (1, {"layer": "fail", "linear": "pass"})
    for saved in Path("build/regress").iterdir():
        saved.write_text("{")
    assert results(cli, again)[1]["linear"] == "pass"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_what_finished_and_nothing_older(number, cli, suite, monkeypatch):
    def interrupting(test, *rest, real=run.run_test):
        if test.name == "linear":
            signal.raise_signal(number)
        return real(test, *rest)

    assert cli(str(suite))[0] == 0
    with monkeypatch.context() as patched:
        patched.setattr(run, "run_test", interrupting)
        ended = results(cli, f"{suite} --junit r.xml")
    assert ended == (130, {"layer": "pass", "linear": "not run"})
    assert ElementTree.parse("r.xml").getroot().get("errors") == "1"
    assert results(cli, f"{suite} --failed") == (0, {"layer": "kept", "linear": "pass"})


def test_a_kill_keeps_what_finished(cli, suite):
    script = (
        "import os, sys; from bittrue.cli import main; from bittrue.regression import run\n"
        "real, die = run.run_test, lambda: os.kill(os.getpid(), 9)\n"
        "run.run_test = lambda t, *a: real(t, *a) if t.name == 'layer' else die()\n"
        "main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", script, "regress", suite]).returncode == -9
    assert results(cli, f"{suite} --failed") == (0, {"layer": "kept", "linear": "pass"})


def test_no_file_depends_on_another(cli, suite, write):
    write("file", "")
    code, out, err = cli(f"{suite} --out file --json file/r.json --junit r.xml")
    assert code == 2
    assert "2 passed" in out
    assert "results were not saved" in err
    assert "cannot write file/r.json" in err
    assert ElementTree.parse("r.xml").getroot().get("tests") == "3"


def test_any_name_makes_valid_junit_and_a_working_replay(cli, suite):
    spoil_expectation()
    name = r"""name = "-<a>&\"']]>\u001b\uFFFF\n/é" """
    suite.write_text(suite.read_text().replace("[[test]]", f"[[test]]\n{name}", 1), "utf-8")
    code, out, _ = cli(f"{suite} --junit r.xml --json r.json")
    assert (code, "\x1b" in out) == (1, False)
    root = ElementTree.parse("r.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "0"]
    failed = root.find(".//testcase[failure]")
    assert failed.get("classname") == r"""-<a>&"']]>\x1b\uffff\n/é"""
    replay = next(iter(json.loads(Path("r.json").read_text())["tests"].values()))["replay"]
    assert cli(shlex.join(shlex.split(replay)[2:]))[0] == 1


def test_a_name_need_not_fit_the_locale(cli, suite):
    suite.write_text(suite.read_text() + 'name = "Zoë"', "utf-8")
    command = [sys.executable, "-m", "bittrue", "regress", suite]
    done = subprocess.run(command, env=os.environ | ASCII_LOCALE, capture_output=True)
    assert (done.returncode, rb"Zo\xeb" in done.stdout) == (0, True)


def test_cycles_that_grew_fail(cli, write):
    suite = write("s.toml", '[[test]]\ntarget = "linear"\nbackends = "rtl"\nrandom = 0')
    cycles = bittrue.info("linear").rtl.cycles

    def held_to(count, more=""):
        write("b.json", json.dumps({"format": 1, "cycles": {"linear": count, "other": 5}}))
        return cli(f"{suite} --failed --baseline b.json {more}")[:2]

    assert held_to(cycles)[0] == 0
    code, out = held_to(cycles - 1, "--junit r.xml")
    assert code == 1
    assert f"grew from {cycles - 1:,} to {cycles:,}" in out
    assert ElementTree.parse("r.xml").find(".//testcase[failure]").get("name") == "baseline"
    code, out = held_to(cycles + 1, "--save-baseline b.json")
    assert (code, "fell from" in out) == (0, True)
    assert json.loads(Path("b.json").read_text())["cycles"] == {"linear": cycles, "other": 5}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"format": 2, "new": 1}', "reads format 1, not 2"),
        ('{"format": 1, "cycle": {}}', "did you mean 'cycles'?"),
        ('{"format": 1, "cycles": {"linear": 0}}', ">= 1"),
        ('{"format": 1, "cycles": {"other": 9}}', "no cycle count for any of these tests"),
    ],
)
def test_a_bad_baseline_is_refused(cli, write, text, complaint):
    code, _, err = cli(f"linear --baseline {write('b.json', text)}")
    assert code == 2
    assert complaint in err


@pytest.mark.long
def test_the_netlist_gets_the_vectors_too(cli, suite):
    suite.write_text(suite.read_text().replace('"ptx"', '"rtl"\nlanes = 1\nrandom = 1'))
    report = bittrue.regress(suite, netlist=True, only="layer")
    assert report, str(report)
    assert [check.name for check in report.tests["layer"].checks][1:] == ["rtl", "netlist"]
    assert "Yosys's netlist" in str(report)


def test_a_netlist_must_take_the_cycles_of_the_rtl(cli, monkeypatch):
    def slower_as_a_netlist(self, golden):
        return Execution(
            golden, cycles=11 if isinstance(self.backend.settings.source, Netlist) else 10
        )

    monkeypatch.setattr(Hosted, "run", slower_as_a_netlist)
    code, out, _ = cli("linear --netlist")
    assert code == 1
    assert "linear, netlist: it took 11 cycles, and the RTL 10" in out


def test_a_float_model_and_a_crash_leave_the_other_tests_alone(cli, write, monkeypatch):
    def crash(*_):
        raise ZeroDivisionError

    monkeypatch.setattr("bittrue.check.vectors.directed", crash)
    suite = write("s.toml", '[[test]]\ntarget = "linear"\n[[test]]\ntarget = "fused"\nrandom = 2')
    assert results(cli, str(suite)) == (3, {"linear": "error", "fused": "pass"})


def test_jobs_give_the_same_verdicts(cli, suite):
    spoil_expectation()
    assert results(cli, f"{suite} --jobs 2") == (1, {"layer": "fail", "linear": "pass"})


def test_a_cluster_needs_none_of_the_files(cli, suite, monkeypatch):
    from distributed import LocalCluster

    def read_and_delete(*arguments, real=run.read_suite):
        tests = real(*arguments)
        shutil.rmtree("suite")
        return tests

    spoil_expectation()
    monkeypatch.setattr(run, "read_suite", read_and_delete)
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        found = results(cli, f"{suite} --scheduler {cluster.scheduler_address}")
    assert found == (1, {"layer": "fail", "linear": "pass"})


def test_a_kept_pass_does_not_outlive_an_edit_to_bittrue(cli, suite, monkeypatch):
    def kept():
        _source_digest.cache_clear()
        return bittrue.regress(suite, only="layer", out="kept", failed=True).tests["layer"].kept

    assert [kept(), kept()] == [False, True]
    read = Path.read_bytes
    monkeypatch.setattr(
        Path, "read_bytes", lambda p: read(p) + (b" " if p.suffix == ".sv" else b"")
    )
    assert not kept()
    _source_digest.cache_clear()
