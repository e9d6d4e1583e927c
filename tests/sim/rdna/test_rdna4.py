"""What RDNA 3.5 and 4 add. Values follow AMD's pseudocode, numpy and ml_dtypes, not an AMD GPU."""

import ml_dtypes
import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from bittrue.isa.launch import Buffer, Launch
from bittrue.isa.rdna.parse import parse
from bittrue.sim.rdna.hazards import find_hazards
from bittrue.sim.run import run
from support import fresh, hip
from support.judges import assemble_rdna
from support.snippets import assert_registers, rdna_listing, run_rdna

LANE = np.arange(32)
DATA = np.arange(0x70, 0xF0, dtype=np.uint8)
WORDS = DATA.view(np.uint32)
ADDRESS = "v_lshlrev_b32 v1, 2, v0; "
QUIET, SIGNALLING = 0x7FC00002, 0x7F800001
SATURATE = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 1; "
FP8 = {"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2}


def single(value):
    return np.float32(value).view(np.uint32)


def halves(low, high=0):
    return np.float16([low, high]).view(np.uint32)[0]


SCALAR_FLOATS = {
    "s_add_f32 s4, 1.0, 0.5; s_fmac_f32 s4, 2.0, 4.0; s_fmamk_f32 s5, s4, 0x41200000, 1.0": {
        "s4": single(9.5),
        "s5": single(96),
    },
    "s_mov_b32 s4, -1; s_mul_f16 s4, 2.0, -4.0; s_cvt_hi_f32_f16 s5, 0xc2003c00": {
        "s4": halves(-8),
        "s5": single(-3),
    },
    "s_cvt_i32_f32 s4, 0xc0200000; s_floor_f32 s5, 0xc0200000; s_cvt_f32_u32 s6, -1": {
        "s4": -2,
        "s5": single(-3),
        "s6": single(2**32),
    },
    f"s_cmp_nge_f32 {QUIET}, 0; s_cselect_b32 s4, 1, 0; s_cmp_lg_f32 {QUIET}, 0": {
        "s4": 1,
        "scc": 0,
    },
}
RDNA4 = {
    "s_mov_b64 s[4:5], -1; s_add_nc_u64 s[6:7], s[4:5], 3; s_mul_u64 s[8:9], s[4:5], 5": {
        "s6": 2,
        "s7": 0,
        "s8": -5,
        "s9": -1,
    },
    "s_cmp_eq_u32 0, 0; s_sub_nc_u64 s[4:5], 1, 1": {"s4": 0, "scc": 1},
    f"v_mov_b32 v1, {SIGNALLING}; v_max_num_f32 v2, v1, 1.0; v_max_f32 v3, v1, {QUIET}; "
    f"v_maximum_f32 v4, {QUIET}, v1; v_minimum3_f32 v5, 0, 0x80000000, 1.0": {
        "v2": single(1),
        "v3": 0x7FC00001,
        "v4": 0x7FC00001,
        "v5": single(-0.0),
    },
    f"v_minimummaximum_f32 v1, 4.0, 2.0, 1.0; v_maximumminimum_f32 v2, 4.0, {QUIET}, 1.0": {
        "v1": single(2),
        "v2": QUIET,
    },
    f"v_add_f32 v1, {QUIET}, 1.0 clamp": {"v1": 0},
    "s_mov_b32 exec_lo, 0; v_s_rsq_f32 s4, 4.0; v_s_exp_f16 s5, -2.0": {
        "s4": single(0.5),
        "s5": halves(0.25),
    },
    "v_sub_nc_u32 v1, 15, v0; v_permlane16_var_b32 v2, v0, v1; v_permlanex16_var_b32 v3, v0, v1": {
        "v2": LANE ^ 15,
        "v3": LANE ^ 31,
    },
    "v_mov_b32 v1, 80; s_mov_b32 exec_lo, 1; ds_bpermute_fi_b32 v0, v1, v0": {
        "v0": np.where(LANE, LANE, 20)
    },
    "s_load_i8 s4, s[60:61], 17; s_load_u16 s5, s[60:61], 18; s_load_b96 s[8:10], s[60:61], 4": {
        "s4": -127,
        "s5": 0x8382,
        "s10": WORDS[3],
    },
    "v_mov_b32 v1, 0x500000; global_load_b32 v2, v1, s[60:61] offset:-5242876": {"v2": WORDS[1]},
    "global_load_addtid_b32 v1, s[60:61]": {"v1": WORDS},
    ADDRESS + "v_mov_b32 v2, 0xa0000000; global_atomic_cond_sub_u32 v3, v1, v2, s[60:61] "
    "th:TH_ATOMIC_RETURN scope:SCOPE_DEV; global_load_b32 v4, v1, s[60:61]": {
        "v3": WORDS,
        "v4": WORDS.astype(np.int64) - 0xA0000000 * (WORDS >= 0xA0000000),
    },
    f"v_mov_b32 v1, 0; v_mov_b32 v2, {halves(1, -0.5)}; ds_store_b32 v1, v1; ds_pk_add_f16 v1, v2; "
    "ds_load_b32 v3, v1": {"v3": halves(32, -16)},
    "v_mov_b32 v1, 0xc0403c38; v_dot4_f32_fp8_bf8 v2, v1, v1, 1.0": {
        "v2": single(1 + 1 * 0.5 + 1.5 * 1 + 2 * 2 + 2 * 2)
    },
    "v_cvt_f16_f32 v1, 0x47c35000; " + SATURATE + "v_cvt_f16_f32 v2, 0x47c35000; "
    "v_cvt_f16_f32 v3, 0x7f800000; v_pack_b32_f16 v1, v1, v2; v_cvt_u32_u16 v3, v3": {
        "v1": halves(np.inf, 65504),
        "v3": halves(np.inf),
    },
    "v_mov_b32 v1, 2.0; v_add_f64 v[2:3], lit(0x7), 0; v_mul_f32 v4, -|lit(1.0)|, v1": {
        "v2": 0,
        "v3": 7,
        "v4": single(-2),
    },
}


@pytest.mark.parametrize(
    ("arch", "code"),
    [*(("gfx1151", x) for x in SCALAR_FLOATS), *(("gfx1201", x) for x in SCALAR_FLOATS | RDNA4)],
)
def test_instructions(arch, code):
    expected = (SCALAR_FLOATS | RDNA4)[code]
    assemble_rdna(code.replace("; ", "\n"), arch, "-mattr=-real-true16")
    assert_registers(run_rdna(code, expected, arch, DATA, group_segment_fixed_size=4), expected)


def run_hip(tmp_path, source, grid, block, options="-O3", arch="gfx1201", **buffers):
    path = tmp_path / "k.hip"
    path.write_text(f'#include "portable.h"\n{source}')
    launch = Launch("k", grid, block, tuple(map(Buffer, buffers)))
    return run(hip.listing(path, arch, options), "rdna", launch, buffers).buffers


@pytest.mark.parametrize("saturates", [False, True])
@pytest.mark.parametrize("name", FP8)
def test_8_bit_floats_convert_as_ml_dtypes_has_it(tmp_path, name, saturates):
    source = f"""typedef float Two __attribute__((ext_vector_type(2)));
    KERNEL(256) k(float* x, u32* y, float* z) {{
      if ({int(saturates)}) __builtin_amdgcn_s_setreg(1 | 23 << 6, 1);
      int t = tid_x(), i = bid_x() * 256 + t;
      y[i] = __builtin_amdgcn_cvt_pk_{name}_f32(x[i], -x[i], 7, true);
      Two two = __builtin_amdgcn_cvt_pk_f32_{name}(t << 24, true);
      z[i] = bid_x() % 2 ? two[1] : __builtin_amdgcn_cvt_f32_{name}(t << 16, 2);
    }}"""
    x = (np.arange(1 << 14, dtype=np.uint32) << 18).view(np.float32)  # every tie, and between
    got = run_hip(tmp_path, source, (64, 1, 1), (256, 1, 1), x=x, y=x.view(np.uint32), z=x)
    most = float(ml_dtypes.finfo(FP8[name]).max) if saturates else np.inf
    with np.errstate(all="ignore"):
        narrow = np.where(np.isfinite(x), x.clip(-most, most), x).astype(FP8[name])
    low, _, first, second = got["y"].view(np.uint8).reshape(-1, 4).T
    assert (low == 7).all()
    for byte, sign in ((first, 1), (second, -1)):
        np.testing.assert_array_equal(byte.view(FP8[name]).astype("f"), sign * narrow.astype("f"))
    every = np.arange(256, dtype=np.uint8).view(FP8[name]).astype(np.float32)
    np.testing.assert_array_equal(got["z"], np.tile(every, 64))


@pytest.mark.parametrize("axes", ["x", "xy", "xz", "xyz"])
def test_a_block_knows_its_place(tmp_path, axes):
    place = " + ".join(f"bid_{axis}() * {4**n}" for n, axis in enumerate(axes))
    source = f"KERNEL(32) k(u32* y) {{ atomic_add(y + {place}, 1u); }}"
    y = run_hip(tmp_path, source, (2, 3, 4), (32, 1, 1), y=np.zeros(64, np.uint32))["y"]
    blocks = dict(zip("xyz", np.indices((2, 3, 4)).reshape(3, -1), strict=True))
    places = sum(blocks[axis] * 4**n for n, axis in enumerate(axes))
    np.testing.assert_array_equal(y, 32 * np.bincount(places, minlength=64))


def in_two_waves(code, **options):
    """v1 is a thread's own word of LDS, and v2 that of its twin in the other wave."""
    start = "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 128, v1; "
    options = {"block": (64, 1, 1), "group_segment_fixed_size": 256, "waits": False} | options
    return run_rdna(start + code, [], "gfx1201", np.zeros(256), **options)


STORE, LOAD = "ds_store_b32 v1, v0; s_wait_dscnt 0", "ds_load_b32 v3, v2; s_wait_dscnt 0"
SIGNAL, WAIT = "s_barrier_signal -1", "s_barrier_wait -1"
GLOBAL = "global_load_b32 v{}, v1, s[60:61]".format
USE = "v_mov_b32 v9, v3"


@pytest.mark.parametrize(
    "steps",
    [
        (STORE, SIGNAL, WAIT, LOAD, SIGNAL, "v_mov_b32 v0, 7", WAIT, STORE),
        (STORE, SIGNAL, "ds_load_b32 v3, v1", WAIT, "s_wait_dscnt 0", LOAD),
        (GLOBAL(3), GLOBAL(4), "s_wait_loadcnt 1", USE),
        (GLOBAL(3), "global_inv scope:SCOPE_SE", "s_wait_loadcnt 1", USE),
        (GLOBAL(3), "s_wait_idle", USE),
        ("ds_load_b32 v3, v1", GLOBAL(4), "s_wait_loadcnt_dscnt 0x100", USE),
        ("s_load_b32 s4, s[60:61], 0", "s_wait_kmcnt 0", "v_mov_b32 v3, s4"),
    ],
)
def test_what_the_split_barrier_and_counters_order(steps):
    in_two_waves("; ".join(steps))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ((SIGNAL, STORE, WAIT, LOAD), "a race"),
        ((STORE, SIGNAL, LOAD, WAIT), "a race"),
        ((STORE, SIGNAL, WAIT, SIGNAL, LOAD, WAIT, "v_mov_b32 v0, 77", STORE), "a race"),
        (("ds_store_b32 v1, v0", SIGNAL, "s_wait_dscnt 0", WAIT), "reaches the barrier before"),
        ((WAIT,), "a barrier that it has not signalled"),
        ((SIGNAL, SIGNAL, WAIT), "signals the barrier again"),
        ((GLOBAL(3), "s_wait_dscnt 0", "s_wait_kmcnt 0", USE), "v3 .* a wait for loadcnt"),
        ((GLOBAL(3), GLOBAL(3)), "uses v3 before"),
        ((GLOBAL(3), "s_wait_storecnt_dscnt 0", USE), "a wait for loadcnt"),
        (("ds_load_b32 v3, v1", "s_wait_loadcnt_dscnt 1", USE), "a wait for dscnt"),
        (("s_load_b32 s4, s[60:61], 0", "s_wait_dscnt 0", "v_mov_b32 v3, s4"), r"kmcnt\(0\)"),
    ],
)
def test_what_they_do_not(steps, message):
    with pytest.raises(ExecutionError, match=message):
        in_two_waves("; ".join(steps))


