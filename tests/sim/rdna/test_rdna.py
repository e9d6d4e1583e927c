"""The recordings come from an H100. The other values follow AMD's pseudocode, not an AMD GPU."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from bittrue.isa.launch import Launch, Scalar
from bittrue.isa.targets import TARGETS
from bittrue.sim.rdna.names import instructions, mnemonics
from bittrue.sim.rdna.table import ALU, IMPLIED, Role
from bittrue.sim.run import load, run
from support import silicon
from support.hip import ARCHS
from support.judges import RejectedError, assemble_rdna
from support.snippets import assert_registers, rdna_listing, run_rdna

LANE = np.arange(32)
MIN, MAX = -(2**31), 2**31 - 1
SCC = "s_cmp_eq_u32 0, 0; "  # sets it
DATA = [0x80, 0xFF, 0x01, 0x7F, 5, 6, 7, 8]


GFX1100 = {
    "s_add_i32 s4, 0x7fffffff, 1": {"s4": MIN, "scc": 1},
    "s_add_i32 s4, -1, 1": {"s4": 0, "scc": 0},
    "s_add_u32 s4, -1, 1": {"s4": 0, "scc": 1},
    "s_sub_i32 s4, 0, 0x80000000": {"s4": MIN, "scc": 1},
    SCC + "s_addc_u32 s4, 5, -1": {"s4": 5, "scc": 1},
    SCC + "s_subb_u32 s4, 5, 5": {"s4": -1, "scc": 1},
    "s_lshl2_add_u32 s4, 0x40000001, 3": {"s4": 7, "scc": 1},
    "s_absdiff_i32 s4, 0x80000000, 1": {"s4": MAX, "scc": 1},
    "s_movk_i32 s4, 0x8000; s_mulk_i32 s4, 0xffff; s_addk_i32 s4, 2": {"s4": 0x8002},
    "s_mov_b32 s4, 0xffff; s_cmpk_eq_u32 s4, 0xffff": {"scc": 1},
    "s_mov_b32 s4, -1; s_cmpk_eq_i32 s4, 0xffff": {"scc": 1},
    "s_min_i32 s4, -1, 1; s_max_u32 s5, -1, 1": {"s4": -1, "s5": -1, "scc": 1},
    "s_mul_hi_i32 s4, -1, 2; s_mul_hi_u32 s5, -1, 2": {"s4": -1, "s5": 1},
    "s_lshl_b32 s4, 1, 33; s_lshl_b64 s[6:7], 1, 33": {"s4": 2, "s6": 0, "s7": 2},
    "s_ashr_i64 s[4:5], 0x80000000, 4": {"s4": 0xF8000000, "s5": -1},
    "s_mov_b64 s[4:5], 0x80000000; s_mov_b64 s[6:7], -2": {"s5": 0, "s6": -2, "s7": -1},
    "s_mov_b32 s5, 0xf0; s_bfe_i32 s4, s5, 0x40004; s_bfe_u32 s6, s5, 0x400004": {
        "s4": -1,
        "s6": 15,
    },
    "s_bfm_b64 s[4:5], 4, 30": {"s4": 0xC0000000, "s5": 3},
    "s_clz_i32_u64 s4, 1; s_ctz_i32_b32 s5, 0; s_cls_i32 s6, -2": {"s4": 63, "s5": -1, "s6": 31},
    "s_bcnt0_i32_b64 s4, 7; s_brev_b64 s[6:7], 1": {"s4": 61, "s7": MIN},
    "s_mov_b32 s4, 6; s_bitset0_b32 s4, 1; s_bitset1_b32 s4, 32; s_bitcmp1_b32 s4, 1": {
        "s4": 5,
        "scc": 0,
    },
    "s_pack_hl_b32_b16 s4, 0x12345678, 9; s_sext_i32_i8 s5, 0x180": {"s4": 0x91234, "s5": -128},
    "s_mov_b32 exec_lo, 6; s_and_not1_saveexec_b32 s4, 3": {"exec": 1, "s4": 6, "scc": 1},
    "s_mov_b32 exec_lo, 6; s_and_not0_saveexec_b32 s4, 3": {"exec": 4, "s4": 6},
    # Exec masks vector instructions, and only those.
    "v_mov_b32 v1, 1; s_mov_b32 exec_lo, 0xff; v_mov_b32 v1, 2": {"v1": 1 + (LANE < 8)},
    "s_mov_b32 exec_lo, 0; s_mov_b32 s4, 3; v_cmp_eq_u32 vcc_lo, 0, 0": {"s4": 3, "vcc_lo": 0},
    "s_mov_b32 exec_lo, 0xf0; v_cmpx_gt_u32 6, v0; v_readfirstlane_b32 s4, v0": {
        "exec": 0x30,
        "s4": 4,
    },
    "s_mov_b32 exec_lo, 0; v_writelane_b32 v0, 9, 33; v_readlane_b32 s4, v0, 1": {"s4": 9},
    "s_mov_b32 exec_lo, 0xffff; v_mov_b32 v1, 56; ds_bpermute_b32 v0, v1, v0 offset:4": {
        "v0": np.maximum(LANE, 15)
    },
    "s_mov_b32 exec_lo, 0xffff; v_mov_b32 v1, 64; ds_bpermute_b32 v0, v1, v0": {
        "v0": LANE * (LANE > 15)
    },
    "v_add_co_u32 v1, s4, -4, v0; v_subrev_co_ci_u32 v2, s5, v0, 4, s4": {
        "s4": -16,
        "v2": 4 - LANE - (LANE >= 4),
        "s5": -16,
    },
    "v_mad_u64_u32 v[1:2], s4, 2, 1, -1": {"v1": 1, "v2": 0, "s4": -1},
    "v_mad_i64_i32 v[1:2], s4, -2, 3, 1": {"v1": -5, "v2": -1, "s4": -1},
    "v_mul_u32_u24 v1, 0x1000002, 3; v_mul_hi_i32_i24 v2, 0x800000, 2": {"v1": 6, "v2": -1},
    "v_mad_i32_i24 v1, 2, 3, 0x7fffffff clamp; v_sub_nc_u32 v2, 1, 2 clamp": {"v1": MAX, "v2": 0},
    "v_lshlrev_b64 v[1:2], 97, 3; v_ashrrev_i64 v[3:4], 63, -2": {"v1": 0, "v2": 6, "v4": -1},
    "v_cls_i32 v1, -1; v_clz_i32_u32 v2, 0; v_ctz_i32_b32 v3, 8": {"v1": -1, "v2": -1, "v3": 3},
    "v_bfe_i32 v1, -1, 4, 0; v_bfe_i32 v2, 0x80000000, 28, 8": {"v1": 0, "v2": -8},
    "v_minmax_i32 v1, v0, 9, 3; v_alignbyte_b32 v2, 1, 0, 5": {
        "v1": LANE.clip(3, 9),
        "v2": 1 << 24,
    },
    "v_mov_b32 v1, 0x80001234; v_perm_b32 v2, v1, 0, 0x0d0a0b05": {"v2": 0xFF00FF12},
    "v_dot4_i32_iu8 v1, -1, -1, 1 neg_lo:[1,0,0]": {"v1": 1 - 4 * 255},
    "v_dot8_i32_iu4 v1, -1, 1, 0x80000000 neg_lo:[1,1,0] clamp": {"v1": MIN},
    "v_mov_b32 v1, -1; v_add_nc_u16 v1, 3, -1; v_mov_b16 v0.h, v0.l": {
        "v1": 0xFFFF0002,
        "v0": LANE * 0x10001,
    },
    "v_mov_b32 v1, 7; v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0": {"v0": 7, "v1": LANE},
    "v_mov_b32 v1, 0; global_load_d16_hi_i8 v0, v1, s[60:61]": {"v0": 0xFF800000 + LANE},
    "v_mov_b32 v1, 4; global_load_b32 v2, v1, s[60:61] offset:-3": {"v2": 0x057F01FF},
    "s_mov_b32 s5, 8; s_load_b32 s4, s[60:61], s5 offset:-4": {"s4": 0x08070605},
}
GFX1030 = {
    "v_mov_b32 v1, 0x80ff; v_mov_b32_sdwa v2, sext(v1) src0_sel:BYTE_1": {"v2": -128},
    "v_mov_b32 v1, -1; v_mov_b32_sdwa v1, v0 dst_sel:BYTE_1": {"v1": 0xFFFF00FF + (LANE << 8)},
    "v_not_b32_sdwa v1, v0 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT": {"v1": ~LANE << 8},
    "v_dot2_i32_i16 v1, -1, 3, 0; s_andn2_b32 s4, 7, 2": {"v1": -3, "s4": 5},
}


@pytest.mark.parametrize(
    ("arch", "code"), [*(("gfx1100", x) for x in GFX1100), *(("gfx1030", x) for x in GFX1030)]
)
def test_instructions(arch, code):
    expected = (GFX1100 | GFX1030)[code]
    assert_registers(run_rdna(code, expected, arch, DATA), expected)


@pytest.mark.parametrize(
    ("arch", "expected"),
    [
        ("gfx1100", {"v0": LANE % 4 | (LANE // 4 % 2) << 10 | (LANE // 8) << 20}),
        ("gfx1030", {"v0": LANE % 4, "v1": LANE // 4 % 2, "v2": LANE // 8}),
    ],
)
def test_thread_ids_follow_the_architecture(arch, expected):
    rows = run_rdna("s_nop 0", expected, arch, block=(4, 2, 4), system_vgpr_workitem_id=2)
    assert_registers(rows, expected)


def test_exec_starts_with_the_lanes_that_have_threads():
    assert_registers(run_rdna("s_nop 0", ["exec"], block=(5, 1, 1)), {"exec": 31})


def test_block_ids_follow_the_user_registers():
    assert_registers(run_rdna("s_nop 0", ["s9"], user_sgpr_count=9), {"s9": 0})
    with pytest.raises(ExecutionError, match="register s2, which was never written"):
        run_rdna("s_nop 0", ["s2"], user_sgpr_count=9)


def test_a_wait_before_a_loop_is_counted_once():
    code = ["s_mov_b32 s4, 9", "s_waitcnt 0", "top: s_sub_u32 s4, s4, 1", "s_cbranch_scc0 top"]
    launch = Launch("k", (1, 1, 1), (32, 1, 1), (Scalar("u64", 0),) * 2)
    assert run(rdna_listing(code), "rdna", launch, {}).instructions == 2 + 2 * 10 + 1


@pytest.mark.parametrize(
    ("arch", "code", "message"),
    [
        ("gfx1100", "v_frob_b32 v0, v1", "unknown instruction v_frob_b32 for gfx1100"),
        ("gfx1030", "s_load_b32 s4, s[0:1], 0", "unknown instruction s_load_b32 for gfx1030"),
        ("gfx1100", "v_mov_b32_sdwa v0, v1", "unknown instruction v_mov_b32_sdwa"),
        ("gfx1100", "v_mov_b32_dpp v0, v1 row_shr:16", "row_shr must be a number from 0 to 15"),
        ("gfx1100", "v_dual_mov_b32 v0, 1", "unknown instruction v_dual_mov_b32"),
        ("gfx1100", "v_mov_b32 v0, 1 :: v_mov_b32 v1, 1", "unknown instruction v_mov_b32"),
        ("gfx1100", "v_mul_lo_u32 v0, v1, v2 clamp", "v_mul_lo_u32 has no modifier clamp"),
        ("gfx1100", "v_add_nc_u32 v0, v1, v2 op_sel:[1,0,0]", "no modifier op_sel"),
        ("gfx1100", "v_dot4_i32_iu8 v0, 1, 1, 1 neg_lo:[1,1,1]", "this value of neg_lo"),
        ("gfx1030", "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_4", "dst_sel must be one of"),
        ("gfx1100", "s_waitcnt vm(0)", "no modifier vm"),
        ("gfx1100", "v_add_nc_u32 v0, -v1, v2", "found neg(v1)"),
        ("gfx1100", "v_add_nc_u32 v0, v1", "takes 3 operands, not 2"),
        ("gfx1100", "v_mov_b32 s0, v1", "expected a vector register of 32 bits, found s0"),
        ("gfx1100", "s_mov_b32 s0, v1", "expected a scalar operand of 32 bits, found v1"),
        ("gfx1100", "v_mov_b32 v0, v1.h", "found v1.h"),
        ("gfx1100", "global_load_b32 v0, v1, off", "vector register of 64 bits, found v1"),
        ("gfx1100", "s_mov_b64 s[1:2], 0", "s[1:2] must start at a multiple of 2"),
        ("gfx1100", "v_mov_b32 v64, 0", "v64 is beyond the kernel's 64 VGPRs"),
        ("gfx1100", "s_movk_i32 s0, 0x10000", "the constant 0x10000 needs over 16 bits"),
        ("gfx1030", "global_load_dword v0, v[0:1], off offset:2048", "from -2048 to 2047"),
        ("gfx1100", "s_branch nowhere", "the label nowhere is not defined"),
    ],
)
def test_what_is_not_understood_is_named_with_its_line(arch, code, message):
    with pytest.raises(InputError, match=rf"^line 3 \({re.escape(code)}\).*{re.escape(message)}"):
        run_rdna(code, [], arch)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arch": "gfx900"}, "the listing is for gfx900"),
        ({"shared_vgpr_count": 1}, "shared_vgpr_count 1 are not supported"),
        ({"user_sgpr_count": 1}, "user_sgpr_count is 1, but 2 are enabled"),
        ({"block": (129, 1, 1)}, "allows 128 threads .* but the launch has 129"),
    ],
)
def test_unsupported_kernels_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        run_rdna("v_mul_f32 v0, 1.0, v0", [], **options)


def test_a_load_outside_its_buffer_names_the_lane():
    with pytest.raises(ExecutionError, match=r"line 3 .* lane 8 reads 1 byte at offset 8 of buf"):
        run_rdna("global_load_u8 v1, v0, s[60:61]", [], data=DATA)


CONV = "kernel-conv-int8"
CONV_TEXT = (silicon.ROOT / CONV / "kernel.gfx1100.s").read_text()


def test_the_launch_is_held_to_the_metadata():
    launch = silicon.read_launch(CONV)
    with pytest.raises(InputError, match="takes 17 arguments, but the launch gives 16"):
        load(CONV_TEXT, "rdna", replace(launch, args=launch.args[1:]))


def test_one_changed_instruction_changes_the_result():
    text = CONV_TEXT.replace("global_load_i8", "global_load_u8", 1)
    outcome = run(text, "rdna", silicon.read_launch(CONV), silicon.read_arrays(CONV, "inputs"))
    assert (outcome.buffers["y"] != silicon.read_arrays(CONV, "expected")["y"]).any()


def test_swapped_words_decode_or_are_refused():
    rng, launch, refused = random.Random(2), silicon.read_launch(CONV), 0
    pieces = re.split(r"([\s,]+)", CONV_TEXT)
    words = [*pieces[::2], "null", "off", "vcc", "1e99", "1.0e99", "-v1", "v[0:2]", "v1.l", "0.5"]
    for _ in range(100):
        mutant = pieces.copy()
        mutant[rng.randrange(0, len(pieces), 2)] = rng.choice(words)
        try:
            load("".join(mutant), "rdna", launch)
        except InputError:
            refused += 1
    assert refused > 30


HALF_REGISTERS = dict.fromkeys(ARCHS, ("-mattr=+real-true16",)) | {"gfx1030": ()}


def example(name, entry, arch):
    """The instruction, with operands of the kinds and widths that the table gives it."""
    operands = []
    for index, (type, role) in enumerate(entry.dst + entry.src):
        file, first = "s" if role is Role.SCALAR else "v", 2 * index
        register = f"{file}[{first}:{first + 1}]" if type.bits == 64 else f"{file}{first}"
        if type.bits == 16 and file == "v" and arch != "gfx1030" and "_mix" not in name:
            register += ".l"
        if role not in IMPLIED:
            fixed = {Role.SHORT: "1", Role.LABEL: "k", Role.MASK: "vcc_lo"}
            operands.append(fixed.get(role, register))
    if name.startswith(("v_fmamk", "v_fmaak", "s_fmamk", "s_fmaak")):
        operands[2 if "mk" in name else 3] = "0x1234"
    return f"{name} {', '.join(operands)}"


@pytest.mark.parametrize("arch", ARCHS)
def test_the_table_has_the_operands_that_the_assembler_knows(arch):
    known = mnemonics(TARGETS[arch].generation.name)
    lines = [example(name, ALU[known[name]], arch) for name in known if known[name] in ALU]
    assemble_rdna("\n".join([*lines, "k:"]), arch, *HALF_REGISTERS[arch])
    run_rdna("; ".join(["s_endpgm", *lines]), [], arch)  # every definition traces


@pytest.mark.parametrize("arch", ARCHS)
def test_each_architecture_has_the_mnemonics_that_the_assembler_gives_it(arch):
    """A half of a dual-issue pair cannot be tried alone."""
    names = sorted({line.split()[0] for line in instructions() if "v_dual" not in line})
    with pytest.raises(RejectedError) as rejection:
        assemble_rdna("\n".join(names), arch, *HALF_REGISTERS[arch])
    unknown = r":(\d+):\d+: error: (?:invalid instruction|instruction not supported)"
    absent = {names[int(line) - 1] for line in re.findall(unknown, str(rejection.value))}
    if arch != "gfx1030":  # aliases there, of the unsigned forms
        absent |= {"v_dot4_i32_i8", "v_dot8_i32_i4"}
    known = {name for name in mnemonics(TARGETS[arch].generation.name) if "v_dual" not in name}
    assert sorted(known ^ (set(names) - absent)) == []


def test_the_list_of_instructions_marks_those_of_some_generations():
    some = {"v_fma_f64", "v_dual_mul_f32 (RDNA 3, 3.5, 4)", "v_dot4c_i32_i8 (RDNA 2)"}
    assert some < {*instructions()}


def test_all_unknown_instructions_are_named_at_once():
    with pytest.raises(InputError) as error:
        run_rdna("s_barrier; v_mov_b32 v0, 0; v_frob v0; s_barrier; exp mrt0", [], "gfx1201")
    assert str(error.value) == (
        "line 3 (s_barrier): unknown instruction s_barrier for gfx1201; "
        "also unknown: v_frob (line 5), exp (line 7)"
    )


def test_arguments_past_the_declared_segment_are_refused():
    with pytest.raises(InputError, match=r"take 16 bytes, but \.amdhsa_kernarg_size is 8"):
        run_rdna("s_nop 0", ["s0"], kernarg_size=8)
