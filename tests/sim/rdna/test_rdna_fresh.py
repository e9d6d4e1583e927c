"""Clang's HIP output, checked against the same source run natively or on an H100."""

import re

import pytest

from support import fresh, hip, silicon

BUILDS = [
    *((arch, options) for arch in ("gfx1100", "gfx1030") for options in ("-O3", "-O0")),
    ("gfx1201", "-O3"),
    ("gfx1100", f"-O3 {hip.WAVE64}"),
    *(
        pytest.param(*build, marks=pytest.mark.long)
        for build in [
            ("gfx1151", "-O3"),
            ("gfx1030", f"-O0 {hip.WAVE64}"),
        ]
    ),
]


@pytest.mark.parametrize(
    ("arch", "options"), [*BUILDS, ("gfx1100", "-Os -g"), ("gfx1030", "-Os -g")]
)
@pytest.mark.parametrize("case", fresh.cases())
def test_agrees_with_native_code(case, arch, options):
    fresh.assert_agrees(case, hip.listing(fresh.source(case), arch, options), "rdna")


AMD = fresh.ROOT / "amd.hip"


@pytest.mark.parametrize(("arch", "options"), BUILDS)
@pytest.mark.parametrize("kernel", re.findall(r"^TEST\((\w+)\)", AMD.read_text(), re.MULTILINE))
def test_kernels_for_amd_alone_agree_with_native_code(kernel, arch, options, monkeypatch):
    monkeypatch.setattr(fresh, "source", lambda case: AMD)
    fresh.assert_agrees(f"amd/{kernel}", hip.listing(AMD, arch, options), "rdna")


@pytest.mark.long
@pytest.mark.parametrize("listing", silicon.listings("*.gfx1100.s"))
def test_a_recorded_source_gives_the_h100s_bytes_on_rdna4_in_wave64(listing):
    source = (silicon.ROOT / listing).with_name("kernel.cu")
    silicon.assert_reproduces(listing, hip.listing(source, "gfx1201", f"-O3 {hip.WAVE64}"))