def test_a_wave_knows_its_number():
    in_two_waves(
        "s_bfe_u32 s4, ttmp8, 0x50019; v_lshrrev_b32 v3, 5, v0; v_cmp_eq_u32 vcc_lo, s4, v3; "
        "s_cbranch_vccnz right; s_trap 2; right: s_nop 0"
    )


def test_an_atomic_with_the_scope_of_a_block_races_between_blocks():
    def add(scope):
        code = ["s_load_b64 s[2:3], s[0:1], 0", "s_wait_kmcnt 0", "v_mov_b32 v1, 0"]
        text = rdna_listing([*code, f"global_atomic_add_u32 v1, v0, s[2:3] {scope}"], "gfx1201")
        launch = Launch("k", (2, 1, 1), (32, 1, 1), (Buffer("y"),) * 2)
        return run(text, "rdna", launch, {"y": np.zeros(1, np.uint32)}).buffers["y"][0]

    assert add("scope:SCOPE_DEV") == add("") == 2 * LANE.sum()
    with pytest.raises(ExecutionError, match="give it the scope of the device"):
        add("scope:SCOPE_SE")


@pytest.mark.parametrize("case", fresh.cases())
def test_the_compilers_waits_need_no_checks_at_run_time(case):
    listing = parse(hip.listing(fresh.source(case), "gfx1201"))
    assert find_hazards(listing, fresh.launch(case)) == []


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("global_load_b32 v1, v0, s[60:61] glc", "has no modifier glc"),
        ("global_load_b32 v1, v0, s[60:61] scope:WIDE", "the scope must be one of SCOPE_CU"),
        ("s_barrier_signal 3", "only barrier -1"),
        ("v_cvt_f32_fp8 v1, v0 byte_sel:4", "byte_sel must be a number from 0 to 3"),
        ("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 9, 1), 1", "only the bits 0x8000ff"),
    ],
)
def test_refusals(code, message):
    with pytest.raises(InputError, match=message):
        run_rdna(code, [], "gfx1201")
