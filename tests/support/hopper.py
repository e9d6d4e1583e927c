"""Compiles the kernels of tests/sim/hopper for sm_90a, and runs them as PTX or as a cubin."""

from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pytest

from bittrue.base.cache import cached_folder, digest
from bittrue.isa.launch import Buffer, Bytes, Launch, Scalar, Struct
from bittrue.isa.tensor_map import MAP_ALIGN, encode_tiled
from bittrue.listing.cubin import read_cubin
from bittrue.sim.run import load
from support import fresh, judges

ROOT = Path(__file__).parents[1] / "sim" / "hopper"
ISAS = ("ptx", pytest.param("sass", marks=pytest.mark.long))


@cache
def ptx(path=ROOT / "kernels.cu"):
    command = [judges.tool("ptxas").with_name("nvcc"), "-arch=sm_90a", "-ptx", "-w", f"-I{ROOT}"]
    release = version("nvidia-cuda-nvcc") + (ROOT / "hopper.h").read_text()
    return fresh.build(path, command, release).read_text()


@cache
def disassembled(text, kernel):
    def fill(folder):
        (folder / "kernel.ptx").write_text(text)
        judges.run_tool("ptxas", "-arch=sm_90a", folder / "kernel.ptx", "-o", folder / "k.cubin")

    folder = cached_folder("fresh", digest(version("nvidia-cuda-nvcc"), text), fill)
    return read_cubin(folder / "k.cubin", kernel)


def tensor_map(buffer, *arguments, **options):
    return Struct((Buffer(buffer), Bytes(encode_tiled(*arguments, **options))), MAP_ALIGN)


def run(isa, name, args, buffers, grid=1, block=64, text=None, seed=0, **options):
    """Arguments that are strings name buffers, and integers are 32-bit."""
    kinds = {str: Buffer, int: lambda value: Scalar("i32", value)}
    args = tuple(kinds.get(type(each), lambda same: same)(each) for each in args)
    grid = grid if isinstance(grid, tuple) else (grid, 1, 1)
    launch, text = Launch(name, grid, (block, 1, 1), args, **options), text or ptx()
    banks = None
    if isa == "sass":
        text, declared, banks = disassembled(text, name)
        launch = replace(launch, sass=declared)
    kernel = load(text, isa, launch, banks)
    return kernel.run(buffers, seed=seed, budget=200_000).buffers
