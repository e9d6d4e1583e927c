"""The folder that `gen --backend rtl` writes: on its own, and checked again after edits."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue import InputError, Linear, Requant
from bittrue.golden.graph import Graph
from bittrue.golden.ops.softmax import Softmax
from bittrue.tb.verilator.tools import find_verilator
from support.folders import icarus_testbench


def model(seed=0, name="net"):
    rng, scale = np.random.default_rng(seed), Requant.from_scale(0.004)
    first = Linear((1, 6), rng.integers(-128, 128, (5, 6)), scale, name=name)
    return Graph.chain(first, Linear((1, 5), rng.integers(-128, 128, (3, 5)), scale))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def spoil_weights(folder):
    image = folder / "weights" / "net_w.mem"
    image.write_text("7f7f\n" * len(image.read_text().split()))


def check(folder, target=None, **more):
    return bittrue.simulate(target or model(), "rtl", rtl=folder, **more).backends["rtl"]


@pytest.fixture
def folder(tmp_path):
    bittrue.generate(model(), "rtl", tmp_path / "rtl", lanes=2)
    return tmp_path / "rtl"


@pytest.mark.long
@pytest.mark.parametrize(("interface", "top"), [("memory", "net_kernel"), ("axis", "net_axis")])
def test_the_plain_testbench_runs_from_anywhere(interface, top, tmp_path):
    samples = np.random.default_rng(1).integers(-128, 128, (3, 6), np.int8)
    options = {"interface": interface, "lanes": 2}
    bittrue.generate(model(), "rtl", tmp_path / "first", input=samples, options=options)
    moved = (tmp_path / "first").rename(tmp_path / "a b")
    work = tmp_path / "work"
    work.mkdir()
    verilator = find_verilator()
    command = [verilator.program, "--binary", "--timing", "--assert", "--top-module", f"{top}_tb"]
    command += ["-F", moved / "files.f", "-F", moved / "testbench.f", f'-GFolder="{moved}"']
    command += ["-MAKEFLAGS", "CXX=c++ LINK=c++ AR=ar OPT_FAST=-O0 OPT_GLOBAL=-O0"]
    built = subprocess.run(command, cwd=work, env=verilator.environment, capture_output=True)
    assert built.returncode == 0, built.stderr.decode()
    original = contents(moved)

    def run():
        result = subprocess.run(work / "obj_dir" / f"V{top}_tb", cwd=work, capture_output=True)
        for name, content in original.items():
            (moved / name).write_bytes(content)
        said = result.stdout.decode()
        assert (result.returncode == 0) == ("PASS" in said)
        return said

    assert "PASS: 9 output bytes match" in run()
    spoil_weights(moved)
    assert "sample 0, output byte 0: got 0x" in run()
    for name in ("vectors/expected.mem", "weights/net_w.mem"):
        (moved / name).unlink()
        assert "cannot open" in run()
        (moved / name).write_text("00\n")
        assert f"{name} has only 1 of its" in run()


@pytest.mark.parametrize("bits", [8, 32])
def test_the_plain_testbench_uploads_on_a_stream(bits, tmp_path):
    samples = np.random.default_rng(1).integers(-128, 128, (3, 6), np.int8)
    options = {"interface": "axis", "lanes": 2, "stream_bits": bits, "writable": True}
    bittrue.generate(model(), "rtl", tmp_path / "rtl", input=samples, options=options)
    run = icarus_testbench(tmp_path / "rtl", "net_axis")
    assert "PASS: 9 output bytes match" in run()
    bittrue.generate(model(1), "rtl", tmp_path / "retrained", options=options)
    shutil.copy(tmp_path / "retrained/upload.mem", tmp_path / "rtl")
    assert "sample 0, output byte 0: got 0x" in run()


def test_wide_streams_run_in_another_simulator():
    options = {"interface": "axis", "lanes": 2, "stream_bits": 32}
    report = bittrue.simulate(model(), "rtl", options=options, simulator="icarus")
    assert report.passed, str(report)


def test_fusesoc_gathers_all_that_the_testbench_needs(folder, tmp_path):
    (tmp_path / "fusesoc.conf").write_text(f"[main]\ncache_root = {tmp_path / 'cache'}\n")
    command = [sys.executable, "-m", "fusesoc.main", "--config", "fusesoc.conf"]
    command += ["--cores-root", folder, "run", "--setup", "--work-root", "work", "--target", "sim"]
    subprocess.run([*command, "bittrue:generated:net_kernel"], cwd=tmp_path, check=True)
    gathered = contents(tmp_path / "work")
    for name, content in contents(folder).items():
        if name.suffix == ".mem":
            assert gathered[name] == content
        elif name.suffix == ".sv":
            assert content in gathered.values()


def test_the_same_input_gives_the_same_bytes(cli):
    cli("gen linear --backend rtl --out a")
    command = [sys.executable, "-m", "bittrue", "gen", "linear", "--backend", "rtl", "--out", "b"]
    subprocess.run(command, check=True, capture_output=True)
    assert contents(Path("a")) == contents(Path("b")) != {}


def test_edits_are_checked_and_never_overwritten(folder):
    result = check(folder, model(name="renamed"))
    assert (result.verdict, result.compared, result.notes) == ("pass", 8, ())
    spoil_weights(folder)
    before = contents(folder)
    assert check(folder, out=folder.parent).mismatch.layer == 0
    with pytest.raises(InputError, match="would write into"):
        check(folder, out=folder.parent, waves=True)
    with pytest.raises(InputError, match="would write into"):
        bittrue.simulate(model(), "rtl,ptx", rtl=folder, out=folder)
    assert contents(folder) == before


def test_a_short_or_missing_image_fails(folder):
    (folder / "weights" / "net_w.mem").write_text("0\n")
    assert "net_w.mem has only 1 of its" in str(check(folder).error)
    (folder / "weights" / "net_w.mem").unlink()
    assert "could not load a memory image" in str(check(folder).error)


def test_without_the_probe_and_the_state_the_outputs_are_compared(folder):
    edit(folder / "net_kernel.sv", "u_core", "u_mine")
    shutil.move(folder / "bt_rom.sv", folder.parent)
    edit(folder / "files.f", "bt_rom.sv", "// mine\n../bt_rom.sv")
    result = check(folder)
    assert (result.verdict, result.compared) == ("pass", 3)
    assert "only the outputs were compared" in result.notes[0]
    spoil_weights(folder)
    assert check(folder).mismatch.layer == 1


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("bt_rom.sv", "#(", "#)", "rtl/bt_rom.sv:{line}: syntax error"),
        ("net_kernel.sv", "y_we,", "y_we, input logic more,", "must keep its name, net_kernel,"),
        ("files.f", "bt_rom.sv", "gone.sv", "cannot read"),
        ("files.f", "bt_pkg.sv", "+define+X", "files.f:1: expected one source file's path"),
        ("bittrue.json", '"format": 1', '"format": 2', "reads format 1, not 2"),
    ],
)
def test_a_broken_folder_is_bad_input(folder, name, old, new, message):
    message = message.format(line=(folder / name).read_text().partition(old)[0].count("\n") + 1)
    edit(folder / name, old, new)
    result = check(folder)
    assert (result.exit_code, message in str(result.error)) == (2, True), result.error


def test_other_targets_and_options_are_refused(folder, cli):
    assert json.loads((folder / "bittrue.json").read_text())["options"] == {"lanes": 2}
    assert "generated for another target" in str(check(folder, model(seed=1)).error)
    for more, message in [
        ("--rtl rtl", "generated for another target, 'net'"),
        ("--rtl rtl --lanes 4", "keeps the lanes and options"),
        ("--rtl rtl/weights", "has no bittrue.json"),
        ("--rtl none", "none is not a folder"),
    ]:
        code, _, errors = cli(f"sim linear --backend rtl {more}")
        assert (code, message in errors) == (2, True), errors


def test_a_folder_without_the_final_softmax_is_still_checked(folder):
    """As an earlier release generated it."""
    layers = [node.layer for node in model().nodes]
    result = check(folder, Graph.chain(*layers, Softmax((1, 3), 0.1)))
    assert (result.passed, list(result.host)) == (True, ["layer 2 (softmax)"])
