"""Compiles HIP for RDNA with conda-forge's clang, as the recordings' listings were."""

from functools import cache

from bittrue.listing.compilers import clang
from support import fresh

OPTIONS = "-xhip --cuda-device-only -nogpulib -nogpuinc -ffp-contract=off -S -w"
WAVE64 = "-mwavefrontsize64 -DWAVE64"
ARCHS = ("gfx1030", "gfx1100", "gfx1151", "gfx1201")  # one of each generation


@cache
def listing(path, arch, options="-O3"):
    command = [clang(), f"--offload-arch={arch}", *OPTIONS.split(), *options.split()]
    return fresh.build(path, command, "").read_text()
