"""What each RDNA generation calls an instruction, and whether it has it.

An instruction that is not named here has one name in all of them. Braces list alternatives, as in
a shell, and the two sides of a renaming list theirs in the same order.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

GENERATIONS = ("2", "3", "3.5", "4")


class _Changes(NamedTuple):
    renamed: dict[str, str]
    added: frozenset[str]
    removed: frozenset[str]


def expand(patterns: str) -> Iterator[str]:
    for pattern in patterns.split():
        before, brace, rest = pattern.partition("{")
        if not brace:
            yield pattern
            continue
        choices, _, after = rest.partition("}")
        for choice in choices.split(","):
            yield from expand(before + choice + after)


def _changes(renamed: dict[str, str], added: str, removed: str) -> _Changes:
    pairs = (zip(expand(old), expand(new), strict=True) for old, new in renamed.items())
    names = {old: new for each in pairs for old, new in each}
    return _Changes(names, frozenset(expand(added)), frozenset(expand(removed)))


_ACCESS, _ATOMIC = "{global,flat,scratch,buffer}_", "{global,flat,buffer}_atomic_"
_RDNA3 = _changes(
    renamed={
        _ACCESS + "load_{ubyte,sbyte,ushort,sshort}": _ACCESS + "load_{u8,i8,u16,i16}",
        _ACCESS + "load_{ubyte,sbyte,short}_d16{,_hi}": _ACCESS
        + "load_d16_{u8,hi_u8,i8,hi_i8,b16,hi_b16}",
        _ACCESS + "store_{byte,short}{,_d16_hi}": _ACCESS + "store_{b8,d16_hi_b8,b16,d16_hi_b16}",
        _ACCESS + "{load,store}_dword{,x2,x3,x4}": _ACCESS + "{load,store}_b{32,64,96,128}",
        "global_{load,store}_dword_addtid": "global_{load,store}_addtid_b32",
        "s_{,buffer_}load_dword{,x2,x4,x8,x16}": "s_{,buffer_}load_b{32,64,128,256,512}",
        _ATOMIC + "{swap,cmpswap,and,or,xor}{,_x2}": _ATOMIC + "{swap,cmpswap,and,or,xor}_b{32,64}",
        _ATOMIC + "{add,sub,inc,dec}{,_x2}": _ATOMIC + "{add,sub,inc,dec}_u{32,64}",
        _ATOMIC + "{s,u}min{,_x2}": _ATOMIC + "min_{i,u}{32,64}",
        _ATOMIC + "{s,u}max{,_x2}": _ATOMIC + "max_{i,u}{32,64}",
        _ATOMIC + "f{min,max,cmpswap}{,_x2}": _ATOMIC + "{min,max,cmpswap}_f{32,64}",
        "{global,buffer}_atomic_csub": "{global,buffer}_atomic_csub_u32",
        "ds_read_{u,i}{8,16} ds_read_{u8,i8,u16}_d16{,_hi}": (
            "ds_load_{u,i}{8,16} ds_load_{u8,i8,u16}_d16{,_hi}"
        ),
        "ds_write_b{8,16}{,_d16_hi}": "ds_store_b{8,16}{,_d16_hi}",
        "ds_{read,write}_{b32,b64,b96,b128,addtid_b32}": (
            "ds_{load,store}_{b32,b64,b96,b128,addtid_b32}"
        ),
        "ds_{read,write}2{,st64}_b{32,64}": "ds_{load,store}_2addr{,_stride64}_b{32,64}",
        "ds_wrxchg{,2,2st64}_rtn_b{32,64}": "ds_storexchg{,_2addr,_2addr_stride64}_rtn_b{32,64}",
        "s_{and,or}n2_b{32,64}": "s_{and,or}_not1_b{32,64}",
        "s_{and,or}n{1,2}_saveexec_b{32,64}": "s_{and,or}_not{0,1}_saveexec_b{32,64}",
        "s_andn{1,2}_wrexec_b{32,64}": "s_and_not{0,1}_wrexec_b{32,64}",
        "s_ff1_i32_b{32,64}": "s_ctz_i32_b{32,64}",
        "s_flbit_i32_b{32,64} s_flbit_i32{,_i64}": "s_clz_i32_u{32,64} s_cls_i32{,_i64}",
        "s_inst_prefetch": "s_set_inst_prefetch_distance",
        "v_ffbh_{u,i}32 v_ffbl_b32": "v_clz_i32_u32 v_cls_i32 v_ctz_i32_b32",
        "v_{mul,fma,fmac}_legacy_f32": "v_{mul,fma,fmac}_dx9_zero_f32",
        "v_cvt_pkrtz_f16_f32": "v_cvt_pk_rtz_f16_f32",
        "v_cvt_pknorm_{i,u}16_f{16,32}": "v_cvt_pk_norm_{i,u}16_f{16,32}",
        "v_cvt_{flr,rpi}_i32_f32": "v_cvt_{floor,nearest}_i32_f32",
        "v_dot2c_f32_f16": "v_dot2acc_f32_f16",
        "v_cmp{,x}_tru_f{16,32,64}": "v_cmp{,x}_t_f{16,32,64}",
    },
    added="""
        s_delay_alu s_pack_hl_b32_b16 v_permlane64_b32 v_{maxmin,minmax}_{f16,f32,i32,u32}
        v_{mov,not,and,or,xor,cndmask,swap}_b16 v_cvt_{i32_i16,u32_u16} v_cvt_pk_{i,u}16_f32
        v_dot4_i32_iu8 v_dot8_i32_iu4 v_dot2_{f16_f16,f32_bf16,bf16_bf16}
        v_wmma_{f32,f16}_16x16x16_f16 v_wmma_{f32,bf16}_16x16x16_bf16 v_wmma_i32_16x16x16_iu{8,4}
        v_dual_{mov,cndmask,lshlrev,and}_b32 v_dual_add_nc_u32 v_dual_dot2acc_f32_{f16,bf16}
        v_dual_{add,sub,subrev,mul,mul_dx9_zero,min,max,fmac,fmaak,fmamk}_f32
        ds_cmpstore{,_rtn}_{b,f}{32,64} {global,flat,buffer}_atomic_add_f32
    """,
    # The assembler still takes v_dot4_i32_i8 and v_dot8_i32_i4, but as the iu forms with no neg_lo,
    # which are unsigned.
    removed="""
        v_dot2_{i32_i16,u32_u16} v_dot4{,c}_i32_i8 v_dot8_i32_i4 ds_cmpst{,_rtn}_{b,f}{32,64}
        {global,flat,buffer}_atomic_f{min,max,cmpswap}_x2
    """,
)
_RDNA35 = _changes(
    renamed={},
    added="""
        s_{add,sub,mul,min,max,fmac,ceil,floor,trunc,rndne}_f{16,32} s_fma{ak,mk}_f32
        s_cmp_{lt,eq,le,gt,lg,ge,o,u,nge,nlg,ngt,nle,neq,nlt}_f{16,32}
        s_cvt_{f32_i32,f32_u32,i32_f32,u32_f32,f16_f32,f32_f16,hi_f32_f16,pk_rtz_f16_f32}
    """,
    removed="",
)
_EXTREMES = "{v_min,v_max,v_min3,v_max3,v_med3,v_minmax,v_maxmin,s_min,s_max}"
_RDNA4 = _changes(
    renamed={
        "s_{add,sub}_{i,u}32 s_addk_i32": "s_{add,sub}_co_{i,u}32 s_addk_co_i32",
        "s_{addc,subb}_u32": "s_{add,sub}_co_ci_u32",
        "s_waitcnt_depctr": "s_wait_alu",
        "v_mad_{i64_i32,u64_u32}": "v_mad_co_{i64_i32,u64_u32}",
        _EXTREMES + "_f{16,32}": _EXTREMES + "_num_f{16,32}",
        "v_{min,max}_f64 v_pk_{min,max}_f16": "v_{min,max}_num_f64 v_pk_{min,max}_num_f16",
        "v_dual_{min,max}_f32": "v_dual_{min,max}_num_f32",
        "ds_{min,max}{,_rtn}_f{32,64}": "ds_{min,max}_num{,_rtn}_f{32,64}",
        _ATOMIC + "{min,max}_f32": _ATOMIC + "{min,max}_num_f32",
        "{global,buffer}_atomic_csub_u32": "{global,buffer}_atomic_sub_clamp_u32",
    },
    added="""
        s_wait_{load,store,sample,bvh,exp,ds,km}cnt s_wait_{load,store}cnt_dscnt
        s_barrier_{signal,wait} global_{inv,wb,wbinv} s_sleep_var
        s_prefetch_{inst,data}{,_pc_rel} s_buffer_prefetch_data
        s_{,buffer_}load_{b96,u8,i8,u16,i16} s_{add_nc,sub_nc,mul}_u64
        s_{minimum,maximum}_f{16,32} v_{minimum,maximum}_f{16,32,64} v_pk_{minimum,maximum}_f16
        v_{minimum3,maximum3,minimummaximum,maximumminimum}_f{16,32}
        v_s_{exp,log,rcp,rsq,sqrt}_f{16,32} v_permlane{,x}16_var_b32 ds_bpermute_fi_b32
        v_cvt_{,pk_}f32_{fp8,bf8} v_cvt_pk_{fp8,bf8}_f32 v_dot4_f32_{fp8,bf8}_{fp8,bf8}
        v_wmma_f32_16x16x16_{fp8,bf8}_{fp8,bf8} v_wmma_i32_16x16x32_iu4
        ds_{cond_sub,sub_clamp}{,_rtn}_u32 ds_pk_add{,_rtn}_{f16,bf16} flat_atomic_sub_clamp_u32
        {global,flat,buffer}_atomic_{cond_sub_u32,pk_add_f16,pk_add_bf16}
    """,
    removed="""
        s_barrier s_waitcnt_{vm,vs,lgkm,exp}cnt buffer_gl{0,1}_inv s_gl1_inv
        s_set_inst_prefetch_distance s_cmpk_{eq,lg,lt,le,gt,ge}_{i,u}32
        v_cmp{,x}_{f,t}_{f16,f32,f64,i32,u32,i64,u64} v_dot2acc_f32_f16 v_fmac_dx9_zero_f32
        ds_cmpstore{,_rtn}_f{32,64} ds_wrap_rtn_b32 {global,flat,buffer}_atomic_cmpswap_f32
    """,
)
_HISTORY = (_RDNA3, _RDNA35, _RDNA4)
_OLDER = {new: old for changes in _HISTORY for old, new in changes.renamed.items()}


@cache
def spellings(name: str) -> dict[str, str]:
    """Return an instruction's name in each generation that has it, given any one of its names."""
    while name in _OLDER:
        name = _OLDER[name]
    row = {GENERATIONS[0]: name}
    for generation, changes in zip(GENERATIONS[1:], _HISTORY, strict=True):
        if name in changes.removed:
            break
        if name in changes.added:
            row.clear()
        name = row[generation] = changes.renamed.get(name, name)
    return row
