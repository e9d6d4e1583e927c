import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.backends.table import BACKENDS

LISTINGS = {"ptx": "kernel.ptx", "sass": "kernel.sass", "rdna": "kernel.s", "air": "kernel.ll"}


@pytest.mark.parametrize(("target", "outputs"), [("conv2d", 4864), ("linear", 37)])
def test_sim_passes_on_five_backends(cli, target, outputs):
    code, out, err = cli(f"sim {target} --json r.json --output y.npz")
    assert (code, err) == (0, ""), out
    heading, _, *rows = (line for line in out.splitlines() if not line.startswith("  note: "))
    assert "rounding q0.31" in heading
    assert [row.split()[:3] for row in rows] == [[b, "PASS", f"{outputs:,}"] for b in BACKENDS]
    assert len({row.index("build") for row in rows}) == 1
    assert all(any(Path(row.split()[-1]).iterdir()) for row in rows)

    summary = json.loads(Path("r.json").read_text())
    assert (summary["passed"], summary["macs"]) == (True, bittrue.load(target).macs)
    assert all(each["passed"] and each["seconds"] > 0 for each in summary["backends"].values())
    assert summary["backends"]["rtl"]["cycles"] >= summary["macs"] / 16
    assert summary["backends"]["ptx"]["instructions"] > 0
    saved = np.load("y.npz")
    assert set(saved) == {"golden", *BACKENDS}
    for name in BACKENDS:
        np.testing.assert_array_equal(saved[name], saved["golden"], strict=True)


@pytest.mark.parametrize("target", sorted(set(bittrue.list_targets()) - {"conv2d", "linear"}))
def test_the_other_built_ins(cli, target):
    assert cli(f"sim {target}")[::2] == (0, "")
    assert f"\n{target} " in cli("list")[1]


def test_the_examples(cli, examples):
    assert cli(f"sim {shlex.quote(str(examples / 'edges.toml'))}")[::2] == (0, "")
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(examples / "own_layer.py")


def test_waves(cli):
    assert cli("sim linear --backend rtl --waves --out 'my files'")[0] == 0
    assert Path("my files/rtl/waves.fst").stat().st_size > 1000
    assert cli("sim linear --backend rtl --seed 1 --out 'my files'")[0] == 0
    assert not Path("my files/rtl/waves.fst").exists()


def test_expect_fails_with_a_command_that_replays_it(cli):
    y = bittrue.simulate("conv2d", "golden", seed=5).outputs["golden"]
    np.save("it's right.npy", y)
    assert cli('sim conv2d --backend ptx --seed 5 --expect "it\'s right.npy"')[0] == 0
    y[0, 2, 7, 3] ^= 1
    np.savez("it's wrong.npz", output=y)
    code, out, _ = cli('sim conv2d --backend ptx --seed 5 --expect "it\'s wrong.npz" --json r.json')
    assert (code, json.loads(Path("r.json").read_text())["passed"]) == (1, False)
    failure = out[out.index("\nexpect: ") :]
    assert "1 of 4,864 outputs" in failure
    assert f"[batch=0, y=2, x=7, channel=3]: got {y[0, 2, 7, 3]}, golden" in failure
    _, *replay = shlex.split(failure.partition("replay: ")[2])
    code, out, _ = cli(shlex.join(replay))
    assert (code, out.endswith(failure)) == (1, True)


@pytest.mark.parametrize(("backend", "listing"), LISTINGS.items())
def test_gen_then_run(cli, backend, listing):
    code, out, _ = cli(f"gen grouped --backend {backend} --out k")
    assert (code, listing in out.partition(" files in k: ")[2]) == (0, True)
    assert Path("k/kernel.cubin").exists() == (backend == "sass")
    run = f"run k/{listing} --launch k/launch.json --inputs k/inputs.npz --expect k/expected.npz"
    code, out, _ = cli(f"{run} --output all.npz --json r.json")
    assert (code, "PASS" in out) == (0, True)
    assert json.loads(Path("r.json").read_text())["seconds"] > 0
    ((name, y),) = np.load("k/expected.npz").items()
    np.testing.assert_array_equal(y, bittrue.simulate("grouped", "golden").outputs["golden"])
    np.testing.assert_array_equal(np.load("all.npz")[name], y)
    assert set(np.load("all.npz")) == set(np.load("k/inputs.npz"))
    assert (np.load("k/inputs.npz")[name] != y).all()

    y[1, 0, 2, 3] ^= 1
    np.savez("k/expected.npz", **{name: y})
    code, out, _ = cli(run)
    assert (code, "first at [1, 0, 2, 3]" in out) == (1, True)


