"""The real cuda-bindings, on a fake libcuda for an older GPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def sim(tmp_path):
    source = Path(__file__).with_name("old_card.c")
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["cc", *flags, source, "-o", tmp_path / "libcuda.so.1"], check=True)

    def sim(target):
        command = [sys.executable, "-m", "bittrue", "sim", target, "--backend=ptx", "--device"]
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return sim


def test_an_older_gpu_loads_a_kernel_that_needs_nothing_newer(sim):
    done = sim("dot")
    assert done.returncode == 1, done.stderr  # it was launched, and the fake computed nothing
    assert "differ from the golden model" in done.stdout


def test_a_refused_kernel_shows_the_drivers_log(sim):
    done = sim("linear_f16")
    assert done.returncode == 3
    for words in ("CUDA_ERROR_INVALID_PTX", "ptxas fatal: sm_80 is too new", "ptxas gave up"):
        assert words in done.stdout + done.stderr
