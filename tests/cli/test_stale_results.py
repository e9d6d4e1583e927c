"""A run that is refused or fails leaves no earlier result, and no flag or verdict is lost."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

SIM = "sim linear --backend ptx --json r.json --html=r.html --output r.npz"
MUTATE = "mutate --backend ptx --mutants 1 --examples 20 --json r.json"
REGRESS = "regress suite.toml --json r.json --junit r.xml --html r.html"


@pytest.mark.parametrize("first", [SIM, REGRESS, "info linear --json r.json", MUTATE])
@pytest.mark.parametrize("fault", ["--lanes 999", "--no-such-flag", "--layer 7"])
def test_a_refused_run_leaves_no_earlier_result(cli, first, fault):
    Path("suite.toml").write_text('[[test]]\ntarget = "linear"\nbackends = "ptx"\nrandom = 1')
    assert cli(first)[0] == 0
    assert list(Path().glob("r.*"))
    assert cli(f"{first} {fault}")[0] == 2
    assert not list(Path().glob("r.*"))


def test_a_killed_run_leaves_no_earlier_result(cli):
    assert cli(SIM)[0] == 0
    die = "import os, sys, bittrue.cli as c; c.parse = lambda _: os._exit(9); c.main(sys.argv[1:])"
    assert subprocess.run([sys.executable, "-c", die, *SIM.split()]).returncode == 9
    assert {path.read_bytes() for path in Path().glob("r.*")} == {b""}


def test_a_hazard_leaves_no_earlier_buffers(cli):
    cli("gen linear --backend ptx --out .")
    run = "run kernel.ptx --launch launch.json --inputs inputs.npz --output out.npz"
    assert cli(run)[0] == 0
    assert cli(f"{run} --max-steps 1")[0] == 1
    assert not Path("out.npz").exists()


def test_a_refused_assembly_leaves_no_earlier_cubin(cli):
    cli("gen linear --backend sass --out .")
    assert cli("asm kernel.sass --launch launch.json --out k.cubin")[0] == 0
    assert cli("asm gone.sass --launch launch.json --out k.cubin")[0] == 2
    assert not Path("k.cubin").exists()


@pytest.mark.parametrize(
    "line",
    [
        "sim gone.toml --input x.npz --output ./x.npz",
        "sim layer.toml --lanes 999 --output x.npz",
        "run gone.ptx --launch other.json --inputs x.npz --json launch.json",
        "run gone.ptx --launch launch.json --output x.npz",
        "regress gone.toml --html mine.html --junit pytest.xml",
        "sim gone.toml --html layer.toml --json layer.toml",
    ],
)
def test_a_refused_run_removes_no_input_and_no_file_of_the_users(cli, line):
    np.savez("x.npz", weights=[[1]])
    Path("layer.toml").write_text('weights = "x.npz"')
    Path("launch.json").write_text('{"kernel": "k"}')
    Path("mine.html").write_text("<html><title>Mine</title></html>")
    Path("pytest.xml").write_text('<?xml version="1.0"?><testsuites name="pytest"></testsuites>')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cli(line)[0] == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_earlier_output_may_be_the_input_of_a_refused_run(cli):
    assert cli(SIM)[0] == 0
    assert cli("sim gone.toml --expect r.npz --output ./r.npz")[0] == 2
    assert "ptx" in np.load("r.npz")


def test_run_prints_its_verdict_though_the_report_cannot_be_written(cli):
    cli("gen linear --backend ptx --out .")
    files = "--launch launch.json --inputs inputs.npz --expect expected.npz"
    code, out, _ = cli(f"run kernel.ptx {files} --json kernel.ptx/r.json")
    assert (code, "PASS" in out) == (2, True)


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "<&- 2>&-"])
def test_the_verdict_needs_no_standard_error(tmp_path, redirection):
    np.save(tmp_path / "x.npy", np.full((1, 16, 16, 8), 1e6))  # which draws a warning
    command = f'"$0" -m bittrue sim conv2d --backend ptx,rtl --input x.npy {redirection}'
    done = subprocess.run(
        ["sh", "-c", command, sys.executable], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    )
    assert (done.returncode, done.stdout.count("PASS"), "warning" in done.stdout) == (0, 2, False)


def test_a_repeated_backend_is_honoured(cli):
    code, out, _ = cli("sim linear --backend ptx --backend rdna --seed 1 --seed 1")
    assert (code, [line.split()[0] for line in out.splitlines()[2:]]) == (0, ["ptx", "rdna"])


@pytest.mark.parametrize(
    "line",
    [
        "sim linear --expect a.npy --expect b.npy",
        "sim linear --input a.npy --input=b.npy",
        "sim linear --option banks=4 --option banks=8",
        "sim linear --option banks=4,banks=8",
        "sim linear --preset size --preset latency",
        "gen linear --backend ptx --backend rtl --out o",
        "fuzz --seed 0 --seed 1",
        "regress --baseline a --baseline b",
        "run k.ptx --launch l --inputs i --expect a --expect b",
    ],
)
def test_any_other_repeated_flag_is_refused(cli, line):
    code, _, err = cli(line)
    assert (code, "takes one value" in err) == (2, True)
