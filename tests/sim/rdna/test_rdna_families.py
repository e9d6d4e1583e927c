"""Floats, lanes, memory and calls. Values follow AMD's pseudocode and numpy, not an AMD GPU."""

import math

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.run import run
from support import hip, silicon
from support.snippets import assert_registers, run_rdna

LANE = np.arange(32)
ROW = LANE % 16
DATA = np.arange(10, 42, dtype=np.uint32).view(np.uint8)
ADDRESS = "v_lshlrev_b32 v1, 2, v0; v_mov_b32 v2, 0; "
MEMORY = {"group_segment_fixed_size": 1024, "private_segment_fixed_size": 16}
BUFFER = "s_mov_b64 s[8:9], s[60:61]; s_mov_b32 s10, 40; s_mov_b32 s11, 0x31004000; "


def single(value):
    return np.float32(value).view(np.uint32)


def halves(low, high=0):
    return np.float16([low, high]).view(np.uint32)[0]


PAIR = f"v_mov_b32 v1, {halves(2, -3)}; "
BOTH = {
    "v_fma_f32 v1, -|-2.0|, 4.0, 0.5; v_add_f32 v2, 2.0, 1.0 clamp": {
        "v1": single(-7.5),
        "v2": single(1),
    },
    "v_add_f64 v[1:2], 0x40590000, 0.5": {"v1": 0, "v2": 0x40592000},
    "v_mul_f32 v1, 0x7f800001, 1.0; v_max_f32 v2, 0x7fc00000, 1.0; v_min_f32 v3, 0x7f800001, 0": {
        "v1": 0x7FC00001,
        "v2": single(1),
        "v3": 0x7FC00001,
    },
    "v_med3_f32 v1, 4.0, 0.5, 2.0; v_fract_f32 v2, 0x80000001": {"v1": single(2), "v2": 0x3F7FFFFF},
    "v_cmp_class_f32 s4, v0, 0x80; v_cmp_nge_f32 s5, 0x7fc00000, 0": {"s4": -2, "s5": -1},
    "s_round_mode 1; v_add_f32 v1, 1.0, 1; s_round_mode 0; v_add_f32 v2, 1.0, 1": {
        "v1": single(1) + 1,
        "v2": single(1),
    },
    "s_denorm_mode 12; v_add_f32 v1, 1, 1; s_denorm_mode 15; v_add_f32 v2, 1, 1": {
        "v1": 0,
        "v2": 2,
    },
    "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 6), 0; v_add_f32 v1, 1.0, 2.0 mul:4": {
        "v1": single(12)
    },
    "v_add_f32 v1, 1.0, 2.0 mul:4; s_getreg_b32 s4, hwreg(HW_REG_MODE, 4, 2)": {
        "v1": single(3),
        "s4": 3,
    },
    "v_cvt_pkrtz_f16_f32 v1, 0x3f803fff, -2.0; v_cvt_u32_f32 v2, -4.0": {
        "v1": halves(1, -2) + 1,
        "v2": 0,
    },
    PAIR + "v_pk_add_f16 v2, v1, 1.0 op_sel:[1,0] op_sel_hi:[0,0] neg_hi:[1,0]": {
        "v2": halves(-2, -1)
    },
    PAIR + "v_fma_mix_f32 v2, -v1, 2.0, v1 op_sel:[1,0,0] op_sel_hi:[1,0,1]": {"v2": single(8)},
    PAIR + "v_fma_mixhi_f16 v1, 2.0, 2.0, 1.0; v_dot2_f32_f16 v2, v1, v1, 1.0": {
        "v1": halves(2, 5),
        "v2": single(30),
    },
    "v_mov_b32 v1, 0x50003; v_mad_u16 v1, v1, v1, 1 op_sel:[1,0,0,1]": {"v1": 0x100003},
    "v_pk_add_i16 v1, 0x7fff0001, 1 op_sel_hi:[1,0] clamp": {"v1": 0x7FFF0002},
    "v_sad_u8 v1, 0x01090300, 5, 2; v_add_co_u32 v2, s4, -1, 2 clamp": {"v1": 20, "v2": -1},
    "s_wqm_b32 s4, 0x102; s_quadmask_b32 s5, 0x102; s_bitreplicate_b64_b32 s[6:7], 5": {
        "s4": 0xF0F,
        "s5": 5,
        "s6": 0x33,
    },
    # Across lanes.
    "v_mov_b32 v1, 99; v_mov_b32_dpp v1, v0 row_shr:1": {"v1": np.where(ROW, LANE - 1, 99)},
    "v_add_nc_u32_dpp v1, v0, v0 row_shl:2 bound_ctrl:1": {"v1": LANE + (LANE + 2) * (ROW < 14)},
    "v_mov_b32_dpp v0, v0 row_ror:1 row_mask:2 bank_mask:1": {
        "v0": np.where(LANE // 4 == 4, 16 + (ROW - 1) % 16, LANE)
    },
    "s_mov_b32 exec_lo, 0xe; v_mov_b32_dpp v0, v0 quad_perm:[1,0,3,2]": {
        "v0": np.where(LANE // 2 == 1, LANE ^ 1, LANE)
    },
    "v_mov_b32_dpp v1, v0 dpp8:[7,6,5,4,3,2,1,0]": {"v1": LANE ^ 7},
    "s_mov_b32 s4, 0x76543210; v_permlanex16_b32 v1, v0, s4, s4": {"v1": LANE & 23 ^ 16},
    "ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,4)": {"v1": LANE ^ 4},
    'ds_swizzle_b32 v1, v0 offset:swizzle(BITMASK_PERM,"01pip")': {"v1": (LANE & 7 | 8) ^ 2},
    ADDRESS + "ds_permute_b32 v2, v1, v0 offset:4": {"v2": (LANE - 1) % 32},
    "v_mov_b32 v3, 7; s_mov_b32 m0, 2; v_movrels_b32 v1, v1; v_movreld_b32 v2, v0; "
    "v_swap_b32 v0, v1": {
        "v0": 7,
        "v1": LANE,
        "v4": LANE,
    },
    # Memory.
    ADDRESS + "ds_write2st64_b32 v1, v0, v1 offset1:1; "
    "ds_read2_b32 v[3:4], v2 offset0:5 offset1:66": {
        "v3": 5,
        "v4": 8,
    },
    ADDRESS + "ds_write_b32 v2, v2; v_mov_b32 v3, 4; ds_inc_rtn_u32 v4, v2, v3": {"v4": LANE % 5},
    ADDRESS + "global_atomic_csub v2, v1, v1, s[60:61] glc; global_load_dword v3, v1, s[60:61]": {
        "v2": LANE + 10,
        "v3": np.maximum(10 - 3 * LANE, 0),
    },
    ADDRESS + BUFFER + "buffer_load_dword v2, v1, s[8:11], 0 offen offset:4": {
        "v2": (LANE + 11) * (LANE < 9)
    },
    ADDRESS + BUFFER + "buffer_store_dword v2, v1, s[8:11], 0 offen; "
    "global_load_dword v3, v1, s[60:61]": {"v3": (LANE + 10) * (LANE > 9)},
    "scratch_store_dword off, v0, off offset:8; s_mov_b64 s[4:5], src_private_base; "
    "v_mov_b32 v1, 8; v_mov_b32 v2, s5; flat_load_dword v3, v[1:2]": {"v3": LANE},
    "s_getpc_b64 s[4:5]; here: s_add_u32 s4, s4, (far-here)&4294967295; "
    "s_addc_u32 s5, s5, (far-here)>>32; s_setpc_b64 s[4:5]; s_endpgm; far: s_mov_b32 s6, 1": {
        "s6": 1
    },
}


@pytest.mark.parametrize("arch", ["gfx1100", "gfx1030"])
@pytest.mark.parametrize("code", BOTH)
def test_instructions(arch, code):
    assert_registers(run_rdna(code, BOTH[code], arch, DATA, **MEMORY), BOTH[code])


@pytest.mark.parametrize("segment", [0, 1, 2])
def test_the_digits_of_two_over_pi(segment):
    words = run_rdna(f"v_trig_preop_f64 v[1:2], 1.0, {segment}", ["v1", "v2"])[:, 0].copy()
    digits = 0xA2F9836E4E441529FC2757D1F534DDC0DB629599 >> (160 - 53 * (segment + 1))
    assert words.view(np.float64)[0] == math.ldexp(digits % 2**53, -53 * (segment + 1))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("v_mov_b32 v1, 1022; ds_store_b32 v1, v0", "writes 4 bytes at offset 1022 of shared"),
        ("scratch_load_b32 v1, off, off offset:16", "reads 4 bytes at offset 16 of .*stack"),
        ("v_mov_b32 v1, 2; ds_add_u32 v1, v0", "not aligned to 4 bytes"),
        ("s_mov_b32 m0, 64; v_movrels_b32 v1, v0", "indexes past the kernel's registers"),
        ("s_branch past; s_round_mode 1; past: v_add_f32 v1, v0, v0", "another float mode"),
        ("s_trap 2; s_mov_b32 ttmp2, m0", "traps"),
    ],
)
def test_faults(code, message):
    with pytest.raises(ExecutionError, match=message):
        run_rdna(code, [], **MEMORY)


