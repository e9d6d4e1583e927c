"""Compiles the kernels in tests/sim/hazards/bugs for each target, and loads them."""

from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.run import load
from support import fresh, hip, judges

ROOT = Path(__file__).parents[1] / "sim" / "hazards" / "bugs"
NVIDIA = ("ptx", "sass")
TARGETS = (*NVIDIA, "gfx1100", "gfx1030")
UPPER_HALF = "gfx1201-wave64"


def buffers():
    x = np.random.default_rng(0).integers(1, 2**32, 1024, np.uint32)
    return {"x": x, "y": np.zeros_like(x), "z": np.zeros_like(x)}


def launch(name):
    return Launch(name, (4, 1, 1), (64, 1, 1), tuple(map(Buffer, "xyz")))


def cubin(path, *options):
    command = [judges.tool("ptxas").with_name("nvcc"), "-arch=sm_90", "-x", "cu", "-w", "-cubin"]
    return fresh.build(path, [*command, *options], version("nvidia-cuda-nvcc"))


@cache
def _disassembly(path):
    return judges.run_tool("cuobjdump", "-sass", cubin(path))


def kernel(file, name, target):
    path = ROOT / f"{file}.cu"
    if target == "ptx":
        return load(fresh.nvcc(path), "ptx", launch(name))
    if target == "sass":
        return load(_disassembly(path), "sass", launch(name))
    if target == UPPER_HALF:
        text = hip.listing(path, "gfx1201", f"-O3 {hip.WAVE64} -DUPPER_HALF")
        return load(text, "rdna", replace(launch(name), block=(128, 1, 1)))
    return load(hip.listing(path, target), "rdna", launch(name))
