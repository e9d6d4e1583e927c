"""The programmable core in other people's systems: PicoRV32, LiteX and FuseSoC."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bittrue
from bittrue.tb.verilator.tools import find_verilator
from support.folders import QUICK_BUILD
from support.pages import ROOT

pytestmark = pytest.mark.long

STEPS = [
    "first model: 10 bytes match",
    "second model: 2304 bytes match",
    "the driver refuses: the image was compiled for another core",
    "the core refuses: the image was compiled for another core",
    "with no time to wait: the run did not end in time",
    "first model, after an abort: 10 bytes match",
    "PASS",
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Return a function that runs a command, with `verilator` and `bittrue` on its PATH."""
    tools, verilator = tmp_path_factory.mktemp("tools"), find_verilator()
    command = shlex.join([str(verilator.program), "-MAKEFLAGS", QUICK_BUILD])
    (tools / "verilator").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (tools / "verilator").chmod(0o755)
    path = os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**verilator.environment, "PATH": path, "MAKEFLAGS": ""}

    def finished(folder, *words):
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    return finished


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    copy = tmp_path_factory.mktemp("riscv") / "examples"
    return (
        shutil.copytree(ROOT / "examples", copy, ignore=shutil.ignore_patterns("build")) / "riscv"
    )


@pytest.mark.parametrize("system", ["run", "litex"])
def test_the_driver_runs_two_models_on_a_risc_v(system, example, run):
    code, said = run(example, "make", system)
    assert code == 0, said
    steps = [line.partition(", in ")[0] for line in said.splitlines()]
    assert [step for step in steps if step in STEPS] == STEPS


def test_the_program_fails_on_a_wrong_byte(example, run):
    assert run(example, "make", "build/core/core.json")[0] == 0
    expected = example / "build/core/vectors/expected.bin"
    right = expected.read_bytes()
    expected.write_bytes(right[:9] + bytes([right[9] ^ 1]) + right[10:])
    code, said = run(example, "make", "run")
    expected.write_bytes(right)
    assert (code, "first model: output byte 9 is wrong\nFAIL" in said) == (2, True), said


def test_fusesoc_builds_and_runs_the_testbench(run, tmp_path):
    bittrue.generate("linear", "rtl", tmp_path / "core", lanes=2, options={"memory": "external"})
    (tmp_path / "fusesoc.conf").write_text(f"[main]\ncache_root = {tmp_path / 'cache'}\n")
    words = (
        "--config fusesoc.conf --cores-root core run --target sim bittrue:generated:bittrue_core"
    )
    code, said = run(tmp_path, "fusesoc", *words.split())
    assert (code, "output bytes match" in said) == (0, True), said
