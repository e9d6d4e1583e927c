"""Compilers' output in which some threads miss a barrier, by mistake or by returning early."""

import re
from dataclasses import replace
from importlib.metadata import version

import pytest

from bittrue.errors import ExecutionError
from bittrue.listing.cubin import read_cubin
from bittrue.sim.run import run
from support import fresh, hip, judges

SOURCE = fresh.ROOT / "barriers.hip"
KERNELS = re.findall(r"^CASE\((\w+)", SOURCE.read_text(), re.MULTILINE)
TARGETS = ["ptx", "sass", "gfx1100", "gfx1030"]


def execute(kernel, target):
    launch, buffers = fresh.launch(f"barriers/{kernel}"), fresh.buffers()
    if target == "ptx":
        return run(fresh.nvcc(SOURCE, "-x", "cu"), "ptx", launch, buffers)
    if target != "sass":
        return run(hip.listing(SOURCE, target), "rdna", launch, buffers)
    command = [judges.tool("ptxas").with_name("nvcc"), "-arch=sm_90", "-x", "cu", "-w", "-cubin"]
    cubin = fresh.build(SOURCE, command, version("nvidia-cuda-nvcc"))
    text, declared, banks = read_cubin(cubin, kernel)
    return run(text, "sass", replace(launch, sass=declared), buffers, banks)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kernel", [name for name in KERNELS if name.startswith("skips")])
def test_skipping_a_barrier_is_reported(kernel, target):
    with pytest.raises(ExecutionError, match=r"(?i)bar.*, a barrier that only part of the block"):
        execute(kernel, target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kernel", [name for name in KERNELS if name.startswith("returns")])
def test_returning_early_is_accepted(kernel, target):
    assert execute(kernel, target).buffers["y"].any()