def test_too_much_lds_is_refused():
    with pytest.raises(InputError, match="65536 bytes of LDS, but this one needs 65537"):
        run_rdna("s_nop 0", [], group_segment_fixed_size=65537)


def run_hip(tmp_path, arch, source, grid, block, **buffers):
    path = tmp_path / "k.hip"
    path.write_text(f'#include "portable.h"\n{source}')
    launch = Launch("k", grid, block, tuple(map(Buffer, buffers)))
    return run(hip.listing(path, arch), "rdna", launch, buffers).buffers


@pytest.mark.parametrize("arch", ["gfx1100", "gfx1030"])
def test_sizes_come_from_the_packet_and_the_hidden_arguments(tmp_path, arch):
    source = """KERNEL(32) k(u32* y) {
      y[0] = __builtin_amdgcn_grid_size_x(), y[1] = __builtin_amdgcn_workgroup_size_y();
      y[2] = ((const u16*)__builtin_amdgcn_dispatch_ptr())[2];
      y[3] = ((const u32*)__builtin_amdgcn_dispatch_ptr())[4];
    }"""
    y = run_hip(tmp_path, arch, source, (3, 5, 1), (8, 4, 1), y=np.zeros(4, np.uint32))["y"]
    assert y.tolist() == [24, 4, 8, 20]


