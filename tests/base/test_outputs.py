"""No file of the user's is overwritten unasked, and none of ours is left to mislead."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.base import files, output_folder


def held(folder):
    found = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


@pytest.mark.parametrize(
    ("line", "edited"),
    [
        ("gen linear --backend rtl --out k", "k/files.f"),
        ("sim linear --backend ptx", "build/linear/ptx/kernel.ptx"),
    ],
)
def test_an_edited_file_needs_force(cli, line, edited):
    assert cli(line)[::2] == cli(f"{line} --seed 1")[::2] == (0, "")
    Path(edited).write_text("mine")
    before = held(".")
    code, _, err = cli(line)
    assert (code, f"{edited} was edited" in err, "--force" in err) == (2, True, True)
    assert held(".") == before
    assert cli(f"{line} --force")[::2] == (0, "")
    assert Path(edited).read_text() != "mine"


def test_a_file_that_was_never_ours_needs_force(cli):
    Path("launch.json").write_text("mine")
    code, _, err = cli("gen linear --backend ptx --out .")
    assert (code, "launch.json was not written by bittrue" in err) == (2, True)
    assert held(".") == {"launch.json": b"mine"}


def test_waves_that_were_never_ours_stay(cli):
    files.write(waves := Path("rtl/waves.fst"), b"mine")
    line = "sim linear --backend rtl --out ."
    assert cli(line)[0] == 0
    code, _, err = cli(f"{line} --waves")
    assert (code, "waves.fst was not written by bittrue" in err) == (2, True)
    assert waves.read_bytes() == b"mine"
    assert cli(f"{line} --waves --force")[0] == cli(f"{line} --waves --seed 1")[0] == 0
    assert waves.stat().st_size > 1000


def test_another_target_leaves_nothing_of_the_last(tmp_path):
    for target, folder in (("conv2d", "both"), ("linear", "both"), ("linear", "one")):
        bittrue.generate(target, "rtl", tmp_path / folder)
    assert held(tmp_path / "both") == held(tmp_path / "one")


def test_only_our_unedited_leftovers_go(tmp_path):
    output_folder.write(tmp_path, "ptx", {"old/a": b"1", "edited": b"2", "shared": b"3"})
    output_folder.write(tmp_path, "rtl", {"top.sv": b"4", "shared": b"3"})
    files.write_all(tmp_path, {"edited": b"mine", "notes": b"mine"})
    output_folder.write(tmp_path, "ptx", {"new": b"5"})
    assert set(held(tmp_path)) == {"edited", "notes", "top.sv", "shared", "new"}
    assert not (tmp_path / "old").exists()
    output_folder.write(tmp_path, "sass", {"shared": b"6"})  # which top.sv was written with
    assert set(held(tmp_path)) == {"edited", "notes", "shared", "new"}


def test_a_damaged_record_protects_everything(tmp_path):
    output_folder.write(tmp_path, "rtl", {"a": b"1"})
    (tmp_path / output_folder.RECORD).write_text("{")
    with pytest.raises(bittrue.InputError, match="--force"):
        output_folder.write(tmp_path, "rtl", {"a": b"2"})
    output_folder.write(tmp_path, "rtl", {"a": b"1"})


def test_a_run_that_stops_half_way_does_not_block_the_next(tmp_path, monkeypatch):
    def write(path, content, real=files.write):
        if path.name == "b":
            raise KeyboardInterrupt
        real(path, content)

    output_folder.write(tmp_path, "rtl", {"a": b"1", "b": b"1"})
    with monkeypatch.context() as patch:
        patch.setattr(files, "write", write)
        with pytest.raises(KeyboardInterrupt):
            output_folder.write(tmp_path, "rtl", {"a": b"2", "b": b"2"})
    output_folder.write(tmp_path, "rtl", {"a": b"3", "b": b"3"})
    assert held(tmp_path) == {"a": b"3", "b": b"3"}


def test_writers_at_once_leave_one_whole_set(tmp_path):
    sets = [{f"{n}": b"%d" % run for n in range(run, run + 20)} for run in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda contents: output_folder.write(tmp_path, "rtl", contents), sets))
    assert held(tmp_path) in sets


def test_two_sims_at_once_share_a_folder(tmp_path):
    line = [sys.executable, "-m", "bittrue", "sim", "linear", "--backend", "rtl,ptx", "--seed"]
    runs = [subprocess.Popen([*line, seed, "--json", "r.json"], cwd=tmp_path) for seed in "12"]
    assert [run.wait() for run in runs] == [0, 0]
    kernel = tmp_path / "build/linear/ptx"
    given = (kernel / name for name in ("kernel.ptx", "launch.json", "inputs.npz"))
    assert bittrue.run(*given, expect=kernel / "expected.npz").exit_code == 0


@pytest.mark.parametrize(
    "line",
    [
        "run kernel.sass --launch launch.json --inputs inputs.npz --output ./inputs.npz",
        "run kernel.sass --launch launch.json --inputs inputs.npz --json link.json",
        "asm kernel.sass --launch launch.json --out kernel.sass",
        "sim linear --backend golden --input x.npz --output x.npz",
        "sim linear --backend golden --input x.npz --html x.npz",
    ],
)
def test_an_output_may_not_be_an_input(cli, line):
    bittrue.generate("linear", "sass", ".")
    np.savez("x.npz", input=np.zeros(203, np.int8))
    Path("link.json").symlink_to("launch.json")
    before = held(".")
    code, _, err = cli(line)
    assert (code, "is an input of this run" in err, held(".")) == (2, True, before)


def test_an_output_may_not_be_an_included_file(cli):
    Path("top.sv").write_text('`include "body.svh"\n')
    Path("body.svh").write_text("module top; endmodule\n")
    before = held(".")
    code, _, err = cli("sim linear --dut top.sv --html body.svh")
    assert (code, "is an input of this run" in err, held(".")) == (2, True, before)


def test_two_outputs_may_not_be_one_file(cli):
    assert cli("sim linear --json r --output r")[::2] == (
        2,
        "bittrue: --output and --json both name r\n",
    )
    assert "--json and --save-baseline both name b" in cli("regress --save-baseline b --json b")[2]


def test_a_draft_replaces_its_file_whole_or_not_at_all(tmp_path):
    (path := tmp_path / "a").write_text("old")
    path.chmod(0o640)

    def stop_half_way():
        with files.drafting(path) as draft:
            draft.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stop_half_way()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    files.write(path, b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o640)


def test_standard_output_is_written_in_place(capfd):
    files.write(Path("/dev/stdout"), b"text")
    assert capfd.readouterr().out == "text"
