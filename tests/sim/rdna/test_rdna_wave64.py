"""Waves of 64. Values follow AMD's pseudocode, not an AMD GPU."""

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.machine.probes import Probes
from bittrue.sim.run import load
from support.judges import assemble_rdna
from support.snippets import assert_registers, rdna_listing, run_rdna

LANE = np.arange(64)
WORDS = np.arange(100, 164, dtype=np.uint32)
ADDRESS = "v_lshlrev_b32 v1, 2, v0; "
MEMORY = {"group_segment_fixed_size": 512, "private_segment_fixed_size": 16}
UPPER = "s_mov_b32 exec_lo, 0; "


def run64(code, results=(), arch="gfx1100", block=(64, 1, 1), **options):
    data = WORDS.view(np.uint8)
    return run_rdna(code, results, arch, data, block, wavefront_size32=0, **MEMORY | options)


EVERYWHERE = {
    "v_cmp_gt_u32 vcc, 40, v0; v_cndmask_b32 v1, 7, v0, vcc": {
        "vcc_lo": -1,
        "vcc_hi": 0xFF,
        "v1": np.where(LANE < 40, LANE, 7),
    },
    # The lower half's mask must not reach the upper half's source.
    "s_mov_b32 s4, 35; v_cmp_gt_u32 s[4:5], s4, v0": {"s4": -1, "s5": 7},
    "v_cmpx_lt_u32 37, v0; v_readfirstlane_b32 s4, v0; v_readlane_b32 s5, v0, 33": {
        "s4": 38,
        "s5": 33,
        "exec": 0,
    },
    "s_mov_b64 exec, 0; v_writelane_b32 v0, 9, 40; v_readfirstlane_b32 s4, v0": {
        "v0": np.where(LANE == 40, 9, LANE),
        "s4": 0,
    },
    "s_mov_b32 s6, 104; v_writelane_b32 v0, 9, s6; v_readlane_b32 s4, v0, s6": {
        "v0": np.where(LANE == 40, 9, LANE),
        "s4": 9,
    },
    "s_mov_b64 exec, 6; s_lshl_b64 s[4:5], 1, 35; s_or_saveexec_b64 s[4:5], s[4:5]; "
    "s_or_b64 s[6:7], exec, s[4:5]; s_or_b64 s[8:9], 1, s[6:7]": {
        "s4": 6,
        "s5": 0,
        "s7": 8,
        "s8": 7,
        "s9": 8,
        "scc": 1,
    },
    UPPER + "s_mov_b32 s4, 0; s_cbranch_execz past; s_mov_b32 s4, 1; past: v_mov_b32 v0, 0": {
        "s4": 1,
        "v0": LANE * (LANE < 32),
    },
    "v_cmp_eq_u32 vcc, 63, v0; s_mov_b32 s4, 0; s_cbranch_vccnz past; s_mov_b32 s4, 1; "
    "past: s_nop 0": {"s4": 0},
    "v_mbcnt_lo_u32_b32 v1, 6, 0; v_mbcnt_hi_u32_b32 v1, 3, v1": {
        "v1": sum(bit < LANE for bit in (1, 2, 32, 33))
    },
    "v_mov_b32_dpp v0, v0 row_mirror row_mask:0x6": {
        "v0": np.where((LANE >= 16) & (LANE < 48), LANE ^ 15, LANE)
    },
    "s_mov_b32 s4, 0x76543210; v_permlanex16_b32 v1, v0, s4, s4": {"v1": LANE & 55 ^ 16},
    "ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,16)": {"v1": LANE ^ 16},
    "s_mov_b32 m0, 0; ds_write_addtid_b32 v0; " + ADDRESS + "ds_read_b32 v2, v1": {"v2": LANE},
    "global_load_dword_addtid v1, s[60:61]": {"v1": WORDS},
    "v_mov_b32 v1, 0; ds_write_b32 v1, v1; v_mov_b32 v2, 1; ds_add_rtn_u32 v3, v1, v2": {
        "v3": LANE
    },
    "s_mov_b32 s6, 0; scratch_store_dword off, v0, s6 offset:12; "
    "s_mov_b64 s[4:5], src_private_base; v_mov_b32 v1, 12; v_mov_b32 v2, s5; "
    "flat_load_dword v3, v[1:2]": {"v3": LANE},
    # One half reads what the other stored, with no barrier.
    ADDRESS + "ds_write_b32 v1, v0; v_xor_b32 v1, 128, v1; ds_read_b32 v2, v1; "
    "ds_write_b32 v1, v0; ds_read_b32 v3, v1": {"v2": LANE ^ 32, "v3": LANE},
}


@pytest.mark.parametrize("arch", ["gfx1030", "gfx1100", "gfx1201"])
@pytest.mark.parametrize("code", EVERYWHERE)
def test_instructions(arch, code):
    assemble_rdna(code.replace("; ", "\n"), arch, "-mattr=+wavefrontsize64")
    assert_registers(run64(code, EVERYWHERE[code], arch), EVERYWHERE[code])


def test_permlane64_swaps_the_halves_where_exec_allows():
    expected = {"v0": np.where(LANE == 0, 0, LANE ^ 32)}
    assert_registers(run64("s_mov_b32 exec_lo, -2; v_permlane64_b32 v0, v0", expected), expected)