@pytest.mark.parametrize(("name", "real"), [("float", np.float32), ("double", np.float64)])
def test_the_division_sequence_rounds_as_ieee_does(tmp_path, name, real):
    source = f"""KERNEL(256) k({name}* n, {name}* d) {{
      int i = bid_x() * 256 + tid_x();
      n[i] /= d[i];
    }}"""
    info, rng, count = np.finfo(real), np.random.default_rng(0), 1 << 16
    n, d = np.frombuffer(rng.bytes(2 * count * info.bits // 8), real).reshape(2, -1).copy()
    edges = real([0, 1, 3, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal])
    n[:64], d[:64] = np.reshape(np.meshgrid(edges, edges), (2, -1))
    with np.errstate(all="ignore"):
        n[-9000:] = d[-9000:] * rng.random(9000, real) * info.tiny  # subnormal quotients
        expected = n / d
    got = run_hip(tmp_path, "gfx1100", source, (count // 256, 1, 1), (256, 1, 1), n=n, d=d)["n"]
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("factor", "total", "types", "call"),
    [
        (np.float16, np.float32, ("_Float16", 16, "float"), "f32_16x16x16_f16_w32(*a, *b, *c)"),
        (np.int8, np.int32, ("int", 4, "int"), "i32_16x16x16_iu8_w32(1, *a, 1, *b, *c, 0)"),
    ],
)
def test_wmma_multiplies_matrices(tmp_path, factor, total, types, call):
    source = f"""typedef {types[0]} A __attribute__((ext_vector_type({types[1]})));
    typedef {types[2]} C __attribute__((ext_vector_type(8)));
    KERNEL(32) k(A* a, A* b, C* c) {{
      a += tid_x() % 16, b += tid_x() % 16, c += tid_x();
      *c = __builtin_amdgcn_wmma_{call};
    }}"""
    a, b, c = np.random.default_rng(0).integers(-99, 99, (3, 16, 16))
    place = (2 * np.arange(8) + LANE[:, None] // 16, ROW[:, None])
    buffers = {"a": a.astype(factor), "b": b.T.astype(factor, "C"), "c": c[place].astype(total)}
    got = run_hip(tmp_path, "gfx1100", source, (1, 1, 1), (32, 1, 1), **buffers)["c"]
    np.testing.assert_array_equal(got, (a @ b + c)[place])


def barriers():
    for name in silicon.listings("*.s"):
        lines = (silicon.ROOT / name).read_text().split("\n")
        numbers = [number for number, line in enumerate(lines) if line.strip() == "s_barrier"]
        # The sort's first round stays within each wave, so it needs no barrier before it.
        yield from ((name, number) for number in numbers["scan-sort" in name :])


@pytest.mark.parametrize(("name", "number"), list(barriers()))
def test_each_barrier_is_missed(name, number):
    case, lines = name.partition("/")[0], (silicon.ROOT / name).read_text().split("\n")
    lines[number] = ""
    with pytest.raises(ExecutionError, match="shared"):
        run(
            "\n".join(lines), "rdna", silicon.read_launch(case), silicon.read_arrays(case, "inputs")
        )
