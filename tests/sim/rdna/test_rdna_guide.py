"""The fine print of AMD's RDNA 3 guide, by section. No AMD GPU has confirmed these values."""

import numpy as np
import pytest

from bittrue.errors import ExecutionError, InputError
from support.snippets import assert_registers, run_rdna

LANE = np.arange(32)
DATA = np.arange(10, 42, dtype=np.uint32).view(np.uint8)  # as floats, subnormals
ONE, FIVE, SIGNALLING = 0x3F800000, 0x40A00000, 0x7F800001
HALVES = "v_mov_b32 v1, 0x42004000; v_mov_b32 v2, 0; "  # 2 and 3
BFLOATS = "v_mov_b32 v1, 0x40404000; v_mov_b32 v2, 0; "
ADDRESS = "v_lshlrev_b32 v1, 2, v0; "
FLUSH = "s_denorm_mode 0; "


def buffer(records, flags=0x31004000):
    return (
        f"{ADDRESS}s_mov_b64 s[8:9], s[60:61]; s_mov_b32 s10, {records}; s_mov_b32 s11, {flags}; "
    )


def in_lds(operation, old, *data):
    """Leaves the word's new value in v2."""
    moves = "".join(f"v_mov_b32 v{n}, {value}; " for n, value in enumerate((old, *data), 2))
    operands = ", ".join(f"v{3 + n}" for n in range(len(data)))
    return f"{ADDRESS}{moves}ds_write_b32 v1, v2; {operation} v1, {operands}; ds_read_b32 v2, v1"


def in_memory(operation, value):
    return (
        f"{ADDRESS}v_mov_b32 v2, {value}; global_atomic_{operation} v1, v2, s[60:61]; "
        "global_load_dword v2, v1, s[60:61]"
    )


def check(code, arch="gfx1100", **expected):
    assert_registers(run_rdna(code, expected, arch, DATA, group_segment_fixed_size=128), expected)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        # 7.2: one over two pi.
        ("v_mov_b32 v2, 0.15915494", 0x3E22F983),
        ("v_mov_b32 v2, 0; v_mul_f16 v2, 0.15915494, 1.0", 0x3118),
        ("v_mul_f64 v[2:3], 0.15915494309189532, 1.0", 0x6DC9C882),
        # 7.2.1 and 7.5.1: an inline constant fills both halves, however spelt. A literal does not.
        (HALVES + "v_dot2acc_f32_f16 v2, 1.0, v1", FIVE),
        (HALVES + "v_dot2acc_f32_f16 v2, 0x3c00, v1", FIVE),
        (HALVES + "v_dual_dot2acc_f32_f16 v2, 1.0, v1 :: v_dual_mov_b32 v3, 0", FIVE),
        (HALVES + "v_dot2acc_f32_f16 v2, 2.5, v1", FIVE),
        (HALVES + "v_dot2_f16_f16 v2, 1.0, v1, 0", 0x4500),
        (HALVES + "v_dot2_f16_f16 v2, 1, v1, 0", 5),
        (BFLOATS + "v_dot2_f32_bf16 v2, 1.0, v1, 0", FIVE),
        (BFLOATS + "v_dot2_f32_bf16 v2, 2.5, v1, 0", FIVE),
        (BFLOATS + "v_dot2_bf16_bf16 v2, 1.0, v1, 1.0", 0x40C0),
        # 7.2.4: this one has no subnormals, as factors or as a result.
        (BFLOATS + "v_dot2_bf16_bf16 v2, 0x7f, v1, 0", 0),
        ("v_mov_b32 v1, 0x80; v_mov_b32 v2, 0; v_dot2_bf16_bf16 v2, 0.5, v1, 0", 0),
        # 9.4.1 and 9.6: the scalar offset uses up the range, and format 0 is an unbound buffer.
        (buffer(40) + "buffer_load_b32 v2, v1, s[8:11], 8 offen", (LANE + 12) * (LANE < 8)),
        (buffer(40, 0x31000000) + "buffer_load_b32 v2, v1, s[8:11], 0 offen", 0),
        # 8.4.1: a scalar load checks where each word starts.
        (buffer(5) + "s_buffer_load_b32 s4, s[8:11], 4; v_mov_b32 v2, s4", 11),
        (buffer(4) + "s_buffer_load_b32 s4, s[8:11], 4; v_mov_b32 v2, s4", 0),
        # 13.2: subnormals in atomics.
        (in_memory("add_f32", 1), 0),
        (in_lds("ds_add_f32", 1, 2), 3),
        (FLUSH + in_lds("ds_add_f32", 1, 2), 0),
        (in_lds("ds_max_f32", 1, 2), 2),
        (FLUSH + in_lds("ds_max_f32", 1, 2), 1),
        (FLUSH + in_lds("ds_min_f32", ONE, 2), 2),
        (in_lds("ds_cmpstore_f32", 1, ONE, 2), 1),
        (FLUSH + in_lds("ds_cmpstore_f32", 1, ONE, 2), ONE),
        # 13.3: a signalling NaN wins, and a quiet one loses.
        (in_memory("min_f32", SIGNALLING), 0x7FC00001),
        (in_lds("ds_max_f32", SIGNALLING, ONE), 0x7FC00001),
        (in_lds("ds_max_f32", 0x7FC00000, ONE), ONE),
        # The pseudocode: zeros compare equal, and outside IEEE mode no NaN is made quiet.
        ("v_med3_f32 v2, 0x80000000, 0, -1.0", 0),
        ("v_med3_f32 v2, 1.0, 4.0, 0.5", ONE),
        ("v_mov_b32 v2, 0; v_med3_f16 v2, 0.5, 1.0, 2.0", 0x3C00),
        (
            "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 9, 1), 0; "
            f"v_min_f32 v2, {SIGNALLING}, {SIGNALLING}",
            SIGNALLING,
        ),
    ],
)
def test_results(code, expected):
    check(code, v2=expected)


