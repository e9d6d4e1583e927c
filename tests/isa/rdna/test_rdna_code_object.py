"""Generated RDNA kernels on every generation, and their code objects against llvm-mc's."""

import io

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from bittrue.errors import InputError
from bittrue.golden.ops.floats import FloatLinear, FloatRelu
from bittrue.golden.reference import evaluate
from bittrue.isa.compile import compile_layer
from bittrue.isa.rdna import encode
from bittrue.isa.rdna.parse import parse
from bittrue.isa.rdna.statement import plain_instruction
from bittrue.isa.targets import TARGETS, architectures
from support.code_objects import assert_assembles_alike, essentials
from support.hip import ARCHS
from support.judges import assemble_rdna, run_tool
from support.kernel_cases import CASES, build
from support.programs import execute


@pytest.mark.parametrize("arch", ["gfx1030", "gfx1100", "gfx1201"])
def test_a_code_object_holds_what_the_assembler_makes_of_the_listing(arch):
    floats = FloatLinear((2, 8), np.ones((3, 8), np.float32)), FloatRelu((5,))
    for layer in (*floats, *(build(name)[0] for name in CASES)):
        assert_assembles_alike(compile_layer(layer, "rdna", arch), arch)


@pytest.mark.parametrize("arch", architectures("rdna"))
def test_every_chip_has_its_header_and_runs(arch):
    layer, x = build("same")
    program, expected = compile_layer(layer, "rdna", arch), evaluate(layer, x)
    assert_assembles_alike(program, arch)
    np.testing.assert_array_equal(execute(program, "rdna", expected, x=x), expected)


@pytest.mark.parametrize("name", CASES)
def test_rdna4_kernels_equal_the_golden_model(name):
    layer, x = build(name)
    expected = evaluate(layer, x)
    got = execute(compile_layer(layer, "rdna", "gfx1201"), "rdna", expected, x=x)
    np.testing.assert_array_equal(got, expected)


def example(name, form):
    """The instruction, with a literal and an inline float wherever it takes constants."""
    words = int(name.rpartition("b")[2]) // 32 if name.endswith(("b32", "b64", "b128")) else 1
    data = f"v[4:{3 + words}]"
    if name.startswith(("ds_", "global_")):
        operands = f"{data}, v2" if "load" in name or "read" in name else f"v2, {data}"
        return f"{name} {operands}{', s[6:7]' * name.startswith('global')} offset:260"
    special = {
        "v_cndmask_b32": "_e64 v1, 0x1234, v3, s5",
        "v_mov_b32": "_e32 v1, 0x3f800000",
        "s_barrier_signal": " -1",
        "s_load_b64": " s[2:3], s[4:5], 0x108",
        "s_waitcnt": " vmcnt(35) lgkmcnt(5)",
    }
    vop3 = f" {'s' if 'cmp' in name else 'v'}1, s2, -16" + ", 0x1234" * (name[2:5] in "madfmaali")
    return name + special.get(
        name,
        {
            encode._sop2: " s1, 0xc0800000, 0x41",
            encode._sop1: " s1, 64",
            encode._sopc: " s1, 0x1234",
            encode._sopp: " 3",
            encode._vop2: "_e32 v1, 0x1234, v3",
            encode._vop3: vop3,
        }.get(form, ""),
    )


@pytest.mark.parametrize("arch", ARCHS)
def test_every_opcode_is_the_assemblers(arch):
    """Those left out here are in every kernel, or in the tensor path's."""
    generation = TARGETS[arch].generation.name
    lines = [
        example(name, form).replace(name, encode.spellings(name)[generation])
        for form, names in encode._OPCODES.items()
        for name in names
        if generation in encode.spellings(name)
        and form is not encode._vop3p
        and name not in ("s_endpgm", "s_barrier", "s_cbranch_execz", "s_cbranch_scc1")
    ]
    code = parse("\n".join([*lines, f'.amdgcn_target "amdgcn-amd-amdhsa--{arch}"'])).instructions
    theirs = ELFFile(io.BytesIO(assemble_rdna("\n".join(lines), arch))).get_section_by_name(".text")
    assert len(code) > 60
    assert encode.encode(code, {}, generation) == theirs.data()


def test_a_loader_finds_the_kernel_through_the_segments_alone(tmp_path):
    binary = compile_layer(build("linear")[0], "rdna").files()["kernel.hsaco"]
    (tmp_path / "k.hsaco").write_bytes(binary)
    run_tool("llvm-readelf", "--all", "--hash-symbols", tmp_path / "k.hsaco")  # which must not warn
    elf, memory = ELFFile(io.BytesIO(binary)), {}
    for segment in elf.iter_segments("PT_LOAD"):
        assert segment["p_vaddr"] % 4096 == segment["p_offset"] % 4096
        memory |= dict(enumerate(segment.data(), segment["p_vaddr"]))
    (dynamic,) = elf.iter_segments("PT_DYNAMIC")
    symbols = {each.name: each["st_value"] for each in dynamic.iter_symbols()}
    descriptor = bytes(memory[symbols["linear.kd"] + n] for n in range(64))
    entry = symbols["linear.kd"] + int.from_bytes(descriptor[16:24], "little", signed=True)
    assert (entry, entry % 256, symbols["linear.kd"] % 64) == (symbols["linear"], 0, 0)
    assert bytes(memory[entry + n] for n in range(64)) == essentials(binary)[2][:64]


def test_a_branch_that_cannot_reach_is_refused():
    branch, filler = (plain_instruction(text) for text in ("s_cbranch_scc1 end", "s_waitcnt 0"))
    with pytest.raises(InputError, match="a branch spans 32,768 words"):
        encode.encode([branch, *[filler] * 32769], {"end": 32769}, "3")
