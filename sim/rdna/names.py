"""Which mnemonics each architecture has. The tables use those of gfx1100."""

from bittrue.sim.rdna.memory import SIZES

ARCHS = ("gfx1100", "gfx1030")

_SIZES_OF_GFX1030 = {
    "ubyte": "u8",
    "sbyte": "i8",
    "ushort": "u16",
    "sshort": "i16",
    "byte": "b8",
    "short": "b16",
    "dword": "b32",
    "dwordx2": "b64",
    "dwordx3": "b96",
    "dwordx4": "b128",
    "dwordx8": "b256",
    "dwordx16": "b512",
    "ubyte_d16": "d16_u8",
    "sbyte_d16": "d16_i8",
    "short_d16": "d16_b16",
    "ubyte_d16_hi": "d16_hi_u8",
    "sbyte_d16_hi": "d16_hi_i8",
    "byte_d16_hi": "d16_hi_b8",
    "short_d16_hi": "d16_hi_b16",
}

# From gfx1030's names to gfx1100's. The assembler takes either for gfx1100.
_RENAMED = {
    **{
        f"{access}_{old}": f"{access}_{new}"
        for access, sizes in SIZES.items()
        for old, new in _SIZES_OF_GFX1030.items()
        if new in sizes
    },
    **{
        f"s_{logic}n2_{rest}": f"s_{logic}_not1_{rest}"
        for logic in ("and", "or")
        for rest in ("b32", "b64", "saveexec_b32")
    },
    "s_andn1_saveexec_b32": "s_and_not0_saveexec_b32",
    "s_orn1_saveexec_b32": "s_or_not0_saveexec_b32",
    "s_ff1_i32_b32": "s_ctz_i32_b32",
    "s_ff1_i32_b64": "s_ctz_i32_b64",
    "s_flbit_i32_b32": "s_clz_i32_u32",
    "s_flbit_i32_b64": "s_clz_i32_u64",
    "s_flbit_i32": "s_cls_i32",
    "s_flbit_i32_i64": "s_cls_i32_i64",
    "s_inst_prefetch": "s_set_inst_prefetch_distance",
    "v_ffbh_u32": "v_clz_i32_u32",
    "v_ffbh_i32": "v_cls_i32",
    "v_ffbl_b32": "v_ctz_i32_b32",
}

_ABSENT = {
    # The assembler also takes v_dot4_i32_i8 and v_dot8_i32_i4 for gfx1100, but as the iu forms
    # with no neg_lo, which are unsigned.
    "gfx1100": {
        *("v_dot2_i32_i16", "v_dot2_u32_u16", "v_dot4_i32_i8", "v_dot8_i32_i4", "v_dot4c_i32_i8")
    },
    "gfx1030": {
        *_RENAMED.values(),
        *("s_delay_alu", "s_pack_hl_b32_b16", "v_dot4_i32_iu8", "v_dot8_i32_iu4"),
        *(f"v_{name}_{word}" for name in ("maxmin", "minmax") for word in ("i32", "u32")),
        *(f"v_{name}_b16" for name in ("mov", "not", "and", "or", "xor", "cndmask")),
    },
}

# What v_dual_ may precede on gfx1100.
DUAL_ISSUE = frozenset(
    {"mov_b32", "cndmask_b32", "add_nc_u32", "lshlrev_b32", "and_b32"}
    | {"add_f32", "sub_f32", "mul_f32", "fmac_f32", "fmaak_f32", "fmamk_f32"}
)


def table_name(mnemonic: str, arch: str) -> str | None:
    """What the tables call it, or None if it belongs to the other architecture."""
    return None if mnemonic in _ABSENT[arch] else _RENAMED.get(mnemonic, mnemonic)