def test_the_older_compare_and_store_takes_the_expected_value_first():
    check(in_lds("ds_cmpst_b32", 5, 5, 7), "gfx1030", v2=7)


@pytest.mark.parametrize(("arch", "first"), [("gfx1100", 99), ("gfx1030", 0)])
def test_bound_ctrl_0_means_what_the_assembler_encodes(arch, first):
    code = "v_mov_b32 v1, 99; v_mov_b32_dpp v1, v0 row_shr:1 bound_ctrl:0"
    check(code, arch, v1=np.where(LANE % 16, LANE - 1, first))


def test_a_lane_that_dpp_leaves_out_compares_false():
    check("s_mov_b32 vcc_lo, -1; v_cmp_lt_u32_dpp vcc_lo, v0, v0 row_shr:1", vcc_lo=0xFFFEFFFE)


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("v_dot2_f32_f16 v0, v0, v0, v0 clamp", InputError, "no modifier clamp"),
        ("v_dot2_f32_bf16 v0, 1, v0, v0", InputError, "the constant 1 is not supported"),
        ("v_dot2_f32_bf16 v0, 0.1, v0, v0", InputError, "the constant 0.1 is not supported"),
        ("s_buffer_load_b32 s4, s[8:11], -4", InputError, "the offset must be a number from 0"),
        (
            buffer(40, 0x71004000) + "buffer_load_b32 v2, v1, s[8:11], 0 offen",
            ExecutionError,
            "descriptor is not a buffer's",
        ),
        (
            f"s_branch past; {FLUSH}past: {in_lds('ds_add_f32', 1, 2)}",
            ExecutionError,
            "another float mode",
        ),
    ],
)
def test_what_the_guide_leaves_open_or_forbids_is_refused(code, error, message):
    with pytest.raises(error, match=message):
        check(code)


@pytest.mark.parametrize(
    ("numerator", "denominator", "powers", "vcc"),
    [
        (6.0, 3.0, (0, 0), 0),
        (2.0**100, 2.0**4, (0, 64), 1),  # the quotient is near the greatest float
        (2.0**99, 2.0**4, (0, 0), 0),
        (2.0**-100, 2.0**-130, (64, 64), 0),  # a subnormal denominator
        (1.0, 2.0**127, (0, -64), 1),  # its reciprocal is subnormal, and so is the quotient
        (2.0**100, 2.0**127, (-64, -64), 0),
        (2.0**-100, 2.0**30, (64, 0), 1),
        (2.0**-104, 2.0**-100, (64, 64), 0),  # a tiny numerator
        (2.0**-103, 2.0**-100, (0, 0), 0),
        (1.0, np.inf, (0, 0), 0),
    ],
)
def test_each_case_of_scaling_for_a_division(numerator, denominator, powers, vcc):
    operands = np.float32([numerator, denominator])
    (n, d), scaled = operands.view(np.uint32), np.ldexp(operands, powers).view(np.uint32)
    check(
        f"v_mov_b32 v1, {n}; v_mov_b32 v2, {d}; "
        "v_div_scale_f32 v4, s4, v2, v2, v1; v_div_scale_f32 v3, vcc_lo, v1, v2, v1",
        v3=scaled[0],
        v4=scaled[1],
        vcc_lo=-vcc,
    )
