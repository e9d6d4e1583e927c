"""ptxas's code for kernels outside the recordings, against the same source run natively."""

from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest

from bittrue.listing.cubin import read_cubin
from bittrue.sim.run import run
from support import fresh, judges


@pytest.mark.parametrize("level", ["-O3", "-O0"])
@pytest.mark.parametrize("case", fresh.cases())
def test_a_cubin_agrees_with_native_code(case, level):
    command = [judges.tool("ptxas").with_name("nvcc"), "-arch=sm_90", "--fmad=false", "-w"]
    command += ["-cubin", "-Xptxas", level]
    cubin = fresh.build(fresh.source(case), command, version("nvidia-cuda-nvcc"))
    launch = fresh.launch(case)
    text, declared, banks = read_cubin(cubin, launch.kernel)
    got = run(text, "sass", replace(launch, sass=declared), fresh.buffers(), banks).buffers
    for name, expected in fresh.native(case).items():
        np.testing.assert_array_equal(got[name], expected, name)
