"""The product as pip installs it: no checkout, no extras, and a hardware project's own folder."""

import os
import shlex
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
FOLDERS = ("bittrue", "golden", "isa", "rtlgen", "sim", "tb")
BACKENDS = ("rtl", "ptx", "sass", "rdna", "air")
FILL = """
.version 8.0
.target sm_90
.address_size 64
.entry fill(.param .u64 y) {
  .reg .b32 %r;
  .reg .b64 %y;
  ld.param.u64 %y, [y];
  mov.u32 %r, %tid.x;
  mad.wide.u32 %y, %r, 4, %y;
  st.global.u32 [%y], 7;
  ret;
}
"""
LAUNCH = """
import sys
import numpy as np
import bittrue

y = np.zeros(1, np.int32)
bittrue.load_kernels("fill.ptx").fill(y, grid=1, block=int(sys.argv[1]))
print(y)
"""


def call(*command, cwd=None, code=0):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_wheel(tmp_path):
    """One test, so that parallel workers do not each build and install it."""
    wheel = build(tmp_path / "source")
    home = tmp_path / "my tools"
    venv.create(home, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    call(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", wheel)
    shutil.rmtree(tmp_path / "source")

    project = tmp_path / "my project"
    (project / "sim").mkdir(parents=True)
    for name in ("tb.py", "golden.py", "sim/__init__.py"):
        (project / name).write_text(f"raise SystemExit('imported the user\\'s {name}')")

    def bittrue(line, code=0, program=(home / "bin/bittrue",)):
        return call(*program, *shlex.split(line), cwd=project, code=code)

    check_commands(bittrue, home, project)
    check_exec(bittrue, project)
    check_extras(bittrue)

    call(
        *pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", "bittrue[prove]"
    )
    assert "1 proved" in bittrue("prove linear --only 'start and done'")


def build(source):
    """From the tracked files alone, all of which must be in it."""
    tracked = call("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]
    packaged = [name for name in tracked if name.partition("/")[0] in FOLDERS]
    for name in (*packaged, "pyproject.toml", "README.md", "LICENSE"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", source, source)
    (wheel,) = source.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {f"bittrue/{name.removeprefix('bittrue/')}" for name in packaged}
    assert "bittrue/py.typed" in shipped
    return wheel


def check_commands(bittrue, home, project):
    as_module = (home / "bin/python", "-m", "bittrue")
    (project / "suite.toml").write_text('[[test]]\ntarget = "conv2d"\nrandom = 1')
    for output in (bittrue("sim conv2d --html sim.html"), bittrue("sim conv2d", program=as_module)):
        rows = [line.split()[:2] for line in output.splitlines()]
        assert all([backend, "PASS"] in rows for backend in BACKENDS), output
    assert "PASS" in (project / "sim.html").read_text()
    assert "PASS" in bittrue("regress suite.toml")
    assert bittrue("fuzz --backend ptx,air --examples 4 --jobs 2").count("PASS") == 2


def check_exec(bittrue, project):
    (project / "fill.ptx").write_text(FILL)
    (project / "fill.py").write_text(LAUNCH)
    assert "[7]" in bittrue("exec fill.py 1")
    assert "outside its 4 bytes" in bittrue("exec fill.py 2", code=1)


def check_extras(bittrue):
    model = shlex.quote(str(ROOT / "examples/tinyconv.tflite"))
    for line, install in {
        "sim model.onnx": "'bittrue[onnx]'",
        "synth linear": "'bittrue[synth]'",
        "prove linear": "'bittrue[prove]'",
        "sim linear --backend ptx --device": "'bittrue[cuda]'",
        "fuzz --backend ptx --scheduler 127.0.0.1:0": "'bittrue[dask]'",
        f"sim {model} --backend golden --against-runtime": "'bittrue[runtimes]'",
    }.items():
        assert f"pip install {install}" in bittrue(line, code=3)
