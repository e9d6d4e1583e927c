"""Generated PTX names the oldest target and version with which ptxas accepts it."""

import re

import pytest

import bittrue
from bittrue.isa.compile import compile_layer
from support.judges import RejectedError, assemble_ptx, run_tool

# With the version that introduced it, the architecture before each one that kernels name.
BEFORE = {"61": ("60", "4.3"), "80": ("75", "6.5")}
NEEDS = {
    "linear": ("50", "4.0"),
    "int4": ("50", "4.0"),
    "linear_f32": ("50", "4.0"),
    "dot": ("61", "5.0"),
    "tiled": ("61", "5.0"),
    "tensor": ("80", "7.0"),
    "linear_f16": ("80", "7.0"),
    "linear_bf16": ("80", "7.0"),
}


def ptx(target):
    (node,) = bittrue.load(target).nodes
    return compile_layer(node.layer, "ptx").text


@pytest.mark.parametrize("target", NEEDS)
def test_the_header_is_the_oldest_that_will_do(target):
    text, (sm, version) = ptx(target), NEEDS[target]
    assert f".version {version}\n.target sm_{sm}\n" in text
    assemble_ptx(text)
    if sm in BEFORE:
        older_sm, older_version = BEFORE[sm]
        with pytest.raises(RejectedError, match=rf"requires \.target sm_{sm}"):
            assemble_ptx(text.replace(f"sm_{sm}", f"sm_{older_sm}"))
        with pytest.raises(RejectedError, match=r"(?i)version"):
            assemble_ptx(text.replace(f".version {version}", f".version {older_version}"))


@pytest.mark.parametrize("target", ["linear", "dot", "linear_bf16"])
def test_ptxas_compiles_it_for_every_gpu_from_its_target_on(target):
    known = map(int, re.findall(r"\d+", run_tool("ptxas", "--list-arch")))
    newer = [sm for sm in known if sm >= int(NEEDS[target][0])]
    assert {80, 89, 90, 120} <= set(newer)
    text = ptx(target)
    for sm in newer:
        assert assemble_ptx(text, f"sm_{sm}").startswith(b"\x7fELF")
