"""Runs a few RDNA or SASS instructions in one wave, and gives back chosen registers."""

import re

import numpy as np

from bittrue.isa.launch import Buffer, Launch
from bittrue.sim.run import run

LANES = 32
WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"
LATE = re.compile(r"ds_|s_(buffer_)?load|(global|scratch|buffer|flat)_(load|atomic)")


def _run(text, isa, count, data, block, lanes=LANES):
    launch = Launch("k", (1, 1, 1), block, (Buffer("data"), Buffer("out")))
    buffers = {"data": np.array(data, np.uint8), "out": np.zeros((count, lanes), np.uint32)}
    return run(text, isa, launch, buffers).buffers["out"]


def rdna_listing(lines, arch="gfx1100", first="", **descriptor):
    fields = {
        "user_sgpr_kernarg_segment_ptr": 1,
        "next_free_vgpr": 64,
        "next_free_sgpr": 64,
        "float_denorm_mode_32": 3,
    } | descriptor
    return "\n".join(
        [
            f"k: {first}",
            *lines,
            "s_endpgm",
            f'.amdgcn_target "amdgcn-amd-amdhsa--{arch}"',
            ".amdhsa_kernel k",
            *(f".amdhsa_{name} {value}" for name, value in fields.items()),
            ".end_amdhsa_kernel",
            ".amdgpu_metadata",
            "amdhsa.kernels: [{.name: k, .max_flat_workgroup_size: 128, .args: [",
            "  {.offset: 0, .size: 8, .value_kind: global_buffer},",
            "  {.offset: 8, .size: 8, .value_kind: global_buffer}]}]",
            ".end_amdgpu_metadata",
        ]
    )


def run_rdna(code, results, arch="gfx1100", data=(), block=(LANES, 1, 1), waits=True, **descriptor):
    """One row of lanes for each result. `code` starts on line 3, with `data` at s[60:61].

    With `waits`, a line that waits for it follows each load.
    """
    lanes = LANES if descriptor.get("wavefront_size32", 1) else 2 * LANES
    lines = [
        WAIT,
        *(f"{line}\n{WAIT}" if waits and LATE.match(line) else line for line in code.split("; ")),
        "s_cselect_b32 s58, 1, 0",
        "s_mov_b32 s59, exec_lo",
        "s_mov_b64 exec, -1",
        "v_mbcnt_lo_u32_b32 v62, -1, 0",
        "v_mbcnt_hi_u32_b32 v62, -1, v62",
        "v_lshlrev_b32 v62, 2, v62",
    ]
    for row, name in enumerate(results):
        lines.append(f"v_mov_b32 v63, { {'scc': 's58', 'exec': 's59'}.get(name, name) }")
        lines.append(f"global_store_dword v62, v63, s[62:63] offset:{4 * lanes * row}")
    text = rdna_listing(lines, arch, "s_load_dwordx4 s[60:63], s[0:1], 0", **descriptor)
    return _run(text, "rdna", len(results), data, block, lanes)


def run_sass(code, results, data=(), block=(LANES, 1, 1)):
    """One row of lanes for each result. `code` starts on line 4, with `data` at R60."""
    lines = [
        "ULDC.64 UR4, c[0x0][0x208]",
        "LDC.64 R60, c[0x0][0x210]",
        *code.split("; "),
        "LDC.64 R62, c[0x0][0x218]",
        "S2R R64, SR_LANEID",
        "IMAD.WIDE R62, R64, 0x4, R62",
    ]
    for row, name in enumerate(results):
        lines.append(f"SEL R64, RZ, 0x1, !{name}" if "P" in name else f"MOV R64, {name}")
        lines.append(f"STG.E desc[UR4][R62.64+{4 * LANES * row:#x}], R64")
    body = [
        line if line.endswith(":") else f"[stall=0 yield] {line} ;" for line in [*lines, "EXIT"]
    ]
    return _run("\n".join(["Function : k", *body]), "sass", len(results), data, block)


def assert_registers(rows, expected):
    """Each expected value is one number for all lanes, or one for each."""
    wanted = {
        name: np.broadcast_to(np.array(value, np.int64) % 2**32, rows.shape[1]).tolist()
        for name, value in expected.items()
    }
    assert dict(zip(expected, rows.tolist(), strict=True)) == wanted
