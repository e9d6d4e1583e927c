"""Triton programs that were written for a GPU. `make test-long` installs Triton and PyTorch."""

import re
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import bittrue

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")]

PROGRAMS = Path(__file__).with_name("programs")
ARCHS = ["sm_80", "sm_90", "gfx1100", "gfx1201"]
CHECKS = re.findall(r"^def (check_\w+)", (PROGRAMS / "tutorials.py").read_text(), re.MULTILINE)
FAULTS = {
    "overlapping_views": "a race",
    "split_without_atomics": "a race",
    "scatter_without_atomics": "race",
    "missing_barrier": "Put tl.debug_barrier() between them",
    "lock_released_early": "a race",
    "one_bad_configuration": "outside its 768 bytes",
}


@cache
def program(name, arch):
    return runpy.run_path(str(PROGRAMS / name))


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("arch", ARCHS)
def test_a_tutorials_kernel_equals_pytorch(arch, check):
    with bittrue.virtual_gpu(arch) as gpu:
        import torch

        torch.manual_seed(0)
        program("tutorials.py", arch)[check]()
    assert gpu.instructions


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("arch", ARCHS)
def test_a_fault_is_caught_at_its_line(arch, fault):
    lines = (PROGRAMS / "faults.py").read_text().splitlines()
    (line,) = [number for number, text in enumerate(lines, 1) if text.endswith(f"# {fault}")]
    with bittrue.virtual_gpu(arch), pytest.raises(bittrue.ExecutionError) as raised:
        program("faults.py", arch)[fault]()
    assert FAULTS[fault] in str(raised.value)
    assert f"from faults.py:{line}" in str(raised.value)
    assert re.search(r"launched at .*faults\.py:", str(raised.value))


@pytest.mark.parametrize("arch", ["sm_80", "gfx1100"])
def test_a_kernel_prints_and_then_fails_its_assertion(arch, capsys):
    with bittrue.virtual_gpu(arch), pytest.raises(bittrue.ExecutionError, match="too large"):
        program("faults.py", arch)["failed_assertion"]()
    assert "idx (31) value: 31\n" in capsys.readouterr().out


def test_a_kernel_can_be_freed_after_its_gpu_has_gone():
    with bittrue.virtual_gpu("sm_80"):
        import torch

        x, y = torch.zeros(2, 16, device="cuda")
        kernel = program("faults.py", "sm_80")["shift"][(1,)](x, y, BLOCK=16)
    kernel.__del__()  # raised, as Triton looked for a driver to unload it
    assert kernel.module is not None


def test_exec_installs_itself_when_the_program_imports_the_frameworks():
    command = [sys.executable, "-m", "bittrue", "exec", "--arch", "sm_80", PROGRAMS / "faults.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    both = r"shift: FAIL\n.* from faults.py:11: .* from faults.py:11: a race"
    assert re.search(both, done.stdout), done.stdout + done.stderr


def test_benchmarks_run_once_and_tuning_stays_off_the_disk(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with bittrue.virtual_gpu("sm_80") as gpu:
        import torch
        import triton

        sizes = [triton.Config({"BLOCK": size}) for size in (16, 256, 32)]
        tuned = triton.autotune(sizes, [], cache_results=True)(
            program("faults.py", "sm_80")["shift"]
        )
        x, y = torch.zeros(2, 256, device="cuda")
        times = triton.testing.do_bench(
            lambda: tuned[lambda meta: (256 // meta["BLOCK"],)](x, y), quantiles=[0.5, 0.2]
        )
        triton.testing.perf_report([])(print).run(print_data=True)
    assert len(times) == 2
    assert tuned.best_config is sizes[1]
    assert gpu.launches == {"shift": 4}
    assert not list(tmp_path.rglob("*.autotune.json"))
    assert "the benchmark print is not run" in capsys.readouterr().err