def test_gen_rtl_writes_every_file_that_it_counts(cli):
    code, out, _ = cli("gen conv2d --backend rtl --lanes 4 --out 'a b'")
    written = [path for path in Path("a b").rglob("[!.]*") if path.is_file()]
    assert (code, out) == (0, f"{len(written)} files in a b\n")
    assert {Path("a b", name) for name in Path("a b/files.f").read_text().split()} < set(written)
    assert any(path.suffix == ".mem" for path in written)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "a command is needed; choose from sim, gen"),
        ("sim conv2", "unknown target 'conv2'; did you mean 'conv2d'?"),
        ("sim ''", "unknown target"),
        ("sim model.pt", "the target model.pt is not a .toml, .tflite or .onnx file"),
        ("sim model.onnx --match litert", "litert does not run .onnx models: match onnxruntime"),
        ("sim tinyconv.tflite --match onnxruntime", "match tflite-micro, litert or xnnpack"),
        ("sim conv2d --match lightrt", "unknown runtime 'lightrt'; did you mean 'litert'?"),
        ("sim linear --match litert", "by float64, but the multipliers are for q0.31"),
        ("info q15 --match litert", "by q0.31, but the key 'rounding' is q0.15"),
        ("sim gone.toml", "cannot read gone.toml: No such file"),
        ("sim conv2d --backend rtl,ptz", "unknown backend 'ptz'; did you mean 'ptx'?"),
        ("sim conv2d --lanes 0", "lanes is 0, outside 1 to"),
        ("sim conv2d --lanes many", "argument --lanes: invalid int value"),
        ("sim conv2d --seed -1", "seed is -1"),
        ("sim conv2d --arch sm_35", "unknown arch 'sm_35'"),
        ("sim conv2d --layer 1", "there is no layer 1, only layer 0"),
        ("sim conv2d --backend ptx --waves", "waves need the rtl backend"),
        ("sim q15 --input floats.npy", "gives no scale"),
        ("sim conv2d --input other.npz", "other.npz: there is no array named 'input', only ['x']"),
        ("sim conv2d --input .", "cannot read .: Is a directory"),
        ("sim linear --expect two.npy", "as many samples, not 2 and 1"),
        ("sim linear --out two.npy", "cannot write two.npy"),
        ("gen conv2d --backend all --out k", "name one backend"),
        ("run kernel.txt --launch l.json --inputs i.npz", "must end in one of .ptx, .sass"),
    ],
)
def test_bad_input_gets_one_sentence_and_exit_code_2(cli, examples, line, message):
    shutil.copy(examples / "tinyconv.tflite", ".")
    np.save("floats.npy", np.zeros((1, 10, 10, 6)))
    np.save("two.npy", np.zeros((2, 37), np.int8))
    np.savez("other.npz", x=[1])
    code, out, err = cli(line)
    assert (code, out) == (2, "")
    assert re.fullmatch(f"bittrue: .*{re.escape(message)}.*\n", err)


def test_a_bad_output_path_does_not_lose_the_report(cli):
    Path("file").touch()
    code, out, err = cli("sim linear --backend golden --json file/r.json")
    assert (code, out.startswith("linear: ")) == (2, True)
    assert err.startswith("bittrue: cannot write file/r.json")


def test_no_compiler_is_exit_code_3(tmp_path):
    bare = {name: value for name, value in os.environ.items() if name != "CXX"}
    bare |= {"PATH": str(tmp_path), "BITTRUE_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "bittrue", "sim", "linear", "--backend", "rtl"]
    done = subprocess.run(command, env=bare, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3
    assert re.fullmatch(r"bittrue: rtl: .*C\+\+ compiler.*\n", done.stderr)
    assert re.search(r"rtl +ERROR", done.stdout)


def test_a_bug_is_not_a_traceback(cli, monkeypatch):
    monkeypatch.setattr("bittrue.api.simulate.load", lambda *_: 1 / 0)
    code, _, err = cli("sim conv2d")
    assert (code, err.count("\n"), "internal error, ZeroDivisionError" in err) == (3, 1, True)


def test_output_follows_a_link_and_leaves_no_draft(cli):
    Path("link.json").symlink_to("real.json")
    assert cli("sim linear --backend golden --json link.json --output y.npz")[0] == 0
    assert Path("link.json").is_symlink()
    assert sorted(path.name for path in Path().iterdir()) == ["link.json", "real.json", "y.npz"]


def test_importing_is_lazy_and_every_public_name_exists(tmp_path):
    script = (
        "import sys, bittrue; assert 'numpy' not in sys.modules; from bittrue import *; "
        "assert not {'cocotb', 'onnx', 'llvmlite', 'tflite', 'hypothesis'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
