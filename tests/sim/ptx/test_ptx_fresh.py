"""Compilers' PTX for kernels outside the recordings, against the same source run natively."""

import pytest

from bittrue.listing import compilers
from support import fresh

CLANG = "-xcuda --cuda-device-only --cuda-gpu-arch=sm_90 --cuda-feature=+ptx80"
CLANG += " -nocudainc -nocudalib -ffp-contract=off -w -S"


@pytest.mark.parametrize("option", ["-lineinfo", "-G"])
@pytest.mark.parametrize("case", fresh.cases())
def test_nvcc_agrees_with_native_code(case, option):
    fresh.assert_agrees(case, fresh.ptx(case, option), "ptx")


@pytest.mark.parametrize("options", ["-O2", "-O0 -g"])
@pytest.mark.parametrize("case", fresh.cases())
def test_clang_agrees_with_native_code(case, options):
    clang = compilers.clang()
    built = fresh.build(fresh.source(case), [clang, *CLANG.split(), *options.split()], "")
    fresh.assert_agrees(case, built.read_text(), "ptx")
