"""The kernels in tests/sim/fresh, compiled for a GPU and held to the same source run natively."""

import ctypes
import re
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from bittrue.base.cache import cached_folder, digest
from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.run import run
from support import judges, silicon

ROOT = Path(__file__).parents[1] / "sim" / "fresh"
INCLUDES = (f"-I{ROOT}", f"-I{silicon.ROOT}")
THREADS, BLOCKS, ROWS = 64, 2, 32
EDGES = [0, 1, 2, 0x7F, 0x80, 0xFFFF, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF]


def cases():
    """Every kernel, as "file/kernel"."""
    return [
        f"{path.stem}/{name}"
        for path in sorted(ROOT.glob("*.cu"))
        for name in re.findall(r"^TEST\((\w+)\)", path.read_text(), re.MULTILINE)
    ]


def source(case):
    return ROOT / f"{case.partition('/')[0]}.cu"


def build(path, command, release):
    """The file that `command` compiles `path` to. `release` is the compiler's version."""
    texts = [file.read_bytes() for file in (path, *ROOT.glob("*.h"), silicon.ROOT / "portable.h")]

    def fill(folder):
        subprocess.run([*command, *INCLUDES, path, "-o", folder / "built"], check=True)

    return cached_folder("fresh", digest(release, *map(str, command), *texts), fill) / "built"


def nvcc(path, *options):
    """The PTX of a CUDA source file."""
    command = [judges.tool("ptxas").with_name("nvcc"), "-arch=sm_90", "--fmad=false", "-ptx", "-w"]
    return build(path, [*command, *options], version("nvidia-cuda-nvcc")).read_text()


def ptx(case, *options):
    return nvcc(source(case), *options)


def cubin(case):
    """The path of what ptxas makes of the case's file."""
    text = ptx(case)

    def fill(folder):
        (folder / "kernel.cubin").write_bytes(judges.assemble_ptx(text))

    return cached_folder("fresh", digest(version("nvidia-cuda-nvcc"), text), fill) / "kernel.cubin"


@cache
def _disassembly(path):
    return judges.run_tool("cuobjdump", "-sass", path)


def sass(case):
    return _disassembly(cubin(case))


def launch(case):
    args = (Buffer("x"), Buffer("y"), Buffer("bins"))
    return Launch(case.partition("/")[2], (BLOCKS, 1, 1), (THREADS, 1, 1), args)


def buffers():
    total = BLOCKS * THREADS
    x = np.random.default_rng(0).integers(0, 2**32, (3, total), np.uint32)
    x[:2, : len(EDGES) ** 2] = np.reshape(np.meshgrid(EDGES, EDGES), (2, -1))
    return {"x": x, "y": np.zeros((ROWS, total), np.uint32), "bins": np.zeros(32, np.uint32)}


def native(case):
    """The buffers as the host's C++ compiler leaves them."""
    command = "g++ -xc++ -DNATIVE -O1 -fwrapv -fno-strict-aliasing -ffp-contract=off -shared -fPIC"
    library, arrays = ctypes.CDLL(build(source(case), command.split(), "")), buffers()
    library.launch(library[launch(case).kernel], *(array.ctypes for array in arrays.values()))
    assert arrays["y"].any()
    return arrays


def assert_agrees(case, text, isa, banks=None):
    got = run(text, isa, launch(case), buffers(), banks).buffers
    for name, expected in native(case).items():
        np.testing.assert_array_equal(got[name], expected, name)
