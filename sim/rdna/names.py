"""Which mnemonics each architecture has. The tables use those of gfx1100."""

import re
from functools import cache

from bittrue.sim.rdna import control, division, lanes, lds, memory, packed, relative, wmma  # noqa: F401 (importing them fills the tables)
from bittrue.sim.rdna.table import ALU, SPECIAL
from bittrue.sim.rdna.timing import TIMING

ARCHS = ("gfx1100", "gfx1030")

_SIZES = {
    "u8": "ubyte",
    "i8": "sbyte",
    "u16": "ushort",
    "i16": "sshort",
    "b8": "byte",
    "b16": "short",
    "b32": "dword",
    **{f"b{32 * count}": f"dwordx{count}" for count in (2, 3, 4, 8, 16)},
}
_ATOMICS = {
    "min_i": "smin",
    "min_u": "umin",
    "min_f": "fmin",
    "cmpswap_f": "fcmpswap",
    "max_i": "smax",
    "max_u": "umax",
    "max_f": "fmax",
}
# Pieces of gfx1100's names, and what gfx1030 has in their place.
_PIECES = {
    "_not1_": "n2_",
    "_not0_": "n1_",
    "s_set_inst_prefetch_distance": "s_inst_prefetch",
    "s_ctz_i32_": "s_ff1_i32_",
    "s_clz_i32_u": "s_flbit_i32_b",
    "s_cls_": "s_flbit_",
    "v_clz_i32_": "v_ffbh_",
    "v_cls_": "v_ffbh_",
    "v_ctz_i32_": "v_ffbl_",
    "_dx9_zero_": "_legacy_",
    "_pk_rtz_": "_pkrtz_",
    "_pk_norm_": "_pknorm_",
    "_floor_i32": "_flr_i32",
    "_nearest_": "_rpi_",
    "_dot2acc_": "_dot2c_",
    "_t_f": "_tru_f",
    "ds_load": "ds_read",
    "ds_storexchg": "ds_wrxchg",
    "ds_store": "ds_write",
    "_2addr_stride64": "2st64",
    "_2addr": "2",
}
_PIECE = re.compile("|".join(_PIECES))
_ACCESS = re.compile(r"(?!ds_)(\w+_(?:load|store))(_d16|_d16_hi)?_([uib]\d+)")
_ATOMIC = re.compile(r"(\w+_atomic)_([a-z]+)_([uibf])(32|64)")

_ABSENT = {
    # The assembler also takes v_dot4_i32_i8 and v_dot8_i32_i4 for gfx1100, but as the iu forms
    # with no neg_lo, which are unsigned.
    "gfx1100": re.compile(
        r"v_dot2_[iu]32_[iu]16|v_dot[48]c?_i32_i[48]|ds_cmpst_.*|.*_atomic_.*_f64"
    ),
    "gfx1030": re.compile(
        r"s_delay_alu|s_pack_hl_b32_b16|v_dot._i32_iu.|v_(maxmin|minmax|wmma)_.*|ds_cmpstore_.*"
        r"|v_(mov|not|and|or|xor|cndmask|swap)_b16|v_cvt_([iu])32_\3(16)|v_cvt_pk_[iu]16_f32"
        r"|v_permlane64_b32|v_dot2_(f16_f16|.*_bf16)|.*_atomic_add_f32"
    ),
}

# What v_dual_ may precede on gfx1100.
DUAL_ISSUE = frozenset(
    {"mov_b32", "cndmask_b32", "add_nc_u32", "lshlrev_b32", "and_b32", "dot2acc_f32_f16"}
    | {f"{name}_f32" for name in ("add", "sub", "subrev", "mul", "mul_dx9_zero", "min", "max")}
    | {"fmac_f32", "fmaak_f32", "fmamk_f32"}
)


def _older(name: str) -> str:
    if match := _ACCESS.fullmatch(name):
        return f"{match[1]}_{_SIZES[match[3]]}{match[2] or ''}"
    if match := _ATOMIC.fullmatch(name):
        operation = _ATOMICS.get(f"{match[2]}_{match[3]}", match[2])
        return f"{match[1]}_{operation}{'_x2' if match[4] == '64' else ''}"
    return _PIECE.sub(lambda piece: _PIECES[piece[0]], name)


@cache
def mnemonics(arch: str) -> dict[str, str]:
    """Each with its name in the tables. The assembler takes gfx1030's for gfx1100 too."""
    names = [name for name in (*ALU, *SPECIAL, *TIMING) if not _ABSENT[arch].fullmatch(name)]
    older = {_older(name): name for name in names if not _ABSENT["gfx1030"].fullmatch(name)}
    return older if arch == "gfx1030" else older | {name: name for name in names}