@pytest.mark.parametrize(("arch", "reach"), [("gfx1030", 32), ("gfx1100", 32), ("gfx1201", 64)])
def test_how_far_a_permute_reaches(arch, reach):
    code = ADDRESS + "ds_bpermute_b32 v2, v1, v0 offset:20; ds_permute_b32 v3, v1, v0 offset:20"
    first = LANE - LANE % reach
    expected = {"v2": first + (LANE + 5) % reach, "v3": first + (LANE - 5) % reach}
    assert_registers(run64(code, expected, arch), expected)


def test_a_wave_that_is_not_full_starts_with_its_threads():
    rows = run64("s_mov_b32 s4, exec_hi", ["v0", "s4"], block=(5, 4, 2), system_vgpr_workitem_id=2)
    ids = LANE % 5 | (LANE // 5 % 4) << 10 | (LANE // 20) << 20
    assert (rows[0, :40].tolist(), rows[1, 0]) == (ids[:40].tolist(), 0xFF)


TWINS = "v_and_b32 v1, 31, v0; v_lshlrev_b32 v1, 2, v1; "


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (TWINS + "ds_store_b32 v1, v0", "lane 32 writes .* lane 0 wrote .* Lanes of one instr"),
        (TWINS + "v_and_b32 v2, 31, v0; ds_store_b32 v1, v2; ds_store_b32 v1, v0", "Lanes of one"),
        (
            TWINS + "v_mov_b32 v2, 5; ds_store_b32 v1, v2; ds_load_b32 v2, v1; "
            "v_add_nc_u32 v2, 1, v2; ds_store_b32 v1, v2",
            "lane 32 writes .* lane 0 wrote .* an update is lost",
        ),
        (ADDRESS + "global_load_b32 v2, v1, s[60:61] offset:8", "lane 62 reads 4 bytes at offset"),
        ("scratch_load_b32 v1, off, off offset:16", "lane 0 reads .* 16 of the stack, outside"),
        ("scratch_load_b32 v1, off, off offset:150", "lane 0 reads .* 150 of the stack, outside"),
        ("scratch_load_b32 v1, off, off offset:14", "lane 0 reads .* 14 of the stack, outside"),
        (UPPER + "scratch_load_b32 v1, off, off offset:16", "lane 32 reads .* 16 of the stack"),
        (UPPER + "scratch_load_b32 v1, off, off offset:-140", "lane 32 reads .* -140 of local"),
        (
            ADDRESS + "s_mov_b32 exec_hi, 1; v_mov_b32 v5, 0; s_mov_b32 exec_hi, -1; "
            "global_store_b32 v1, v5, s[60:61]",
            "lane 33 stores an undefined value .* register v5, which",
        ),
    ],
)
def test_faults_name_their_lane(code, message):
    with pytest.raises(ExecutionError, match=message):
        run64(code)


def test_a_later_store_may_change_what_the_other_half_stored():
    """The same instruction does so, the second time round."""
    run64(
        TWINS + "s_mov_b64 exec, 1; top: ds_store_b32 v1, v0; s_lshl_b64 exec, exec, 32; "
        "s_cbranch_execnz top"
    )


def test_a_missing_wait_is_seen_in_the_upper_half_alone():
    load = ADDRESS + UPPER + "global_load_b32 v2, v1, s[60:61]; "
    run64(load + "s_not_b64 exec, exec; v_mov_b32 v2, 0; s_waitcnt 0", waits=False)
    with pytest.raises(ExecutionError, match="lane 32 uses v2 before"):
        run64(load + "v_mov_b32 v3, v2", waits=False)


def test_two_waves_of_64_race_and_one_does_not():
    code = ADDRESS + "ds_store_b32 v1, v0; {} v_xor_b32 v1, {}, v1; ds_load_b32 v2, v1"
    run64(code.format("", 128), block=(128, 1, 1))
    run64(code.format("s_barrier;", 256), block=(128, 1, 1))
    with pytest.raises(ExecutionError, match=r"wave 1, lane 0 .* wave 0, lane 0 .*a race"):
        run64(code.format("", 256), block=(128, 1, 1))


def test_probes_count_a_wave_of_64():
    code = [
        "s_load_b64 s[2:3], s[0:1], 0",
        "v_lshlrev_b32 v1, 2, v0",
        "s_waitcnt 0",
        "v_cmpx_lt_u32 9, v0",
        "global_store_b32 v1, v0, s[2:3]",
    ]
    launch, steps = Launch("k", (1, 1, 1), (128, 1, 1), (Buffer("y"),) * 2), []
    probes = Probes(((0, 0, 0), 101), steps.append, stats=True, watch=("y", 4 * 101))
    kernel = load(rdna_listing(code, wavefront_size32=0), "rdna", launch)
    outcome = kernel.run({"y": np.zeros(128, np.uint32)}, probes=probes)
    assert [tuple(map(str, write[:2])) for write in steps[1].writes] == [("v1", "404")]
    assert outcome.last_store[2:] == (1, 37, 101)
    counts = {each.source.text: each[1:3] for each in outcome.stats}
    assert [counts[code[n]] for n in (0, 1, 4)] == [(2, 128), (2, 128), (2, 118)]
    assert outcome.instructions == 2 * 6


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("v_cmp_eq_u32 vcc_lo, 0, v0", "expected a lane mask of 64 bits, found vcc_lo"),
        ("v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0", "dual issue needs wave32"),
    ],
)
def test_what_only_wave32_has_is_refused(code, message):
    with pytest.raises(InputError, match=message):
        run64(code)
