"""Clang's HIP output for kernels that no recording has, held to the same source run natively."""

import re

import pytest

from bittrue.sim.rdna.names import ARCHS
from support import fresh, hip


@pytest.mark.parametrize("options", ["-O3", "-O0", "-Os -g"])
@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("case", fresh.cases())
def test_agrees_with_native_code(case, arch, options):
    fresh.assert_agrees(case, hip.listing(fresh.source(case), arch, options), "rdna")


AMD = fresh.ROOT / "amd.hip"


@pytest.mark.parametrize("options", ["-O3", "-O0"])
@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("kernel", re.findall(r"^TEST\((\w+)\)", AMD.read_text(), re.MULTILINE))
def test_kernels_for_amd_alone_agree_with_native_code(kernel, arch, options, monkeypatch):
    monkeypatch.setattr(fresh, "source", lambda case: AMD)
    fresh.assert_agrees(f"amd/{kernel}", hip.listing(AMD, arch, options), "rdna")
