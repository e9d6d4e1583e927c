"""Compiles HIP for RDNA with conda-forge's clang, as the recordings' listings were."""

from functools import cache

from bittrue.tb.verilator import conda
from support import fresh

PACKAGES = [
    *("clang-22", "libclang-cpp22.1", "libllvm22", "libxml2", "libxml2-16", "libzlib", "zstd"),
    *("libstdcxx", "libgcc", "libiconv", "liblzma", "icu"),
]
OPTIONS = "-xhip --cuda-device-only -nogpulib -nogpuinc -ffp-contract=off -S -w"
WAVE64 = "-mwavefrontsize64 -DWAVE64"
ARCHS = ("gfx1030", "gfx1100", "gfx1151", "gfx1201")  # one of each generation


@cache
def listing(path, arch, options="-O3"):
    clang = conda.install(["clang-22 22.*"], PACKAGES) / "bin" / "clang-22"
    command = [clang, f"--offload-arch={arch}", *OPTIONS.split(), *options.split()]
    return fresh.build(path, command, "").read_text()
