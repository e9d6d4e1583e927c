"""Follows pages from top to bottom, in a shell, as a reader would.

An `sh` block's commands must succeed. A `console` block also shows what each prints, where `...`
stands for any lines or part of one; one that shows FAIL must exit with 1. A `diff` block is
applied, a `python` block is run, and a `toml` block is simulated as a layer file.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.judges import assemble_ptx
from support.pages import PAGES, ROOT, apply_diff, blocks
from support.slow import long

FOLLOWED = [
    "README.md",
    long("docs/tutorials/fpga.md"),
    long("docs/tutorials/kernel.md"),
    long("docs/tutorials/ci.md"),
    "docs/checking.md",
    "docs/tutorials/verification.md",
    "docs/commands.md",
    "docs/python.md",
    "docs/models.md",
    "docs/targets.md",
    "docs/lifting.md",
    "docs/reports.md",
]
CANNOT_RUN = {
    "make test": "it is running",
    "pip install --constraint constraints.txt --editable '.[runtimes,synth]'": "`dev` has both",
    "openFPGALoader -b ulx3s build/ulx3s/tinyconv_board.bit": "it needs a board",
    "bittrue regress examples/tinyconv.tflite --lanes 16 --port /dev/ttyUSB0": "it needs a board",
}


def commands(language, text):
    """Each command, and its output if that is shown."""
    if language == "sh":
        return [(line, None) for line in text.splitlines()]
    if language == "console":
        return [step.split("\n", 1) for step in re.split(r"(?m)^\$ ", text)[1:]]
    return []


def shows(shown, printed):
    """Times may differ, and so may the columns' widths, which follow them."""

    def lines(text):
        timeless = re.sub(r"\b\d[\d,.]* m?s\b", "TIME", text)
        return [" ".join(line.split()) + "\n" for line in timeless.splitlines()]

    pattern = "".join(
        r"(?:.*\n)*?" if line == "...\n" else ".*".join(map(re.escape, line.split("...")))
        for line in lines(shown)
    )
    return re.fullmatch(pattern, "".join(lines(printed))) is not None


class Reader:
    """Someone in a clone whose .venv is already installed."""

    def __init__(self, folder):
        self.folder, self.programs = folder, Path(sys.executable).parent
        shutil.copytree(ROOT / "examples", folder / "examples")
        for name in ("Makefile", "pyproject.toml", "constraints.txt"):
            shutil.copy(ROOT / name, folder)
        (folder / ".venv").mkdir()
        (folder / ".venv/bin").symlink_to(self.programs)
        (folder / ".venv/base").touch()

    def type(self, command, shown=None):
        if command.startswith("cd "):
            self.folder /= command.removeprefix("cd ")
            return
        # The variables of the make that runs the tests must not reach the page's.
        outer = {"MAKEFLAGS", "MAKELEVEL", "ARGS", "TARGET", "BACKEND"}
        environment = {name: value for name, value in os.environ.items() if name not in outer}
        environment["PATH"] = f"{self.programs}{os.pathsep}{environment['PATH']}"
        done = subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        story = f"$ {command}\n{done.stdout}{done.stderr}"
        assert done.returncode == int("FAIL" in (shown or "")), story
        assert shown is None or shows(shown, done.stdout), f"{story}\nThe page shows:\n{shown}"

    def follow(self, language, text):
        if language == "diff":
            apply_diff(text, self.folder)
        elif language == "python":
            self.type(shlex.join(["python", "-c", text]))
        elif language == "toml":
            (self.folder / "layer.toml").write_text(text)
            self.type("bittrue sim layer.toml --backend ptx")
        else:
            assert language in {"sh", "console", "text", "json"}
            for command, shown in commands(language, text):
                if command not in CANNOT_RUN:
                    self.type(command, shown)


def followed():
    return [page if isinstance(page, str) else page.values[0] for page in FOLLOWED]


@pytest.mark.parametrize("page", FOLLOWED)
def test_a_page_does_what_it_shows(page, tmp_path):
    reader = Reader(tmp_path)
    assert blocks(page)
    for language, text in blocks(page, without="A Triton kernel"):
        reader.follow(language, text)


@pytest.mark.long  # only `make test-long` installs Triton
def test_the_triton_tutorial_does_what_it_shows(tmp_path):
    reader = Reader(tmp_path)
    for language, text in blocks("docs/tutorials/kernel.md", without="A CUDA kernel"):
        reader.follow(language, text)
    assert "mask=column < columns)" in (reader.folder / "softmax.py").read_text()


def test_ptxas_accepts_the_kernel_with_the_bugs(examples):
    assert assemble_ptx((examples / "own_ptx/matvec.ptx").read_text())


def test_every_tutorial_is_followed():
    assert {page for page in PAGES if page.startswith("docs/tutorials/")} < set(followed())


def test_each_command_that_cannot_run_is_still_on_a_page():
    steps = [step for page in followed() for block in blocks(page) for step in commands(*block)]
    assert set(CANNOT_RUN) <= {command for command, _ in steps}


@pytest.mark.parametrize(
    ("shown", "same"),
    [
        ("a 750 cycles   1.5 s\nb\n", True),
        ("...\nb\n", True),
        ("a 751 cycles 1.5 s\nb\n", False),
        ("a 750 cycles 1.5 s\n", False),
        ("...\nb\n...\na 750 cycles 1.5 s\n", False),
    ],
)
def test_only_times_and_marked_gaps_may_differ(shown, same):
    assert shows(shown, "a 750 cycles 12.25 s\nb\n") == same
