"""Generated PTX names the oldest target and version with which ptxas accepts it."""

import re

import pytest

import bittrue
from bittrue.backends import selection
from bittrue.errors import InputError
from bittrue.isa.compile import compile_layer
from bittrue.isa.targets import architectures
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


def ptx(target, *arch):
    (node,) = bittrue.load(target).nodes
    return compile_layer(node.layer, "ptx", *arch).text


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


@pytest.mark.parametrize("arch", architectures("ptx"))
def test_a_named_architecture_is_in_the_header_and_ptxas_accepts_it(arch):
    text = ptx("tensor", arch)
    assert f".target {arch}\n" in text
    assert ("mma.sync" in text) == (arch != "sm_75")
    assemble_ptx(text, arch)


def test_sass_is_left_out_of_all_for_an_architecture_that_it_is_not_generated_for(tmp_path):
    report = bittrue.simulate("linear", backend="ptx,rdna", arch="SM_80, gfx1030")
    assert report.passed
    reason = "SASS is generated only for sm_90 and sm_90a, .* not for sm_80"
    with pytest.raises(InputError, match=reason):
        bittrue.generate("linear", backend="sass", arch="sm_80", out=tmp_path)
    assert list(selection.inapplicable("all", bittrue.load("linear"), "sm_80")) == ["sass"]


@pytest.mark.parametrize(
    ("target", "arch", "message"),
    [
        ("linear", "sm_80,sm_90", "one architecture of each vendor"),
        ("linear_f16", "sm_75", "sm_75 lacks the tensor-core instruction"),
    ],
)
def test_an_architecture_that_cannot_be_generated_for_is_refused(target, arch, message):
    with pytest.raises(InputError, match=message):
        bittrue.simulate(target, backend="ptx", arch=arch)
